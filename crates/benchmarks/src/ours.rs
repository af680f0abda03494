//! The Cloud in bevy_opencl.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl::prelude::*;
use harness::Stepping;

use crate::cloud::*;

pub fn spawn(world: &mut World, cloud: Cloud) {
    let (mut effects, image) = (HashMap::new(), world.add_asset::<Image>(sprite_image()));
    for ((index, count), transform) in
        (0..).zip(cloud.shares(cloud.emitters)).zip(cloud.transforms())
    {
        let twist = cloud.twist_of(index);
        let add = || world.add_asset(effect(cloud.form, Twist::number(twist), &image));
        let emitter = ParticleEmitter(effects.entry(twist).or_insert_with(add).clone());
        let mut control = EmitterControl::seeded(cloud.seed.wrapping_add(index));
        control.burst(count);
        world.spawn((emitter, control, transform, cloud.visibility(), CloudEmitter));
    }
    if let Form::Colliding(count) = cloud.form {
        // Together they fill a tenth of the Cloud.
        let ball = SimCollider::from(Sphere::new(RADIUS * (0.1 / count as f32).cbrt()));
        let at = |place| (ball.clone(), Transform::from_translation(place));
        world.spawn_batch(places(cloud.seed).take(count as usize).map(at));
        world.resource_mut::<Schedules>().add_systems(Update, circle);
    }
}

fn circle(balls: Query<&mut Transform, With<SimCollider>>, time: Res<Time>) {
    let turn = Quat::from_rotation_y(0.1 * time.delta_secs());
    for mut ball in balls {
        ball.translation = turn * ball.translation;
    }
}

fn effect(form: Form, twist: Twist, image: &Handle<Image>) -> ParticleEffect {
    let kill = |radius| ForceField::KillOutside(KillRegion::Sphere { center: Vec3::ZERO, radius });
    let forces = [twist.radial_acceleration.map(ForceField::Radial), twist.kill_radius.map(kill)];
    let push = twist.coded_push.map(|push| format!("p->velocity.x += {push:?}f * dt;"));
    let colors = COLORS.map(|(at, color)| (at, LinearRgba::from_vec4(color))).into();
    let mut effect = ParticleEffect {
        shape: EmitterShape::Sphere(RADIUS),
        speed: SPEED..=SPEED,
        lifetime: LIFETIME..=LIFETIME,
        scale: if twist.has_random_size { 0.5..=1.5 } else { 1.0..=1.0 },
        space: if twist.is_local { EffectSpace::Local } else { EffectSpace::World },
        gravity: GRAVITY,
        drag: twist.drag,
        forces: forces.into_iter().flatten().collect(),
        on_update: push.as_deref().map(Into::into),
        style: ParticleStyle { size: SIZE, round: false, colors, ..default() },
        ..default()
    };
    match form {
        Form::Plain | Form::Varied(_) => {}
        Form::Sprites => {
            (effect.style.size, effect.style.blend) = (SPRITE_SIZE, ParticleBlend::Alpha);
            effect.style.texture = Some(image.clone().into());
        }
        Form::Ribbons => {
            let angle = format!("p->id * {RIBBON_TURN:?}f");
            let ring = format!(
                "p->position.xy += {RIBBON_RADIUS:?}f * (float2)(cos({angle}), sin({angle}));"
            );
            (effect.shape, effect.speed) = (EmitterShape::Point, 0.0..=0.0);
            (effect.on_spawn, effect.style.geometry) =
                (Some(ring.as_str().into()), ParticleGeometry::Ribbon);
        }
        Form::Colliding(_) => effect.collision = Some(default()),
    }
    effect
}

/// Counts the living on the device.
pub fn live_count(app: &mut App) -> u64 {
    let world = app.world_mut();
    for emitter in Vec::from_iter(world.query_filtered::<Entity, With<CloudEmitter>>().iter(world))
    {
        world.entity_mut(emitter).insert(ParticleStats::default());
    }
    app.step();
    let world = app.world_mut();
    world.query::<&ParticleStats>().iter(world).map(|stats| u64::from(stats.alive)).sum()
}
