use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, runtime::Error};

use crate::program::{LazyProgram, Source, add_headers, grid_algorithms};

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

pub(super) type Program = LazyProgram<Kernels>;

#[derive(Default)]
pub(crate) struct Kernels;

impl Source for Kernels {
    const NAME: &str = "bevy_opencl/cloth.cl";
    const TEXT: &str = include_str!("kernels/cloth.cl");

    fn algorithms() -> Vec<Result<ClCommand, Error>> {
        grid_algorithms()
    }
}
