//! Gravity between all pairs of an entity's bodies.

mod bodies;
#[cfg(feature = "render")]
mod draw;
mod program;
mod settings;
mod step;

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_opencl_ecs::ClDeviceLost;
pub use bodies::{NBody, NBodyData, NBodyState, PointMass};
pub(crate) use program::Kernels;
pub use settings::NBodySettings;

use crate::{
    program::load_for,
    schedule::{Domain, Stage},
};

pub(crate) fn plugin(app: &mut App) {
    let step = step::step.run_if(any_with_component::<NBody>);
    app.init_resource::<program::Program>()
        .add_observer(load_for::<Kernels, NBody>)
        .add_observer(empty_if_reset)
        .add_systems(Stage::End, step.in_set(Domain::NBody));
    #[cfg(feature = "render")]
    app.add_plugins(draw::plugin);
}

fn empty_if_reset(lost: On<ClDeviceLost>, systems: Query<&mut NBody, Allow<Disabled>>) {
    for mut system in systems {
        if system.store.rows.iter().any(|rows| lost.was_reset(rows.buffer())) {
            system.forget_stored();
        }
    }
}
