//! Whether each simulation still works, beside whatever else is in the scene.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use super::{game::*, player::Player};
use crate::support::*;

/// Where each entity was last reported.
#[derive(Component, Default)]
struct Seen(Option<Vec3>);

pub fn plugin(app: &mut App) {
    watch(app, |data: &ParticleData| Some((data.entity, data.particles.first()?.position)));
    watch(app, |data: &MatterData| Some((data.entity, data.particles.first()?.position)));
    watch(app, |data: &ClothData| Some((data.entity, *data.positions.first()?)));
    watch(app, |data: &NBodyData| Some((data.entity, data.state.get(0)?.position)));
}

fn watch<E: Event>(app: &mut App, place: fn(&E) -> Option<(Entity, Vec3)>) {
    app.add_observer(move |event: On<E>, mut seen: Query<&mut Seen>| {
        if let Some((entity, place)) = place(&event) {
            seen.get_mut(entity).into_iter().for_each(|mut seen| seen.0 = Some(place));
        }
    });
}

/// Stops the player, and throws one thing of each simulation through empty space.
#[track_caller]
pub fn assert_simulations_run(app: &mut App) {
    const STEPS: u32 = 15;
    Player::stop(app.world_mut());
    if *app.world().resource::<ClStatus>() != ClStatus::Available {
        reopen(app);
    }
    let effect = ParticleEffect { field_layers: SimLayers::NONE, ..crate::lab::still() };
    let effect = app.world_mut().add_asset(effect);
    app.settle().unwrap();
    // Snapshots and results that were on their way arrive.
    app.steps(4);
    let earlier = app.take_errors();

    let world = app.world_mut();
    world.resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    world.resource_mut::<MatterSettings>().capacity += 1;
    let start = |nth: usize| vec3(3.0 * nth as f32, 50.0, 0.0);
    let apart = |nth| (Seen::default(), SimLayers::NONE, Transform::from_translation(start(nth)));
    let (mut emitter, mut matter, mut cloth) =
        (EmitterControl::default(), Matter::default(), ClothControl::default());
    emitter.emit(Emit { velocity: Vec3::Y, ..Emit::at(start(0), 1) });
    matter.add(start(1), Vec3::Y);
    cloth.add_velocity(Vec3::Y);
    let rope = (Rope::new([Vec3::ZERO, Vec3::X], 0.2), crate::loom::in_vacuum());
    let entities = [
        world.spawn((apart(0), ParticleEmitter(effect), emitter)).id(),
        world.spawn((apart(1), Fluid::water(), matter)).id(),
        world.spawn((apart(2), rope, cloth)).id(),
        world
            .spawn((apart(3), NBody::new(default(), [PointMass::new(start(3), Vec3::Y, 1.0)])))
            .id(),
        world.spawn((apart(4), crate::yard::ball(0.5), BodyControl::moving_at(Vec3::Y))).id(),
    ];
    app.steps(STEPS as usize - 1);
    app.component::<EmitterControl>(entities[0]).read_back();
    app.component::<Matter>(entities[1]).read_back();
    app.component::<ClothControl>(entities[2]).read_back();
    app.component::<NBody>(entities[3]).read_back();
    app.step();
    app.component::<Seen>(entities[4]).0 = Some(app.component::<BodyState>(entities[4]).position);

    let names = ["a particle", "a drop", "a rope", "a point mass", "a ball"];
    for (nth, (entity, name)) in entities.into_iter().zip(names).enumerate() {
        let expected = start(nth) + Vec3::Y * (STEPS * FRAME).as_secs_f32();
        let seen = app.component::<Seen>(entity).0;
        assert!(
            seen.is_some_and(|seen| seen.distance(expected) < 0.06),
            "{name} is at {seen:?}, not {expected}, after {earlier:?} and then {:?}",
            app.take_errors()
        );
        app.world_mut().despawn(entity);
    }
    assert_no_fault(app);
    app.world_mut().resource_mut::<MatterSettings>().capacity -= 1;
    app.insert_resource(SimGravity::default());
}
