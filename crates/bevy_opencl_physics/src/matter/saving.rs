//! Takes snapshots of the running state, and puts them in its place.

use std::sync::Arc;

use bevy::{
    ecs::{entity_disabling::Disabled, query::Allow},
    prelude::*,
};
use bevy_opencl_ecs::{ClCommand, ClErrorKind, runtime::UntypedBuffer};

use super::{
    Fluid, Grains, Matter, MatterFill, MatterSimulation, MatterSnapshot,
    materials::Material,
    snapshot::Header,
    step::Stepper,
    store::{FEWEST_IN_BULK, Store},
};
use crate::{
    packing::{pack, unpack},
    replies::Replies,
};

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

impl Store {
    /// In the order of [`Header::lengths`].
    fn saved_arrays(&self) -> [&UntypedBuffer; 5] {
        let [positions, _, homes, motions, strains] = self.now.all();
        [positions, homes, motions, strains, self.contacts[0].untyped()]
    }
}

pub(super) fn save(
    mut stepper: Stepper,
    names: Query<&Name, Allow<Disabled>>,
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
    let header = Arc::new(Header::new(simulation, slots));
    let words = stepper.context.buffer(header.lengths().iter().sum())?;
    let arrays = simulation.store.iter().flat_map(Store::saved_arrays);
    pack(&mut stepper.queue, arrays.zip(header.lengths()), &words)?;
    Ok(stepper.queue.enqueue(replies.read(&words, move |words| {
        let saved = MatterSaved(MatterSnapshot { header, words: words.into() });
        move |world: &mut World| world.trigger(saved)
    }))?)
}

pub(super) fn restore(
    mut stepper: Stepper,
    mut entities: Query<(Entity, Option<&Name>, &mut Matter), Allow<Disabled>>,
) -> Result<(), ClErrorKind> {
    let is_built = stepper.program.is_built(&stepper.queue);
    let Some(MatterSnapshot { header, words }) =
        stepper.simulation.to_restore.take_if(|_| is_built)
    else {
        return Ok(());
    };
    let mut restored = MatterSimulation {
        settings: stepper.simulation.settings.clone(),
        wants_saving: stepper.simulation.wants_saving,
        ..header.simulation()
    };
    if header.count() > 0 {
        let store = Store::new(&stepper.context, header.count(), restored.kinds())?;
        let words = stepper.context.buffer_from(&*words)?;
        unpack(&mut stepper.queue, store.saved_arrays().into_iter().zip(header.lengths()), &words)?;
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
