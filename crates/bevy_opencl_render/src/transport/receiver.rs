use bevy::{
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
};
use bevy_opencl_ecs::ResultTiming;
use crossbeam_channel::{Receiver, TryRecvError};

use super::{Delivery, Payload, staged, vulkan};

/// The newest frame that the render world may draw: normally the one before its own.
///
/// Taking the current frame whenever it happened to finish in time would make motion judder.
#[derive(Resource, Clone, Copy, Debug, Default)]
pub struct DrawableFrame(pub u64);

impl DrawableFrame {
    pub(crate) fn during(frame: u64, timing: ResultTiming) -> Self {
        Self(frame.saturating_sub(u64::from(timing == ResultTiming::NextFrame)))
    }
}

/// The render world's end of a [`handoff`](super::handoff).
pub struct HandoffReceiver<M> {
    deliveries: Receiver<Delivery<M>>,
    /// Finished, but too new to draw.
    early: Vec<Delivery<M>>,
    frame: u64,
    current: Option<Current<M>>,
}

struct Current<M> {
    buffer: wgpu::Buffer,
    description: M,
    lease: Option<Box<dyn Send + Sync>>,
}

impl<M> HandoffReceiver<M> {
    pub(super) fn new(deliveries: Receiver<Delivery<M>>) -> Self {
        Self { deliveries, early: Vec::new(), frame: 0, current: None }
    }

    /// Moves on to the newest drawable frame. Call it once in each `Render` schedule, before
    /// anything that reads the buffer is recorded. It returns false once the sender is gone.
    pub fn update(
        &mut self,
        drawable: DrawableFrame,
        device: &RenderDevice,
        queue: &RenderQueue,
    ) -> bool {
        loop {
            match self.deliveries.try_recv() {
                Ok(delivery) => self.early.push(delivery),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    self.replace(None, queue);
                    return false;
                }
            }
        }
        let due = self.early.extract_if(.., |delivery| delivery.frame <= drawable.0);
        let newest = due.max_by_key(|delivery| delivery.frame);
        let Some(Delivery { frame, content }) = newest.filter(|newest| newest.frame >= self.frame)
        else {
            return true;
        };
        self.frame = frame;
        let next = content.map(|(payload, description)| {
            let descriptor = wgpu::CommandEncoderDescriptor { label: Some("opencl_handoff") };
            let mut encoder = device.create_command_encoder(&descriptor);
            let (buffer, lease) = match payload {
                Payload::Shared { view, lease } => {
                    vulkan::record_acquire(device.wgpu_device(), &mut encoder, &view);
                    (view.buffer, Some(lease))
                }
                Payload::Staged { upload, target, size } => {
                    staged::record_copy(&mut encoder, upload, &target, size);
                    (target, None)
                }
            };
            // Submitted now, so that the GPU uploads and switches over from OpenCL while the rest
            // of the frame is still being recorded.
            queue.submit([encoder.finish()]);
            Current { buffer, description, lease }
        });
        self.replace(next, queue);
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

    fn replace(&mut self, next: Option<Current<M>>, queue: &RenderQueue) {
        if let Some(Current { lease: Some(lease), buffer, .. }) =
            std::mem::replace(&mut self.current, next)
        {
            // Everything that reads the old frame has been submitted by now.
            queue.on_submitted_work_done(move || drop((lease, buffer)));
        }
    }
}
