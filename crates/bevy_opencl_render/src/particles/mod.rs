//! Drawing arrays of records as particles.
//!
//! Plain additive ones in 3D are [`splats`], which a compute pass adds up. All others are
//! [`surfaces`], which the rasteriser draws. Both read the same records and tables.

mod buffers;
mod errand;
mod extract;
mod from_buffer;
mod loaded_style;
mod queue;
mod sort;
mod splats;
mod stream;
mod styles;
mod surfaces;
mod tables;
mod views;

use bevy::{
    prelude::*,
    render::{GpuResourceAppExt, Render, RenderApp, RenderSystems},
    shader::load_shader_library,
};
use bevy_opencl_ecs::{ClKernel, ClPostUpdate, ClProgram, ClSystems, any_or_just_gone};
pub use extract::DrawsParticles;
pub(crate) use extract::extract_entities;
pub use from_buffer::ClParticles;
pub use loaded_style::LoadedStyle;
pub use splats::Rasterizer;
pub use stream::{OpenParticles, ParticleCloud, ParticleWriter, RecordLayout};
pub use views::ParticleViews;

use crate::{ClTransport, transport::Registry};

/// The kernels of `records.cl`.
#[derive(Resource, Clone)]
struct Kernels {
    pack: ClKernel,
    depth_keys: ClKernel,
    store_order: ClKernel,
}

pub(crate) fn plugin(app: &mut App) {
    load_shader_library!(app, "records.wesl");
    Registry::<stream::Frame>::install(app);
    let source = ClProgram::new("bevy_opencl/records.cl", include_str!("records.cl"));
    let program = app.world_mut().add_asset(source);
    let [pack, depth_keys, store_order] = ["pack_particles", "depth_keys", "store_order"]
        .map(|name| ClKernel::new(program.clone(), name));
    let send = from_buffer::send
        .run_if(any_or_just_gone::<ClParticles>.and_then(resource_exists::<ClTransport>));
    app.insert_resource(Kernels { pack, depth_keys, store_order })
        .add_plugins((splats::plugin, surfaces::plugin))
        .add_systems(ClPostUpdate, send.in_set(ClSystems::Handoff));

    // After everything else is queued, to find its places among that.
    let queue = queue::queue_views.after(RenderSystems::Queue).before(RenderSystems::PhaseSort);
    // One system, since each costs an idle game a task.
    let prepare = (queue::finish_receiving.pipe(splats::prepare).pipe(surfaces::prepare))
        .run_if(queue::has_plans.or_else(queue::have_news));
    // Not earlier: wgpu refuses to configure a window's surface during a submission.
    let receive = queue::receive.in_set(RenderSystems::Queue).after(RenderSystems::PrepareViews);
    app.sub_app_mut(RenderApp)
        .init_resource::<extract::Entities>()
        .init_gpu_resource::<queue::Plans>()
        .init_resource::<queue::Receiving>()
        .add_systems(Render, receive.run_if(queue::have_news))
        .add_systems(Render, queue.run_if(queue::has_work))
        .add_systems(Render, prepare.in_set(RenderSystems::PrepareBindGroups));
}
