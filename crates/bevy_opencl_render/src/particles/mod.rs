//! Drawing arrays of points as additive particles.
//!
//! A compute pass projects every particle. It adds the small ones to a light buffer with atomics,
//! and lists the large ones. One item in the transparent phase then draws the light buffer and a
//! quad for each listed particle.

mod draw;
mod extract;
mod from_buffer;
mod pipelines;
mod prepare;
mod queue;
mod stream;
mod style;
mod tables;

use bevy::{
    asset::embedded_asset,
    core_pipeline::{
        Core3d, Core3dSystems,
        core_3d::{Transparent3d, main_opaque_pass_3d, main_transparent_pass_3d},
    },
    prelude::*,
    render::{GpuResourceAppExt, Render, RenderApp, RenderSystems, render_phase::AddRenderCommand},
    shader::load_shader_library,
};
use bevy_opencl_ecs::{ClPostUpdate, ClSystems};
pub(crate) use extract::extract_styles;
pub use from_buffer::ClParticles;
pub use queue::Rasterizer;
pub use stream::{ParticleCloud, ParticleStream};
pub use style::ParticleStyle;

use crate::{ClTransport, transport::Registry};

pub(crate) fn plugin(app: &mut App) {
    load_shader_library!(app, "shaders/footprint.wgsl");
    load_shader_library!(app, "shaders/light.wgsl");
    embedded_asset!(app, "shaders/splat.wgsl");
    embedded_asset!(app, "shaders/draw.wgsl");

    Registry::<Vec<ParticleCloud>>::install(app);
    let send = (from_buffer::send.run_if(resource_exists::<ClTransport>), style::report_invalid);
    app.init_resource::<from_buffer::PackKernel>()
        .add_systems(ClPostUpdate, send.chain().in_set(ClSystems::Handoff));

    let splat = draw::splat
        .run_if(prepare::has_work)
        .after(main_opaque_pass_3d)
        .before(main_transparent_pass_3d)
        .in_set(Core3dSystems::MainPass);
    // Transmissive meshes write depth too, in a pass of their own.
    #[cfg(feature = "pbr")]
    let splat = splat.after(bevy::pbr::main_transmissive_pass_3d);
    app.sub_app_mut(RenderApp)
        .init_resource::<extract::Styles>()
        .init_resource::<queue::ViewBatches>()
        .init_gpu_resource::<prepare::Scratch>()
        .init_gpu_resource::<pipelines::Pipelines>()
        .add_render_command::<Transparent3d, draw::DrawParticles>()
        .add_systems(
            Render,
            queue::queue_views.run_if(queue::has_work).in_set(RenderSystems::Queue),
        )
        .add_systems(
            Render,
            prepare::prepare_views
                .run_if(prepare::has_work)
                .in_set(RenderSystems::PrepareBindGroups),
        )
        .add_systems(Core3d, splat);
}
