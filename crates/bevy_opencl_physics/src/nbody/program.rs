//! The kernels, which are built when the first system appears.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuildOptions, ClKernel, ClProgram, ClQueue, KernelArgs, Refused, WorkSize,
};

use super::NBody;

/// These match `nbody.cl`.
pub(super) const GROUP: usize = 128;
pub(super) const BLOCK: usize = 8 * GROUP;

#[derive(Resource, Default)]
pub(super) struct Program(Option<Handle<ClProgram>>);

pub(super) fn load(
    _: On<Add, NBody>,
    mut program: ResMut<Program>,
    mut programs: ResMut<Assets<ClProgram>>,
) {
    program.0.get_or_insert_with(|| {
        let source = ClProgram::new("bevy_opencl/nbody.cl", include_str!("nbody.cl"));
        programs.add(source.with_options(ClBuildOptions::new().option("-cl-denorms-are-zero")))
    });
}

impl Program {
    pub fn is_built(&self, queue: &ClQueue) -> bool {
        self.0.as_ref().is_some_and(|program| queue.program(program).is_some())
    }

    pub fn kernel(&self, name: &'static str) -> ClKernel {
        ClKernel::new(self.0.clone().unwrap_or_default(), name)
    }

    /// Launches a work item for each of `count` bodies, and passes that count.
    pub fn for_each(
        &self,
        queue: &mut ClQueue,
        name: &'static str,
        count: usize,
        args: KernelArgs,
    ) -> Result<(), Refused> {
        let args = args.with("count", count as u32);
        queue.launch(&self.kernel(name), &WorkSize::covering(count, GROUP), &args)
    }
}
