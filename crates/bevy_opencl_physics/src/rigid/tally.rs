//! What a step tells the host.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use serde::{Deserialize, Serialize};

/// These match `state.clh` and `pairs.clh`.
pub(super) const TALLY_WORDS: usize = 8;
pub(super) const TALLY_TOUCHES: usize = 3;
const MOST_NEIGHBORS: u32 = 96;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub step: u64,
    /// Those that were found, and those that there was room for.
    pub pairs: u32,
    pub capacity: u32,
    /// The parts that had too many others near them.
    pub crowded: u32,
    /// The bodies that were awake, or whose contacts had changed.
    pub stirring: u32,
    #[serde(default)]
    pub awake: u32,
    /// The slots of those that force fields have killed.
    pub killed: Vec<u32>,
}

impl Tally {
    pub fn faults(&self) -> impl Iterator<Item = ClErrorKind> + use<> {
        let crowded = (self.crowded > 0).then(|| {
            format!(
                "has parts with over {MOST_NEIGHBORS} others near them, and their further contacts \
                 are left out; see `BodySimulation::missed_pairs`"
            )
        });
        let full = (self.pairs > self.capacity).then(|| {
            "has more contacts than room, and leaves some out until that has grown; see \
             `BodySimulation::missed_pairs`"
                .to_owned()
        });
        [crowded, full].into_iter().flatten().map(|it| ClErrorKind::invalid("BodySimulation", it))
    }
}

pub(super) fn set_bits(words: &[u32]) -> Vec<u32> {
    let busy = words.iter().zip((0..).step_by(32)).filter(|(word, _)| **word != 0);
    let bits = |(word, first): (&u32, u32)| {
        let word = *word;
        (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
    };
    busy.flat_map(bits).collect()
}
