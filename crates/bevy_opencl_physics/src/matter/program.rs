use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, runtime::Error};

use crate::program::{LazyProgram, Source, add_headers, grid_algorithms};

pub(super) fn plugin(app: &mut App) {
    add_headers!(
        app,
        "matter",
        [
            "state.clh",
            "births.clh",
            "contacts.clh",
            "fluid.clh",
            "guests.clh",
            "lists.clh",
            "motion.clh",
            "pushes.clh",
            "reports.clh",
            "tension.clh"
        ]
    );
}

pub(super) type Program = LazyProgram<Kernels>;

#[derive(Default)]
pub(crate) struct Kernels;

impl Source for Kernels {
    const NAME: &str = "bevy_opencl/matter.cl";
    const TEXT: &str = include_str!("kernels/matter.cl");

    fn algorithms() -> Vec<Result<ClCommand, Error>> {
        grid_algorithms()
    }
}
