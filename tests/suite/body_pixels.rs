//! The pixels of sets of rigid bodies.

use std::f32::consts::FRAC_PI_2;

use bevy::{camera::visibility::RenderLayers, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use crate::{
    drawing_modes::{rectangle, sunny_stage},
    stage::*,
    support::*,
    yard::{cube, prepared},
};

/// With no gravity, and time stopped.
fn still(mut stage: Stage) -> Stage {
    stage.app = prepared(stage.app);
    stage.app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    stage.app.insert_resource(TimeUpdateStrategy::ManualDuration(default()));
    stage
}

fn unlit() -> ParticleStyle {
    ParticleStyle { lighting: None, ..BodySet::style() }
}

fn member(x: f32, y: f32, scale: Vec3, color: Vec3) -> BodySpawn {
    let transform = Transform::from_translation(at(x, y).xyz()).with_scale(scale);
    BodySpawn { transform, color: LinearRgba::from_vec3(color).into(), ..default() }
}

#[test]
fn a_set_looks_as_bevys_own_meshes_of_what_collides_do_with_light_and_shadows() {
    let mut stage = still(sunny_stage());
    let pose = |x, y, turn: Vec3, scale: Vec3| Transform {
        translation: at(x, y).xyz().with_z(9.0),
        rotation: Quat::from_scaled_axis(turn),
        scale,
    };
    let rock = SimHull::new([Vec3::ZERO, Vec3::X, Vec3::Y, Vec3::Z, Vec3::ONE]);
    let bar = Cuboid::new(1.0, 0.4, 0.4);
    let bars = [
        Transform::from_xyz(0.5, 0.0, 0.0),
        Transform::from_xyz(-0.3, 0.2, 0.3).with_rotation(Quat::from_rotation_z(1.0)),
    ];
    let (can, pill) = (Cylinder::new(0.5, 1.0), Capsule3d::new(0.4, 0.8));
    let (even, uneven) = (Vec3::splat(9.0), vec3(12.0, 6.0, 8.0));
    // A ball and a cylinder stay round, whatever their scale.
    let ball = Sphere::new(0.5).mesh().ico(3).unwrap().scaled_by(12.0 / uneven);
    let round_can = can.mesh().resolution(16).build().scaled_by(vec3(1.0, 1.0, 1.5));
    let cases: [(BodyShape, Vec<Mesh>, _); 6] = [
        (bar.into(), vec![bar.into()], pose(9.0, 10.0, vec3(0.5, 0.4, 0.9), 1.3 * uneven)),
        (rock.clone().into(), vec![(&rock).into()], pose(34.0, 12.0, Vec3::splat(0.3), uneven)),
        (Sphere::new(0.5).into(), vec![ball], pose(9.0, 32.0, Vec3::X, uneven)),
        (can.into(), vec![round_can], pose(38.0, 32.0, vec3(0.8, 0.0, 0.3), uneven)),
        (
            pill.into(),
            vec![pill.mesh().longitudes(16).latitudes(8).build()],
            pose(9.0, 53.0, vec3(0.2, 0.0, -0.7), even),
        ),
        (
            BodyShape::compound(bars.map(|place| (bar, place))),
            bars.map(|place| Mesh::from(bar).transformed_by(place)).into(),
            pose(38.0, 54.0, vec3(0.3, -0.4, 0.5), even),
        ),
    ];
    let mut meshes = Vec::new();
    for (mesh, pose) in cases.iter().flat_map(|it| it.1.iter().map(|mesh| (mesh.clone(), it.2))) {
        meshes.push(stage.lit(mesh, Vec3::ZERO));
        *stage.app.component(meshes[meshes.len() - 1]) = pose;
    }
    let roughness = BodySet::style().lighting.unwrap().roughness;
    let mut materials = stage.app.world_mut().resource_mut::<Assets<StandardMaterial>>();
    materials.iter_mut().for_each(|(_, material)| material.perceptual_roughness = roughness);
    let expected = stage.picture();
    meshes.into_iter().for_each(|mesh| _ = stage.app.world_mut().despawn(mesh));
    assert!(differing(&stage.picture(), &expected, 0.03) > 800);

    for (shape, _, pose) in cases {
        stage.app.spawn((SimBody::new(shape), BodySet::from_iter([pose])));
    }
    let differing = differing(&stage.picture(), &expected, 0.03);
    assert!(differing < 5, "{differing}");
}

#[test]
fn members_are_drawn_in_their_colours_between_their_last_two_steps() {
    let (mut stage, orange) = (still(Stage::new(SIDE)), vec3(1.0, 0.2158, 0.0));
    // 4 pixels a step, and a quarter turn in 5.25 steps.
    let flying =
        BodySpawn { velocity: Vec3::X * 240.0, ..member(8.0, 8.0, Vec3::splat(4.0), orange) };
    let spin = Vec3::Z * FRAC_PI_2 * 60.0 / 5.25;
    let turning = BodySpawn { spin, ..member(32.0, 40.0, vec3(20.0, 4.0, 4.0), Vec3::Z) };
    let body = SimBody { angular_damping: 0.0, ..cube() };
    stage.app.spawn((body, BodySet::from_iter([flying, turning]), unlit()));
    stage.app.steps(1);
    for frames in [3.0, 3.25, 0.0] {
        stage.app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME.mul_f64(frames))).step();
    }
    let (flown, turned) = (patch([6 + 21, 6], 4, orange), rectangle([30, 30], [34, 50], Vec3::Z));
    assert_picture(&stage.picture(), |at| flown(at) + turned(at));
}

#[test]
fn a_set_follows_its_visibility_and_layers_and_removed_members_vanish() {
    let mut stage = still(Stage::new(SIDE));
    let members = [(4.0, Vec3::X), (12.0, Vec3::Y), (20.0, Vec3::Z)];
    let members = members.map(|(x, color)| member(x, 4.0, Vec3::splat(4.0), color));
    let set = stage.app.spawn((cube(), BodySet::from_iter(members), unlit()));
    let [red, green, blue] =
        [(2, Vec3::X), (10, Vec3::Y), (18, Vec3::Z)].map(|(x, color)| patch([x, 2], 4, color));
    assert_picture(&stage.picture(), |at| red(at) + green(at) + blue(at));
    stage.app.component::<BodySet>(set).remove([1]);
    assert_picture(&stage.picture(), |at| red(at) + blue(at));

    *stage.app.component(set) = Visibility::Hidden;
    assert_picture(&stage.picture(), |_| Vec3::ZERO);
    stage.app.world_mut().entity_mut(set).insert((Visibility::Visible, RenderLayers::layer(1)));
    assert_picture(&stage.picture(), |_| Vec3::ZERO);
    stage.set_camera(RenderLayers::layer(1));
    assert_picture(&stage.picture(), |at| red(at) + blue(at));

    stage.app.component::<BodySet>(set).clear();
    assert_picture(&stage.picture(), |_| Vec3::ZERO);
    stage.app.component::<BodySet>(set).add(members[1]);
    assert_picture(&stage.picture(), &green);
    stage.app.world_mut().despawn(set);
    assert_picture(&stage.picture(), |_| Vec3::ZERO);
}

#[test]
fn a_style_gives_a_set_another_mesh_or_a_texture_and_a_new_shape_shows() {
    let mut stage = still(Stage::new(16));
    // Its centre of mass is not its origin.
    let shape =
        BodyShape::compound([(Cuboid::from_length(1.0), Transform::from_xyz(1.0, 0.0, 0.0))]);
    let members = BodySet::from_iter([member(4.0, 8.0, vec3(4.0, 8.0, 4.0), Vec3::ONE)]);
    let set = stage.app.spawn((SimBody::new(shape), members, unlit()));
    assert_picture(&stage.picture(), rectangle([6, 4], [10, 12], Vec3::ONE));

    let card = stage.app.world_mut().add_asset::<Mesh>(Rectangle::from_length(1.0));
    let (geometry, texture) = (ParticleGeometry::Mesh(card.into()), Some(stage.quartered().into()));
    *stage.app.component(set) = ParticleStyle { geometry, texture, ..unlit() };
    let quarter = |at: UVec2| {
        [[Vec3::X, Vec3::Y], [Vec3::Z, Vec3::ONE]][usize::from(at.y >= 8)][usize::from(at.x >= 4)]
    };
    assert_picture(&stage.picture(), |at| rectangle([2, 4], [6, 12], quarter(at))(at));

    *stage.app.component(set) = unlit();
    stage.app.component::<SimBody>(set).shape = Cuboid::new(2.0, 0.5, 1.0).into();
    assert_picture(&stage.picture(), rectangle([0, 6], [8, 10], Vec3::ONE));

    stage.app.component::<ParticleStyle>(set).size = -1.0;
    stage.app.steps(3);
    assert_eq!(stage.app.expect_error(&["ParticleStyle.size", "-1"]).entity, Some(set));
}
