//! What the tests of cloth, ropes and soft bodies share.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::ClothLab;

use crate::support::*;

pub fn cloth_app() -> App {
    let mut app = compute_app();
    app.build_cloth_kernels();
    app
}

pub fn cloth_app_with(gravity: Vec3) -> App {
    let mut app = cloth_app();
    app.world_mut().resource_mut::<SimGravity>().set(gravity).unwrap();
    app
}

/// Cloth that feels no air.
pub fn in_vacuum() -> Cloth {
    Cloth { drag: 0.0, ..default() }
}

pub fn mesh(app: &mut App, mesh: impl Into<Mesh>) -> Mesh3d {
    Mesh3d(app.world_mut().add_asset::<Mesh>(mesh))
}

/// An upright square with `side` vertices along each side.
pub fn sheet(app: &mut App, size: f32, side: u32, rest: impl Bundle) -> Entity {
    let grid = mesh(app, Cloth::grid(Vec2::splat(size), UVec2::splat(side)).unwrap());
    app.spawn((grid, rest))
}

/// Lays a sheet flat.
pub fn flat_at(place: Vec3) -> Transform {
    Transform::from_translation(place).with_rotation(Quat::from_rotation_x(-FRAC_PI_2))
}

/// Holds the top edge of a sheet.
pub fn top_edge(size: f32) -> ClothPin {
    ClothPin::along(vec3(-0.5, 0.5, 0.0) * size, vec3(0.5, 0.5, 0.0) * size)
}

pub fn kick(app: &mut App, entity: Entity, velocity: Vec3) {
    app.component::<ClothControl>(entity).add_velocity(velocity);
}

/// The vertices after this many more frames, with no error on the way.
pub fn cloths_after<const N: usize>(
    app: &mut App,
    frames: usize,
    entities: [Entity; N],
) -> [ClothData; N] {
    app.steps(frames - 1);
    let all = app.step_and_read_cloths(&entities);
    assert_eq!(app.take_errors(), []);
    all.try_into().unwrap()
}

pub fn cloth_after(app: &mut App, frames: usize, entity: Entity) -> ClothData {
    let [data] = cloths_after(app, frames, [entity]);
    data
}

pub fn center(vectors: &[Vec3]) -> Vec3 {
    (vectors.iter().map(|it| it.as_dvec3()).sum::<bevy::math::DVec3>() / vectors.len() as f64)
        .as_vec3()
}

pub fn greatest(vectors: &[Vec3], of: impl Fn(Vec3) -> f32) -> f32 {
    assert!(vectors.iter().all(|it| it.is_finite()));
    vectors.iter().copied().map(of).max_by(f32::total_cmp).unwrap()
}

pub fn least(vectors: &[Vec3], of: impl Fn(Vec3) -> f32) -> f32 {
    -greatest(vectors, |it| -of(it))
}

pub fn top_speed(data: &ClothData) -> f32 {
    greatest(&data.velocities, Vec3::length)
}
