use bevy::prelude::*;
use bevy_opencl_ecs::{ClProgram, ClQueue, algorithms::GridCells};

use crate::program::{LazyProgram, add_headers};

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

#[derive(Resource, Default, Deref)]
pub(super) struct Program(LazyProgram);

pub(super) fn load(
    mut program: ResMut<Program>,
    mut programs: ResMut<Assets<ClProgram>>,
    mut queue: ResMut<ClQueue>,
) {
    if program.0.load(&mut programs, "bevy_opencl/matter.cl", include_str!("kernels/matter.cl")) {
        let sort = GridCells::new(2).and_then(|cells| cells.sort(2, GridCells::key_count(2)));
        sort.into_iter().for_each(|sort| queue.warm_up(sort));
    }
}
