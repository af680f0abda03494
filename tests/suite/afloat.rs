//! Our rigid bodies among fluids and grains.

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{physics::MatterParticle, prelude::*};
use harness::{FRAME, MatterLab, Stepping};

use crate::{basin::*, flotation::*, support::*};

fn coupled_app() -> App {
    let mut app = matter_app(SPACING);
    let first = app.spawn(SimBody::new(Sphere::new(1.0)));
    app.settle().unwrap();
    app.world_mut().despawn(first);
    app
}

fn body(app: &mut App, shape: impl Into<BodyShape>, density: f32, place: Transform) -> Entity {
    app.spawn((SimBody::new(shape).with_density(density), place))
}

/// A body's pose in each frame.
fn track(app: &mut App, body: Entity, seconds: f32) -> Vec<Transform> {
    let poses = Vec::from_iter((0..(seconds * 60.0) as u32).map(|_| {
        app.steps(1);
        *app.component(body)
    }));
    assert_eq!(app.take_errors(), []);
    poses
}

#[test]
fn bodies_float_at_archimedes_draught() {
    for density in [20.0, 250.0, 500.0, 750.0] {
        let mut app = coupled_app();
        fill_tank(&mut app, Fluid::water(), POOL);
        let raft = body(&mut app, RAFT, density, above(POOL, 0.12));
        assert_floats(&track(&mut app, raft, 4.0), RAFT, density);
    }
}

#[test]
fn a_plank_that_is_dropped_on_its_edge_floats_flat() {
    let (mut app, shape) = (coupled_app(), Cuboid::new(0.45, 0.1, 0.3));
    fill_tank(&mut app, Fluid::water(), POOL);
    let place = above(POOL, 0.2).with_rotation(Quat::from_rotation_x(1.2));
    let plank = body(&mut app, shape, 450.0, place);
    assert_floats(&track(&mut app, plank, 4.0), shape, 450.0);
}

#[test]
fn a_raft_bears_a_load_that_never_gets_wet() {
    let mut app = coupled_app();
    fill_tank(&mut app, Fluid::water(), POOL);
    let (shape, load) = (Cuboid::new(0.45, 0.12, 0.4), Cuboid::new(0.2, 0.02, 0.2));
    let raft = body(&mut app, shape, 100.0, above(POOL, 0.06));
    body(&mut app, load, 300.0 * shape.volume() / load.volume(), above(POOL, 0.13));
    assert_floats(&track(&mut app, raft, 4.0), shape, 400.0);
}

#[test]
fn a_fill_leaves_out_new_bodies_of_which_the_dense_stay_down_and_the_light_rise() {
    let (mut app, cube) = (coupled_app(), Cuboid::from_length(0.2));
    let size = vec3(0.8, 0.6, 0.5);
    let water = fill_tank(&mut app, Fluid::water(), size);
    let [stone, cork] = [(1500.0, 0.2), (700.0, 0.6)]
        .map(|(density, x)| body(&mut app, cube, density, Transform::from_xyz(x, 0.35, 0.25)));
    let volume = after(&mut app, 1, water).len() as f32 * SPACING.powi(3);
    assert_near(volume, size.element_product() - 2.0 * cube.volume(), 0.001);
    assert_below(track(&mut app, stone, 3.0).last().unwrap().translation.y, 0.1 + 2.5 * SPACING);
    assert_below(size.y - 0.1, app.component::<Transform>(cork).translation.y);
}

#[test]
fn a_flood_lifts_a_light_body_off_the_floor_and_leaves_a_dense_one() {
    let flat = Cuboid::new(0.4, 0.1, 0.35);
    for density in [50.0, 500.0, 1300.0] {
        let mut app = coupled_app();
        fill_tank(&mut app, Fluid::water(), POOL);
        let raft = body(&mut app, flat, density, above(POOL, 0.05 - POOL.y));
        let poses = track(&mut app, raft, 4.0);
        match density < WATER {
            true => assert_is_lifted(&poses, flat, density),
            false => assert_below(heights(&poses)[2], 0.05 + 0.5 * SPACING),
        }
    }
}

#[test]
fn water_does_not_pin_a_light_body_to_a_wall_or_in_a_corner() {
    for z in [0.1, 0.25] {
        let (mut app, size) = (coupled_app(), vec3(0.6, 0.55, 0.5));
        fill_tank(&mut app, Fluid::water(), size);
        let cork =
            body(&mut app, Cuboid::from_length(0.2), 650.0, Transform::from_xyz(0.1, 0.1, z));
        assert_below(size.y - 0.12, track(&mut app, cork, 4.0).last().unwrap().translation.y);
    }
}

#[test]
fn water_that_is_shallower_than_its_draught_leaves_a_body_aground() {
    let (mut app, shallows) = (coupled_app(), POOL.with_y(0.1));
    fill_tank(&mut app, Fluid::water(), shallows);
    let block = body(&mut app, Cuboid::from_length(0.3), 500.0, above(shallows, 0.05));
    assert_below(heights(&track(&mut app, block, 2.0))[2], 0.15 + 0.2 * SPACING);
}

#[test]
fn bodies_come_to_rest_on_sand() {
    for density in [50.0, 600.0, 2500.0] {
        let mut app = coupled_app();
        fill_tank(&mut app, Grains::sand(), BED);
        let block = body(&mut app, Cuboid::new(0.3, 0.2, 0.3), density, above(BED, 0.6));
        assert_rests_on_sand(&track(&mut app, block, 2.5), 0.1);
    }
}

#[test]
fn a_stack_comes_to_rest_on_sand() {
    let (mut app, shape) = (coupled_app(), Cuboid::new(0.3, 0.2, 0.3));
    fill_tank(&mut app, Grains::sand(), BED);
    let lower = body(&mut app, shape, 400.0, above(BED, 0.1));
    let upper = body(&mut app, shape, 1200.0, above(BED, 0.3));
    let [low, _, high] = heights(&track(&mut app, upper, 2.5)[100..]);
    assert_below(high - low, 0.15 * SPACING);
    assert_near(low, app.component::<Transform>(lower).translation.y + 0.2, 0.02);
    assert_below(BED.y + 0.3 - SPACING, low);
}

#[test]
fn momentum_is_kept_between_a_body_and_a_blob() {
    for (density, share) in [(700.0, 0.015), (30.0, 0.15)] {
        let (mut app, shape) = (coupled_app(), Cuboid::new(0.2, 0.4, 0.4));
        set_gravity(&mut app, Vec3::ZERO);
        let blob = MatterFill::new(Cuboid::from_length(0.25)).moving_at(Vec3::X * 2.0);
        let water = app.spawn((Fluid::water(), blob));
        let target = body(&mut app, shape, density, Transform::from_xyz(0.5, 0.05, 0.0));
        let (particles, blob_mass) = (after(&mut app, 60, water), WATER * 0.25_f32.powi(3));
        let BodyState { velocity, spin, .. } = *app.component(target);
        let in_blob = mean(&particles, |it| it.velocity.x) * blob_mass;
        assert_near(velocity.x * density * shape.volume() + in_blob, 2.0 * blob_mass, share);
        assert_below(0.4, velocity.x);
        assert_below(0.0, spin.z);
    }
}

#[test]
fn bodies_smaller_than_a_spacing_gain_no_more_than_the_head_of_pressure() {
    for is_sand in [false, true] {
        let mut app = coupled_app();
        match is_sand {
            true => fill_tank(&mut app, Grains::sand(), BED),
            false => fill_tank(&mut app, Fluid::water(), BED),
        };
        let crumbs = Vec::from_iter((0..12).map(|nth| {
            let (size, density) = ([0.004, 0.02][nth % 2], [20.0, 600.0, 8000.0][nth % 3]);
            let place = Transform::from_xyz(0.08 + 0.04 * nth as f32, BED.y + 0.2, 0.29);
            match nth < 6 {
                true => body(&mut app, Sphere::new(size / 2.0), density, place),
                false => body(&mut app, Cuboid::new(size, size, 2.0 * size), density, place),
            }
        }));
        for frame in 0..120 {
            app.steps(1);
            for (nth, crumb) in crumbs.iter().enumerate() {
                let BodyState { position, velocity, .. } = *app.component(*crumb);
                let height = position.y + velocity.length_squared() / (2.0 * GRAVITY);
                assert!(
                    position.min_element() > 0.0 && height < 2.0 * BED.y + 0.3,
                    "{nth} is at {position} with {velocity} in frame {frame}"
                );
            }
        }
        assert_eq!(app.take_errors(), []);
    }
}

/// Water, sand, and a body on each.
fn beach() -> (App, [Entity; 4]) {
    let mut app = coupled_app();
    app.tank(Vec3::ZERO, vec3(0.7, 1.0, 0.3));
    let size = vec3(0.35, 0.2, 0.3);
    let water = app.fill_box((Fluid::water(), Name::new("water")), Vec3::ZERO, size);
    let sand = app.fill_box((Grains::sand(), Name::new("sand")), Vec3::X * size.x, size);
    let log =
        body(&mut app, Capsule3d::new(0.06, 0.1), 300.0, Transform::from_xyz(0.15, 0.35, 0.15));
    let brick =
        body(&mut app, Cuboid::from_length(0.12), 1800.0, Transform::from_xyz(0.5, 0.3, 0.15));
    (app, [water, sand, log, brick])
}

/// With time stopped.
fn state((app, all): &mut (App, [Entity; 4])) -> ([Vec<MatterParticle>; 2], [BodyState; 2]) {
    app.insert_resource(TimeUpdateStrategy::ManualDuration(default()));
    let particles = [all[0], all[1]].map(|it| after(app, 1, it));
    app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
    (particles, [all[2], all[3]].map(|it| *app.component(it)))
}

#[test]
fn a_scene_with_both_repeats_at_any_frame_rate_and_from_its_two_snapshots() {
    let [mut first, mut hurried, mut reloaded] = [(); 3].map(|()| beach());
    let (matter, bodies) = (first.0.inbox::<MatterSaved>(), first.0.inbox::<BodiesSaved>());
    first.0.steps(23);
    simulation(&mut first.0).save();
    first.0.world_mut().resource_mut::<BodySimulation>().save();
    first.0.steps(25);
    let expected = state(&mut first);

    hurried.0.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME * 4));
    hurried.0.steps(12);
    assert!(state(&mut hurried) == expected);

    reloaded.0.steps(3);
    simulation(&mut reloaded.0).restore(matter.take().remove(0).0);
    reloaded.0.world_mut().resource_mut::<BodySimulation>().restore(bodies.take().remove(0).0);
    reloaded.0.steps(24);
    assert!(state(&mut reloaded) == expected);
}

/// Small enough for a simulated device.
#[test]
fn every_coupling_kernel_runs() {
    let mut app = coupled_app();
    set_gravity(&mut app, Vec3::ZERO);
    settings(&mut app).substeps = Some(2);
    app.insert_resource(BodySettings { substeps: Some(2) });
    let block = body(&mut app, Cuboid::from_length(0.1), 500.0, default());
    scatter(&mut app, Grains::sand(), [-0.03, 0.03].map(|y| [vec3(-0.09, y, 0.0), Vec3::X]));
    app.steps(3);
    assert_below(0.05, app.component::<BodyState>(block).velocity.x);
}
