use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

/// How a rigid body or a collider rubs and bounces. Between two, frictions are averaged
/// geometrically and the greater restitution counts. A collider without one takes the body's.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct SimSurface {
    /// The tangent of the steepest slope that holds. Up to 10.
    pub static_friction: f32,
    /// The same once it slides. More than the static friction counts as that.
    pub kinetic_friction: f32,
    /// The share of the speed that a bounce keeps, from 0 to 1.
    pub restitution: f32,
}

impl Default for SimSurface {
    fn default() -> Self {
        Self { static_friction: 0.6, kinetic_friction: 0.5, restitution: 0.0 }
    }
}

impl SimSurface {
    /// With one friction for both, and no bounce.
    pub fn with_friction(friction: f32) -> Self {
        Self { static_friction: friction, kinetic_friction: friction, restitution: 0.0 }
    }

    /// The fields in order, or the error that names a bad one.
    pub fn checked(self) -> Result<Vec3, ClErrorKind> {
        let Self { static_friction, kinetic_friction, restitution } = self;
        ClErrorKind::require_range("SimSurface.static_friction", [static_friction], 0.0..=10.0)?;
        ClErrorKind::require_range("SimSurface.kinetic_friction", [kinetic_friction], 0.0..=10.0)?;
        ClErrorKind::require_range("SimSurface.restitution", [restitution], 0.0..=1.0)?;
        Ok(vec3(static_friction, kinetic_friction.min(static_friction), restitution))
    }
}
