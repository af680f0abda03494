//! The pool of each variant, and the rows of the emitters' table.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::{ClContext, ClErrorKind, ClQueue};

use crate::{
    blueprint::Part,
    emission::Emission,
    pages::{PageKernels, Pages},
};

pub(crate) type Device<'a> = (&'a PageKernels, &'a ClContext, &'a mut ClQueue);

#[derive(Default)]
pub(crate) struct Pools {
    /// By the variant's id.
    pub by_variant: HashMap<u32, Pages>,
    pub slot_count: u32,
    free_slots: Vec<u32>,
    /// For each emission's id: its emitter, and its place among the parts.
    pub owners: HashMap<u32, (Entity, usize)>,
    opened: u32,
}

impl Pools {
    pub fn of(&mut self, part: &Part) -> &mut Pages {
        let new = || Pages::new(part.variant.clone());
        let pages = self.by_variant.entry(part.variant.id).or_insert_with(new);
        pages.is_used = true;
        pages
    }

    pub fn open(&mut self, part: &Part, owner: (Entity, usize)) -> Emission {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slot_count += 1;
            self.slot_count - 1
        });
        self.opened = self.opened.wrapping_add(1);
        self.owners.insert(self.opened, owner);
        Emission::new(self.opened, slot, part.variant.id)
    }

    pub fn close(&mut self, emission: Emission) {
        if let Some(pages) = self.by_variant.get_mut(&emission.pool) {
            emission.pages.into_iter().for_each(|page| pages.release(page));
        }
        self.owners.remove(&emission.id);
        self.free_slots.push(emission.slot);
        if self.owners.is_empty() {
            *self = Self { opened: self.opened, ..default() };
        }
    }

    /// Takes an emission to the pool of `part`. Returns false if there is no room there.
    pub fn migrate(
        &mut self,
        emission: &mut Emission,
        part: &Part,
        device: Device,
    ) -> Result<bool, ClErrorKind> {
        let mut moved = true;
        if emission.pool != part.variant.id && !emission.pages.is_empty() {
            self.of(part);
            let both = self.by_variant.get_disjoint_mut([&emission.pool, &part.variant.id]);
            if let [Some(source), Some(target)] = both {
                moved = target.adopt(source, vec![&mut emission.pages], Some(part), device)?;
                emission.saved = 0;
            }
        }
        emission.pool = if moved { part.variant.id } else { emission.pool };
        Ok(moved)
    }

    /// Takes back every growth that the device refused. Returns how many births that drops.
    pub fn settle_growth<'a>(
        &mut self,
        emissions: impl Iterator<Item = &'a mut Emission>,
        queue: &mut ClQueue,
    ) -> u64 {
        let mut refused = Vec::new();
        for (id, pages) in &mut self.by_variant {
            if let Err(error) = pages.settle_growth() {
                queue.report(None, error);
                refused.push(*id);
            }
        }
        if refused.is_empty() {
            return 0;
        }
        let in_refused = emissions.filter(|emission| refused.contains(&emission.pool));
        in_refused.filter_map(|it| Some(it.drop_unsaved(self.by_variant.get_mut(&it.pool)?))).sum()
    }

    /// Works towards packing one pool that is mostly unused into a smaller buffer.
    pub fn compact<'a>(
        &mut self,
        emissions: impl Iterator<Item = &'a mut Emission>,
        (kernels, context, queue): Device,
    ) -> Result<(), ClErrorKind> {
        let is_due = |pages: &Pages| {
            pages.successor.is_some() || pages.is_sparse() && pages.rest == 0 && !pages.is_growing()
        };
        let Some((id, sparse)) = self.by_variant.iter_mut().find(|(_, pages)| is_due(pages)) else {
            return Ok(());
        };
        let Some(mut packed) = sparse.successor.take() else {
            // With room for what is born until the device has answered.
            let mut packed = Box::new(Pages::new(sparse.variant.clone()));
            if packed.reserve(context, (sparse.taken() * 3 / 2).max(1) as u64) {
                packed.flush(queue)?;
                sparse.successor = Some(packed);
            }
            return Ok(());
        };
        packed.settle_growth().inspect_err(|_| sparse.rest = packed.rest)?;
        if packed.is_growing() {
            sparse.successor = Some(packed);
        } else if packed.has_room_for(sparse.taken()) && !sparse.is_growing() {
            let lists = emissions.filter(|it| it.pool == *id).map(|emission| &mut emission.pages);
            if packed.adopt(sparse, lists.collect(), None, (kernels, context, queue))? {
                *sparse = *packed;
            }
        }
        Ok(())
    }

    /// Ends a step's planning.
    pub fn flush(&mut self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        self.by_variant.retain(|_, pages| std::mem::take(&mut pages.is_used) || pages.extent() > 0);
        self.by_variant.values_mut().try_for_each(|pages| pages.flush(queue))
    }
}
