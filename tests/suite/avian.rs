//! Avian's colliders and bodies among fluids and grains.

use std::{
    collections::VecDeque,
    f32::consts::FRAC_PI_2,
    sync::{Mutex, mpsc},
    time::Duration,
};

use avian3d::prelude::*;
use bevy::{ecs::entity_disabling::Disabled, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{physics::physics_was_held, prelude::*, wait_for_device, world::ColliderOwner};
use harness::{ClothLab, FRAME, MatterLab, Stepping};

use crate::{basin::*, flotation::*, support::*};

fn avian_app() -> App {
    let mut app = unstarted_app(default());
    app.add_plugins(PhysicsPlugins::default());
    let mut app = started(app);
    app.set_spacing(SPACING);
    app
}

fn weightless_avian_app() -> App {
    let mut app = avian_app();
    app.insert_resource(Gravity::ZERO);
    app
}

fn ground() -> impl Bundle {
    (RigidBody::Static, Collider::half_space(Vec3::Y))
}

fn dynamic(shape: Cuboid, density: f32, place: Transform) -> impl Bundle {
    (RigidBody::Dynamic, shape.collider(), ColliderDensity(density), place)
}

/// Frames a second, and how many frames late their results are.
type Timing = (u32, usize);
const USUAL: Timing = (60, 1);

/// A body's pose in each frame.
fn track(app: &mut App, body: Entity, seconds: f32, (rate, lateness): Timing) -> Vec<Transform> {
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs(1) / rate));
    app.world_mut().resource_mut::<ClSettings>().max_frames_in_flight = lateness + 1;
    let (mut poses, mut held) = (Vec::new(), VecDeque::new());
    for _ in 0..(seconds * rate as f32) as u32 {
        if lateness == 1 {
            app.steps(1);
        } else {
            let (sender, has_run) = mpsc::channel();
            let sender = Mutex::new(sender);
            let tell = move |_, _| sender.lock().unwrap().send(()).unwrap_or_default();
            app.queue().enqueue(ClCommand::notify(&ClBuffer::<u8>::zeroed(1), tell)).unwrap();
            held.push_back((has_run, app.stall()));
            app.update();
            if held.len() == lateness {
                // Once the next frame is waiting, this one has been delivered.
                held.pop_front();
                held[0].0.recv().unwrap();
            }
        }
        poses.push(*app.component(body));
    }
    drop(held);
    wait_for_device(app.world_mut());
    assert_eq!(app.take_errors(), []);
    poses
}

fn part_count(app: &mut App) -> usize {
    app.steps(1);
    app.world_mut().query::<&ColliderOwner>().iter(app.world()).count()
}

#[test]
fn bodies_float_at_archimedes_draught_at_any_frame_rate_and_delay() {
    for (density, timing) in [(500.0, USUAL), (40.0, (60, 2)), (300.0, (30, 2)), (750.0, (144, 3))]
    {
        let mut app = avian_app();
        fill_tank(&mut app, Fluid::water(), POOL);
        let raft = app.spawn(dynamic(RAFT, density, above(POOL, 0.12)));
        assert_floats(&track(&mut app, raft, 4.0, timing), RAFT, density);
    }
}

#[test]
fn a_heavy_body_sinks_to_avians_floor_and_does_not_rebound() {
    let mut app = avian_app();
    app.spawn(ground());
    fill_tank(&mut app, Fluid::water(), POOL);
    let block = app.spawn(dynamic(Cuboid::from_length(0.2), 3000.0, above(POOL, 0.8)));
    let poses = track(&mut app, block, 2.0, (60, 2));
    let landing = poses.iter().position(|pose| pose.translation.y < 0.15).unwrap();
    assert_below(heights(&poses[landing..])[2], 0.17);
    assert_below(poses.last().unwrap().translation.y, 0.1 + SPACING);
}

#[test]
fn a_flood_lifts_a_light_body_off_avians_floor() {
    let (mut app, flat) = (avian_app(), Cuboid::new(0.4, 0.1, 0.35));
    app.spawn(ground());
    fill_tank(&mut app, Fluid::water(), POOL);
    let raft =
        app.spawn((dynamic(flat, 0.0, above(POOL, 0.05 - POOL.y)), Mass(500.0 * flat.volume())));
    app.world_mut().entity_mut(raft).insert(AngularInertia::from_shape(&flat, 500.0));
    assert_is_lifted(&track(&mut app, raft, 4.0, USUAL), flat, 500.0);
}

#[test]
fn a_collider_on_or_under_one_of_our_bodies_does_not_drive_it_on() {
    let mut app = weightless_avian_app();
    let solid = || (RigidBody::Kinematic, Collider::sphere(0.5));
    let bodies = [
        app.spawn((crate::yard::ball(0.5), solid())),
        app.spawn((Transform::from_xyz(5.0, 0.0, 0.0), children![(solid(), Transform::IDENTITY)])),
    ];
    assert_eq!(part_count(&mut app), 1);
    app.world_mut().entity_mut(bodies[1]).insert(crate::yard::ball(0.5));
    app.settle().unwrap();
    app.steps(10);
    assert_eq!(bodies.map(|it| app.component::<BodyState>(it).velocity), [Vec3::ZERO; 2]);
    assert_eq!((part_count(&mut app), app.take_errors()), (0, vec![]));
    app.world_mut().entity_mut(bodies[1]).remove::<SimBody>();
    assert_eq!(part_count(&mut app), 1);
    app.world_mut().entity_mut(bodies[0]).insert(RigidBody::Dynamic);
    app.step();
    app.expect_error(&["RigidBody", "SimBody"]);
}

#[test]
fn bodies_come_to_rest_on_sand_and_are_not_thrown_out() {
    for (density, timing) in [(600.0, USUAL), (50.0, (60, 3)), (2000.0, (30, 2))] {
        let mut app = avian_app();
        app.spawn(ground());
        fill_tank(&mut app, Grains::sand(), BED);
        let block = app.spawn(dynamic(Cuboid::new(0.3, 0.2, 0.3), density, above(BED, 0.6)));
        assert_rests_on_sand(&track(&mut app, block, 2.5, timing), 0.1);
    }
}

#[test]
fn a_raft_of_child_colliders_bears_a_load_that_never_gets_wet() {
    let mut app = avian_app();
    fill_tank(&mut app, Fluid::water(), POOL);
    let (shape, load) = (Cuboid::new(0.45, 0.12, 0.4), Cuboid::new(0.2, 0.02, 0.2));
    let half = |side: f32| {
        let size = shape.size() * vec3(0.5, 1.0, 1.0);
        let place = Transform::from_xyz(side * size.x / 2.0, 0.0, 0.0).with_scale(size);
        (Collider::cuboid(1.0, 1.0, 1.0), ColliderDensity(80.0), place)
    };
    let raft = app.spawn((RigidBody::Dynamic, above(POOL, 0.06), children![half(-1.0), half(1.0)]));
    app.spawn(dynamic(load, 320.0 * shape.volume() / load.volume(), above(POOL, 0.13)));
    assert_floats(&track(&mut app, raft, 3.0, (60, 2)), shape, 400.0);
}

#[test]
fn momentum_is_kept_between_a_body_and_a_blob() {
    let mut app = weightless_avian_app();
    let blob = MatterFill::new(Cuboid::from_length(0.25)).moving_at(Vec3::X * 2.0);
    let water = app.spawn((Fluid::water(), blob));
    let shape = Cuboid::new(0.2, 0.4, 0.4);
    let body = app.spawn(dynamic(shape, 700.0, Transform::from_xyz(0.5, 0.05, 0.0)));
    track(&mut app, body, 1.0, (60, 2));
    let (particles, blob_mass) = (after(&mut app, 1, water), WATER * 0.25_f32.powi(3));
    let in_body = app.component::<LinearVelocity>(body).x * 700.0 * shape.volume();
    assert_below(0.3 * 2.0 * blob_mass, in_body);
    assert_near(in_body + mean(&particles, |it| it.velocity.x) * blob_mass, 2.0 * blob_mass, 0.03);
    assert_below(0.05, app.component::<AngularVelocity>(body).z);
}

#[test]
fn water_wakes_a_sleeping_body_and_lets_it_go_when_it_is_gone() {
    let mut app = avian_app();
    app.spawn(ground());
    app.tank(Vec3::ZERO, POOL);
    let raft = app.spawn(dynamic(RAFT, 200.0, above(POOL, 0.1 - POOL.y)));
    app.step_until(|app| app.world().entity(raft).contains::<Sleeping>());
    let blob = MatterFill::new(Cuboid::new(0.15, 0.3, 0.6)).moving_at(Vec3::X * 2.0);
    let water = app.spawn((Fluid::water(), blob, Transform::from_xyz(0.075, 0.15, 0.3)));
    assert_below(0.4, track(&mut app, raft, 0.6, USUAL).last().unwrap().translation.x);
    app.world_mut().despawn(water);
    app.step_until(|app| app.world().entity(raft).contains::<Sleeping>());
    assert_near(app.component::<Transform>(raft).translation.y, 0.1, 0.05);
}

#[test]
fn every_shape_stops_a_grain_where_avians_ray_meets_it() {
    let slab = [vec3(-0.5, 0.1, -0.5), vec3(0.0, 0.2, 0.6), vec3(0.5, 0.0, -0.5)];
    let hills = vec![vec![0.0, 0.1, 0.05], vec![0.2, 0.3, 0.1], vec![0.1, 0.25, 0.3]];
    let turned = Quat::from_rotation_z(FRAC_PI_2);
    let shapes = [
        Collider::sphere(0.4),
        Collider::cuboid(0.8, 0.3, 0.6),
        Collider::round_cuboid(0.8, 0.3, 0.6, 0.1),
        Collider::capsule_endpoints(0.2, vec3(-0.3, 0.0, 0.1), vec3(0.4, 0.2, 0.1)),
        Collider::cylinder(0.3, 0.5),
        Collider::cone(0.8, 0.3),
        Collider::convex_hull(&[&slab[..], &[Vec3::NEG_Y]].concat()).unwrap(),
        Collider::half_space(vec3(0.2, 1.0, 0.1)),
        Collider::triangle(slab[0], slab[1], slab[2]),
        Collider::trimesh(slab.into(), vec![[0, 1, 2]]),
        Collider::heightfield(hills, vec3(1.0, 0.5, 0.8)),
        Collider::voxels(Vec3::splat(0.3), &[IVec3::ZERO, IVec3::NEG_X]),
        Collider::compound(vec![
            (Vec3::X, Quat::IDENTITY, Collider::sphere(0.1)),
            (Vec3::Y * 0.2, turned, Collider::cylinder(0.3, 1.0)),
        ]),
    ];
    let mut app = weightless_avian_app();
    let sticky = Grains { static_friction: 2.0, kinetic_friction: 2.0, ..Grains::sand() };
    for (shape, scale) in shapes.iter().flat_map(|it| [(it, Vec3::ONE), (it, vec3(1.5, 0.8, 1.2))])
    {
        let place = Transform::from_xyz(3.0, 1.0, -2.0).with_rotation(Quat::from_rotation_y(0.2));
        let entity = app.spawn((RigidBody::Static, shape.clone(), place.with_scale(scale)));
        let from = place.transform_point(vec3(0.1, 0.7, 0.12));
        let grain = scatter(&mut app, sticky, [[from, Vec3::NEG_Y * 8.0]]);
        let stopped = after(&mut app, 7, grain)[0];
        let (depth, normal) = (app.component::<Collider>(entity))
            .cast_ray(place.translation, place.rotation, from, Vec3::NEG_Y, 9.0, true)
            .unwrap();
        let gap = (from.y - depth - stopped.position.y) * -normal.y.abs();
        let radius = stopped.grain_diameter() * SPACING / 2.0;
        assert!((gap - radius).abs() < 0.015, "{shape:?} at {scale} leaves {gap} for {radius}");
        [entity, grain].into_iter().for_each(|entity| assert!(app.world_mut().despawn(entity)));
    }
    assert_eq!(part_count(&mut app), 0);
}

#[test]
fn a_fill_avoids_a_scaled_child_collider_of_the_same_frame_and_no_sensor() {
    let mut app = weightless_avian_app();
    let child =
        app.spawn((Collider::cuboid(0.25, 1.0, 1.0), Transform::from_xyz(-0.125, 0.0, 0.0)));
    let parent = Transform::from_xyz(5.0, 0.0, 0.0).with_scale(Vec3::splat(2.0));
    app.world_mut().spawn((RigidBody::Static, parent)).add_child(child);
    app.spawn((Collider::sphere(1.0), Sensor, parent));
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(1)));
    let water = app.fill_box(Fluid::water(), vec3(4.6, 0.0, 0.0), vec3(0.6, 0.2, 0.2));
    assert_eq!(after(&mut app, 1, water).len(), 64);
}

#[test]
fn colliders_come_and_go_with_their_components() {
    fn leaves_out<C: Bundle>(app: &mut App, entity: Entity, switch: C) {
        app.world_mut().entity_mut(entity).insert(switch);
        assert_eq!(part_count(app), 0, "with {}", std::any::type_name::<C>());
        app.world_mut().entity_mut(entity).remove::<C>();
        assert_eq!(part_count(app), 1, "without {}", std::any::type_name::<C>());
    }
    let mut app = weightless_avian_app();
    let body = app.spawn((RigidBody::Static, Friction::new(0.9), Restitution::new(0.3)));
    let collider = app.spawn((Collider::sphere(1.0), ChildOf(body)));
    assert_eq!(part_count(&mut app), 1);
    leaves_out(&mut app, collider, Sensor);
    leaves_out(&mut app, collider, ColliderDisabled);
    leaves_out(&mut app, collider, Disabled);
    leaves_out(&mut app, collider, SimCollider::from(Sphere::new(2.0)));
    leaves_out(&mut app, collider, SimLayers::NONE);
    leaves_out(&mut app, body, SimLayers::NONE);

    app.world_mut().entity_mut(collider).insert((Collider::sphere(3.0), SimLayers(6)));
    app.component::<Friction>(body).dynamic_coefficient = 0.2;
    app.steps(1);
    let mut parts =
        app.world_mut().query::<(&ColliderOwner, &SimCollider, &SimSurface, &SimLayers)>();
    let surface = SimSurface { static_friction: 0.9, kinetic_friction: 0.2, restitution: 0.3 };
    assert_eq!(
        parts.single(app.world()).unwrap(),
        (&ColliderOwner(collider), &Sphere::new(3.0).into(), &surface, &SimLayers(6))
    );
    app.world_mut().entity_mut(collider).remove::<SimLayers>().insert(CollisionLayers::NONE);
    assert_eq!(part_count(&mut app), 0);

    app.world_mut()
        .entity_mut(collider)
        .insert((CollisionLayers::ALL, Collider::segment(Vec3::X, Vec3::Y)));
    assert_eq!(part_count(&mut app), 0);
    assert_eq!(app.expect_error(&["Collider", "line", "SimLayers::NONE"]).entity, Some(collider));
}

#[test]
fn a_kinematic_paddle_pushes_at_its_own_speed_and_a_teleport_strikes_nothing() {
    for rate in [30, 60, 144] {
        let mut app = weightless_avian_app();
        let paddle = (Collider::cuboid(0.02, 1.0, 1.0), LinearVelocity(Vec3::X * 2.0));
        let paddle = app.spawn((RigidBody::Kinematic, paddle));
        let grains =
            scatter(&mut app, Grains::sand(), [0.3, 5.0].map(|x| [Vec3::X * x, Vec3::ZERO]));
        track(&mut app, paddle, 1.0, (rate, 1));
        app.component::<Transform>(paddle).translation.x = 8.0;
        let [pushed, passed] = after(&mut app, 6, grains)[..] else { panic!("there were two") };
        assert_near(pushed.velocity.x, 2.0, 0.02);
        assert_eq!(passed.velocity, Vec3::ZERO);
    }
}

#[test]
fn a_load_goes_by_avians_entity_and_gravity_follows_avians() {
    let mut app = avian_app();
    app.insert_resource(Gravity(Vec3::NEG_Y * 4.0));
    let floor = app.spawn((ground(), ColliderLoad::default()));
    scatter(&mut app, Grains::sand(), [[Vec3::Y * 0.03, Vec3::ZERO]]);
    app.steps(10);
    assert_near(
        app.component::<ColliderLoad>(floor).force.y,
        -4.0 * 1600.0 * SPACING.powi(3),
        0.01,
    );
}

#[test]
fn a_floating_body_stays_where_it_is_put_and_keeps_its_locks() {
    let mut app = avian_app();
    fill_tank(&mut app, Fluid::water(), POOL);
    let tilted = above(POOL, 0.15).with_rotation(Quat::from_rotation_z(0.3));
    let locks = LockedAxes::ROTATION_LOCKED.lock_translation_x();
    let raft = app.spawn((dynamic(RAFT, 300.0, tilted), locks));
    track(&mut app, raft, 1.0, USUAL);
    app.component::<Transform>(raft).translation.x += 0.05;
    let pose = *track(&mut app, raft, 0.5, (60, 2)).last().unwrap();
    assert_near(pose.translation.x, tilted.translation.x + 0.05, 0.005);
    assert_near(tilt(&pose), 0.3, 0.005);
    assert_below(POOL.y, pose.translation.y);
}

/// Small enough for a simulated device.
#[test]
fn every_guest_kernel_runs() {
    let mut app = weightless_avian_app();
    settings(&mut app).substeps = Some(2);
    let body = app.spawn(dynamic(Cuboid::from_length(0.1), 500.0, Transform::default()));
    app.steps(1);
    scatter(&mut app, Grains::sand(), [[Vec3::X * -0.1, Vec3::X]]);
    app.steps(5);
    assert_below(0.05, app.component::<LinearVelocity>(body).x);
}

#[test]
fn floating_repeats_bit_for_bit_while_results_are_on_time() {
    let run = |results| {
        let mut app = avian_app();
        app.world_mut().resource_mut::<ClSettings>().results = results;
        fill_tank(&mut app, Fluid::water(), POOL);
        let raft = app.spawn(dynamic(RAFT, 500.0, above(POOL, 0.12)));
        app.settle().unwrap();
        for _ in 0..60 {
            if results == ResultTiming::SameFrame { app.update() } else { app.step() }
        }
        *app.component::<Transform>(raft)
    };
    let pose = run(ResultTiming::SameFrame);
    assert_below(0.0, pose.translation.y);
    assert_eq!([ResultTiming::SameFrame, ResultTiming::NextFrame].map(run), [pose; 2]);
}

#[test]
fn a_snapshot_of_a_splash_goes_on_bit_for_bit_here_and_in_a_new_app() {
    let new_pool = |bodies: &[(&'static str, f32)]| {
        let mut app = avian_app();
        app.insert_resource(Time::<Fixed>::from_duration(FRAME));
        app.tank(Vec3::ZERO, POOL);
        let spawn = |&(name, x): &(&'static str, f32)| {
            let place = Transform::from_xyz(x, POOL.y + 0.25, 0.3).looking_to(Vec3::ONE, Vec3::Y);
            app.spawn((dynamic(Cuboid::from_length(0.15), 400.0, place), Name::new(name)))
        };
        let bodies = Vec::from_iter(bodies.iter().map(spawn));
        (app, bodies)
    };
    let state = |app: &mut App, body| {
        (*app.component::<Position>(body), *app.component::<AngularVelocity>(body))
    };
    let (mut app, bodies) = new_pool(&[("left", 0.18), ("right", 0.5)]);
    app.fill_box(Fluid::water(), Vec3::ZERO, POOL);
    app.settle().unwrap();
    app.steps(15);
    let (matter, avian) = (app.inbox::<MatterSaved>(), app.inbox::<AvianSaved>());
    simulation(&mut app).save();
    app.world_mut().resource_mut::<AvianSimulation>().save();
    app.steps(1 + 30);
    let expected = state(&mut app, bodies[0]);
    assert_below(POOL.y / 2.0, expected.0.y);
    let (matter, avian) = (matter.take().remove(0).0, avian.take().remove(0).0);

    let stored = GuestSnapshot::from_bytes(&avian.to_bytes()).unwrap();
    let (other, others) = new_pool(&[("right", 0.1), ("left", 0.4)]);
    for (mut app, body, avian) in [(app, bodies[0], avian), (other, others[1], stored)] {
        simulation(&mut app).restore(matter.clone());
        app.world_mut().resource_mut::<AvianSimulation>().restore(avian);
        app.steps(1);
        app.step_until(|app| !physics_was_held(app.world()));
        app.steps(29);
        assert_eq!(state(&mut app, body), expected);
        assert_eq!(app.take_errors(), []);
    }
}

#[test]
fn a_stored_snapshot_of_format_1_moves_a_sleeper_and_counts_what_no_entity_takes() {
    let mut app = weightless_avian_app();
    let body = app.spawn(dynamic(RAFT, 400.0, Transform::from_xyz(9.0, 9.0, 9.0)));
    app.world_mut().entity_mut(body).insert(Name::new("right"));
    app.step_until(|app| app.world().entity(body).contains::<Sleeping>());
    let snapshot = GuestSnapshot::from_bytes(include_bytes!("format_1.guests")).unwrap();
    app.world_mut().resource_mut::<AvianSimulation>().restore(snapshot);
    app.steps(3);
    app.expect_error(&["GuestSnapshot", "1 bodies"]);
    assert_below(
        app.component::<Transform>(body).translation.distance(vec3(0.5, POOL.y, 0.3)),
        0.2,
    );
}

#[test]
fn a_reloaded_level_takes_a_snapshot_in_the_order_of_spawning_and_shows_it_in_a_pause() {
    let mut app = weightless_avian_app();
    let spawn_all = |app: &mut App, height| {
        let place = |nth| Transform::from_xyz(nth as f32, height, 0.0);
        Vec::from_iter((0..200).map(|nth| app.spawn(dynamic(RAFT, 400.0, place(nth)))))
    };
    let (first, saved) = (spawn_all(&mut app, 5.0), app.inbox::<AvianSaved>());
    app.world_mut().resource_mut::<AvianSimulation>().save();
    app.steps(3);
    let snapshot = GuestSnapshot::from_bytes(&saved.take()[0].0.to_bytes()).unwrap();
    first.into_iter().for_each(|body| _ = app.world_mut().despawn(body));
    app.steps(2);
    let second = spawn_all(&mut app, 0.0);
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    app.world_mut().resource_mut::<AvianSimulation>().restore(snapshot);
    app.steps(2);
    for (nth, body) in second.into_iter().enumerate() {
        assert_eq!(app.component::<Transform>(body).translation, vec3(nth as f32, 5.0, 0.0));
    }
}

#[test]
fn a_ray_leaves_the_character_that_carries_it() {
    let mut app = weightless_avian_app();
    let wall = app.spawn((Collider::half_space(Vec3::Z), Transform::from_xyz(0.0, 0.0, -4.0)));
    let hero = app.spawn((RigidBody::Kinematic, Collider::sphere(0.5)));
    let gun = app.spawn((SimRay::new(9.0), ChildOf(hero)));
    app.settle().unwrap();
    app.steps(3);
    assert_eq!(app.component::<SimRayResult>(gun).0.unwrap().entity, wall);
}

#[test]
fn our_bodies_and_ropes_rest_on_avians_colliders() {
    let mut app = avian_app();
    app.spawn((RigidBody::Static, Collider::cuboid(9.0, 1.0, 9.0)));
    let body = app.spawn((SimBody::new(Sphere::new(0.25)), Transform::from_xyz(2.0, 1.0, 0.0)));
    let rope = app.spawn(Rope::new([vec3(-0.5, 0.7, 0.0), vec3(0.5, 0.7, 0.0)], 0.05));
    app.settle().unwrap();
    app.steps(60);
    assert_near(app.component::<BodyState>(body).position.y, 0.75, 0.01);
    for place in &app.step_and_read_cloths(&[rope])[0].positions {
        assert_near(place.y, 0.55, 0.02);
    }
}

#[test]
fn despawned_colliders_leave_avians_trees_though_its_plugins_come_after_ours() {
    let mut app = avian_app();
    for _ in 0..3 {
        let bodies = [(); 5].map(|()| app.spawn((RigidBody::Static, Collider::sphere(1.0))));
        app.steps(3);
        bodies.into_iter().for_each(|body| assert!(app.world_mut().despawn(body)));
        app.steps(3);
        let trees = app.world().resource::<avian3d::collider_tree::ColliderTrees>();
        assert_eq!(trees.iter_trees().map(|tree| tree.proxies.len()).sum::<usize>(), 0);
    }
}
