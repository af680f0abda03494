use std::ops::BitOr;

use bevy::prelude::*;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// Up to 32 groups, as bits. A field or a collider acts on the simulations that share one with it.
/// A kernel takes it as a `uint`.
#[derive(
    Component, Reflect, Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize,
)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[serde(transparent)]
#[repr(transparent)]
pub struct SimLayers(pub u32);

impl SimLayers {
    /// Every layer.
    pub const ALL: Self = Self(u32::MAX);
    /// None.
    pub const NONE: Self = Self(0);
    /// Layer 0 alone, which is where everything is unless it says otherwise.
    pub const DEFAULT: Self = Self::layer(0);

    /// One layer alone.
    ///
    /// # Panics
    /// If `nth` is over 31, which for a constant is an error when it is compiled.
    pub const fn layer(nth: u32) -> Self {
        assert!(nth < u32::BITS, "`SimLayers` has the layers 0 to 31");
        Self(1 << nth)
    }

    /// `self | other`, for a constant.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Default for SimLayers {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl BitOr for SimLayers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}
