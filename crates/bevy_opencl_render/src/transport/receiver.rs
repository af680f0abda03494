use bevy::{prelude::*, render::Extract};
use bevy_opencl_ecs::{ClQueue, ClSettings, ResultTiming};
use crossbeam_channel::{Receiver, TryRecvError};

use super::{ClTransport, Delivery, Payload, staged, vulkan};

/// The newest frame that the render world may draw: normally the one before its own.
///
/// Taking the current frame whenever it happened to finish in time would make motion judder.
#[derive(Resource, Clone, Copy, Debug, Default)]
pub struct DrawableFrame(pub u64);

impl DrawableFrame {
    pub(crate) fn extract(
        mut drawable: ResMut<Self>,
        main: Extract<(Res<ClQueue>, Res<ClSettings>)>,
    ) {
        let (queue, settings) = &*main;
        drawable.0 =
            queue.frame().saturating_sub(u64::from(settings.results == ResultTiming::NextFrame));
    }
}

/// The render world's end of a [`handoff`](super::handoff).
pub struct HandoffReceiver<M> {
    deliveries: Receiver<Delivery<M>>,
    /// Finished, but too new to draw.
    early: Vec<Delivery<M>>,
    sequence: u64,
    current: Option<Current<M>>,
}

struct Current<M> {
    buffer: wgpu::Buffer,
    description: M,
    lease: Option<Box<dyn Send + Sync>>,
    transport: ClTransport,
}

/// What the GPU must do before it can read a new frame.
pub(crate) struct Takeover {
    transport: ClTransport,
    record: Box<dyn FnOnce(&wgpu::Device, &mut wgpu::CommandEncoder) + Send>,
}

impl Takeover {
    /// On its own, so that the GPU uploads and switches over from OpenCL while the rest of the
    /// frame is still being recorded.
    pub fn submit(self) {
        let Self { transport, record } = self;
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("opencl_handoff") };
        let mut encoder = transport.device.create_command_encoder(&descriptor);
        record(&transport.device, &mut encoder);
        transport.queue.submit([encoder.finish()]);
    }
}

impl<M> Current<M> {
    fn new(transport: ClTransport, payload: Payload, description: M) -> (Self, Takeover) {
        let takeover = |record| Takeover { transport: transport.clone(), record };
        let (buffer, lease, takeover) = match payload {
            Payload::Shared { view, lease } => (
                view.buffer.clone(),
                Some(lease),
                takeover(Box::new(move |device, encoder| {
                    vulkan::record_acquire(device, encoder, &view)
                })),
            ),
            Payload::Staged { upload, target, size } => (
                target.clone(),
                None,
                takeover(Box::new(move |_, encoder| {
                    staged::record_copy(encoder, upload, &target, size)
                })),
            ),
        };
        (Self { buffer, description, lease, transport }, takeover)
    }
}

impl<M> Drop for Current<M> {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            // Everything that reads this frame has been submitted by now.
            self.transport.queue.on_submitted_work_done(move || drop(lease));
        }
    }
}

impl<M> HandoffReceiver<M> {
    pub(super) fn new(deliveries: Receiver<Delivery<M>>) -> Self {
        Self { deliveries, early: Vec::new(), sequence: 0, current: None }
    }

    /// Moves on to the newest drawable frame. Call it once in each `Render` schedule, before
    /// anything that reads the buffer is recorded. It returns false once the sender is gone and
    /// its last frame has been current.
    pub fn update(&mut self, drawable: DrawableFrame) -> bool {
        self.advance(drawable, Takeover::submit)
    }

    /// [`update`](Self::update), with the submission left to `submit`.
    pub(super) fn advance(
        &mut self,
        drawable: DrawableFrame,
        submit: impl FnOnce(Takeover),
    ) -> bool {
        loop {
            match self.deliveries.try_recv() {
                Ok(delivery) => self.early.push(delivery),
                Err(TryRecvError::Disconnected) if self.early.is_empty() => return false,
                Err(_) => break,
            }
        }
        self.current.take_if(|current| !current.transport.serves_renderer());
        let due = self.early.extract_if(.., |delivery| delivery.frame <= drawable.0);
        let newest = due.max_by_key(|delivery| delivery.sequence);
        if let Some(Delivery { sequence, content, .. }) =
            newest.filter(|newest| newest.sequence > self.sequence)
        {
            self.sequence = sequence;
            // Let go first, or the old slot would also wait for the new frame's submission.
            self.current = None;
            if let Some((transport, payload, description)) =
                content.filter(|(transport, ..)| transport.serves_renderer())
            {
                let (current, takeover) = Current::new(transport, payload, description);
                self.current = Some(current);
                submit(takeover);
            }
        }
        true
    }

    /// Whether [`update`](Self::update) could change anything.
    pub fn has_news(&self) -> bool {
        self.current.is_some() || !self.early.is_empty() || !self.deliveries.is_empty()
    }

    /// The frame to draw. Its buffer is valid for work submitted before the next `update`.
    pub fn current(&self) -> Option<(&wgpu::Buffer, &M)> {
        self.current.as_ref().map(|current| (&current.buffer, &current.description))
    }
}
