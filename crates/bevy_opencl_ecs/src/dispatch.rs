//! Launches kernel entities in their order.

use bevy::{ecs::query::QueryData, prelude::*};

use crate::{
    ClKernel, ClOrder, ClPingPong, ClQueue, ClRun, ClSideQueue, KernelArgs, WorkSize,
    kernel::SpawnOrder, queue::Launch,
};

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct KernelEntity {
    entity: Entity,
    kernel: &'static ClKernel,
    size: &'static WorkSize,
    args: &'static KernelArgs,
    ping_pong: Option<&'static ClPingPong>,
    side: Option<&'static ClSideQueue>,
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
    let mut active = Vec::with_capacity(kernels.count());
    active.extend(kernels.iter_mut().filter(|kernel| *kernel.run != ClRun::Stopped));
    active.sort_unstable_by_key(|kernel| (*kernel.order, *kernel.spawned));
    active
}

/// Launches those that run once or as `due` says. The rest still hold back what depends on them.
fn launch(queue: &mut ClQueue, kernels: Vec<KernelEntityItem>, due: ClRun) {
    queue.reserve(kernels.len());
    for KernelEntityItem { entity, kernel, size, args, ping_pong, side, mut run, .. } in kernels {
        let launch = Launch { kernel, size, args, ping_pong, owner: Some(entity) };
        let mut queue = queue.aimed_at(side);
        if *run == due {
            queue.launch_if_free(launch);
        } else if *run != ClRun::Once {
            if queue.kernel(kernel).is_none() || queue.is_behind_a_build(launch) {
                queue.skip(launch);
            }
        } else if queue.launch_once(launch) {
            *run = ClRun::Stopped;
        } else {
            queue.skip(launch);
        }
    }
}
