//! A wall of rigid bodies, which stay on the device and draw themselves.

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{states::Level, workshop::Workshop};

pub const WALL_X: f32 = -1.2;
const HEIGHT: f32 = 1.2;

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Level), spawn_wall);
}

fn spawn_wall(mut shop: Workshop) {
    let rows = (0.5 * shop.detail().cbrt()).clamp(4.0, 16.0) as u32;
    let pitch = vec3(1.3, 1.0, 2.0) * HEIGHT / rows as f32;
    let (mut wall, mut random) = (BodySet::default(), fastrand::Rng::with_seed(1));
    for row in 0..rows {
        let columns = rows - row / 2 * 2 / 3 * 2 - row % 2;
        for (column, layer) in (0..columns).flat_map(|z| (0..rows / 4).map(move |x| (z, x))) {
            let across = column as f32 - (columns - 1) as f32 / 2.0;
            let at = vec3(-(layer as f32), row as f32 + 0.5, across) * pitch;
            let color = Color::hsl(8.0 + 22.0 * random.f32(), 0.7, 0.35 + 0.25 * random.f32());
            wall.add(BodySpawn { color, ..Transform::from_translation(at).into() });
        }
    }
    let brick = SimBody::new(Cuboid::from_size(pitch * vec3(0.97, 1.0, 0.97))).with_density(600.0);
    shop.spawn((brick, wall, Transform::from_xyz(WALL_X, 0.0, 0.0)));
}
