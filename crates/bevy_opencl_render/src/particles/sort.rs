//! Sorts blended particles by depth, for each camera, with one sort for all their clouds.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClErrorKind, ClQueue, ClTable, KernelArgs, WorkSize, algorithms::sort_pairs,
};
use bevy_opencl_style::{ParticleGeometry, ParticleStyle};
use bytemuck::{Pod, Zeroable};

use super::{Kernels, stream::Frame, tables::ALIGNMENT, views::ParticleViews};

/// `SortedCloud` in `records.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SortedCloud {
    eye_plane: Vec4,
    first: u32,
    first_record: u32,
    stride: u32,
    padding: u32,
}

#[derive(Clone, Default)]
pub(super) struct SortBuffers {
    clouds: ClTable<SortedCloud>,
    keys: ClTable<u32>,
    indices: ClTable<u32>,
}

pub(super) struct Sort {
    /// All the clouds for each of the frame's orders.
    rows: Vec<SortedCloud>,
    buffers: SortBuffers,
    kernels: Kernels,
}

fn is_sorted(style: &ParticleStyle) -> bool {
    style.blend.is_sorted() && style.geometry != ParticleGeometry::Ribbon
}

impl Sort {
    pub fn warm_up(queue: &mut ClQueue, style: &ParticleStyle) {
        let [keys, indices] = [(); 2].map(|()| ClBuffer::<u32>::zeroed(2));
        if is_sorted(style)
            && let Ok(sort) = sort_pairs(&keys, &indices)
        {
            queue.warm_up(sort);
        }
    }

    /// Adds room for the orders to a frame of `len` records.
    pub fn plan(
        frame: &mut Frame,
        len: &mut u64,
        views: &ParticleViews,
        transforms: &Query<&GlobalTransform>,
        (buffers, kernels, queue): (&mut SortBuffers, &Kernels, &ClQueue),
    ) -> Option<Self> {
        let mut sorted = Vec::new();
        for placed in &mut frame.clouds {
            let (cloud, first) = (&placed.cloud, frame.sorted_count);
            if is_sorted(&cloud.style) {
                let transform = transforms.get(cloud.entity).ok().filter(|_| cloud.is_local);
                let (first_record, stride) = (placed.first_record, cloud.stride());
                let row = SortedCloud { first, first_record, stride, ..Zeroable::zeroed() };
                sorted.push((row, transform.map(|transform| transform.to_matrix().transpose())));
                frame.sorted_count = first.saturating_add(cloud.count);
                placed.first_in_order = Some(first);
            }
        }
        if frame.sorted_count == 0 || queue.kernel(&kernels.depth_keys).is_none() {
            *buffers = default();
            return None;
        }
        let mut rows = Vec::new();
        for view in &views.0 {
            let start = len.next_multiple_of(ALIGNMENT.into());
            frame.orders.push((view.camera, start as u32));
            *len = start + u64::from(frame.sorted_count.div_ceil(4));
            let forward = view.transform.forward();
            let plane = forward.extend(-forward.dot(view.transform.translation()));
            rows.extend(sorted.iter().map(|(row, to_local)| SortedCloud {
                eye_plane: to_local.map_or(plane, |to_local| to_local * plane),
                ..*row
            }));
        }
        buffers.clouds.fit(queue, rows.len());
        buffers.keys.fit(queue, frame.sorted_count as usize);
        buffers.indices.fit(queue, frame.sorted_count as usize);
        Some(Self { rows, buffers: buffers.clone(), kernels: kernels.clone() })
    }

    pub fn enqueue(
        mut self,
        queue: &mut ClQueue,
        records: &ClBuffer<Vec4>,
        frame: &Frame,
    ) -> Result<(), ClErrorKind> {
        let (count, clouds) = (frame.sorted_count, self.rows.len() / frame.orders.len().max(1));
        self.buffers.clouds.upload(queue, self.rows)?;
        let [keys, indices] = [&self.buffers.keys, &self.buffers.indices].map(ClTable::buffer);
        let shared = KernelArgs::new()
            .with("records", records)
            .with("indices", indices)
            .with("count", count);
        let size = WorkSize::covering(count as usize, 64);
        for (index, (_, first)) in frame.orders.iter().enumerate() {
            let args = (shared.clone().with("keys", keys))
                .with("table", self.buffers.clouds.buffer())
                .with("first_cloud", (index * clouds) as u32)
                .with("cloud_count", clouds as u32);
            queue.launch(&self.kernels.depth_keys, &size, &args)?;
            queue.enqueue(sort_pairs(
                keys.slice(..count as usize)?,
                indices.slice(..count as usize)?,
            )?)?;
            queue.launch(
                &self.kernels.store_order,
                &size,
                &shared.clone().with("first", *first),
            )?;
        }
        Ok(())
    }
}
