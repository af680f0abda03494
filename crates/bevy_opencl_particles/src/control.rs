//! The components of an emitter.

use std::{collections::BTreeMap, ops::RangeInclusive};

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_style::ParticleStyle;
use bevy_opencl_world::{MAX_MAGNITUDE, SimLayers};

use crate::{EffectValue, ParticleEffect};

const MAX_EMITS: usize = 1_000_000;

/// Plays an effect at this entity. Its particles go when the entity does, or when it is given
/// another effect.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Transform, EmitterControl, bevy_opencl_ecs::SpawnOrder)]
#[cfg_attr(feature = "render", require(bevy_opencl_render::DrawsParticles))]
pub struct ParticleEmitter(pub Handle<ParticleEffect>);

/// Controls one [`ParticleEmitter`]. Its commands wait for a build or a busy device.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct EmitterControl {
    /// Whether the effect's timeline runs. Live particles carry on either way.
    pub emitting: bool,
    /// Freezes the particles and the timeline.
    pub paused: bool,
    /// Multiplies the passing of time, from 0 to 1000.
    pub speed: f32,
    /// Freezes them also while the emitter is hidden, or while it emits and no camera could see
    /// its particles.
    pub only_when_visible: bool,
    /// Despawns the entity after [`EffectFinished`](crate::EffectFinished).
    pub despawn_when_finished: bool,
    /// Fixes the random numbers, and the step in which sub-emitters answer. It is read when the
    /// emitter starts.
    pub seed: Option<u32>,
    /// What the methods have asked for.
    #[reflect(ignore, clone)]
    pub commands: EmitterCommands,
}

/// What the methods of an [`EmitterControl`] have asked of the next step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EmitterCommands {
    pub(crate) burst: u32,
    pub(crate) emits: Vec<Emit>,
    pub(crate) clears: bool,
    pub(crate) restarts: bool,
    pub(crate) has_teleported: bool,
    pub(crate) wants_download: bool,
    /// It was emitting while it waited to start.
    pub(crate) was_emitting: bool,
    pub(crate) has_overflowed: bool,
}

impl Default for EmitterControl {
    fn default() -> Self {
        Self {
            emitting: true,
            paused: false,
            speed: 1.0,
            only_when_visible: false,
            despawn_when_finished: false,
            seed: None,
            commands: default(),
        }
    }
}

impl EmitterControl {
    /// The default, with a fixed [`seed`](Self::seed).
    pub fn seeded(seed: u32) -> Self {
        Self { seed: Some(seed), ..default() }
    }

    /// The default, with [`despawn_when_finished`](Self::despawn_when_finished).
    pub fn one_shot() -> Self {
        Self { despawn_when_finished: true, ..default() }
    }

    /// The default, but not [`emitting`](Self::emitting) until [`restart`](Self::restart).
    pub fn stopped() -> Self {
        Self { emitting: false, ..default() }
    }

    /// Adds `count` particles at the emitter.
    pub fn burst(&mut self, count: u32) {
        self.commands.burst = self.commands.burst.saturating_add(count);
    }

    /// Adds particles anywhere. Up to a million calls can wait for a step.
    pub fn emit(&mut self, emit: Emit) {
        let has_room = self.commands.emits.len() < MAX_EMITS;
        self.commands.emits.extend(has_room.then_some(emit));
        self.commands.has_overflowed |= !has_room;
    }

    /// Removes every particle, and the births that were asked for before. Sub-emitters do not fire.
    pub fn clear(&mut self) {
        (self.commands.burst, self.commands.emits, self.commands.clears) = (0, Vec::new(), true);
    }

    /// Plays the timeline from its start, at the emitter's new place, and sets `emitting`. Live particles carry on.
    pub fn restart(&mut self) {
        (self.emitting, self.commands.restarts) = (true, true);
    }

    /// Says that the emitter has jumped to its place, so that nothing is born along the way.
    pub fn teleported(&mut self) {
        self.commands.has_teleported = true;
    }

    /// Triggers [`ParticleData`](crate::ParticleData) on this entity, for the effect and for each of
    /// its sub-emitters, with the particles as they are after the next step.
    pub fn read_back(&mut self) {
        self.commands.wants_download = true;
    }
}

/// Births for [`EmitterControl::emit`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Emit {
    /// How many.
    pub count: u32,
    /// Stands for the emitter's transform, in world space.
    pub transform: Transform,
    /// Is added to their velocity, in world space.
    pub velocity: Vec3,
    /// Multiplies their colour. The effect must have `inherit_color`.
    pub color: LinearRgba,
    /// Multiplies their size. The effect must have `inherit_size`.
    pub size: f32,
}

impl Emit {
    /// `count` particles at `position`.
    pub fn at(position: Vec3, count: u32) -> Self {
        let transform = Transform::from_translation(position);
        Self { count, transform, velocity: Vec3::ZERO, color: LinearRgba::WHITE, size: 1.0 }
    }

    /// Turns the effect's Y to `direction`, such as a surface's normal.
    #[must_use]
    pub fn towards(mut self, direction: Dir3) -> Self {
        self.transform.rotation = Quat::from_rotation_arc(Vec3::Y, *direction);
        self
    }

    pub(crate) fn check(&self, effect: &ParticleEffect) -> Result<(), ClErrorKind> {
        let Self { transform, velocity, color, size, .. } = *self;
        let is_sound = transform.is_finite() && transform.rotation.is_normalized();
        ClErrorKind::require(
            is_sound,
            "Emit.transform",
            "finite, with a unit rotation",
            transform,
        )?;
        let (signed, channels) = (-MAX_MAGNITUDE..=MAX_MAGNITUDE, 0.0..=ParticleStyle::MAX_CHANNEL);
        ClErrorKind::require_range("Emit.velocity", velocity.to_array(), signed)?;
        ClErrorKind::require_range("Emit.color", color.to_f32_array(), channels)?;
        ClErrorKind::require_range("Emit.size", [size], 0.0..=MAX_MAGNITUDE)?;
        let has_color = effect.inherit_color || color == LinearRgba::WHITE;
        ClErrorKind::require(has_color, "Emit.color", "white without `inherit_color`", color)?;
        let has_size = effect.inherit_size || size == 1.0;
        ClErrorKind::require(has_size, "Emit.size", "1 without `inherit_size`", size)
    }
}

/// Changes an effect for this emitter alone, at any time and with no build.
///
/// The layers, `size`, `tint` and `properties` reach sub-emitters too. After a bad value, the last good ones stay.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "they replace the effect's fields of the same names")]
pub struct EffectOverrides {
    pub rate: Option<f32>,
    pub rate_per_meter: Option<f32>,
    pub burst: Option<u32>,
    pub shape: Option<crate::EmitterShape>,
    pub speed: Option<RangeInclusive<f32>>,
    pub spread: Option<f32>,
    pub velocity: Option<Vec3>,
    pub lifetime: Option<RangeInclusive<f32>>,
    pub gravity: Option<Vec3>,
    pub drag: Option<f32>,
    pub forces: Option<Vec<bevy_opencl_world::ForceField>>,
    pub field_layers: Option<SimLayers>,
    /// For `collision.layers`.
    pub collision_layers: Option<SimLayers>,
    /// Multiplies the style's size.
    pub size: Option<f32>,
    /// Multiplies the style's colours.
    pub tint: Option<LinearRgba>,
    /// Values for some of the effect's properties.
    pub properties: BTreeMap<String, EffectValue>,
}

impl EffectOverrides {
    /// Sets one of the [`properties`](Self::properties).
    pub fn set(&mut self, property: impl Into<String>, value: impl Into<EffectValue>) {
        self.properties.insert(property.into(), value.into());
    }

    pub(crate) fn apply(&self, effect: &mut ParticleEffect) -> Result<(), ClErrorKind> {
        macro_rules! replace {
            ($($field:ident),*) => {$(
                self.$field.iter().for_each(|value| effect.$field.clone_from(value));
            )*};
        }
        replace!(rate, rate_per_meter, burst, shape, speed, spread, velocity, lifetime);
        replace!(gravity, drag, forces);
        if let Some(crate::EmitterShape::Mesh(mesh)) = &self.shape {
            ClErrorKind::require(mesh.id().is_some(), "shape", "a handle, and not a path", mesh)?;
        }
        let (size, tint) = (self.size.unwrap_or(1.0), self.tint.unwrap_or(LinearRgba::WHITE));
        ClErrorKind::require_range("size", [size], 0.0..=MAX_MAGNITUDE)?;
        ClErrorKind::require_range("tint", tint.to_f32_array(), 0.0..=ParticleStyle::MAX_CHANNEL)?;
        let (mut unmatched, mut known) = (self.properties.clone(), BTreeMap::new());
        effect.for_each_part("", &mut |part, _| {
            part.field_layers = self.field_layers.unwrap_or(part.field_layers);
            if let Some((collision, layers)) = part.collision.as_mut().zip(self.collision_layers) {
                collision.layers = layers;
            }
            part.style.size *= size;
            if !unmatched.is_empty() {
                known.extend(part.properties.clone());
            }
            for (_, color) in &mut part.style.colors {
                *color = LinearRgba::from_vec4(color.to_vec4() * tint.to_vec4());
            }
            for (name, value) in &mut part.properties {
                let is_alike = |new: &&EffectValue| new.words().len() == value.words().len();
                if let Some(new) = self.properties.get(name).filter(is_alike) {
                    *value = *new;
                    unmatched.remove(name);
                }
            }
        });
        let Some((name, value)) = unmatched.pop_first() else { return Ok(()) };
        let problem = format!("has `{name}` as {value:?}, but the effect's are {known:?}");
        Err(ClErrorKind::invalid("properties", problem))
    }
}

/// Add it to an emitter, and it is measured after every step. The figures are a frame old.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
pub struct ParticleStats {
    /// The living particles, those of sub-emitters included.
    pub alive: u32,
    /// The box around their centres in world space, if there are any.
    pub bounds: Option<Aabb3d>,
}
