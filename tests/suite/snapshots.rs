//! Repeatability and snapshots of fluids and grains.

use bevy::{ecs::entity_disabling::Disabled, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{
    physics::{MatterParticle, SnapshotError},
    prelude::*,
};
use harness::{FRAME, MatterLab, Stepping};

use crate::{basin::*, support::*};

const NAMES: [&str; 3] = ["sand", "water", "crème brûlée"];

fn basin() -> App {
    let mut app = matter_app(0.05);
    app.tank(Vec3::ZERO, vec3(1.0, 1.0, 0.4));
    app.spawn((ForceField::KillInside(KillRegion::Sphere { center: Vec3::X, radius: 0.25 }),));
    app
}

/// With friction, tension, vorticity, a nozzle and a drain.
fn spawn_mixture(app: &mut App) {
    let [sand, water, cream] = NAMES.map(Name::new);
    app.fill_box((Grains::sand(), sand), Vec3::ZERO, vec3(0.3, 0.7, 0.4));
    let lively = Fluid { vorticity: 0.5, surface_tension: 30.0, ..Fluid::water() };
    app.fill_box((lively, water), Vec3::X * 0.4, vec3(0.3, 0.6, 0.4));
    let nozzle = MatterNozzle { radius: 0.1, speed: 1.1 };
    app.spawn((Fluid::oil(), cream, nozzle, Transform::from_xyz(0.5, 0.9, 0.2)));
}

/// With time stopped.
fn state(app: &mut App) -> Vec<Vec<MatterParticle>> {
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    let mut named = app.world_mut().query::<(Entity, &Name)>();
    let mut of = |name: &str| {
        let entity = named.iter(app.world()).find(|(_, own)| own.as_str() == name).unwrap().0;
        after(app, 1, entity)
    };
    let all = NAMES.map(&mut of).into();
    app.world_mut().resource_mut::<Time<Virtual>>().unpause();
    all
}

fn save(app: &mut App) -> MatterSnapshot {
    let saved = app.inbox::<MatterSaved>();
    simulation(app).save();
    app.step();
    saved.take().remove(0).0
}

#[test]
fn two_runs_give_the_same_bits_whatever_their_frames() {
    let [first, second, hurried] = [1, 1, 4].map(|steps_in_frame| {
        let mut app = basin();
        spawn_mixture(&mut app);
        app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME * steps_in_frame));
        app.steps(60 / steps_in_frame as usize);
        state(&mut app)
    });
    first.iter().for_each(|particles| assert_below(50.0, particles.len() as f32));
    assert!(first == second && first == hurried);
}

#[test]
fn a_snapshot_continues_bit_for_bit_in_the_same_app_or_a_new_one() {
    let mut app = basin();
    spawn_mixture(&mut app);
    app.steps(30);
    let snapshot = MatterSnapshot::from_bytes(&save(&mut app).to_bytes()).unwrap();
    app.steps(40);
    let expected = state(&mut app);

    let mut reloaded = basin();
    settings(&mut reloaded).spacing = Some(0.2);
    spawn_mixture(&mut reloaded);
    for app in [&mut app, &mut reloaded] {
        simulation(app).restore(snapshot.clone());
        app.steps(40);
        assert!(state(app) == expected);
    }
}

#[test]
fn a_snapshot_that_spawns_its_entities_meets_a_moving_collider_from_the_first_step() {
    let pose = |frame: u32| Transform::from_xyz(0.8 - 0.01 * frame as f32, 0.0, 0.0);
    let start = |frame| {
        let mut app = basin();
        let paddle = app.spawn(SimCollider::from(InfinitePlane3d::new(Vec3::NEG_X)));
        app.steps(1);
        app.component::<ColliderMotion>(paddle).teleported_to(pose(frame));
        (app, paddle)
    };
    let push = |(app, paddle): &mut (App, Entity), frames: std::ops::RangeInclusive<u32>| {
        for frame in frames {
            *app.component(*paddle) = pose(frame);
            app.steps(1);
        }
        let water = app.world_mut().query_filtered::<Entity, With<Fluid>>().single(app.world());
        after(app, 1, water.unwrap())
    };
    let mut first = start(0);
    first.0.fill_box(Fluid::water(), Vec3::ZERO, vec3(0.7, 0.3, 0.4));
    push(&mut first, 1..=20);
    let (snapshot, mut second) = (save(&mut first.0), start(20));
    simulation(&mut second.0).restore(snapshot);
    assert!(push(&mut first, 21..=30) == push(&mut second, 21..=30));
}

#[test]
fn a_disabled_material_is_saved_by_name_and_restored_in_place() {
    let mut app = weightless_app(0.05);
    let drop = scatter(&mut app, (Fluid::water(), Name::new("drop")), [[Vec3::ZERO, Vec3::X]]);
    let moved_on = after(&mut app, 1, drop)[0].position.x + 1.0 / 60.0;
    app.world_mut().entity_mut(drop).insert(Disabled);
    let snapshot = save(&mut app);
    simulation(&mut app).restore(snapshot);
    app.steps(1);
    app.world_mut().entity_mut(drop).remove::<Disabled>();
    assert_near(after(&mut app, 1, drop)[0].position.x, moved_on, 1e-3);
    assert_eq!(app.world_mut().query::<&Fluid>().iter(app.world()).count(), 1);
}

#[test]
fn a_damaged_or_foreign_snapshot_is_an_error() {
    let mut app = basin();
    spawn_mixture(&mut app);
    let bytes = save(&mut app).to_bytes();
    let error = |bytes: &[u8]| MatterSnapshot::from_bytes(bytes).unwrap_err();
    assert_eq!(error(b""), SnapshotError::Foreign);
    assert_eq!(error(b"\x89PNG\r\n and so on, for some way"), SnapshotError::Foreign);
    assert_eq!(
        error(&[&bytes[..16], &[9, 0, 0, 0], &bytes[20..]].concat()),
        SnapshotError::Version(9)
    );
    let mut rng = fastrand::Rng::with_seed(5);
    for at in (20..80).chain((0..40).map(|_| rng.usize(20..bytes.len()))) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 4;
        assert!(matches!(error(&flipped), SnapshotError::Damaged(_)));
        assert!(matches!(error(&bytes[..at]), SnapshotError::Damaged(_)));
    }
}

/// Every later release must open this file.
#[test]
fn a_stored_snapshot_of_format_1_opens_and_spawns_its_entities() {
    let mut app = weightless_app(0.1);
    let snapshot = MatterSnapshot::from_bytes(include_bytes!("format_1.matter")).unwrap();
    simulation(&mut app).restore(snapshot);
    app.steps(1);
    let mut fluids = app.world_mut().query::<(Entity, &Name, &Fluid)>();
    let (drop, name, fluid) = fluids.single(app.world()).unwrap();
    assert_eq!((name.as_str(), fluid.density), ("drop", 1420.0));
    let [particle] = after(&mut app, 58, drop)[..] else { panic!("it had one particle") };
    assert!(particle.position.abs_diff_eq(vec3(2.0, 2.0, 3.0), 1e-3), "{particle:?}");
    let mut grains = app.world_mut().query_filtered::<&Matter, With<Grains>>();
    assert_eq!(grains.single(app.world()).unwrap().count(), 1);
    assert_eq!(simulation(&mut app).spacing(), Some(0.05));
}
