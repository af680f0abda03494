//! A gate with curtains, and the player's cape.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{
    player::Player,
    states::Level,
    workshop::{Look, STONE, Workshop, matte, two_sided},
};

pub const GATE_X: f32 = -5.5;
const OPENING: Vec2 = vec2(2.4, 2.5);

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Level), spawn_gate).add_observer(give_cape);
}

fn fabric(shop: &Workshop, size: Vec2, color: Color) -> Result<Look> {
    let in_metre = (0.6 * shop.detail().cbrt()).clamp(12.0, 36.0);
    Ok(shop.look(Cloth::grid(size, (size * in_metre).as_uvec2() + 2)?, two_sided(color)))
}

fn spawn_gate(mut shop: Workshop) -> Result {
    let gate =
        Transform::from_xyz(GATE_X, 0.0, 0.0).with_rotation(Quat::from_rotation_y(FRAC_PI_2));
    let at = |x, y| gate * Transform::from_xyz(x, y, 0.0);
    shop.solid(Cuboid::new(OPENING.x + 1.4, 0.35, 0.7), matte(STONE), at(0.0, OPENING.y + 0.175));
    for side in [-1.0, 1.0] {
        let pillar = at(side * (OPENING.x / 2.0 + 0.25), OPENING.y / 2.0);
        shop.solid(Cuboid::new(0.45, OPENING.y, 0.5), matte(STONE), pillar);

        // Rings that zigzag closer than the cloth between them gather it into pleats.
        let size = OPENING * vec2(0.47, 0.92);
        let ring = |nth: u8| {
            let top = (size * vec2(f32::from(nth) / 8.0 - 0.5, 0.5)).extend(0.0);
            ClothPin::at(top).placed_at(top.with_z(0.08 * f32::from(nth % 2)))
        };
        let curtain = fabric(&shop, size, Color::srgb(0.75, 0.06, 0.1))?;
        shop.spawn((
            Cloth { mass: Some(1.5), thickness: 0.08, ..default() },
            SimSurface::with_friction(0.05),
            ClothPins((0..=8).map(ring).collect()),
            curtain,
            at(side * OPENING.x / 4.0, OPENING.y * 0.52),
        ));
    }
    Ok(())
}

/// As a child of its wearer, it is drawn where the wearer is.
fn give_cape(wearer: On<Add<Player>>, mut shop: Workshop) -> Result {
    let size = vec2(0.6, 0.75);
    let clasp = |x: f32| {
        let shoulder = vec3(0.2 * x, size.y / 2.0, -0.07 * x * x);
        ClothPin::at((size * vec2(x, 1.0) / 2.0).extend(0.0)).placed_at(shoulder)
    };
    let cape = fabric(&shop, size, Color::srgb(0.95, 0.6, 0.05))?;
    shop.commands.spawn((
        Cloth { self_collision: false, thickness: 0.04, ..default() },
        ClothPins([-1.0, -0.5, 0.0, 0.5, 1.0].map(clasp).into()),
        cape,
        Transform::from_xyz(0.0, -0.2, 0.3),
        ChildOf(wearer.entity),
    ));
    Ok(())
}
