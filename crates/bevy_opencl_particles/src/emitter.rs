use bevy::prelude::*;
use bytemuck::{Pod, Zeroable};

use crate::ParticleEffect;

/// Plays an effect at this entity. Particles live in world space, and go when the entity does or
/// when it is given another effect.
///
/// There is no capacity to choose: storage follows the number of live particles.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Transform, EmitterControl)]
#[cfg_attr(feature = "render", require(bevy_opencl_render::ParticleStyle))]
pub struct ParticleEmitter(pub Handle<ParticleEffect>);

/// Commands for one [`ParticleEmitter`]. They wait for a build or a busy device.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct EmitterControl {
    /// Whether the effect's `rate` applies. Live particles carry on either way.
    pub emitting: bool,
    /// Fixes the random numbers; read when the emitter starts. Without it, emitters are numbered in
    /// the order they start, which also repeats from run to run.
    pub seed: Option<u32>,
    pub(crate) burst: u32,
    pub(crate) wants_download: bool,
}

impl Default for EmitterControl {
    fn default() -> Self {
        Self { emitting: true, seed: None, burst: 0, wants_download: false }
    }
}

impl EmitterControl {
    /// The default, with a fixed [`seed`](Self::seed).
    pub fn seeded(seed: u32) -> Self {
        Self { seed: Some(seed), ..default() }
    }

    /// Adds `count` particles in the next step.
    pub fn burst(&mut self, count: u32) {
        self.burst = self.burst.saturating_add(count);
    }

    /// Downloads the particles after the next step, oldest first, as a `ClResult` of [`Particle`]s
    /// on this entity.
    pub fn read_back(&mut self) {
        self.wants_download = true;
    }
}

/// One particle, as [`EmitterControl::read_back`] delivers it.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Particle {
    /// In world space.
    pub position: Vec3,
    /// Seconds since its birth; infinite once it has died.
    pub age: f32,
    /// In world space.
    pub velocity: Vec3,
    /// The age at which it dies.
    pub lifetime: f32,
}

impl Particle {
    /// A download also holds those that died early while older ones live on.
    pub fn is_alive(&self) -> bool {
        self.age < self.lifetime
    }
}
