//! Fluids against experiments and formulas.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{
    MatterLab,
    experiments::{DAM_BREAK, dam_break},
    mean_compression,
};

use crate::{basin::*, support::*};

fn value_at(curve: &[[f32; 2]], time: f32) -> f32 {
    let after = curve.iter().position(|[at, _]| *at > time).unwrap();
    let ([from, low], [to, high]) = (curve[after - 1], curve[after]);
    low.lerp(high, (time - from) / (to - from))
}

#[test]
fn a_dam_breaks_as_martin_and_moyce_measured_even_far_from_the_origin() {
    let [near, far] = [Vec3::ZERO, vec3(10_000.0, -10_000.0, 10_000.0)]
        .map(|corner| dam_break(&mut compute_app(), 0.5, 16, corner));
    for [time, front] in DAM_BREAK {
        assert_near(value_at(&near, time), front, 0.1);
        assert_near(value_at(&far, time), value_at(&near, time), 0.02);
    }
}

#[test]
fn still_water_stays_still_and_keeps_its_volume_at_any_scale() {
    for spacing in [0.005, 0.05, 2.0] {
        let (mut app, size) = (matter_app(spacing), vec3(8.0, 20.0, 8.0) * spacing);
        app.tank(Vec3::ZERO, size);
        let water = app.fill_box(Fluid::water(), Vec3::ZERO, size);
        let particles = after(&mut app, (900.0 * spacing.sqrt()) as usize, water);
        assert_eq!(particles.len(), 8 * 20 * 8);
        // Against the speed of a fall through its depth.
        let fall = (2.0 * GRAVITY * size.y).sqrt();
        assert_below(mean(&particles, speed) / fall, 0.003);
        assert_below(most(&particles, speed) / fall, 0.03);
        assert_near(2.0 * mean(&particles, height), size.y, 0.02);
        assert_below(mean_compression(&particles, spacing), 0.02);
    }
}

#[test]
fn substeps_rise_with_the_depth_that_is_poured() {
    let mut app = matter_app(0.05);
    app.tank(Vec3::ZERO, Vec3::splat(0.2));
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, vec3(0.2, 0.5, 0.2));
    app.steps(10);
    let shallow = simulation(&mut app).substeps();
    for layer in 1..10 {
        app.steps(1);
        app.fill_box(Fluid::water(), Vec3::Y * 0.5 * layer as f32, vec3(0.2, 0.5, 0.2));
    }
    let bottom = after(&mut app, 200, water);
    assert!(simulation(&mut app).substeps() > 2 * shallow);
    // Twice the mean.
    assert_below(mean_compression(&bottom, 0.05), 0.04);
}

#[test]
fn a_basin_sloshes_with_the_period_of_a_gravity_wave() {
    let (mut app, size) = (matter_app(0.05), vec3(1.2, 0.5, 0.2));
    app.tank(Vec3::ZERO, size);
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, size);
    set_gravity(&mut app, vec3(1.0, -GRAVITY, 0.0));
    app.steps(20);
    set_gravity(&mut app, vec3(0.0, -GRAVITY, 0.0));
    let sways = Vec::from_iter(
        (0..150).map(|_| mean(&after(&mut app, 1, water), |it| it.position.x) - 0.6),
    );
    let wavenumber = PI / size.x;
    assert_near(
        period_of(&sways),
        TAU / (GRAVITY * wavenumber * (wavenumber * size.y).tanh()).sqrt(),
        0.05,
    );
}

/// From the first and the third crossing of zero, in seconds.
fn period_of(frames: &[f32]) -> f32 {
    let crossings = frames.windows(2).zip(0..).filter(|(pair, _)| pair[0] * pair[1] < 0.0);
    let times =
        Vec::from_iter(crossings.map(|(pair, at)| at as f32 + pair[0] / (pair[0] - pair[1])));
    (times[2] - times[0]) / 60.0
}

#[test]
fn a_drop_wobbles_with_rayleighs_period() {
    let (mut app, surface_tension) = (weightless_app(0.05), 150.0);
    let drop = Fluid { surface_tension, ..Fluid::water() }.filling(Sphere::new(0.5));
    let drop = app.spawn((drop, Transform::from_scale(vec3(1.21, 1.0 / 1.1, 1.0 / 1.1))));
    let stretch = |app: &mut App| {
        mean(&after(app, 1, drop), |it| 3.0 * it.position.x.powi(2) - it.position.length_squared())
    };
    let stretches = Vec::from_iter((0..220).map(|_| stretch(&mut app)));
    let rayleigh = TAU / (8.0 * surface_tension / (998.0 * 0.5_f32.powi(3))).sqrt();
    assert_near(period_of(&stretches), rayleigh, 0.25);
    assert_below(after(&mut app, 1, drop).iter().map(|it| it.velocity).sum::<Vec3>().length(), 1.0);
}

#[test]
fn a_viscous_film_runs_down_a_slope_at_nusselts_speed() {
    let (mut app, viscosity, depth, pull) = (matter_app(0.05), 200.0, 0.4, 0.5);
    app.tank(Vec3::ZERO, vec3(100.0, 1.0, 100.0));
    // Walls and their drag are too far to be felt in the middle, and the fluid is too slow to slump.
    set_gravity(&mut app, vec3(pull, -0.3, 0.0));
    let fluid = Fluid { viscosity, surface_tension: 0.0, ..Fluid::water() };
    let film = app.fill_box(fluid, vec3(5.0, 0.0, 5.0), vec3(1.6, depth, 1.6));
    let mut middle = after(&mut app, 50, film);
    middle.retain(|it| it.position.xz().distance(vec2(5.85, 5.8)) < 0.25);
    let (depth, nu) = (2.0 * mean(&middle, height), viscosity / 998.0);
    let settled = 1.0 - (-nu * (PI / 2.0 / depth).powi(2) * 50.0 / 60.0).exp();
    assert_near(
        mean(&middle, |it| it.velocity.x),
        pull * depth.powi(2) / (3.0 * nu) * settled,
        0.2,
    );
}

#[test]
fn honey_spreads_far_more_slowly_than_water_at_any_scale() {
    for spacing in [0.01, 0.2] {
        let [water, honey] = [Fluid::water(), Fluid::honey()].map(|fluid| {
            let (mut app, side) = (matter_app(spacing), 8.0 * spacing);
            app.floor();
            let blob = app.fill_box(fluid, vec3(-0.5, 0.0, -0.5) * side, Vec3::splat(side));
            mean(&after(&mut app, (120.0 * spacing.sqrt()) as usize, blob), height) / side
        });
        assert_below(2.0 * water, honey);
        assert_below(honey, 0.47);
    }
}

#[test]
fn fluids_layer_by_density() {
    let (mut app, size) = (matter_app(0.05), vec3(0.4, 0.5, 0.3));
    app.tank(Vec3::ZERO, size.with_x(0.8));
    let [heavy, light] = [(1500.0, 0.0), (700.0, 0.4)]
        .map(|(density, x)| app.fill_box(Fluid { density, ..Fluid::water() }, Vec3::X * x, size));
    // Apart, their centres are a quarter and three quarters of the way up.
    assert_near(mean(&after(&mut app, 400, heavy), height), 0.125, 0.2);
    assert_near(mean(&after(&mut app, 1, light), height), 0.375, 0.07);
}

#[test]
fn vorticity_keeps_a_splash_livelier_but_bounded() {
    let [plain, lively] = [0.0, 1.0].map(|vorticity| {
        let mut app = matter_app(0.05);
        app.tank(Vec3::ZERO, vec3(0.8, 1.0, 0.4));
        let water =
            app.fill_box(Fluid { vorticity, ..Fluid::water() }, Vec3::ZERO, vec3(0.4, 0.8, 0.4));
        mean(&after(&mut app, 180, water), speed)
    });
    assert_below(1.2 * plain, lively);
    assert_below(lively, 1.0);
}

fn mean_load(app: &mut App, collider: Entity) -> ColliderLoad {
    (0..30).fold(default(), |sum: ColliderLoad, _| {
        app.steps(1);
        let ColliderLoad { force, torque } = *app.component(collider);
        ColliderLoad { force: sum.force + force / 30.0, torque: sum.torque + torque / 30.0 }
    })
}

#[test]
fn a_tank_bears_its_waters_weight_and_pressure() {
    let (mut app, size) = (matter_app(0.05), vec3(0.6, 0.8, 0.5));
    let [floor, wall, ..] = app.tank(Vec3::ZERO, size);
    app.world_mut().insert_batch([floor, wall].map(|it| (it, ColliderLoad::default())));
    app.fill_box(Fluid::water(), Vec3::ZERO, size);
    app.steps(90);
    let (weight, on_floor) = (998.0 * GRAVITY * size.element_product(), mean_load(&mut app, floor));
    assert_near(on_floor.force.y, -weight, 0.01);
    assert_near(on_floor.torque.z, -weight * size.x / 2.0, 0.02);
    assert_near(on_floor.torque.x, weight * size.z / 2.0, 0.02);
    assert_near(
        mean_load(&mut app, wall).force.x,
        -998.0 * GRAVITY * size.y.powi(2) * size.z / 2.0,
        0.08,
    );
}

#[test]
fn a_submerged_ball_feels_archimedes_force_as_a_solid_or_as_a_mesh() {
    for is_mesh in [false, true] {
        let (mut app, size, ball) = (matter_app(0.05), vec3(0.8, 0.3, 0.8), Sphere::new(0.25));
        app.tank(Vec3::ZERO, size);
        let mesh = app.world_mut().add_asset::<Mesh>(ball.mesh().ico(2).unwrap());
        let shape = if is_mesh { SimCollider::from(mesh) } else { ball.into() };
        let collider =
            app.spawn((shape, ColliderLoad::default(), Transform::from_xyz(0.4, 0.4, 0.4)));
        app.fill_box(Fluid::water(), Vec3::Y * 0.7, size.with_y(0.8));
        app.steps(180);
        let lift = 998.0 * GRAVITY * 4.0 / 3.0 * PI * ball.radius.powi(3);
        assert_near(mean_load(&mut app, collider).force.y, lift, 0.12);
    }
}

#[test]
fn a_light_box_floats_at_its_draught_by_the_manuals_recipe() {
    let (mut app, size, raft) = (matter_app(0.05), vec3(0.9, 0.3, 0.9), Cuboid::new(0.5, 0.3, 0.5));
    app.tank(Vec3::ZERO, size);
    app.fill_box(Fluid::water(), Vec3::ZERO, size);
    let body = app.spawn((
        SimCollider::from(raft),
        ColliderLoad::default(),
        Transform::from_xyz(0.45, 0.52, 0.45),
    ));
    let (mass, mut rise) = (150.0 * raft.volume(), 0.0);
    for _ in 0..400 {
        app.steps(1);
        let lift = app.component::<ColliderLoad>(body).force.y;
        rise += (lift - mass * GRAVITY) / (mass + 998.0 * raft.volume()) / 60.0;
        app.component::<Transform>(body).translation.y += rise / 60.0;
    }
    let level = size.y + mass / 998.0 / (size.x * size.z);
    assert_below(
        (app.component::<Transform>(body).translation.y - (level + 0.15 - 0.045)).abs(),
        0.02,
    );
}

#[test]
fn a_block_of_water_that_lands_flat_does_not_bounce_or_jet() {
    let (mut app, size) = (matter_app(0.05), vec3(0.5, 0.35, 0.5));
    app.tank(Vec3::ZERO, size);
    let water = app.fill_box(Fluid::water(), Vec3::Y * 0.4, size);
    app.steps(24);
    let heights = (0..12)
        .map(|_| after(&mut app, 5, water))
        .map(|all| vec2(mean(&all, height), most(&all, height)));
    let highest = heights.fold(Vec2::ZERO, Vec2::max);
    assert_below(highest.x, 0.175 + 0.1);
    assert_below(highest.y, 2.0);
}

#[test]
fn crushed_water_leans_to_no_side() {
    let (mut app, size) = (matter_app(0.05), vec3(0.6, 0.4, 0.6));
    app.tank(Vec3::ZERO, size);
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, size);
    let piston = app.spawn((
        SimCollider::from(InfinitePlane3d::new(Vec3::NEG_Y)),
        Transform::from_xyz(0.0, 0.4, 0.0),
    ));
    for _ in 0..44 {
        app.component::<Transform>(piston).translation.y -= 0.005;
        app.steps(1);
    }
    let crushed = after(&mut app, 30, water);
    assert_near(mean(&crushed, |it| it.position.x), 0.3, 0.15);
    assert_near(mean(&crushed, |it| it.position.z), 0.3, 0.15);
}
