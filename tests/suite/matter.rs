//! Fluids and grains in a game: adding and removing, colliders, time, probes and bad input.

use std::{f32::consts::PI, time::Duration};

use bevy::{ecs::entity_disabling::Disabled, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{FRAME, MatterLab};

use crate::{basin::*, support::*};

fn set_frame(app: &mut App, frame: Duration) {
    app.insert_resource(TimeUpdateStrategy::ManualDuration(frame));
}

fn each_kind(mut test: impl FnMut(&dyn Fn(&mut App, Vec<[Vec3; 2]>) -> Entity)) {
    test(&|app, particles| scatter(app, Fluid::water(), particles));
    test(&|app, particles| scatter(app, Grains::sand(), particles));
}

#[test]
fn any_shape_is_filled_to_its_volume() {
    let (mut app, turned) = (weightless_app(0.05), Quat::from_rotation_z(0.7));
    let shapes: [(Mesh, f32); 4] = [
        (Cuboid::new(0.53, 0.81, 0.67).into(), 0.53 * 0.81 * 0.67),
        (Sphere::new(0.4).into(), Sphere::new(0.4).volume()),
        (Torus::new(0.2, 0.6).into(), Torus::new(0.2, 0.6).volume()),
        (Cone::new(0.5, 1.0).into(), PI / 12.0),
    ];
    for (mesh, volume) in shapes {
        let place = Transform::from_xyz(5.0, -3.0, 1.0)
            .with_rotation(turned)
            .with_scale(vec3(-1.0, 1.5, 1.0));
        let fill = MatterFill::from_asset(app.world_mut().add_asset(mesh));
        for entity in [
            app.spawn((Fluid::water(), fill.clone(), place)),
            app.spawn((Grains::sand(), fill, place.with_translation(Vec3::ZERO))),
        ] {
            let particles = after(&mut app, 1, entity);
            assert_near(particles.len() as f32 * 0.05_f32.powi(3), 1.5 * volume, 0.04);
            let center = app.component::<Transform>(entity).translation;
            assert_below(
                most(&particles, |it| (turned.inverse() * (it.position - center)).z.abs()),
                0.61,
            );
            app.world_mut().despawn(entity);
        }
    }
}

#[test]
fn the_spacing_suits_the_first_fill_at_any_scale_and_a_fill_avoids_solids() {
    let mut app = matter_app(1.0);
    settings(&mut app).spacing = None;
    for side in [0.1, 40.0] {
        let water = app.spawn(Fluid::water().filling(Cuboid::from_length(side)));
        let whole = after(&mut app, 1, water).len() as f32;
        let spacing = simulation(&mut app).spacing().unwrap();
        assert!((3500.0..110_000.0).contains(&whole));
        assert_near(whole * spacing.powi(3), side.powi(3), 0.05);
        let floor = app.floor();
        app.component::<Matter>(water).clear();
        app.world_mut().entity_mut(water).insert(MatterFill::new(Cuboid::from_length(side)));
        assert_near(after(&mut app, 1, water).len() as f32, whole / 2.0, 0.1);
        [floor, water].into_iter().for_each(|entity| assert!(app.world_mut().despawn(entity)));
    }
}

#[test]
fn a_nozzle_pours_its_rate_and_a_drain_takes_it_away() {
    let mut app = matter_app(0.02);
    let nozzle = MatterNozzle { radius: 0.08, speed: 1.3 };
    let aimed = Transform::from_rotation(Quat::from_rotation_z(PI / 2.0));
    let streams = [
        app.spawn((Fluid::water(), nozzle, aimed)),
        app.spawn((Grains::sand(), nozzle, aimed.with_translation(Vec3::Z))),
    ];
    app.steps(28);
    for (stream, frames) in streams.into_iter().zip([29.0, 30.0]) {
        let particles = after(&mut app, 1, stream);
        assert_near(
            particles.len() as f32 * 0.02_f32.powi(3),
            PI * 0.08 * 0.08 * 1.3 * frames / 60.0,
            0.06,
        );
        assert_near(mean(&particles, |it| it.velocity.x), 1.3, 0.02);
        app.component::<MatterNozzle>(stream).speed = 0.0;
    }
    app.spawn(ForceField::KillInside(KillRegion::Below(-1.0)));
    assert_eq!(after(&mut app, 45, streams[0]), []);
    assert_eq!(app.component::<Matter>(streams[1]).count(), 0);
    app.steps(2);
    assert_eq!(simulation(&mut app).spacing(), None);
}

#[test]
fn a_narrow_nozzle_pours_its_rate() {
    for radius in [0.01, 0.025, 0.035, 0.05, 0.075] {
        let (mut app, nozzle) = (weightless_app(0.05), MatterNozzle { radius, speed: 20.0 });
        let both = [
            app.spawn((Fluid::water(), nozzle)),
            app.spawn((Grains::sand(), nozzle, Transform::from_xyz(1.0, 0.0, 0.0))),
        ];
        app.steps(60);
        for stream in both {
            let volume = app.component::<Matter>(stream).count() as f32 * 0.05_f32.powi(3);
            assert_near(volume, PI * radius * radius * 20.0, 0.03);
        }
    }
}

#[test]
fn a_probe_keeps_its_level_while_a_nozzle_fills_the_tank() {
    let mut app = matter_app(0.05);
    app.tank(Vec3::ZERO, Vec3::splat(0.7));
    app.fill_box(Fluid::water(), Vec3::ZERO, vec3(0.7, 0.25, 0.7));
    app.spawn((
        Fluid::water(),
        MatterNozzle { radius: 0.15, speed: 2.0 },
        Transform::from_xyz(0.35, 0.9, 0.35),
    ));
    let probe = app.spawn(MatterProbe::Box(Cuboid::new(0.4, 9.0, 0.4)));
    for _ in 0..60 {
        app.steps(1);
        assert_below(0.15, app.component::<MatterReading>(probe).level.unwrap());
    }
}

#[test]
fn ids_from_an_old_readback_remove_only_those_particles() {
    let mut app = matter_app(0.05);
    app.tank(Vec3::ZERO, Vec3::ONE);
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, Vec3::splat(0.4));
    let old = Vec::from_iter(after(&mut app, 1, water).iter().map(|it| it.id));
    app.component::<Matter>(water).remove(old.iter().copied().filter(|id| id % 2 == 0));
    app.steps(20);
    // More than there is room for, so that the buffers grow.
    app.world_mut()
        .entity_mut(water)
        .insert((MatterFill::new(Cuboid::new(0.8, 0.4, 0.8)), Transform::from_xyz(0.5, 1.0, 0.5)));
    app.steps(20);
    app.component::<Matter>(water).remove(old.iter().copied().filter(|id| id % 3 == 0));
    let kept = old.iter().copied().filter(|id| id % 2 != 0 && id % 3 != 0).chain(512..512 + 2048);
    assert_eq!(
        Vec::from_iter(after(&mut app, 1, water).iter().map(|it| it.id)),
        Vec::from_iter(kept)
    );
}

#[test]
fn despawning_takes_only_its_own_particles_and_memory_returns() {
    let mut app = matter_app(0.05);
    app.floor();
    app.steps(2);
    let memory = |app: &App| app.world().resource::<ClContext>().memory_in_use();
    let before = memory(&app);
    let sand = app.fill_box(Grains::sand(), Vec3::X, Vec3::splat(0.3));
    let count = after(&mut app, 1, sand).len();
    for _ in 0..40 {
        let water = app.fill_box(Fluid::water(), Vec3::ZERO, Vec3::splat(0.3));
        assert_eq!(after(&mut app, 1, water).len(), 216);
        app.world_mut().despawn(water);
    }
    assert_eq!(after(&mut app, 20, sand).len(), count);
    app.world_mut().despawn(sand);
    app.step_until(|app| memory(app) < before + 100_000);
}

#[test]
fn particles_at_one_point_part_at_a_bounded_speed() {
    each_kind(|spawn| {
        for count in [2, 5000] {
            let mut app = weightless_app(0.05);
            let clump = spawn(&mut app, vec![[Vec3::ONE, Vec3::ZERO]; count]);
            app.steps(2);
            assert_eq!(simulation(&mut app).crowded() > 0, count > 2);
            let particles = after(&mut app, if count > 2 { 90 } else { 240 }, clump);
            assert_eq!(particles.len(), count);
            assert_below(most(&particles, speed), 10.0);
            assert_below(0.02, mean(&particles, |it| it.position.distance(Vec3::ONE)));
            assert_eq!(simulation(&mut app).crowded(), 0);
        }
    });
}

fn thin_walls(app: &mut App) -> [SimCollider; 3] {
    let sheet = app.world_mut().add_asset::<Mesh>(Plane3d::new(Vec3::Y, Vec2::splat(500.0)));
    let heights = Heightfield::new(Vec2::splat(1000.0), 30, vec![0.0; 900]).unwrap();
    [Cuboid::new(1000.0, 0.01, 1000.0).into(), sheet.into(), heights.into()]
}

#[test]
fn nothing_crosses_a_thin_wall_whichever_of_them_moves() {
    each_kind(|spawn| {
        let mut app = weightless_app(0.05);
        for wall in thin_walls(&mut app) {
            for (speed, wall_moves) in
                [(1.0, false), (20.0, false), (200.0, false), (3.0, true), (200.0, true)]
            {
                let wall = app.spawn(wall.clone());
                let velocity =
                    if wall_moves { Vec3::ZERO } else { vec3(0.3, -1.0, 0.0).normalize() * speed };
                let place = |at: u32| uvec3(at % 6, at / 36 + 2, at / 6 % 6).as_vec3() * 0.06;
                let shot = spawn(&mut app, (0..216).map(|at| [place(at), velocity]).collect());
                for _ in 0..15 {
                    let lowest = -most(&after(&mut app, 1, shot), |it| -it.position.y);
                    let wall_height = &mut app.component::<Transform>(wall).translation.y;
                    assert!(
                        lowest > *wall_height,
                        "{lowest} is under {wall_height} at {speed} m/s"
                    );
                    *wall_height += f32::from(wall_moves) * speed / 60.0;
                }
                [wall, shot]
                    .into_iter()
                    .for_each(|entity| assert!(app.world_mut().despawn(entity)));
            }
        }
    });
}

#[test]
fn a_mesh_tank_holds_water_and_layers_pick_colliders() {
    let mut app = matter_app(0.05);
    let tank = app.world_mut().add_asset::<Mesh>(Cuboid::new(0.4, 2.0, 0.4));
    app.spawn((SimCollider::from(tank), Transform::from_xyz(0.2, 1.0, 0.2)));
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, vec3(0.4, 0.6, 0.4));
    let ghost =
        scatter(&mut app, (Grains::sand(), SimLayers(2)), [[vec3(0.2, 2.1, 0.2), Vec3::X * 5.0]]);
    let held = after(&mut app, 120, water);
    assert_near(mean(&held, height), 0.3, 0.02);
    assert_below(mean(&held, speed), 0.02);
    assert_near(after(&mut app, 1, ghost)[0].velocity.y, -GRAVITY * 121.0 / 60.0, 1e-3);
}

#[test]
fn a_paddle_pushes_at_its_own_speed_at_any_frame_rate() {
    for rate in [24, 60, 144] {
        let mut app = weightless_app(0.05);
        set_frame(&mut app, Duration::from_secs(1) / rate);
        let paddle = app.spawn(SimCollider::from(Cuboid::new(0.02, 1.0, 1.0)));
        let grain = scatter(&mut app, Grains::sand(), [[Vec3::X * 0.3, Vec3::ZERO]]);
        for _ in 0..rate {
            app.component::<Transform>(paddle).translation.x += 2.0 / rate as f32;
            app.steps(1);
        }
        assert_near(after(&mut app, 1, grain)[0].velocity.x, 2.0, 0.01);
    }
}

#[test]
fn force_fields_act_on_matter() {
    let mut app = weightless_app(0.05);
    app.spawn(ForceField::Wind { velocity: Vec3::Z * 4.0, drag: 1.5 });
    let drop = scatter(&mut app, Fluid::water(), [[Vec3::ZERO; 2]]);
    assert_near(after(&mut app, 60, drop)[0].velocity.z, 4.0 * (1.0 - (-1.5_f32).exp()), 0.01);
}

#[test]
fn steps_follow_virtual_time_and_survive_any_frame() {
    let mut app = matter_app(0.05);
    app.tank(Vec3::ZERO, vec3(0.8, 1.0, 0.3));
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, vec3(0.3, 0.6, 0.3));
    let grain = scatter(&mut app, (Grains::sand(), SimLayers::NONE), [[Vec3::X * 9.0, Vec3::ZERO]]);
    let before = after(&mut app, 10, water);
    set_frame(&mut app, Duration::ZERO);
    assert_eq!(after(&mut app, 5, water), before);
    set_frame(&mut app, FRAME);
    app.world_mut().resource_mut::<Time<Virtual>>().set_relative_speed(0.5);
    assert_near(after(&mut app, 41, grain)[0].velocity.y, -GRAVITY * 0.5, 1e-3);
    set_frame(&mut app, Duration::from_secs(5));
    let energy =
        mean(&after(&mut app, 3, water), |it| GRAVITY * height(it) + speed(it).powi(2) / 2.0);
    assert_below(energy, GRAVITY * 0.3);
}

#[test]
fn a_probe_finds_the_volume_the_level_and_the_velocity() {
    let (mut app, size) = (matter_app(0.05), vec3(0.6, 0.5, 0.4));
    app.tank(Vec3::Y, size);
    let water = app.fill_box(Fluid::water(), Vec3::Y, size);
    let half = (
        MatterProbe::Box(Cuboid::new(2.0, 0.6, 2.0)),
        Transform::from_xyz(0.0, 1.5, 0.0).with_rotation(Quat::from_rotation_z(PI / 2.0)),
    );
    let [half, elsewhere] = [app.spawn(half), app.spawn((half, SimLayers(2)))];
    let ball =
        app.spawn((MatterProbe::Sphere(Sphere::new(0.18)), Transform::from_xyz(0.3, 1.25, 0.2)));
    app.steps(40);
    let MatterReading { volume, mass, level, .. } = *app.component(half);
    assert_near(volume, size.element_product() / 2.0, 0.03);
    assert_near(mass, 998.0 * volume, 1e-4);
    assert_near(level.unwrap(), 1.5, 0.01);
    assert_near(app.component::<MatterReading>(ball).volume, Sphere::new(0.18).volume(), 0.1);
    assert_eq!(*app.component::<MatterReading>(elsewhere), default());

    app.world_mut().despawn(water);
    scatter(&mut app, Fluid::oil(), [[vec3(0.3, 1.25, 0.2), Vec3::X]]);
    app.steps(1);
    let MatterReading { velocity, level, .. } = *app.component(ball);
    assert!(velocity.abs_diff_eq(vec3(1.0, -GRAVITY / 60.0, 0.0), 1e-3) && level.is_none());
}

#[test]
fn disabled_matter_keeps_its_particles_and_a_paused_probe_finds_them() {
    let mut app = matter_app(0.05);
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, Vec3::splat(0.2));
    let before = after(&mut app, 2, water);
    app.world_mut().entity_mut(water).insert(Disabled);
    app.steps(20);
    set_frame(&mut app, Duration::ZERO);
    app.world_mut().entity_mut(water).remove::<Disabled>();
    let probe = app.spawn(MatterProbe::Sphere(Sphere::new(1.0)));
    assert_eq!(after(&mut app, 1, water), before);
    assert_near(app.component::<MatterReading>(probe).volume, 0.008, 1e-4);
    scatter(&mut app, Grains::sand(), [[Vec3::X * 9.0, Vec3::ZERO]]);
    app.steps(1);
    app.component::<Matter>(water).clear();
    app.steps(1);
    assert_eq!(app.component::<MatterReading>(probe).volume, 0.0);
}

#[test]
fn bad_input_is_refused_by_name_and_the_rest_runs_on() {
    let mut app = weightless_app(0.05);
    let good = scatter(&mut app, Fluid::water(), [[Vec3::ZERO, Vec3::X], [Vec3::NAN, Vec3::X]]);
    app.steps(1);
    assert_eq!(app.expect_error(&["Matter::add.position", "NaN"]).entity, Some(good));
    let (water, sand, cube) = (Fluid::water(), Grains::sand(), Cuboid::from_length(0.2));
    let mut refuses = |spawn: &dyn Fn(&mut App) -> Entity, words: &[&str]| {
        let entity = spawn(&mut app);
        app.steps(2);
        assert_eq!(app.expect_error(words).entity, Some(entity));
        app.world_mut().despawn(entity);
    };
    refuses(
        &|app| app.spawn(Fluid { density: f32::NAN, ..water }.filling(cube)),
        &["Fluid.density"],
    );
    refuses(&|app| app.spawn(Fluid { viscosity: -1.0, ..water }), &["Fluid.viscosity", "-1"]);
    refuses(
        &|app| app.spawn(Grains { kinetic_friction: 1.5, ..sand }),
        &["Grains.kinetic_friction"],
    );
    refuses(&|app| app.spawn((water, sand)), &["one of"]);
    refuses(&|app| app.spawn(MatterFill::new(cube)), &["one of"]);
    refuses(&|app| app.spawn(water.filling(Cuboid::new(2.0, 0.01, 2.0))), &["too thin"]);
    refuses(
        &|app| app.spawn((water, MatterNozzle { radius: 0.0, speed: 1.0 })),
        &["MatterNozzle.radius"],
    );
    refuses(&|app| app.spawn(water.filling(Plane3d::default())), &["MatterFill"]);
    refuses(
        &|app| {
            app.spawn(
                water.filling(
                    Cylinder::new(0.3, 0.5)
                        .mesh()
                        .without_caps()
                        .build()
                        .rotated_by(Quat::from_rotation_z(0.8)),
                ),
            )
        },
        &["closed"],
    );
    refuses(
        &|app| app.spawn((water, MatterFill::new(cube).moving_at(Vec3::INFINITY))),
        &["velocity"],
    );
    refuses(
        &|app| app.spawn((water.filling(cube), Transform::from_xyz(f32::NAN, 0.0, 0.0))),
        &["Transform"],
    );
    refuses(
        &|app| app.spawn((water.filling(cube), Transform::from_xyz(1e8, 0.0, 0.0))),
        &["Transform"],
    );
    refuses(&|app| app.spawn(MatterProbe::Sphere(Sphere::new(-1.0))), &["MatterProbe"]);
    settings(&mut app).spacing = Some(f32::NAN);
    app.steps(1);
    app.expect_error(&["MatterSettings.spacing"]);
    let [survivor] = after(&mut app, 1, good)[..] else { panic!("one particle was added") };
    assert_near(survivor.position.x, 29.0 / 60.0, 1e-3);
}

#[test]
fn past_capacity_the_game_is_told_and_nothing_is_lost() {
    let mut app = weightless_app(0.05);
    settings(&mut app).capacity = 1000;
    let full = app.inbox::<MatterFull>();
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, Vec3::splat(0.4));
    for (side, least) in [(0.4, 512), (1e4, 1_000_000_000)] {
        let entity = app.fill_box(Fluid::oil(), Vec3::X, Vec3::splat(side));
        app.steps(1);
        app.expect_error(&["capacity", "1000"]);
        assert!(matches!(full.take()[..], [it] if it.entity == entity && it.refused >= least));
    }
    assert_eq!(after(&mut app, 1, water).len(), 512);
    // What is cleared makes room at once.
    scatter(&mut app, Grains::sand(), [[Vec3::X * 9.0, Vec3::ZERO]]);
    app.steps(1);
    app.component::<Matter>(water).clear();
    app.world_mut().entity_mut(water).insert(MatterFill::new(Cuboid::from_length(0.45)));
    assert_eq!(after(&mut app, 1, water).len(), 729);
}

#[test]
fn after_a_lost_device_matter_is_empty_and_can_be_filled_again() {
    let mut app = weightless_app(0.05);
    let water = app.spawn(Fluid::water().filling(Cuboid::from_length(0.2)));
    app.steps(3);
    let changes = app.inbox::<ClDeviceChanged>();
    app.world().resource::<ClContext>().runtime().unwrap().abandon();
    app.step_until(|_| !changes.take().is_empty());
    app.take_errors();
    assert_eq!(after(&mut app, 2, water), []);
    app.world_mut().entity_mut(water).insert(MatterFill::new(Cuboid::from_length(0.2)));
    assert_eq!(after(&mut app, 20, water).len(), 64);
}

/// Small enough for a simulated device.
#[test]
fn every_matter_kernel_runs() {
    let mut app = matter_app(0.05);
    settings(&mut app).substeps = Some(2);
    let sheet = app.world_mut().add_asset::<Mesh>(Plane3d::default());
    app.spawn((SimCollider::from(sheet), ColliderLoad::default()));
    let probe = app.spawn(MatterProbe::Sphere(Sphere::new(9.0)));
    let sand = app.fill_box(Grains::sand(), Vec3::ZERO, Vec3::splat(0.15));
    let grains = after(&mut app, 1, sand).len();
    app.fill_box(
        Fluid { surface_tension: 5.0, ..Fluid::water() },
        Vec3::X * 0.15,
        Vec3::splat(0.15),
    );
    simulation(&mut app).save();
    app.steps(1);
    assert_near(
        app.component::<MatterReading>(probe).volume,
        (grains + 27) as f32 * 0.05_f32.powi(3),
        1e-4,
    );
    app.world_mut().despawn(sand);
    app.steps(1);
    assert_near(app.component::<MatterReading>(probe).volume, 0.15_f32.powi(3), 1e-4);
}
