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
use bevy_opencl_ecs::{ClPostUpdate, ClQueue, opencl_unavailable};
pub use body::{BodySettings, BodyShape, SimBody, Solid};
pub use control::BodyControl;
pub(crate) use coupling::Coupling;
pub use joint::{SimJoint, SimJointBroken};
pub use rays::{SimRay, SimRayHit, SimRayResult};
pub use readback::BodyState;
pub use saving::BodiesSaved;
pub use set::{BodySet, BodySetData, BodySpawn};
pub use simulation::BodySimulation;
pub use snapshot::BodySnapshot;
pub use touches::{BodyContact, BodyContactEnded, BodyContactStarted, BodyContacts};

use crate::{
    program::add_headers,
    schedule::{Domain, PhysicsStep, Stage, Turn, report},
};

pub(crate) fn plugin(app: &mut App) {
    add_headers!(
        app,
        "rigid",
        [
            "collide.clh",
            "contacts.clh",
            "convex.clh",
            "coupling.clh",
            "draw.clh",
            "edits.clh",
            "impulses.clh",
            "joints.clh",
            "motion.clh",
            "pairs.clh",
            "patches.clh",
            "reports.clh",
            "separation.clh",
            "state.clh",
            "tree.clh",
        ]
    );
    #[cfg(feature = "render")]
    draw::plugin(app);
    let turn = |stage| Turn(stage, Domain::Bodies);
    let has_bodies = |simulation: Res<BodySimulation>| simulation.store.is_some();
    let restore = (saving::restore_roster.pipe(saving::restore_state).pipe(report))
        .run_if(|simulation: Res<BodySimulation>| simulation.to_restore.is_some());
    let follow = (
        (riders::remove_colliders, ApplyDeferred).chain().run_if(any_with_component::<SimBody>),
        restore,
        follow::follow_bodies,
        joints::follow_joints,
    )
        .chain_ignore_deferred();
    let end = (
        readback::show.pipe(report),
        touches::close.pipe(report),
        readback::answer_sets.pipe(report),
        rays::cast.pipe(report).run_if(any_with_component::<SimRay>),
        saving::save.pipe(report).run_if(|simulation: Res<BodySimulation>| simulation.wants_saving),
    );
    let straighten = (coupling::straighten_paths.pipe(report).run_if(has_bodies))
        .after_ignore_deferred(Turn(Stage::Step, Domain::Cloth))
        .before_ignore_deferred(Turn(Stage::Step, Domain::Matter));
    let note = coupling::note_velocities.pipe(report).before_ignore_deferred(turn(Stage::Step));
    let show_to_fills = (coupling::show_to_fills.pipe(report))
        .run_if(any_with_component::<crate::MatterFill>)
        .after_ignore_deferred(turn(Stage::Begin))
        .before_ignore_deferred(Turn(Stage::Begin, Domain::Cloth));
    let is_restored = |simulation: Res<BodySimulation>| simulation.to_restore.is_none();
    app.configure_sets(ClPostUpdate, crate::schedule::Steps.run_if(is_restored));
    app.init_resource::<BodySettings>()
        .init_resource::<BodySimulation>()
        .init_resource::<simulation::Program>()
        .init_resource::<readback::Lone>()
        .init_resource::<touches::Touches>()
        .add_observer(simulation::start_again_if_reset)
        .add_observer(joints::forget)
        .add_observer(joints::switch::<Add>)
        .add_observer(joints::switch::<Remove>)
        .add_observer(load_program::<SimBody>)
        .add_observer(load_program::<SimRay>)
        .add_observer(follow::forget::<Remove, SimBody>)
        .add_observer(follow::forget::<Add, BodySet>)
        .add_observer(follow::forget::<Discard, BodySet>)
        .add_observer(follow::redesign::<Add, (BodyContacts, Disabled)>)
        .add_observer(follow::redesign::<Remove, (BodyContacts, Disabled)>)
        .add_systems(Last, set::drop_requests.run_if(opencl_unavailable))
        .add_systems(
            ClPostUpdate,
            (
                (simulation::load.run_if(has_errand), follow.run_if(is_ready))
                    .chain_ignore_deferred()
                    .in_set(turn(Stage::Follow)),
                edits::begin_frame.pipe(report).run_if(is_ready).in_set(turn(Stage::Begin)),
                show_to_fills,
                end.chain_ignore_deferred().run_if(is_ready).in_set(turn(Stage::End)),
            ),
        )
        .add_systems(
            PhysicsStep,
            (
                step::step.pipe(report).run_if(has_bodies).in_set(turn(Stage::Step)),
                note,
                straighten,
            ),
        );
}

fn load_program<C: Component>(
    _: On<Add, C>,
    program: Res<simulation::Program>,
    mut commands: Commands,
) {
    if !program.is_loaded() {
        commands.run_system_cached(simulation::load);
    }
}

fn has_errand(
    simulation: Res<BodySimulation>,
    entities: Query<(), Or<(With<BodySet>, With<SimJoint>)>>,
) -> bool {
    simulation.wants_saving || simulation.to_restore.is_some() || !entities.is_empty()
}

fn is_ready(program: Res<simulation::Program>, queue: Res<ClQueue>) -> bool {
    program.is_built(&queue)
}
