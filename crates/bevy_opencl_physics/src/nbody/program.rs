//! The kernels, which are built when the first system appears.

use bevy_opencl_ecs::{ClCommand, ClErrorKind, ClQueue, KernelArgs, runtime::Error};

use crate::program::{LazyProgram, Source};

/// These match `nbody.cl`.
pub(super) const GROUP: usize = 128;
pub(super) const BLOCK: usize = 8 * GROUP;

pub(super) type Program = LazyProgram<Kernels>;

#[derive(Default)]
pub(crate) struct Kernels;

impl Source for Kernels {
    const NAME: &str = "bevy_opencl/nbody.cl";
    const TEXT: &str = include_str!("nbody.cl");

    fn algorithms() -> Vec<Result<ClCommand, Error>> {
        Vec::new()
    }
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
