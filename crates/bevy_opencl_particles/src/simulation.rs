//! Keeps an instance for each emitter entity, on the current version of its effect.

use std::sync::Arc;

use bevy::{
    ecs::{entity::EntityHashMap, query::QueryData},
    math::Affine3A,
    platform::collections::{HashSet, hash_map::Entry},
    prelude::*,
};
use bevy_opencl_ecs::{ClDeviceLost, ClErrorKind};

use crate::{
    EffectOverrides, EmitterControl, ParticleEffect, ParticleEmitter, ParticleStats,
    blueprint::Blueprints, instance::Instance, pools::Pools, rows::Planner, tables::Tables,
};

#[derive(Resource, Default)]
pub(crate) struct Simulation {
    pub instances: EntityHashMap<Instance>,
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
        simulation.remove_unless(|_, _| false);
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
        let is_current = self.instances.get(&entity).is_some_and(|instance| {
            let is_plain = Arc::ptr_eq(&instance.base, &instance.blueprint);
            !instance.is_stale
                && Arc::ptr_eq(&instance.base, base)
                && item.overrides.as_ref().map_or(is_plain, |overrides| !overrides.is_changed())
        });
        if is_current {
            return Ok(());
        }
        let own = item.overrides.as_ref().map(|overrides| base.with(overrides).map(Arc::new));
        let usable = own.clone().and_then(Result::ok).unwrap_or_else(|| base.clone());
        let parts = usable.parts.iter();
        let loading = parts.filter(|part| planner.surface_of(&part.effect.shape) == Ok(None));
        if loading.count() > 0 {
            self.instances.entry(entity).and_modify(|instance| instance.is_stale = true);
            return Ok(());
        }
        let instance = match (self.instances.entry(entity), transform) {
            (Entry::Occupied(known), _) => known.into_mut(),
            (unknown, Some(transform)) => {
                // Counting down keeps these clear of the small seeds that people choose.
                let seed = item.control.seed.map_or((!self.started, false), |seed| (seed, true));
                self.started = self.started.wrapping_add(1);
                unknown.or_insert(Instance::new(effect_id, base.clone(), seed, transform))
            }
            (_, None) => return Ok(()),
        };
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

    pub fn remove_unless(&mut self, plays: impl Fn(Entity, &Instance) -> bool) {
        for (_, mut instance) in self.instances.extract_if(|entity, it| !plays(*entity, it)) {
            instance.clear(&mut self.pools);
        }
    }
}
