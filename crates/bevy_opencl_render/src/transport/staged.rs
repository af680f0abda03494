//! The staged transport's one host copy: from OpenCL's pinned memory to memory that wgpu maps.

use std::sync::{LazyLock, OnceLock};

use super::{Payload, READ_USAGES, slots::Lease};

/// Below this, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 2 << 20;
const MAX_THREADS: usize = 8;

/// An upload buffer, made on first use. While its slot is free, it is mapped.
#[derive(Default)]
pub(super) struct Upload(Option<wgpu::Buffer>);

/// Puts `data`, a multiple of 4 bytes and at most `capacity`, on its way to `target`.
pub(super) fn stage(
    device: &wgpu::Device,
    mut upload: Lease<Upload>,
    target: &OnceLock<wgpu::Buffer>,
    capacity: u64,
    data: &[u8],
) -> Result<Payload, wgpu::Error> {
    let create = |label, usage: wgpu::BufferUsages| {
        // Without a scope of its own, running out of memory would make Bevy quit.
        let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size: capacity,
            usage,
            mapped_at_creation,
        });
        bevy::tasks::block_on(scope.pop()).map_or(Ok(buffer), Err)
    };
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
    fill(upload.0.insert(mapped), data);
    Ok(Payload::Staged { upload, target, size: data.len() as u64 })
}

fn fill(buffer: &wgpu::Buffer, data: &[u8]) {
    // One core moves a fraction of what the memory bus can.
    let threads = (data.len() / BYTES_PER_THREAD).clamp(1, *COPY_THREADS);
    let share = data.len().div_ceil(threads).next_multiple_of(4096);
    let copy = |(index, part): (usize, &[u8])| {
        let start = (index * share) as u64;
        buffer.get_mapped_range_mut(start..start + part.len() as u64).copy_from_slice(part);
    };
    std::thread::scope(|scope| {
        let mut parts = data.chunks(share).enumerate();
        let own = parts.next();
        for part in parts {
            if std::thread::Builder::new().spawn_scoped(scope, move || copy(part)).is_err() {
                copy(part);
            }
        }
        own.map(copy);
    });
}

static COPY_THREADS: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores / 2).clamp(1, MAX_THREADS)
});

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
