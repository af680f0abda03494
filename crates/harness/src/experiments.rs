//! Published experiments on water and sand, for the tests and for the manual's plots.

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{FRAME, MatterLab, Stepping};

const GRAVITY: f32 = SimGravity::STANDARD;

/// Martin and Moyce (1952), as the Lethe solver's examples tabulate them: for a column of width `a`
/// and height `2a`, the time times `sqrt(2g / a)`, and the front over `a`.
pub const DAM_BREAK: [[f32; 2]; 14] = [
    [0.0, 1.0],
    [0.41, 1.11],
    [0.84, 1.23],
    [1.19, 1.44],
    [1.43, 1.67],
    [1.63, 1.89],
    [1.82, 2.11],
    [1.97, 2.33],
    [2.20, 2.56],
    [2.32, 2.78],
    [2.50, 3.00],
    [2.64, 3.22],
    [2.82, 3.44],
    [2.96, 3.67],
];
/// What Lethe adds to a simulated time, for the opening of the gate.
pub const GATE_DELAY: f32 = 0.175;

/// Our curve in the terms of [`DAM_BREAK`], the [`GATE_DELAY`] included, for a column that is
/// `across` particles wide with its corner at `corner`.
pub fn dam_break(app: &mut App, width: f32, across: u32, corner: Vec3) -> Vec<[f32; 2]> {
    let spacing = width / across as f32;
    let size = vec3(width, 2.0 * width, 6.0 * spacing);
    app.set_spacing(spacing);
    app.tank(corner, size.with_x(20.0 * width));
    let water = app.fill_box(Fluid::water(), corner, size);
    let (rate, mut curve) = (FRAME.as_secs_f32() * (2.0 * GRAVITY / width).sqrt(), Vec::new());
    curve.extend([[0.0, 1.0], [GATE_DELAY, 1.0]]);
    for frame in 1..=(3.0 / rate).ceil() as u32 {
        let reaches = app.step_and_read(water).into_iter().map(|it| it.position.x - corner.x);
        let front = reaches.fold(0.0, f32::max) + spacing / 2.0;
        curve.push([frame as f32 * rate + GATE_DELAY, front / width]);
    }
    curve
}

/// Lube, Huppert, Sparks and Hallworth (2004), quoted second-hand: how many radii a cylinder of sand
/// spreads to, for its height over its radius.
pub fn published_run_out(aspect: f32) -> f32 {
    1.0 + if aspect < 1.7 { 1.24 * aspect } else { 1.6 * aspect.sqrt() }
}

/// Ours, for a cylinder whose radius is `across` grains of 2 cm. The edge is where the sand covers
/// half of the floor.
pub fn run_out(app: &mut App, aspect: f32, across: f32) -> f32 {
    let (spacing, radius) = (0.02, 0.02 * across);
    app.set_spacing(spacing);
    app.floor();
    let column = Grains::sand().filling(Cylinder::new(radius, aspect * radius));
    let sand =
        app.world_mut().spawn((column, Transform::from_xyz(0.0, aspect * radius / 2.0, 0.0))).id();
    let seconds = 5.0 * (aspect * radius / GRAVITY).sqrt() + 0.3;
    (0..(seconds / FRAME.as_secs_f32()) as u32).for_each(|_| app.step());
    let mut rings = [0.0; 1000];
    for grain in app.step_and_read(sand) {
        rings[((grain.position.xz().length() / spacing) as usize).min(999)] += 0.87;
    }
    let cover = |ring: usize| rings[ring] / (std::f32::consts::TAU * (ring as f32 + 0.5));
    let edge = (2..999).find(|ring| cover(*ring) < 0.5).unwrap_or(999);
    (edge as f32 + 0.5 - (0.5 - cover(edge)) / (cover(edge - 1) - cover(edge))) / across
}
