//! Two galaxies collide. Every star pulls on every other, and the tides draw out their arms.

use std::f32::consts::{PI, TAU};

use bevy::{post_process::bloom::Bloom, prelude::*};
use bevy_opencl::prelude::*;
use fastrand::Rng;
use harness::Flags;

/// G is 1, and so are a galaxy's mass and about its radius.
const SOFTENING: f32 = 0.03;
/// The share of a galaxy's mass that is in its unseen core. It keeps the disc from breaking up.
const CORE_SHARE: f32 = 0.8;
/// The radius over which a disc dims by a factor of e.
const DISC_SCALE: f32 = 0.24;
const START_DISTANCE: f32 = 3.4;
const NEAREST_DISTANCE: f32 = 1.35;

fn main() -> AppExit {
    harness::example_app("nbody").add_systems(Startup, setup).add_systems(Update, circle).run()
}

fn setup(mut commands: Commands, cl: Res<ClContext>, flags: Res<Flags>) {
    let stars = flags.count_for(&cl, 131_072, 4096).div_ceil(2);
    // The cores start on a bound orbit, falling towards their nearest pass.
    let sideways = (3.4 * NEAREST_DISTANCE).sqrt() / START_DISTANCE;
    let speed_squared = 4.0 / START_DISTANCE - 0.6 / NEAREST_DISTANCE;
    let velocity = vec3(-(speed_squared - sideways * sideways).sqrt(), 0.0, -sideways) / 2.0;
    let (mut bodies, mut random) = (Vec::new(), Rng::with_seed(1));
    for (side, tilt, palette) in [(1.0, 0.25, 0.0), (-1.0, -0.6, 2.0)] {
        let (center, turn) = (Vec3::X * side * START_DISTANCE / 2.0, Quat::from_rotation_x(tilt));
        bodies.extend(galaxy(stars, &mut random).map(|body| PointMass {
            position: center + turn * body.position,
            velocity: side * velocity + turn * body.velocity,
            value: palette + body.value,
            ..body
        }));
    }

    // Fewer stars are larger and brighter, so the galaxies keep their light.
    let sparseness = (65_536.0 / stars as f32).clamp(0.1, 100.0).cbrt();
    let colors = [
        (0.0, vec3(0.5, 0.3, 0.13)),
        (0.25, vec3(0.4, 0.34, 0.34)),
        (0.6, vec3(0.16, 0.34, 0.9)),
        (0.9, vec3(0.2, 0.5, 1.3)),
        (1.0, vec3(3.5, 4.5, 7.0)),
        (2.0, vec3(0.5, 0.33, 0.16)),
        (2.25, vec3(0.55, 0.27, 0.12)),
        (2.6, vec3(0.8, 0.2, 0.22)),
        (2.9, vec3(0.8, 0.22, 0.7)),
        (3.0, vec3(7.0, 4.0, 3.5)),
    ];
    let colors = colors.map(|(at, color)| (at, LinearRgba::from_vec3(color * sparseness)));
    let settings = NBodySettings {
        gravitational_constant: 1.0,
        softening: SOFTENING,
        time_scale: 0.5,
        substeps: 1,
    };
    commands.spawn((
        NBody::new(settings, bodies),
        ParticleStyle { size: 0.014 * sparseness, colors: colors.into(), ..default() },
    ));
    commands.spawn((Camera3d::default(), Bloom { intensity: 0.25, ..Bloom::NATURAL }, Msaa::Off));
    commands.insert_resource(ClearColor(Color::BLACK));
    commands.spawn(ClOverlay);
}

/// A core and a disc of stars on circular orbits around +Y. A value grows with the radius, and a few
/// bright stars have 1.
fn galaxy(stars: u32, random: &mut Rng) -> impl Iterator<Item = PointMass> {
    let disc = (0..stars).map(move |_| {
        // One in ten is in the bulge.
        let reach = if random.u8(..10) == 0 { 0.2 } else { 1.0 };
        let mut tail = || -(0.01 + 0.99 * random.f32()).ln();
        let scales = (tail() + tail()) * reach;
        let radius = DISC_SCALE * scales + 0.01;
        let inside = CORE_SHARE + (1.0 - CORE_SHARE) * (1.0 - (1.0 + scales) * (-scales).exp());
        let speed = radius * (inside / radius.hypot(SOFTENING).powi(3)).sqrt();
        // Two in three lie near one of two trailing arms.
        let spread = if random.u8(..3) == 0 { TAU } else { 0.9 };
        let arm = PI * f32::from(random.u8(..2)) - 2.5 * radius.ln();
        let turn = Quat::from_rotation_y(arm + spread * (random.f32() - random.f32()));
        let height = 0.03 * (random.f32() - random.f32());
        PointMass {
            position: turn * vec3(radius, height, 0.0),
            velocity: turn * Vec3::NEG_Z * speed,
            mass: (1.0 - CORE_SHARE) / stars as f32,
            value: if random.u8(..100) == 0 { 1.0 } else { (0.8 * radius).min(0.9) },
        }
    });
    disc.chain([PointMass { mass: CORE_SHARE, value: 1.0, ..default() }])
}

fn circle(mut camera: Single<&mut Transform, With<Camera>>, time: Res<Time>) {
    let back = 4.6 + 3.4 * (time.elapsed_secs() / 12.0).min(1.0);
    let eye = Quat::from_rotation_y(0.3 + 0.17 * time.elapsed_secs()) * vec3(0.0, 0.8, 0.6) * back;
    **camera = Transform::from_translation(eye).looking_at(Vec3::ZERO, Vec3::Y);
}
