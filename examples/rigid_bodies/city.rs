//! Towers of loose bricks, which are all one set.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use fastrand::Rng;

use crate::{Site, crane};

/// A brick is a metre long, and this wide and high.
const BRICK: f32 = 0.5;
const WINDOW: f32 = 1.0;
const COURSES: u32 = 2;
const STOREY: f32 = WINDOW + COURSES as f32 * BRICK;
/// Between neighbours in a course.
const GAP: f32 = 0.04;
const STREET: f32 = 2.5;
const PAINTS: [Color; 6] = [
    Color::srgb(0.72, 0.27, 0.17),
    Color::srgb(0.88, 0.8, 0.64),
    Color::srgb(0.2, 0.47, 0.53),
    Color::srgb(0.85, 0.56, 0.24),
    Color::srgb(0.58, 0.22, 0.18),
    Color::srgb(0.86, 0.85, 0.82),
];

pub fn spawn(mut commands: Commands, site: Res<Site>, old: Query<Entity, With<BodySet>>) {
    old.iter().for_each(|city| commands.entity(city).despawn());
    let (mut bricks, mut random) = (Vec::new(), Rng::with_seed(1));
    let widest = 2 + (site.reach / 10.0) as u32;
    for (nth, lot) in lots(widest as f32 + STREET, site.reach).into_iter().enumerate() {
        // Downtown is in the middle.
        let tallest = 0.7 * site.reach / (1.0 + 0.8 * (lot.length() / site.reach).powi(2));
        let storeys = (tallest * (0.6 + 0.4 * random.f32()) / STOREY).ceil() as u32;
        let paint = PAINTS[nth % PAINTS.len()];
        for block in tower(random.u32((2 * widest).div_ceil(3)..=widest), storeys) {
            let color = (paint.to_linear() * (0.55 + 0.65 * random.f32())).with_alpha(1.0).into();
            bricks.push(BodySpawn { color, ..(Transform::from_translation(lot) * block).into() });
        }
        if bricks.len() >= site.bricks as usize {
            break;
        }
    }
    // Each member's scale gives the cube its size.
    let cube = SimBody::new(Cuboid::from_length(1.0)).with_density(1800.0);
    commands.spawn((cube, BodySet::from_iter(bricks)));
}

/// From the middle of the front row outwards, clear of the crane's mast.
fn lots(pitch: f32, reach: f32) -> Vec<Vec3> {
    let rings = (3.0 * reach / pitch) as i32;
    let grid = (-rings..=rings).flat_map(|x| (-rings..=0).map(move |z| ivec3(x, 0, z)));
    let mut lots = Vec::from_iter(grid.map(|cell| cell.as_vec3() * pitch));
    lots.retain(|lot| (lot - crane::FOOT * reach).abs().max_element() > 0.5 * pitch + 0.04 * reach);
    lots.sort_by(|a, b| a.length().total_cmp(&b.length()));
    lots
}

/// Each of its four walls is `width` bricks long, and ends against the side of the next.
fn tower(width: u32, storeys: u32) -> Vec<Transform> {
    let (mut blocks, half) = (Vec::new(), (width as f32 + BRICK) / 2.0);
    let mut lay = |along: f32, bottom: f32, size: Vec3| {
        let place = vec3(along - half, bottom + size.y / 2.0, half - BRICK / 2.0);
        let block = Transform::from_translation(place).with_scale(size - Vec3::X * GAP);
        let on_wall = |wall| Transform::from_rotation(Quat::from_rotation_y(wall * FRAC_PI_2));
        blocks.extend([0.0, 1.0, 2.0, 3.0].map(|wall| on_wall(wall) * block));
    };
    for floor in (0..storeys).map(|storey| storey as f32 * STOREY) {
        // A pier stands under each joint.
        for joint in 0..=width {
            let along = (joint as f32).clamp(BRICK / 2.0, width as f32 - BRICK / 2.0);
            lay(along, floor, vec3(BRICK, WINDOW, BRICK));
        }
        for (course, nth) in (0..COURSES).flat_map(|it| (0..width).map(move |nth| (it, nth))) {
            let along = nth as f32 + 0.5 + (course % 2) as f32 * BRICK;
            lay(along, floor + WINDOW + course as f32 * BRICK, vec3(1.0, BRICK, BRICK));
        }
    }
    let (planks, top) = (width + 1, storeys as f32 * STOREY);
    let size = vec3(2.0 * half / planks as f32, 0.3, 2.0 * half);
    blocks.extend((0..planks).map(|nth| {
        Transform::from_xyz((nth as f32 + 0.5) * size.x - half, top + size.y / 2.0, 0.0)
            .with_scale(size - Vec3::X * GAP)
    }));
    blocks
}
