//! Water, with Avian's bodies afloat in it.

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{
    garden::{around, block, sides},
    states::Level,
    workshop::{STONE, WATER_LAYER, Workshop, matte},
};

pub const POOL: Rect = Rect { min: vec2(0.0, -1.7), max: vec2(5.5, 1.7) };
/// The width of the paving around it.
pub const RIM: f32 = 0.45;
const FLOOR: f32 = -0.65;
const SURFACE: f32 = -0.04;
const RAMP_LENGTH: f32 = 1.4;

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Level), (spawn_basin, spawn_water, spawn_floats));
}

fn spawn_basin(mut shop: Workshop) {
    for side in around(POOL, POOL.inflate(RIM)) {
        let (shape, place) = block(side, FLOOR, 0.02);
        shop.solid(shape, matte(STONE), place);
    }
    let mut tiled = |shape: Cuboid, place| {
        let tiles = harness::tiles(&shop.assets, 3.0 * shape.size().xz());
        shop.solid(shape, Color::WHITE, place).insert(tiles);
    };
    let (shape, place) = block(POOL, FLOOR - 0.3, FLOOR);
    tiled(shape, place);
    for (edge, inward) in [(POOL.min.x, 1.0), (POOL.max.x, -1.0)] {
        let slope = vec2(RAMP_LENGTH, FLOOR);
        let place = Transform::from_xyz(edge + inward * slope.x / 2.0, slope.y / 2.0, 0.0)
            .with_rotation(Quat::from_rotation_z(inward * slope.to_angle()));
        let ramp = Cuboid::new(slope.length(), 0.8, POOL.height());
        tiled(ramp, place * Transform::from_xyz(0.0, -ramp.half_size.y, 0.0));
    }
}

fn spawn_water(mut shop: Workshop) {
    let (volume, place) = block(POOL, FLOOR, SURFACE);
    let spacing = (volume.volume() / shop.detail()).cbrt();
    shop.commands.insert_resource(MatterSettings { spacing: Some(spacing), ..default() });
    let water = Fluid { clarity: 0.6, ..Fluid::water() };
    shop.spawn((water.filling(volume), place, SimLayers::DEFAULT | WATER_LAYER));
    // Unseen walls, which only the water meets, keep the pool full.
    for (inward, place) in sides(POOL) {
        let wall = SimCollider::from(InfinitePlane3d::new(inward));
        shop.spawn((wall, place, WATER_LAYER));
    }
}

fn spawn_floats(mut shop: Workshop) {
    let afloat = |density| (RigidBody::Dynamic, ColliderDensity(density), TransformInterpolation);
    for (hue, x, z) in [(48.0, 2.9, 0.8), (340.0, 3.9, -0.4), (15.0, 1.6, -1.1)] {
        let place = Transform::from_xyz(x, 0.15, z);
        shop.solid(Sphere::new(0.24), Color::hsl(hue, 0.95, 0.55), place).insert(afloat(150.0));
    }
    let place = Transform::from_xyz(3.0, 0.1, -0.9).with_rotation(Quat::from_rotation_y(0.5));
    let pine = matte(Color::srgb(0.75, 0.52, 0.27));
    shop.solid(Cuboid::new(0.8, 0.25, 0.55), pine, place).insert(afloat(400.0));
}
