//! The state of all cloth as a value, and its stored form.

use std::{fmt, sync::Arc};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::{store::BLOCK, track::Track};
use crate::envelope::{self, SnapshotError, SnapshotHeader};

/// Where every cloth, rope and soft body is, and how it moves. Clones are cheap.
#[derive(Clone)]
pub struct ClothSnapshot {
    pub(super) header: Arc<Header>,
    /// Each of the four arrays of the store's state.
    pub(super) words: Arc<[u32]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub cloths: Vec<SavedCloth>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedCloth {
    pub name: Option<String>,
    #[serde(skip)]
    pub entity: Option<Entity>,
    pub knots: u32,
    pub grips: Vec<Option<(Isometry3d, Track)>>,
}

impl SavedCloth {
    /// The places that it takes in each array.
    pub fn len(&self) -> usize {
        (self.knots as usize).next_multiple_of(BLOCK)
    }
}

impl SnapshotHeader for Header {
    const MARK: &[u8; 16] = b"bevy_opencl:clth";
    const VERSION: u32 = 1;

    fn validate(&self, words: &[u32]) -> Result<(), String> {
        let len: usize = self.cloths.iter().map(SavedCloth::len).sum();
        (16 * len == words.len()).then_some(()).ok_or_else(|| "its parts do not agree".to_owned())
    }
}

impl ClothSnapshot {
    /// For a file. Later releases read it too.
    pub fn to_bytes(&self) -> Vec<u8> {
        envelope::to_bytes(&*self.header, &self.words)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        envelope::from_bytes(bytes).map(|(header, words)| Self { header, words })
    }
}

impl fmt::Debug for ClothSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClothSnapshot({} cloths)", self.header.cloths.len())
    }
}
