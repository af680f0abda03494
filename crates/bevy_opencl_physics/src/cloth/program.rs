use bevy::prelude::*;
use bevy_opencl_ecs::{ClProgram, ClQueue, algorithms::GridCells};

use crate::program::{LazyProgram, add_headers};

pub(super) fn plugin(app: &mut App) {
    add_headers!(
        app,
        "cloth",
        [
            "state.clh",
            "air.clh",
            "contacts.clh",
            "draw.clh",
            "pins.clh",
            "solids.clh",
            "springs.clh",
            "step.clh",
            "walls.clh"
        ]
    );
    app.init_resource::<Program>();
}

#[derive(Resource, Default, Deref)]
pub(super) struct Program(LazyProgram);

pub(super) fn load(
    mut program: ResMut<Program>,
    mut programs: ResMut<Assets<ClProgram>>,
    mut queue: ResMut<ClQueue>,
) {
    if program.0.load(&mut programs, "bevy_opencl/cloth.cl", include_str!("kernels/cloth.cl")) {
        let sort = GridCells::new(2).and_then(|cells| cells.sort(2, GridCells::key_count(2)));
        sort.into_iter().for_each(|sort| queue.warm_up(sort));
    }
}
