//! The cameras, as the main world knows them.

use bevy::{
    camera::{
        primitives::{Aabb, Frustum},
        visibility::RenderLayers,
    },
    math::Affine3A,
    prelude::*,
};

/// Particles are drawn a frame late, so what is within this angle of a view counts as in it.
const TURN_PER_FRAME: f32 = 0.15;

/// Every active camera, from [`ParticleWriter::views`](crate::ParticleWriter::views).
pub struct ParticleViews(pub(super) Vec<View>);

pub(super) struct View {
    pub camera: Entity,
    pub layers: RenderLayers,
    pub frustum: Frustum,
    pub transform: GlobalTransform,
}

impl ParticleViews {
    /// Whether a camera that has one of `layers` may see part of `bounds`.
    pub fn see(&self, layers: &RenderLayers, bounds: Aabb3d) -> bool {
        self.0.iter().filter(|view| view.layers.intersects(layers)).any(|view| {
            let center = bounds.center();
            let half_extents = bounds.half_size()
                + TURN_PER_FRAME * view.transform.translation_vec3a().distance(center);
            let bounds = Aabb { center, half_extents };
            view.frustum.intersects_obb(&bounds, &Affine3A::IDENTITY, true, false)
        })
    }
}
