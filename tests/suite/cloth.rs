//! Cloth, ropes and soft bodies against answers from outside.

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{MatterLab, grid_stretch};

use crate::{
    basin::{GRAVITY, assert_below, assert_near},
    loom::*,
    support::*,
};

fn ball(app: &mut App, radius: f32) -> Mesh3d {
    mesh(app, Sphere::new(radius).mesh().ico(3).unwrap())
}

fn volume(app: &App, mesh: &Mesh3d, positions: &[Vec3]) -> f32 {
    let indices = app.world().resource::<Assets<Mesh>>().get(mesh).unwrap().indices().unwrap();
    let corners = Vec::from_iter(indices.iter().map(|index| positions[index] - positions[0]));
    corners.as_chunks().0.iter().map(|[a, b, c]| a.dot(b.cross(*c)) / 6.0).sum()
}

#[test]
fn all_three_fall_freely_and_air_holds_a_sheet_to_its_terminal_speed() {
    let mut app = cloth_app();
    let (ball, aside) = (ball(&mut app, 0.3), |x| Transform::from_xyz(x, 0.0, 0.0));
    let falling = [
        sheet(&mut app, 1.0, 6, in_vacuum()),
        app.spawn((Rope::new([Vec3::NEG_Z, Vec3::Z], 0.05), in_vacuum(), aside(3.0))),
        app.spawn((SimSoftBody::default(), in_vacuum(), ball, aside(6.0))),
    ];
    let parachute = sheet(&mut app, 1.0, 6, (Cloth::default(), flat_at(Vec3::X * 9.0)));
    for data in cloths_after(&mut app, 60, falling) {
        assert_near(center(&data.positions).y, -GRAVITY / 2.0, 0.002);
        assert_near(center(&data.velocities).y, -GRAVITY, 0.001);
    }
    let terminal = (2.0 * 0.2 * GRAVITY / (1.2 * 1.2)).sqrt();
    assert_near(top_speed(&cloth_after(&mut app, 1, parachute)), terminal, 0.01);
}

#[test]
fn a_rope_hangs_in_a_catenary() {
    let mut app = cloth_app();
    let path = [Vec3::NEG_X, Vec3::NEG_Y * 1.25_f32.sqrt(), Vec3::X];
    let pins = ClothPins(vec![ClothPin::at(path[0]), ClothPin::at(path[2])]);
    let rope = app.spawn((Rope { segments: Some(60), ..Rope::new(path, 0.01) }, pins));
    // Thick air brings it to rest.
    app.steps(1);
    app.component::<Cloth>(rope).drag = 100.0;
    let data = cloth_after(&mut app, 400, rope);
    assert_near(-least(&data.positions, |at| at.y), 1.005267, 0.01);
    let scale = 0.616_473;
    let off_curve = |at: Vec3| (at.y + 1.005267 - scale * ((at.x / scale).cosh() - 1.0)).abs();
    assert_below(greatest(&data.positions, off_curve), 0.02);
}

#[test]
fn a_hanging_sheet_comes_to_rest_with_its_own_stretch_whatever_its_mass() {
    let mut app = cloth_app();
    let cases = [(0.01, None), (0.04, None), (0.01, Some(50.0))];
    let sheets = cases.map(|(stretch, mass)| {
        let cloth = Cloth { stretch, mass, self_collision: false, ..default() };
        sheet(&mut app, 1.0, 16, (cloth, ClothPins(vec![top_edge(1.0)])))
    });
    for (data, (stretch, _)) in cloths_after(&mut app, 180, sheets).iter().zip(cases) {
        assert_near(-0.5 - center(&data.positions[240..]).y, stretch, 0.15);
        assert_below(top_speed(data), 0.02);
    }
}

#[test]
fn a_stiff_rod_and_a_stiff_sheet_droop_as_beams_do_and_a_limp_sheet_hangs() {
    let mut app = cloth_app();
    let held = |to: Vec3| ClothPins(vec![ClothPin::along(Vec3::ZERO, to)]);
    let rope = Rope { segments: Some(7), ..Rope::new([Vec3::ZERO, Vec3::X * 0.7], 0.01) };
    let rod = app.spawn((rope, Cloth { bend: 0.8, ..default() }, held(Vec3::X * 0.1)));
    let half = Aabb3d::new(Vec3::NEG_X * 0.1, vec3(0.2, 1.0, 1.0));
    let [limp, stiff] = [0.02, 0.2].map(|bend| {
        let pins = ClothPins(vec![ClothPin::new(PinnedPart::Within(half))]);
        sheet(
            &mut app,
            0.6,
            13,
            (Cloth { bend, ..default() }, pins, flat_at(Vec3::Z * 99.0 * bend)),
        )
    });
    let mut droops = [0.0; 3];
    for _ in 0..180 {
        for (data, sum) in cloths_after(&mut app, 1, [rod, limp, stiff]).iter().zip(&mut droops) {
            *sum -= least(&data.positions, |at| at.y) / 180.0;
        }
    }
    // A cantilever droops by length⁴ / (8 bend³). It is clamped in the middle of the held segment.
    assert_near(droops[0], 0.65_f32.powi(4) / (8.0 * 0.8_f32.powi(3)), 0.1);
    assert_near(droops[2], 0.225_f32.powi(4) / (8.0 * 0.2_f32.powi(3)), 0.25);
    assert_below(0.15, droops[1]);
}

#[test]
fn it_holds_on_a_gentle_slope_and_slides_down_a_steep_one_by_coulombs_law() {
    for (degrees, own, floors) in [(25.0, 0.6, None), (40.0, 0.6, None), (25.0, 0.8, Some(0.05))] {
        let (sine, cosine) = f32::to_radians(degrees).sin_cos();
        let mut app = cloth_app_with(GRAVITY * vec3(sine, -cosine, 0.0));
        let floor = app.floor();
        app.world_mut().entity_mut(floor).insert(SimSurface::with_friction(floors.unwrap_or(own)));
        let lying = (in_vacuum(), SimSurface::with_friction(own), flat_at(Vec3::Y * 0.01));
        let rag = sheet(&mut app, 0.5, 6, lying);
        let friction = f32::sqrt(own * floors.unwrap_or(own));
        let expected = 0.5 * GRAVITY * (sine - friction * cosine).max(0.0);
        let slid = center(&cloth_after(&mut app, 60, rag).positions).x;
        assert_below((slid - expected).abs(), 0.01 * expected + 1e-3);
    }
}

#[test]
fn a_moving_collider_carries_it_along() {
    let mut app = cloth_app();
    let tray = app.spawn(SimCollider::from(Cuboid::new(4.0, 0.2, 4.0)));
    let rag = sheet(&mut app, 0.5, 6, (in_vacuum(), flat_at(Vec3::Y * 0.11)));
    for _ in 0..40 {
        app.component::<Transform>(tray).translation += vec3(1.0, 0.5, 0.0) / 60.0;
        app.steps(1);
    }
    app.component::<Transform>(tray).translation += vec3(1.0, 0.5, 0.0) / 60.0;
    let data = cloth_after(&mut app, 1, rag);
    assert_below(center(&data.velocities).distance(vec3(1.0, 0.5, 0.0)), 0.01);
    assert_near(
        center(&data.positions).y,
        app.component::<Transform>(tray).translation.y + 0.11,
        0.005,
    );
}

#[test]
fn nothing_crosses_a_thin_wall_at_any_speed() {
    let mut app = cloth_app_with(Vec3::ZERO);
    let thin = Cuboid::new(900.0, 900.0, 0.01);
    let triangles = mesh(&mut app, thin).0;
    for wall in [SimCollider::from(thin), SimCollider::from(triangles)] {
        let wall = app.spawn(wall);
        let speeds = [1.0, 7.0, 30.0, 90.0, 200.0];
        let sheets = speeds.map(|speed| {
            let place =
                Transform::from_xyz(speed, 0.0, 0.3).with_rotation(Quat::from_rotation_x(0.5));
            let rag = sheet(&mut app, 0.5, 6, (in_vacuum(), place));
            kick(&mut app, rag, Vec3::NEG_Z * speed);
            rag
        });
        let mut nearest = [f32::MAX; 5];
        for _ in 0..30 {
            for (data, nearest) in cloths_after(&mut app, 1, sheets).iter().zip(&mut nearest) {
                *nearest = least(&data.positions, |at| at.z).min(*nearest);
            }
        }
        assert!(nearest.iter().all(|z| (0.005..0.5).contains(z)), "{nearest:?}");
        sheets.into_iter().chain([wall]).for_each(|entity| _ = app.world_mut().despawn(entity));
    }
}

fn drape(origin: Vec3, frames: usize) -> (App, Entity, ClothData) {
    let mut app = cloth_app();
    let place = |y: f32| Transform::from_translation(origin + Vec3::Y * y);
    app.spawn((SimCollider::from(InfinitePlane3d::default()), place(0.0)));
    app.spawn((SimCollider::from(Sphere::new(0.25)), place(0.25)));
    let cloth = sheet(&mut app, 1.25, 21, (Cloth::default(), flat_at(origin + Vec3::Y * 0.625)));
    let data = cloth_after(&mut app, frames, cloth);
    (app, cloth, data)
}

#[test]
fn a_drape_comes_to_rest_on_a_ball_and_does_the_same_10_km_from_the_origin() {
    let far = vec3(1e4, 0.0, -1e4);
    let [here, there] = [Vec3::ZERO, far].map(|origin| drape(origin, 240).2);
    for (data, origin) in [(&here, Vec3::ZERO), (&there, far)] {
        assert_near(greatest(&data.positions, |at| at.y), 0.51, 0.005);
        assert_below(0.258, least(&data.positions, |at| (at - origin).distance(Vec3::Y * 0.25)));
        assert_below(least(&data.positions, |at| at.y), 0.02);
        assert_below(top_speed(data), 0.1);
        assert_below(grid_stretch(&data.positions, 1.25), 0.01);
    }
    assert_near(center(&there.positions).y, center(&here.positions).y, 0.03);
}

#[test]
fn a_long_frame_adds_no_energy_and_one_of_no_time_changes_nothing() {
    let (mut app, cloth, before) = drape(Vec3::ZERO, 15);
    let mut frame_of = |seconds| {
        app.insert_resource(TimeUpdateStrategy::ManualDuration(std::time::Duration::from_secs(
            seconds,
        )));
        cloth_after(&mut app, 2, cloth)
    };
    assert_eq!(frame_of(0), before);
    let energy = |data: &ClothData| {
        let kinetic = data.velocities.iter().map(|it| it.length_squared() / 2.0).sum::<f32>();
        kinetic / data.positions.len() as f32 + GRAVITY * center(&data.positions).y
    };
    assert_below(energy(&frame_of(5)), energy(&before));
}

#[test]
fn cloth_lands_on_cloth_and_on_itself_unless_told_not_to() {
    for self_collision in [true, false] {
        let mut app = cloth_app();
        let cloth = Cloth { self_collision, ..default() };
        let bottom = ClothPin::along(vec3(-0.5, -0.5, 0.0), vec3(0.5, -0.5, 0.0));
        sheet(
            &mut app,
            1.0,
            14,
            (cloth, ClothPins(vec![top_edge(1.0), bottom]), flat_at(Vec3::ZERO)),
        );
        let rag = sheet(&mut app, 0.4, 7, (cloth, flat_at(vec3(0.01, 0.6, 0.02))));
        // A sleeve, which falls flat.
        app.spawn((
            SimCollider::from(Cuboid::new(3.0, 0.2, 3.0)),
            Transform::from_xyz(5.0, -0.1, 0.0),
        ));
        let tube = mesh(
            &mut app,
            Cylinder::new(0.15, 0.3).mesh().resolution(24).segments(8).without_caps(),
        );
        let tube = app.spawn((Cloth { bend: 0.0, ..cloth }, tube, flat_at(vec3(5.0, 0.2, 0.0))));

        let [rag, tube] = cloths_after(&mut app, 70, [rag, tube]);
        assert_eq!(least(&rag.positions, |at| at.y) > -0.15, self_collision);
        let middle =
            Vec::from_iter(tube.positions.into_iter().filter(|at| (at.x - 5.1).abs() < 0.05));
        let layers = greatest(&middle, |at| at.y) - least(&middle, |at| at.y);
        assert!(
            if self_collision { (0.025..0.075).contains(&layers) } else { layers < 0.01 },
            "{layers}"
        );
        assert_eq!(app.world().resource::<ClothSimulation>().crowded(), 0);
    }
}

#[test]
fn many_in_one_place_part_at_a_bounded_speed_and_are_reported() {
    let mut app = cloth_app_with(Vec3::ZERO);
    let sheets = [(); 12].map(|()| sheet(&mut app, 0.3, 4, Cloth::default()));
    app.steps(1);
    assert_ne!(app.world().resource::<ClothSimulation>().crowded(), 0);
    for _ in 0..10 {
        cloths_after(&mut app, 3, sheets)
            .iter()
            .for_each(|data| assert_below(top_speed(data), 5.0));
    }
}

#[test]
fn soft_bodies_keep_their_momentum_when_they_meet() {
    let mut app = cloth_app_with(Vec3::ZERO);
    let shape = ball(&mut app, 0.3);
    let masses = [1.0, 3.0];
    let [light, heavy] = [0, 1].map(|nth| {
        let skin = Cloth { mass: Some(masses[nth]), drag: 0.0, ..Cloth::rubber() };
        let place = Transform::from_translation(vec3(0.9, 0.1, 0.0) * nth as f32);
        app.spawn((SimSoftBody::default(), skin, shape.clone(), place))
    });
    kick(&mut app, light, Vec3::X * 3.0);
    let [light, heavy] =
        cloths_after(&mut app, 70, [light, heavy]).map(|it| center(&it.velocities));
    assert_below((light * masses[0] + heavy * masses[1]).distance(Vec3::X * 3.0), 0.02);
    assert!(heavy.x > 0.7 && light.x < heavy.x, "{light} and {heavy}");
}

#[test]
fn a_soft_body_keeps_its_volume_under_a_press_and_springs_back() {
    let mut app = cloth_app();
    app.floor();
    let (shape, above) = (ball(&mut app, 0.3), Transform::from_xyz(0.0, 0.31, 0.0));
    let slippery = SimSurface::with_friction(0.1);
    let body = app.spawn((SimSoftBody::default(), shape.clone(), above, slippery));
    let lid =
        (SimCollider::from(InfinitePlane3d::new(Vec3::NEG_Y)), Transform::from_xyz(0.0, 0.7, 0.0));
    let lid = app.spawn(lid);
    let at_rest = cloth_after(&mut app, 1, body);
    for _ in 0..35 {
        app.component::<Transform>(lid).translation.y -= 0.01;
        app.steps(1);
    }
    let pressed = cloth_after(&mut app, 10, body);
    assert_below(greatest(&pressed.positions, |at| at.y), 0.35);
    assert_near(
        volume(&app, &shape, &pressed.positions),
        volume(&app, &shape, &at_rest.positions),
        0.02,
    );
    app.world_mut().despawn(lid);
    app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    let freed = cloth_after(&mut app, 90, body).positions;
    assert_near(greatest(&freed, |at| at.y) - least(&freed, |at| at.y), 0.6, 0.01);
}

#[test]
fn a_mesh_with_split_vertices_stays_in_one_piece() {
    let mut app = cloth_app();
    app.floor();
    let tilted = Transform::from_xyz(0.0, 1.0, 0.0).with_rotation(Quat::from_rotation_z(0.3));
    for (shape, x) in
        [(Mesh::from(Cuboid::from_length(0.5)), 0.0), (Sphere::new(0.3).mesh().uv(12, 8), 3.0)]
    {
        let shape = mesh(&mut app, shape);
        let place = tilted.with_translation(vec3(x, 1.0, 0.0)).with_scale(vec3(-1.0, 1.5, 1.0));
        let body = app.spawn((SimSoftBody::default(), shape.clone(), place));
        let born = cloth_after(&mut app, 1, body);
        let before = volume(&app, &shape, &born.positions);
        let landed = cloth_after(&mut app, 90, body);
        assert_near(volume(&app, &shape, &landed.positions), before, 0.02);
        assert_below(least(&landed.positions, |at| at.y), 0.1);
    }
}

#[test]
fn a_flag_flies_and_flutters_in_a_wind_on_its_layers_and_otherwise_hangs() {
    let mut app = cloth_app();
    app.spawn(ForceField::Wind { velocity: Vec3::X * 10.0, drag: 1.0 });
    let [flying, sheltered] = [1, 2].map(|layers| {
        let hoist = ClothPin::along(vec3(-0.5, -0.5, 0.0), vec3(-0.5, 0.5, 0.0));
        sheet(&mut app, 1.0, 14, (Cloth::default(), ClothPins(vec![hoist]), SimLayers(layers)))
    });
    app.steps(60);
    let tips = Vec::from_iter((0..40).map(|_| {
        let [flying, sheltered] = cloths_after(&mut app, 2, [flying, sheltered]);
        assert_below(grid_stretch(&flying.positions, 1.0), 0.04);
        [flying.positions[13], sheltered.positions[13]]
    }));
    let [flying, sheltered] = [0, 1].map(|nth| Vec::from_iter(tips.iter().map(|pair| pair[nth])));
    assert_below(0.3, center(&flying).x);
    assert_below(0.1, greatest(&flying, |at| at.z) - least(&flying, |at| at.z));
    assert_below(center(&sheltered).y, center(&flying).y - 0.2);
}

#[test]
fn pins_follow_their_entities_and_can_be_moved_and_let_go() {
    let mut app = cloth_app();
    let hook = app.spawn(Transform::from_xyz(0.5, 0.5, 0.0));
    let pins = vec![ClothPin::at(vec3(-0.5, 0.5, 0.0)), ClothPin::at(vec3(0.5, 0.5, 0.0)).to(hook)];
    let cloth = sheet(&mut app, 1.0, 8, (Cloth::default(), ClothPins(pins)));
    app.steps(1);
    for _ in 0..20 {
        app.component::<Transform>(hook).translation += vec3(-0.01, 0.0, 0.05);
        app.component::<Transform>(cloth).translation.z += 0.05;
        app.component::<Transform>(cloth).rotate_y(0.01);
        let data = cloth_after(&mut app, 1, cloth);
        let corner = app.component::<Transform>(cloth).transform_point(vec3(-0.5, 0.5, 0.0));
        assert_below(data.positions[0].distance(corner), 1e-4);
        assert_below(
            data.positions[7].distance(app.component::<Transform>(hook).translation),
            1e-4,
        );
    }
    let place = vec3(0.0, 0.2, 0.0);
    **app.component::<ClothPins>(cloth) =
        vec![ClothPin::new(PinnedPart::Vertices(vec![7])).to(hook).placed_at(place)];
    let data = cloth_after(&mut app, 90, cloth);
    assert_below(data.positions[7].distance(vec3(0.3, 0.7, 1.0)), 1e-4);
    assert_below(data.positions[0].y, 0.2);
    app.component::<ClothPins>(cloth).clear();
    assert_below(greatest(&cloth_after(&mut app, 60, cloth).positions, |at| at.y), -0.5);
}
