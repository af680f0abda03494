//! Launches kernel entities in their order.

use bevy::{ecs::query::QueryData, prelude::*};

use crate::{ClKernel, ClOrder, ClQueue, ClRun, KernelArgs, WorkSize, kernel::SpawnOrder};

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct KernelEntity {
    entity: Entity,
    kernel: &'static ClKernel,
    size: &'static WorkSize,
    args: &'static KernelArgs,
    run: &'static mut ClRun,
    order: &'static ClOrder,
    spawned: &'static SpawnOrder,
}

/// A one-off kernel that could not be launched tries again, and holds back its dependants
/// meanwhile.
pub(crate) fn rearm_unlaunched(mut queue: ResMut<ClQueue>, mut runs: Query<&mut ClRun>) {
    for entity in queue.unlaunched.drain(..) {
        if let Some(mut run) = runs.get_mut(entity).ok().filter(|run| **run == ClRun::Stopped) {
            *run = ClRun::Once;
        }
    }
}

pub(crate) fn launch_frame(mut queue: ResMut<ClQueue>, mut kernels: Query<KernelEntity>) {
    launch(&mut queue, in_order(&mut kernels), ClRun::EveryFrame);
}

pub(crate) fn launch_fixed_step(mut queue: ResMut<ClQueue>, mut kernels: Query<KernelEntity>) {
    if kernels.iter().any(|kernel| *kernel.run == ClRun::FixedStep) && queue.admit_fixed_step() {
        let mut kernels = in_order(&mut kernels);
        // A one-off kernel runs here only if a fixed-step kernel is ordered after it.
        while kernels.pop_if(|kernel| *kernel.run != ClRun::FixedStep).is_some() {}
        queue.with_own_skips(|queue| launch(queue, kernels, ClRun::FixedStep));
    }
}

fn in_order<'w, 's>(kernels: &'w mut Query<'_, 's, KernelEntity>) -> Vec<KernelEntityItem<'w, 's>> {
    let mut active: Vec<_> =
        kernels.iter_mut().filter(|kernel| *kernel.run != ClRun::Stopped).collect();
    active.sort_unstable_by_key(|kernel| (*kernel.order, *kernel.spawned));
    active
}

/// Launches those that run once or as `due` says. The rest still hold back what depends on them.
fn launch(queue: &mut ClQueue, kernels: Vec<KernelEntityItem>, due: ClRun) {
    for KernelEntityItem { entity, kernel, size, args, mut run, .. } in kernels {
        if *run == due {
            queue.try_launch(kernel, size, args, Some(entity));
        } else if *run != ClRun::Once {
            if queue.kernel(kernel).is_none()
                || args.buffers().any(|buffer| queue.is_waiting(buffer))
            {
                queue.skip(args);
            }
        } else if queue.launch_once(kernel, size, args, entity) {
            *run = ClRun::Stopped;
        } else {
            queue.skip(args);
        }
    }
}
