//! Physics on OpenCL: rigid bodies, cloth, fluids, grains and n-body gravity, on a fixed step.
//!
//! It runs without a renderer; the `render` feature draws the particles.
#![forbid(unsafe_code)]

mod cloth;
mod envelope;
mod heirs;
mod lagged;
mod matter;
mod nbody;
mod packing;
mod program;
mod replies;
mod rigid;
mod schedule;

use bevy::prelude::*;
pub use cloth::*;
pub use envelope::SnapshotError;
pub use matter::*;
pub use nbody::{NBody, NBodyData, NBodySettings, NBodyState, PointMass};
pub use program::PhysicsKernels;
pub use rigid::*;
pub use schedule::{FollowPhysicsEntities, physics_was_held};

/// The names that most users need.
pub mod prelude {
    pub use crate::cloth::{
        Cloth, ClothControl, ClothData, ClothPin, ClothPins, ClothSaved, ClothSettings,
        ClothSimulation, ClothSnapshot, PinnedPart, Rope, SimSoftBody,
    };
    pub use crate::rigid::{
        BodiesSaved, BodyContact, BodyContactEnded, BodyContactStarted, BodyContacts, BodyControl,
        BodySet, BodySetData, BodySettings, BodyShape, BodySimulation, BodySnapshot, BodySpawn,
        BodyState, SimBody, SimJoint, SimJointBroken, SimRay, SimRayHit, SimRayResult,
    };
    pub use crate::{
        ColliderLoad, Fluid, Grains, Matter, MatterData, MatterFill, MatterFull, MatterNozzle,
        MatterProbe, MatterReading, MatterSaved, MatterSettings, MatterSimulation, MatterSnapshot,
        NBody, NBodyData, NBodySettings, PhysicsKernels, PointMass,
    };
}

/// Simulates rigid bodies, cloth, fluids, grains and n-body gravity. Add it after `ClWorldPlugin`.
#[derive(Default)]
pub struct ClPhysicsPlugin;

impl Plugin for ClPhysicsPlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins((
            schedule::plugin,
            program::plugin,
            replies::plugin,
            rigid::plugin,
            cloth::plugin,
            matter::plugin,
            nbody::plugin,
        ));
    }
}
