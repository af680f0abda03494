//! The state of another engine's bodies as a value, and its stored form.

use std::{fmt, sync::Arc};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::{GuestBody, Twist};
use crate::{
    envelope::{self, SnapshotError, SnapshotHeader},
    heirs::heirs,
};

/// The moving bodies of another engine, with how matter was pushing them. Clones are cheap.
#[derive(Clone)]
pub struct GuestSnapshot(Arc<Header>);

/// One body of a [`GuestSnapshot`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedGuest {
    /// The entity that it came from. Bytes do not keep it.
    #[serde(skip)]
    pub entity: Option<Entity>,
    /// That entity's `Name`.
    pub name: Option<String>,
    /// In world space.
    pub pose: Isometry3d,
    /// As its engine has it.
    pub velocity: Twist,
    /// Where the simulations last saw each of its colliders.
    pub colliders: Vec<Option<Isometry3d>>,
    /// The default, if matter does not push it.
    pub guest: GuestBody,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    bodies: Vec<SavedGuest>,
}

impl SnapshotHeader for Header {
    const MARK: &[u8; 16] = b"bevy_opencl:gest";
    const VERSION: u32 = 1;

    fn validate(&self, words: &[u32]) -> Result<(), String> {
        words.is_empty().then_some(()).ok_or_else(|| "its parts do not agree".to_owned())
    }
}

impl GuestSnapshot {
    /// Take it ahead of `FollowPhysicsEntities`, in the frame after that of matter's snapshot.
    pub fn new(mut bodies: Vec<SavedGuest>) -> Self {
        bodies.iter_mut().for_each(|body| body.guest.detach());
        Self(Arc::new(Header { bodies }))
    }

    /// Each body, and which of those `present` it goes to: the entity that it came from, or else
    /// the first that is left with the same name.
    pub fn heirs(
        &self,
        present: &[(Entity, Option<&str>)],
    ) -> impl Iterator<Item = (&SavedGuest, Option<Entity>)> + use<'_> {
        let keys = Vec::from_iter(self.0.bodies.iter().map(|it| (it.entity, it.name.as_deref())));
        self.0.bodies.iter().zip(heirs(&keys, present))
    }

    /// For a file. Later releases read it too.
    pub fn to_bytes(&self) -> Vec<u8> {
        envelope::to_bytes(&*self.0, &[])
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        envelope::from_bytes(bytes).map(|(header, _)| Self(header))
    }
}

impl fmt::Debug for GuestSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GuestSnapshot({} bodies)", self.0.bodies.len())
    }
}
