//! What a game tells a system of bodies, and what it hears back.

use std::collections::BTreeSet;

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use serde::{Deserialize, Serialize};

use super::{
    NBodySettings,
    step::{Row, Store},
};

/// Of a position or a velocity along an axis. It matches `nbody.cl`.
const MOST_MAGNITUDE: f32 = 1e30;

/// One body of an [`NBody`].
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PointMass {
    /// In metres, relative to the entity's transform.
    pub position: Vec3,
    /// In m/s.
    pub velocity: Vec3,
    /// In kg. With 0 it is pulled, and does not pull.
    pub mass: f32,
    /// Where the curves of the entity's `ParticleStyle` are read.
    pub value: f32,
}

impl PointMass {
    /// A body with the value 0.
    pub fn new(position: Vec3, velocity: Vec3, mass: f32) -> Self {
        Self { position, velocity, mass, value: 0.0 }
    }

    fn validate(&self) -> Result<(), ClErrorKind> {
        let vector = |field, vector: Vec3| {
            ClErrorKind::require_range(field, vector.to_array(), -MOST_MAGNITUDE..=MOST_MAGNITUDE)
        };
        let is_mass = self.mass.is_finite() && self.mass >= 0.0;
        vector("position", self.position)?;
        vector("velocity", self.velocity)?;
        ClErrorKind::require(is_mass, "mass", "finite and not negative", self.mass)?;
        ClErrorKind::require(self.value.is_finite(), "value", "finite", self.value)
    }
}

/// Bodies that all pull on each other, and on nothing else. They are drawn in the entity's
/// `ParticleStyle`.
///
/// Changes apply ahead of the frame's steps. What is refused is reported as a `ClError`.
#[derive(Component, Default)]
#[require(Transform, bevy_opencl_ecs::SpawnOrder)]
pub struct NBody {
    /// They can be changed at any time.
    pub settings: NBodySettings,
    /// Ascending: those of the stored bodies, and then those of `added`.
    ids: Vec<u32>,
    pub(super) next_id: u32,
    added: Vec<Row>,
    /// Indices into `ids`.
    removed: BTreeSet<usize>,
    /// The first since the last frame.
    pub(super) refusal: Option<ClErrorKind>,
    pub(super) wants_reading: bool,
    pub(super) store: Store,
}

impl NBody {
    /// The most bodies in one entity.
    pub const CAPACITY: usize = 1 << 22;

    /// With these bodies, whose ids count from 0.
    pub fn new(settings: NBodySettings, bodies: impl IntoIterator<Item = PointMass>) -> Self {
        let mut system = Self { settings, ..default() };
        bodies.into_iter().for_each(|body| _ = system.add(body));
        system
    }

    /// How many bodies there are.
    pub fn count(&self) -> usize {
        self.ids.len() - self.removed.len()
    }

    /// Adds a body and returns its id, which no other is ever given. A refused body uses one up too.
    pub fn add(&mut self, body: PointMass) -> u32 {
        let id = self.next_id;
        self.next_id = id.saturating_add(1);
        let has_id = ClErrorKind::require(id < u32::MAX, "id", "under 2^32 - 1", id);
        let checked = has_id.and(body.validate()).map_err(|error| error.within(name_of(id)));
        match checked.and(require_room(self.count() + 1)) {
            Ok(()) => self.push(id, body),
            Err(error) => _ = self.refusal.get_or_insert(error),
        }
        id
    }

    /// Removes the bodies with these ids. Those that are not there are ignored.
    pub fn remove(&mut self, ids: impl IntoIterator<Item = u32>) {
        self.removed.extend(ids.into_iter().filter_map(|id| self.ids.binary_search(&id).ok()));
    }

    /// Removes all the bodies.
    pub fn clear(&mut self) {
        self.ids.clear();
        self.added.clear();
        self.removed.clear();
        self.store.count = 0;
    }

    /// Triggers [`NBodyData`] on this entity, with the state after this frame's steps.
    pub fn read_back(&mut self) {
        self.wants_reading = true;
    }

    /// Replaces the settings and the bodies. On the same device, they go on with the same bits as
    /// the system that was read. A damaged state is refused whole.
    pub fn restore(&mut self, state: &NBodyState) {
        if let Err(error) = state.validate() {
            self.refusal.get_or_insert(error.within("state"));
            return;
        }
        self.clear();
        (self.settings, self.next_id) = (state.settings, state.next_id);
        state.bodies.iter().for_each(|(id, body)| self.push(*id, *body));
    }

    fn push(&mut self, id: u32, body: PointMass) {
        self.ids.push(id);
        self.added.push(Row::new(id, body));
    }

    /// The ascending indices of the stored bodies to drop, and the rows to append, if there are any.
    pub(super) fn edits(&self) -> Option<(Vec<usize>, Vec<Row>)> {
        (!self.added.is_empty() || !self.removed.is_empty()).then(|| {
            let added = (self.store.count..).zip(&self.added);
            let kept = added.filter(|(index, _)| !self.removed.contains(index));
            let dropped = self.removed.range(..self.store.count).copied();
            (dropped.collect(), kept.map(|(_, row)| *row).collect())
        })
    }

    /// The store has taken the [`edits`](Self::edits).
    pub(super) fn forget_edits(&mut self) {
        let (mut removed, mut indices) = (std::mem::take(&mut self.removed), 0..);
        self.ids.retain(|_| indices.next().is_some_and(|index| !removed.remove(&index)));
        self.added = Vec::new();
    }

    /// Keeps only the bodies that have yet to reach the device.
    pub(super) fn forget_stored(&mut self) {
        let (_, added) = self.edits().unwrap_or_default();
        self.clear();
        (self.ids, self.added) = (added.iter().map(|row| row.id).collect(), added);
    }
}

fn name_of(id: u32) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| write!(f, "bodies[{id}]"))
}

fn require_room(count: usize) -> Result<(), ClErrorKind> {
    let rule = format_args!("at most {}", NBody::CAPACITY);
    ClErrorKind::require(count <= NBody::CAPACITY, "count", rule, count)
}

/// What [`NBody::read_back`] delivers.
#[derive(EntityEvent, Clone, Debug)]
pub struct NBodyData {
    /// The system.
    pub entity: Entity,
    /// Its settings and bodies.
    pub state: NBodyState,
}

/// All that an [`NBody`] goes on from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NBodyState {
    /// Of this layout, so that a later release can read it. It is 1.
    pub version: u32,
    /// Its laws.
    pub settings: NBodySettings,
    /// Each id with its body, by ascending id.
    pub bodies: Vec<(u32, PointMass)>,
    /// The id of the next body to be added.
    pub next_id: u32,
}

impl NBodyState {
    pub(super) const VERSION: u32 = 1;

    /// The body with this id, if it was there.
    pub fn get(&self, id: u32) -> Option<&PointMass> {
        let index = self.bodies.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some(&self.bodies[index].1)
    }

    fn validate(&self) -> Result<(), ClErrorKind> {
        ClErrorKind::require(
            self.version == Self::VERSION,
            "version",
            Self::VERSION,
            self.version,
        )?;
        self.settings.validate()?;
        require_room(self.bodies.len())?;
        let next_ids = self.bodies.iter().skip(1).map(|(id, _)| *id).chain([self.next_id]);
        self.bodies.iter().zip(next_ids).try_for_each(|((id, body), next)| {
            let rule = format_args!("under the next id, {next}");
            let is_in_order = ClErrorKind::require(*id < next, "id", rule, id);
            is_in_order.and(body.validate()).map_err(|error| error.within(name_of(*id)))
        })
    }
}
