use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use serde::{Deserialize, Serialize};

/// The laws of an [`NBody`](super::NBody). While they are out of range, its bodies stand still.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NBodySettings {
    /// G, from 0 to 1e20. The default is nature's, in m³/(kg s²).
    pub gravitational_constant: f32,
    /// In metres, from 1e-9 to 1e25. A body pulls with `G m r / (r² + softening²)^1.5`, so close
    /// passes stay bounded.
    pub softening: f32,
    /// Simulated seconds in each second of the game, from 0 to 1e20.
    pub time_scale: f32,
    /// The leapfrog steps in each step of the clock, from 1 to 256.
    pub substeps: u32,
}

impl Default for NBodySettings {
    fn default() -> Self {
        Self { gravitational_constant: 6.6743e-11, softening: 0.01, time_scale: 1.0, substeps: 1 }
    }
}

impl NBodySettings {
    pub(super) fn validate(&self) -> Result<(), ClErrorKind> {
        let require = ClErrorKind::require_range;
        require("gravitational_constant", [self.gravitational_constant], 0.0..=1e20)
            .and(require("softening", [self.softening], 1e-9..=1e25))
            .and(require("time_scale", [self.time_scale], 0.0..=1e20))
            .and(require("substeps", [self.substeps as f32], 1.0..=256.0))
            .map_err(|error| error.within("settings"))
    }
}
