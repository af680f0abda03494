//! Grains against experiments and formulas.

use bevy::prelude::*;
use bevy_opencl::{physics::MatterParticle, prelude::*};
use harness::{
    MatterLab,
    experiments::{published_run_out, run_out},
    mean_overlap,
};

use crate::{basin::*, support::*};

#[test]
fn a_column_spreads_as_lube_measured() {
    for (aspect, across) in [(0.6, 18.0), (3.0, 11.0)] {
        assert_near(run_out(&mut compute_app(), aspect, across), published_run_out(aspect), 0.2);
    }
}

/// Of the flank of a heap around the Y axis, in degrees, by least squares on the tops of rings.
fn slope_of(heap: &[MatterParticle], spacing: f32) -> f32 {
    let mut rings = [0.0_f32; 200];
    heap.iter()
        .for_each(|it| rings[((it.position.xz().length() / spacing) as usize).min(199)] += 1.0);
    let depth = |ring: usize| {
        vec2(ring as f32 + 0.5, rings[ring] / (std::f32::consts::TAU * (ring as f32 + 0.5)))
    };
    let flank = Vec::from_iter((3..199).map(depth).take_while(|at| at.y > 1.5));
    let center = flank.iter().sum::<Vec2>() / flank.len() as f32;
    let moments: Vec2 = flank.iter().map(|at| (at - center) * (at.x - center.x)).sum();
    (-moments.y / moments.x).atan().to_degrees()
}

#[test]
fn poured_heaps_stand_steeper_with_friction_and_come_to_rest() {
    let [usual, rough] = [1.0, 1.25].map(|times| {
        let (mut app, sand) = (matter_app(0.02), Grains::sand());
        app.floor();
        let grains = Grains {
            static_friction: times * sand.static_friction,
            kinetic_friction: times * sand.kinetic_friction,
            ..sand
        };
        let nozzle = MatterNozzle { radius: 0.05, speed: 0.7 };
        let heap = app.spawn((grains, nozzle));
        // Just over the top, as a funnel is raised.
        for frame in 1..=360 {
            app.component::<Transform>(heap).translation.y = 0.04 + 0.035 * (frame as f32).cbrt();
            app.steps(1);
        }
        app.component::<MatterNozzle>(heap).speed = 0.0;
        let (settled, later) = (after(&mut app, 120, heap), after(&mut app, 60, heap));
        assert_below(mean(&later, speed), 1e-3);
        let drift = settled.iter().zip(&later).map(|(a, b)| a.position.distance(b.position));
        assert_below(drift.sum::<f32>() / later.len() as f32, 1e-4);
        assert_below(mean_overlap(&later, 0.02), 0.05);
        slope_of(&later, 0.02)
    });
    assert_below(25.0, usual);
    assert_below(usual + 1.0, rough);
    assert_below(rough, 40.0);
}

#[test]
fn a_grain_holds_on_a_slope_up_to_its_static_friction_and_then_slides_by_the_kinetic() {
    for (steepness, slides) in [(0.58, false), (0.62, true)] {
        let mut app = matter_app(0.05);
        app.floor();
        let grains = Grains { static_friction: 0.6, kinetic_friction: 0.3, ..Grains::sand() };
        let grain = scatter(&mut app, grains, [[Vec3::Y * 0.03, Vec3::ZERO]]);
        app.steps(20);
        set_gravity(&mut app, vec3(steepness * GRAVITY, -GRAVITY, 0.0));
        let speed = after(&mut app, 60, grain)[0].velocity.x;
        assert_near(speed, if slides { (steepness - 0.3) * GRAVITY } else { 0.0 }, 0.01);
    }
}

#[test]
fn sand_in_a_tank_keeps_its_volume_and_cohesion_holds_a_block_up() {
    let size = vec3(0.5, 0.6, 0.5);
    let top = |cohesion, has_tank| {
        let mut app = matter_app(0.05);
        let room = if has_tank { 0.0 } else { 50.0 };
        app.tank(vec3(-room, 0.0, -room), size + 2.0 * room);
        let sand = app.fill_box(Grains { cohesion, ..Grains::sand() }, Vec3::ZERO, size);
        let sand = after(&mut app, 120, sand);
        assert_near(sand.len() as f32, 1200.0, 0.05);
        2.0 * mean(&sand, height)
    };
    assert_near(top(0.0, true), size.y, 0.15);
    assert_below(top(0.0, false), 0.6 * size.y);
    assert_below(0.8 * size.y, top(10_000.0, false));
}

#[test]
fn sand_sinks_in_water_and_light_grains_float() {
    let (mut app, size) = (matter_app(0.05), vec3(0.5, 0.5, 0.4));
    app.tank(Vec3::ZERO, size);
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, size);
    let [sand, cork] = [(1600.0, 0.0), (150.0, 0.3)].map(|(density, x)| {
        app.fill_box(Grains { density, ..Grains::sand() }, vec3(x, 0.6, 0.0), vec3(0.2, 0.2, 0.4))
    });
    assert_below(mean(&after(&mut app, 240, sand), height), 0.15);
    assert_below(0.5, mean(&after(&mut app, 1, cork), height));
    assert_below(mean(&after(&mut app, 1, water), speed), 0.1);
}

#[test]
fn collisions_between_any_kinds_keep_momentum() {
    let mut app = weightless_app(0.05);
    let ball = |x: f32| {
        (
            MatterFill::new(Sphere::new(0.2)).moving_at(Vec3::X * -5.0 * x),
            Transform::from_xyz(x, 0.2 * x, 0.0),
        )
    };
    let all = [
        (app.spawn((Grains::sand(), ball(0.3))), 1600.0),
        (app.spawn((Fluid::honey(), ball(-0.3))), 1420.0),
        (app.spawn((Grains { density: 300.0, ..Grains::sand() }, ball(0.8))), 300.0),
    ];
    let (mut before, mut later) = (Vec3::ZERO, Vec3::ZERO);
    app.steps(40);
    for (entity, density) in all {
        let start = Vec3::X * -5.0 * app.component::<Transform>(entity).translation.x;
        for particle in after(&mut app, 1, entity) {
            (before, later) = (before + start * density, later + particle.velocity * density);
        }
    }
    assert_below(before.distance(later), 5e-3 * before.length());
}

#[test]
fn a_pile_that_is_suddenly_crushed_recovers_without_bursting() {
    let (mut app, size) = (matter_app(0.05), vec3(0.35, 1.0, 0.35));
    app.tank(Vec3::ZERO, size);
    let sand = Grains { static_friction: 0.1, kinetic_friction: 0.1, ..Grains::sand() };
    let sand = app.fill_box(sand, Vec3::ZERO, size);
    app.steps(10);
    set_gravity(&mut app, Vec3::NEG_Y * 12.0 * GRAVITY);
    for _ in 0..30 {
        assert_below(2.0 * mean(&after(&mut app, 5, sand), height), size.y);
    }
    assert_below(mean_overlap(&after(&mut app, 60, sand), 0.05), 0.06);
}
