use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{MAX_MAGNITUDE, Samples, SimLayers, VectorGrid};

/// Acts on the particles of its [`SimLayers`], from this entity's place. Its axis is the entity's Y.
///
/// Strengths are in m/s² unless they say otherwise. The entity's scale applies only to the boxes and
/// regions.
#[derive(Component, Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers)]
#[serde(deny_unknown_fields)]
pub enum ForceField {
    /// Pulls as a soft ball of mass would: `strength * d / (d² + radius²)^1.5` at a distance `d`.
    Attractor {
        /// In m³/s². Negative repels.
        strength: f32,
        /// Within about this distance the pull fades to nothing.
        radius: f32,
    },
    /// Springs towards the surface of a ball. With drag, particles settle on it.
    Shell {
        /// The ball's.
        radius: f32,
        /// The acceleration for each metre off the surface.
        stiffness: f32,
    },
    /// Pushes away from the centre, equally at every distance.
    Radial(f32),
    /// Pushes anticlockwise around the axis, equally at every distance.
    Tangential(f32),
    /// Brings particles to the speed of the air.
    Wind {
        /// The air's velocity, which turns with the entity.
        velocity: Vec3,
        /// The difference decays as `exp(-drag * t)`.
        drag: f32,
    },
    /// A whirl around the axis. At a distance `d` from that, `swirl` and `pull` are multiplied by
    /// `2 * d * radius / (d² + radius²)`, and `lift` by `radius² / (d² + radius²)`.
    Vortex {
        /// Where it is strongest.
        radius: f32,
        /// Anticlockwise around the axis.
        swirl: f32,
        /// Towards the axis.
        #[serde(default)]
        pull: f32,
        /// Along the axis.
        #[serde(default)]
        lift: f32,
    },
    /// Eddies, in world space, that do not bunch particles up. With drag, particles trace them.
    CurlNoise {
        /// The typical acceleration.
        strength: f32,
        /// The width of an eddy.
        size: f32,
        /// How fast the eddies move.
        #[serde(default)]
        drift: Vec3,
    },
    /// Accelerates by a grid's vectors, within a box around the entity.
    Vectors {
        /// They turn with the entity.
        grid: VectorGrid,
        /// The box's size.
        size: Vec3,
        /// Multiplies them.
        strength: f32,
    },
    /// Kills the particles that are in a region at the end of a step.
    KillInside(KillRegion),
    /// Kills those that are not.
    KillOutside(KillRegion),
}

/// A part of space, in its entity's own coordinates.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum KillRegion {
    Sphere {
        #[serde(default)]
        center: Vec3,
        radius: f32,
    },
    Box {
        #[serde(default)]
        center: Vec3,
        size: Vec3,
    },
    /// Everything under this height.
    Below(f32),
}

/// Limits a [`ForceField`] to this distance from its entity. It fades over the outer quarter.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
pub struct FieldReach(pub f32);

/// A [`ForceField`] as kernels read it: `Field` of `<bevy_opencl/forces.clh>`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PlacedField {
    center_and_reach: Vec4,
    rotation: Quat,
    values: [Vec4; 2],
    kind: u32,
    pub(crate) layers: u32,
    start: u32,
    /// Of the step, in which it acts.
    share: f32,
}

/// `FieldKind` in `forces.clh`, which says what the values are.
enum Kind {
    Attractor,
    Radial,
    Tangential,
    Wind,
    Vortex,
    CurlNoise,
    Vectors,
    KillSphere,
    KillBox,
    KillBelow,
}

impl PlacedField {
    pub(crate) fn kills(&self) -> bool {
        self.kind >= Kind::KillSphere as u32
    }

    pub(crate) fn limited(self, layers: SimLayers, reach: Option<f32>, share: f32) -> Self {
        let center_and_reach = self.center_and_reach.with_w(reach.unwrap_or(f32::INFINITY));
        Self { center_and_reach, layers: layers.0, share, ..self }
    }
}

impl ForceField {
    /// Names the first field that cannot be simulated.
    pub fn validate(&self) -> Result<(), ClErrorKind> {
        let from = |least: f32| {
            move |field, values: &[f32]| {
                ClErrorKind::require_range(field, values.iter().copied(), least..=MAX_MAGNITUDE)
            }
        };
        let (signed, unsigned, positive) = (from(-MAX_MAGNITUDE), from(0.0), from(1e-6));
        match *self {
            Self::Attractor { strength, radius } => {
                ClErrorKind::require_range("strength", [strength], -1e20..=1e20)
                    .and(positive("radius", &[radius]))
            }
            Self::Shell { radius, stiffness } => {
                unsigned("radius", &[radius]).and(unsigned("stiffness", &[stiffness]))
            }
            Self::Radial(strength) | Self::Tangential(strength) => signed("strength", &[strength]),
            Self::Wind { velocity, drag } => {
                signed("velocity", velocity.as_ref()).and(unsigned("drag", &[drag]))
            }
            Self::Vortex { radius, swirl, pull, lift } => positive("radius", &[radius])
                .and(signed("swirl", &[swirl]))
                .and(signed("pull", &[pull]))
                .and(signed("lift", &[lift])),
            Self::CurlNoise { strength, size, drift } => signed("strength", &[strength])
                .and(positive("size", &[size]))
                .and(signed("drift", drift.as_ref())),
            Self::Vectors { size, strength, .. } => {
                positive("size", size.as_ref()).and(signed("strength", &[strength]))
            }
            Self::KillInside(region) | Self::KillOutside(region) => match region {
                KillRegion::Sphere { center, radius } => {
                    signed("center", center.as_ref()).and(positive("radius", &[radius]))
                }
                KillRegion::Box { center, size } => {
                    signed("center", center.as_ref()).and(positive("size", size.as_ref()))
                }
                KillRegion::Below(height) => signed("height", &[height]),
            },
        }
    }

    /// Whether it ends lives.
    pub fn kills(&self) -> bool {
        matches!(self, Self::KillInside(_) | Self::KillOutside(_))
    }

    /// A valid field at `pose` and at `time` seconds, on every layer and with no limit of reach.
    pub fn placed(&self, pose: Transform, time: f64, samples: &mut Samples) -> PlacedField {
        let Transform { translation, rotation, scale } = pose;
        let mut start = 0;
        let (kind, first, second) = match *self {
            Self::Attractor { strength, radius } => {
                (Kind::Attractor, vec4(strength, radius * radius, 0.0, 0.0), Vec4::ZERO)
            }
            Self::Shell { radius, stiffness } => {
                (Kind::Radial, vec4(stiffness * radius, -stiffness, 0.0, 0.0), Vec4::ZERO)
            }
            Self::Radial(strength) => (Kind::Radial, Vec4::X * strength, Vec4::ZERO),
            Self::Tangential(strength) => (Kind::Tangential, Vec4::X * strength, Vec4::ZERO),
            Self::Wind { velocity, drag } => {
                (Kind::Wind, (rotation * velocity).extend(drag), Vec4::ZERO)
            }
            Self::Vortex { radius, swirl, pull, lift } => {
                (Kind::Vortex, vec4(radius, swirl, pull, lift), Vec4::ZERO)
            }
            Self::CurlNoise { strength, size, drift } => {
                let shift = (drift.as_dvec3() * time).as_vec3();
                (Kind::CurlNoise, shift.extend(strength), Vec4::X / size)
            }
            Self::Vectors { ref grid, size, strength } => {
                start = samples.place(&grid.samples);
                (Kind::Vectors, (size * scale).extend(strength), grid.points.as_vec3().extend(0.0))
            }
            Self::KillInside(region) | Self::KillOutside(region) => {
                let (kind, center, half) = match region {
                    KillRegion::Sphere { center, radius } => {
                        (Kind::KillSphere, center, Vec3::splat(radius))
                    }
                    KillRegion::Box { center, size } => (Kind::KillBox, center, size / 2.0),
                    KillRegion::Below(height) => (Kind::KillBelow, Vec3::Y * height, Vec3::ONE),
                };
                let is_outside = f32::from(matches!(self, Self::KillOutside(_)));
                (kind, (half * scale).extend(is_outside), (center * scale).extend(0.0))
            }
        };
        PlacedField {
            center_and_reach: translation.extend(f32::INFINITY),
            rotation,
            values: [first, second],
            kind: kind as u32,
            layers: u32::MAX,
            start,
            share: 1.0,
        }
    }
}
