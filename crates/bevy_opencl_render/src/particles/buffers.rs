//! The renderer's own buffers and bind groups, kept from frame to frame.

use std::hash::BuildHasher;

use bevy::{
    platform::{collections::HashMap, hash::FixedHasher},
    render::{
        render_resource::{BindGroup, BindGroupLayoutDescriptor, PipelineCache},
        renderer::{RenderDevice, RenderQueue},
    },
};
use wgpu::{BindGroupEntry, BindingResource, BufferUsages};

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

/// Bind groups that were used in the last few frames, in which every hand-off slot has had its turn.
#[derive(Default)]
pub(super) struct BindGroups {
    /// By a hash of the layout and of each resource, with the frames since the last use.
    known: HashMap<Vec<u64>, (BindGroup, u32)>,
}

impl BindGroups {
    const FRAMES_KEPT: u32 = 8;

    pub fn next_frame(&mut self) {
        self.known.retain(|_, (_, age)| std::mem::replace(age, *age + 1) < Self::FRAMES_KEPT);
    }

    pub fn get(
        &mut self,
        (device, cache): (&RenderDevice, &PipelineCache),
        layout: &BindGroupLayoutDescriptor,
        entries: &[BindGroupEntry],
    ) -> BindGroup {
        let hashes = entries.iter().map(|entry| match &entry.resource {
            BindingResource::Buffer(it) => FixedHasher.hash_one((it.buffer, it.offset, it.size)),
            BindingResource::TextureView(view) => FixedHasher.hash_one(view),
            BindingResource::Sampler(sampler) => FixedHasher.hash_one(sampler),
            _ => unreachable!("particles bind nothing else"),
        });
        let key = hashes.chain([FixedHasher.hash_one(layout)]).collect();
        let create = || {
            let layout = cache.get_bind_group_layout(layout);
            (device.create_bind_group("opencl_particles", &layout, entries), 0)
        };
        let (group, age) = self.known.entry(key).or_insert_with(create);
        *age = 0;
        group.clone()
    }
}
