//! Follows the emitter entities, and plans each step of all of them.

use bevy::{ecs::entity::EntityHashMap, math::Affine3A, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClContext, ClDeviceLost, ClErrorKind, ClQueue};
use bytemuck::Zeroable;

use crate::{
    EmitterControl, ParticleEffect, ParticleEmitter,
    emission::{Emission, Step},
    kernels::{DeviceEmitter, Kernels},
    pages::Pages,
};

#[derive(Resource, Default)]
pub(crate) struct Pool {
    pub emissions: EntityHashMap<Emission>,
    pub pages: Pages,
    /// This step's row for each slot.
    pub table: Vec<DeviceEmitter>,
    /// Where this step's particles are written for drawing.
    pub records: Option<ClBuffer<Vec4>>,
    free_slots: Vec<u32>,
    started: u32,
}

pub(crate) fn plan_step(
    mut pool: ResMut<Pool>,
    mut queue: ResMut<ClQueue>,
    mut emitters: Query<(Entity, &ParticleEmitter, &GlobalTransform, &mut EmitterControl)>,
    transforms: TransformHelper,
    effects: Res<Assets<ParticleEffect>>,
    kernels: Res<Kernels>,
    context: Res<ClContext>,
    time: Res<Time>,
) {
    pool.remove_unless(|entity, effect| {
        emitters.get(entity).is_ok_and(|(_, emitter, ..)| emitter.0.id() == effect)
    });
    if emitters.is_empty() || queue.kernel(&kernels.step).is_none() {
        return;
    }
    let step = Step { end: time.elapsed_secs_f64(), length: time.delta_secs_f64() };
    let pool = &mut *pool;
    if pool.pages.is_sparse() {
        let lists = pool.emissions.values_mut().map(|emission| &mut emission.pages);
        if let Err(error) = pool.pages.compact(lists, &kernels, &context, &mut queue) {
            queue.report(None, error);
        }
    }
    for (entity, ParticleEmitter(handle), transform, mut control) in &mut emitters {
        let mut report = |error| queue.report(Some(entity), error);
        // An emitter that was spawned late in this frame has not had its transform propagated.
        let fresh = (!pool.emissions.contains_key(&entity))
            .then(|| transforms.compute_global_transform(entity).ok());
        let transform = fresh.flatten().unwrap_or(*transform).affine();
        let checked = ClErrorKind::require(transform.is_finite(), "Transform", "finite", transform);
        let transform = checked.map(|()| transform).map_err(&mut report).ok();
        if let Some(effect) = effects.get(handle) {
            pool.follow(entity, handle.id(), effect, transform, &mut control)
                .unwrap_or_else(&mut report);
        } else if handle.id() == AssetId::default() {
            let problem = "is `Handle::default()`, which names no effect".into();
            report(ClErrorKind::Invalid { field: "ParticleEmitter", problem });
        }
        let Some(emission) = pool.emissions.get_mut(&entity) else { continue };
        emission.retire(step, &mut pool.pages);
        let (row, had_room) =
            emission.advance(step, transform, &mut control, &mut pool.pages, &context);
        pool.table[emission.slot as usize] = row;
        if !had_room {
            let problem =
                "emits nothing while its new particles exceed the device's memory or 134 million"
                    .into();
            report(ClErrorKind::Invalid { field: "ParticleEmitter", problem });
        }
    }
    if let Err(error) = pool.pages.flush(&mut queue) {
        queue.report(None, error);
    }
}

/// Emitters whose particles were lost with a device start afresh.
pub(crate) fn restart_if_reset(lost: On<ClDeviceLost>, mut pool: ResMut<Pool>) {
    if lost.was_reset(pool.pages.state()) || lost.was_reset(pool.pages.owners()) {
        pool.remove_unless(|_, _| false);
    }
}

impl Pool {
    /// Starts an emitter, or gives it the current version of its effect.
    fn follow(
        &mut self,
        entity: Entity,
        effect_id: AssetId<ParticleEffect>,
        effect: &ParticleEffect,
        transform: Option<Affine3A>,
        control: &mut Mut<EmitterControl>,
    ) -> Result<(), ClErrorKind> {
        if let Some(emission) = self.emissions.get_mut(&entity) {
            if emission.effect != *effect {
                effect.validate()?;
                emission.effect.clone_from(effect);
            }
            return Ok(());
        }
        effect.validate()?;
        let Some(transform) = transform else { return Ok(()) };
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.table.push(DeviceEmitter::zeroed());
            self.table.len() as u32 - 1
        });
        // Counting down keeps these clear of the small seeds that people choose.
        let seed = control.seed.unwrap_or(!self.started);
        self.started = self.started.wrapping_add(1);
        control.burst(effect.burst);
        self.emissions
            .insert(entity, Emission::new(effect_id, effect.clone(), slot, seed, transform));
        Ok(())
    }

    fn remove_unless(&mut self, plays: impl Fn(Entity, AssetId<ParticleEffect>) -> bool) {
        for (_, emission) in
            self.emissions.extract_if(|entity, emission| !plays(*entity, emission.effect_id))
        {
            emission.pages.into_iter().for_each(|page| self.pages.release(page));
            self.free_slots.push(emission.slot);
        }
        if self.emissions.is_empty() && !self.table.is_empty() {
            *self = Self { started: self.started, ..default() };
        }
    }
}
