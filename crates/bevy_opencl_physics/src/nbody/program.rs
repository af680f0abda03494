//! The kernels, which are built when the first system appears.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClProgram, ClQueue, KernelArgs};

use super::NBody;
use crate::program::LazyProgram;

/// These match `nbody.cl`.
pub(super) const GROUP: usize = 128;
pub(super) const BLOCK: usize = 8 * GROUP;

#[derive(Resource, Default, Deref)]
pub(super) struct Program(LazyProgram);

pub(super) fn load(
    _: On<Add, NBody>,
    mut program: ResMut<Program>,
    mut programs: ResMut<Assets<ClProgram>>,
) {
    program.0.load(&mut programs, "bevy_opencl/nbody.cl", include_str!("nbody.cl"));
}

impl Program {
    /// Launches a work item for each of `count` bodies, and passes that count.
    pub fn for_each(
        &self,
        queue: &mut ClQueue,
        name: &'static str,
        count: usize,
        args: KernelArgs,
    ) -> Result<(), ClErrorKind> {
        self.launch(queue, name, count as u32, &args.with("count", count as u32))
    }
}
