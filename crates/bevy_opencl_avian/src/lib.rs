//! Avian's colliders act on every simulation, and its dynamic bodies feel fluids and grains.
#![forbid(unsafe_code)]

mod bodies;
mod mirror;
mod poses;
mod saving;
mod shapes;

use avian3d::prelude::*;
use bevy::{
    ecs::schedule::{ScheduleLabel, SingleThreadedExecutor},
    prelude::*,
};
use bevy_opencl_ecs::{ClPostUpdate, ClQueue};
use bevy_opencl_physics::{FollowPhysicsEntities, physics_was_held};
use bevy_opencl_world::SimGravity;
pub use saving::{AvianSaved, AvianSimulation};

/// The names that most users need.
pub mod prelude {
    pub use bevy_opencl_physics::GuestSnapshot;

    pub use crate::{AvianSaved, AvianSimulation};
}

/// Joins Avian to the simulations. Add it after `ClPhysicsPlugin`; Avian's own plugins can come
/// before, after or not at all.
#[derive(Default)]
pub struct ClAvianPlugin;

/// A schedule, so that a game with no Avian in it pays for one check.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct FollowAvian;

impl Plugin for ClAvianPlugin {
    fn build(&self, app: &mut App) {
        let follow = (
            bodies::hold_still,
            follow_gravity.run_if(resource_exists_and_changed::<Gravity>),
            mirror::refresh,
            saving::save,
            physics_was_held.pipe(saving::restore),
            poses::place,
        );
        app.init_resource::<AvianSimulation>()
            .add_plugins((mirror::plugin, bodies::plugin))
            .edit_schedule(FollowAvian, |schedule| {
                schedule.set_executor(SingleThreadedExecutor::new());
            })
            .add_systems(FollowAvian, follow.chain())
            .add_systems(ClPostUpdate, run.before(FollowPhysicsEntities));
    }

    fn finish(&self, app: &mut App) {
        mirror::observe(app);
        // It fails if bodies were spawned while plugins were built. Their ids then tell the order.
        let _ = app.try_register_required_components::<RigidBody, saving::Arrival>();
    }
}

fn run(world: &mut World, colliders: &mut QueryState<(), With<Collider>>) {
    if world.contains_resource::<Gravity>()
        || world.resource::<mirror::Mirrors>().are_stale()
        || world.resource::<AvianSimulation>().has_errand()
        || !colliders.query(world).is_empty()
    {
        world.run_schedule(FollowAvian);
    }
}

/// Bodies float at the wrong height unless the two agree.
fn follow_gravity(avian: Res<Gravity>, mut ours: ResMut<SimGravity>, mut queue: ResMut<ClQueue>) {
    let is_unset = avian.is_added() && avian.0 == Gravity::default().0;
    if !is_unset && let Err(error) = ours.set(avian.0) {
        queue.report(None, error);
    }
}
