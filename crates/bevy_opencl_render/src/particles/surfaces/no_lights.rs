//! Stands in for `lights.rs` without the `pbr` feature. No view has lights or shadow maps.

use bevy::{
    camera::visibility::RenderLayers,
    ecs::system::SystemParam,
    prelude::*,
    render::{
        render_phase::TrackedRenderPass, render_resource::BindGroupLayoutDescriptor,
        view::ExtractedView,
    },
    shader::ShaderDefVal,
};

pub(super) fn plugin(_: &mut App) {}

#[derive(Component)]
pub(super) struct ViewLights;

#[derive(SystemParam)]
pub(super) struct Lights<'w, 's> {
    _nothing: std::marker::PhantomData<(&'w (), &'s ())>,
}

impl Lights<'_, '_> {
    pub fn key_of(&self, _: &ExtractedView) -> Option<u64> {
        None
    }

    pub fn layout(&self, _: u64) -> Result<(Vec<BindGroupLayoutDescriptor>, Vec<ShaderDefVal>)> {
        Err("there is no PBR renderer".into())
    }

    pub fn shadow_views(&self) -> impl Iterator<Item = (Entity, RenderLayers)> {
        std::iter::empty()
    }
}

pub(super) fn bind(_: &mut TrackedRenderPass, _: &ViewLights) -> usize {
    0
}
