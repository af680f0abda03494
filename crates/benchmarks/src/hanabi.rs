//! The Cloud in bevy_hanabi.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_hanabi::{AlphaMode, Gradient, prelude::*};

use crate::cloud::*;

/// A larger burst needs more work-groups than one wgpu dispatch allows.
const MAX_PER_EFFECT: u32 = 65_535 * 64;

/// Spawns the emitters, which wait for [`emit`]: Hanabi loses a burst while its pipelines compile.
pub fn spawn(world: &mut World, cloud: Cloud) {
    let emitters = cloud.emitters.max(cloud.count.div_ceil(MAX_PER_EFFECT));
    let mut effects = HashMap::new();
    for (index, count) in (0..).zip(cloud.shares(emitters)) {
        let handle = effects.entry(count).or_insert_with(|| world.add_asset(effect(count))).clone();
        let prng_seed = Some(cloud.seed.wrapping_add(index).wrapping_mul(0x9e37_79b9));
        world.spawn((ParticleEffect { handle, prng_seed }, cloud.visibility(), CloudEmitter));
    }
}

pub fn emit(world: &mut World) {
    for mut spawner in world.query::<&mut EffectSpawner>().iter_mut(world) {
        spawner.active = true;
    }
}

fn effect(count: u32) -> EffectAsset {
    let mut module = Module::default();
    let (center, radius, speed) = (module.lit(Vec3::ZERO), module.lit(RADIUS), module.lit(SPEED));
    let (age, lifetime) = (module.lit(0.0), module.lit(LIFETIME));
    let (gravity, drag) = (module.lit(GRAVITY), module.lit(DRAG));
    // With no orientation modifier its quads lie in the XY plane, which faces this camera for free.
    EffectAsset::new(
        count,
        SpawnerSettings::once((count as f32).into()).with_starts_active(false),
        module,
    )
    .with_simulation_condition(SimulationCondition::Always)
    .with_alpha_mode(AlphaMode::Add)
    .init(SetPositionSphereModifier { center, radius, dimension: ShapeDimension::Volume })
    .init(SetVelocitySphereModifier { center, speed })
    .init(SetAttributeModifier::new(Attribute::AGE, age))
    .init(SetAttributeModifier::new(Attribute::LIFETIME, lifetime))
    .update(AccelModifier::new(gravity))
    .update(LinearDragModifier::new(drag))
    .render(ColorOverLifetimeModifier::new(Gradient::from_keys(COLORS)))
    .render(SetSizeModifier { size: Vec3::splat(SIZE).into() })
}
