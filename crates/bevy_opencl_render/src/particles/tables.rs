//! The table of clouds that `records.wesl` reads, for one binding's worth of a frame's records.

use bevy::{camera::visibility::RenderLayers, math::Affine3A, prelude::*};
use bytemuck::{Pod, Zeroable};

use super::stream::{Frame, Placed};

const RECORD_SIZE: u64 = size_of::<Vec4>() as u64;
/// A binding can start at any multiple of this many records.
pub(super) const ALIGNMENT: u32 = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GpuCloud {
    rows: [Vec4; 3],
    first_instance: u32,
    first_record: u32,
    count: u32,
    stride: u32,
    style: u32,
    flags: u32,
    first_in_order: u32,
    padding: u32,
}

/// A cloud of a current frame whose entity is visible.
pub(super) struct Shown<'a> {
    pub records: &'a wgpu::Buffer,
    pub frame: &'a Frame,
    pub placed: &'a Placed,
    pub transform: &'a Affine3A,
    pub layers: &'a RenderLayers,
    /// Its index among the [`Styles`](super::styles::Styles).
    pub style: u32,
}

/// Clouds whose records lie within one binding. Each takes a run of the batch's instances.
pub(super) struct Batch {
    records: wgpu::Buffer,
    /// The first record of the binding.
    base: u32,
    /// The first record of the view's order, and its length.
    order: Option<(u32, u32)>,
    pub instances: u32,
    clouds: Vec<GpuCloud>,
}

impl Batch {
    /// The `Table` struct of the shader.
    pub fn table(&self, splat_limit: f32) -> Vec<u8> {
        let header = [self.instances, self.clouds.len() as u32, splat_limit.to_bits(), 0];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&self.clouds)].concat()
    }

    pub fn records(&self, window: u32) -> wgpu::BufferBinding<'_> {
        self.binding(self.base, window)
    }

    /// With no order, any binding serves.
    pub fn order(&self, window: u32) -> wgpu::BufferBinding<'_> {
        let (first, count) = self.order.unwrap_or((0, 1));
        self.binding(first, count.div_ceil(4).min(window))
    }

    fn binding(&self, first: u32, len: u32) -> wgpu::BufferBinding<'_> {
        let offset = u64::from(first) * RECORD_SIZE;
        let size = (u64::from(len) * RECORD_SIZE).min(self.records.size() - offset);
        wgpu::BufferBinding { buffer: &self.records, offset, size: wgpu::BufferSize::new(size) }
    }
}

/// What one view draws in one way.
pub(super) struct Batches {
    pub list: Vec<Batch>,
    /// The most records in a binding.
    window: u32,
    /// The main-world entity whose order applies.
    camera: Option<Entity>,
}

impl Batches {
    pub fn new(window: u32, camera: Option<Entity>) -> Self {
        Self { list: Vec::new(), window, camera }
    }

    /// Adds a cloud, in several pieces if it spans bindings. For each, `instances_for` gets the count
    /// of particles, and `added` the batch's index and the instances.
    pub fn add(
        &mut self,
        shown: &Shown,
        instances_for: impl Fn(u32) -> u32,
        mut added: impl FnMut(usize, std::ops::Range<u32>),
    ) {
        let Placed { cloud, first_record, first_in_order } = shown.placed;
        let (window, stride) = (self.window, cloud.stride());
        let transform =
            Mat4::from(if cloud.is_local { *shown.transform } else { Affine3A::IDENTITY });
        let (mut start, mut left) = (*first_record, cloud.count);
        while left > 0 {
            let fitting = |base: u32| left.min((window - (start - base)) / stride);
            let usual = start - start % window;
            let base = if fitting(usual) == left { usual } else { start - start % ALIGNMENT };
            let (count, index) = (fitting(base), self.index_for(shown, base));
            let batch = &mut self.list[index];
            let first_in_order = first_in_order.filter(|_| batch.order.is_some());
            let (layout, first_instance) = (cloud.layout, batch.instances);
            let flags =
                [layout.has_colors, layout.has_motion, layout.has_look, first_in_order.is_some()];
            batch.clouds.push(GpuCloud {
                rows: [0, 1, 2].map(|row| transform.row(row)),
                first_instance,
                first_record: start - base,
                count,
                stride,
                style: shown.style,
                flags: flags
                    .into_iter()
                    .zip(0..)
                    .map(|(is_set, bit)| u32::from(is_set) << bit)
                    .sum(),
                first_in_order: first_in_order.unwrap_or(0),
                padding: 0,
            });
            batch.instances += instances_for(count);
            added(index, first_instance..batch.instances);
            (start, left) = (start + count * stride, left - count);
        }
    }

    fn index_for(&mut self, Shown { records, frame, .. }: &Shown, base: u32) -> usize {
        let found =
            self.list.iter().position(|batch| batch.records == **records && batch.base == base);
        found.unwrap_or_else(|| {
            // A camera that is newer than the frame has no order of its own yet.
            let own = frame.orders.iter().find(|(camera, _)| Some(*camera) == self.camera);
            let order = own.or(frame.orders.first()).map(|(_, first)| (*first, frame.sorted_count));
            let records = (*records).clone();
            self.list.push(Batch { records, base, order, instances: 0, clouds: Vec::new() });
            self.list.len() - 1
        })
    }
}

/// The most records that one binding holds.
pub(super) fn window(limits: &wgpu::Limits) -> u32 {
    (limits.max_storage_buffer_binding_size / RECORD_SIZE).min(1 << 27) as u32 & !(ALIGNMENT - 1)
}

/// The most records that are sure to lie within one binding.
pub(super) fn longest_run(limits: &wgpu::Limits) -> u32 {
    window(limits) - ALIGNMENT
}
