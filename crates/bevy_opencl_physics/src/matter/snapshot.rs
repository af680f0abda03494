//! The state of all matter as a value, and its stored form.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    MatterSettings, MatterSimulation,
    pace::{MOST_SUBSTEPS, Pace, Tally},
    simulation::{SLOTS, Slot},
    store::{BLOCK, MOST_CONTACTS},
};
use crate::{
    envelope::{self, SnapshotError, SnapshotHeader},
    lagged::Lagged,
};

/// Of a position, a home, a motion and a strain.
const PARTICLE_WORDS: [usize; 4] = [4, 4, 4, 1];

/// Every particle, and all else that decides what they do next. Clones are cheap.
#[derive(Clone)]
pub struct MatterSnapshot {
    pub(super) header: Arc<Header>,
    pub(super) words: Arc<[u32]>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    spacing: f32,
    next_id: u32,
    // The format has the fields of `Pace` at this level, and RON cannot flatten a struct.
    substeps: u32,
    demand: f32,
    stirred: u16,
    tallies: Lagged<Tally>,
    doomed: Vec<u32>,
    /// Each with its entity's name.
    pub slots: Vec<(Slot, Option<String>)>,
}

impl Header {
    pub fn new(simulation: &MatterSimulation, slots: Vec<(Slot, Option<String>)>) -> Self {
        let Pace { substeps, demand, stirred, tallies } = simulation.pace.clone();
        let MatterSimulation { spacing, next_id, ref doomed, .. } = *simulation;
        Self { spacing, next_id, substeps, demand, stirred, tallies, doomed: doomed.clone(), slots }
    }

    /// With no particles or entities yet.
    pub fn simulation(&self) -> MatterSimulation {
        let Self { spacing, next_id, substeps, demand, stirred, tallies, doomed, slots } =
            self.clone();
        let (pace, slots) = (Pace { substeps, demand, stirred, tallies }, slots.into_iter());
        let slots = slots.map(|(slot, _)| slot).collect();
        MatterSimulation { spacing, next_id, pace, doomed, slots, ..Default::default() }
    }

    pub fn count(&self) -> usize {
        self.slots.iter().map(|(slot, _)| slot.count as usize).sum()
    }

    /// The words of each array: those of [`PARTICLE_WORDS`], and then the contacts.
    pub fn lengths(&self) -> [usize; 5] {
        let has_grains =
            |slot: &Slot| slot.count > 0 && slot.material.is_some_and(|it| !it.is_fluid());
        let rows = MOST_CONTACTS * usize::from(self.slots.iter().any(|(slot, _)| has_grains(slot)));
        let [a, b, c, d] = PARTICLE_WORDS.map(|words| words * self.count());
        [a, b, c, d, 2 * rows * self.count().next_multiple_of(BLOCK)]
    }
}

impl SnapshotHeader for Header {
    const MARK: &[u8; 16] = b"bevy_opencl:mttr";
    const VERSION: u32 = 1;

    fn validate(&self, words: &[u32]) -> Result<(), String> {
        let mut materials = self.slots.iter().filter_map(|(slot, _)| slot.material);
        materials
            .try_for_each(|material| material.validate())
            .map_err(|error| error.to_string())?;
        let is_sound = (self.count() == 0 || MatterSettings::SPACINGS.contains(&self.spacing))
            && self.count() <= MatterSettings::MOST_PARTICLES as usize
            && self.slots.len() <= SLOTS
            && self.slots.first().is_none_or(|(slot, _)| slot.material.is_none())
            && self.slots.iter().all(|(slot, _)| (0.0..2.0).contains(&slot.poured))
            && self.substeps <= MOST_SUBSTEPS
            && self.lengths().iter().sum::<usize>() == words.len();
        is_sound.then_some(()).ok_or_else(|| "its parts do not agree".to_owned())
    }
}

impl MatterSnapshot {
    /// For a file. Later releases read it too.
    pub fn to_bytes(&self) -> Vec<u8> {
        envelope::to_bytes(&*self.header, &self.words)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        envelope::from_bytes(bytes).map(|(header, words)| Self { header, words })
    }
}

impl fmt::Debug for MatterSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MatterSnapshot(up to {} particles)", self.header.count())
    }
}
