//! Joins the vertices that a mesh has split for its normals or textures.

use bevy::{math::I64Vec3, platform::collections::HashMap, prelude::*};

/// Points are one if they are nearer than this share of the mesh's size.
const TOLERANCE: f32 = 1e-5;
/// In tolerances. Few points are then near enough to a cell's side to look past it.
const CELL: f32 = 61.7;

pub(super) struct Welder {
    pub points: Vec<Vec3>,
    cells: HashMap<I64Vec3, Vec<u32>>,
    tolerance: f32,
}

impl Welder {
    pub fn new(size: f32) -> Self {
        Self { points: Vec::new(), cells: default(), tolerance: TOLERANCE * size }
    }

    /// The index of the first point that was at this place.
    pub fn index_of(&mut self, point: Vec3) -> u32 {
        let cell_of = |at: Vec3| (at / (CELL * self.tolerance) + 0.37).floor().as_i64vec3();
        let (low, high) = (cell_of(point - self.tolerance), cell_of(point + self.tolerance));
        let corner =
            |bits: u8| I64Vec3::select(BVec3::from([1, 2, 4].map(|it| bits & it > 0)), high, low);
        let cells =
            (0..if low == high { 1 } else { 8 }).filter_map(|it| self.cells.get(&corner(it)));
        let is_same =
            |index: &&u32| self.points[**index as usize].distance(point) <= self.tolerance;
        if let Some(index) = cells.flatten().find(is_same) {
            return *index;
        }
        let index = self.points.len() as u32;
        if point.is_finite() {
            self.cells.entry(cell_of(point)).or_default().push(index);
        }
        self.points.push(point);
        index
    }
}
