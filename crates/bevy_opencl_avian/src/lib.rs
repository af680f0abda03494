//! Avian's colliders act on every simulation, and its dynamic bodies feel fluids and grains.
#![forbid(unsafe_code)]

mod bodies;
mod mirror;
mod poses;
mod shapes;

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_opencl_ecs::{ClPostUpdate, ClQueue};
use bevy_opencl_world::SimGravity;

/// Joins Avian to the simulations. Add it after `ClPhysicsPlugin`; Avian's own plugins can come
/// before, after or not at all.
#[derive(Default)]
pub struct ClAvianPlugin;

impl Plugin for ClAvianPlugin {
    fn build(&self, app: &mut App) {
        let follow = (
            follow_gravity.run_if(resource_exists_and_changed::<Gravity>),
            (mirror::refresh, poses::place).chain().run_if(mirror::is_in_use),
        );
        app.add_plugins((mirror::plugin, bodies::plugin)).add_systems(
            ClPostUpdate,
            follow.chain_ignore_deferred().before(bevy_opencl_physics::FollowPhysicsEntities),
        );
    }
}

/// Bodies float at the wrong height unless the two agree.
fn follow_gravity(avian: Res<Gravity>, mut ours: ResMut<SimGravity>, mut queue: ResMut<ClQueue>) {
    let is_unset = avian.is_added() && avian.0 == Gravity::default().0;
    if !is_unset && let Err(error) = ours.set(avian.0) {
        queue.report(None, error);
    }
}
