//! Rigid bodies against formulas.

use std::{f32::consts::PI, time::Duration};

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{FRAME, MatterLab, Stepping};

use crate::{
    basin::{assert_below, assert_near},
    support::*,
    yard::*,
};

#[test]
fn a_thrown_body_follows_a_parabola() {
    let mut app = body_app();
    let body = app.spawn((cube(), BodyControl::moving_at(vec3(3.0, 4.0, 0.0))));
    let state = app.after(body, 60);
    assert_at(state.position, vec3(3.0, 4.0 - G / 2.0, 0.0), 0.005);
    assert_at(state.velocity, vec3(3.0, 4.0 - G, 0.0), 0.001);
}

#[test]
fn a_bounce_keeps_the_square_of_the_restitution_in_height() {
    for (shape, body) in [("ball", ball(0.5)), ("box", cube())] {
        for restitution in [0.0, 0.5, 0.9] {
            let mut app = floored_app();
            let body = app.spawn((body.clone(), bouncy(restitution), at(0.0, 2.5, 0.0)));
            let heights = app.track(body, 100).into_iter().skip(40).map(|it| it.position.y - 0.5);
            let (top, expected) = (heights.fold(0.0, f32::max), 2.0 * restitution * restitution);
            assert!((top - expected).abs() < 0.02, "{shape}: {top} for {expected}");
        }
    }
}

/// How far a body goes down a slope in a second.
fn run_down(body: SimBody, surface: SimSurface, slope: f32) -> f32 {
    let (mut app, tilt) = (body_app(), Quat::from_rotation_z(slope.atan()));
    app.spawn((SimCollider::from(InfinitePlane3d::default()), Transform::from_rotation(tilt)));
    let start = tilt * Vec3::Y * 0.5;
    let body = app.spawn((body, surface, Transform::from_translation(start).with_rotation(tilt)));
    app.after(body, 60).position.distance(start)
}

#[test]
fn a_box_holds_on_a_slope_up_to_the_static_friction_and_slides_by_the_kinetic() {
    let surface = SimSurface { static_friction: 0.6, kinetic_friction: 0.3, restitution: 0.0 };
    assert_below(run_down(cube(), surface, 0.55), 0.001);
    let (sine, cosine) = 0.75_f32.atan().sin_cos();
    assert_near(run_down(cube(), surface, 0.75), G * (sine - 0.3 * cosine) / 2.0, 0.03);
    assert_near(run_down(cube(), SimSurface::with_friction(0.0), 0.75), G * sine / 2.0, 0.01);
}

#[test]
fn round_bodies_roll_as_their_inertia_says() {
    let free = G * 0.3_f32.atan().sin() / 2.0;
    assert_near(run_down(ball(0.5), default(), 0.3), free * 5.0 / 7.0, 0.01);
    let across = Transform::from_rotation(Quat::from_rotation_x(PI / 2.0));
    let shape = BodyShape::compound([(Cylinder::new(0.5, 1.0), across)]);
    assert_near(run_down(SimBody { shape, ..ball(0.5) }, default(), 0.3), free * 2.0 / 3.0, 0.02);
}

#[test]
fn a_colliders_own_surface_counts() {
    let mut app = body_app();
    app.spawn((SimCollider::from(InfinitePlane3d::default()), SimSurface::with_friction(0.02)));
    let moving = BodyControl::moving_at(Vec3::X * 3.0);
    let body = app.spawn((cube(), SimSurface::with_friction(0.5), moving, at(0.0, 0.5, 0.0)));
    assert_near(app.after(body, 60).velocity.x, 3.0 - 0.1 * G, 0.01);
}

#[test]
fn collisions_keep_momentum_and_part_by_the_restitution() {
    for (name, shape) in shapes() {
        for restitution in [0.0, 0.8] {
            let mut app = space_app();
            let body = |mass| (SimBody::new(shape.clone()).with_mass(mass), bouncy(restitution));
            let first = app.spawn((body(1.0), BodyControl::moving_at(Vec3::X * 4.0)));
            let second = app.spawn((body(3.0), at(2.0, 0.0, 0.0)));
            let [a, b] = [app.after(first, 40).velocity, app.state(second).velocity];
            assert_at(a + 3.0 * b, Vec3::X * 4.0, 0.002);
            assert!((b.x - a.x - 4.0 * restitution).abs() < 0.1, "{name}: {a} and {b}");
        }
    }
}

#[test]
fn a_glancing_collision_keeps_angular_momentum_and_gains_no_energy() {
    let mut app = space_app();
    let body = (SimBody { angular_damping: 0.0, ..cube().with_mass(1.0) }, bouncy(0.5));
    let first = app.spawn((body.clone(), BodyControl::moving_at(Vec3::X * 4.0)));
    let tilt = Quat::from_euler(EulerRot::XYZ, 0.3, 0.5, 0.2);
    let second = app.spawn((body, at(2.0, 0.6, 0.3).with_rotation(tilt)));
    let states = [app.after(first, 40), app.state(second)];
    let turning = states.iter().map(|it| it.position.cross(it.velocity) + it.spin / 6.0).sum();
    assert_at(turning, Vec3::ZERO, 0.03);
    let energy = |it: &BodyState| it.velocity.length_squared() + it.spin.length_squared() / 6.0;
    assert!(
        (8.0..16.0).contains(&states.iter().map(energy).sum::<f32>())
            && states[1].spin.length() > 0.5
    );
}

#[test]
fn an_impact_passes_along_a_row_of_sleeping_balls() {
    let mut app = floored_app();
    let surface = SimSurface { restitution: 1.0, ..SimSurface::with_friction(0.0) };
    let row = [-2.0, 0.0, 1.0, 2.0].map(|x| app.spawn((ball(0.5), surface, at(x, 0.5, 0.0))));
    assert!(app.after(row[3], 60).is_asleep);
    app.control(row[0]).set_velocity(Vec3::X * 5.0);
    assert_near(app.after(row[3], 30).velocity.x, 5.0, 0.03);
    row[..3].iter().for_each(|ball| assert_below(app.state(*ball).velocity.length(), 0.15));
}

#[test]
fn impulses_meet_the_mass_and_the_inertia_of_the_shape() {
    let dumbbell = [-1.0, 1.0].map(|x| (Sphere::new(0.5), at(x + 3.0, 0.0, 0.0)));
    let (sphere, rod) = (PI / 6.0, PI / 4.0);
    let capsule = rod * (3.0 * 0.25 + 1.0) / 12.0 + sphere * (0.1 + 0.25 + 0.1875);
    let cases: [(BodyShape, Vec3, f32, f32); 5] = [
        (Cuboid::new(1.0, 2.0, 3.0).into(), Vec3::ONE, 6.0, 6.0 * 5.0 / 12.0),
        (cube_hull().into(), vec3(1.0, 2.0, 3.0), 6.0, 6.0 * 5.0 / 12.0),
        (Sphere::new(0.25).into(), Vec3::splat(2.0), sphere, 0.1 * sphere),
        (Capsule3d::new(0.5, 1.0).into(), Vec3::ONE, rod + sphere, capsule),
        (BodyShape::compound(dumbbell), Vec3::ONE, 2.0 * sphere, 2.0 * 1.1 * sphere),
    ];
    for (shape, scale, volume, inertia) in cases {
        let mut app = space_app();
        let center = shape.parts().iter().map(|it| it.1.translation).sum::<Vec3>() / 2.0;
        let body = SimBody { angular_damping: 0.0, ..SimBody::new(shape).with_density(10.0) };
        let body = app.spawn((body, Transform::from_scale(scale)));
        app.control(body).apply_impulse_at(Vec3::Y * 2.0, center + Vec3::X * 0.5);
        let state = app.after(body, 1);
        assert_at(state.velocity * volume, Vec3::Y * 0.2, 1e-4);
        assert_at(state.spin * inertia, Vec3::Z * 0.1, 1e-4);
    }
}

#[test]
fn a_tumbling_body_keeps_its_angular_momentum() {
    let mut app = space_app();
    let body = SimBody { angular_damping: 0.0, ..SimBody::new(Cuboid::new(1.0, 2.0, 3.0)) };
    let (spin, inertia) = (vec3(0.1, 3.0, 0.1), vec3(13.0, 10.0, 5.0));
    let body = app.spawn((body, BodyControl::default().spinning_at(spin)));
    let states = app.track(body, 300);
    for BodyState { rotation, spin: now, .. } in &states {
        assert_at(rotation * (inertia * (rotation.inverse() * now)), inertia * spin, 1.0);
    }
    assert!(
        states.iter().any(|it| (it.rotation * Vec3::Y).y < -0.9),
        "it flips about its middle axis"
    );
}

#[test]
fn twenty_boxes_stand_in_a_stack() {
    for size in [1.0, 0.25] {
        let (mut app, mut random) = (floored_app(), fastrand::Rng::with_seed(1));
        let stack = Vec::from_iter((0..20).map(|nth| {
            let [x, z, turn] = [(); 3].map(|()| 0.04 * (random.f32() - 0.5));
            let place =
                at(x * size, (nth as f32 + 0.5) * size, z * size).with_scale(Vec3::splat(size));
            let body = SimBody { may_sleep: false, ..cube() };
            (app.spawn((body, place.with_rotation(Quat::from_rotation_y(5.0 * turn)))), place)
        }));
        let (top, place) = stack[19];
        for state in &app.track(top, 480)[240..] {
            assert_at(state.position, place.translation, 0.05 * size);
            assert_below(state.velocity.length(), 0.02);
        }
    }
}

#[test]
fn a_light_box_bears_one_a_thousand_times_as_heavy() {
    let mut app = floored_app();
    let light = app.spawn((cube().with_mass(1.0), at(0.0, 0.5, 0.0)));
    let heavy = app.spawn((cube().with_mass(1000.0), at(0.1, 1.5, 0.0)));
    let states = app.track(heavy, 180);
    states.iter().for_each(|it| assert_at(it.position, vec3(0.1, 1.5, 0.0), 0.07));
    assert_at(states[179].position, vec3(0.1, 1.5, 0.0), 0.005);
    assert_at(app.state(light).position, vec3(0.0, 0.5, 0.0), 0.005);
    assert!(states[179].is_asleep);
}

/// Each has its top at the height 0, but for the last, which is a body.
fn grounds(app: &mut App) -> Vec<(&'static str, SimCollider, Transform)> {
    let sheet = Plane3d::default().mesh().size(6.0, 6.0).subdivisions(8).build();
    let field = Heightfield::new(Vec2::splat(6.0), 13, vec![0.0; 169]).unwrap();
    let below = at(0.0, -0.5, 0.0);
    vec![
        ("plane", InfinitePlane3d::default().into(), default()),
        ("box", Cuboid::new(6.0, 1.0, 6.0).into(), below),
        ("cylinder", Cylinder::new(3.0, 1.0).into(), below),
        ("hull", cube_hull().into(), below.with_scale(vec3(6.0, 1.0, 6.0))),
        ("heightfield", field.into(), default()),
        ("mesh", app.world_mut().add_asset(sheet).into(), default()),
    ]
}

#[test]
fn every_shape_comes_to_rest_on_every_ground() {
    let (mut app, mut all) = (body_app(), Vec::new());
    for (row, (ground, collider, place)) in grounds(&mut app).into_iter().enumerate() {
        for (column, (name, shape)) in shapes().into_iter().enumerate() {
            let (layers, origin) = (SimLayers(1 << row), vec3(10.0 * column as f32, 0.0, 0.0));
            app.spawn((
                collider.clone(),
                place.with_translation(place.translation + origin),
                layers,
            ));
            let tilt = Quat::from_rotation_x(0.15);
            let start =
                Transform::from_translation(origin + vec3(0.3, 1.2, 0.2)).with_rotation(tilt);
            all.push((app.spawn((SimBody::new(shape), start, layers)), start, name, ground));
        }
    }
    app.after(all[0].0, 180);
    for (body, start, name, ground) in all {
        let state = app.state(body);
        let is_near = state.position.xz().distance(start.translation.xz()) < 0.3;
        let rests = state.is_asleep && (state.position.y - 0.5).abs() < 0.003 && is_near;
        assert!(rests, "{name} on {ground}: {state:?}");
    }
}

#[test]
fn every_shape_rests_on_every_other_with_a_flat_top() {
    let (mut app, mut all) = (floored_app(), Vec::new());
    for (row, (lower, base)) in
        shapes().into_iter().enumerate().filter(|(row, _)| ![0, 2].contains(row))
    {
        for (column, (upper, shape)) in shapes().into_iter().enumerate() {
            let (x, z) = (3.0 * column as f32, 3.0 * row as f32);
            app.spawn((SimBody::new(base.clone()), at(x, 0.5, z)));
            let start = at(x + 0.2, 1.6, z + 0.1).with_rotation(Quat::from_rotation_y(0.4));
            all.push((app.spawn((SimBody::new(shape), start)), start, upper, lower));
        }
    }
    app.after(all[0].0, 120);
    for (body, start, upper, lower) in all {
        let state = app.state(body);
        let rests =
            state.is_asleep && state.position.distance(start.translation.with_y(1.5)) < 0.02;
        assert!(rests, "{upper} on {lower}: {state:?}");
    }
}

#[test]
fn crossed_capsules_and_edges_meet_where_they_touch() {
    let lying = |axis: Vec3, roll: f32| {
        Quat::from_rotation_arc(Vec3::Y, axis) * Quat::from_rotation_y(roll)
    };
    let cases: [(BodyShape, f32, f32); 3] = [
        (Capsule3d::new(0.2, 2.0).into(), 0.0, 0.4),
        (Cuboid::new(0.4, 2.0, 0.4).into(), PI / 4.0, 0.4 * 2_f32.sqrt()),
        (
            BodyShape::compound([(cube_hull(), Transform::from_scale(vec3(0.4, 2.0, 0.4)))]),
            PI / 4.0,
            0.4 * 2_f32.sqrt(),
        ),
    ];
    for (shape, roll, height) in cases {
        let mut app = body_app();
        app.spawn((
            SimBody::kinematic(shape.clone()),
            Transform::from_rotation(lying(Vec3::X, roll)),
        ));
        let upper = app.spawn((
            SimBody::new(shape),
            at(0.3, height + 0.05, 0.0).with_rotation(lying(Vec3::Z, roll)),
        ));
        assert_at(app.after(upper, 15).position, vec3(0.3, height, 0.0), 0.005);
    }
}

#[test]
fn bodies_cross_the_seams_of_a_floor_smoothly() {
    let field = Heightfield::new(vec2(20.0, 4.0), 41, vec![0.0; 41 * 9]).unwrap();
    for (name, shape) in shapes() {
        for is_tiled in [false, true] {
            let mut app = body_app();
            for x in if is_tiled { -9..9 } else { 0..1 } {
                let tile = (Cuboid::new(1.0, 1.0, 4.0).into(), at(x as f32, -0.5, 0.0));
                app.spawn(if is_tiled {
                    tile
                } else {
                    (SimCollider::from(field.clone()), default())
                });
            }
            let moving = (BodyControl::moving_at(Vec3::X * 8.0), SimSurface::with_friction(0.0));
            let body = app.spawn((SimBody::new(shape.clone()), moving, at(-7.0, 0.5, 0.1)));
            for state in app.track(body, 90) {
                let is_smooth = (state.position.y - 0.5).abs() < 0.005 && state.velocity.x > 7.95;
                assert!(is_smooth, "{name}, tiled {is_tiled}: {state:?}");
            }
        }
    }
}

#[test]
fn nothing_crosses_a_thin_wall() {
    let (mut app, mut all) = (space_app(), Vec::new());
    let sheet = app.world_mut().add_asset(Mesh::from(Plane3d::new(Vec3::X, Vec2::splat(500.0))));
    app.spawn((SimCollider::from(Cuboid::new(0.01, 1000.0, 1000.0)), SimLayers(1)));
    app.spawn((SimCollider::from(sheet), SimLayers(2)));
    for (row, speed) in [1.0, 10.0, 50.0, 200.0].into_iter().enumerate() {
        for (column, (name, shape)) in shapes().into_iter().enumerate() {
            for (layer, size) in [(1, 0.05), (1, 1.0), (2, 0.05), (2, 1.0)] {
                let tilt = Quat::from_euler(EulerRot::XYZ, 0.3, speed, 0.7);
                let place = at(
                    -1.2 * size - 0.1 * speed,
                    40.0 * row as f32 + 20.0 * size,
                    40.0 * column as f32,
                );
                let place = place.with_rotation(tilt).with_scale(Vec3::splat(size));
                let moving = BodyControl::moving_at(Vec3::X * speed);
                all.push((
                    app.spawn((SimBody::new(shape.clone()), place, moving, SimLayers(layer))),
                    name,
                    speed,
                ));
            }
        }
    }
    for _ in 0..60 {
        app.after(all[0].0, 1);
        for (body, name, speed) in &all {
            let state = app.state(*body);
            assert!(
                state.position.x < 0.0 && state.velocity.length() <= 1.01 * speed,
                "{name} at {speed}: {state:?}"
            );
        }
    }
}

#[test]
fn a_heavy_blow_drives_no_body_through_a_thin_wall() {
    let mut app = space_app();
    app.spawn(SimCollider::from(Cuboid::new(0.01, 100.0, 100.0)));
    let light = app.spawn((SimBody::new(Cuboid::from_length(0.1)), at(-0.3, 0.0, 0.0)));
    let heavy = app.spawn((cube(), at(-4.0, 0.0, 0.0), BodyControl::moving_at(Vec3::X * 100.0)));
    assert!(app.track(light, 30).iter().all(|state| state.position.x < 0.0));
    assert_below(app.state(heavy).position.x, 0.0);
}

#[test]
fn a_fast_body_that_only_passes_near_is_not_deflected() {
    for (name, shape) in shapes() {
        let mut app = space_app();
        app.spawn((SimCollider::from(Sphere::new(0.5)), at(0.0, 1.05, 0.0)));
        app.spawn((cube(), at(4.0, -1.05, 0.0)));
        let moving = BodyControl::moving_at(Vec3::X * 150.0);
        let body = app.spawn((SimBody::new(shape), at(-4.2, 0.0, 0.0), moving));
        assert_eq!(app.after(body, 6).velocity, Vec3::X * 150.0, "{name}");
    }
}

#[test]
fn moving_colliders_and_kinematic_bodies_carry_and_push() {
    let mut app = body_app();
    let belt = (SimBody::kinematic(Cuboid::new(9.0, 1.0, 3.0)), BodyControl::moving_at(Vec3::X));
    let belt = app.spawn((belt, at(0.0, -0.5, 0.0)));
    let lift = app.spawn((SimCollider::from(Cuboid::new(3.0, 1.0, 3.0)), at(0.0, -0.5, 9.0)));
    let riders = [0.0, 9.0].map(|z| app.spawn((cube(), at(0.0, 0.5, z))));
    assert!(app.after(riders[1], 60).is_asleep);
    assert_at(app.state(belt).position, vec3(1.0, -0.5, 0.0), 1e-4);
    // It slips until friction has brought it up to speed.
    assert_at(app.state(riders[0]).position, vec3(1.0 - 1.0 / G, 0.5, 0.0), 0.005);
    for _ in 0..60 {
        app.component::<Transform>(lift).translation.y += 0.01;
        app.step();
    }
    assert_at(app.state(riders[1]).position, vec3(0.0, 1.1, 9.0), 0.005);
}

#[test]
fn sleepers_wake_when_their_support_or_gravity_changes() {
    let mut app = body_app();
    let floor = app.floor();
    let stack = [0.5, 1.5, 2.5].map(|y| app.spawn((cube(), at(0.0, y, 0.0))));
    let asleep = app.after(stack[2], 120);
    assert!(asleep.is_asleep && app.bodies().awake() == 0);
    assert_eq!(app.after(stack[2], 30), asleep);
    app.world_mut().despawn(stack[0]);
    let lower = app.after(stack[2], 150);
    assert!(lower.is_asleep && (lower.position.y - 1.5).abs() < 0.005, "{lower:?}");
    app.world_mut().resource_mut::<SimGravity>().set(Vec3::Y * 2.0).unwrap();
    assert_near(app.after(stack[2], 30).velocity.y, 1.0, 0.1);
    app.insert_resource(SimGravity::default());
    assert!(app.after(stack[2], 180).is_asleep);
    app.world_mut().despawn(floor);
    assert_near(app.after(stack[2], 30).velocity.y, -G / 2.0, 0.02);
}

#[test]
fn only_what_shares_a_layer_meets() {
    let mut app = body_app();
    app.spawn((SimCollider::from(InfinitePlane3d::default()), SimLayers(0b011)));
    app.spawn((ForceField::Wind { velocity: Vec3::X * 2.0, drag: 20.0 }, SimLayers(0b100)));
    let bodies = [(1, 0.5), (2, 2.0), (4, 2.0)]
        .map(|(layer, y)| app.spawn((cube(), SimLayers(layer), at(0.0, y, 0.0))));
    assert_at(app.after(bodies[1], 90).position, vec3(0.0, 0.5, 0.0), 0.005);
    assert_at(app.state(bodies[2]).velocity, vec3(2.0, -G / 20.0, 0.0), 0.01);
}

#[test]
fn two_solids_at_one_point_part_gently() {
    for (name, shape) in shapes().into_iter().take(5) {
        let mut app = space_app();
        let pair = [(); 2].map(|()| app.spawn(SimBody::new(shape.clone())));
        let fastest =
            app.track(pair[0], 240).iter().map(|it| it.velocity.length()).fold(0.0, f32::max);
        let apart = app.state(pair[0]).position.distance(app.state(pair[1]).position);
        assert!(fastest < 1.0 && apart > 0.99, "{name}: {apart} apart, at up to {fastest}");
    }
}

/// A slide, a tumble and a stack, from an origin.
fn scene_at(origin: Vec3) -> Vec<Vec3> {
    let mut app = body_app();
    let from_origin = |x, y, z| Transform::from_translation(origin + vec3(x, y, z));
    app.spawn((SimCollider::from(Cuboid::new(40.0, 1.0, 40.0)), from_origin(0.0, -0.5, 0.0)));
    let mut bodies = Vec::from_iter(
        (0..8).map(|nth| app.spawn((cube(), from_origin(0.0, nth as f32 + 0.5, 0.0)))),
    );
    bodies.push(app.spawn((
        cube(),
        from_origin(2.0, 0.5, 0.0),
        BodyControl::moving_at(Vec3::X * 4.0),
    )));
    bodies.push(app.spawn((
        ball(0.125),
        from_origin(-2.0, 1.0, 0.0),
        BodyControl::moving_at(Vec3::Z * 0.05),
    )));
    app.after(bodies[0], 150);
    bodies.into_iter().map(|body| app.state(body).position - origin).collect()
}

#[test]
fn a_scene_behaves_alike_ten_kilometres_away() {
    for (near, far) in scene_at(Vec3::ZERO).into_iter().zip(scene_at(Vec3::splat(10_000.0))) {
        assert_at(far, near, 0.002);
    }
}

#[test]
fn a_long_frame_is_a_few_steps_and_an_empty_one_changes_nothing() {
    let mut app = floored_app();
    let stack = [0.5, 1.5, 4.0].map(|y| app.spawn((cube(), at(0.0, y, 0.0))));
    let before = app.after(stack[2], 10);
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
    assert_eq!(app.after(stack[2], 3), before);
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs(5)));
    for state in app.track(stack[2], 20) {
        assert_below(state.position.y * G + state.velocity.length_squared() / 2.0, 4.0 * G);
    }
    app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
    assert_at(app.after(stack[2], 1).position, vec3(0.0, 2.5, 0.0), 0.03);
}
