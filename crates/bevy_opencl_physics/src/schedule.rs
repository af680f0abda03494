//! The order of the simulations. They take each fixed step in turn, so that they can push each other.

use bevy::{
    ecs::schedule::{ScheduleLabel, SingleThreadedExecutor},
    prelude::*,
};
use bevy_opencl_ecs::{ClErrorKind, ClPostUpdate, ClQueue, ClSystems};
use bevy_opencl_world::{FixedStepCollisions, SimClock, SimWorld};

use crate::{
    BodySet, BodySimulation, ClothSimulation, ColliderLoad, GuestBody, MatterProbe,
    MatterSimulation, NBody, SimJoint, SimRay,
};

/// They are schedules because Bevy asks every run condition of a schedule, even in a set that is
/// off, which a game with no physics would pay for.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// Follows entities, ahead of the colliders, which are gathered only if there are any by then.
    Follow,
    Begin,
    /// One fixed step. In it, [`SimWorld::add_step_to`] gives the colliders over phases 0 to 1.
    Step,
    End,
    Draw,
}

/// A simulation's systems in a stage.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// How many of this frame's steps came before the one in hand.
#[derive(Resource, Default)]
pub(crate) struct NthStep(pub u32);

/// It is there from the first frame that has any physics.
#[derive(Resource)]
struct InUse {
    was_held: bool,
}

pub(crate) fn plugin(app: &mut App) {
    use Domain::*;
    for stage in [Stage::Follow, Stage::Begin, Stage::Step, Stage::End, Stage::Draw] {
        app.edit_schedule(stage, |schedule| {
            let turns = (Bodies, Cloth, Matter, NBody).chain_ignore_deferred();
            schedule.set_executor(SingleThreadedExecutor::new()).configure_sets(turns);
        });
    }
    app.init_resource::<NthStep>().add_systems(
        ClPostUpdate,
        (
            follow.in_set(FollowPhysicsEntities).before(ClSystems::Prepare),
            simulate.in_set(ClSystems::Physics),
            draw.after(ClSystems::Readback).before(ClSystems::Handoff),
        ),
    );
}

/// A run condition: true if, in the latest frame, no simulation could step because a snapshot had
/// yet to take effect.
pub fn physics_was_held(world: &World) -> bool {
    world.get_resource::<InUse>().is_some_and(|physics| physics.was_held)
}

fn is_restoring(world: &World) -> bool {
    world.resource::<BodySimulation>().is_restoring()
        || world.resource::<ClothSimulation>().is_restoring()
        || world.resource::<MatterSimulation>().is_restoring()
}

type AnyPhysics = Or<(
    With<FixedStepCollisions>,
    Or<(With<BodySet>, With<SimJoint>, With<SimRay>)>,
    Or<(With<MatterProbe>, With<ColliderLoad>, With<GuestBody>)>,
    With<NBody>,
)>;

fn follow(world: &mut World, entities: &mut QueryState<(), AnyPhysics>) {
    if !world.contains_resource::<InUse>() {
        let has_errand = world.resource::<BodySimulation>().has_errand()
            || world.resource::<ClothSimulation>().has_errand()
            || world.resource::<MatterSimulation>().has_errand();
        if !has_errand && entities.query(world).is_empty() {
            return;
        }
        world.insert_resource(InUse { was_held: false });
    }
    world.run_schedule(Stage::Follow);
}

fn simulate(world: &mut World, stepped: &mut QueryState<(), With<FixedStepCollisions>>) -> Result {
    if !world.contains_resource::<InUse>() {
        return Ok(());
    }
    world.run_schedule(Stage::Begin);
    // Or the others would run ahead of it.
    let is_held = is_restoring(world);
    world.resource_mut::<InUse>().was_held = is_held;
    let may_step = !(is_held || stepped.query(world).is_empty());
    let outcome = if may_step { take_steps(world) } else { Ok(()) };
    world.run_schedule(Stage::End);
    outcome
}

fn take_steps(world: &mut World) -> Result {
    let due = world.resource::<SimClock>().steps_due();
    for nth in 0..due {
        world.resource_mut::<NthStep>().0 = nth;
        world.resource_scope(|world, mut colliders: Mut<SimWorld>| {
            colliders.open_step(&mut world.resource_mut(), nth, due)
        })?;
        world.run_schedule(Stage::Step);
    }
    Ok(())
}

fn draw(world: &mut World) {
    if world.contains_resource::<InUse>() {
        world.run_schedule(Stage::Draw);
    }
}

/// Pipe a system into it.
pub(crate) fn report(In(outcome): In<Result<(), ClErrorKind>>, mut queue: ResMut<ClQueue>) {
    if let Err(error) = outcome {
        queue.report(None, error);
    }
}
