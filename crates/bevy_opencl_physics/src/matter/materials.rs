//! What fluids and grains are made of.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::{SimGravity, SimLayers};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Matter, MatterFill};

/// The greatest viscosity that is stable, times a substep, over a spacing squared.
pub(super) const MOST_VISCOSITY: f32 = 0.07;
/// The same for what every fluid gets, to calm its particles.
const LEAST_VISCOSITY: f32 = 0.002;
/// Surface tension is left out when it is weaker than this share of a particle's weight.
const LEAST_TENSION: f32 = 0.02;

/// A liquid. Give it particles with a [`MatterFill`], a [`MatterNozzle`](super::MatterNozzle) or
/// [`Matter::add`]. They are in world space, and go when the entity does.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Matter)]
#[serde(deny_unknown_fields)]
pub struct Fluid {
    /// In kg/m³, from 50 to 25,000.
    pub density: f32,
    /// In Pa·s.
    pub viscosity: f32,
    /// More viscosity, which grows with the spacing so that it looks alike at any scale. Honey has
    /// 8, and the most is 20.
    pub thickness: f32,
    /// In N/m.
    pub surface_tension: f32,
    /// From 0 to 1: how much small eddies are fed, for a livelier flow.
    pub vorticity: f32,
    /// What white looks like through it at the depth `clarity`.
    #[serde(with = "bevy_opencl_style::rgba")]
    pub color: LinearRgba,
    /// In metres.
    pub clarity: f32,
}

/// Sand and the like. It gets its particles as a [`Fluid`] does.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Matter)]
#[serde(deny_unknown_fields)]
pub struct Grains {
    /// As poured, gaps included, in kg/m³, from 50 to 25,000.
    pub density: f32,
    /// Against colliders, and about the tangent of a heap's slope. From 0 to 2.
    pub static_friction: f32,
    /// The same while they slide. It is no more than the static friction.
    pub kinetic_friction: f32,
    /// The pull in Pa that holds grains together. It holds a wall of roughly
    /// `cohesion / (density * g)` metres.
    pub cohesion: f32,
    /// Each grain is a little lighter or darker.
    #[serde(with = "bevy_opencl_style::rgba")]
    pub color: LinearRgba,
}

impl Fluid {
    /// At 20 °C.
    pub fn water() -> Self {
        Self {
            density: 998.0,
            viscosity: 0.001,
            thickness: 0.0,
            surface_tension: 0.072,
            vorticity: 0.0,
            color: LinearRgba::rgb(0.12, 0.5, 0.68),
            clarity: 1.0,
        }
    }

    /// It floats on water.
    pub fn oil() -> Self {
        Self {
            density: 850.0,
            viscosity: 0.08,
            thickness: 0.3,
            surface_tension: 0.032,
            color: LinearRgba::rgb(0.75, 0.6, 0.04),
            clarity: 0.3,
            ..Self::water()
        }
    }

    /// It creeps and clings.
    pub fn honey() -> Self {
        Self {
            density: 1420.0,
            viscosity: 10.0,
            thickness: 8.0,
            surface_tension: 0.05,
            color: LinearRgba::rgb(0.8, 0.3, 0.01),
            clarity: 0.15,
            ..Self::water()
        }
    }

    /// This, and a [`MatterFill`] of a shape such as a `Cuboid`, or of any closed `Mesh`.
    pub fn filling(self, shape: impl Into<Mesh>) -> (Self, MatterFill) {
        (self, MatterFill::new(shape))
    }
}

impl Default for Fluid {
    fn default() -> Self {
        Self::water()
    }
}

impl Grains {
    /// Dry sand.
    pub fn sand() -> Self {
        Self {
            density: 1600.0,
            static_friction: 0.6,
            kinetic_friction: 0.5,
            cohesion: 0.0,
            color: LinearRgba::rgb(0.72, 0.5, 0.24),
        }
    }

    /// As [`Fluid::filling`].
    pub fn filling(self, shape: impl Into<Mesh>) -> (Self, MatterFill) {
        (self, MatterFill::new(shape))
    }
}

impl Default for Grains {
    fn default() -> Self {
        Self::sand()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Material {
    Fluid(Fluid),
    Grains(Grains),
}

/// `Material` in `state.clh`. Forces are changes of velocity in a substep, for the lightest.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceMaterial {
    kind: u32,
    layers: u32,
    density: f32,
    /// The least density of all, over this one.
    lightness: f32,
    viscosity: f32,
    wall_drag: f32,
    pub tension: f32,
    vorticity: f32,
    static_friction: f32,
    kinetic_friction: f32,
    cohesion: f32,
}

impl DeviceMaterial {
    pub fn behaves_as(self, other: Self) -> bool {
        Self { layers: other.layers, ..self } == other && self.vorticity == 0.0
    }
}

impl Material {
    pub fn of(fluid: Option<&Fluid>, grains: Option<&Grains>) -> Result<Self, ClErrorKind> {
        match (fluid, grains) {
            (Some(fluid), None) => Ok(Self::Fluid(*fluid)),
            (None, Some(grains)) => Ok(Self::Grains(*grains)),
            _ => Err(ClErrorKind::invalid("Matter", "needs one of `Fluid` and `Grains`")),
        }
    }

    pub fn validate(&self) -> Result<(), ClErrorKind> {
        let within = |field, value, bounds| ClErrorKind::require_range(field, [value], bounds);
        let (name, color, own) = match *self {
            Self::Fluid(it) => (
                "Fluid",
                it.color,
                within("viscosity", it.viscosity, 0.0..=1e6)
                    .and(within("thickness", it.thickness, 0.0..=20.0))
                    .and(within("surface_tension", it.surface_tension, 0.0..=1e5))
                    .and(within("vorticity", it.vorticity, 0.0..=1.0))
                    .and(within("clarity", it.clarity, 1e-6..=1e4)),
            ),
            Self::Grains(it) => (
                "Grains",
                it.color,
                within("static_friction", it.static_friction, 0.0..=2.0)
                    .and(within("kinetic_friction", it.kinetic_friction, 0.0..=it.static_friction))
                    .and(within("cohesion", it.cohesion, 0.0..=1e6)),
            ),
        };
        (within("density", self.density(), 50.0..=25_000.0).and(own))
            .and(ClErrorKind::require_range("color", color.to_f32_array(), 0.0..=1.0))
            .map_err(|error| error.within(name))
    }

    pub fn is_fluid(&self) -> bool {
        matches!(self, Self::Fluid(_))
    }

    pub fn density(&self) -> f32 {
        match self {
            Self::Fluid(fluid) => fluid.density,
            Self::Grains(grains) => grains.density,
        }
    }

    /// In m²/s.
    pub fn kinematic_viscosity(&self, spacing: f32) -> f32 {
        let Self::Fluid(fluid) = self else { return 0.0 };
        let unit = spacing * (SimGravity::STANDARD * spacing).sqrt();
        fluid.viscosity / fluid.density + fluid.thickness * unit
    }

    /// In Pa: how hard it squeezes itself.
    pub fn inner_pressure(&self, spacing: f32) -> f32 {
        match self {
            Self::Fluid(fluid) => 6.0 * fluid.surface_tension / spacing,
            Self::Grains(grains) => grains.cohesion,
        }
    }

    pub fn on_device(
        &self,
        layers: SimLayers,
        (lightest, gravity): (f32, f32),
        spacing: f32,
        dt: f32,
    ) -> DeviceMaterial {
        let (density, per_newton) = (self.density(), dt / (lightest * spacing.powi(3)));
        let common = DeviceMaterial {
            layers: layers.0,
            density,
            lightness: lightest / density,
            ..default()
        };
        match self {
            Self::Fluid(fluid) => {
                let viscosity = self.kinematic_viscosity(spacing) * dt / spacing.powi(2);
                let viscosity = viscosity.min(MOST_VISCOSITY);
                let tension = fluid.surface_tension * dt / (density * spacing.powi(2));
                DeviceMaterial {
                    kind: 1,
                    viscosity: 10.0 * viscosity.max(LEAST_VISCOSITY),
                    // A wall half a spacing away, where its share is 0.15.
                    wall_drag: 2.0 / 0.15 * viscosity,
                    tension: if tension > LEAST_TENSION * gravity * dt { tension } else { 0.0 },
                    vorticity: fluid.vorticity * (SimGravity::STANDARD / spacing).sqrt() * dt,
                    ..common
                }
            }
            Self::Grains(grains) => DeviceMaterial {
                kind: 2,
                static_friction: grains.static_friction,
                kinetic_friction: grains.kinetic_friction,
                cohesion: grains.cohesion * spacing.powi(2) * per_newton,
                ..common
            },
        }
    }
}
