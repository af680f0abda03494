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
            }
        }
        emission.pool = if moved { part.variant.id } else { emission.pool };
        Ok(moved)
    }

    /// Packs one pool that is mostly unused into a smaller buffer.
    pub fn compact<'a>(
        &mut self,
        emissions: impl Iterator<Item = &'a mut Emission>,
        device: Device,
    ) -> Result<(), ClErrorKind> {
        let Some((id, sparse)) = self.by_variant.iter_mut().find(|(_, pages)| pages.is_sparse())
        else {
            return Ok(());
        };
        let lists = emissions.filter(|it| it.pool == *id).map(|emission| &mut emission.pages);
        let mut packed = Pages::new(sparse.variant.clone());
        if packed.adopt(sparse, lists.collect(), None, device)? {
            *sparse = packed;
        }
        Ok(())
    }

    /// Ends a step's planning.
    pub fn flush(&mut self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        self.by_variant.retain(|_, pages| std::mem::take(&mut pages.is_used) || pages.extent() > 0);
        self.by_variant.values_mut().try_for_each(|pages| pages.flush(queue))
    }
}
