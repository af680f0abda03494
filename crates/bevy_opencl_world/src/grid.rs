use std::{fmt, sync::Arc};

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use serde::{Deserialize, Serialize};

use crate::MAX_MAGNITUDE;

/// 256 along each axis.
const MAX_VECTORS: u64 = 1 << 24;

/// Vectors at the points of a grid that reaches the faces of a box. Clones are cheap.
#[derive(Reflect, Clone, PartialEq, Serialize, Deserialize)]
#[reflect(opaque, Clone, Debug, PartialEq)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct VectorGrid {
    pub(crate) points: UVec3,
    pub(crate) samples: Arc<[f32]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    points: UVec3,
    vectors: Vec<Vec3>,
}

impl VectorGrid {
    /// With at least two `points` along each axis. In `vectors`, x runs fastest and z slowest.
    pub fn new(points: UVec3, vectors: &[Vec3]) -> Result<Self, ClErrorKind> {
        let count = Self::count(points)?;
        let rule = format_args!("{count} long");
        ClErrorKind::require(vectors.len() == count as usize, "vectors", rule, vectors.len())?;
        let samples: Arc<[f32]> = bytemuck::cast_slice(vectors).into();
        let bounds = -MAX_MAGNITUDE..=MAX_MAGNITUDE;
        ClErrorKind::require_range("vectors", samples.iter().copied(), bounds)?;
        Ok(Self { points, samples })
    }

    /// Asks `vector_at` for each point, as a place from -0.5 to 0.5 on each axis.
    pub fn from_fn(
        points: UVec3,
        vector_at: impl FnMut(Vec3) -> Vec3,
    ) -> Result<Self, ClErrorKind> {
        let place = |index| cell_of(index, points).as_vec3() / (points - 1).as_vec3() - 0.5;
        Self::new(points, &Vec::from_iter((0..Self::count(points)?).map(place).map(vector_at)))
    }

    fn count(points: UVec3) -> Result<u32, ClErrorKind> {
        let count = points.as_dvec3().element_product();
        let rule = format_args!("at least 2 on each axis, and at most {MAX_VECTORS} in all");
        let fits = points.min_element() >= 2 && count <= MAX_VECTORS as f64;
        ClErrorKind::require(fits, "points", rule, points).map(|()| count as u32)
    }
}

pub(crate) fn cell_of(index: u32, size: UVec3) -> UVec3 {
    uvec3(index % size.x, index / size.x % size.y, index / size.x / size.y)
}

impl TryFrom<Stored> for VectorGrid {
    type Error = ClErrorKind;

    fn try_from(stored: Stored) -> Result<Self, ClErrorKind> {
        Self::new(stored.points, &stored.vectors)
    }
}

impl From<VectorGrid> for Stored {
    fn from(grid: VectorGrid) -> Self {
        Self { points: grid.points, vectors: bytemuck::cast_slice(&grid.samples).to_vec() }
    }
}

impl fmt::Debug for VectorGrid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VectorGrid({})", self.points)
    }
}
