//! The state of all bodies as a value, and its stored form.

use std::{fmt, sync::Arc};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    coupling::COUPLED_SIMULATIONS,
    design::NONE,
    joint::Frames,
    roster::{MOST_PARTS, Member, Slot},
    step::MOST_PAIRS,
    store::{Body, JointState, MANIFOLD_ROWS, RUN},
    tally::Tally,
};
use crate::{
    envelope::{self, SnapshotError, SnapshotHeader},
    lagged::Lagged,
};

/// Where every body is, and all else that decides what they do next. Clones are cheap.
#[derive(Clone)]
pub struct BodySnapshot {
    pub(super) header: Arc<Header>,
    pub(super) words: Arc<[u32]>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub steps: u64,
    pub substeps: (u32, f32),
    pub capacity: u32,
    pub expects: u32,
    pub tallies: Lagged<Tally>,
    pub slots: Vec<Slot>,
    /// Both are in the order in which they were spawned.
    pub owners: Vec<Saved<SavedOwner>>,
    pub joints: Vec<Saved<SavedJoint>>,
    pub joint_slots: u32,
    pub pairs: u32,
}

/// What an entity had.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved<T> {
    pub name: Option<String>,
    #[serde(skip)]
    pub entity: Option<Entity>,
    pub own: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedOwner {
    /// Only a set has one.
    pub next_id: Option<u32>,
    pub members: Vec<Member>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedJoint {
    pub index: u32,
    pub frames: Frames,
    pub made_at: u64,
}

impl Header {
    /// The words of the bodies, the ranges, the expected forces, the joints, the pairs and the
    /// manifolds.
    pub fn lengths(&self) -> [usize; 6] {
        let slots = self.slots.len();
        [
            slots * size_of::<Body>() / 4,
            slots * 2,
            slots * 8 * COUPLED_SIMULATIONS,
            self.joint_slots as usize * size_of::<JointState>() / 4,
            self.pairs as usize * 4,
            (self.pairs as usize).next_multiple_of(RUN as usize) * MANIFOLD_ROWS * 4,
        ]
    }

    /// Whether each member has slots of its own.
    fn has_sound_members(&self) -> bool {
        let mut is_taken = vec![false; self.slots.len()];
        self.owners.iter().all(|Saved { own: SavedOwner { next_id, members }, .. }| {
            let has_id = |it: &Member| next_id.map_or(it.id == NONE, |next| it.id < next);
            let takes_slots = |member: &Member| {
                let mut slot = member.slot as usize;
                while is_taken.get(slot) == Some(&false) {
                    (is_taken[slot], slot) = (true, self.slots[slot].next as usize);
                }
                slot == NONE as usize && member.slot != NONE
            };
            members.is_sorted_by(|a, b| a.id < b.id)
                && members.iter().all(has_id)
                && members.iter().all(takes_slots)
        })
    }
}

impl SnapshotHeader for Header {
    const MARK: &[u8; 16] = b"bevy_opencl:body";
    const VERSION: u32 = 1;

    fn validate(&self, words: &[u32]) -> Result<(), String> {
        let [bodies, ranges, .., pairs, manifolds] = self.lengths();
        let has_manifold = |pair: &[u32]| pair[3] < self.pairs || pair[3] == NONE;
        let is_sound = self.slots.len() <= MOST_PARTS
            && self.lengths().iter().sum::<usize>() == words.len()
            && self.capacity <= 2 * MOST_PAIRS
            && self.capacity.is_multiple_of(RUN)
            && words[bodies..][..ranges].iter().all(|end| *end <= self.pairs)
            && words[words.len() - manifolds - pairs..][..pairs].chunks(4).all(has_manifold)
            && self.joints.iter().all(|joint| joint.own.index < self.joint_slots)
            && self.has_sound_members();
        is_sound.then_some(()).ok_or_else(|| "its parts do not agree".to_owned())
    }
}

impl BodySnapshot {
    /// For a file. Later releases read it too.
    pub fn to_bytes(&self) -> Vec<u8> {
        envelope::to_bytes(&*self.header, &self.words)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        envelope::from_bytes(bytes).map(|(header, words)| Self { header, words })
    }
}

impl fmt::Debug for BodySnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bodies = self.header.owners.iter().map(|owner| owner.own.members.len()).sum::<usize>();
        write!(f, "BodySnapshot({bodies} bodies, {} joints)", self.header.joints.len())
    }
}
