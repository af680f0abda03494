//! Rigid bodies in bulk, their repeatability and their snapshots.

use std::time::Duration;

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{physics::SnapshotError, prelude::*};
use harness::{FRAME, MatterLab, Stepping};

use crate::{basin::assert_below, support::*, yard::*};

/// Tumbled and of mixed sizes, in a column over the origin.
fn rubble(count: u32, seed: u64) -> BodySet {
    let mut random = fastrand::Rng::with_seed(seed);
    BodySet::from_iter((0..count).map(|nth| {
        let [x, y, z, size] = [(); 4].map(|()| random.f32());
        let cell = uvec3(nth % 3, nth / 9, nth / 3 % 3).as_vec3();
        Transform::from_translation(cell * 1.5 + vec3(-1.5, 1.0, -1.5))
            .with_rotation(Quat::from_euler(EulerRot::XYZ, 6.0 * x, 6.0 * y, 6.0 * z))
            .with_scale(Vec3::splat(0.3 + 0.5 * size))
    }))
}

fn hills() -> SimCollider {
    let height =
        |nth: i32| 0.1 * ((nth % 17) as f32).sin() + 0.1 * ((nth / 17) as f32 * 0.7).cos() - 0.2;
    Heightfield::new(Vec2::splat(8.0), 17, Vec::from_iter((0..17 * 17).map(height))).unwrap().into()
}

#[test]
fn mixed_rubble_settles_on_hills_with_no_overlap_to_speak_of() {
    let mut app = body_app();
    app.tank(vec3(-3.0, -5.0, -3.0), Vec3::splat(6.0));
    app.spawn(hills());
    let sets = Vec::from_iter(shapes().into_iter().zip(0..).map(|((_, shape), nth)| {
        let body = SimBody { angular_damping: 1.0, ..SimBody::new(shape) };
        app.spawn((body, rubble(18, nth), at(0.0, 3.0 * nth as f32, 0.0)))
    }));
    app.steps(60);
    // How long the last ball rolls differs from device to device.
    for _ in 0..2400 {
        if app.bodies().awake() > 0 {
            app.step();
        }
    }
    let members =
        Vec::from_iter(sets.iter().flat_map(|set| app.members(*set)).map(|(_, state)| state));
    assert_eq!((members.len(), app.take_errors()), (108, vec![]));
    for (nth, state) in members.iter().enumerate() {
        assert!(state.is_asleep && (-0.3..2.0).contains(&state.position.y), "{nth}: {state:?}");
    }
    let scales = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        Vec::from_iter((0..18).map(|_| 0.3 + 0.5 * [(); 4].map(|()| random.f32())[3]))
    };
    // Each solid but the compound holds a ball as wide as its scale.
    let balls = Vec::from_iter(members.iter().zip((0..5).flat_map(scales)));
    for (nth, (a, first)) in balls.iter().enumerate() {
        for (b, second) in &balls[..nth] {
            assert_below((first + second) / 2.0 - a.position.distance(b.position), 0.005);
        }
    }
}

#[test]
fn five_thousand_at_one_point_part_at_a_bounded_speed_and_the_overflow_is_reported() {
    let mut app = space_app();
    let set = app.spawn((ball(0.5), BodySet::from_iter([Transform::IDENTITY; 5000])));
    app.world_mut().resource_mut::<BodySettings>().substeps = Some(4);
    app.steps(3);
    assert!(app.bodies().missed_pairs() > 0);
    app.steps(40);
    let members = app.members(set);
    let errors = app.take_errors();
    assert!(
        !errors.is_empty() && errors.iter().all(|it| it.to_string().contains("missed_pairs")),
        "{errors:?}"
    );
    members.iter().for_each(|(_, state)| assert_below(state.velocity.length(), 10.0));
    let mean = members.iter().map(|(_, state)| state.position.length()).sum::<f32>() / 5000.0;
    assert!(mean > 0.2, "{mean}");
}

#[test]
fn room_for_contacts_grows_until_none_is_missed() {
    let mut app = space_app();
    // Slanted rods lie side by side, each within the bounds of many.
    let slant = Quat::from_rotation_arc(Vec3::Y, vec3(1.0, 1.0, 0.0).normalize());
    let rods = (0..200).map(|nth| at(0.1 * nth as f32, 0.0, 0.0).with_rotation(slant));
    app.spawn((SimBody::new(Capsule3d::new(0.02, 9.0)), BodySet::from_iter(rods)));
    app.steps(2);
    app.expect_error(&["more contacts than room"]);
    app.steps(20);
    assert!(app.bodies().pairs() > 10_000 && app.bodies().missed_pairs() == 0);
}

#[test]
fn members_are_removed_and_ordered_by_id_whenever_that_was_read() {
    let mut app = space_app();
    let set =
        app.spawn((cube(), BodySet::from_iter((0..10).map(|nth| at(2.0 * nth as f32, 0.0, 0.0)))));
    let old = Vec::from_iter(app.members(set).iter().map(|(id, _)| *id).filter(|id| id % 2 == 1));
    app.component::<BodySet>(set).remove([1, 3]);
    app.step();
    let added = [20.0, 22.0].map(|x| app.component::<BodySet>(set).add(at(x, 0.0, 0.0)));
    app.component::<BodySet>(set).add(at(f32::NAN, 0.0, 0.0));
    app.step();
    app.expect_error(&["member 12", "Transform"]);
    app.component::<BodySet>(set).remove(old);
    app.component::<BodySet>(set).control(1).set_velocity(Vec3::X);
    app.component::<BodySet>(set).control(added[0]).apply_impulse(Vec3::Y * 6000.0);
    let members = app.members(set);
    assert_eq!(Vec::from_iter(members.iter().map(|(id, _)| *id)), [0, 2, 4, 6, 8, 10, 11]);
    for (id, state) in members {
        assert_at(
            state.position,
            vec3(2.0 * id as f32, if id == 10 { 0.1 } else { 0.0 }, 0.0),
            1e-5,
        );
    }
    app.spawn(ForceField::KillInside(KillRegion::Sphere { center: Vec3::ZERO, radius: 5.0 }));
    app.steps(15);
    assert_eq!(app.component::<BodySet>(set).count(), 5);
    app.component::<BodySet>(set).clear();
    assert_eq!(app.members(set), []);
}

#[test]
fn orders_to_a_sets_entity_reach_the_members_that_have_none() {
    let mut app = space_app();
    let members = BodySet::from_iter([at(0.0, 0.0, 0.0), at(0.0, 5.0, 0.0)]);
    let set = app.spawn((ball(0.5).with_mass(2.0), members, BodyControl::moving_at(Vec3::X)));
    let velocities =
        |app: &mut App| Vec::from_iter(app.members(set).iter().map(|(_, it)| it.velocity.round()));
    assert_eq!(velocities(&mut app), [Vec3::X; 2]);
    app.control(set).apply_impulse(Vec3::X * 4.0);
    app.component::<BodySet>(set).control(1).set_velocity(Vec3::Z);
    assert_eq!(velocities(&mut app), [Vec3::X * 3.0, Vec3::Z]);
    app.control(set).teleport(Vec3::ONE, Quat::IDENTITY);
    app.step();
    app.expect_error(&["teleport", "BodySet::control"]);
}

#[test]
fn memory_returns_when_the_bodies_have_gone() {
    let mut app = floored_app();
    let mut cycle = |count| {
        let set = app.spawn((SimBody::new(cube_hull()), rubble(count, 1), BodyContacts::default()));
        let body = app.spawn((cube(), at(9.0, 0.5, 0.0)));
        app.spawn((SimJoint::ball(body, None, Vec3::X * 9.0), ChildOf(body)));
        app.steps(3);
        let used = app.world().resource::<ClContext>().memory_in_use();
        [set, body].into_iter().for_each(|entity| _ = app.world_mut().despawn(entity));
        app.steps(3);
        used
    };
    let most = cycle(2000);
    (0..20).for_each(|_| _ = cycle(20));
    app.step_until(|app| app.world().resource::<ClContext>().memory_in_use() < most / 20);
    assert_eq!(app.take_errors(), []);
}

/// Rubble, and a weight whose joint it breaks. `extras` shift every id.
fn scene(extras: usize) -> (App, [Entity; 3]) {
    let mut app = floored_app();
    (0..extras).for_each(|_| _ = app.spawn(()));
    app.spawn(hills());
    let set = app.spawn((SimBody::new(cube_hull()), rubble(18, 7), Name::new("rubble")));
    let weight = app.spawn((cube().with_mass(50.0), at(0.3, 6.0, 0.0), BodyContacts::default()));
    app.spawn((ball(0.4), at(0.0, 11.0, 0.1)));
    let joint =
        app.spawn(SimJoint::hinge(weight, None, vec3(0.0, 6.5, 0.0), Vec3::Z).breaking_at(3000.0));
    (app, [set, weight, joint])
}

fn outcome(
    app: &mut App,
    [set, weight, joint]: [Entity; 3],
) -> (Vec<(u32, BodyState)>, BodyState, bool) {
    let members = app.members(set);
    assert_eq!(app.take_errors(), []);
    (members, app.state(weight), app.world().entity(joint).contains::<SimJointBroken>())
}

#[test]
fn the_same_steps_give_the_same_bits_at_any_frame_rate() {
    let run = |frame: Duration, frames| {
        let (mut app, entities) = scene(frames);
        app.insert_resource(TimeUpdateStrategy::ManualDuration(frame));
        app.steps(frames - 1);
        outcome(&mut app, entities)
    };
    assert_eq!(run(FRAME, 300), run(FRAME * 3, 100));
}

#[test]
fn a_snapshot_goes_on_bit_for_bit_here_and_in_another_app() {
    let (mut app, entities) = scene(0);
    app.steps(39);
    let snapshot = app.saved();
    assert!(!app.world().entity(entities[2]).contains::<SimJointBroken>());
    app.steps(60);
    let expected = outcome(&mut app, entities);
    assert!(expected.2);

    app.component::<BodySet>(entities[0]).remove([3]);
    app.step();
    app.bodies().restore(snapshot.clone());
    app.step();
    assert!(!app.world().entity(entities[2]).contains::<SimJointBroken>());
    app.steps(59);
    assert_eq!(outcome(&mut app, entities), expected);

    let (mut app, entities) = scene(5);
    app.bodies().restore(BodySnapshot::from_bytes(&snapshot.to_bytes()).unwrap());
    app.steps(60);
    assert_eq!(outcome(&mut app, entities), expected);

    app.world_mut().despawn(entities[0]);
    let newcomer = app.spawn((cube(), at(20.0, 3.0, 0.0), Name::new("newcomer")));
    app.bodies().restore(snapshot);
    app.steps(90);
    app.expect_error(&["BodySnapshot", "rubble"]);
    assert_at(app.state(newcomer).position, vec3(20.0, 0.5, 0.0), 0.003);
}

#[test]
fn a_stored_snapshot_of_format_1_opens_and_a_damaged_one_does_not() {
    let mut app = floored_app();
    let set = app.spawn((cube(), BodySet::default(), Name::new("stack")));
    let bob = app.spawn(ball(0.2));
    app.spawn(SimJoint::ball(bob, None, Vec3::ZERO));
    app.component::<SimLayers>(bob).0 = 2;
    // Two cubes rest at x = 5, and a pendulum of a metre has swung from the level for ten steps.
    let bytes = include_bytes!("format_1.bodies");
    app.bodies().restore(BodySnapshot::from_bytes(bytes).unwrap());
    for ((_, state), y) in app.members(set).iter().zip([0.5, 1.5]) {
        assert_at(state.position, vec3(5.0, y, 0.0), 0.001);
    }
    assert_eq!(app.component::<BodySet>(set).count(), 2);
    let angle = G / 1.016 * (11.0_f32 / 60.0).powi(2) / 2.0;
    assert_at(app.state(bob).position, Vec2::from_angle(-angle).extend(0.0), 0.003);
    assert_eq!(app.take_errors(), []);

    let error = |bytes: &[u8]| BodySnapshot::from_bytes(bytes).unwrap_err();
    assert_eq!(error(include_bytes!("format_1.matter")), SnapshotError::Foreign);
    assert!(matches!(error(&bytes[..bytes.len() - 1]), SnapshotError::Damaged(_)));
}

/// Small enough for a simulator of OpenCL, which finds races and stray accesses.
#[test]
fn every_body_kernel_is_launched() {
    let mut app = floored_app();
    app.world_mut().resource_mut::<BodySettings>().substeps = Some(3);
    app.spawn((hills(), at(0.0, 0.1, 0.0)));
    let falling = || BodyControl::moving_at(Vec3::NEG_Y * 3.0);
    let bodies = Vec::from_iter(shapes().into_iter().zip(0..).map(|((_, shape), nth)| {
        let place = at(0.99 * (nth % 3) as f32, 0.5 + (nth / 3) as f32, 0.0);
        app.spawn((SimBody::new(shape), place, falling(), BodyContacts::default()))
    }));
    app.spawn((cube(), BodySet::from_iter((0..14).map(|nth| at(nth as f32, 0.5, 9.0)))));
    app.spawn(
        SimJoint::hinge(bodies[3], bodies[4], vec3(0.5, 1.6, 0.0), Vec3::Z).with_twist(0.0, 0.1),
    );
    let ray = app.spawn((SimRay::new(9.0), at(0.99, 0.6, 5.0)));
    app.after(bodies[0], 2);
    assert_eq!(app.component::<SimRayResult>(ray).unwrap().entity, bodies[1]);
    assert!(bodies[..3].iter().all(|body| !app.component::<BodyContacts>(*body).is_empty()));
}

#[test]
fn a_snapshot_is_whole_when_bodies_have_gone_since_the_last_step() {
    let mut app = floored_app();
    let row = |y, gap: f32| BodySet::from_iter((0..9).map(|nth| at(nth as f32 * gap, y, 9.0 * y)));
    let small = app.spawn((SimBody::new(Cuboid::from_length(0.2)), row(0.1, 0.202)));
    let large = app.spawn((SimBody::new(Cuboid::from_length(4.0)), row(2.0, 4.04)));
    app.steps(3);
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
    app.component::<BodySet>(large).clear();
    let snapshot = BodySnapshot::from_bytes(&app.saved().to_bytes()).unwrap();
    app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
    let expected = app.members(small);
    app.bodies().restore(snapshot);
    assert_eq!(app.members(small), expected);
}

#[test]
fn a_set_that_is_replaced_or_cleared_ends_its_contacts_and_has_only_its_new_members() {
    let mut app = floored_app();
    let (ended, two) = (
        app.inbox::<BodyContactEnded>(),
        BodySet::from_iter([at(0.0, 0.5, 0.0), at(2.0, 0.5, 0.0)]),
    );
    let set = app.spawn((cube(), two.clone(), BodyContacts::default()));
    app.steps(3);
    *app.component::<BodySet>(set) = two;
    assert_eq!(Vec::from_iter(app.members(set).iter().map(|(id, _)| *id)), [0, 1]);
    app.component::<BodySet>(set).clear();
    app.steps(2);
    assert_eq!((ended.take().len(), app.component::<BodyContacts>(set).len()), (2, 0));
}

#[test]
fn a_set_that_the_device_cannot_hold_is_refused_and_the_rest_runs_on() {
    let mut app = floored_app();
    let body = app.spawn((cube(), at(0.0, 1.0, 0.0)));
    let largest = app.world().resource::<ClContext>().device().unwrap().max_buffer_size();
    let parts = (0..1000).map(|nth| (Sphere::new(0.5), at(nth as f32, 0.0, 0.0)));
    let members = (largest / 1_500_000).min(8001) as usize;
    let set = app.spawn((
        SimBody::new(BodyShape::compound(parts)),
        BodySet::from_iter(vec![at(0.0, 9.0, 0.0); members]),
    ));
    app.steps(40);
    assert_eq!(app.expect_error(&[]).entity, Some(set));
    assert_at(app.state(body).position, Vec3::Y * 0.5, 0.003);
}
