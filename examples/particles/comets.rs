//! The emitters.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_opencl::{prelude::*, runtime::DeviceKind};
use harness::Flags;

use crate::stage::{CENTER, PLANET_RADIUS};

const LIFETIME: f32 = 5.0;
/// The share of the particles that rise from the planet.
const CORONA_SHARE: f32 = 0.5;
/// Each comet's colour at its head, along its tail and as it fades.
const PALETTES: [[Vec3; 3]; 3] = [
    [vec3(0.5, 1.0, 0.8), vec3(0.02, 0.6, 0.5), vec3(0.0, 0.15, 0.7)],
    [vec3(0.4, 0.9, 1.0), vec3(0.02, 0.35, 1.0), vec3(0.12, 0.04, 0.9)],
    [vec3(1.0, 0.45, 0.8), vec3(0.7, 0.05, 0.7), vec3(0.1, 0.1, 0.9)],
];

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, spawn).add_systems(Update, orbit);
}

#[derive(Component)]
struct Orbit {
    plane: Quat,
    radius: f32,
    phase: f32,
}

/// About as many particles as the device can move and show at 60 frames a second.
fn suitable_count(cl: &ClContext, transport: Option<&ClTransport>) -> u32 {
    let Some(device) = cl.device() else { return 0 };
    let is_shared = transport.is_some_and(|transport| transport.kind() == Transport::Shared);
    match (device.kind(), is_shared) {
        (DeviceKind::Gpu, true) => (device.compute_units() * 60_000).clamp(500_000, 8_000_000),
        (DeviceKind::Gpu, false) => (device.compute_units() * 15_000).clamp(250_000, 2_000_000),
        _ => (device.compute_units() * 40_000).clamp(80_000, 400_000),
    }
}

fn spawn(
    mut commands: Commands,
    mut effects: ResMut<Assets<ParticleEffect>>,
    cl: Res<ClContext>,
    transport: Option<Res<ClTransport>>,
    flags: Res<Flags>,
) {
    let count = flags.count.unwrap_or_else(|| suitable_count(&cl, transport.as_deref())) as f32;
    commands.spawn((
        Text(format!("{count} particles   drag: orbit   scroll: zoom   pointer: pull")),
        TextFont::from_font_size(13.0),
        TextColor(Color::srgb(0.6, 0.6, 0.7)),
        Node { position_type: PositionType::Absolute, left: px(14), bottom: px(12), ..default() },
    ));

    // Fewer particles are each larger and brighter, so that the scene has one look on every device.
    let growth = (2e6 / count).cbrt().clamp(1.0, 3.0);
    let brightness = (2.4e6 / count / growth.powi(2)).min(10.0);
    let color = |rgb: Vec3, alpha| LinearRgba::from_vec3(rgb * brightness).with_alpha(alpha);
    let corona = ParticleEffect {
        rate: count * CORONA_SHARE / LIFETIME,
        shape: EmitterShape::SphereSurface(PLANET_RADIUS),
        speed: 0.5..=0.5,
        lifetime: LIFETIME..=LIFETIME,
        drag: 1.6,
        forces: vec![ForceField::CurlNoise {
            strength: 1.3,
            size: 1.7,
            drift: vec3(0.0, 0.05, 0.0),
        }],
        style: ParticleStyle {
            size: 0.012 * growth,
            colors: vec![
                (0.0, color(vec3(1.0, 0.5, 0.15), 0.0)),
                (0.15, color(vec3(1.0, 0.35, 0.05), 0.7)),
                (0.5, color(vec3(0.8, 0.06, 0.08), 0.7)),
                (1.0, color(vec3(0.2, 0.02, 0.5), 0.0)),
            ],
            ..default()
        },
        ..default()
    };
    commands.spawn((ParticleEmitter(effects.add(corona)), Transform::from_translation(CENTER)));

    for (index, [head, tail, fade]) in PALETTES.into_iter().enumerate() {
        let dust = ParticleEffect {
            rate: count * (1.0 - CORONA_SHARE) / PALETTES.len() as f32 / LIFETIME,
            shape: EmitterShape::Sphere(0.05),
            speed: 0.0..=0.3,
            velocity: Vec3::NEG_Z * 1.5,
            lifetime: LIFETIME..=LIFETIME,
            drag: 2.2,
            forces: vec![ForceField::CurlNoise {
                strength: 2.0,
                size: 2.0,
                drift: vec3(0.1, 0.25, 0.0),
            }],
            style: ParticleStyle {
                size: 0.012 * growth,
                colors: vec![
                    (0.0, color(head, 0.45)),
                    (0.2, color(tail, 0.8)),
                    (0.7, color(fade, 1.0)),
                    (1.0, color(fade, 0.0)),
                ],
                ..default()
            },
            ..default()
        };
        let sparks = ParticleEffect {
            rate: 60.0,
            speed: 0.3..=1.6,
            lifetime: 0.8..=2.5,
            gravity: Vec3::NEG_Y * 0.8,
            drag: 0.8,
            style: ParticleStyle {
                size: 0.045,
                colors: vec![
                    (0.0, LinearRgba::from_vec3(head * 14.0)),
                    (1.0, LinearRgba::from_vec3(tail).with_alpha(0.0)),
                ],
                ..default()
            },
            ..default()
        };
        let turn = index as f32 / PALETTES.len() as f32;
        commands.spawn((
            Orbit {
                plane: Quat::from_rotation_y(turn * TAU) * Quat::from_rotation_x(0.38),
                radius: 4.2 + 2.0 * turn,
                phase: turn * 2.0 * TAU,
            },
            ParticleEmitter(effects.add(dust)),
            PointLight {
                color: LinearRgba::from_vec3(tail.lerp(head, 0.3)).into(),
                intensity: 1.5e5,
                radius: 0.3,
                ..default()
            },
            children![ParticleEmitter(effects.add(sparks))],
        ));
    }
}

fn orbit(mut comets: Query<(&Orbit, &mut Transform)>, time: Res<Time>) {
    for (orbit, mut transform) in &mut comets {
        let angle = orbit.phase + time.elapsed_secs() * 4.6 / orbit.radius;
        transform.rotation = orbit.plane * Quat::from_rotation_y(angle);
        transform.translation = CENTER + transform.rotation * Vec3::X * orbit.radius;
    }
}
