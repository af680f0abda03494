//! Rigid bodies as entities: transforms, contacts, rays and bad input.

use std::time::Duration;

use bevy::{ecs::entity_disabling::Disabled, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{MatterLab, Stepping};

use crate::{
    basin::{assert_below, assert_near},
    lab::{Lab, still},
    support::*,
    yard::*,
};

#[test]
fn a_transform_moves_evenly_between_steps_and_under_a_parent() {
    let mut app = space_app();
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(5)));
    let parent = app.spawn(
        at(1.0, 2.0, 3.0).with_rotation(Quat::from_rotation_z(1.0)).with_scale(Vec3::splat(2.0)),
    );
    let body = app.spawn((
        cube(),
        ChildOf(parent),
        at(1.0, 0.0, 0.0),
        BodyControl::moving_at(Vec3::Z * 2.0),
    ));
    app.steps(10);
    let mut last = app.component::<GlobalTransform>(body).translation();
    assert_at(last.with_z(0.0), vec3(1.0 + 2.0 * 1_f32.cos(), 2.0 + 2.0 * 1_f32.sin(), 0.0), 1e-5);
    for _ in 0..20 {
        app.step();
        let now = app.component::<GlobalTransform>(body).translation();
        assert_at(now - std::mem::replace(&mut last, now), Vec3::Z * 0.01, 1e-5);
    }
    assert_eq!(app.component::<Transform>(body).scale, Vec3::ONE);
}

#[test]
fn a_teleport_is_not_undone_by_results_that_were_on_their_way() {
    let mut app = space_app();
    let body = app.spawn((cube(), BodyControl::moving_at(Vec3::X * 6.0)));
    app.steps(3);
    let stall = app.stall();
    (0..4).for_each(|_| app.update());
    app.component::<Transform>(body).translation = Vec3::Y * 50.0;
    (0..2).for_each(|_| app.update());
    drop(stall);
    for _ in 0..10 {
        app.step();
        assert_eq!(app.component::<Transform>(body).translation.y, 50.0);
    }
    assert!(app.state(body).position.x < 1.01 && app.state(body).velocity.x == 6.0);
    app.control(body).teleport(Vec3::Z, Quat::from_rotation_y(1.0));
    let state = app.after(body, 1);
    assert_at(state.position, vec3(0.1, 0.0, 1.0), 1e-5);
    assert_below(state.rotation.angle_between(Quat::from_rotation_y(1.0)), 1e-3);
}

#[test]
fn a_body_can_change_its_shape_and_kind_and_be_disabled() {
    let mut app = floored_app();
    let body = app.spawn((cube(), at(0.0, 0.5, 0.0)));
    let rider = app.spawn((cube(), at(0.0, 1.5, 0.0)));
    app.after(body, 60);
    let legs = [-0.4, 0.4].map(|x| (Cuboid::new(0.2, 0.6, 1.0), at(x, 0.2, 0.0)));
    app.component::<SimBody>(body).shape = BodyShape::compound(legs);
    assert_at(app.after(body, 90).position, Vec3::Y * 0.1, 0.003);
    assert_at(app.state(rider).position, Vec3::Y * 1.1, 0.003);

    app.component::<SimBody>(body).is_kinematic = true;
    app.control(body).set_velocity(Vec3::Y);
    assert_at(app.after(rider, 60).position, Vec3::Y * 2.1, 0.01);
    app.world_mut().entity_mut(body).insert(Disabled);
    assert_at(app.after(rider, 120).position, Vec3::Y * 0.5, 0.003);
    app.world_mut().entity_mut(body).remove::<Disabled>();
    assert_at(app.after(body, 60).position, Vec3::Y * 2.1, 0.003);

    app.component::<Transform>(rider).scale = Vec3::splat(0.5);
    assert_at(app.after(rider, 60).position, Vec3::Y * 0.25, 0.003);
}

#[test]
fn contacts_start_and_end_with_their_place_and_impulse() {
    let mut app = body_app();
    let (floor, started, ended) =
        (app.floor(), app.inbox::<BodyContactStarted>(), app.inbox::<BodyContactEnded>());
    let thrown =
        (ball(0.5).with_mass(2.0), bouncy(0.5), BodyControl::moving_at(Vec3::NEG_Y * 10.0));
    let body = app.spawn((thrown, BodyContacts::default(), at(3.0, 0.6, 0.0)));
    app.spawn((cube(), at(0.0, 0.5, 0.0)));
    app.after(body, 20);
    let ([start], [end]) = (&started.take()[..], &ended.take()[..]) else {
        panic!("not one bounce")
    };
    assert_eq!(
        (start.entity, start.contact.other, end.entity, end.contact.other),
        (body, floor, body, floor)
    );
    assert_at(start.contact.point, Vec3::X * 3.0, 0.1);
    assert_at(start.contact.normal, Vec3::Y, 1e-5);
    assert_near(start.contact.impulse, 2.0 * 1.5 * 10.1, 0.01);

    app.world_mut().entity_mut(body).insert((
        bouncy(0.0),
        at(3.0, 0.5, 0.0),
        BodyControl::moving_at(Vec3::ZERO),
    ));
    app.after(body, 20);
    assert_near(app.component::<BodyContacts>(body)[0].impulse, 2.0 * G / 60.0, 0.01);
    assert!(app.after(body, 100).is_asleep);
    assert_near(app.component::<BodyContacts>(body)[0].impulse, 2.0 * G / 60.0, 0.01);
    assert_eq!(
        (started.take().len(), ended.take().len(), app.component::<BodyContacts>(body).len()),
        (1, 0, 1)
    );

    let set = app.spawn((ball(0.2), BodySet::from_iter([at(9.0, 0.2, 0.0), at(3.0, 1.3, 0.0)])));
    app.after(body, 20);
    let [start] = &started.take()[..] else { panic!("not one landing") };
    assert_eq!(
        (start.contact.other, start.contact.other_member, start.contact.member),
        (set, Some(1), None)
    );
    assert_at(start.contact.normal, Vec3::NEG_Y, 1e-5);
    app.world_mut().despawn(set);
    app.after(body, 2);
    assert_eq!(ended.take().len(), 1);
}

fn cast(app: &mut App, ray: SimRay, from: Vec3, layers: u32) -> Option<SimRayHit> {
    let down = Transform::from_translation(from).looking_to(Vec3::NEG_Y, Vec3::X);
    let caster = app.spawn((ray, down, SimLayers(layers)));
    app.step();
    let result = *app.component::<SimRayResult>(caster);
    app.world_mut().despawn(caster);
    result.0
}

#[test]
fn rays_meet_the_nearest_body_or_collider() {
    let mut app = space_app();
    let floor = app.floor();
    let ray = SimRay::new(20.0);
    assert_eq!(cast(&mut app, ray, Vec3::Y * 10.0, 1).unwrap().entity, floor);
    for ((name, shape), x) in shapes().into_iter().zip([0.0, 3.0, 6.0, 9.0, 12.0, 15.0]) {
        let body = app.spawn((SimBody::new(shape), at(x, 2.0, 0.0), SimLayers(0b11)));
        let hit = cast(&mut app, ray, vec3(x + 0.3, 10.0, 0.0), 2).expect(name);
        let normal =
            if ["sphere", "capsule"].contains(&name) { vec3(0.6, 0.8, 0.0) } else { Vec3::Y };
        assert_eq!((hit.entity, hit.member), (body, None));
        assert_at(hit.point, vec3(x + 0.3, 2.0 + 0.5 * normal.y, 0.0), 1e-3);
        assert_at(hit.normal, normal, 1e-3);
        assert_near(hit.distance, 8.0 - 0.5 * normal.y, 1e-4);
        let passing = SimRay { ignores: Some(body), ..ray };
        assert_eq!(cast(&mut app, passing, vec3(x, 10.0, 0.0), 1).unwrap().entity, floor);
    }
    assert_eq!(cast(&mut app, ray, vec3(0.6, 10.0, 0.0), 2), None);
    assert_eq!(cast(&mut app, SimRay::new(7.4), Vec3::Y * 10.0, 1), None);
    let thick = cast(&mut app, SimRay { radius: 0.5, ..ray }, vec3(0.6, 10.0, 0.0), 2).unwrap();
    assert_at(thick.point, vec3(0.3, 2.4, 0.0), 1e-3);

    let mut random = fastrand::Rng::with_seed(3);
    let places = Vec::from_iter(
        (0..300).map(|nth| vec3(random.f32() * 8.0, 5.0 + 1.1 * nth as f32, random.f32() * 8.0)),
    );
    let set = app.spawn((
        ball(0.5),
        SimLayers(4),
        BodySet::from_iter(places.iter().copied().map(Transform::from_translation)),
    ));
    for _ in 0..20 {
        let from = vec3(random.f32() * 8.0, 400.0, random.f32() * 8.0);
        let highest = places.iter().rposition(|place| place.xz().distance(from.xz()) < 0.5);
        let hit = cast(&mut app, SimRay::new(500.0), from, 4);
        assert_eq!(
            hit.map(|hit| (hit.entity, hit.member)),
            highest.map(|id| (set, Some(id as u32)))
        );
    }
}

#[test]
fn an_endless_ray_leaves_the_body_that_carries_it() {
    let mut app = space_app();
    let (carrier, target) = (app.spawn(cube()), app.spawn((ball(0.5), at(0.0, 0.0, -30.0))));
    let gun = app.spawn((SimRay::new(f32::INFINITY), ChildOf(carrier)));
    app.steps(2);
    let hit = app.component::<SimRayResult>(gun).0.unwrap();
    assert_eq!(hit.entity, target);
    assert_near(hit.distance, 29.5, 1e-3);
}

#[test]
fn a_body_has_its_place_in_its_state_before_any_step() {
    let mut app = body_app();
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    let body = app.spawn((cube(), at(1.0, 2.0, 3.0)));
    app.update();
    assert_eq!(app.state(body).position, vec3(1.0, 2.0, 3.0));
}

#[test]
fn effect_particles_bounce_off_a_moving_body() {
    for frame_rate in [30, 240] {
        let mut lab = Lab::in_app(space_app(), frame_rate);
        let bat = (SimBody::new(Cuboid::new(4.0, 0.02, 4.0)), BodyControl::moving_at(Vec3::Y));
        let (body, hits) = (lab.app.spawn(bat), lab.app.inbox::<ParticleHits>());
        let collision = ParticleCollision { bounce: 0.5, reports: true, ..default() };
        let emitter = lab.emitter(ParticleEffect { collision: Some(collision), ..still() }, ());
        lab.control(emitter).emit(Emit { velocity: Vec3::NEG_Y * 3.0, ..Emit::at(Vec3::Y, 1) });
        let particle = lab.after(frame_rate as usize / 2, emitter)[0];
        assert_at(particle.velocity, Vec3::Y * 3.0, 0.01);
        assert_eq!(hits.take()[0].hits[0].collider, body);
    }
}

#[test]
fn a_kill_region_despawns_a_body() {
    let mut app = body_app();
    app.spawn(ForceField::KillInside(KillRegion::Below(-1.0)));
    let [falling, floating] = [1.0, 0.0].map(|gravity_scale| {
        app.spawn((SimBody { gravity_scale, ..cube() }, at(3.0 * gravity_scale, 0.0, 0.0)))
    });
    app.after(floating, 25);
    assert!(app.world().get_entity(falling).is_ok());
    app.after(floating, 25);
    assert!(app.world().get_entity(falling).is_err());
}

#[test]
fn a_bad_body_is_named_and_the_rest_runs_on() {
    let mut app = floored_app();
    let good = app.spawn((cube(), at(0.0, 3.0, 0.0)));
    let none: [(Sphere, Transform); 0] = [];
    let place = at(5.0, 0.5, 0.0);
    for (body, place, words) in [
        (cube().with_mass(0.0), place, "SimBody.mass"),
        (cube().with_density(f32::NAN), place, "SimBody.density"),
        (SimBody::new(Cuboid::new(1.0, 0.0, 1.0)), place, "SimBody.shape"),
        (SimBody::new(Sphere::new(-1.0)), place, "size"),
        (SimBody::new(BodyShape::compound(none)), place, "SimBody.shape"),
        (SimBody { linear_damping: -1.0, ..cube() }, place, "SimBody.linear_damping"),
        (cube(), at(f32::NAN, 0.0, 0.0), "Transform"),
        (cube(), place.with_scale(Vec3::ZERO), "Transform"),
    ] {
        let bad = app.spawn((body, place));
        app.steps(2);
        assert_eq!(app.expect_error(&[words]).entity, Some(bad));
        app.world_mut().entity_mut(bad).insert((cube(), at(5.0, 0.6, 0.0)));
        assert_at(app.after(bad, 20).position, vec3(5.0, 0.5, 0.0), 0.003);
        app.world_mut().despawn(bad);
    }
    app.control(good).apply_impulse(Vec3::NAN);
    app.steps(2);
    app.expect_error(&["BodyControl.impulse"]);
    app.component::<Transform>(good).translation.x = f32::NAN;
    app.steps(2);
    app.expect_error(&["Transform"]);
    app.component::<SimSurface>(good).restitution = 2.0;
    app.steps(2);
    app.expect_error(&["SimSurface.restitution"]);
    assert_at(app.component::<Transform>(good).translation, Vec3::Y * 0.5, 0.003);
}

#[test]
fn a_hull_needs_a_volume_and_a_large_one_is_simplified() {
    let mut app = floored_app();
    let flat = [Vec3::ZERO, Vec3::X, Vec3::Z, vec3(1.0, 0.0, 1.0)];
    for points in [&[][..], &[Vec3::ONE; 5], &flat, &[Vec3::ZERO, Vec3::X, Vec3::Y, Vec3::NAN]] {
        let hull = SimHull::new(points.iter().copied());
        assert!(hull.validate().is_err() && Mesh::from(&hull).count_vertices() == 0);
        for is_body in [true, false] {
            let entity = match is_body {
                true => app.spawn(SimBody::new(hull.clone())),
                false => app.spawn(SimCollider::from(hull.clone())),
            };
            app.steps(2);
            assert_eq!(app.expect_error(&["SimHull's points"]).entity, Some(entity));
            app.world_mut().despawn(entity);
        }
    }
    let round = SimHull::from_mesh(&Sphere::new(1.0).mesh().ico(12).unwrap());
    assert!((100..=SimHull::MOST_CORNERS).contains(&round.corners().len()));
    let body = app.spawn((SimBody::new(round), at(0.0, 1.2, 0.0)));
    assert_near(app.after(body, 120).position.y, 0.985, 0.016);
}

#[test]
fn a_mirrored_sleeper_stays_as_it_is_when_its_parent_moves() {
    let mut app = floored_app();
    let parent = app.spawn(Transform::IDENTITY);
    let place = at(0.0, 0.5, 0.0).with_scale(vec3(1.0, -1.0, 1.0));
    let body = app.spawn((cube(), place, ChildOf(parent)));
    assert!(app.after(body, 90).is_asleep);
    app.component::<Transform>(parent).translation.x = 5.0;
    app.steps(3);
    assert!(
        app.component::<GlobalTransform>(body).affine().abs_diff_eq(place.compute_affine(), 0.002)
    );
}

#[test]
fn setting_part_of_a_transform_in_every_frame_leaves_the_rest_to_move() {
    let mut app = body_app();
    let body = app.spawn((cube(), BodyControl::moving_at(vec3(3.0, 0.0, 1.0))));
    app.step();
    for frame in 1..60 {
        let mut transform = app.component::<Transform>(body);
        (transform.rotation, transform.translation.z) =
            (Quat::from_rotation_y(0.01 * frame as f32), 7.0 + frame as f32);
        app.step();
    }
    let state = app.state(body);
    assert_at(state.position, vec3(3.0, -G / 2.0, 66.0 + 1.0 / 60.0), 0.005);
    assert_below(state.rotation.angle_between(Quat::from_rotation_y(0.59)), 1e-3);
    assert_at(app.component::<Transform>(body).translation, state.position, 0.2);
}

#[test]
fn a_collider_on_or_under_a_body_is_refused() {
    let mut app = floored_app();
    let body = app.spawn((cube(), SimCollider::from(Sphere::new(0.4)), at(0.0, 0.5, 0.0)));
    app.steps(5);
    assert_eq!(app.expect_error(&["SimCollider", "SimBody"]).entity, Some(body));
    let child = app.spawn((SimCollider::from(Sphere::new(0.4)), at(0.0, -0.4, 0.0), ChildOf(body)));
    app.steps(30);
    assert_eq!(app.expect_error(&["SimCollider", "SimBody"]).entity, Some(child));
    assert_at(app.state(body).position, Vec3::Y * 0.5, 0.002);
}
