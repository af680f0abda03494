//! Follows the emitter entities, and fills the tables for a step of all of them.

use std::sync::Arc;

use bevy::{
    diagnostic::{DiagnosticPath, Diagnostics},
    ecs::{entity::EntityHashMap, query::QueryData, system::SystemParam},
    math::Affine3A,
    prelude::*,
};
use bevy_opencl_ecs::{ClContext, ClDeviceLost, ClErrorKind, ClQueue, ClSettings, ResultTiming};
use bevy_opencl_world::{MeshCache, SimWorld};
use bytemuck::Zeroable;

use crate::{
    EffectFinished, EffectOverrides, EffectSpace, EmitterControl, EmitterShape, ParticleEmitter,
    ParticleStats,
    blueprint::Blueprints,
    feedback::{Feedback, MeasureTag},
    instance::{Awaited, Instance, inverse_of},
    pages::PageKernels,
    pools::Pools,
    surface::Surface,
    tables::{Emitter, NOWHERE, Tables},
};

/// The paths of the diagnostics that are measured in each step that has emitters.
pub struct ParticleDiagnostics;

impl ParticleDiagnostics {
    /// Particles that take memory: the living, and those that died while older ones may live on.
    pub const HELD: DiagnosticPath = DiagnosticPath::const_new("opencl/particles/held");
    /// All the births so far that found no room.
    pub const DROPPED: DiagnosticPath = DiagnosticPath::const_new("opencl/particles/dropped");
}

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
    dropped: u64,
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct EmitterEntity {
    entity: Entity,
    emitter: &'static ParticleEmitter,
    transform: &'static GlobalTransform,
    control: &'static mut EmitterControl,
    overrides: Option<Ref<'static, EffectOverrides>>,
    wants_stats: Has<ParticleStats>,
}

#[derive(SystemParam)]
pub(crate) struct Planner<'w> {
    queue: ResMut<'w, ClQueue>,
    world: ResMut<'w, SimWorld>,
    feedback: ResMut<'w, Feedback>,
    surfaces: ResMut<'w, MeshCache<Surface>>,
    meshes: Res<'w, Assets<Mesh>>,
    kernels: Res<'w, PageKernels>,
    context: Res<'w, ClContext>,
}

pub(crate) fn plan_step(
    (mut simulation, mut blueprints): (ResMut<Simulation>, ResMut<Blueprints>),
    (mut commands, mut diagnostics): (Commands, Diagnostics),
    mut planner: Planner,
    mut emitters: Query<EmitterEntity>,
    transforms: TransformHelper,
    (time, settings): (Res<Time>, Res<ClSettings>),
) -> Result {
    let simulation = &mut *simulation;
    simulation.remove_unless(|entity, instance| {
        emitters.get(entity).is_ok_and(|it| it.emitter.0.id() == instance.effect_id)
    });
    if emitters.is_empty() || planner.queue.kernel(&planner.kernels.relocate).is_none() {
        planner.surfaces.drop_unasked();
        return Ok(());
    }
    blueprints.take_up_built(&planner.queue);
    simulation.step += 1;
    simulation.tables.emitters.resize(simulation.pools.slot_count as usize, Emitter::zeroed());
    let emissions = simulation.instances.values_mut().flat_map(|instance| &mut instance.emissions);
    let device = (&*planner.kernels, &*planner.context, &mut *planner.queue);
    if let Err(error) = simulation.pools.compact(emissions, device) {
        planner.queue.report(None, error);
    }
    // A step's events have always arrived this much later, which a seed relies on.
    let latency = match settings.results {
        ResultTiming::SameFrame => 1,
        ResultTiming::NextFrame => settings.max_frames_in_flight.max(1) as u64,
    };
    let (arrived, field_layers) = (planner.feedback.arrived_step, planner.world.field_layers().0);
    let mut errors = Vec::new();
    for mut item in &mut emitters {
        let entity = item.entity;
        let mut report = |error| errors.push((entity, error));
        // An emitter that was spawned late in this frame has not had its transform propagated.
        let is_new = !simulation.instances.contains_key(&entity);
        let fresh = is_new.then(|| transforms.compute_global_transform(entity).ok());
        let transform = fresh.flatten().unwrap_or(*item.transform).affine();
        let checked = ClErrorKind::require(transform.is_finite(), "Transform", "finite", transform);
        let transform = checked.map(|()| transform).map_err(&mut report).ok();
        simulation.follow(&item, transform, &blueprints, &mut planner).unwrap_or_else(&mut report);
        let Some(instance) = simulation.instances.get_mut(&entity) else { continue };

        let asked = std::mem::take(&mut item.control.bypass_change_detection().commands);
        simulation.downloads.extend(asked.wants_download.then_some(entity));
        if asked.clears {
            instance.clear(&mut simulation.pools);
        }
        instance.open_missing(entity, &mut simulation.pools);
        instance.advance(time.delta_secs_f64(), transform, &item.control, &asked, &mut report);
        let due =
            if instance.is_seeded { simulation.step.saturating_sub(latency) } else { arrived };
        instance.answer_events(due.min(arrived));
        let (step, pools, tables) =
            (simulation.step, &mut simulation.pools, &mut simulation.tables);
        let row = RowInputs { entity, step, field_layers, wants_stats: item.wants_stats };
        let dropped = planner.write_rows(instance, row, pools, tables, &mut report);
        simulation.dropped += dropped;
        if dropped > 0 && !std::mem::replace(&mut instance.has_overflowed, true) {
            let problem = "is full, and drops the births that exceed its effect's `capacity`, the \
                device's memory or 134 million particles";
            report(ClErrorKind::invalid("ParticleEmitter", problem));
        }
        if instance.finishes(&item.control) {
            finish(&mut commands, entity, &item.control);
        }
    }
    errors.into_iter().for_each(|(entity, error)| planner.queue.report(Some(entity), error));
    planner.surfaces.drop_unasked();
    let held = || simulation.tables.emitters.iter().map(|row| f64::from(row.count)).sum();
    diagnostics.add_measurement(&ParticleDiagnostics::HELD, held);
    diagnostics.add_measurement(&ParticleDiagnostics::DROPPED, || simulation.dropped as f64);
    if let Err(error) = simulation.pools.flush(&mut planner.queue) {
        planner.queue.report(None, error);
    }
    Ok(planner.world.samples.upload(&mut planner.queue)?)
}

fn finish(commands: &mut Commands, entity: Entity, control: &EmitterControl) {
    commands.trigger(EffectFinished { entity });
    if control.despawn_when_finished {
        commands.entity(entity).try_despawn();
    }
}

/// With no device, commands must not pile up, and one-shot entities must still go.
pub(crate) fn idle(mut commands: Commands, mut controls: Query<(Entity, &mut EmitterControl)>) {
    for (entity, mut control) in &mut controls {
        control.bypass_change_detection().commands = default();
        if control.despawn_when_finished {
            finish(&mut commands, entity, &control);
        }
    }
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
    fn follow(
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
            Arc::ptr_eq(&instance.base, base)
                && item.overrides.as_ref().map_or(is_plain, |overrides| !overrides.is_changed())
        });
        if is_current {
            return Ok(());
        }
        let own = item.overrides.as_ref().map(|overrides| base.with(overrides).map(Arc::new));
        let usable = own.clone().and_then(Result::ok).unwrap_or_else(|| base.clone());
        let parts = usable.parts.iter();
        let loading = parts.filter(|part| planner.surface_of(&part.effect.shape) == Ok(None));
        let transform = transform.filter(|_| loading.count() == 0);
        let instance = match (self.instances.entry(entity), transform) {
            (bevy::platform::collections::hash_map::Entry::Occupied(known), _) => known.into_mut(),
            (unknown, Some(transform)) => {
                // Counting down keeps these clear of the small seeds that people choose.
                let seed = item.control.seed.map_or((!self.started, false), |seed| (seed, true));
                self.started = self.started.wrapping_add(1);
                unknown.or_insert(Instance::new(effect_id, base.clone(), seed, transform))
            }
            (_, None) => return Ok(()),
        };
        let is_same_effect =
            Arc::ptr_eq(&std::mem::replace(&mut instance.base, base.clone()), base);
        let outcome = own.transpose().map(drop);
        if outcome.is_ok() || !is_same_effect {
            let device = (&*planner.kernels, &*planner.context, &mut *planner.queue);
            instance.change_to(usable, entity, &mut self.pools, device)?;
        }
        outcome
    }

    fn remove_unless(&mut self, plays: impl Fn(Entity, &Instance) -> bool) {
        for (_, mut instance) in self.instances.extract_if(|entity, it| !plays(*entity, it)) {
            instance.clear(&mut self.pools);
        }
    }
}

struct RowInputs {
    entity: Entity,
    step: u64,
    field_layers: u32,
    wants_stats: bool,
}

impl Planner<'_> {
    /// The start and count of a shape's triangles, and its reach if it is a mesh. `None` while that
    /// loads.
    fn surface_of(&mut self, shape: &EmitterShape) -> Result<Option<([u32; 2], f32)>, ClErrorKind> {
        let EmitterShape::Mesh(mesh) = shape else { return Ok(Some(default())) };
        let surface =
            self.surfaces.get(mesh.id().unwrap_or_default(), &self.meshes, Surface::new)?;
        Ok(surface.map(|it| ([self.world.samples.place(&it.block), it.triangles], it.reach)))
    }

    /// Returns how many births found no room.
    fn write_rows(
        &mut self,
        instance: &mut Instance,
        RowInputs { entity, step, field_layers, wants_stats }: RowInputs,
        pools: &mut Pools,
        tables: &mut Tables,
        report: &mut impl FnMut(ClErrorKind),
    ) -> u64 {
        let (clock, event_room, mut dropped) = (instance.clock, tables.event_room, 0);
        let rows_of = |transform: Affine3A| [0, 1, 2].map(|row| Mat4::from(transform).row(row));
        tables
            .emitters
            .resize(tables.emitters.len().max(pools.slot_count as usize), Emitter::zeroed());
        let parts = instance.emissions.iter_mut().zip(&instance.blueprint.parts);
        for (index, (emission, part)) in parts.enumerate() {
            let (effect, pages) = (&part.effect, pools.of(part));
            let surface = self.surface_of(&effect.shape).map_err(&mut *report).ok().flatten();
            emission.due.retain(|_| surface.is_some());
            let (surface, mesh_reach) = surface.unwrap_or_default();
            emission.retire(pages);
            let (survivors, first_birth) = (emission.count(), tables.births.len());
            dropped += emission.admit_due(
                (clock, effect.capacity),
                &mut tables.births,
                pages,
                &self.context,
            );
            emission.expire(clock - f64::from(*effect.lifetime.end()));
            let births = &tables.births[first_birth..];
            let has_moved = instance.step_length > 0.0 || !births.is_empty();
            let wants_extents = emission.extents.as_mut().is_some_and(|extents| {
                extents.add_births(
                    births,
                    part,
                    mesh_reach + part.rules.shape_reach(),
                    step,
                    clock,
                );
                has_moved || !extents.is_measured()
            });

            let is_local = effect.space == EffectSpace::Local;
            let mut measure_at = NOWHERE;
            if wants_stats || wants_extents || part.may_die_early && has_moved && survivors > 0 {
                pages.is_measured = true;
                let to_world = if is_local { instance.transform } else { Affine3A::IDENTITY };
                let serials = emission.oldest..emission.next;
                let tag =
                    MeasureTag { entity, part: index, id: emission.id, serials, clock, to_world };
                measure_at = self.feedback.measure(tag);
            }
            let span = |first: usize, len: usize| [first as u32, len as u32];
            let mut row = Emitter {
                rules: part.rules,
                rows: rows_of(instance.transform),
                inverse_rows: if is_local {
                    rows_of(inverse_of(instance.transform))
                } else {
                    default()
                },
                step_length: instance.step_length as f32,
                time: clock as f32,
                id: emission.id,
                seed: instance.seed.wrapping_add((index as u32).wrapping_mul(0x632b_e5ab)),
                oldest_serial: emission.oldest as u32,
                count: emission.count(),
                survivors,
                expiring: (emission.expired - emission.oldest) as u32,
                first_record: NOWHERE,
                births: span(first_birth, births.len()),
                fields: span(tables.fields.len(), effect.forces.len()),
                first_value: tables.values.len() as u32,
                surface,
                measure_at,
                padding: [0; 3],
            };
            row.rules.field_layers &= field_layers;
            tables.emitters[emission.slot as usize] = row;
            let samples = &mut self.world.samples;
            tables
                .fields
                .extend(effect.forces.iter().map(|it| it.placed(instance.pose, clock, samples)));
            tables.values.extend(&part.values);
            tables.event_room += row.count as usize * part.variant.features.events as usize;
        }
        if tables.event_room > event_room {
            instance.awaited.push_back(Awaited { step, clock, events: Vec::new() });
        }
        dropped
    }
}
