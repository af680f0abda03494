//! Particles among colliders, against mechanics and Bevy's own geometry.

use bevy::prelude::*;
use bevy_opencl::{
    particles::{Particle, ParticleHit},
    prelude::*,
};
use harness::Stepping;

use crate::{lab::*, stage::scattered, support::*};

const GRAVITY: Vec3 = vec3(0.0, -9.8, 0.0);

/// All of these report, so that they share a program.
fn bouncing(bounce: f32, friction: f32) -> ParticleEffect {
    let collision = ParticleCollision { bounce, friction, reports: true, ..default() };
    ParticleEffect { burst: 1, gravity: GRAVITY, collision: Some(collision), ..still() }
}

fn dying(radius: f32) -> ParticleEffect {
    let collision = ParticleCollision { kills: true, reports: true, radius, ..default() };
    ParticleEffect { collision: Some(collision), ..still() }
}

fn ground() -> SimCollider {
    InfinitePlane3d::new(Vec3::Y).into()
}

/// Fires a particle along each path in one step of a second, and returns the hits.
fn fire(lab: &mut Lab, radius: f32, paths: &[(Vec3, Vec3)]) -> Vec<Option<ParticleHit>> {
    let (inbox, emitter) = (lab.app.inbox::<ParticleHits>(), lab.emitter(dying(radius), ()));
    for &(from, velocity) in paths {
        lab.control(emitter).emit(Emit { velocity, ..Emit::at(from, 1) });
    }
    let survivors = lab.after(1, emitter).len();
    let mut hits = vec![None; paths.len()];
    inbox
        .take()
        .into_iter()
        .flat_map(|event| event.hits)
        .for_each(|hit| hits[hit.id as usize] = Some(hit));
    assert_eq!(survivors, hits.iter().filter(|hit| hit.is_none()).count());
    lab.app.world_mut().despawn(emitter);
    hits
}

#[test]
fn a_dropped_particle_bounces_to_the_square_of_its_restitution_and_comes_to_rest() {
    for frame_rate in [30, 240] {
        let mut lab = Lab::at(frame_rate);
        let (floor, hits) = (lab.app.spawn(ground()), lab.app.inbox::<ParticleHits>());
        let emitter = lab.emitter(bouncing(0.5, 0.0), Transform::from_xyz(0.0, 4.9, 0.0));
        // It lands after 1 s at 9.8 m/s, and is at the top half a second later.
        let top = lab.after(frame_rate as usize * 3 / 2, emitter)[0];
        assert_near(top.position, Vec3::Y * 4.9 / 4.0, 0.01);
        let first = hits.take()[0].hits[0];
        assert!(
            first.collider == floor && first.normal == Vec3::Y && (first.speed - 9.8).abs() < 0.02
        );
        lab.app.steps(2 * frame_rate as usize);
        hits.take();
        let rest = lab.after(frame_rate as usize, emitter)[0];
        assert!(
            (0.0..1e-3).contains(&rest.position.y) && rest.velocity.length() < 0.05,
            "{rest:?}"
        );
        assert!(hits.take().is_empty());
    }
}

#[test]
fn a_particle_slides_down_a_slope_as_coulomb_says_on_a_plane_a_mesh_and_a_heightfield() {
    let mut lab = Lab::at(60);
    let (slope, flat) = (Quat::from_rotation_z(-0.5), Plane3d::new(Vec3::Y, Vec2::splat(20.0)));
    let mesh = lab.app.world_mut().add_asset::<Mesh>(flat.mesh().subdivisions(30));
    let field = Heightfield::new(Vec2::splat(40.0), 31, vec![0.0; 31 * 31]).unwrap();
    for collider in [ground(), mesh.into(), field.into()] {
        let entity = lab.app.spawn((collider.clone(), Transform::from_rotation(slope)));
        for friction in [0.0, 0.3, 0.8] {
            let emitter = lab.emitter(bouncing(0.0, friction), Transform::from_xyz(0.0, 3e-4, 0.0));
            let acceleration = 9.8 * (0.5_f32.sin() - friction * 0.5_f32.cos()).max(0.0);
            let position = lab.after(60, emitter)[0].position;
            let expected = slope * Vec3::X * acceleration / 2.0;
            assert!(
                position.distance(expected) < 0.02,
                "{collider:?}, {friction}: {position} is not {expected}"
            );
        }
        lab.app.world_mut().despawn(entity);
    }
}

#[test]
fn solids_are_hit_where_a_march_along_the_path_first_comes_within_the_radius() {
    let mut lab = Lab::at(1);
    let pose = Transform::from_xyz(1.0, -2.0, 0.5).with_rotation(Quat::from_euler(
        EulerRot::XYZ,
        0.3,
        0.9,
        -0.5,
    ));
    let inwards = |(from, to): (Vec3, Vec3)| {
        let from = pose * ((from - 0.5).normalize() * 6.0);
        (from, 2.0 * (pose * ((to - 0.5) * 5.0) - from))
    };
    let paths =
        Vec::from_iter(scattered(200).zip(scattered(999).skip(500).map(Vec3::zxy)).map(inwards));
    type Distance = fn(Vec3) -> f32;
    let solids: [(SimCollider, Distance); 4] = [
        (Sphere::new(0.75).into(), |at| at.length() - 1.5),
        (Cuboid::new(1.0, 0.5, 1.5).into(), |at| {
            at.distance(Cuboid::new(2.0, 1.0, 3.0).closest_point(at))
        }),
        (Capsule3d::new(0.5, 1.0).into(), |at| at.distance(Vec3::Y * at.y.clamp(-1.0, 1.0)) - 1.0),
        (Cylinder::new(0.75, 1.0).into(), |at| {
            vec2(at.xz().length() - 1.5, at.y.abs() - 1.0).max(Vec2::ZERO).length()
        }),
    ];
    for (collider, distance) in solids {
        let entity = lab.app.spawn((collider.clone(), pose.with_scale(Vec3::splat(2.0))));
        let gap = |at: Vec3| distance(pose.rotation.inverse() * (at - pose.translation)) - 0.2;
        let hits = fire(&mut lab, 0.2, &paths);
        assert!(hits.iter().flatten().count() > 30);
        for ((from, path), hit) in paths.iter().zip(hits) {
            let march = || (0..4000).map(|step| from + path * (step as f32 / 4000.0));
            let is_graze = march().map(gap).fold(f32::MAX, f32::min).abs() < 0.01;
            match (march().find(|at| gap(*at) < 0.0), hit) {
                (Some(expected), Some(hit)) if !is_graze => {
                    assert_near(hit.position, expected, 0.02);
                    assert!((gap(hit.position + hit.normal) - 1.0).abs() < 1e-2, "{collider:?}");
                }
                (expected, hit) => {
                    assert!(is_graze || expected.is_some() == hit.is_some(), "{collider:?}")
                }
            }
        }
        lab.app.world_mut().despawn(entity);
    }
}

#[test]
fn a_scaled_heightfield_and_its_mesh_are_hit_at_the_height_of_their_formula() {
    let mut lab = Lab::at(1);
    let height = |at: Vec2| 0.5 * (at.x * 0.7).sin() * (at.y * 0.5).cos();
    let (columns, rows, size) = (81, 61, vec2(8.0, 6.0));
    let place = |index: u32| {
        (uvec2(index % columns, index / columns).as_vec2() / vec2(80.0, 60.0) - 0.5) * size
    };
    let field = Heightfield::new(
        size,
        81,
        Vec::from_iter((0..columns * rows).map(|index| height(place(index)))),
    )
    .unwrap();
    let mut mesh = Plane3d::new(Vec3::Y, size / 2.0).mesh().subdivisions(70).build();
    let flat = mesh.attribute(Mesh::ATTRIBUTE_POSITION).unwrap().as_float3().unwrap();
    let raised = Vec::from_iter(flat.iter().map(|&[x, _, z]| vec3(x, height(vec2(x, z)), z)));
    mesh.insert_attribute(Mesh::ATTRIBUTE_POSITION, raised);
    let (mesh, scale) = (lab.app.world_mut().add_asset::<Mesh>(mesh), vec3(2.0, 3.0, -1.0));
    // From above and from below, and slanting across many cells.
    let path = |at: Vec3| {
        (vec3(at.x * 8.0 - 4.0, 0.0, at.z * 2.0 - 1.0), vec3(3.0, 4.0, 1.5) * (at.y - 0.5).signum())
    };
    let paths =
        Vec::from_iter(scattered(500).map(path).map(|(middle, half)| (middle - half, 2.0 * half)));
    for collider in [SimCollider::from(field), mesh.into()] {
        let entity = lab.app.spawn((collider, Transform::from_scale(scale)));
        for hit in fire(&mut lab, 0.0, &paths) {
            let at = hit.unwrap().position / scale;
            assert!((at.y - height(at.xz())).abs() < 2e-3, "{at}");
        }
        lab.app.world_mut().despawn(entity);
    }
}

#[test]
fn no_fast_rain_gets_under_a_thin_roof_of_any_kind_even_far_from_the_origin() {
    let mut lab = Lab::at(30);
    let pitched = [-1.0, 1.0].map(|side: f32| {
        let [a, b] = [-30.0, 30.0].map(|z| [Vec3::Z * z, vec3(30.0 * side, -3.0, z)]);
        [a[0], a[1], b[0], b[0], a[1], b[1]]
    });
    let mesh = lab.app.world_mut().add_asset::<Mesh>(triangle_soup(pitched.concat()));
    let field = Heightfield::new(Vec2::splat(60.0), 3, [-3.0, 0.0, -3.0, -3.0, 0.0, -3.0]).unwrap();
    let roofs = [
        (Cuboid::new(60.0, 0.01, 60.0).into(), 0.0),
        (SimCollider::from(mesh), 0.1),
        (field.into(), 0.1),
    ];
    for (roof, pitch) in roofs {
        for origin in [Vec3::ZERO, Vec3::X * 10_000.0] {
            let entity = lab.app.spawn((roof.clone(), Transform::from_translation(origin)));
            let shape = EmitterShape::Box(vec3(4.0, 1.0, 4.0));
            let rain =
                ParticleEffect { burst: 2000, shape, speed: -200.0..=-1.0, ..bouncing(0.02, 0.5) };
            let emitter = lab.emitter(rain, Transform::from_translation(origin + Vec3::Y * 2.0));
            let above = |it: &Particle| it.position.y + pitch * (it.position.x - origin.x).abs();
            let heights = Vec::from_iter(lab.after(60, emitter).iter().map(above));
            assert!(
                heights.len() == 2000 && heights.iter().all(|y| (0.0..0.1).contains(y)),
                "{roof:?} at {origin}"
            );
            [entity, emitter]
                .into_iter()
                .for_each(|entity| _ = lab.app.world_mut().despawn(entity));
        }
    }
}

#[test]
fn a_closed_mesh_holds_a_fast_gas_in_its_corners_too() {
    let mut lab = Lab::at(30);
    let shape = Tetrahedron::default();
    let mesh = lab.app.world_mut().add_asset::<Mesh>(shape);
    lab.app.spawn(SimCollider::from(mesh));
    let emitter =
        lab.emitter(ParticleEffect { burst: 3000, speed: 0.0..=40.0, ..bouncing(0.9, 0.0) }, ());
    let side = |face: &Triangle3d, at: Vec3| (at - face.vertices[0]).dot(*face.normal().unwrap());
    let is_inside = |it: &Particle| {
        shape
            .faces()
            .iter()
            .all(|face| side(face, it.position) * side(face, shape.centroid()) > 0.0)
    };
    assert_eq!(lab.after(120, emitter).into_iter().filter(is_inside).count(), 3000);
}

#[test]
fn a_fast_thin_bat_strikes_a_floating_particle_to_twice_its_own_speed() {
    let mut lab = Lab::at(10);
    let bat = lab.app.spawn((
        SimCollider::from(Cuboid::new(0.01, 1.0, 1.0)),
        Transform::from_xyz(-3.0, 0.0, 0.0),
    ));
    let emitter = lab.emitter(ParticleEffect { gravity: Vec3::ZERO, ..bouncing(1.0, 0.0) }, ());
    lab.app.step();
    lab.app.component::<Transform>(bat).translation.x = 2.0;
    let particle = lab.after(1, emitter)[0];
    assert_near(particle.velocity, Vec3::X * 100.0, 1e-2);
    assert_near(particle.position, Vec3::X * 4.01, 1e-2);
}

#[test]
fn among_thousands_of_colliders_each_path_meets_the_first_on_its_layers_as_they_move() {
    let mut lab = Lab::at(1);
    let mut centers = Vec::from_iter(scattered(3000).map(|at| at * 60.0));
    let spawn = |(index, at): (usize, &Vec3)| {
        let layers = if index % 3 == 0 { SimLayers(2) } else { SimLayers(5) };
        lab.app.spawn((
            SimCollider::from(Sphere::new(0.5)),
            layers,
            Transform::from_translation(*at),
        ))
    };
    let entities = Vec::from_iter(centers.iter().enumerate().map(spawn));
    let paths = Vec::from_iter(
        scattered(400)
            .map(|at| (vec3(-2.0, at.x * 60.0, at.z * 60.0), vec3(70.0, at.y * 9.0, 3.0))),
    );
    for shift in [0.0, 0.3, 25.0] {
        for ((center, entity), sign) in
            centers.iter_mut().zip(&entities).zip([1.0, -1.0].into_iter().cycle())
        {
            center.y += shift * sign;
            lab.app.component::<Transform>(*entity).translation = *center;
        }
        lab.app.step();
        let hits = fire(&mut lab, 0.0, &paths);
        assert!(hits.iter().flatten().count() > 50);
        for ((from, path), hit) in paths.iter().zip(hits) {
            let ray = RayCast3d::new(*from, Dir3::new(*path).unwrap(), path.length());
            let first_within = |radius| {
                let reach = |index: usize| {
                    Some((
                        ray.sphere_intersection_at(&BoundingSphere::new(centers[index], radius))?,
                        index,
                    ))
                };
                let reached = (0..3000).filter(|index| index % 3 != 0).filter_map(reach);
                reached.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| entities[index])
            };
            assert!([0.497, 0.503].map(first_within).contains(&hit.map(|hit| hit.collider)));
        }
    }
}

#[test]
fn a_changed_mesh_and_a_removed_collider_take_effect_and_their_memory_goes() {
    let mut lab = Lab::at(1);
    let mesh = lab.app.world_mut().add_asset::<Mesh>(Sphere::new(1.0));
    let (entity, path) =
        (lab.app.spawn(SimCollider::from(mesh.clone())), [(Vec3::X * 9.0, Vec3::X * -9.0)]);
    assert_near(fire(&mut lab, 0.0, &path)[0].unwrap().position, Vec3::X, 0.01);
    lab.app
        .world_mut()
        .resource_mut::<Assets<Mesh>>()
        .insert(&mesh, Cuboid::from_length(6.0).into())
        .unwrap();
    assert_near(fire(&mut lab, 0.0, &path)[0].unwrap().position, Vec3::X * 3.0, 0.01);
    lab.app.world_mut().despawn(entity);
    assert_eq!(fire(&mut lab, 0.0, &path), [None]);
    lab.app.step_until(|app| app.world().resource::<ClContext>().memory_in_use() < 10_000);
}

#[test]
fn a_bad_collider_is_named_and_the_others_still_act() {
    let mut lab = Lab::at(1);
    lab.app.spawn(ground());
    let sliver = lab.app.world_mut().add_asset::<Mesh>(triangle_soup(vec![Vec3::X; 3]));
    for (collider, scale, word) in [
        (SimCollider::from(Sphere::new(-1.0)), 1.0, "size"),
        (Sphere::new(1.0).into(), f32::NAN, "`Transform.scale`"),
        (sliver.into(), 1.0, "triangles"),
    ] {
        let entity = lab.app.spawn((collider, Transform::from_scale(Vec3::splat(scale))));
        assert!(fire(&mut lab, 0.0, &[(Vec3::Y, Vec3::NEG_Y * 2.0)])[0].is_some());
        assert_eq!(lab.app.expect_error(&[word]).entity, Some(entity));
    }
    let ragged = Heightfield::new(Vec2::ONE, 2, [0.0; 5]).unwrap_err();
    assert!(ragged.to_string().contains("whole rows"));
}

#[test]
fn a_local_particle_is_stopped_by_a_wall_that_its_emitter_passes_and_a_teleport_strikes_nothing() {
    let mut lab = Lab::at(10);
    let wall = lab.app.spawn((
        SimCollider::from(Cuboid::new(0.01, 9.0, 9.0)),
        Transform::from_xyz(3.0, 0.0, 0.0),
    ));
    let effect =
        ParticleEffect { gravity: Vec3::ZERO, space: EffectSpace::Local, ..bouncing(0.0, 0.0) };
    let emitter = lab.emitter(effect, ());
    lab.app.step();
    lab.app.component::<Transform>(wall).translation.x = -3.0;
    lab.app.component::<ColliderMotion>(wall).teleported();
    assert_eq!(lab.after(1, emitter)[0].position, Vec3::ZERO);
    lab.app.component::<Transform>(emitter).translation.x = -20.0;
    assert_near(lab.after(1, emitter)[0].position, Vec3::X * -2.995, 2e-3);
}
