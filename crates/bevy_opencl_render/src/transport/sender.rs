use std::sync::{Arc, OnceLock};

use bevy::log::error_once;
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClErrorKind, ClQueue, runtime::Error};
use bytemuck::Pod;
use crossbeam_channel::Sender;

use super::{
    ClTransport, Delivery, Payload, Transport,
    slots::{Lease, Slots},
    staged::{self, Upload},
    vulkan,
};

/// The main world's end of a [`handoff`](super::handoff).
pub struct HandoffSender<T, M> {
    deliveries: Sender<Delivery<M>>,
    pool: Option<Pool<T>>,
    sequence: u64,
}

/// Slots of one size on one transport. The whole pool is replaced when either changes.
struct Pool<T> {
    capacity: usize,
    transport: ClTransport,
    slots: PoolSlots<T>,
}

enum PoolSlots<T> {
    Shared(Slots<Pair<T, vulkan::View>>),
    /// Each API orders its own commands, so one pair serves every frame.
    Staged(Pair<T, wgpu::Buffer>, Slots<Upload>),
}

/// The buffer that kernels write, and the one that the renderer reads, which is made off the main
/// thread. On the shared transport they are the same memory.
#[derive(Clone)]
struct Pair<T, R> {
    written: ClBuffer<T>,
    read: Arc<OnceLock<R>>,
}

/// A frame that kernels can write. Dropping it sends nothing.
pub struct OpenFrame<T, M> {
    len: usize,
    sequence: u64,
    slot: Slot<T>,
    transport: ClTransport,
    deliveries: Sender<Delivery<M>>,
}

enum Slot<T> {
    Shared(Lease<Pair<T, vulkan::View>>),
    Staged(Pair<T, wgpu::Buffer>, Lease<Upload>),
}

impl<T: Pod, M: Send + Sync + 'static> HandoffSender<T, M> {
    pub(super) fn new(deliveries: Sender<Delivery<M>>) -> Self {
        const {
            assert!(
                size_of::<T>() > 0 && size_of::<T>().is_multiple_of(4),
                "wgpu copies whole words"
            )
        };
        Self { deliveries, pool: None, sequence: 0 }
    }

    /// Opens a frame of `len` elements.
    ///
    /// `None` means that there is nothing to write: either the renderer still holds every slot and
    /// keeps its last frame, or `len` is 0, which clears its frame and frees the slots.
    pub fn open(
        &mut self,
        queue: &ClQueue,
        transport: &ClTransport,
        len: usize,
    ) -> Result<Option<OpenFrame<T, M>>, ClErrorKind> {
        self.sequence += 1;
        if len == 0 {
            self.clear(queue);
            return Ok(None);
        }
        if !self.pool.as_ref().is_some_and(|pool| pool.suits(transport, len)) {
            self.pool = Some(Pool::new(transport, len).inspect_err(|_| self.clear(queue))?);
        }
        let Some(Pool { capacity, slots, .. }) = &mut self.pool else { return Ok(None) };
        let leased = match slots {
            PoolSlots::Shared(slots) => {
                let lease = slots.lease(|| {
                    let read = Arc::default();
                    Pair {
                        written: vulkan::shared_buffer(&transport.device, *capacity, &read),
                        read,
                    }
                });
                lease.map(Slot::Shared)
            }
            PoolSlots::Staged(pair, slots) => {
                slots.lease(Upload::default).map(|lease| Slot::Staged(pair.clone(), lease))
            }
        };
        let (transport, deliveries) = (transport.clone(), self.deliveries.clone());
        Ok(leased.map(|slot| OpenFrame {
            len,
            sequence: self.sequence,
            slot,
            transport,
            deliveries,
        }))
    }

    fn clear(&mut self, queue: &ClQueue) {
        if self.pool.take().is_some() {
            let _ = self.deliveries.send(Delivery {
                frame: queue.frame(),
                sequence: self.sequence,
                content: None,
            });
        }
    }
}

impl<T: Pod> Pool<T> {
    fn new(transport: &ClTransport, len: usize) -> Result<Self, ClErrorKind> {
        let opencl_limit = transport.context.device().map_or(0, |device| device.max_buffer_size());
        let limit =
            transport.device.limits().max_buffer_size.min(opencl_limit) as usize / size_of::<T>();
        let limit = limit.min(u32::MAX as usize);
        let rule = format!("at most {limit}, the most that this device can hand to the renderer");
        ClErrorKind::require(len <= limit, "the count to draw", &rule, len)?;
        let capacity = Self::capacity_for(len).min(limit);
        let slots = match transport.route() {
            Transport::Shared => PoolSlots::Shared(Slots::default()),
            Transport::Staged => {
                let pair =
                    Pair { written: transport.context.buffer(capacity)?, read: Arc::default() };
                PoolSlots::Staged(pair, Slots::default())
            }
        };
        Ok(Self { capacity, transport: transport.clone(), slots })
    }

    /// Room to grow, so that a filling effect replaces its slots only a few times.
    fn capacity_for(len: usize) -> usize {
        const SMALLEST: usize = 1 << 14;
        const LARGEST_STEP: usize = 1 << 22;
        len.next_multiple_of(len.next_power_of_two().clamp(SMALLEST, LARGEST_STEP))
    }

    fn suits(&self, transport: &ClTransport, len: usize) -> bool {
        let is_shared = matches!(self.slots, PoolSlots::Shared(_));
        is_shared == (transport.route() == Transport::Shared)
            && self.transport.is(transport)
            && (len..=4 * Self::capacity_for(len)).contains(&self.capacity)
    }
}

impl<T: Pod, M: Send + Sync + 'static> OpenFrame<T, M> {
    /// The buffer to write. It may be longer than asked for, and holds leftovers of other frames.
    pub fn buffer(&self) -> &ClBuffer<T> {
        match &self.slot {
            Slot::Shared(pair) => &pair.written,
            Slot::Staged(pair, _) => &pair.written,
        }
    }

    /// Sends the frame once the commands enqueued so far have run, unless one failed to write it.
    pub fn send(self, queue: &mut ClQueue, description: M) -> Result<(), ClErrorKind> {
        let written = self.buffer().clone();
        let Self { len, sequence, slot, transport, deliveries } = self;
        let deliver = move |frame, transport, payload| {
            let content = Some((transport, payload, description));
            let _ = deliveries.send(Delivery { frame, sequence, content });
        };
        let command = match slot {
            Slot::Shared(lease) => ClCommand::notify(&written, move |frame, outcome| {
                if let Err(error) = outcome {
                    if !matches!(error, Error::DeviceLost(_)) {
                        transport.fall_back(error);
                    }
                } else if let Some(view) = lease.read.get().cloned() {
                    deliver(frame, transport, Payload::Shared { view, lease: Box::new(lease) });
                }
            }),
            Slot::Staged(Pair { read, .. }, upload) => {
                let capacity = (written.len() * size_of::<T>()) as u64;
                ClCommand::read(written.slice(..len)?, move |frame, data| {
                    match staged::stage(&transport.device, upload, &read, capacity, data.bytes()) {
                        Ok(payload) => deliver(frame, transport, payload),
                        Err(error) => {
                            error_once!("an OpenCL frame of {capacity} bytes is not drawn: {error}")
                        }
                    }
                })
            }
        };
        Ok(queue.enqueue(command.unless_earlier_work_failed())?)
    }
}
