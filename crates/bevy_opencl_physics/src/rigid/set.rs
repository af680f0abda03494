//! Bodies in bulk.

use std::collections::BTreeMap;

use bevy::prelude::*;

use super::{BodyControl, BodyState};

/// Many bodies that stay on the device. Its entity's [`SimBody`](super::SimBody) describes them all.
/// They are in world space: the entity's transform only places those that are added.
#[derive(Component, Clone, Debug, Default)]
#[require(Transform)]
pub struct BodySet {
    pub(super) added: Vec<(u32, BodySpawn)>,
    pub(super) removed: Vec<u32>,
    pub(super) controls: BTreeMap<u32, BodyControl>,
    pub(super) next_id: u32,
    pub(super) count: u32,
    pub(super) wants_clearing: bool,
    pub(super) wants_reading: bool,
}

/// A new member of a [`BodySet`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BodySpawn {
    /// Within the set's entity. Its scale applies to the shape.
    pub transform: Transform,
    /// In m/s, in world space.
    pub velocity: Vec3,
    /// In radians a second, likewise.
    pub spin: Vec3,
    /// What it is drawn in.
    pub color: Color,
}

impl Default for BodySpawn {
    fn default() -> Self {
        Transform::IDENTITY.into()
    }
}

/// At rest, and white.
impl From<Transform> for BodySpawn {
    fn from(transform: Transform) -> Self {
        Self { transform, velocity: Vec3::ZERO, spin: Vec3::ZERO, color: Color::WHITE }
    }
}

/// What [`BodySet::read_back`] triggers on the set's entity.
#[derive(EntityEvent, Clone, Debug)]
pub struct BodySetData {
    /// The set's.
    pub entity: Entity,
    /// Each member's id and state, in the order of the ids.
    pub members: Vec<(u32, BodyState)>,
}

impl BodySet {
    /// Adds a member, and returns its id. Ids count from 0, and are not used again.
    pub fn add(&mut self, member: impl Into<BodySpawn>) -> u32 {
        self.added.push((self.next_id, member.into()));
        self.next_id += 1;
        self.next_id - 1
    }

    /// Removes those of these members that are still there.
    pub fn remove(&mut self, ids: impl IntoIterator<Item = u32>) {
        self.removed.extend(ids);
    }

    /// Removes all that have been added so far.
    pub fn clear(&mut self) {
        (self.added, self.wants_clearing) = (Vec::new(), true);
    }

    /// The orders for a member. Those for one that has gone do nothing.
    pub fn control(&mut self, id: u32) -> &mut BodyControl {
        self.controls.entry(id).or_default()
    }

    /// Triggers [`BodySetData`], with the state after this frame's steps.
    pub fn read_back(&mut self) {
        self.wants_reading = true;
    }

    /// How many members the simulation has.
    pub fn count(&self) -> u32 {
        self.count
    }
}

impl<S: Into<BodySpawn>> FromIterator<S> for BodySet {
    fn from_iter<I: IntoIterator<Item = S>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| _ = set.add(member));
        set
    }
}

/// Without OpenCL they would pile up.
pub(super) fn drop_requests(sets: Query<&mut BodySet, Changed<BodySet>>) {
    for mut set in sets {
        *set.bypass_change_detection() = BodySet { next_id: set.next_id, ..default() };
    }
}
