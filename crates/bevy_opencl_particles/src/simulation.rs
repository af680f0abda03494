//! Keeps an instance for each emitter entity, on the current version of its effect.

use std::sync::Arc;

use bevy::{
    ecs::{entity::EntityIndexMap, query::QueryData},
    math::Affine3A,
    platform::collections::HashSet,
    prelude::*,
};
use bevy_opencl_ecs::{ClDeviceLost, ClErrorKind};

use crate::{
    EffectOverrides, EmitterControl, ParticleEffect, ParticleEmitter, ParticleStats,
    blueprint::Blueprints, instance::Instance, pools::Pools, rows::Planner, tables::Tables,
};

#[derive(Resource, Default)]
pub(crate) struct Simulation {
    /// In the order of their starts, which is about that of queries and so suits the caches.
    pub instances: EntityIndexMap<Instance>,
    pub pools: Pools,
    /// The current step's.
    pub tables: Tables,
    pub step: u64,
    /// The emitters that want their particles after this step.
    pub downloads: Vec<Entity>,
    started: u32,
    pub dropped: u64,
    /// The effects that have been reported as full.
    pub overflowed: HashSet<AssetId<ParticleEffect>>,
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct EmitterEntity {
    pub entity: Entity,
    pub emitter: &'static ParticleEmitter,
    pub transform: &'static GlobalTransform,
    pub control: &'static mut EmitterControl,
    pub overrides: Option<Ref<'static, EffectOverrides>>,
    pub wants_stats: Has<ParticleStats>,
}

/// Emitters whose particles were lost with a device start afresh.
pub(crate) fn restart_if_reset(lost: On<ClDeviceLost>, mut simulation: ResMut<Simulation>) {
    let mut pools = simulation.pools.by_variant.values();
    if pools.any(|pages| lost.was_reset(pages.state()) || lost.was_reset(pages.owners())) {
        simulation.remove_unless(|_| false);
    }
}

impl Simulation {
    /// Starts an emitter, or gives it the current version of its effect and its overrides.
    pub fn follow(
        &mut self,
        item: &EmitterEntityItem,
        transform: Option<Affine3A>,
        blueprints: &Blueprints,
        planner: &mut Planner,
    ) -> Result<(), ClErrorKind> {
        let (entity, effect_id) = (item.entity, item.emitter.0.id());
        if self.instances.get(&entity).is_some_and(|instance| instance.effect_id != effect_id) {
            self.instances
                .swap_remove(&entity)
                .into_iter()
                .for_each(|mut old| old.clear(&mut self.pools));
        }
        let Some(base) = blueprints.get(effect_id) else {
            let rule = "given an effect";
            let is_given = effect_id != AssetId::default();
            return ClErrorKind::require(
                is_given,
                "ParticleEmitter",
                rule,
                format_args!("`Handle::default()`"),
            );
        };
        let own = item.overrides.as_ref().map(|overrides| base.with(overrides).map(Arc::new));
        let usable = own.clone().and_then(Result::ok).unwrap_or_else(|| base.clone());
        let parts = usable.parts.iter();
        let loading = parts.filter(|part| planner.surface_of(&part.effect.shape) == Ok(None));
        if loading.count() > 0 {
            self.instances.entry(entity).and_modify(|instance| instance.is_stale = true);
            return Ok(());
        }
        if let Some(transform) = transform.filter(|_| !self.instances.contains_key(&entity)) {
            // Counting down keeps these clear of the small seeds that people choose.
            let seed = item.control.seed.map_or((!self.started, false), |seed| (seed, true));
            self.started = self.started.wrapping_add(1);
            self.instances.insert(entity, Instance::new(effect_id, base.clone(), seed, transform));
        }
        let Some(instance) = self.instances.get_mut(&entity) else { return Ok(()) };
        instance.is_stale = false;
        let is_same_effect =
            Arc::ptr_eq(&std::mem::replace(&mut instance.base, base.clone()), base);
        let outcome = own.transpose().map(drop);
        if outcome.is_ok() || !is_same_effect {
            let device = (&*planner.kernels, &*planner.context, &mut *planner.queue);
            instance.change_to(usable, entity, &mut self.pools, device)?;
        }
        outcome
    }

    pub fn remove_unless(&mut self, plays: impl Fn(Entity) -> bool) {
        self.instances.retain(|entity, instance| {
            plays(*entity) || {
                instance.clear(&mut self.pools);
                false
            }
        });
    }
}

impl EmitterEntityItem<'_, '_> {
    /// Whether the instance has this entity's effect and overrides as they are now.
    pub fn is_played_by(&self, instance: &Instance, blueprints: &Blueprints) -> bool {
        let is_plain = Arc::ptr_eq(&instance.base, &instance.blueprint);
        !instance.is_stale
            && blueprints.get(self.emitter.0.id()).is_some_and(|it| Arc::ptr_eq(it, &instance.base))
            && self.overrides.as_ref().map_or(is_plain, |overrides| !overrides.is_changed())
    }
}
