//! An app with no renderer, for looking at particles.

use std::time::Duration;

use bevy::{mesh::PrimitiveTopology, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{particles::Particle, prelude::*};
use harness::Stepping;

use crate::support::*;

pub struct Lab {
    pub app: App,
    results: Inbox<ParticleData>,
}

/// Particles that stay put for as long as any test runs.
pub fn still() -> ParticleEffect {
    ParticleEffect { speed: 0.0..=0.0, lifetime: 1000.0..=1000.0, ..default() }
}

pub fn eddies(strength: f32, size: f32) -> ForceField {
    ForceField::CurlNoise { strength, size, drift: Vec3::ZERO }
}

pub fn with_child(
    mut parent: ParticleEffect,
    on: EmitOn,
    effect: ParticleEffect,
) -> ParticleEffect {
    parent.sub_emitters.push(SubEmitter { on, effect });
    parent
}

pub fn triangle_soup(corners: Vec<Vec3>) -> Mesh {
    Mesh::new(PrimitiveTopology::TriangleList, default())
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, corners)
}

impl Lab {
    pub fn at(frames_per_second: u32) -> Self {
        Self::in_app(compute_app(), frames_per_second)
    }

    pub fn in_app(mut app: App, frames_per_second: u32) -> Self {
        let frame = Duration::from_secs(1) / frames_per_second;
        app.insert_resource(TimeUpdateStrategy::ManualDuration(frame));
        app.world_mut().resource_mut::<Time<Virtual>>().set_max_delta(frame);
        Self { results: app.inbox(), app }
    }

    /// It starts in the next step.
    pub fn emitter(&mut self, effect: ParticleEffect, extra: impl Bundle) -> Entity {
        let effect = self.app.world_mut().add_asset(effect);
        let entity = self.app.spawn((ParticleEmitter(effect), extra));
        self.app.settle().unwrap();
        entity
    }

    pub fn control(&mut self, emitter: Entity) -> Mut<'_, EmitterControl> {
        self.app.component(emitter)
    }

    pub fn edit(&mut self, emitter: Entity, edit: impl FnOnce(&mut ParticleEffect)) {
        let handle = self.app.component::<ParticleEmitter>(emitter).0.clone();
        let mut effects = self.app.world_mut().resource_mut::<Assets<ParticleEffect>>();
        edit(&mut effects.get_mut(&handle).unwrap());
        self.app.settle().unwrap();
    }

    /// Each part after `steps` more steps.
    pub fn parts_after(&mut self, steps: usize, emitter: Entity) -> Vec<ParticleData> {
        self.app.steps(steps - 1);
        self.control(emitter).read_back();
        self.app.step();
        let parts = self.results.take();
        assert!(!parts.is_empty(), "{:#?}", self.app.take_errors());
        parts
    }

    /// The effect's own particles after `steps` more steps.
    pub fn after(&mut self, steps: usize, emitter: Entity) -> Vec<Particle> {
        self.parts_after(steps, emitter).remove(0).particles
    }

    pub fn memory(&self) -> u64 {
        self.app.world().resource::<ClContext>().memory_in_use()
    }
}

#[track_caller]
pub fn assert_near(actual: Vec3, expected: Vec3, tolerance: f32) {
    assert!(actual.distance(expected) <= tolerance, "{actual} is not {expected}");
}
