//! The tables that `footprint.wgsl` reads, and how a frame's clouds become them.

use bevy::{camera::visibility::RenderLayers, math::Affine3A, prelude::*};
use bytemuck::{Pod, Zeroable};

use super::extract::Styles;
use crate::ParticleCloud;

const ROUND: u32 = 1;
const HAS_COLORS: u32 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct GpuKey {
    color: [f32; 4],
    at: f32,
    padding: [u32; 3],
}

impl GpuKey {
    pub fn new(at: f32, color: LinearRgba) -> Self {
        Self { color: color.to_f32_array(), at, padding: [0; 3] }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GpuCloud {
    /// The rows of the transform to world space.
    rows: [[f32; 4]; 3],
    first_particle: u32,
    first_record: u32,
    keys: [u32; 2],
    size: f32,
    flags: u32,
    padding: [u32; 2],
}

/// The particles that one view sees within one binding's worth of a frame's records.
pub(super) struct Batch {
    pub records: wgpu::Buffer,
    /// The first record of the binding.
    pub base: u32,
    pub particles: u32,
    clouds: Vec<GpuCloud>,
}

impl Batch {
    /// The `Table` struct of the shader.
    pub fn table(&self, splat_limit: f32) -> Vec<u8> {
        let header = [self.particles, self.clouds.len() as u32, splat_limit.to_bits(), 0];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&self.clouds)].concat()
    }
}

/// Everything that one view draws.
#[derive(Default)]
pub(super) struct VisibleParticles {
    pub batches: Vec<Batch>,
    pub particles: u64,
    origins: Vec3,
    clouds: u32,
}

impl VisibleParticles {
    /// Adds the clouds of one frame that are on `layers`, in bindings of up to `window` records.
    pub fn add(
        &mut self,
        records: &wgpu::Buffer,
        clouds: &[ParticleCloud],
        styles: &Styles,
        layers: &RenderLayers,
        window: u32,
    ) {
        let capacity = u32::try_from(records.size() / size_of::<Vec4>() as u64).unwrap_or(u32::MAX);
        let mut end = 0_u32;
        for cloud in clouds {
            let mut start = end;
            end = end.saturating_add(cloud.count).min(capacity);
            let Some(style) =
                styles.visible.get(&cloud.entity).filter(|style| style.layers.intersects(layers))
            else {
                continue;
            };
            self.origins += Vec3::from(style.transform.translation);
            self.clouds += 1;
            let transform =
                Mat4::from(if cloud.is_local { style.transform } else { Affine3A::IDENTITY });
            while start < end {
                let base = start - start % window;
                let count = end.min(base.saturating_add(window)) - start;
                let batch = self.batch_for(records, base);
                batch.clouds.push(GpuCloud {
                    rows: [0, 1, 2].map(|row| transform.row(row).to_array()),
                    first_particle: batch.particles,
                    first_record: start - base,
                    keys: style.keys,
                    size: style.size,
                    flags: (u32::from(style.round) * ROUND)
                        | (u32::from(cloud.has_colors) * HAS_COLORS),
                    padding: [0; 2],
                });
                batch.particles += count;
                self.particles += u64::from(count);
                start += count;
            }
        }
    }

    fn batch_for(&mut self, records: &wgpu::Buffer, base: u32) -> &mut Batch {
        if self.batches.last().is_none_or(|batch| batch.records != *records || batch.base != base) {
            self.batches.push(Batch {
                records: records.clone(),
                base,
                particles: 0,
                clouds: Vec::new(),
            });
        }
        self.batches.last_mut().expect("a batch was just ensured")
    }

    /// Where they sort among translucent meshes.
    pub fn center(&self) -> Vec3 {
        self.origins / self.clouds as f32
    }
}

/// The most records that one binding holds, rounded so that each binding starts aligned.
pub(super) fn window(limits: &wgpu::Limits) -> u32 {
    let records = (limits.max_storage_buffer_binding_size / size_of::<Vec4>() as u64).min(1 << 27);
    records as u32 & !255
}
