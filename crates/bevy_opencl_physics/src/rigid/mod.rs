//! Rigid bodies and their joints.

mod body;
mod control;
mod coupling;
mod design;
#[cfg(feature = "render")]
mod draw;
mod edits;
mod follow;
mod joint;
mod joints;
#[cfg(feature = "render")]
mod meshes;
mod program;
mod rays;
mod readback;
mod riders;
mod roster;
mod saving;
mod set;
mod simulation;
mod snapshot;
mod step;
mod store;
mod tally;
mod touches;
mod tree;

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_opencl_ecs::{ClFallback, ClQueue};
pub use body::{BodySettings, BodyShape, SimBody, Solid};
pub use control::BodyControl;
pub(crate) use coupling::Coupling;
pub use joint::{SimJoint, SimJointBroken};
pub(crate) use program::Kernels;
pub use rays::{SimRay, SimRayHit, SimRayResult};
pub use readback::BodyState;
pub use saving::BodiesSaved;
pub use set::{BodySet, BodySetData, BodySpawn};
pub use simulation::BodySimulation;
pub use snapshot::BodySnapshot;
pub use touches::{BodyContact, BodyContactEnded, BodyContactStarted, BodyContacts};

use crate::{
    program::{load, load_for},
    schedule::{Domain, Stage, report},
};

pub(crate) fn plugin(app: &mut App) {
    program::plugin(app);
    #[cfg(feature = "render")]
    draw::plugin(app);
    let has_bodies = |simulation: Res<BodySimulation>| simulation.store.is_some();
    let restore = (saving::restore_roster.pipe(saving::restore_state).pipe(report))
        .run_if(|simulation: Res<BodySimulation>| simulation.is_restoring());
    let follow = (
        (riders::remove_colliders, ApplyDeferred).chain().run_if(any_with_component::<SimBody>),
        restore,
        follow::follow_bodies,
        joints::follow_joints,
    );
    let follow = (
        load::<Kernels>.run_if(|simulation: Res<BodySimulation>| simulation.has_errand()),
        follow.chain_ignore_deferred().run_if(is_ready),
    );
    let begin = (
        edits::begin_frame.pipe(report).run_if(is_ready),
        coupling::show_to_fills.pipe(report).run_if(any_with_component::<crate::MatterFill>),
    );
    let step = (coupling::note_velocities.pipe(report), step::step.pipe(report).run_if(has_bodies));
    let straighten = (coupling::straighten_paths.pipe(report).run_if(has_bodies))
        .after_ignore_deferred(Domain::Cloth)
        .before_ignore_deferred(Domain::Matter);
    let end = (
        readback::show.pipe(report),
        touches::close.pipe(report),
        readback::answer_sets.pipe(report),
        rays::cast.pipe(report).run_if(any_with_component::<SimRay>),
        saving::save.pipe(report).run_if(|simulation: Res<BodySimulation>| simulation.wants_saving),
    );
    app.init_resource::<BodySettings>()
        .init_resource::<BodySimulation>()
        .init_resource::<readback::Lone>()
        .init_resource::<touches::Touches>()
        .add_observer(simulation::start_again_if_reset)
        .add_observer(joints::forget)
        .add_observer(joints::switch::<Add<Disabled>>)
        .add_observer(joints::switch::<Remove<Disabled>>)
        .add_observer(load_for::<Kernels, (SimBody, SimRay, BodySet, SimJoint)>)
        .add_observer(follow::forget::<Remove<SimBody>>)
        .add_observer(follow::forget::<Add<BodySet>>)
        .add_observer(follow::forget::<Discard<BodySet>>)
        .add_observer(follow::redesign::<Add<(BodyContacts, Disabled)>>)
        .add_observer(follow::redesign::<Remove<(BodyContacts, Disabled)>>)
        .add_systems(ClFallback, set::drop_requests)
        .add_systems(Stage::Follow, follow.chain_ignore_deferred().in_set(Domain::Bodies))
        .add_systems(Stage::Begin, begin.chain_ignore_deferred().in_set(Domain::Bodies))
        .add_systems(Stage::Step, (step.chain_ignore_deferred().in_set(Domain::Bodies), straighten))
        .add_systems(
            Stage::End,
            end.chain_ignore_deferred().run_if(is_ready).in_set(Domain::Bodies),
        );
}

fn is_ready(program: Res<program::Program>, queue: Res<ClQueue>) -> bool {
    program.is_built(&queue)
}
