//! How hard matter is squeezed, worked out on the host from the particles' places alone.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl::physics::MatterParticle;

/// At most this many particles are measured, spread evenly.
const SAMPLES: usize = 20_000;

/// For each of a sample, what `measure` makes of the others within two spacings and their distances.
fn sample<T>(
    particles: &[MatterParticle],
    spacing: f32,
    measure: impl Fn(&MatterParticle, Vec<(&MatterParticle, f32)>) -> T,
) -> Vec<T> {
    let cell_of = |it: &MatterParticle| (it.position / (2.0 * spacing)).floor().as_ivec3();
    let mut cells = HashMap::<IVec3, Vec<&MatterParticle>>::new();
    particles.iter().for_each(|it| cells.entry(cell_of(it)).or_default().push(it));
    let around = |own: &MatterParticle| {
        let near = (0..27).map(|at| cell_of(own) + ivec3(at % 3, at / 3 % 3, at / 9) - 1);
        let others = near.filter_map(|cell| cells.get(&cell)).flatten();
        let distances =
            others.map(|other| (*other, other.position.distance(own.position) / spacing));
        measure(own, distances.filter(|(other, at)| *at < 2.0 && other.id != own.id).collect())
    };
    particles.iter().step_by(particles.len() / SAMPLES + 1).map(around).collect()
}

/// The mean of how far the SPH density is over that at rest, as a share of it.
pub fn mean_compression(particles: &[MatterParticle], spacing: f32) -> f32 {
    let spline = |q: f32| match q {
        ..1.0 => 1.0 - 1.5 * q * q + 0.75 * q.powi(3),
        _ => 0.25 * (2.0 - q).powi(3),
    };
    let excesses = sample(particles, spacing, |_, others| {
        let weight = 1.0 + others.iter().map(|(_, distance)| spline(*distance)).sum::<f32>();
        (weight / std::f32::consts::PI - 1.0).max(0.0)
    });
    excesses.iter().sum::<f32>() / excesses.len() as f32
}

/// The mean overlap of the grains that touch, as a share of their diameters.
pub fn mean_overlap(particles: &[MatterParticle], spacing: f32) -> f32 {
    let overlaps = sample(particles, spacing, |own, others| {
        let diameter =
            |other: &MatterParticle| (own.grain_diameter() + other.grain_diameter()) / 2.0;
        let all = others.into_iter().map(|(other, distance)| 1.0 - distance / diameter(other));
        Vec::from_iter(all.filter(|overlap| *overlap > 0.0))
    });
    let overlaps = overlaps.concat();
    overlaps.iter().sum::<f32>() / overlaps.len().max(1) as f32
}
