//! Chooses the substeps, from what earlier steps measured.

use bevy::prelude::*;
use bevy_opencl_world::SimGravity;
use serde::{Deserialize, Serialize};

use super::materials::{MOST_VISCOSITY, Material};
use crate::lagged::Lagged;

pub(super) const MOST_SUBSTEPS: u32 = 256;
/// These match `reports.clh` and `state.clh`.
pub(super) const SAMPLES: usize = 4096;
const SAMPLE_SCALE: f32 = (1 << 18) as f32;
pub(super) const WORDS_BEFORE_REMOVED: usize = 8;

/// The mean compression of fluids and the mean overlap of grains that substeps are chosen for.
const STRAIN_TARGETS: [f32; 2] = [0.015, 0.045];
/// The strain of each under a pressure, over `pressure / density * (substep / spacing)²`.
const SOFTNESS: [f32; 2] = [1.1, 2.8];
/// In spacings: matter is ready for at least this depth, and at most for 64 times it.
const LEAST_DEPTH: f32 = 10.0;
/// The spacings that a particle of the mean speed may cover in a substep.
const MOST_MEAN_PATH: f32 = 0.3;
/// The substeps that may share lists of neighbours. Twice as many may for grains that cover at most
/// [`MOST_ROUND_PATH`] spacings in them, since a contact that is found late only gets slack.
const ROUND: u32 = 6;
const MOST_ROUND_PATH: f32 = 2.0;

/// What a step measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub crowded: u32,
    /// Material slots, and how many of each went.
    pub removed: Vec<(usize, u32)>,
    /// The substeps that the step would have needed.
    pub wanted: f32,
    /// The spacings that the fastest of the sample covered in it.
    pub longest_path: f32,
}

impl Tally {
    /// How often a later step lists its neighbours.
    pub fn rounds_for(&self, substeps: u32, has_fluids: bool) -> u32 {
        let for_speed =
            if has_fluids { substeps } else { (self.longest_path / MOST_ROUND_PATH).ceil() as u32 };
        for_speed.clamp(substeps.div_ceil(2 * ROUND), substeps.div_ceil(ROUND))
    }

    pub fn read(words: &[u32], substeps: u32, scale: Scale) -> Self {
        let Some((&[_, crowded, fastest, speed, samples @ .., fluid, grains], removed)) =
            words.split_first_chunk::<WORDS_BEFORE_REMOVED>()
        else {
            return Self::default();
        };
        let mean = |sum: u32, count: u32| sum as f32 / SAMPLE_SCALE / count.max(1) as f32;
        let strain = (mean(fluid, samples[0]) / STRAIN_TARGETS[0])
            .max(mean(grains, samples[1]) / STRAIN_TARGETS[1]);
        let speed = mean(speed, samples[0] + samples[1]).sqrt() * scale.top_speed();
        let for_speed = speed * scale.step / (MOST_MEAN_PATH * scale.spacing);
        let longest_path = mean(fastest, 1).sqrt() * scale.top_speed() * scale.step / scale.spacing;
        let removed = removed.iter().copied().enumerate().filter(|(_, count)| *count > 0);
        let wanted = (substeps as f32 * strain.sqrt()).max(for_speed);
        Self { crowded, removed: removed.collect(), wanted, longest_path }
    }
}

/// A spacing in metres, and a step in seconds.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub spacing: f32,
    pub step: f32,
}

impl Scale {
    /// Of a fall through half a spacing.
    pub fn unit_speed(self) -> f32 {
        (SimGravity::STANDARD * self.spacing).sqrt()
    }

    pub fn top_speed(self) -> f32 {
        30.0 * self.unit_speed()
    }

    /// For a mean pressure of `head` times the density.
    fn substeps_under(self, head: f32, is_fluid: bool) -> f32 {
        let kind = usize::from(!is_fluid);
        (head * SOFTNESS[kind] / STRAIN_TARGETS[kind]).sqrt() * self.step / self.spacing
    }

    /// For a column of matter whose `gravity * depth` is this.
    pub fn substeps_for_column(self, fall: f32, is_fluid: bool) -> f32 {
        self.substeps_under(fall / 2.0, is_fluid)
    }

    fn fewest_substeps(self) -> f32 {
        self.substeps_for_column(SimGravity::STANDARD * LEAST_DEPTH * self.spacing, true)
    }

    fn substeps_for(self, material: &Material, lightest: f32) -> f32 {
        let spread = material.kinematic_viscosity(self.spacing) * self.step / self.spacing.powi(2);
        let head = material.inner_pressure(self.spacing) / lightest;
        self.substeps_under(head, material.is_fluid()).max(spread / MOST_VISCOSITY)
    }
}

#[derive(Clone, Default)]
pub(super) struct Pace {
    pub substeps: u32,
    /// It rises quickly and sinks slowly.
    pub demand: f32,
    /// Counts the substeps with surface tension.
    pub stirred: u16,
    pub tallies: Lagged<Tally>,
}

impl Pace {
    pub fn choose(&mut self, tally: &Tally, scale: Scale, materials: &[Material]) {
        let fewest = scale.fewest_substeps();
        let most = (8.0 * fewest).max(16.0);
        // Sudden stiffness would fling whatever is squeezed.
        let rise = tally.wanted.min(1.06 * self.demand.max(fewest));
        self.demand = (self.demand * (1.0 - 0.15 * scale.step)).max(rise).min(most);
        let lightest = materials.iter().map(Material::density).fold(f32::MAX, f32::min);
        let needs = materials.iter().map(|material| scale.substeps_for(material, lightest));
        let wanted = needs.fold(self.demand, f32::max).max(fewest).max(2.0);
        let wanted = wanted.min(MOST_SUBSTEPS as f32);
        // Each change alters the stiffness, which stirs still matter.
        if !(wanted..=1.25 * wanted + 1.0).contains(&(self.substeps as f32)) {
            self.substeps = wanted.ceil() as u32;
        }
    }
}
