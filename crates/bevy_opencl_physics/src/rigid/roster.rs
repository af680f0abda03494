//! Which slots belong to which entities, and the edits that the device is yet to get.

use std::collections::BTreeSet;

use bevy::{ecs::entity::EntityHashMap, platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::{ClContext, ClErrorKind};
use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use super::{
    BodyControl,
    control::Order,
    design::{Design, HullLease, NONE, Recipe},
    store::check_memory,
};

pub(super) const MOST_PARTS: usize = 8_000_000;

#[derive(Default)]
pub(super) struct Roster {
    pub slots: Vec<Slot>,
    free: BTreeSet<u32>,
    pub owners: EntityHashMap<Owner>,
    pub edits: HashMap<u32, Design>,
    pub orders: HashMap<u32, Order>,
    /// Counts the changes to who has which slots, and to their designs.
    pub changes: u64,
    /// What that was at the last change to the bodies that are entities.
    pub lone_changes: u64,
    /// How many bodies there are, and the sum of their radii in micrometres.
    radii: (u64, u64),
    /// The parts that the device is known to have room for.
    affordable: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Slot {
    pub next: u32,
    /// The step before which it was taken.
    pub taken_at: u64,
    /// For a body's first part: its entity, its id there, and its radius in micrometres.
    #[serde(skip)]
    pub body: Option<(Entity, u32, u64)>,
}

pub(super) struct Owner {
    /// The last good one.
    pub recipe: Recipe,
    pub hulls: Vec<HullLease>,
    /// In the order of their ids. A lone body's id is [`NONE`].
    pub members: Vec<Member>,
    /// From the entity's frame to that of a lone body's first part.
    pub frame: Isometry3d,
    /// The roster's changes at the last change to its members.
    pub changes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Member {
    pub id: u32,
    pub slot: u32,
    pub scale: Vec3,
    pub color: u32,
}

impl Owner {
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe, hulls: Vec::new(), members: Vec::new(), frame: default(), changes: 0 }
    }

    pub fn slot_of(&self, id: u32) -> Option<u32> {
        let at = self.members.binary_search_by_key(&id, |member| member.id).ok()?;
        Some(self.members[at].slot)
    }
}

impl Roster {
    /// Gives an empty roster slots, of which only those of `members` are taken.
    pub fn adopt<'a>(&mut self, slots: Vec<Slot>, members: impl Iterator<Item = &'a Member>) {
        (self.free, self.slots) = ((0..slots.len() as u32).collect(), slots);
        self.slots.iter_mut().for_each(|slot| slot.body = None);
        for slot in Vec::from_iter(members.flat_map(|member| self.chain(member.slot))) {
            self.free.remove(&slot);
        }
    }

    pub fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The slot of a body that is an entity.
    pub fn lone_slot(&self, entity: Entity) -> Option<u32> {
        self.owners.get(&entity)?.slot_of(NONE)
    }

    pub fn mean_radius(&self) -> f32 {
        self.radii.1 as f32 * 1e-6 / self.radii.0.max(1) as f32
    }

    pub fn check_room(&mut self, more: usize, context: &ClContext) -> Result<(), ClErrorKind> {
        let parts = (self.slots.len() - self.free.len()).saturating_add(more);
        let rule = format_args!("at most {MOST_PARTS}");
        ClErrorKind::require(parts <= MOST_PARTS, "the parts of all bodies", rule, parts)?;
        if parts > self.affordable as usize {
            self.affordable = check_memory(context, parts as u32)?;
        }
        Ok(())
    }

    /// Gives a member these parts. One whose slot is [`NONE`] gets its first.
    pub fn install(&mut self, entity: Entity, member: &mut Member, designs: &[Design], step: u64) {
        let mut slots = Vec::from_iter(self.chain(member.slot));
        while slots.len() < designs.len() {
            let slot = self.free.pop_first().unwrap_or(self.len());
            let taken = Slot { next: NONE, taken_at: step, body: None };
            self.slots.resize(self.slots.len().max(slot as usize + 1), taken);
            self.slots[slot as usize] = taken;
            slots.push(slot);
        }
        slots.drain(designs.len()..).for_each(|slot| self.release(slot));
        member.slot = slots[0];
        for (nth, (slot, design)) in slots.iter().zip(designs).enumerate() {
            let mut design = *design;
            (design.body, design.next) = (member.slot, slots.get(nth + 1).copied().unwrap_or(NONE));
            (design.id, design.color) = (member.id, member.color);
            self.slots[*slot as usize].next = design.next;
            self.edits.insert(*slot, design);
        }
        self.set_body(member.slot, Some((entity, member.id, (designs[0].radius * 1e6) as u64)));
    }

    /// Takes a body's orders. The device gets them before any more come.
    pub fn command(&mut self, slot: u32, control: &mut BodyControl) {
        if let Some(mut order) = control.0.take() {
            order.slot = slot;
            self.orders.insert(slot, *order);
        }
    }

    pub fn remove_members(&mut self, entity: Entity, mut goes: impl FnMut(&Member) -> bool) {
        let Some(owner) = self.owners.get_mut(&entity) else { return };
        let gone = Vec::from_iter(owner.members.extract_if(.., |member| goes(member)));
        self.changes += 1;
        owner.changes = self.changes;
        gone.iter().for_each(|member| self.release_body(member.slot));
    }

    pub fn release_body(&mut self, first: u32) {
        Vec::from_iter(self.chain(first)).into_iter().for_each(|slot| self.release(slot));
    }

    pub fn enrol(&mut self, mut owner: Owner) {
        owner.changes = self.changes;
        self.owners.insert(owner.recipe.entity, owner);
    }

    pub fn remove(&mut self, entity: Entity) {
        self.remove_members(entity, |_| true);
        self.owners.remove(&entity);
    }

    /// Drops the free slots at the end.
    pub fn trim(&mut self) {
        while self.free.last().is_some_and(|slot| slot + 1 == self.len()) {
            self.free.pop_last();
            self.slots.pop();
        }
    }

    fn chain(&self, first: u32) -> impl Iterator<Item = u32> {
        let taken = |slot: u32| (slot != NONE).then_some(slot);
        std::iter::successors(taken(first), move |slot| taken(self.slots[*slot as usize].next))
    }

    fn set_body(&mut self, slot: u32, body: Option<(Entity, u32, u64)>) {
        let old = std::mem::replace(&mut self.slots[slot as usize].body, body);
        self.changes += 1;
        if let Some((.., radius)) = old {
            self.radii = (self.radii.0 - 1, self.radii.1 - radius);
        }
        if let Some((.., radius)) = body {
            self.radii = (self.radii.0 + 1, self.radii.1 + radius);
        }
        if old.or(body).is_some_and(|(_, id, _)| id == NONE) {
            self.lone_changes = self.changes;
        }
    }

    fn release(&mut self, slot: u32) {
        self.set_body(slot, None);
        self.free.insert(slot);
        self.edits.insert(slot, Design::zeroed());
        self.orders.remove(&slot);
    }
}
