use std::marker::PhantomData;

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuildOptions, ClCommand, ClContext, ClErrorKind, ClKernel, ClProgram, ClQueue, KernelArgs,
    WorkSize, algorithms::GridCells, runtime::Error,
};

const GROUP: usize = 64;
/// The sums of a body's pushes. It matches `pushes.clh`.
pub(crate) const PUSH_WORDS: usize = 32;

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

/// A command that starts to build a simulation's kernels, as in a menu, which otherwise begins when
/// its first entity appears: `commands.queue(PhysicsKernels::Cloth)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhysicsKernels {
    /// Of rigid bodies and rays.
    Bodies,
    /// Of cloth, ropes and soft bodies.
    Cloth,
    /// Of fluids and grains.
    Matter,
    /// Of n-body gravity.
    NBody,
}

impl Command for PhysicsKernels {
    type Out = ();

    fn apply(self, world: &mut World) {
        match self {
            Self::Bodies => load::<crate::rigid::Kernels>(world),
            Self::Cloth => load::<crate::cloth::Kernels>(world),
            Self::Matter => load::<crate::matter::Kernels>(world),
            Self::NBody => load::<crate::nbody::Kernels>(world),
        }
    }
}

/// One simulation's program.
pub(crate) trait Source: Default + Send + Sync + 'static {
    const NAME: &str;
    const TEXT: &str;

    /// One of each of the algorithms that it runs, so that those build beside it.
    fn algorithms() -> Vec<Result<ClCommand, Error>>;
}

/// For a simulation that finds its neighbours in a grid.
pub(crate) fn grid_algorithms() -> Vec<Result<ClCommand, Error>> {
    vec![GridCells::new(2).and_then(|cells| cells.sort(2, GridCells::key_count(2)))]
}

pub(crate) fn load<S: Source>(world: &mut World) {
    if !world.resource::<LazyProgram<S>>().is_loaded() {
        let options = ClBuildOptions::new().option("-cl-denorms-are-zero");
        let program = ClProgram::new(S::NAME, S::TEXT).with_options(options);
        let program = world.resource_mut::<Assets<ClProgram>>().add(program);
        world.resource_mut::<LazyProgram<S>>().0 = Some(program);
        let mut queue = world.resource_mut::<ClQueue>();
        S::algorithms().into_iter().flatten().for_each(|command| queue.warm_up(command));
    }
}

/// An observer that loads it when an entity first needs it.
pub(crate) fn load_for<S: Source, B: Bundle>(
    _: On<Add<B>>,
    program: Res<LazyProgram<S>>,
    mut commands: Commands,
) {
    if !program.is_loaded() {
        commands.queue(load::<S>);
    }
}

/// A simulation's kernels, which are built when they are first needed.
#[derive(Resource, Default)]
pub(crate) struct LazyProgram<S: Source>(Option<Handle<ClProgram>>, PhantomData<S>);

impl<S: Source> LazyProgram<S> {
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
        if count == 0 {
            return Ok(());
        }
        let kernel = self.kernel(name);
        let group = queue.kernel(&kernel).map_or(1, |built| built.max_group_size().min(GROUP));
        Ok(queue.launch(&kernel, &WorkSize::covering(count as usize, group), args)?)
    }
}

/// About as many work items as run at once, for a kernel that shares out a short list.
pub(crate) fn busy_items(context: &ClContext) -> u32 {
    context.device().map_or(1, |device| device.compute_units()) * 512
}
