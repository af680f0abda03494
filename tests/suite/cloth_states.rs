//! Cloth's snapshots, bad input, lost devices and memory.

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{physics::SnapshotError, prelude::*};
use harness::{ClothLab, FRAME, MatterLab, Stepping};

use crate::{basin::assert_below, devices::lose_device, loom::*, support::*};

/// A flag in the wind, and a rope and a soft body that fall against it, spawned in this `order`.
fn scene(order: [usize; 3]) -> (App, [Entity; 3]) {
    let mut app = cloth_app();
    app.floor();
    app.spawn(ForceField::Wind { velocity: Vec3::Z * 4.0, drag: 1.0 });
    let mut entities = [Entity::PLACEHOLDER; 3];
    for nth in order {
        let above = |y: f32| (Transform::from_xyz(0.0, y, 0.2), Name::new(format!("at {y}")));
        let ball = mesh(&mut app, Sphere::new(0.15).mesh().ico(1).unwrap());
        entities[nth] = match nth {
            0 => sheet(
                &mut app,
                0.8,
                9,
                (Cloth::default(), ClothPins(vec![top_edge(0.8)]), above(0.3)),
            ),
            1 => app
                .spawn((Rope::new([vec3(0.1, 0.0, -0.4), vec3(0.0, 0.0, 0.4)], 0.02), above(0.9))),
            _ => app.spawn((SimSoftBody::default(), ball, above(1.2))),
        };
    }
    (app, entities)
}

fn save(app: &mut App) -> ClothSnapshot {
    let saved = app.inbox::<ClothSaved>();
    app.world_mut().resource_mut::<ClothSimulation>().save();
    app.step();
    saved.take().remove(0).0
}

fn restore(app: &mut App, snapshot: &ClothSnapshot) {
    app.world_mut().resource_mut::<ClothSimulation>().restore(snapshot.clone());
}

fn bits(all: [ClothData; 3]) -> [[Vec<Vec3>; 2]; 3] {
    all.map(|data| [data.positions, data.velocities])
}

#[test]
fn two_runs_give_the_same_bits_whatever_their_frames_and_other_cloths() {
    let [first, hurried, joined] = [(1, false), (4, false), (1, true)].map(|(steps, has_guest)| {
        let (mut app, entities) = scene([0, 1, 2]);
        app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME * steps));
        app.steps(12 / steps as usize);
        let guest =
            has_guest.then(|| sheet(&mut app, 0.2, 5, (Cloth::default(), flat_at(Vec3::X * 50.0))));
        app.steps(12 / steps as usize);
        guest.into_iter().for_each(|guest| _ = app.world_mut().despawn(guest));
        bits(cloths_after(&mut app, 24 / steps as usize, entities))
    });
    assert!(first == hurried && first == joined);
}

#[test]
fn a_snapshot_continues_bit_for_bit_in_the_same_app_or_a_new_one() {
    let mut first = scene([0, 1, 2]);
    first.0.steps(20);
    let bytes = save(&mut first.0).to_bytes();
    let expected = bits(cloths_after(&mut first.0, 30, first.1));
    for (mut app, entities) in [first, scene([2, 0, 1])] {
        restore(&mut app, &ClothSnapshot::from_bytes(&bytes).unwrap());
        assert!(bits(cloths_after(&mut app, 30, entities)) == expected);
    }
    let error = |bytes: &[u8]| ClothSnapshot::from_bytes(bytes).unwrap_err();
    assert_eq!(error(include_bytes!("format_1.matter")), SnapshotError::Foreign);
    assert!(matches!(error(&bytes[..bytes.len() - 4]), SnapshotError::Damaged(_)));
}

fn stored_rope(app: &mut App) -> Entity {
    let rope = Rope { segments: Some(2), ..Rope::new([Vec3::ZERO, Vec3::X], 0.1) };
    app.spawn((rope, in_vacuum(), Name::new("rope")))
}

/// Every later release must open this file. Its rope is at (1, 2, 3), and flies along Z at 2 m/s.
#[test]
fn a_stored_snapshot_of_format_1_opens_and_names_a_cloth_that_is_missing() {
    let snapshot = ClothSnapshot::from_bytes(include_bytes!("format_1.cloth")).unwrap();
    let mut app = cloth_app_with(Vec3::ZERO);
    let rope = stored_rope(&mut app);
    restore(&mut app, &snapshot);
    let data = cloth_after(&mut app, 30, rope);
    assert_below(data.positions[2].distance(vec3(2.0, 2.0, 4.0)), 1e-3);
    app.world_mut().despawn(rope);
    restore(&mut app, &snapshot);
    app.steps(2);
    app.expect_error(&["ClothSnapshot", "rope", "3"]);
}

#[test]
fn bad_input_is_named_and_the_rest_runs_on() {
    let mut app = cloth_app();
    let good = sheet(&mut app, 1.0, 3, (in_vacuum(), Transform::from_xyz(50.0, 0.0, 0.0)));
    let gone = app.spawn(Transform::default());
    app.world_mut().despawn(gone);
    let square = mesh(&mut app, Rectangle::new(1.0, 1.0));
    let line = mesh(&mut app, Triangle3d::new(Vec3::ZERO, Vec3::X, Vec3::X * 2.0));
    let broken = mesh(&mut app, Rectangle::new(1.0, f32::NAN));
    let vast = mesh(&mut app, Rectangle::new(1.0, 900.0));
    let pinned = |pin: ClothPin| (Cloth::default(), square.clone(), ClothPins(vec![pin]));
    let mut check = |spawn: &dyn Fn(&mut App) -> Entity, words: &[&str]| {
        let entity = spawn(&mut app);
        app.steps(3);
        assert_eq!(app.expect_error(words).entity, Some(entity));
        app.world_mut().despawn(entity);
        app.steps(2);
    };
    check(&|app| app.spawn((Cloth::default(), line.clone())), &["Mesh's triangles"]);
    check(&|app| app.spawn((Cloth::default(), broken.clone())), &["Mesh's positions", "NaN"]);
    check(&|app| app.spawn((Cloth::default(), vast.clone())), &["Mesh's size", "200"]);
    check(&|app| app.spawn(Cloth::default()), &["Mesh3d"]);
    check(
        &|app| app.spawn((Cloth { mass: Some(0.0), ..default() }, square.clone())),
        &["Cloth.mass"],
    );
    check(&|app| app.spawn((SimSoftBody::default(), square.clone())), &["closed"]);
    check(&|app| app.spawn(Rope::new([Vec3::ONE], 0.1)), &["Rope's length"]);
    check(&|app| app.spawn(Rope::new([Vec3::ONE, Vec3::NAN], 0.1)), &["Rope's length", "NaN"]);
    let lost = Transform::from_translation(Vec3::NAN);
    check(&|app| app.spawn((Cloth::default(), square.clone(), lost)), &["Transform"]);
    check(&|app| app.spawn(pinned(ClothPin::at(Vec3::ZERO).to(gone))), &["ClothPins[0]", "gone"]);
    check(&|app| app.spawn(pinned(ClothPin::at(Vec3::Y * 5.0))), &["ClothPins[0].part"]);
    let rigid = SimBody::kinematic(Sphere::new(0.01));
    check(&|app| app.spawn((Cloth::default(), square.clone(), rigid.clone())), &["SimBody"]);
    check(&|app| app.spawn(pinned(ClothPin::along(Vec3::Z, Vec3::ONE))), &["ClothPins[0].part"]);
    check(
        &|app| app.spawn(pinned(ClothPin::new(PinnedPart::Vertices(vec![4])))),
        &["ClothPins[0].part"],
    );
    assert!(
        Cloth::grid(Vec2::ONE, UVec2::MAX).is_err() && Cloth::grid(Vec2::ONE, UVec2::ONE).is_err()
    );
    assert_below(center(&cloth_after(&mut app, 1, good).positions).y, -5.0);
}

#[test]
fn what_goes_bad_while_it_runs_keeps_its_last_good_values() {
    let mut app = cloth_app();
    let hook = app.spawn(Transform::default());
    let cloth =
        sheet(&mut app, 1.0, 4, (Cloth::default(), ClothPins(vec![top_edge(1.0).to(hook)])));
    app.steps(2);
    let mut check = |spoil: &dyn Fn(&mut App), words: &[&str]| {
        spoil(&mut app);
        app.steps(20);
        assert_eq!(app.expect_error(words).entity, Some(cloth));
        greatest(&cloth_after(&mut app, 1, cloth).positions, |at| at.y)
    };
    assert_eq!(check(&|app| kick(app, cloth, Vec3::NAN), &["velocity"]), 0.5);
    assert_eq!(check(&|app| app.component::<Cloth>(cloth).stretch = -1.0, &["stretch"]), 0.5);
    assert_eq!(
        check(&|app| app.component::<Transform>(cloth).scale = Vec3::NAN, &["Transform"]),
        0.5
    );
    assert_eq!(
        check(
            &|app| app.component::<Transform>(hook).scale = Vec3::NAN,
            &["ClothPins[0].Transform"]
        ),
        0.5
    );
    assert_below(check(&|app| _ = app.world_mut().despawn(hook), &["gone"]), 0.1);
}

#[test]
fn a_reset_a_new_mesh_and_a_lost_device_each_start_it_again_at_its_transform() {
    let mut app = cloth_app();
    let cloth = sheet(&mut app, 1.0, 3, in_vacuum());
    let starts_at = |app: &mut App, x: f32, vertices: usize| {
        let data = app.step_and_read_cloths(&[cloth]).remove(0);
        assert_below(center(&data.positions).distance(Vec3::X * x), 0.3);
        assert_eq!(data.positions.len(), vertices);
        app.component::<Transform>(cloth).translation.x += 5.0;
        app.steps(30);
    };
    starts_at(&mut app, 0.0, 9);
    app.component::<ClothControl>(cloth).reset();
    starts_at(&mut app, 5.0, 9);
    *app.component::<Mesh3d>(cloth) = mesh(&mut app, Rectangle::default());
    starts_at(&mut app, 10.0, 4);
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    lose_device(&mut app);
    app.settle().unwrap();
    app.world_mut().resource_mut::<Time<Virtual>>().unpause();
    app.take_errors();
    starts_at(&mut app, 15.0, 4);
    assert_below(center(&cloth_after(&mut app, 1, cloth).positions).y, -1.0);
}

#[test]
fn despawning_leaves_the_others_in_place_and_memory_returns() {
    let mut app = cloth_app();
    app.steps(2);
    let memory = |app: &App| app.world().resource::<ClContext>().memory_in_use();
    let before = memory(&app);
    let hung = |x: f32| {
        (Cloth::default(), ClothPins(vec![top_edge(1.0)]), Transform::from_xyz(x, 0.0, 0.0))
    };
    let mut last = sheet(&mut app, 1.0, 30, hung(0.0));
    for nth in 1..12 {
        let next = sheet(&mut app, 1.0, 30 - nth, hung(3.0 * nth as f32));
        app.steps(1);
        app.world_mut().despawn(std::mem::replace(&mut last, next));
        let data = cloth_after(&mut app, 1, next);
        assert_below(center(&data.positions).distance(Vec3::X * 3.0 * nth as f32), 0.02);
    }
    app.world_mut().despawn(last);
    app.step_until(|app| memory(app) < before + 20_000);
}

/// Small enough for a simulated device.
#[test]
fn every_cloth_kernel_runs() {
    let mut app = cloth_app();
    app.insert_resource(ClothSettings { substeps: Some(3) });
    let ground = mesh(&mut app, Plane3d::default()).0;
    app.spawn(SimCollider::from(ground));
    app.spawn(ForceField::Wind { velocity: Vec3::X, drag: 1.0 });
    let cube = mesh(&mut app, Cuboid::from_length(0.1));
    let all = [
        sheet(
            &mut app,
            0.3,
            3,
            (Cloth::default(), ClothPins(vec![top_edge(0.3)]), flat_at(Vec3::Y * 0.01)),
        ),
        app.spawn((SimSoftBody::default(), cube, Transform::from_xyz(0.0, 0.16, 0.0))),
        app.spawn(Rope::new([vec3(0.4, 0.05, 0.0), vec3(0.4, 0.2, 0.0)], 0.02)),
    ];
    kick(&mut app, all[2], Vec3::NEG_Y * 20.0);
    for data in cloths_after(&mut app, 1, all) {
        assert_below(0.0, least(&data.positions, |at| at.y));
    }
}

#[test]
fn a_level_that_is_spawned_with_time_paused_is_not_ready_until_it_is_on_the_device() {
    let mut app = compute_app();
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    let is_ready = |app: &mut App| app.world_mut().run_system_cached(simulations_ready).unwrap();
    app.world_mut().commands().queue(PhysicsKernels::Cloth);
    app.settle().unwrap();
    for _ in 0..2 {
        app.step_until(is_ready);
        let before = app.world().resource::<ClContext>().memory_in_use();
        let rope = app.spawn(Rope::new([Vec3::ZERO, Vec3::X], 0.01));
        assert!(!is_ready(&mut app));
        app.step_until(is_ready);
        assert!(app.world().resource::<ClContext>().memory_in_use() > before);
        app.world_mut().despawn(rope);
        app.steps(9);
    }
}

#[test]
fn a_mesh_that_fails_to_load_is_named_and_holds_up_neither_a_restore_nor_the_loading_screen() {
    let (mut app, _) = scene([0, 1, 2]);
    let saved = save(&mut app);
    let missing: Handle<Mesh> = app.world().resource::<AssetServer>().load("missing.glb");
    app.spawn((Cloth::default(), Mesh3d(missing.clone())));
    app.step_until(|app| app.has_errors());
    app.expect_error(&["Mesh3d", "missing.glb"]);
    app.spawn(SimCollider::Mesh(missing));
    restore(&mut app, &saved);
    app.steps(2);
    app.expect_error(&["SimCollider", "missing.glb"]);
    assert!(!bevy_opencl::physics::physics_was_held(app.world()));
    app.step_until(|app| app.world_mut().run_system_cached(simulations_ready).unwrap());
}

#[test]
fn a_level_is_not_ready_while_a_mesh_of_it_loads() {
    let spawns: [fn(&mut App, Handle<Mesh>) -> Entity; 3] = [
        |app, mesh| app.spawn((Cloth::default(), Mesh3d(mesh))),
        |app, mesh| app.spawn(SimCollider::Mesh(mesh)),
        |app, mesh| app.spawn((Fluid::water(), MatterFill::from_asset(mesh))),
    ];
    let mut app = compute_app();
    let is_ready = |app: &mut App| app.world_mut().run_system_cached(simulations_ready).unwrap();
    for spawn in spawns {
        let gate = std::sync::Arc::new(std::sync::OnceLock::new());
        let waiting = gate.clone();
        let mesh = app.world().resource::<AssetServer>().add_async(async move {
            while waiting.get().is_none() {
                bevy::tasks::futures_lite::future::yield_now().await;
            }
            Ok::<_, std::io::Error>(Mesh::from(Cuboid::from_length(0.2)))
        });
        let entity = spawn(&mut app, mesh);
        app.settle().unwrap();
        assert!((0..8).all(|_| !(app.step(), is_ready(&mut app)).1));
        gate.set(()).unwrap();
        app.step_until(is_ready);
        app.world_mut().despawn(entity);
    }
    assert_eq!(app.take_errors(), []);
}
