//! The Cloud in bevy_opencl.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bevy::prelude::*;
use bevy_opencl::{particles::Particle, prelude::*};
use harness::Stepping;

use crate::cloud::*;

pub fn spawn(world: &mut World, cloud: Cloud) {
    let effect = world.add_asset(ParticleEffect {
        shape: EmitterShape::Sphere(RADIUS),
        speed: SPEED..=SPEED,
        lifetime: LIFETIME..=LIFETIME,
        gravity: GRAVITY,
        drag: DRAG,
        size: SIZE,
        round: false,
        colors: COLORS.map(|(at, color)| (at, LinearRgba::from_vec4(color))).into(),
        ..default()
    });
    for (index, count) in (0..).zip(cloud.shares(cloud.emitters)) {
        let mut control = EmitterControl::seeded(cloud.seed.wrapping_add(index));
        control.burst(count);
        world.spawn((ParticleEmitter(effect.clone()), control, cloud.visibility(), CloudEmitter));
    }
}

/// Downloads every particle and counts the living.
pub fn live_count(app: &mut App) -> u64 {
    let total = Arc::new(AtomicU64::new(0));
    let counter = total.clone();
    app.add_observer(move |result: On<ClResult>| -> Result {
        let alive = result.slice::<Particle>()?.iter().filter(|particle| particle.is_alive());
        counter.fetch_add(alive.count() as u64, Ordering::Relaxed);
        Ok(())
    });
    let world = app.world_mut();
    world
        .query::<&mut EmitterControl>()
        .iter_mut(world)
        .for_each(|mut control| control.read_back());
    app.step();
    total.load(Ordering::Relaxed)
}
