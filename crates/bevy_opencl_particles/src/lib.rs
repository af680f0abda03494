//! Particle effects on OpenCL. All emitters share one pool and advance in one kernel launch.
//!
//! It runs without a renderer; the `render` feature draws the particles.
#![forbid(unsafe_code)]

#[cfg(feature = "render")]
mod draw;
mod effect;
mod emission;
mod emitter;
mod kernels;
mod pages;
mod pool;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClPostUpdate, ClSystems};
pub use effect::{CurlNoise, EmitterShape, ParticleEffect};
pub use emitter::{EmitterControl, Particle, ParticleEmitter};

/// The names that most users need.
pub mod prelude {
    pub use crate::{CurlNoise, EmitterControl, EmitterShape, ParticleEffect, ParticleEmitter};
}

/// Simulates every [`ParticleEmitter`]. Add it after `ClWorldPlugin`.
#[derive(Default)]
pub struct ClParticlesPlugin;

impl Plugin for ClParticlesPlugin {
    fn build(&self, app: &mut App) {
        let step = (pool::plan_step, kernels::launch_step, kernels::download_requested);
        app.init_asset::<ParticleEffect>()
            .init_resource::<pool::Pool>()
            .init_resource::<kernels::Kernels>()
            .add_observer(pool::restart_if_reset)
            .add_systems(ClPostUpdate, step.chain().in_set(ClSystems::Simulate));
        #[cfg(feature = "render")]
        app.add_plugins(draw::plugin);
    }
}
