//! Copies what the render world needs to know about each visible particle entity.

use bevy::{
    camera::visibility::RenderLayers, ecs::entity::EntityHashMap, math::Affine3A, prelude::*,
    render::Extract,
};

use crate::{ClRenderSettings, Rasterizer};

/// Marks an entity that a [`ParticleCloud`](crate::ParticleCloud) can name.
#[derive(Component, Clone, Copy, Debug, Default)]
#[require(Transform, Visibility)]
pub struct DrawsParticles;

#[derive(Resource, Default)]
pub(crate) struct Entities {
    /// By main-world entity.
    pub(super) visible: EntityHashMap<(Affine3A, RenderLayers)>,
    pub rasterizer: Rasterizer,
}

pub(crate) fn extract_entities(
    mut extracted: ResMut<Entities>,
    settings: Extract<Res<ClRenderSettings>>,
    entities: Extract<
        Query<
            (Entity, &GlobalTransform, &InheritedVisibility, Option<&RenderLayers>),
            With<DrawsParticles>,
        >,
    >,
) {
    extracted.rasterizer = settings.rasterizer;
    extracted.visible.clear();
    for (entity, transform, _, layers) in entities.iter().filter(|(_, _, shown, _)| shown.get()) {
        extracted.visible.insert(entity, (transform.affine(), layers.cloned().unwrap_or_default()));
    }
}
