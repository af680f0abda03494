//! The renderer's own storage buffers.

use bevy::render::renderer::{RenderDevice, RenderQueue};
use wgpu::BufferUsages;

/// A buffer that follows the size asked of it, loosely.
#[derive(Default)]
pub(super) struct Resizing(Option<wgpu::Buffer>);

impl Resizing {
    pub fn fit(&mut self, device: &RenderDevice, label: &str, size: u64) -> wgpu::Buffer {
        let size = size.max(256);
        self.0.take_if(|buffer| !(size..=4 * size).contains(&buffer.size()));
        let create = || {
            let roomy = size.next_multiple_of(size.next_power_of_two() / 4);
            device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
                label: Some(label),
                size: roomy.min(device.limits().max_storage_buffer_binding_size & !15).max(size),
                usage: BufferUsages::STORAGE | BufferUsages::COPY_DST | BufferUsages::INDIRECT,
                mapped_at_creation: false,
            })
        };
        self.0.get_or_insert_with(create).clone()
    }
}

/// A buffer that is uploaded only when its contents change.
#[derive(Default)]
pub(super) struct Table {
    buffer: Resizing,
    contents: Vec<u8>,
}

impl Table {
    pub fn set(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        contents: &[u8],
    ) -> wgpu::Buffer {
        let buffer = self.buffer.fit(device, "opencl_particles_table", contents.len() as u64);
        if self.contents != contents {
            queue.write_buffer(&buffer, 0, contents);
            contents.clone_into(&mut self.contents);
        }
        buffer
    }
}
