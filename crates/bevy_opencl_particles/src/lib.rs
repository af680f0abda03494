//! Particle effects on OpenCL. An effect is plain data, which is compiled to one kernel with only
//! the features that it uses. All emitters with the same features advance in one launch.
//!
//! It runs without a renderer; the `render` feature draws the particles.
#![forbid(unsafe_code)]

mod births;
mod blueprint;
mod control;
mod download;
#[cfg(feature = "render")]
mod draw;
mod effect;
mod emission;
mod extents;
mod feedback;
mod growth;
mod instance;
mod launch;
mod pages;
mod plan;
mod pools;
mod rows;
mod simulation;
mod surface;
mod tables;
mod timeline;
mod variant;

use bevy::{
    diagnostic::{Diagnostic, RegisterDiagnostic},
    prelude::*,
};
use bevy_opencl_ecs::{ClFallback, ClPostUpdate, ClSystems, any_or_just_gone};
pub use bevy_opencl_style::{
    AssetLink, Flipbook, ParticleBlend, ParticleFacing, ParticleGeometry, ParticleLighting,
    ParticleStyle,
};
use bevy_opencl_world::MeshCache;
pub use control::{
    EffectOverrides, Emit, EmitterCommands, EmitterControl, ParticleEmitter, ParticleStats,
};
pub use download::{Particle, ParticleData};
pub use effect::{
    EffectFileError, EffectSnippet, EffectSpace, EffectTimeline, EffectValue, EmitOn, EmitterShape,
    ParticleCollision, ParticleEffect, SubEmitter,
};
pub use feedback::{EffectFinished, ParticleHit, ParticleHits};
pub use plan::ParticleDiagnostics;

/// The names that most users need.
pub mod prelude {
    pub use bevy_opencl_style::prelude::*;

    pub use crate::{
        EffectFinished, EffectOverrides, EffectSpace, EffectTimeline, Emit, EmitOn, EmitterControl,
        EmitterShape, ParticleCollision, ParticleData, ParticleEffect, ParticleEmitter,
        ParticleHits, ParticleStats, SubEmitter,
    };
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Step;

/// Simulates every [`ParticleEmitter`]. Add it after `ClWorldPlugin`.
#[derive(Default)]
pub struct ClParticlesPlugin;

impl Plugin for ClParticlesPlugin {
    fn build(&self, app: &mut App) {
        variant::add_headers(&mut app.world_mut().resource_mut());
        let step = (plan::plan_step, launch::launch_step, download::download_requested);
        app.init_asset::<ParticleEffect>()
            .register_asset_loader(effect::EffectLoader)
            .register_diagnostic(Diagnostic::new(ParticleDiagnostics::HELD))
            .register_diagnostic(Diagnostic::new(ParticleDiagnostics::DROPPED))
            .add_plugins(MeshCache::<surface::Surface>::plugin)
            .init_resource::<blueprint::Blueprints>()
            .init_resource::<feedback::Feedback>()
            .init_resource::<launch::Buffers>()
            .init_resource::<pages::PageKernels>()
            .init_resource::<simulation::Simulation>()
            .add_observer(simulation::restart_if_reset)
            .add_observer(feedback::receive)
            .add_systems(
                Last,
                blueprint::follow_assets.run_if(on_message::<AssetEvent<ParticleEffect>>),
            )
            .add_systems(ClFallback, plan::idle)
            // Observers of a finished effect run after the step, and not in the middle of it.
            .add_systems(ClPostUpdate, step.chain_ignore_deferred().in_set(Step))
            .configure_sets(
                ClPostUpdate,
                Step.run_if(any_or_just_gone::<ParticleEmitter>).in_set(ClSystems::Simulate),
            );
        #[cfg(feature = "render")]
        app.add_plugins(draw::plugin);
    }
}
