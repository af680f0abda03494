//! Takes snapshots of the running state, and puts them in its place.

use std::sync::{Arc, OnceLock};

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClErrorKind, KernelArgs};

use super::{
    Fluid, Grains, Matter, MatterFill, MatterSimulation, MatterSnapshot,
    materials::Material,
    pace::Pace,
    snapshot::Header,
    step::Stepper,
    store::{FEWEST_IN_BULK, Store},
};
use crate::replies::Replies;

/// What [`MatterSimulation::save`] delivers.
#[derive(Event, Clone, Debug)]
pub struct MatterSaved(pub MatterSnapshot);

impl MatterSimulation {
    /// Triggers [`MatterSaved`], with the state after this frame's steps. It waits for the
    /// kernels to be built.
    pub fn save(&mut self) {
        self.wants_saving = true;
    }

    /// Replaces every particle with those of a snapshot, ahead of the next steps.
    ///
    /// Each saved fluid or grains goes to an entity with the same `Name`, or with none if it had
    /// none, in the order of their first frames. If there is no such entity, one is spawned.
    pub fn restore(&mut self, snapshot: MatterSnapshot) {
        self.to_restore = Some(snapshot);
    }
}

impl Stepper<'_, '_> {
    /// Copies each of the store's saved arrays to its place in `words`, or back.
    fn transfer(
        &mut self,
        store: Option<&Store>,
        header: &Header,
        words: &ClBuffer<u32>,
        is_saving: bool,
    ) -> Result<(), ClErrorKind> {
        let Some(Store { now, contacts, .. }) = store else { return Ok(()) };
        let [positions, _, homes, motions, strains] = now.all();
        let mut first = 0;
        let arrays = [positions, homes, motions, strains, contacts[0].untyped()];
        for (array, len) in arrays.into_iter().zip(header.lengths()) {
            let count = u32::try_from(len)
                .map_err(|_| ClErrorKind::invalid("MatterSnapshot", "is too large"))?;
            let args = KernelArgs::new()
                .with("count", count)
                .with("source", if is_saving { array } else { words.untyped() })
                .with("target", if is_saving { words.untyped() } else { array })
                .with("first_source", if is_saving { 0 } else { first })
                .with("first_target", if is_saving { first } else { 0 });
            self.program.launch(&mut self.queue, "copy_words", count, &args)?;
            first += len as u64;
        }
        Ok(())
    }
}

pub(super) fn save(
    mut stepper: Stepper,
    names: Query<&Name>,
    replies: Res<Replies>,
) -> Result<(), ClErrorKind> {
    let simulation = &mut *stepper.simulation;
    if !stepper.program.is_built(&stepper.queue) || !std::mem::take(&mut simulation.wants_saving) {
        return Ok(());
    }
    let mut slots = Vec::from_iter(simulation.slots.iter().map(|slot| (slot.clone(), None)));
    for (entity, slot) in &simulation.slot_of {
        slots[*slot].1 = names.get(*entity).ok().map(|name| name.to_string());
    }
    let Pace { substeps, demand, stirred, pending } = simulation.pace.clone();
    let (spacing, next_id, doomed) =
        (simulation.spacing, simulation.next_id, simulation.doomed.clone());
    let mut header =
        Header { spacing, next_id, substeps, demand, stirred, tallies: Vec::new(), doomed, slots };
    let words = stepper.context.buffer(header.lengths().iter().sum())?;
    let store = stepper.simulation.store.clone();
    stepper.transfer(store.as_ref(), &header, &words, true)?;
    Ok(stepper.queue.enqueue(replies.read(&words, move |words| {
        let words = words.into();
        move |world: &mut World| {
            // They were downloaded ahead of the particles.
            header.tallies =
                pending.iter().map(|it| it.get().cloned().unwrap_or_default()).collect();
            world.trigger(MatterSaved(MatterSnapshot { header: Arc::new(header), words }));
        }
    }))?)
}

pub(super) fn restore(
    mut stepper: Stepper,
    mut entities: Query<(Entity, Option<&Name>, &mut Matter)>,
) -> Result<(), ClErrorKind> {
    let is_built = stepper.program.is_built(&stepper.queue);
    let Some(MatterSnapshot { header, words }) =
        stepper.simulation.to_restore.take_if(|_| is_built)
    else {
        return Ok(());
    };
    let tallies = header.tallies.iter().map(|tally| Arc::new(OnceLock::from(tally.clone())));
    let mut restored = MatterSimulation {
        slots: header.slots.iter().map(|(slot, _)| slot.clone()).collect(),
        pace: Pace {
            substeps: header.substeps,
            demand: header.demand,
            stirred: header.stirred,
            pending: tallies.collect(),
        },
        spacing: header.spacing,
        next_id: header.next_id,
        doomed: header.doomed.clone(),
        settings: stepper.simulation.settings.clone(),
        wants_saving: stepper.simulation.wants_saving,
        ..default()
    };
    if header.count() > 0 {
        let store = Store::new(&stepper.context, header.count(), restored.kinds())?;
        let words = stepper.context.buffer_from(&*words)?;
        stepper.transfer(Some(&store), &header, &words, false)?;
        stepper.queue.enqueue(ClCommand::copy_start(&store.now.positions, &store.now.origins)?)?;
        stepper.queue.enqueue(ClCommand::fill(&store.list_lengths, FEWEST_IN_BULK))?;
        restored.store = Some(store);
    }

    let mut free = Vec::from_iter(entities.iter().map(|(entity, name, _)| (entity, name.cloned())));
    free.sort_by_key(|(entity, _)| {
        stepper.simulation.slot_of.get(entity).copied().unwrap_or(usize::MAX)
    });
    for (index, (slot, name)) in header.slots.iter().enumerate() {
        let Some(material) = slot.material else { continue };
        let name = name.clone().map(Name::new);
        let found = free.iter().position(|(_, own)| *own == name).map(|at| free.remove(at).0);
        if let Some((_, _, mut matter)) = found.and_then(|entity| entities.get_mut(entity).ok()) {
            *matter = Matter { wants_reading: matter.wants_reading, ..default() };
        }
        let entity = found.unwrap_or_else(|| stepper.commands.spawn_empty().id());
        let mut commands = stepper.commands.entity(entity);
        commands.remove::<MatterFill>().insert(slot.layers);
        name.into_iter().for_each(|name| _ = commands.insert(name));
        match material {
            Material::Fluid(fluid) => commands.remove::<Grains>().insert(fluid),
            Material::Grains(grains) => commands.remove::<Fluid>().insert(grains),
        };
        restored.slot_of.insert(entity, index);
    }
    *stepper.simulation = restored;
    stepper.upload_materials()
}
