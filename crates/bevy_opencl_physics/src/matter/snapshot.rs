//! The state of all matter as a value, and its stored form.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    MatterSettings,
    pace::{LAG, MOST_SUBSTEPS, Tally},
    simulation::{SLOTS, Slot},
    store::{BLOCK, MOST_CONTACTS},
};

const MAGIC: &[u8; 16] = b"bevy_opencl:mttr";
const VERSION: u32 = 1;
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
    pub spacing: f32,
    pub next_id: u32,
    pub substeps: u32,
    pub demand: f32,
    pub stirred: u16,
    pub tallies: Vec<Tally>,
    pub doomed: Vec<u32>,
    /// Each with its entity's name.
    pub slots: Vec<(Slot, Option<String>)>,
}

/// Why bytes are not a [`MatterSnapshot`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SnapshotError {
    #[error("this is not a snapshot of fluids and grains")]
    Foreign,
    #[error("the snapshot has format {0}, and this release reads only format {VERSION}")]
    Version(u32),
    #[error("the snapshot is damaged: {0}")]
    Damaged(String),
}

impl Header {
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

    fn validate(&self, words: usize) -> Result<(), String> {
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
            && self.tallies.len() <= LAG
            && self.lengths().iter().sum::<usize>() == words;
        is_sound.then_some(()).ok_or_else(|| "its parts do not agree".to_owned())
    }
}

impl MatterSnapshot {
    /// For a file. Later releases read it too.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = ron::to_string(&*self.header).unwrap_or_default();
        let mut bytes = MAGIC.to_vec();
        bytes.extend([VERSION, header.len() as u32].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(header.as_bytes());
        bytes.extend(self.words.iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let damaged = |why: &str| SnapshotError::Damaged(why.to_owned());
        let cut = || damaged("it is cut short");
        let rest = bytes.strip_prefix(MAGIC).ok_or(SnapshotError::Foreign)?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(cut)?;
        if u32::from_le_bytes(*version) != VERSION {
            return Err(SnapshotError::Version(u32::from_le_bytes(*version)));
        }
        let (rest, checksum) = rest.split_last_chunk::<32>().ok_or_else(cut)?;
        if blake3::hash(&bytes[..bytes.len() - checksum.len()]) != *checksum {
            return Err(damaged("its checksum does not match"));
        }
        let (length, rest) = rest.split_first_chunk().ok_or_else(cut)?;
        let length = u32::from_le_bytes(*length) as usize;
        let (header, arrays) = rest.split_at_checked(length).ok_or_else(cut)?;
        let header: Header = ron::de::from_bytes(header).map_err(|it| damaged(&it.to_string()))?;
        header.validate(arrays.len() / 4).map_err(SnapshotError::Damaged)?;
        let words = arrays.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        Ok(Self { header: Arc::new(header), words })
    }
}

impl fmt::Debug for MatterSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MatterSnapshot(up to {} particles)", self.header.count())
    }
}
