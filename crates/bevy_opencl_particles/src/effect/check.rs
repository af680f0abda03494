//! The limits on an effect's values.

use std::{collections::BTreeMap, f32::consts::PI, ops::RangeInclusive};

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_style::{ParticleGeometry, ParticleStyle};
use bevy_opencl_world::MAX_MAGNITUDE;

use super::*;

type Checked = Result<(), ClErrorKind>;

const SIGNED: RangeInclusive<f32> = -MAX_MAGNITUDE..=MAX_MAGNITUDE;
const UNSIGNED: RangeInclusive<f32> = 0.0..=MAX_MAGNITUDE;
const SECONDS: RangeInclusive<f32> = 0.0..=1e5;
/// For each of an effect's lists, and for its sub-emitters at all depths together.
const MAX_LENGTH: usize = 256;

/// Members that `particle.clh` has already, and words of OpenCL C apart from its types' names.
const RESERVED: &str = "position velocity age lifetime color size rotation id alive random_state \
    emitter time auto break case const constant continue default do else enum extern false for \
    generic global goto if inline kernel local pipe private read_only read_write register restrict \
    return signed sizeof static struct switch true typedef union uniform unsigned vec_step void \
    volatile while write_only";
const TYPES: &str = "bool char uchar short ushort int uint long ulong half float double quad";

fn one(field: &'static str, value: f32, bounds: RangeInclusive<f32>) -> Checked {
    ClErrorKind::require_range(field, [value], bounds)
}

fn range(field: &'static str, range: &RangeInclusive<f32>, bounds: RangeInclusive<f32>) -> Checked {
    ClErrorKind::require_range(field, [*range.start(), *range.end()], bounds)?;
    ClErrorKind::require(!range.is_empty(), field, "a range from low to high", range)
}

fn length(field: &'static str, len: usize) -> Checked {
    ClErrorKind::require(len <= MAX_LENGTH, field, format_args!("at most {MAX_LENGTH} long"), len)
}

impl ParticleEffect {
    /// Names the first field that cannot be simulated or drawn. Such an effect is a `ClError`, and
    /// its emitters play on with its last valid version.
    pub fn validate(&self) -> Checked {
        self.check_tree(&mut 0)
    }

    fn check_tree(&self, sub_emitters: &mut usize) -> Checked {
        self.check_births()?;
        self.check_motion()?;
        check_values("properties", &self.properties)?;
        check_values("attributes", &self.attributes)?;
        self.style.validate().map_err(|error| error.within("style"))?;
        let ParticleStyle { colors, sizes, rotations, .. } = &self.style;
        ClErrorKind::require_range("style.colors", colors.iter().map(|key| key.0), 0.0..=1.0)?;
        ClErrorKind::require_range("style.sizes", sizes.iter().map(|key| key.0), 0.0..=1.0)?;
        ClErrorKind::require_range(
            "style.rotations",
            rotations.iter().map(|key| key.0),
            0.0..=1.0,
        )?;
        *sub_emitters += self.sub_emitters.len();
        length("sub_emitters", *sub_emitters)?;
        self.sub_emitters.iter().enumerate().try_for_each(|(index, SubEmitter { on, effect })| {
            let within = |error: ClErrorKind| error.within(format_args!("sub_emitters[{index}]"));
            if *on == EmitOn::Collision && self.collision.is_none() {
                let problem = "is `Collision`, so the parent needs a `collision`";
                return Err(within(ClErrorKind::invalid("on", problem)));
            }

            let checked = effect.check_tree(sub_emitters).and_then(|()| effect.check_as_child(*on));
            checked.map_err(|error| within(error.within("effect")))
        })
    }

    fn check_births(&self) -> Checked {
        one("rate", self.rate, UNSIGNED)?;
        one("rate_per_meter", self.rate_per_meter, UNSIGNED)?;
        let is_orderly = self.style.geometry != ParticleGeometry::Ribbon
            || self.rate * self.rate_per_meter == 0.0;
        let rule = "0 for a ribbon that has a `rate`";
        ClErrorKind::require(is_orderly, "rate_per_meter", rule, self.rate_per_meter)?;
        self.timeline.check().map_err(|error| error.within("timeline"))?;
        one("prewarm", self.prewarm, 0.0..=600.0)?;
        match self.shape {
            EmitterShape::Point => {}
            EmitterShape::Sphere(radius)
            | EmitterShape::SphereSurface(radius)
            | EmitterShape::Circle(radius)
            | EmitterShape::CircleEdge(radius) => one("shape", radius, UNSIGNED)?,
            EmitterShape::Cone { angle, radius } => {
                one("shape.angle", angle, 0.0..=PI).and(one("shape.radius", radius, UNSIGNED))?
            }
            EmitterShape::Box(size) => {
                ClErrorKind::require_range("shape", size.to_array(), UNSIGNED)?
            }
            EmitterShape::Mesh(ref mesh) => mesh.validate("shape")?,
        }
        range("speed", &self.speed, SIGNED)?;
        one("swirl", self.swirl, SIGNED)?;
        one("spread", self.spread, 0.0..=PI)?;
        ClErrorKind::require_range("velocity", self.velocity.to_array(), SIGNED)?;
        one("inherit_velocity", self.inherit_velocity, -1e3..=1e3)?;
        range("lifetime", &self.lifetime, SECONDS)?;
        range("scale", &self.scale, UNSIGNED)?;
        range("rotation", &self.rotation, -1e6..=1e6)?;
        range("spin", &self.spin, -1e6..=1e6)?;
        length("tints", self.tints.len())?;
        let channels = self.tints.iter().flat_map(|tint| tint.to_f32_array());
        ClErrorKind::require_range("tints", channels, 0.0..=ParticleStyle::MAX_CHANNEL)
    }

    fn check_motion(&self) -> Checked {
        ClErrorKind::require_range("gravity", self.gravity.to_array(), SIGNED)?;
        one("drag", self.drag, UNSIGNED)?;
        length("forces", self.forces.len())?;
        for (index, force) in self.forces.iter().enumerate() {
            force.validate().map_err(|error| error.within(format_args!("forces[{index}]")))?;
        }
        let collision = self.collision.unwrap_or_default();
        one("collision.radius", collision.radius, UNSIGNED)?;
        one("collision.bounce", collision.bounce, 0.0..=1.0)?;
        one("collision.friction", collision.friction, 0.0..=1e3)?;
        one("collision.least_speed", collision.least_speed, UNSIGNED)
    }

    /// Refuses what a sub-emitter would ignore.
    fn check_as_child(&self, on: EmitOn) -> Checked {
        let unset = |holds, field, value: &dyn std::fmt::Debug| {
            ClErrorKind::require(holds, field, format_args!("left out for `on: {on:?}`"), value)
        };
        unset(on == EmitOn::Life || self.rate == 0.0, "rate", &self.rate)?;
        unset(on != EmitOn::Life || self.burst == 0, "burst", &self.burst)?;
        unset(self.rate_per_meter == 0.0, "rate_per_meter", &self.rate_per_meter)?;
        unset(self.timeline == default(), "timeline", &self.timeline)?;
        unset(self.prewarm == 0.0, "prewarm", &self.prewarm)?;
        unset(self.space == EffectSpace::World, "space", &self.space)?;
        let geometry = &self.style.geometry;
        let is_apart = *geometry != ParticleGeometry::Ribbon;
        ClErrorKind::require(
            is_apart,
            "style.geometry",
            "no ribbon, which would join all",
            geometry,
        )
    }
}

impl EffectTimeline {
    fn check(&self) -> Checked {
        one("delay", self.delay, SECONDS)?;
        ClErrorKind::require_range("period", self.period, 0.01..=*SECONDS.end())?;
        let cycle = 0.0..=self.period.unwrap_or(*SECONDS.end());
        ClErrorKind::require_range("duration", self.duration, cycle.clone())?;
        length("bursts", self.bursts.len())?;
        ClErrorKind::require_range("bursts", self.bursts.iter().map(|(at, _)| *at), cycle)?;
        let can_repeat = self.period.is_some() || self.cycles.is_none();
        ClErrorKind::require(can_repeat, "cycles", "left out with no `period`", self.cycles)
    }
}

/// The names go into OpenCL C.
fn check_values(field: &'static str, values: &BTreeMap<String, EffectValue>) -> Checked {
    length(field, values.len())?;
    values.iter().try_for_each(|(name, value)| {
        let is_word = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_taken = RESERVED.split(' ').any(|word| word == name)
            || TYPES.split(' ').any(|word| word == stem);
        let rule = "named with a-z, 0-9 and _, and not as a built-in member or a word of OpenCL C";
        ClErrorKind::require(is_word && !is_taken, field, rule, name)?;
        let words = value.words().iter().copied();
        ClErrorKind::require_range(name, words, SIGNED).map_err(|error| error.within(field))
    })
}
