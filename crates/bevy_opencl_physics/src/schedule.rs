//! The order of the simulations. They take each fixed step in turn, so that they can push each other.

use bevy::{
    ecs::schedule::{ScheduleLabel, SingleThreadedExecutor},
    prelude::*,
};
use bevy_opencl_ecs::{ClErrorKind, ClPostUpdate, ClQueue, ClSystems};
use bevy_opencl_world::{FixedStepCollisions, SimClock, SimWorld};

/// One fixed step. In it, [`SimWorld::add_step_to`] gives the colliders over phases 0 to 1.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PhysicsStep;

/// A simulation's systems in one stage.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Turn(pub Stage, pub Domain);

/// All but `Step` are in `ClPostUpdate`, once a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// Follows entities, ahead of the colliders, which are gathered only if there are any by then.
    Follow,
    Begin,
    /// In [`PhysicsStep`].
    Step,
    End,
    Draw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Domain {
    Bodies,
    Cloth,
    Matter,
    NBody,
}

/// Where the physics reads its entities, in `ClPostUpdate` ahead of `ClSystems::Prepare`. What
/// makes such entities in that schedule goes before it.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FollowPhysicsEntities;

/// The frame's steps. None is taken while a simulation waits to be restored, or the others would
/// run ahead of it.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Steps;

/// How many of this frame's steps came before the one in hand.
#[derive(Resource, Default)]
pub(crate) struct NthStep(pub u32);

pub(crate) fn plugin(app: &mut App) {
    let turns = |stage| {
        let turn = |domain| Turn(stage, domain);
        (turn(Domain::Bodies), turn(Domain::Cloth), turn(Domain::Matter), turn(Domain::NBody))
            .chain_ignore_deferred()
    };
    let frame = (turns(Stage::Begin), turns(Stage::End)).chain_ignore_deferred();
    let steps = (take_steps.run_if(any_with_component::<FixedStepCollisions>))
        .after_ignore_deferred(Turn(Stage::Begin, Domain::NBody))
        .before_ignore_deferred(Turn(Stage::End, Domain::Bodies));
    app.init_resource::<NthStep>()
        .edit_schedule(PhysicsStep, |schedule| {
            schedule.set_executor(SingleThreadedExecutor::new()).configure_sets(turns(Stage::Step));
        })
        .configure_sets(
            ClPostUpdate,
            turns(Stage::Follow).in_set(FollowPhysicsEntities).before(ClSystems::Prepare),
        )
        .configure_sets(ClPostUpdate, frame.in_set(ClSystems::Physics))
        .configure_sets(ClPostUpdate, turns(Stage::Draw).in_set(ClSystems::Handoff))
        .add_systems(ClPostUpdate, steps.in_set(Steps).in_set(ClSystems::Physics));
}

fn take_steps(world: &mut World) -> Result {
    let due = world.resource::<SimClock>().steps_due();
    for nth in 0..due {
        world.resource_mut::<NthStep>().0 = nth;
        world.resource_scope(|world, mut colliders: Mut<SimWorld>| {
            colliders.open_step(&mut world.resource_mut(), nth, due)
        })?;
        world.run_schedule(PhysicsStep);
    }
    Ok(())
}

/// Pipe a system into it.
pub(crate) fn report(In(outcome): In<Result<(), ClErrorKind>>, mut queue: ResMut<ClQueue>) {
    if let Err(error) = outcome {
        queue.report(None, error);
    }
}
