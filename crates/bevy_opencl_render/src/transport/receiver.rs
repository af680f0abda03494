use bevy::{
    prelude::*,
    render::{Extract, renderer::RenderQueue},
};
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

impl<M> Current<M> {
    fn new(transport: ClTransport, payload: Payload, description: M) -> Self {
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("opencl_handoff") };
        let mut encoder = transport.device.create_command_encoder(&descriptor);
        let (buffer, lease) = match payload {
            Payload::Shared { view, lease } => {
                vulkan::record_acquire(&transport.device, &mut encoder, &view);
                (view.buffer, Some(lease))
            }
            Payload::Staged { upload, target, size } => {
                staged::record_copy(&mut encoder, upload, &target, size);
                (target, None)
            }
        };
        // Submitted now, so that the GPU uploads and switches over from OpenCL while the rest of
        // the frame is still being recorded.
        transport.queue.submit([encoder.finish()]);
        Self { buffer, description, lease, transport }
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
    pub fn update(&mut self, drawable: DrawableFrame, queue: &RenderQueue) -> bool {
        loop {
            match self.deliveries.try_recv() {
                Ok(delivery) => self.early.push(delivery),
                Err(TryRecvError::Disconnected) if self.early.is_empty() => return false,
                Err(_) => break,
            }
        }
        self.current.take_if(|current| !current.transport.serves(queue));
        let due = self.early.extract_if(.., |delivery| delivery.frame <= drawable.0);
        let newest = due.max_by_key(|delivery| delivery.sequence);
        if let Some(Delivery { sequence, content, .. }) =
            newest.filter(|newest| newest.sequence > self.sequence)
        {
            self.sequence = sequence;
            // Let go first, or the old slot would also wait for the new frame's submission.
            self.current = None;
            self.current = (content.filter(|(transport, ..)| transport.serves(queue))).map(
                |(transport, payload, description)| Current::new(transport, payload, description),
            );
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
