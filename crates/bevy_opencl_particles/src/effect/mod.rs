//! An effect as plain data.

mod check;
mod file;
mod pieces;

use std::{collections::BTreeMap, ops::RangeInclusive};

use bevy::{asset::UntypedAssetId, prelude::*};
use bevy_opencl_style::{ParticleGeometry, ParticleStyle, rgba};
use bevy_opencl_world::{ForceField, SimLayers};
pub use file::EffectFileError;
pub(crate) use file::EffectLoader;
pub use pieces::*;
use serde::{Deserialize, Serialize};

/// How particles are born, move and look, in metres, seconds and radians. A file of one ends in
/// `.effect.ron`. Each particle draws its own value from each range.
///
/// Any number of emitters can play one effect. Changing the asset changes their live particles too.
#[derive(Asset, Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(Default, Clone, Debug, PartialEq, no_field_bounds)]
#[serde(default, deny_unknown_fields)]
pub struct ParticleEffect {
    /// Births each second, spread evenly in time and along the emitter's path.
    pub rate: f32,
    /// Births for each metre that the emitter moves.
    pub rate_per_meter: f32,
    /// Births at the start of each cycle.
    pub burst: u32,
    /// When the rates apply, further bursts, and how it all repeats.
    pub timeline: EffectTimeline,
    /// An emitter starts as if it had played for this long.
    pub prewarm: f32,
    /// The most particles that one emitter holds; one that dies before the longest lifetime may
    /// count until then. Without it, the device's memory is the limit.
    pub capacity: Option<u32>,

    /// Where they are born, and which way they head.
    pub shape: EmitterShape,
    /// Their speed in that direction.
    #[serde(deserialize_with = "file::range_or_number")]
    pub speed: RangeInclusive<f32>,
    /// The direction is off by up to this angle.
    pub spread: f32,
    /// A speed anticlockwise around the emitter's Y, or its Z if `planar`, on top of that.
    pub swirl: f32,
    /// A velocity that all start with, on top of `speed`. It turns with the emitter.
    pub velocity: Vec3,
    /// The share that they take of the velocity of the emitter, or of their parent particle.
    pub inherit_velocity: f32,
    /// They take the colour of their parent particle or their [`Emit`](crate::Emit).
    pub inherit_color: bool,
    /// They take its size.
    pub inherit_size: bool,
    /// The age at which they die.
    #[serde(deserialize_with = "file::range_or_number")]
    pub lifetime: RangeInclusive<f32>,
    /// Multiplies the style's size.
    #[serde(deserialize_with = "file::range_or_number")]
    pub scale: RangeInclusive<f32>,
    /// Their first rotation.
    #[serde(deserialize_with = "file::range_or_number")]
    pub rotation: RangeInclusive<f32>,
    /// How fast that changes.
    #[serde(deserialize_with = "file::range_or_number")]
    pub spin: RangeInclusive<f32>,
    /// Each takes one of these, which multiplies the style's colours.
    #[serde(with = "rgba::list")]
    pub tints: Vec<LinearRgba>,

    /// Whether they move along with the emitter.
    pub space: EffectSpace,
    /// Keeps them at the Z of their birth, for 2D.
    pub planar: bool,
    /// A constant acceleration in world space.
    pub gravity: Vec3,
    /// Velocity decays as `exp(-drag * t)`.
    pub drag: f32,
    /// Fields at the emitter, for its own particles.
    pub forces: Vec<ForceField>,
    /// The layers of the field entities that act on them.
    pub field_layers: SimLayers,
    /// Without it, they pass through colliders.
    pub collision: Option<ParticleCollision>,
    /// Effects that they give birth to.
    pub sub_emitters: Vec<SubEmitter>,

    /// What snippets read as `effect.name`, and each emitter can
    /// [override](crate::EffectOverrides::properties).
    pub properties: BTreeMap<String, EffectValue>,
    /// What each particle carries as `p->name`, with its first value.
    pub attributes: BTreeMap<String, EffectValue>,
    /// OpenCL C that runs once for each newborn.
    pub on_spawn: Option<EffectSnippet>,
    /// OpenCL C that runs after each move.
    pub on_update: Option<EffectSnippet>,

    /// How they look.
    pub style: ParticleStyle,
}

impl Default for ParticleEffect {
    fn default() -> Self {
        Self {
            rate: 0.0,
            rate_per_meter: 0.0,
            burst: 0,
            timeline: default(),
            prewarm: 0.0,
            capacity: None,
            shape: EmitterShape::Point,
            speed: 1.0..=1.0,
            spread: 0.0,
            swirl: 0.0,
            velocity: Vec3::ZERO,
            inherit_velocity: 0.0,
            inherit_color: false,
            inherit_size: false,
            lifetime: 1.0..=1.0,
            scale: 1.0..=1.0,
            rotation: 0.0..=0.0,
            spin: 0.0..=0.0,
            tints: Vec::new(),
            space: EffectSpace::World,
            planar: false,
            gravity: Vec3::ZERO,
            drag: 0.0,
            forces: Vec::new(),
            field_layers: SimLayers::DEFAULT,
            collision: None,
            sub_emitters: Vec::new(),
            properties: BTreeMap::new(),
            attributes: BTreeMap::new(),
            on_spawn: None,
            on_update: None,
            style: default(),
        }
    }
}

impl ParticleEffect {
    /// Visits this effect and then those of its sub-emitters, depth first, each with its path.
    pub(crate) fn for_each_part(&mut self, path: &str, visit: &mut impl FnMut(&mut Self, &str)) {
        visit(self, path);
        for (index, sub) in self.sub_emitters.iter_mut().enumerate() {
            sub.effect.for_each_part(&format!("{path}sub_emitters[{index}].effect."), visit);
        }
    }

    /// Those that it has handles to, each with its field.
    pub(crate) fn linked_assets(&self) -> impl Iterator<Item = (&'static str, UntypedAssetId)> {
        let shape = if let EmitterShape::Mesh(mesh) = &self.shape { mesh.id() } else { None };
        let mesh =
            if let ParticleGeometry::Mesh(mesh) = &self.style.geometry { mesh.id() } else { None };
        let texture = self.style.texture.as_ref().and_then(|texture| texture.id());
        let ids = [shape.map(Into::into), mesh.map(Into::into), texture.map(Into::into)];
        let fields = ["shape", "style.geometry", "style.texture"].into_iter().zip(ids);
        fields.filter_map(|(field, id)| Some((field, id?)))
    }

    /// A snippet that does not name a member of the particle cannot change it.
    pub(crate) fn snippets_name(&self, member: &str) -> bool {
        let snippets = self.on_spawn.iter().chain(&self.on_update);
        let mut words =
            snippets.flat_map(|it| it.code.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.any(|word| word == member)
    }

    pub(crate) fn has_rate(&self) -> bool {
        self.rate + self.rate_per_meter > 0.0
    }

    pub(crate) fn emits_by_itself(&self) -> bool {
        self.has_rate() || self.burst > 0 || !self.timeline.bursts.is_empty()
    }

    /// None is born faster, apart from what it inherits.
    pub(crate) fn top_speed(&self) -> f32 {
        self.speed.start().abs().max(self.speed.end().abs())
            + self.swirl.abs()
            + self.velocity.length()
    }

    /// How far from its birth its own speed and gravity can take one.
    pub(crate) fn range(&self) -> f32 {
        let life = *self.lifetime.end();
        let coasting = life.min(self.drag.recip());
        (self.top_speed() + self.gravity.length() * life) * coasting
    }

    pub(crate) fn has_sub_emitter(&self, on: EmitOn) -> bool {
        self.sub_emitters.iter().any(|sub| sub.on == on)
    }
}
