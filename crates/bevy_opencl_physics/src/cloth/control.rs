//! What a game asks of cloth while it runs.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

/// What all cloth, ropes and soft bodies share.
#[derive(Resource, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
pub struct ClothSettings {
    /// Fixes the substeps of a step, from 1 to 256. `None` takes what the stiffest needs, from 16
    /// to 64.
    pub substeps: Option<u32>,
}

impl ClothSettings {
    pub(super) fn validate(&self) -> Result<(), ClErrorKind> {
        let substeps = self.substeps.map(|it| it as f32);
        ClErrorKind::require_range("ClothSettings.substeps", substeps, 1.0..=256.0)
    }
}

/// Requests to a cloth, a rope or a soft body. Each has one.
#[derive(Component, Clone, Debug, Default)]
pub struct ClothControl {
    pub(super) kick: Vec3,
    pub(super) wants_reading: bool,
    pub(super) wants_reset: bool,
}

impl ClothControl {
    /// Adds to the velocity of all of it, in m/s, at the next step. Nothing goes faster than 400.
    pub fn add_velocity(&mut self, velocity: Vec3) {
        self.kick += velocity;
    }

    /// Triggers [`ClothData`](super::ClothData) on the entity, after this frame's steps.
    pub fn read_back(&mut self) {
        self.wants_reading = true;
    }

    /// Starts it again at the entity's transform. Call it when what it is pinned to has jumped.
    pub fn reset(&mut self) {
        self.wants_reset = true;
    }
}
