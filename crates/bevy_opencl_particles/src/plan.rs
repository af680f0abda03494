//! Takes every emitter through a step on the host.

use bevy::{
    diagnostic::{DiagnosticPath, Diagnostics},
    prelude::*,
};
use bevy_opencl_ecs::{ClErrorKind, ClSettings, ResultTiming};
use bevy_opencl_world::Placements;

use crate::{
    EffectFinished, EmitterControl, ParticleEmitter,
    blueprint::Blueprints,
    rows::{Planner, RowInputs},
    simulation::{EmitterEntity, Simulation},
};

/// The paths of the diagnostics that are measured in each step that has emitters.
pub struct ParticleDiagnostics;

impl ParticleDiagnostics {
    /// Particles that take memory: the living, and those that died while older ones may live on.
    pub const HELD: DiagnosticPath = DiagnosticPath::const_new("opencl/particles/held");
    /// All the births so far that found no room.
    pub const DROPPED: DiagnosticPath = DiagnosticPath::const_new("opencl/particles/dropped");
}

pub(crate) fn plan_step(
    (mut simulation, mut blueprints): (ResMut<Simulation>, ResMut<Blueprints>),
    (mut commands, mut diagnostics): (Commands, Diagnostics),
    mut planner: Planner,
    (mut emitters, added): (Query<EmitterEntity>, Query<(), Added<ParticleEmitter>>),
    mut last_count: Local<usize>,
    (placements, server): (Placements, Res<AssetServer>),
    (time, settings): (Res<Time>, Res<ClSettings>),
) -> Result {
    let simulation = &mut *simulation;
    // With as many emitters as ever and none new, none has gone.
    let count = emitters.count();
    if std::mem::replace(&mut *last_count, count) != count || !added.is_empty() {
        simulation.remove_unless(|entity| emitters.contains(entity));
    }
    if count == 0 || planner.queue.kernel(&planner.kernels.relocate).is_none() {
        planner.surfaces.drop_unasked();
        return Ok(());
    }
    blueprints.take_up_ready(&mut planner.queue, &server);
    simulation.step += 1;
    let emissions = simulation.instances.values_mut().flat_map(|instance| &mut instance.emissions);
    simulation.dropped += simulation.pools.settle_growth(emissions, &mut planner.queue);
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
        let mut known = simulation.instances.get_mut(&entity);
        let transform = placements.of(entity, item.transform, known.is_none()).affine();
        let checked = ClErrorKind::require(transform.is_finite(), "Transform", "finite", transform);
        let transform = checked.map(|()| transform).map_err(&mut report).ok();
        if known.as_ref().is_none_or(|instance| !item.is_played_by(instance, &blueprints)) {
            simulation
                .follow(&item, transform, &blueprints, &mut planner)
                .unwrap_or_else(&mut report);
            known = simulation.instances.get_mut(&entity);
        }
        let Some(instance) = known else {
            let (effect, control) = (item.emitter.0.id(), item.control.bypass_change_detection());
            control.commands.was_emitting |= control.emitting;
            if blueprints.has_failed(effect, &planner.queue, &server) {
                give_up(&mut commands, entity, control);
            }
            continue;
        };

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
        if dropped > 0 && simulation.overflowed.insert(instance.effect_id) {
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

/// Where an effect cannot play, commands must not pile up, and one-shot entities must still go.
fn give_up(commands: &mut Commands, entity: Entity, control: &mut EmitterControl) {
    control.commands = default();
    if control.despawn_when_finished {
        finish(commands, entity, control);
    }
}

/// Stands in for the step while there is no device.
pub(crate) fn idle(mut commands: Commands, mut controls: Query<(Entity, &mut EmitterControl)>) {
    for (entity, mut control) in &mut controls {
        give_up(&mut commands, entity, control.bypass_change_detection());
    }
}
