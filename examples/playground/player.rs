//! The robot: an ordinary Avian body, which every simulation meets with no further code.

use std::f32::consts::PI;

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{
    cloth::GATE_X,
    states::Level,
    steering::Intent,
    workshop::{GRASS_LAYER, IRON, Workshop, glowing},
};

const RADIUS: f32 = 0.28;
const HEIGHT: f32 = 1.5;
/// In m/s.
const SPEED: f32 = 3.0;
const WADING_SPEED: f32 = 1.7;

#[derive(Component)]
#[require(Intent)]
pub struct Player;

/// It swings as the player walks, at this phase.
#[derive(Component)]
struct Limb(f32);

#[derive(Event)]
pub struct Kicked {
    pub place: Vec3,
}

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Level), spawn_player)
        .add_systems(FixedUpdate, (walk, kick))
        .add_systems(Update, swing_limbs);
}

fn spawn_player(mut shop: Workshop) {
    let shell =
        StandardMaterial { perceptual_roughness: 0.3, ..Color::srgb(0.9, 0.9, 0.88).into() };
    let part = |look, x, y, z| (look, Transform::from_xyz(x, y, z));
    let eye = shop.look(Sphere::new(0.045), glowing(LinearRgba::rgb(1.0, 12.0, 16.0)));
    let limb = |x, y, phase| {
        let look = shop.look(Capsule3d::new(0.075, 0.32), IRON);
        let joint = (Limb(phase), Transform::from_xyz(x, y, 0.0), Visibility::default());
        (joint, children![part(look, 0.0, -0.22, 0.0)])
    };
    let parts = children![
        part(shop.look(Capsule3d::new(RADIUS, 0.16), shell.clone()), 0.0, 0.0, 0.0),
        part(shop.look(Sphere::new(0.25), shell), 0.0, 0.5, 0.0),
        part(shop.look(Sphere::new(0.2), IRON), 0.0, 0.5, -0.08),
        part(eye.clone(), -0.075, 0.53, -0.24),
        part(eye, 0.075, 0.53, -0.24),
        limb(-0.13, -0.29, 0.0),
        limb(0.13, -0.29, PI),
        limb(-0.32, 0.2, PI),
        limb(0.32, 0.2, 0.0),
        (MatterProbe::Box(Cuboid::new(1.2, HEIGHT, 1.2)), Transform::default()),
        (
            (ForceField::Radial(90.0), FieldReach(0.75), GRASS_LAYER),
            Transform::from_xyz(0.0, -HEIGHT / 2.0, 0.0),
        ),
    ];
    let start = Transform::from_xyz(GATE_X - 3.0, HEIGHT / 2.0, 0.0).looking_to(Vec3::X, Vec3::Y);
    shop.spawn((
        (Player, start, Visibility::default(), parts),
        (RigidBody::Dynamic, LockedAxes::ROTATION_LOCKED.unlock_rotation_y()),
        (Collider::capsule(RADIUS, HEIGHT - 2.0 * RADIUS), ColliderDensity(1500.0)),
        (Friction::ZERO.with_combine_rule(CoefficientCombine::Min), TransformInterpolation),
    ));
}

fn walk(
    player: Single<(&Intent, &Rotation, &mut LinearVelocity, &mut AngularVelocity)>,
    water: Option<Single<&MatterReading>>,
    time: Res<Time>,
) {
    let (intent, rotation, mut velocity, mut spin) = player.into_inner();
    let is_wading = water.is_some_and(|water| water.volume > 0.2);
    let wanted = intent.heading * if is_wading { WADING_SPEED } else { SPEED };
    let level = velocity.xz().move_towards(wanted, 25.0 * time.delta_secs());
    velocity.0 = vec3(level.x, velocity.y, level.y);
    let facing = (rotation.0 * Vec3::NEG_Z).xz();
    spin.y = intent.heading.try_normalize().map_or(0.0, |heading| 10.0 * heading.angle_to(facing));
}

fn kick(mut commands: Commands, player: Single<(&mut Intent, &Position, &Rotation)>) {
    let (mut intent, position, rotation) = player.into_inner();
    if std::mem::take(&mut intent.kicks) {
        commands.trigger(Kicked { place: position.0 + rotation.0 * vec3(0.0, -0.65, -RADIUS) });
    }
}

fn swing_limbs(
    limbs: Query<(&Limb, &mut Transform)>,
    velocity: Single<&LinearVelocity, With<Player>>,
    time: Res<Time>,
) {
    let reach = 0.8 * velocity.xz().length() / SPEED;
    for (limb, mut joint) in limbs {
        let swing = (12.0 * time.elapsed_secs_wrapped() + limb.0).sin();
        joint.rotation = Quat::from_rotation_x(reach * swing);
    }
}
