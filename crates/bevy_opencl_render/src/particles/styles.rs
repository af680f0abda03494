//! A frame's styles, as `records.wesl` reads them.

use std::sync::Arc;

use bevy::{
    platform::collections::HashMap,
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
};
use bevy_opencl_style::{ParticleBlend, ParticleFacing, ParticleStyle};
use bytemuck::{Pod, Zeroable};

use super::buffers::Table;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GpuKey {
    value: Vec4,
    at: f32,
    padding: [u32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GpuStyle {
    curves: [[u32; 2]; 3],
    size: f32,
    flags: u32,
    front_and_stretch: Vec4,
    surface: Vec4,
    frames: [u32; 2],
    loops: f32,
    starts_at_random: u32,
    aspect: f32,
    facing: u32,
    trail_points: u32,
    limit: f32,
}

#[derive(Default)]
pub(super) struct Styles {
    /// By the style's address.
    indices: HashMap<usize, u32>,
    rows: Vec<GpuStyle>,
    keys: Vec<GpuKey>,
    tables: [Table; 2],
}

impl Styles {
    pub fn clear(&mut self) {
        self.indices.clear();
        self.rows.clear();
        self.keys.clear();
    }

    /// Indices count up from 0. The style must live until the next `clear`.
    pub fn index_of(&mut self, style: &Arc<ParticleStyle>) -> u32 {
        *self.indices.entry(Arc::as_ptr(style).addr()).or_insert_with(|| {
            self.rows.push(row_of(style, &mut self.keys));
            self.rows.len() as u32 - 1
        })
    }

    /// The buffers of the styles and of their keys.
    pub fn upload(&mut self, device: &RenderDevice, queue: &RenderQueue) -> [wgpu::Buffer; 2] {
        let [styles, keys] = &mut self.tables;
        [
            styles.set(device, queue, bytemuck::cast_slice(&self.rows)),
            keys.set(device, queue, bytemuck::cast_slice(&self.keys)),
        ]
    }
}

fn row_of(style: &ParticleStyle, keys: &mut Vec<GpuKey>) -> GpuStyle {
    let mut add = |curve: &mut dyn Iterator<Item = (f32, Vec4)>| {
        let first = keys.len() as u32;
        keys.extend(curve.map(|(at, value)| GpuKey { value, at, padding: [0; 3] }));
        [first, keys.len() as u32]
    };
    let splat = |&(at, value): &(f32, f32)| (at, Vec4::splat(value));
    let (facing, front_and_stretch) = match style.facing {
        ParticleFacing::Camera => (0, Vec4::ZERO),
        ParticleFacing::Velocity { stretch } => (1, Vec4::W * stretch),
        ParticleFacing::Fixed(front) => (2, front.normalize_or(Vec3::Z).extend(0.0)),
        ParticleFacing::Tumbling => (3, Vec4::ZERO),
    };
    let (lighting, flipbook) =
        (style.lighting.unwrap_or_default(), style.flipbook.unwrap_or_default());
    let depth = match style.blend {
        ParticleBlend::Liquid { clarity } => clarity,
        _ => style.softness,
    };
    GpuStyle {
        curves: [
            add(&mut style.colors.iter().map(|(at, color)| (*at, color.to_vec4()))),
            add(&mut style.sizes.iter().map(splat)),
            add(&mut style.rotations.iter().map(splat)),
        ],
        size: style.size,
        flags: u32::from(style.round)
            | u32::from(style.size_in_pixels) << 1
            | u32::from(style.lighting.is_some()) << 2,
        front_and_stretch,
        surface: vec4(lighting.roughness, lighting.metallic, lighting.glow, depth),
        frames: [flipbook.columns, flipbook.rows],
        loops: flipbook.loops,
        starts_at_random: flipbook.random_start.into(),
        aspect: style.aspect,
        facing,
        trail_points: style.trail_points(),
        limit: match style.blend {
            ParticleBlend::Mask(limit) => limit,
            ParticleBlend::Opaque | ParticleBlend::Liquid { .. } => 0.0,
            _ => 0.5,
        },
    }
}
