use std::sync::Arc;

use bevy::prelude::*;

/// A mesh that particles are born on.
pub(crate) struct Surface {
    /// As `from_surface` in `spawn.clh` reads it.
    pub block: Arc<[f32]>,
    pub triangles: u32,
    /// The distance of its farthest corner.
    pub reach: f32,
}

impl Surface {
    pub fn new(triangles: Vec<[Vec3; 3]>) -> Self {
        let area = |&[a, b, c]: &[Vec3; 3]| (b - a).as_dvec3().cross((c - a).as_dvec3()).length();
        let total: f64 = triangles.iter().map(area).sum();
        let shares = triangles.iter().scan(0.0, |sum, triangle| {
            Some((std::mem::replace(sum, *sum + area(triangle)) / total) as f32)
        });
        Self {
            block: shares.chain(bytemuck::cast_slice(&triangles).iter().copied()).collect(),
            triangles: triangles.len() as u32,
            reach: triangles.as_flattened().iter().map(|at| at.length()).fold(0.0, f32::max),
        }
    }
}
