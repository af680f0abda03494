//! What a game says a rigid body is.

use std::{ops::RangeInclusive, sync::Arc};

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, SpawnOrder};
use bevy_opencl_world::{FixedStepCollisions, SimCollider, SimHull, SimLayers, SimSurface};

use super::{BodyControl, BodyState, follow::Tracked};

/// A rigid body. Its entity's `Transform` places and scales it, and then follows it; setting part
/// of that sets the same of the body. With a [`BodySet`](super::BodySet), it describes each of the set's members instead.
///
/// It meets the bodies, colliders and force fields that share one of its `SimLayers`, and rubs and
/// bounces as its `SimSurface` says.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers, SimSurface, FixedStepCollisions)]
#[require(BodyControl, BodyState, Tracked, SpawnOrder)]
pub struct SimBody {
    /// It gives the centre of mass and the inertia too.
    pub shape: BodyShape,
    /// In kg/m³. The default is 1,000.
    pub density: f32,
    /// In kg, in place of what the density gives.
    pub mass: Option<f32>,
    /// It keeps the velocity that it is given, whatever it meets.
    pub is_kinematic: bool,
    /// Multiplies gravity.
    pub gravity_scale: f32,
    /// The rate a second at which its velocity fades. The default is 0.
    pub linear_damping: f32,
    /// The same for its spin. The default is 0.05.
    pub angular_damping: f32,
    /// It stops once it and all that it touches are nearly still, until it is disturbed.
    pub may_sleep: bool,
}

impl SimBody {
    /// A dynamic body that may sleep.
    pub fn new(shape: impl Into<BodyShape>) -> Self {
        Self {
            shape: shape.into(),
            density: 1000.0,
            mass: None,
            is_kinematic: false,
            gravity_scale: 1.0,
            linear_damping: 0.0,
            angular_damping: 0.05,
            may_sleep: true,
        }
    }

    /// A kinematic one.
    pub fn kinematic(shape: impl Into<BodyShape>) -> Self {
        Self { is_kinematic: true, ..Self::new(shape) }
    }

    /// With this density.
    #[must_use]
    pub fn with_density(self, density: f32) -> Self {
        Self { density, mass: None, ..self }
    }

    /// With this mass.
    #[must_use]
    pub fn with_mass(self, mass: f32) -> Self {
        Self { mass: Some(mass), ..self }
    }
}

/// One or more solids. Make it from a `Sphere`, `Cuboid`, `Capsule3d`, `Cylinder` or `SimHull`.
/// Clones are cheap.
#[derive(Reflect, Clone, Debug, PartialEq)]
#[reflect(opaque, Clone, Debug, PartialEq)]
pub struct BodyShape(Arc<[(SimCollider, Transform)]>);

impl BodyShape {
    /// The most solids in one shape.
    pub const MOST_PARTS: usize = 1024;

    /// Shapes, each at its place in the body. Where they overlap, mass counts twice.
    pub fn compound<S: Into<Self>>(parts: impl IntoIterator<Item = (S, Transform)>) -> Self {
        let mut solids = Vec::new();
        for (shape, place) in parts {
            let placed = |(solid, own): &(SimCollider, Transform)| (solid.clone(), place * *own);
            solids.extend(shape.into().0.iter().map(placed));
        }
        Self(solids.into())
    }

    /// Its solids, and their places.
    pub fn parts(&self) -> &[(SimCollider, Transform)] {
        &self.0
    }
}

impl<S: Solid> From<S> for BodyShape {
    fn from(solid: S) -> Self {
        Self([(solid.into(), Transform::IDENTITY)].into())
    }
}

/// A shape that can be part of a body.
pub trait Solid: Into<SimCollider> {}

impl Solid for Sphere {}
impl Solid for Cuboid {}
impl Solid for Capsule3d {}
impl Solid for Cylinder {}
impl Solid for SimHull {}

/// Settings for all rigid bodies.
#[derive(Resource, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
pub struct BodySettings {
    /// Fixes the substeps of a step, from 1 to 256. Stiffness grows with their square. By default
    /// there are 20 in 1/60 s for bodies a metre wide, and up to 40 for smaller ones.
    pub substeps: Option<u32>,
}

impl BodySettings {
    pub(super) const SUBSTEPS: RangeInclusive<u32> = 1..=256;

    pub(super) fn validate(&self) -> Result<(), ClErrorKind> {
        let is_usable = self.substeps.is_none_or(|it| Self::SUBSTEPS.contains(&it));
        ClErrorKind::require(is_usable, "BodySettings.substeps", "from 1 to 256", self.substeps)
    }
}
