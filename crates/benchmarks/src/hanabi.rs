//! The Cloud in bevy_hanabi.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_hanabi::{AlphaMode, Gradient, prelude::*};

use crate::cloud::*;

/// A larger burst needs more work-groups than one wgpu dispatch allows.
const MAX_PER_EFFECT: u32 = 65_535 * 64;

/// Spawns the emitters, which wait for [`emit`]: Hanabi loses a burst while its pipelines compile.
pub fn spawn(world: &mut World, cloud: Cloud) {
    let emitters = cloud.emitters.max(cloud.count.div_ceil(MAX_PER_EFFECT));
    let (mut effects, image) = (HashMap::new(), world.add_asset::<Image>(sprite_image()));
    for ((index, count), transform) in (0..).zip(cloud.shares(emitters)).zip(cloud.transforms()) {
        let twist = cloud.twist_of(index);
        let add = || world.add_asset(effect(count, cloud.form, Twist::number(twist)));
        let handle = effects.entry((count, twist)).or_insert_with(add).clone();
        let prng_seed = Some(cloud.seed.wrapping_add(index).wrapping_mul(0x9e37_79b9));
        let effect = ParticleEffect { handle, prng_seed };
        let mut entity = world.spawn((effect, transform, cloud.visibility(), CloudEmitter));
        if cloud.form == Form::Sprites {
            entity.insert(EffectMaterial { images: vec![image.clone()] });
        }
    }
}

pub fn emit(world: &mut World) {
    for mut spawner in world.query::<&mut EffectSpawner>().iter_mut(world) {
        spawner.active = true;
    }
}

fn effect(count: u32, form: Form, twist: Twist) -> EffectAsset {
    let writer = ExprWriter::new();
    let number = |value: f32| writer.lit(value).expr();
    let vector = |value: Vec3| writer.lit(value).expr();
    let set =
        |attribute, value: WriterExpr| Box::new(SetAttributeModifier::new(attribute, value.expr()));
    let center = vector(Vec3::ZERO);
    let mut init: Vec<Box<dyn Modifier>> = vec![set(Attribute::LIFETIME, writer.lit(LIFETIME))];
    if form == Form::Ribbons {
        // A ribbon is joined in the order of age.
        let counter = || writer.attr(Attribute::PARTICLE_COUNTER).cast(ScalarType::Float);
        let angle = || counter() * writer.lit(RIBBON_TURN);
        let place = angle().cos().vec3(angle().sin(), writer.lit(0.0)) * writer.lit(RIBBON_RADIUS);
        init.push(set(Attribute::POSITION, place));
        init.push(set(Attribute::VELOCITY, writer.lit(Vec3::ZERO)));
        init.push(set(Attribute::AGE, counter() * writer.lit(1e-4)));
        init.push(set(Attribute::RIBBON_ID, writer.lit(0_u32)));
    } else {
        let dimension = ShapeDimension::Volume;
        init.push(Box::new(SetPositionSphereModifier {
            center,
            radius: number(RADIUS),
            dimension,
        }));
        init.push(Box::new(SetVelocitySphereModifier { center, speed: number(SPEED) }));
        init.push(set(Attribute::AGE, writer.lit(0.0)));
    }
    if twist.has_random_size {
        init.push(set(Attribute::SIZE, writer.lit(0.5 * SIZE).uniform(writer.lit(1.5 * SIZE))));
    }
    let gravity = GRAVITY + Vec3::X * twist.coded_push.unwrap_or(0.0);
    let mut update: Vec<Box<dyn Modifier>> = vec![
        Box::new(AccelModifier::new(vector(gravity))),
        Box::new(LinearDragModifier::new(number(twist.drag))),
    ];
    if let Some(acceleration) = twist.radial_acceleration {
        update.push(Box::new(RadialAccelModifier::new(center, number(acceleration))));
    }
    if let Some(radius) = twist.kill_radius {
        update.push(Box::new(KillSphereModifier::new(center, number(radius * radius))));
    }
    let texture = ParticleTextureModifier::new(0);
    let mut module = writer.finish();
    if form == Form::Sprites {
        module.add_texture_slot("color", SlotDimension::D2);
    }

    // With no orientation modifier its quads lie in the XY plane, which faces this camera for free.
    let spawner = SpawnerSettings::once((count as f32).into()).with_starts_active(false);
    let space = if twist.is_local { SimulationSpace::Local } else { SimulationSpace::Global };
    let mut effect = EffectAsset::new(count, spawner, module)
        .with_simulation_condition(SimulationCondition::Always)
        .with_simulation_space(space)
        .render(ColorOverLifetimeModifier::new(Gradient::from_keys(COLORS)));
    for (context, modifiers) in [(ModifierContext::Init, init), (ModifierContext::Update, update)] {
        effect = modifiers.into_iter().fold(effect, |effect, it| effect.add_modifier(context, it));
    }
    let sized = |effect: EffectAsset, size| {
        effect.render(SetSizeModifier { size: Vec3::splat(size).into() })
    };
    match form {
        Form::Sprites => {
            sized(effect, SPRITE_SIZE).render(texture).with_alpha_mode(AlphaMode::Blend)
        }
        _ if twist.has_random_size => effect.with_alpha_mode(AlphaMode::Add),
        _ => sized(effect, SIZE).with_alpha_mode(AlphaMode::Add),
    }
}
