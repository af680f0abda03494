//! Copies what the render world needs to know about each visible particle entity.

use bevy::{
    camera::visibility::RenderLayers, ecs::entity::EntityHashMap, math::Affine3A, prelude::*,
    render::Extract,
};

use super::tables::GpuKey;
use crate::{ClRenderSettings, ParticleStyle, Rasterizer};

#[derive(Resource, Default)]
pub(crate) struct Styles {
    /// By main-world entity.
    pub(super) visible: EntityHashMap<Style>,
    pub(super) keys: Vec<GpuKey>,
    pub rasterizer: Rasterizer,
}

pub(super) struct Style {
    pub size: f32,
    pub round: bool,
    /// The first and last of its [`Styles::keys`].
    pub keys: [u32; 2],
    pub transform: Affine3A,
    pub layers: RenderLayers,
}

pub(crate) fn extract_styles(
    mut styles: ResMut<Styles>,
    settings: Extract<Res<ClRenderSettings>>,
    entities: Extract<
        Query<(
            Entity,
            &ParticleStyle,
            &GlobalTransform,
            &InheritedVisibility,
            Option<&RenderLayers>,
        )>,
    >,
) {
    let Styles { visible, keys, rasterizer } = &mut *styles;
    *rasterizer = settings.rasterizer;
    visible.clear();
    keys.clear();
    for (entity, style, transform, visibility, layers) in &entities {
        if !visibility.get() || style.validate().is_err() {
            continue;
        }
        let first = keys.len() as u32;
        keys.extend(style.colors.iter().map(|&(at, color)| GpuKey::new(at, color)));
        let style = Style {
            size: style.size,
            round: style.round,
            keys: [first, keys.len() as u32 - 1],
            transform: transform.affine(),
            layers: layers.cloned().unwrap_or_default(),
        };
        visible.insert(entity, style);
    }
}
