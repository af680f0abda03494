//! Particle physics on OpenCL: fluids, grains and n-body gravity, on a fixed step.
//!
//! It runs without a renderer; the `render` feature draws the particles.
#![forbid(unsafe_code)]

mod matter;
mod nbody;
mod program;
mod replies;

use bevy::prelude::*;
pub use matter::*;
pub use nbody::{NBody, NBodyData, NBodySettings, NBodyState, PointMass};

/// The names that most users need.
pub mod prelude {
    pub use crate::{
        ColliderLoad, Fluid, Grains, Matter, MatterData, MatterFill, MatterFull, MatterNozzle,
        MatterProbe, MatterReading, MatterSaved, MatterSettings, MatterSimulation, MatterSnapshot,
        NBody, NBodyData, NBodySettings, PointMass,
    };
}

/// Fluids and grains, which come before n-body in each of `ClSystems`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum MatterSystems {
    Step,
    #[cfg(feature = "render")]
    Draw,
}

/// Simulates fluids, grains and n-body gravity. Add it after `ClWorldPlugin`.
#[derive(Default)]
pub struct ClPhysicsPlugin;

impl Plugin for ClPhysicsPlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins((replies::plugin, matter::plugin, nbody::plugin));
    }
}
