//! The kernels, which are built when the first matter appears.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuildOptions, ClErrorKind, ClHeaders, ClKernel, ClProgram, ClQueue, KernelArgs, WorkSize,
    algorithms::GridCells,
};

const GROUP: usize = 64;

pub(super) fn add_headers(headers: &mut ClHeaders) {
    macro_rules! add {
        ($($file:literal),*) => {$(
            headers.add(concat!("bevy_opencl/matter/", $file), include_str!(concat!("kernels/", $file)));
        )*};
    }
    add!(
        "state.clh",
        "births.clh",
        "contacts.clh",
        "fluid.clh",
        "lists.clh",
        "motion.clh",
        "pushes.clh",
        "reports.clh",
        "tension.clh"
    );
}

#[derive(Resource, Default)]
pub(super) struct Program(Option<Handle<ClProgram>>);

impl Program {
    pub fn load(&mut self, programs: &mut Assets<ClProgram>, queue: &mut ClQueue) {
        self.0.get_or_insert_with(|| {
            let sort = GridCells::new(2).and_then(|cells| cells.sort(2, GridCells::key_count(2)));
            sort.into_iter().for_each(|sort| queue.warm_up(sort));
            let options = ClBuildOptions::new().option("-cl-denorms-are-zero");
            let source = ClProgram::new("bevy_opencl/matter.cl", include_str!("kernels/matter.cl"));
            programs.add(source.with_options(options))
        });
    }

    pub fn is_built(&self, queue: &ClQueue) -> bool {
        self.0.as_ref().is_some_and(|program| queue.program(program).is_some())
    }

    /// Launches `count` work items, or a few more.
    pub fn launch(
        &self,
        queue: &mut ClQueue,
        name: &'static str,
        count: u32,
        args: &KernelArgs,
    ) -> Result<(), ClErrorKind> {
        let kernel = self.kernel(name);
        let group = queue.kernel(&kernel).map_or(1, |built| built.max_group_size().min(GROUP));
        Ok(queue.launch(&kernel, &WorkSize::covering(count as usize, group), args)?)
    }

    pub fn kernel(&self, name: &'static str) -> ClKernel {
        ClKernel::new(self.0.clone().unwrap_or_default(), name)
    }
}
