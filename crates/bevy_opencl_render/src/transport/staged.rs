//! The staged transport's one host copy: from OpenCL's pinned memory to memory that wgpu maps.

use std::sync::OnceLock;

use bevy_opencl_ecs::runtime::share_copy;

use super::{Payload, READ_USAGES, slots::Lease};

/// An upload buffer, made on first use. While its slot is free, it is mapped.
#[derive(Default)]
pub(super) struct Upload(Option<wgpu::Buffer>);

/// One that the host can write starts mapped.
pub(super) fn create_buffer(
    device: &wgpu::Device,
    label: &str,
    size: u64,
    usage: wgpu::BufferUsages,
) -> Result<wgpu::Buffer, wgpu::Error> {
    // Without a scope of its own, running out of memory would make Bevy quit.
    let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
    let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
    let buffer = device.create_buffer(&descriptor);
    bevy::tasks::block_on(scope.pop()).map_or(Ok(buffer), Err)
}

/// Puts `data`, a multiple of 4 bytes and at most `capacity`, on its way to `target`.
pub(super) fn stage(
    device: &wgpu::Device,
    mut upload: Lease<Upload>,
    target: &OnceLock<wgpu::Buffer>,
    capacity: u64,
    data: &[u8],
) -> Result<Payload, wgpu::Error> {
    let create = |label, usage| create_buffer(device, label, capacity, usage);
    let target = match target.get() {
        Some(target) => target.clone(),
        None => {
            let created = create("opencl_staged", READ_USAGES | wgpu::BufferUsages::COPY_DST)?;
            target.get_or_init(|| created).clone()
        }
    };
    let mapped = match upload.0.take() {
        Some(mapped) => mapped,
        None => {
            create("opencl_upload", wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC)?
        }
    };
    share_copy(data, |start, part| {
        let range = start as u64..(start + part.len()) as u64;
        // Only a lost device fails this, and its frames are never drawn.
        if let Ok(mut target) = mapped.get_mapped_range_mut(range) {
            target.copy_from_slice(part);
        }
    });
    upload.0 = Some(mapped);
    Ok(Payload::Staged { upload, target, size: data.len() as u64 })
}

/// Records the copy to `target`. The slot comes free once the GPU has made it.
pub(super) fn record_copy(
    encoder: &mut wgpu::CommandEncoder,
    mut upload: Lease<Upload>,
    target: &wgpu::Buffer,
    size: u64,
) {
    // Taken out while it is unmapped, so that a slot never comes home in that state.
    let Some(buffer) = upload.0.take() else { return };
    buffer.unmap();
    encoder.copy_buffer_to_buffer(&buffer, 0, target, 0, size);
    encoder.map_buffer_on_submit(&buffer.clone(), wgpu::MapMode::Write, .., move |mapped| {
        upload.0 = mapped.ok().map(|()| buffer);
    });
}
