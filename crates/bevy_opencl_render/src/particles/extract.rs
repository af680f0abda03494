//! Copies what the render world needs to know about each visible particle entity.

use bevy::{
    camera::visibility::RenderLayers, ecs::entity::EntityHashMap, math::Affine3A, prelude::*,
    render::Extract,
};

use super::tables::GpuKey;
use crate::{ClRenderSettings, DrawableFrame, ParticleStyle, Rasterizer};
use bevy_opencl_ecs::{ClQueue, ClSettings};

#[derive(Resource, Default)]
pub(super) struct Styles {
    /// By main-world entity.
    pub visible: EntityHashMap<Style>,
    pub keys: Vec<GpuKey>,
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

pub(super) fn extract_styles(
    mut styles: ResMut<Styles>,
    mut drawable: ResMut<DrawableFrame>,
    resources: Extract<(Res<ClQueue>, Res<ClSettings>, Res<ClRenderSettings>)>,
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
    let (queue, settings, render_settings) = &*resources;
    *drawable = DrawableFrame::during(queue.frame(), settings.results);
    *rasterizer = render_settings.rasterizer;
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
