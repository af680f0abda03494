use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClCommand,
    algorithms::{Combine, scan, sort_pairs},
    runtime::Error,
};

use crate::program::{LazyProgram, Source, add_headers};

pub(super) fn plugin(app: &mut App) {
    add_headers!(
        app,
        "rigid",
        [
            "collide.clh",
            "contacts.clh",
            "convex.clh",
            "coupling.clh",
            "draw.clh",
            "edits.clh",
            "impulses.clh",
            "joints.clh",
            "motion.clh",
            "pairs.clh",
            "patches.clh",
            "reports.clh",
            "separation.clh",
            "state.clh",
            "tree.clh",
        ]
    );
    app.init_resource::<Program>();
}

pub(super) type Program = LazyProgram<Kernels>;

#[derive(Default)]
pub(crate) struct Kernels;

impl Source for Kernels {
    const NAME: &str = "bevy_opencl/rigid.cl";
    const TEXT: &str = include_str!("kernels/rigid.cl");

    fn algorithms() -> Vec<Result<ClCommand, Error>> {
        let (keys, order) = (ClBuffer::<u64>::zeroed(2), ClBuffer::<u32>::zeroed(2));
        vec![sort_pairs(&keys, &order), scan(&order, Combine::Sum, &order)]
    }
}
