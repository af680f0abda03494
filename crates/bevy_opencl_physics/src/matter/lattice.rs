//! Where new particles go: rows of evenly spaced places, which the device expands.

use bevy::{
    math::{DVec2, DVec3, dvec2, dvec3},
    prelude::*,
};
use bevy_opencl_ecs::ClErrorKind;

/// A fill's bounds can hold far more rows than it has particles, and each takes time.
const MOST_ROWS: f64 = 16e6;

/// `count` places from `start`, in spacings.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub start: DVec3,
    pub stride: DVec3,
    pub count: u32,
}

/// Rows along X, with one place to each unit of volume.
#[derive(Clone, Copy)]
pub(super) struct Lattice {
    /// Between the places that rows may start at, and between rows.
    pub pitch: DVec3,
    /// Only every other place is taken, which packs grains with room for the largest.
    is_staggered: bool,
}

impl Lattice {
    pub fn of(is_fluid: bool) -> Self {
        let pitch = if is_fluid { 1.0 } else { 0.5_f64.cbrt() };
        Self { pitch: DVec3::splat(pitch), is_staggered: !is_fluid }
    }

    /// How far a particle is moved at random along each axis.
    pub fn jitter(self) -> f32 {
        if self.is_staggered { 0.02 } else { 0.001 }
    }

    /// The places of row `[y, z]` from `low` to `high`, where place 0 is at `corner`.
    fn row(self, corner: DVec3, [y, z]: [i64; 2], [low, high]: [f64; 2]) -> Option<Row> {
        let every = 1 + i64::from(self.is_staggered);
        let [first, end] = [low, high].map(|x| ((x - corner.x) / self.pitch.x).ceil() as i64);
        let first = first + (first + y + z).rem_euclid(every);
        let count = (end - first + every - 1).div_euclid(every).clamp(0, u32::MAX.into()) as u32;
        let start = corner + dvec3(first as f64, y as f64, z as f64) * self.pitch;
        (count > 0).then_some(Row { start, stride: DVec3::X * self.pitch.x * every as f64, count })
    }

    /// Layer `y` of an endless cylinder along Y, moved to the height 0.
    pub fn disc(self, radius: f64, y: i64) -> Vec<Row> {
        let corner = DVec3::NEG_Y * y as f64 * self.pitch.y;
        let reach = (radius / self.pitch.z) as i64;
        let row = |z: i64| {
            let half = (radius.powi(2) - (z as f64 * self.pitch.z).powi(2)).max(1e-6).sqrt();
            self.row(corner, [y, z], [-half, half])
        };
        (-reach..=reach).filter_map(row).collect()
    }

    /// The radius of the discs, and the gap between them, that have the volume of a cylinder of
    /// `radius`. Whole places fit a narrow one badly.
    pub fn nozzle(self, radius: f64) -> (f64, f64) {
        let mut wider = radius;
        loop {
            let in_two = (0..2).flat_map(|y| self.disc(wider, y)).map(|row| f64::from(row.count));
            let gap = in_two.sum::<f64>() / (std::f64::consts::TAU * radius * radius);
            if gap >= self.pitch.y {
                return (wider, gap);
            }
            wider += 0.1;
        }
    }

    /// The inside of closed triangles.
    pub fn fill(mut self, triangles: &[[DVec3; 3]]) -> Result<Vec<Row>, ClErrorKind> {
        let [low, high] = bounds_of(triangles);
        // Stretched to meet the sides and the bottom of a box, whose volume is then right.
        let (size, usual) = (high - low, self.pitch.x);
        let margin = if self.is_staggered { 1.05 } else { 1.0 };
        let gaps = ((size.xz() - margin) / usual).round().max(DVec2::ZERO);
        let across = ((size.xz() - margin) / gaps.max(DVec2::ONE))
            .clamp(DVec2::splat(0.95 * usual), DVec2::splat(1.05 * usual));
        self.pitch = dvec3(across.x, usual.powi(3) / across.element_product(), across.y);
        let side = (low + high).xz() / 2.0 - gaps * across / 2.0;
        // Off round numbers, so that no row runs along an edge.
        let bottom = low.y + (margin / 2.0).min(size.y / 2.0);
        let corner = dvec3(side.x, bottom, side.y) + dvec3(0.0, 1.23e-5, 2.71e-5);
        let rows = (size.yz() / self.pitch.yz() + 1.0).element_product();
        let rule = format_args!("at most {MOST_ROWS} spacings² across its Y and Z");
        ClErrorKind::require(rows <= MOST_ROWS, "MatterFill", rule, rows.round())?;

        let mut crossings = Vec::new();
        for triangle in triangles {
            let in_rows = triangle.map(|at| (at - corner).yz() / self.pitch.yz());
            add_crossings(in_rows, triangle.map(|at| at.x), &mut crossings);
        }
        crossings.sort_unstable_by(|a, b| a.row.cmp(&b.row).then(a.x.total_cmp(&b.x)));
        let (mut found, mut lines, mut leaks) = (Vec::new(), 0, 0);
        for line in crossings.chunk_by(|a, b| a.row == b.row) {
            lines += 1;
            if line.iter().map(|crossing| crossing.turn).sum::<i32>() != 0 {
                leaks += 1;
                continue;
            }
            let mut winding = 0;
            for pair in line.windows(2) {
                winding += pair[0].turn;
                let row = self.row(corner, pair[0].row, [pair[0].x, pair[1].x]);
                found.extend(row.filter(|_| winding != 0));
            }
        }
        // A few rows can slip through the seams of a sound mesh.
        if leaks * 100 > lines {
            return Err(ClErrorKind::invalid("MatterFill", "needs a closed mesh"));
        }
        Ok(found)
    }
}

/// Where a row passes through a triangle, inwards or outwards.
struct Crossing {
    row: [i64; 2],
    x: f64,
    turn: i32,
}

fn add_crossings([a, b, c]: [DVec2; 3], xs: [f64; 3], crossings: &mut Vec<Crossing>) {
    let area = (b - a).perp_dot(c - a);
    let (low, high) = (a.min(b).min(c).ceil().as_i64vec2(), a.max(b).max(c).floor().as_i64vec2());
    for y in (low.x..=high.x).filter(|_| area != 0.0) {
        for z in low.y..=high.y {
            let at = dvec2(y as f64, z as f64);
            let [a, b, c] = [a - at, b - at, c - at];
            let shares = dvec3(b.perp_dot(c), c.perp_dot(a), a.perp_dot(b)) / area;
            if shares.min_element() > 0.0 {
                let (x, turn) = (shares.dot(xs.into()), area.signum() as i32);
                crossings.push(Crossing { row: [y, z], x, turn });
            }
        }
    }
}

pub(super) fn bounds_of(triangles: &[[DVec3; 3]]) -> [DVec3; 2] {
    let corners = || triangles.iter().flatten().copied();
    [corners().fold(DVec3::MAX, DVec3::min), corners().fold(DVec3::MIN, DVec3::max)]
}

/// Of closed triangles.
pub(super) fn volume_of(triangles: &[[DVec3; 3]]) -> f64 {
    triangles.iter().map(|[a, b, c]| a.dot(b.cross(*c))).sum::<f64>().abs() / 6.0
}
