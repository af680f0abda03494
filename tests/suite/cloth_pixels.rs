//! The meshes that cloth drives, judged by what is drawn.

use bevy::prelude::*;
use bevy_opencl::{prelude::*, render::Rasterizer};

use crate::{basin::assert_near, loom::*, stage::*, support::*};

/// Holds a whole sheet to `carrier`.
fn held_by(carrier: Entity) -> ClothPins {
    let all = Aabb3d::new(Vec3::ZERO, Vec3::splat(99.0));
    ClothPins(vec![ClothPin::new(PinnedPart::Within(all)).to(carrier)])
}

fn move_by(stage: &mut Stage, entity: Entity, change: Transform) {
    stage.app.steps(2);
    let mut transform = stage.app.component::<Transform>(entity);
    transform.translation += change.translation;
    transform.rotation *= change.rotation;
    stage.app.steps(40);
}

#[test]
fn cloths_that_share_a_mesh_are_each_drawn_where_they_are_until_they_are_cloth_no_more() {
    let mut stage = Stage::new(SIDE);
    let grid = Cloth::grid(Vec2::splat(4.0), uvec2(3, 2)).unwrap();
    let colored =
        grid.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, vec![[0.0, 1.0, 0.0, 1.0]; 6]);
    let place = |x: f32| Transform::from_xyz(x, -8.0, 0.0).with_scale(Vec3::splat(2.0));
    let (first, source) = stage.unlit(colored, default(), place(8.0));
    let second = stage.app.world_mut().entity_mut(first).clone_and_spawn();
    let carrier = stage.app.spawn(Transform::default());
    stage.app.world_mut().entity_mut(first).insert((Cloth::default(), held_by(carrier)));
    stage.app.world_mut().entity_mut(second).insert((
        Cloth::default(),
        held_by(second),
        place(40.0),
    ));
    // It has been read, so an edit before it is first drawn changes nothing.
    stage.app.steps(1);
    let mut meshes = stage.app.world_mut().resource_mut::<Assets<Mesh>>();
    let original =
        std::mem::replace(&mut *meshes.get_mut(&source).unwrap(), Circle::new(1.0).into());
    stage.draw(Rasterizer::Auto);
    stage.app.world_mut().resource_mut::<Assets<Mesh>>().insert(&source, original).unwrap();
    move_by(&mut stage, carrier, Transform::from_xyz(6.0, -20.0, 0.0));
    let expect = |stage: &mut Stage, corner| {
        let [moved, still] = [corner, [36, 4]].map(|corner| patch(corner, 8, Vec3::Y));
        assert_picture(&stage.draw(Rasterizer::Auto), |at| moved(at) + still(at));
        assert_eq!(stage.app.take_errors(), []);
    };
    expect(&mut stage, [10, 24]);
    stage.app.world_mut().entity_mut(first).remove::<Cloth>();
    expect(&mut stage, [4, 4]);
    assert_eq!(stage.app.component::<Mesh3d>(first).0, source);
}

#[test]
fn a_cloth_that_has_turned_is_lit_as_a_mesh_that_has_and_a_rope_is_a_lit_tube() {
    let mut stage = Stage::new(SIDE);
    stage.app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    stage.app.insert_resource(GlobalAmbientLight::NONE);
    let sun = Transform::default().looking_to(vec3(-1.0, 0.0, -1.0), Vec3::Y);
    stage.app.spawn((DirectionalLight { illuminance: 2000.0, ..default() }, sun));
    let matte = StandardMaterial { perceptual_roughness: 1.0, reflectance: 0.0, ..default() };
    let paint = MeshMaterial3d(stage.app.world_mut().add_asset::<StandardMaterial>(matte));
    let at = |x: f32| Transform::from_xyz(x, -16.0, 0.0);
    let [carrier, plain] = [(); 2].map(|()| stage.app.spawn(at(16.0)));
    let cube = mesh(&mut stage.app, Cuboid::from_length(16.0));
    stage.app.spawn((
        SimSoftBody::default(),
        cube.clone(),
        held_by(carrier),
        paint.clone(),
        at(16.0),
    ));
    stage.app.world_mut().entity_mut(plain).insert((cube, paint.clone(), at(48.0)));
    let rope = Rope::new([vec3(8.0, -50.5, 0.0), vec3(40.0, -50.5, 0.0)], 0.5);
    stage.app.spawn((rope, paint));
    stage.draw(Rasterizer::Auto);
    for entity in [carrier, plain] {
        move_by(&mut stage, entity, Transform::from_rotation(Quat::from_rotation_y(-0.5)));
    }
    let pixels = Vec::from_iter(stage.draw(Rasterizer::Auto).pixels().map(|(_, color)| color.x));
    let pixel = |x: usize, y: usize| pixels[y * SIDE as usize + x];
    for x in [12, 23] {
        assert_near(pixel(x, 16), pixel(x + 32, 16), 0.02);
    }
    assert!(pixel(12, 16) > 0.01 && pixel(23, 16) > 2.0 * pixel(12, 16));
    assert!((8..40).all(|x| pixel(x, 50) > 0.1 && pixel(x, 52) == 0.0));
    assert_eq!(stage.app.take_errors(), []);
}

/// Small enough for a simulated device.
#[test]
fn a_rope_is_drawn_as_wide_as_it_is() {
    let mut stage = Stage::new(SIDE);
    stage.app.insert_resource(ClothSettings { substeps: Some(1) });
    let white = StandardMaterial { unlit: true, ..default() };
    let paint = MeshMaterial3d(stage.app.world_mut().add_asset::<StandardMaterial>(white));
    let rope = Rope::new([vec3(8.0, -8.5, 0.0), vec3(12.0, -8.5, 0.0)], 0.5);
    stage.app.spawn((rope, Cloth { self_collision: false, ..default() }, paint));
    // Its tube is made in its second frame.
    stage.draw(Rasterizer::Auto);
    let picture = stage.draw(Rasterizer::Auto);
    let lit = picture.pixels().filter(|(at, color)| (8..12).contains(&at.x) && color.x > 0.5);
    assert!(lit.map(|(at, _)| at).eq((8..12).map(|x| uvec2(x, 8))));
    assert_eq!(stage.app.take_errors(), []);
}
