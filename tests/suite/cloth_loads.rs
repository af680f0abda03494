//! Cloth and ropes under loads, and among rigid bodies.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::grid_stretch;

use crate::{
    basin::{assert_below, assert_near},
    loom::*,
    support::*,
    yard::*,
};

/// A ball of `mass` whose centre is 2 m from the origin, on a rope that is `angle` from upright.
fn pendulum(mass: f32, angle: f32) -> (App, Entity) {
    let mut app = prepared(cloth_app());
    let down = Quat::from_rotation_z(angle) * Vec3::NEG_Y;
    let bob = app.spawn((ball(0.1).with_mass(mass), Transform::from_translation(2.0 * down)));
    let rope = Rope { segments: Some(24), ..Rope::new([Vec3::ZERO, 1.89 * down], 0.005) };
    app.spawn((rope, ClothPins(vec![ClothPin::at(Vec3::ZERO), ClothPin::at(2.0 * down).to(bob)])));
    (app, bob)
}

/// Of 2 m, and held all round.
fn hammock(app: &mut App) -> Entity {
    let corners = [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0]];
    let corners = corners.map(|[x, y]| vec3(x, y, 0.0));
    let pins = corners.array_windows().map(|[from, to]| ClothPin::along(*from, *to)).collect();
    sheet(app, 2.0, 22, (Cloth::default(), ClothPins(pins), flat_at(Vec3::ZERO)))
}

#[test]
fn a_rope_holds_a_body_of_any_mass_still() {
    for mass in [0.002, 0.05, 5.0, 1000.0] {
        let (mut app, bob) = pendulum(mass, 0.0);
        let states = app.track(bob, 270);
        assert!(states.iter().all(|state| state.position.y < -1.99), "{mass} kg was thrown up");
        for state in &states[240..] {
            assert_near(state.position.length(), 2.0, 0.04);
            assert_below(state.velocity.length(), 0.05);
        }
    }
}

#[test]
fn a_body_on_a_rope_swings_with_a_pendulums_period() {
    for mass in [2.0, 50.0] {
        let (mut app, bob) = pendulum(mass, 0.15);
        let states = app.track(bob, 330);
        let crosses =
            |frame: &usize| states[frame - 1].position.x * states[*frame].position.x < 0.0;
        let crossings = Vec::from_iter((1..states.len()).filter(crosses));
        let length = states[crossings[2]].position.length();
        assert_near((crossings[3] - crossings[1]) as f32 / 60.0, TAU * (length / G).sqrt(), 0.05);
    }
}

#[test]
fn a_crate_that_is_dropped_in_a_hammock_settles_and_falls_when_that_goes() {
    for mass in [0.05, 80.0] {
        let mut app = prepared(cloth_app());
        let cloth = hammock(&mut app);
        let load =
            app.spawn((SimBody::new(Cuboid::from_length(0.5)).with_mass(mass), at(0.02, 0.8, 0.0)));
        let states = app.track(load, 300);
        assert!(states[30..].iter().all(|it| it.position.y < 0.6), "{mass} kg was thrown up");
        assert_below(-0.25, states[299].position.y);
        states[240..]
            .iter()
            .for_each(|it| assert_below((it.position - states[299].position).y.abs(), 0.04));
        assert_below(grid_stretch(&cloth_after(&mut app, 1, cloth).positions, 2.0), 0.06);
        app.world_mut().despawn(cloth);
        assert_near(app.after(load, 60).velocity.y, -G, 0.04);
    }
}

#[test]
fn a_body_and_a_soft_body_share_their_momentum() {
    let mut app = prepared(cloth_app_with(Vec3::ZERO));
    let shape = mesh(&mut app, Sphere::new(0.3).mesh().ico(3).unwrap());
    let skin = Cloth { mass: Some(2.0), drag: 0.0, ..Cloth::rubber() };
    let soft = app.spawn((SimSoftBody::default(), skin, shape));
    let hard = app.spawn((ball(0.3).with_mass(3.0), at(0.8, 0.1, 0.0)));
    kick(&mut app, soft, Vec3::X * 2.0);
    let soft = center(&cloth_after(&mut app, 60, soft).velocities);
    let hard = app.state(hard).velocity;
    assert_at(2.0 * soft + 3.0 * hard, Vec3::X * 4.0, 0.08);
    assert_below(soft.x, hard.x);
}

#[test]
fn cloth_that_was_stretched_far_past_its_length_hangs_as_before() {
    let mut app = cloth_app();
    let hook = app.spawn(Transform::default());
    let bottom = ClothPin::along(vec3(-0.5, -0.5, 0.0), vec3(0.5, -0.5, 0.0)).to(hook);
    // It would tangle as it snaps back.
    let fabric = Cloth { self_collision: false, ..default() };
    let cloth = sheet(&mut app, 1.0, 12, (fabric, ClothPins(vec![top_edge(1.0), bottom])));
    for _ in 0..60 {
        app.component::<Transform>(hook).translation += vec3(0.0, -1.0, 0.3) / 60.0;
        app.steps(1);
    }
    assert_below(top_speed(&cloth_after(&mut app, 90, cloth)), 0.5);
    app.component::<ClothPins>(cloth).pop();
    for _ in 0..30 {
        assert_below(top_speed(&cloth_after(&mut app, 10, cloth)), 30.0);
    }
    let data = cloth_after(&mut app, 1, cloth);
    assert_below(grid_stretch(&data.positions, 1.0), 0.015);
    assert_near(center(&data.positions[132..]).y, -0.5, 0.1);
}

#[test]
fn a_flag_holds_in_a_storm_and_falls_when_it_ends() {
    // Among bodies, it may gain the most inertia.
    let mut app = prepared(cloth_app());
    app.spawn((ball(0.1), at(50.0, 0.0, 0.0)));
    let storm = app.spawn(ForceField::Wind { velocity: Vec3::X * 30.0, drag: 1.0 });
    let hoist = ClothPin::along(vec3(-0.7, -0.7, 0.0), vec3(-0.7, 0.7, 0.0));
    let flag = sheet(&mut app, 1.4, 22, (Cloth::default(), ClothPins(vec![hoist])));
    // It snaps taut, and then recovers.
    for (frames, most_stretch) in [(25, 0.25), (125, 0.05)] {
        let data = cloth_after(&mut app, frames, flag);
        assert_below(grid_stretch(&data.positions, 1.4), most_stretch);
        assert_below(1.0, top_speed(&data));
    }
    app.world_mut().despawn(storm);
    assert_below(cloth_after(&mut app, 90, flag).positions[21].y, -0.3);
}
