//! The host's record of the particles, and of the entities that they belong to.

use bevy::{
    ecs::{entity::EntityHashMap, entity_disabling::Disabled, query::Allow},
    prelude::*,
};
use bevy_opencl_ecs::{ClDeviceLost, ClErrorKind, ClQueue};
use bevy_opencl_world::SimLayers;
use serde::{Deserialize, Serialize};

use super::{
    Fluid, Grains, Matter, MatterFill, MatterNozzle, MatterSettings,
    materials::Material,
    pace::{Pace, Tally},
    store::{Kinds, Store},
};

/// It matches `state.clh`. Slot 0 is never used.
pub(super) const SLOTS: usize = 1024;

/// The state of all fluids and grains.
#[derive(Resource, Default)]
pub struct MatterSimulation {
    /// By the material index that particles carry.
    pub(super) slots: Vec<Slot>,
    pub(super) slot_of: EntityHashMap<usize>,
    pub(super) store: Option<Store>,
    pub(super) pace: Pace,
    pub(super) spacing: f32,
    pub(super) next_id: u32,
    /// The ids that go at the next step.
    pub(super) doomed: Vec<u32>,
    /// The last valid ones.
    pub(super) settings: MatterSettings,
    pub(super) wants_saving: bool,
    pub(super) to_restore: Option<super::MatterSnapshot>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Slot {
    /// `None` once its entity has gone. The slot is free when its particles have too.
    pub material: Option<Material>,
    pub layers: SimLayers,
    /// Less only those that settled tallies have removed, so there may be fewer.
    pub count: u32,
    /// The layers that its nozzle has poured.
    pub poured: f64,
    /// Its nozzle's last radius in spacings, and what `Lattice::nozzle` gave for that.
    #[serde(skip)]
    pub discs: Option<(f64, (f64, f64))>,
}

impl MatterSimulation {
    /// The side in metres of the cube that each particle stands for, if there are any.
    pub fn spacing(&self) -> Option<f32> {
        self.store.as_ref().map(|_| self.spacing)
    }

    /// The substeps of the last step.
    pub fn substeps(&self) -> u32 {
        self.pace.substeps
    }

    /// About how many particles lately had more neighbours than are listed: twice as many as at
    /// rest. They part gently, and momentum is not kept among them.
    pub fn crowded(&self) -> u32 {
        self.pace.tallies.arrived().next_back().map_or(0, |tally| tally.crowded)
    }

    pub(crate) fn is_restoring(&self) -> bool {
        self.to_restore.is_some()
    }

    pub(crate) fn has_errand(&self) -> bool {
        self.wants_saving || self.is_restoring()
    }

    /// The places in the buffers that are in use. Some may be empty.
    pub(super) fn len(&self) -> u32 {
        self.slots.iter().map(|slot| slot.count).sum()
    }

    /// Of the slots that have particles.
    pub(super) fn materials(&self) -> impl Iterator<Item = Material> {
        self.slots.iter().filter(|slot| slot.count > 0).filter_map(|slot| slot.material)
    }

    pub(super) fn kinds(&self) -> Kinds {
        let has = |is_fluid| self.materials().any(|material| material.is_fluid() == is_fluid);
        Kinds { fluids: has(true), grains: has(false) }
    }

    pub(super) fn settle(&mut self, tally: &Tally) {
        for &(slot, removed) in &tally.removed {
            if let Some(slot) = self.slots.get_mut(slot) {
                slot.count = slot.count.saturating_sub(removed);
            }
        }
    }

    fn forget_particles(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.count = 0);
        (self.store, self.pace, self.doomed) = default();
    }

    fn retire(&mut self, entity: Entity) {
        if let Some(slot) = self.slot_of.remove(&entity) {
            self.slots[slot].material = None;
        }
    }

    fn enrol(&mut self, entity: Entity, material: Material) -> Result<&mut Slot, ClErrorKind> {
        let known = self.slot_of.get(&entity).and_then(|slot| self.slots[*slot].material);
        if known != Some(material) {
            material.validate()?;
        }
        if known.is_none_or(|known| known.is_fluid() != material.is_fluid()) {
            self.retire(entity);
            let is_free = |slot: &Slot| slot.material.is_none() && slot.count == 0;
            let slot = (1..SLOTS).find(|slot| self.slots.get(*slot).is_none_or(is_free));
            let problem = format!("is on more than {} entities", SLOTS - 1);
            let slot = slot.ok_or_else(|| ClErrorKind::invalid("Matter", problem))?;
            self.slots.resize(self.slots.len().max(slot + 1), default());
            self.slots[slot] = default();
            self.slot_of.insert(entity, slot);
        }
        let slot = &mut self.slots[self.slot_of[&entity]];
        slot.material = Some(material);
        Ok(slot)
    }
}

/// Gives each entity a slot, with its material as it is now or as it last was valid.
pub(super) fn follow_entities(
    (mut simulation, mut queue): (ResMut<MatterSimulation>, ResMut<ClQueue>),
    mut entities: Query<
        (Entity, &mut Matter, Option<&Fluid>, Option<&Grains>, &SimLayers),
        Allow<Disabled>,
    >,
    sources: Query<(), Or<(With<MatterFill>, With<MatterNozzle>)>>,
    settings: Res<MatterSettings>,
) {
    match settings.validate() {
        Ok(()) => simulation.settings.clone_from(&settings),
        Err(error) => queue.report(None, error),
    }
    let goes_on = |entity: &Entity| {
        entities.get(*entity).is_ok_and(|(_, matter, fluid, grains, _)| {
            !matter.wants_clearing && (fluid.is_some() || grains.is_some())
        })
    };
    for gone in Vec::from_iter(simulation.slot_of.keys().copied().filter(|it| !goes_on(it))) {
        simulation.retire(gone);
    }
    for (entity, mut matter, fluid, grains, layers) in &mut entities {
        let matter = matter.bypass_change_detection();
        matter.wants_clearing = false;
        simulation.doomed.append(&mut matter.removed);
        if fluid.is_some() || grains.is_some() || sources.contains(entity) {
            match Material::of(fluid, grains).and_then(|it| simulation.enrol(entity, it)) {
                Ok(slot) => slot.layers = *layers,
                Err(error) => queue.report(Some(entity), error),
            }
        }
    }
    if simulation.materials().next().is_none() {
        simulation.forget_particles();
    }
}

pub(super) fn publish_counts(
    simulation: Res<MatterSimulation>,
    entities: Query<(Entity, &mut Matter)>,
) {
    let mut counts = Vec::from_iter(simulation.slots.iter().map(|slot| slot.count));
    for (slot, removed) in simulation.pace.tallies.arrived().flat_map(|tally| &tally.removed) {
        if let Some(count) = counts.get_mut(*slot) {
            *count = count.saturating_sub(*removed);
        }
    }
    for (entity, matter) in entities {
        let count = simulation.slot_of.get(&entity).map_or(0, |slot| counts[*slot]);
        matter.map_unchanged(|matter| &mut matter.count).set_if_neq(count);
    }
}

pub(super) fn empty_if_reset(lost: On<ClDeviceLost>, mut simulation: ResMut<MatterSimulation>) {
    let mut buffers = simulation.store.iter().flat_map(|store| store.now.all());
    if buffers.any(|buffer| lost.reset.contains(&buffer.id())) {
        drop(buffers);
        simulation.forget_particles();
    }
}
