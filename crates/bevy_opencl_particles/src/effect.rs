use std::ops::RangeInclusive;

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

/// Far above any real use, and low enough that no step overflows.
const MAX_MAGNITUDE: f32 = 1e9;
const MAX_LIFETIME: f32 = 1e5;

/// How particles are born, move and look, in metres and seconds.
///
/// Any number of emitters can play one effect. Changing the asset changes their live particles too.
#[derive(Asset, Reflect, Clone, Debug, PartialEq)]
#[reflect(Default, Clone, Debug, PartialEq)]
pub struct ParticleEffect {
    /// Particles born each second, spread evenly in time and along the emitter's path.
    pub rate: f32,
    /// Particles born at once when an emitter starts.
    pub burst: u32,
    /// Where they are born, around the emitter.
    pub shape: EmitterShape,
    /// Each one's speed away from the shape's centre is drawn from this range.
    pub speed: RangeInclusive<f32>,
    /// A velocity that all start with, on top of `speed`. It turns with the emitter.
    pub velocity: Vec3,
    /// Each one's lifetime is drawn from this range.
    pub lifetime: RangeInclusive<f32>,
    /// A constant acceleration in world space.
    pub gravity: Vec3,
    /// Velocity decays as `exp(-drag * t)`.
    pub drag: f32,
    /// A swirling acceleration.
    pub curl_noise: Option<CurlNoise>,
    /// Scales the pull of every `Attractor`; 0 ignores them.
    pub attraction: f32,
    /// The width of a particle.
    pub size: f32,
    /// A round glow that fades towards its edge, or else an even square.
    pub round: bool,
    /// The colour at ascending points of life, from 0 at birth to 1 at death. Channels above 1
    /// feed bloom, and alpha scales the light.
    pub colors: Vec<(f32, LinearRgba)>,
}

impl Default for ParticleEffect {
    fn default() -> Self {
        Self {
            rate: 0.0,
            burst: 0,
            shape: EmitterShape::Point,
            speed: 1.0..=1.0,
            velocity: Vec3::ZERO,
            lifetime: 1.0..=1.0,
            gravity: Vec3::ZERO,
            drag: 0.0,
            curl_noise: None,
            attraction: 1.0,
            size: 0.05,
            round: true,
            colors: vec![(0.0, LinearRgba::WHITE)],
        }
    }
}

/// Where particles are born. The emitter's transform moves, turns and scales it.
#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum EmitterShape {
    /// At the emitter, heading in any direction.
    Point,
    /// Evenly throughout a ball of this radius.
    Sphere(f32),
    /// Evenly over the surface of a ball of this radius.
    SphereSurface(f32),
}

impl EmitterShape {
    pub(crate) fn radius(self) -> f32 {
        match self {
            Self::Point => 0.0,
            Self::Sphere(radius) | Self::SphereSurface(radius) => radius,
        }
    }
}

/// An acceleration field that swirls without bunching particles up. With drag, they trace it.
#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
pub struct CurlNoise {
    /// The typical acceleration in m/s².
    pub strength: f32,
    /// The width of an eddy.
    pub size: f32,
    /// How fast the eddies move through the world.
    pub drift: Vec3,
}

impl Default for CurlNoise {
    fn default() -> Self {
        Self { strength: 1.0, size: 1.0, drift: Vec3::ZERO }
    }
}

impl ParticleEffect {
    /// Names the first field that cannot be simulated. An emitter reports this as a `ClError`, and
    /// plays on with the last valid version of its effect.
    pub fn validate(&self) -> Result<(), ClErrorKind> {
        let noise = self.curl_noise.unwrap_or_default();
        let (signed, unsigned) = (-MAX_MAGNITUDE..=MAX_MAGNITUDE, 0.0..=MAX_MAGNITUDE);
        let (speed, lifetime) = (&self.speed, &self.lifetime);
        let fields: [(_, &[f32], _); 11] = [
            ("ParticleEffect::rate", &[self.rate], &unsigned),
            ("ParticleEffect::shape", &[self.shape.radius()], &unsigned),
            ("ParticleEffect::speed", &[*speed.start(), *speed.end()], &signed),
            ("ParticleEffect::velocity", &self.velocity.to_array(), &signed),
            (
                "ParticleEffect::lifetime",
                &[*lifetime.start(), *lifetime.end()],
                &(0.0..=MAX_LIFETIME),
            ),
            ("ParticleEffect::gravity", &self.gravity.to_array(), &signed),
            ("ParticleEffect::drag", &[self.drag], &unsigned),
            ("ParticleEffect::attraction", &[self.attraction], &signed),
            ("CurlNoise::strength", &[noise.strength], &signed),
            ("CurlNoise::size", &[noise.size], &(1e-6..=MAX_MAGNITUDE)),
            ("CurlNoise::drift", &noise.drift.to_array(), &signed),
        ];
        for (field, values, bounds) in fields {
            for value in values {
                let rule = format_args!("from {} to {}", bounds.start(), bounds.end());
                ClErrorKind::require(bounds.contains(value), field, rule, value)?;
            }
        }
        ClErrorKind::require(
            !speed.is_empty(),
            "ParticleEffect::speed",
            "a range from low to high",
            speed,
        )?;
        ClErrorKind::require(
            !lifetime.is_empty(),
            "ParticleEffect::lifetime",
            "a range from low to high",
            lifetime,
        )
    }
}
