//! Particles that the rasteriser draws: textured, blended, lit or solid quads, meshes and bands.
//!
//! The vertex shader pulls each particle from the records, so one call draws any number of clouds
//! that have the same material.

mod draw;
#[cfg_attr(not(feature = "pbr"), path = "no_lights.rs")]
mod lights;
mod liquid;
mod material;
mod pipelines;
mod prepare;
mod queue;

use bevy::{
    asset::embedded_asset,
    core_pipeline::{
        Core3d, Core3dSystems,
        core_2d::Transparent2d,
        core_3d::{Transparent3d, main_opaque_pass_3d, main_transparent_pass_3d},
    },
    prelude::*,
    render::{GpuResourceAppExt, RenderApp, render_phase::AddRenderCommand},
    shader::load_shader_library,
};
pub(super) use prepare::prepare;
pub(super) use queue::{Plan, Queue};

/// Between the last pass that writes depth and the transparent one.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct DepthIsFinal;

pub(super) fn plugin(app: &mut App) {
    load_shader_library!(app, "geometry.wesl");
    load_shader_library!(app, "surface.wesl");
    load_shader_library!(app, "lighting.wesl");
    embedded_asset!(app, "lit.wesl");
    let solid = draw::Solids.after(main_opaque_pass_3d).before(DepthIsFinal);
    let depth_is_final = DepthIsFinal.after(main_opaque_pass_3d).before(main_transparent_pass_3d);
    app.sub_app_mut(RenderApp)
        .init_gpu_resource::<prepare::Prepared>()
        .init_gpu_resource::<pipelines::Pipelines>()
        .add_render_command::<Transparent3d, draw::DrawRun>()
        .add_render_command::<Transparent2d, draw::DrawRun>()
        .configure_sets(Core3d, (solid, depth_is_final).in_set(Core3dSystems::MainPass))
        .add_systems(Core3d, draw::solids.run_if(draw::has_solids).in_set(draw::Solids))
        .add_systems(Core3d, draw::copy_depth.run_if(draw::has_soft).in_set(DepthIsFinal));
    lights::plugin(app);
    liquid::plugin(app);
}
