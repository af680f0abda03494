//! Braziers, a pad that sets off fountains of sparks, and the kick's blast.

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{
    cloth::GATE_X,
    player::{Kicked, Player},
    pool::{POOL, RIM},
    states::Level,
    workshop::{IRON, Workshop, glowing},
};

pub const PAD: Vec2 = vec2(-3.4, 0.0);

/// Loaded once and kept, so that no kernel is built at the first kick or at a reload.
#[derive(Resource)]
struct Effects {
    fire: Handle<ParticleEffect>,
    fountain: Handle<ParticleEffect>,
    kick: Handle<ParticleEffect>,
}

#[derive(Component)]
struct Fountain;

pub fn plugin(app: &mut App) {
    let assets = app.world().resource::<AssetServer>();
    let effects = Effects {
        fire: assets.load("effects/fire.effect.ron"),
        fountain: assets.load("playground/fountain.effect.ron"),
        kick: assets.load("playground/kick.effect.ron"),
    };
    app.insert_resource(effects)
        .add_systems(OnEnter(Level), (spawn_braziers, spawn_fountains))
        .add_observer(blast);
}

fn spawn_braziers(mut shop: Workshop, effects: Res<Effects>) {
    for z in [-2.4, 2.4] {
        let at = |height| Transform::from_xyz(GATE_X + 0.7, height, z);
        shop.solid(Cylinder::new(0.07, 1.0), IRON, at(0.5));
        shop.solid(Cylinder::new(0.3, 0.14), IRON, at(1.0));
        let smaller = EffectOverrides { size: Some(0.6), ..default() };
        let flames = at(1.15).with_scale(Vec3::splat(0.5));
        shop.spawn((ParticleEmitter(effects.fire.clone()), smaller, flames));
        let color = Color::srgb(1.0, 0.55, 0.2);
        shop.spawn((PointLight { color, intensity: 120_000.0, range: 7.0, ..default() }, at(1.6)));
    }
}

fn spawn_fountains(mut shop: Workshop, effects: Res<Effects>) {
    let rate = 20.0 * shop.detail().sqrt();
    for (x, hue) in [(0.0, 35.0), (1.8, 320.0), (3.6, 190.0), (5.4, 35.0)] {
        let place = Transform::from_xyz(POOL.min.x + x, 0.12, POOL.min.y - RIM / 2.0);
        shop.solid(Cylinder::new(0.1, 0.2), IRON, place);
        let (size, tint) = (Some((2000.0 / rate).sqrt()), Some(Color::hsl(hue, 1.0, 0.65).into()));
        let overrides = EffectOverrides { rate: Some(rate), size, tint, ..default() };
        let emitter = ParticleEmitter(effects.fountain.clone());
        let mouth = place * Transform::from_xyz(0.0, 0.15, 0.0);
        shop.spawn((Fountain, emitter, EmitterControl::stopped(), overrides, mouth));
    }
    let (light, place) = (LinearRgba::rgb(0.2, 2.5, 3.5), Transform::from_xyz(PAD.x, 0.03, PAD.y));
    let pad = Cylinder::new(0.45, 0.06);
    let look = shop.look(pad, glowing(light));
    shop.spawn((pad.collider(), Sensor, CollisionEventsEnabled, look, place))
        .observe(set_off_fountains);
}

fn set_off_fountains(
    touch: On<CollisionStart>,
    player: Single<Entity, With<Player>>,
    fountains: Query<&mut EmitterControl, With<Fountain>>,
) {
    if touch.collider2 == *player {
        fountains.into_iter().for_each(|mut fountain| fountain.restart());
    }
}

/// A brief force field throws bricks, water, cloth and grass alike.
fn blast(kick: On<Kicked>, mut shop: Workshop, effects: Res<Effects>) {
    let place = Transform::from_translation(kick.place);
    shop.spawn((ForceField::Radial(55.0), FieldReach(1.6), FieldDuration::seconds(0.1), place));
    shop.spawn((ParticleEmitter(effects.kick.clone()), EmitterControl::one_shot(), place));
}
