//! The particles of one part of one emitter.
//!
//! They are numbered as they are born. The host knows when each was born and the longest that it
//! can live, so it knows which run of numbers may be alive without reading anything back.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_opencl_ecs::ClContext;

use crate::{
    extents::Extents,
    pages::{PAGE, Pages},
    tables::Birth,
};

pub(crate) struct Emission {
    /// Never reused, so that late results cannot reach another emission.
    pub id: u32,
    /// Its row in the device's table of emitters.
    pub slot: u32,
    /// The id of the variant whose pool it is in.
    pub pool: u32,
    /// The pages that hold `oldest..next`, in order.
    pub pages: VecDeque<u32>,
    pub oldest: u64,
    pub next: u64,
    /// All before this are dead once the current step has run.
    pub expired: u64,
    /// For each step that had births: the time of its last one, and `next` after it.
    cohorts: VecDeque<(f64, u64)>,
    /// What the next step is to add. Each has its count in `first`.
    pub due: Vec<Birth>,
    /// Where the particles may be, while that is wanted.
    pub extents: Option<Extents>,
}

impl Emission {
    pub fn new(id: u32, slot: u32, pool: u32) -> Self {
        let (pages, cohorts, due) = default();
        Self { id, slot, pool, pages, oldest: 0, next: 0, expired: 0, cohorts, due, extents: None }
    }

    pub fn count(&self) -> u32 {
        (self.next - self.oldest) as u32
    }

    /// Gives back the pages of the particles that have expired.
    pub fn retire(&mut self, pages: &mut Pages) {
        let first_page = std::mem::replace(&mut self.oldest, self.expired) / PAGE;
        let spent = if self.oldest == self.next {
            self.pages.len()
        } else {
            (self.oldest / PAGE - first_page) as usize
        };
        self.pages.drain(..spent).for_each(|page| pages.release(page));
    }

    /// Notes that all who were born by this time are dead.
    pub fn expire(&mut self, born_by: f64) {
        while let Some((_, next)) = self.cohorts.pop_front_if(|(time, _)| *time <= born_by) {
            self.expired = self.expired.max(next);
        }
    }

    /// Numbers the births that are due, finds them pages and adds them to `table`. Returns how many
    /// particles found no room.
    pub fn admit_due(
        &mut self,
        (now, capacity): (f64, Option<u32>),
        table: &mut Vec<Birth>,
        pages: &mut Pages,
        context: &ClContext,
    ) -> u64 {
        let (mut dropped, mut youngest) = (0, f32::INFINITY);
        for birth in std::mem::take(&mut self.due) {
            let room = capacity.unwrap_or(u32::MAX).saturating_sub(self.count());
            let (first, count) = (self.count(), birth.first.min(room));
            let added = if count > 0 && self.add(count.into(), pages, context) { count } else { 0 };
            dropped += u64::from(birth.first - added);
            if added > 0 {
                youngest = youngest.min(birth.places_and_ages[1].w);
                table.push(Birth { first, ..birth });
            }
        }
        if youngest.is_finite() {
            self.cohorts.push_back((now - f64::from(youngest), self.next));
        }
        dropped
    }

    fn add(&mut self, count: u64, pages: &mut Pages, context: &ClContext) -> bool {
        let next = self.next + count;
        let missing = self.oldest / PAGE + self.pages.len() as u64..next.div_ceil(PAGE);
        if !pages.reserve(context, missing.end - missing.start) {
            return false;
        }
        // Serial numbers wrap on the device, which only ever subtracts them.
        self.pages.extend(missing.map(|page| pages.take(self.slot, (page * PAGE) as u32)));
        self.next = next;
        true
    }
}
