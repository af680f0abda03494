//! What clouds must share to be drawn in one call.

use bevy::prelude::*;
use bevy_opencl_style::{ParticleBlend, ParticleGeometry, ParticleStyle};

use crate::ParticleCloud;

/// The quads or the segments of a band that one instance draws. It matches `geometry.wesl`.
pub(super) const PER_INSTANCE: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Material {
    pub shading: Shading,
    pub texture: Option<AssetId<Image>>,
    pub mesh: Option<AssetId<Mesh>>,
}

/// The part of a material that needs a pipeline of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Shading {
    pub shape: Shape,
    pub blend: Blend,
    pub is_round: bool,
    pub is_textured: bool,
    pub is_soft: bool,
    pub is_lit: bool,
    pub is_posed: bool,
    /// No fragment is discarded, so depth is tested early and shadow maps need no fragment shader.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Shape {
    Quad,
    Mesh,
    Band,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Blend {
    Add,
    Alpha,
    Premultiplied,
    Multiply,
    Solid,
}

impl Material {
    pub fn of(cloud: &ParticleCloud, can_be_soft: bool, can_be_lit: bool) -> Self {
        let style = &*cloud.style;
        let (shape, mesh) = match &style.geometry {
            ParticleGeometry::Quad => (Shape::Quad, None),
            ParticleGeometry::Mesh(mesh) => (Shape::Mesh, Some(mesh.id().unwrap_or_default())),
            ParticleGeometry::Ribbon | ParticleGeometry::Trail { .. } => (Shape::Band, None),
        };
        let blend = match style.blend {
            ParticleBlend::Add => Blend::Add,
            ParticleBlend::Alpha => Blend::Alpha,
            ParticleBlend::Premultiplied => Blend::Premultiplied,
            ParticleBlend::Multiply => Blend::Multiply,
            // A liquid is discs in 2D and in shadow maps.
            ParticleBlend::Mask(_) | ParticleBlend::Opaque | ParticleBlend::Liquid { .. } => {
                Blend::Solid
            }
        };
        let texture = style.texture.as_ref().and_then(|texture| texture.id());
        let is_lit = can_be_lit && style.lighting.is_some();
        let shading = Shading {
            shape,
            blend,
            is_round: style.round && shape != Shape::Mesh && (texture.is_none() || is_lit),
            is_textured: texture.is_some(),
            is_soft: can_be_soft && style.softness > 0.0 && blend != Blend::Solid,
            is_lit,
            is_posed: cloud.layout.has_pose && shape == Shape::Mesh,
            is_whole: style.blend == ParticleBlend::Opaque && shape == Shape::Mesh,
        };
        Self { shading, texture, mesh }
    }
}

/// The instances that draw `count` particles.
pub(super) fn instances_for(style: &ParticleStyle, count: u32) -> u32 {
    match style.geometry {
        ParticleGeometry::Mesh(_) => count,
        // The particle itself, its points, and a gap.
        ParticleGeometry::Trail { points, .. } => (count * (points + 2)).div_ceil(PER_INSTANCE),
        ParticleGeometry::Quad | ParticleGeometry::Ribbon => count.div_ceil(PER_INSTANCE),
    }
}
