//! What a game tells fluids and grains, and what it hears back.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::{FixedStepCollisions, SimLayers};

/// What all fluids and grains have in common. They are one simulation, so they all meet.
#[derive(Resource, Reflect, Clone, Debug, PartialEq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
pub struct MatterSettings {
    /// Each particle stands for a cube with this side, from 0.0001 to 100 m. `None` makes the first
    /// fills about 100,000 particles on a GPU, and 4,000 on a CPU. It is read whenever there are no
    /// particles.
    pub spacing: Option<f32>,
    /// The most particles. Memory is taken only as they come.
    pub capacity: u32,
    /// Fixes the substeps in each step, from 1 to 256. More make matter harder to compress.
    pub substeps: Option<u32>,
}

impl Default for MatterSettings {
    fn default() -> Self {
        Self { spacing: None, capacity: 16_000_000, substeps: None }
    }
}

impl MatterSettings {
    pub(super) const SPACINGS: std::ops::RangeInclusive<f32> = 1e-4..=100.0;
    pub(super) const MOST_PARTICLES: u32 = 200_000_000;

    pub(super) fn validate(&self) -> Result<(), ClErrorKind> {
        let require = ClErrorKind::require_range;
        let substeps = 1.0..=super::pace::MOST_SUBSTEPS as f32;
        require("spacing", Vec::from_iter(self.spacing), Self::SPACINGS)
            .and(require("capacity", vec![self.capacity as f32], 0.0..=Self::MOST_PARTICLES as f32))
            .and(require("substeps", Vec::from_iter(self.substeps.map(|n| n as f32)), substeps))
            .map_err(|error| error.within("MatterSettings"))
    }
}

/// The particles of a [`Fluid`](super::Fluid) or of [`Grains`](super::Grains), which add it.
#[derive(Component, Clone, Debug, Default)]
#[require(Transform, SimLayers, FixedStepCollisions)]
pub struct Matter {
    pub(super) count: u32,
    pub(super) added: Vec<[Vec3; 2]>,
    pub(super) removed: Vec<u32>,
    pub(super) wants_clearing: bool,
    pub(super) wants_reading: bool,
}

impl Matter {
    /// How many there are. Those that have gone are known a frame later.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Adds a particle, in world space. Keep them a spacing apart, or they push each other there.
    pub fn add(&mut self, position: Vec3, velocity: Vec3) {
        self.added.push([position, velocity]);
    }

    /// Removes the particles with these [ids](MatterParticle::id), at the next step.
    pub fn remove(&mut self, ids: impl IntoIterator<Item = u32>) {
        self.removed.extend(ids);
    }

    /// Removes all that there are.
    pub fn clear(&mut self) {
        self.added.clear();
        self.wants_clearing = true;
    }

    /// Triggers [`MatterData`] on this entity, with the particles after this frame's steps.
    pub fn read_back(&mut self) {
        self.wants_reading = true;
    }
}

/// Fills a shape, at the entity's transform, apart from what is inside colliders. It is then
/// removed, so insert another for more.
#[derive(Component, Clone, Debug)]
#[require(Matter)]
pub struct MatterFill {
    pub(super) shape: FillShape,
    pub(super) velocity: Vec3,
}

#[derive(Clone, Debug)]
pub(super) enum FillShape {
    Own(Box<Mesh>),
    Asset(Handle<Mesh>),
}

impl MatterFill {
    /// Of a shape such as a `Cuboid`, a `Cone` or a `Torus`, or of any closed `Mesh`.
    pub fn new(shape: impl Into<Mesh>) -> Self {
        Self { shape: FillShape::Own(Box::new(shape.into())), velocity: Vec3::ZERO }
    }

    /// Of a closed mesh, once that has loaded. It must keep `RenderAssetUsages::MAIN_WORLD`.
    pub fn from_asset(mesh: Handle<Mesh>) -> Self {
        Self { shape: FillShape::Asset(mesh), velocity: Vec3::ZERO }
    }

    /// Starts it at this velocity, in world space.
    #[must_use]
    pub fn moving_at(self, velocity: Vec3) -> Self {
        Self { velocity, ..self }
    }
}

/// Pours from a disc at the entity, along its -Y: `π * radius² * speed` cubic metres a second.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Matter)]
pub struct MatterNozzle {
    /// In metres, whatever the entity's scale.
    pub radius: f32,
    /// In m/s. 0 turns it off.
    pub speed: f32,
}

/// Triggered when particles do not fit in [`MatterSettings::capacity`] or on the device. A fill is
/// refused whole.
#[derive(EntityEvent, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatterFull {
    /// The fluid or the grains.
    pub entity: Entity,
    /// About how many were not added.
    pub refused: u64,
}

/// What [`Matter::read_back`] delivers.
#[derive(EntityEvent, Clone, Debug)]
pub struct MatterData {
    /// The fluid or the grains.
    pub entity: Entity,
    /// In no set order.
    pub particles: Vec<MatterParticle>,
}

/// One particle of a [`MatterData`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MatterParticle {
    /// In world space.
    pub position: Vec3,
    /// In m/s.
    pub velocity: Vec3,
    /// Counts the particles that have been added, of all entities.
    pub id: u32,
}

impl MatterParticle {
    /// As a grain, in spacings: from 0.93 to 1.17.
    pub fn grain_diameter(&self) -> f32 {
        // It matches `grain_radius` and `grain_mark` in `state.clh`.
        let stir = |word: u32, shift: u32, factor| (word ^ word >> shift).wrapping_mul(factor);
        let mark = stir(stir(stir(self.id, 16, 0x85EB_CA6B), 13, 0xC2B2_AE35), 16, 1);
        0.93 + 0.24 * (mark & 0x7F_FFFF) as f32 / (1 << 23) as f32
    }
}
