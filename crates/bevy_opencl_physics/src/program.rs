use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuildOptions, ClContext, ClErrorKind, ClKernel, ClProgram, ClQueue, KernelArgs, WorkSize,
};

const GROUP: usize = 64;

/// Lets kernels include `files`, of the folder `kernels` beside the caller, from `folder`.
macro_rules! add_headers {
    ($app:expr, $folder:literal, [$($file:literal),* $(,)?]) => {{
        let mut headers = $app.world_mut().resource_mut::<bevy_opencl_ecs::ClHeaders>();
        $(headers.add(
            concat!("bevy_opencl/", $folder, "/", $file),
            include_str!(concat!("kernels/", $file)),
        );)*
    }};
}
pub(crate) use add_headers;

pub(crate) fn plugin(app: &mut App) {
    add_headers!(
        app,
        "physics",
        ["places.clh", "pushes.clh", "sums.clh", "turns.clh", "velocities.clh", "yielding.clh"]
    );
}

/// A simulation's kernels, which are built when its first entity appears.
#[derive(Default)]
pub(crate) struct LazyProgram(Option<Handle<ClProgram>>);

impl LazyProgram {
    /// Returns whether this was the first call.
    pub fn load(&mut self, programs: &mut Assets<ClProgram>, name: &str, source: &str) -> bool {
        let is_first = self.0.is_none();
        self.0.get_or_insert_with(|| {
            let options = ClBuildOptions::new().option("-cl-denorms-are-zero");
            programs.add(ClProgram::new(name, source).with_options(options))
        });
        is_first
    }

    pub fn is_loaded(&self) -> bool {
        self.0.is_some()
    }

    pub fn is_built(&self, queue: &ClQueue) -> bool {
        self.0.as_ref().is_some_and(|program| queue.program(program).is_some())
    }

    pub fn kernel(&self, name: &'static str) -> ClKernel {
        ClKernel::new(self.0.clone().unwrap_or_default(), name)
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
}

/// About as many work items as run at once, for a kernel that shares out a short list.
pub(crate) fn busy_items(context: &ClContext) -> u32 {
    context.device().map_or(1, |device| device.compute_units()) * 512
}
