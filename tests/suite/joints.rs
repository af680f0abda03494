//! Joints between rigid bodies.

use std::f32::consts::{PI, TAU};

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_opencl::prelude::*;

use crate::{
    basin::{assert_below, assert_near},
    support::*,
    yard::*,
};

/// The mean time between the states' crossings of x = 0 in one direction.
fn period(states: &[BodyState]) -> f32 {
    let pairs = states.windows(2).map(|pair| [pair[0].position.x, pair[1].position.x]).enumerate();
    let crossing = |(frame, [a, b]): (usize, [f32; 2])| {
        (a > 0.0 && b <= 0.0).then(|| frame as f32 + a / (a - b))
    };
    let frames = Vec::from_iter(pairs.filter_map(crossing));
    (frames[frames.len() - 1] - frames[0]) / (frames.len() - 1) as f32 / 60.0
}

#[test]
fn a_pendulum_has_its_period_and_keeps_its_swing() {
    let (angle, length, radius) = (0.3_f32, 1.0, 0.2);
    let bob = length * vec3(angle.sin(), -angle.cos(), 0.0);
    let joints: [(fn(Entity, Vec3) -> SimJoint, f32); 3] = [
        (|body, _| SimJoint::hinge(body, None, Vec3::ZERO, Vec3::Z), 0.4 * radius * radius),
        (|body, _| SimJoint::ball(body, None, Vec3::ZERO), 0.4 * radius * radius),
        (|body, bob| SimJoint::distance(body, None, [bob, Vec3::ZERO]), 0.0),
    ];
    for (joint, own_inertia) in joints {
        let mut app = body_app();
        let body = app.spawn((ball(radius), Transform::from_translation(bob)));
        app.spawn(joint(body, bob));
        let states = app.track(body, 420);
        let small = TAU * ((length * length + own_inertia) / (G * length)).sqrt();
        assert_near(period(&states), small * (1.0 + angle * angle / 16.0), 0.002);
        assert_near(states[300..].iter().map(|it| it.position.x).fold(0.0, f32::max), bob.x, 0.03);
        states.iter().for_each(|it| assert_near(it.position.length(), length, 0.001));
    }
}

fn beam(app: &mut App, x: f32) -> Entity {
    app.spawn((SimBody::new(Cuboid::new(1.0, 0.2, 0.2)).with_mass(10.0), at(x, 0.0, 0.0)))
}

#[test]
fn fixed_joints_hold_a_beam_level() {
    let mut app = body_app();
    let beams = [0.5, 1.5, 2.5].map(|x| beam(&mut app, x));
    app.spawn(SimJoint::fixed(beams[0], None, Vec3::ZERO));
    app.spawn(SimJoint::fixed(beams[1], beams[0], Vec3::X));
    app.spawn(SimJoint::fixed(beams[2], beams[1], Vec3::X * 2.0));
    let end = app.after(beams[2], 180);
    assert_at(end.position, vec3(2.5, 0.0, 0.0), 0.02);
    assert!(end.is_asleep);
}

#[test]
fn a_hinge_within_a_turned_prefab_swings_about_that_ones_axis() {
    let mut app = body_app();
    let place = at(5.0, 3.0, 1.0).with_rotation(Quat::from_rotation_y(1.0));
    let (prefab, arm) = (app.spawn(place), beam(&mut app, 0.5));
    app.world_mut().entity_mut(arm).insert(ChildOf(prefab));
    app.spawn(SimJoint::hinge(arm, None, Vec3::ZERO, Vec3::Z).with_twist(-0.5, 0.5).within(prefab));
    let end = Vec2::from_angle(-0.5).extend(0.0) * 0.5;
    assert_at(app.after(arm, 120).position, place * end, 0.01);
    app.spawn(SimJoint::ball(arm, None, Vec3::ZERO).within(Entity::PLACEHOLDER));
    app.steps(1);
    app.expect_error(&["SimJoint", "within"]);
}

#[test]
fn limits_stop_a_hinge_a_ball_joint_and_a_rope() {
    let mut app = body_app();
    let body = beam(&mut app, 0.5);
    let hinge = app.spawn(SimJoint::hinge(body, None, Vec3::ZERO, Vec3::Z).with_twist(-0.5, 1.0));
    let hanging_at = |angle: f32| 0.5 * Vec2::from_angle(angle).extend(0.0);
    assert_at(app.after(body, 120).position, hanging_at(-0.5), 0.003);
    app.component::<SimJoint>(hinge).twist = [-1.0, 1.0];
    assert_at(app.after(body, 120).position, hanging_at(-1.0), 0.003);
    app.control(body).apply_impulse(Vec3::Z * 20.0);
    app.track(body, 30).iter().for_each(|it| assert_below(it.position.z.abs(), 0.01));

    let mut app = body_app();
    let body = beam(&mut app, 0.5);
    app.spawn(
        SimJoint::ball(body, None, Vec3::ZERO).with_swing(Vec3::X, 0.4).with_twist(-0.2, 0.2),
    );
    assert_at(app.after(body, 120).position, hanging_at(-0.4), 0.003);
    app.control(body).set_spin(hanging_at(-0.4) * 2.0);
    let twists = app.track(body, 40).into_iter().map(|it| (it.rotation * Vec3::Y).z.asin());
    assert_near(twists.fold(0.0, f32::max), 0.2, 0.05);

    let mut app = body_app();
    let body = app.spawn((ball(0.2), at(0.0, -1.0, 0.0)));
    app.spawn(SimJoint::distance(body, None, [Vec3::NEG_Y, Vec3::ZERO]).with_length(0.0, 2.0));
    assert_near(app.after(body, 15).velocity.y, -G / 4.0, 0.001);
    assert_at(app.after(body, 60).position, Vec3::NEG_Y * 2.0, 0.002);
}

#[test]
fn a_joint_breaks_just_past_its_force_or_torque_and_can_be_mended() {
    for (share, breaks) in [(0.9, true), (1.3, false)] {
        let mut app = body_app();
        let bodies = [0.5, 3.5].map(|x| beam(&mut app, x));
        let pulled =
            SimJoint::ball(bodies[0], None, vec3(0.5, 0.1, 0.0)).breaking_at(share * 10.0 * G);
        let mut bent = SimJoint::fixed(bodies[1], None, Vec3::X * 3.0);
        bent.breaking_torque = share * 5.0 * G;
        let joints = [app.spawn(pulled), app.spawn(bent)];
        app.after(bodies[0], 30);
        for (joint, body) in joints.into_iter().zip(bodies) {
            assert_eq!(app.world().entity(joint).contains::<SimJointBroken>(), breaks);
            assert_eq!(app.state(body).position.y < -0.5, breaks);
        }
        let pivot = app.component::<Transform>(bodies[0]).translation;
        app.world_mut().entity_mut(joints[0]).insert(SimJoint::fixed(bodies[0], None, pivot));
        assert_at(app.after(bodies[0], 30).position, pivot, 0.01);
        assert!(!app.world().entity(joints[0]).contains::<SimJointBroken>());
    }
}

#[test]
fn a_light_chain_bears_a_ball_a_thousand_times_as_heavy_as_a_link() {
    let (mut app, mut last) = (body_app(), None);
    let along = vec3(0.8, -0.6, 0.0);
    for nth in 0..=10 {
        let turned = Transform::from_rotation(Quat::from_rotation_arc(Vec3::Y, along));
        let link = SimBody::new(Capsule3d::new(0.08, 0.4)).with_mass(1.0);
        let body = if nth < 10 { link } else { ball(0.25).with_mass(1000.0) };
        let body = app.spawn((body, turned.with_translation(along * (0.5 * nth as f32 + 0.25))));
        app.spawn(SimJoint::ball(body, last.replace(body), along * 0.5 * nth as f32));
    }
    let states = app.track(last.unwrap(), 400);
    states.iter().for_each(|it| assert_near(it.position.length(), 5.25, 0.1));
    states[60..].iter().for_each(|it| assert_near(it.position.length(), 5.25, 0.02));
    let fastest = states.iter().map(|it| it.velocity.length()).fold(0.0, f32::max);
    assert_near(fastest, (2.0 * G * 5.25 * 0.4).sqrt(), 0.08);
    // From 53 degrees, it is 5.6% longer than for a small swing.
    assert_near(period(&states), TAU * (5.25 / G).sqrt() * 1.056, 0.05);
}

#[test]
fn joined_bodies_collide_only_if_asked_or_broken_apart() {
    for (collides, breaks) in [(false, false), (true, false), (false, true)] {
        let mut app = space_app();
        let pair = [0.0, 0.5].map(|x| app.spawn((ball(0.5), at(x, 0.0, 0.0))));
        let mut joint =
            SimJoint::distance(pair[0], pair[1], [Vec3::ZERO, Vec3::X * 0.5]).with_length(0.5, 3.0);
        (joint.collides, joint.breaking_force) =
            (collides, if breaks { 0.0 } else { f32::INFINITY });
        app.spawn(joint);
        app.control(pair[0]).set_velocity(Vec3::X * 0.05);
        let apart = app.after(pair[1], 120).position.distance(app.state(pair[0]).position);
        assert_eq!(apart > 0.99, collides || breaks, "{apart}");
    }
}

#[test]
fn a_bad_joint_is_named_and_the_rest_runs_on() {
    let mut app = body_app();
    let [first, second, third] = [0.5, 2.5, 4.5].map(|x| beam(&mut app, x));
    let joint = app.spawn(SimJoint::fixed(second, first, Vec3::X));
    app.spawn(SimJoint::fixed(first, None, Vec3::ZERO));
    app.spawn(SimJoint::fixed(third, None, Vec3::X * 4.0));
    app.after(first, 5);
    app.world_mut().despawn(second);
    // It takes the slot that has come free, and not the joint.
    let newcomer = beam(&mut app, 8.0);
    app.steps(30);
    assert_eq!(app.expect_error(&["SimJoint", &second.to_string(), "gone"]).entity, Some(joint));
    assert_near(app.state(newcomer).velocity.y, -G / 2.0, 0.001);
    assert_at(app.state(third).position, Vec3::X * 4.5, 0.002);

    let hinge = |axis| SimJoint::hinge(first, third, Vec3::ZERO, axis);
    for (bad, field) in [
        (hinge(Vec3::ZERO), "SimJoint.axis"),
        (hinge(Vec3::Y).with_twist(PI, 0.0), "SimJoint.twist"),
        (hinge(Vec3::Y).with_twist(0.0, 90.0), "radians"),
        (hinge(Vec3::Y).with_length(1.0, f32::NAN), "SimJoint.length"),
        (hinge(Vec3::Y).breaking_at(-1.0), "SimJoint.breaking_force"),
        (SimJoint::ball(first, first, Vec3::ZERO), "SimJoint.second"),
        (SimJoint::ball(first, None, Vec3::NAN), "SimJoint.pivots"),
    ] {
        let joint = app.spawn(bad);
        app.steps(2);
        assert_eq!(app.expect_error(&[field]).entity, Some(joint));
    }
}

#[test]
fn a_joint_keeps_its_hold_when_it_or_its_body_is_taken_out_and_put_back() {
    let mut app = space_app();
    let pair = [0.0, 2.0]
        .map(|x| app.spawn((cube(), at(x, 0.0, 0.0), BodyControl::moving_at(Vec3::Y * 30.0))));
    let joint = app.spawn((SimJoint::fixed(pair[0], pair[1], Vec3::X), Disabled));
    let offset = |app: &mut App| app.after(pair[1], 30).position - app.state(pair[0]).position;
    app.steps(1);
    app.world_mut().entity_mut(joint).remove::<Disabled>();
    app.control(pair[0]).apply_impulse(Vec3::NEG_X * 1000.0);
    assert_at(offset(&mut app), Vec3::X * 2.0, 0.01);

    app.world_mut().entity_mut(pair[1]).remove::<SimBody>().insert(cube());
    assert_at(offset(&mut app).with_y(0.0).normalize(), Vec3::X, 0.01);
    assert_near(offset(&mut app).length(), 2.0, 0.01);

    app.world_mut().entity_mut(joint).insert(Disabled);
    app.control(pair[0]).set_velocity(Vec3::Z * 20.0);
    assert!(offset(&mut app).length() > 5.0);
}

#[test]
fn a_result_from_before_a_restore_breaks_no_joint() {
    let mut app = body_app();
    let body = beam(&mut app, 0.0);
    let joint = app.spawn(SimJoint::fixed(body, None, Vec3::ZERO).breaking_at(1000.0));
    let snapshot = app.saved();
    app.control(body).apply_impulse(Vec3::X * 100.0);
    app.steps(3);
    assert!(app.world().entity(joint).contains::<SimJointBroken>());
    let stall = app.stall();
    app.update();
    app.bodies().restore(snapshot);
    app.update();
    drop(stall);
    assert_at(app.after(body, 10).position, Vec3::ZERO, 0.001);
    assert!(!app.world().entity(joint).contains::<SimJointBroken>());
}
