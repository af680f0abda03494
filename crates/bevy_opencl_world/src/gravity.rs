use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

/// The gravity of rigid bodies, cloth, fluids and grains. The default is 9.81 m/s² down.
#[derive(Resource, Clone, Copy, Debug, PartialEq)]
pub struct SimGravity(Vec3);

impl Default for SimGravity {
    fn default() -> Self {
        Self(Vec3::NEG_Y * Self::STANDARD)
    }
}

impl SimGravity {
    /// On Earth, in m/s².
    pub const STANDARD: f32 = 9.81;

    /// In m/s².
    pub fn get(&self) -> Vec3 {
        self.0
    }

    /// Sets that, up to 1,000 along each axis.
    pub fn set(&mut self, gravity: Vec3) -> Result<(), ClErrorKind> {
        ClErrorKind::require_range("SimGravity", gravity.to_array(), -1e3..=1e3)?;
        self.0 = gravity;
        Ok(())
    }
}
