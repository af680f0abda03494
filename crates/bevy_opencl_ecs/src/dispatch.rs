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

pub(crate) fn launch_frame(mut queue: ResMut<ClQueue>, mut kernels: Query<KernelEntity>) {
    launch(&mut queue, due(&mut kernels, ClRun::EveryFrame));
}

pub(crate) fn launch_fixed_step(mut queue: ResMut<ClQueue>, mut kernels: Query<KernelEntity>) {
    let mut due = due(&mut kernels, ClRun::FixedStep);
    // A one-off kernel runs here only if a fixed-step kernel is ordered after it.
    let last = due.iter().rposition(|kernel| *kernel.run == ClRun::FixedStep);
    due.truncate(last.map_or(0, |last| last + 1));
    if !due.is_empty() && queue.admit_fixed_step() {
        launch(&mut queue, due);
    }
}

/// The entities that run as `recurring` says or once, in order.
fn due<'w, 's>(
    kernels: &'w mut Query<'_, 's, KernelEntity>,
    recurring: ClRun,
) -> Vec<KernelEntityItem<'w, 's>> {
    let is_due = |kernel: &KernelEntityItem| *kernel.run == recurring || *kernel.run == ClRun::Once;
    let mut due: Vec<_> = kernels.iter_mut().filter(is_due).collect();
    due.sort_unstable_by_key(|kernel| (*kernel.order, *kernel.spawned));
    due
}

fn launch(queue: &mut ClQueue, kernels: Vec<KernelEntityItem>) {
    for mut item in kernels {
        let launched = queue.try_launch(item.kernel, item.size, item.args, Some(item.entity));
        if launched && *item.run == ClRun::Once {
            *item.run = ClRun::Stopped;
        }
    }
}
