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

/// Births within this time give their memory back together.
const COHORT_SECONDS: f64 = 1.0 / 60.0;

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
    /// All before this outlast a growth of the pool that fails.
    pub saved: u64,
    /// For each short time that had births: the time of its last one, and `next` after it.
    cohorts: VecDeque<(f64, u64)>,
    /// What the next step is to add. Each has its count in `first`.
    pub due: Vec<Birth>,
    /// Where the particles may be, while that is wanted.
    pub extents: Option<Extents>,
}

impl Emission {
    pub fn new(id: u32, slot: u32, pool: u32) -> Self {
        let (pages, cohorts, due) = default();
        Self {
            id,
            slot,
            pool,
            pages,
            oldest: 0,
            next: 0,
            expired: 0,
            saved: 0,
            cohorts,
            due,
            extents: None,
        }
    }

    pub fn count(&self) -> u32 {
        (self.next - self.oldest) as u32
    }

    /// Gives back the pages of the particles that have expired.
    pub fn retire(&mut self, pages: &mut Pages) {
        if self.oldest == self.expired {
            return;
        }
        let first_page = std::mem::replace(&mut self.oldest, self.expired) / PAGE;
        let spent = if self.oldest == self.next {
            self.pages.len()
        } else {
            (self.oldest / PAGE - first_page) as usize
        };
        self.pages.drain(..spent).for_each(|page| pages.release(page));
    }

    /// Forgets the particles that were only in memory that the pool did not get. Returns how many.
    pub fn drop_unsaved(&mut self, pages: &mut Pages) -> u64 {
        let next = self.saved.clamp(self.oldest, self.next);
        let kept = if next == self.oldest { 0 } else { next.div_ceil(PAGE) - self.oldest / PAGE };
        self.pages.drain(kept as usize..).for_each(|page| pages.release(page));
        self.cohorts.iter_mut().for_each(|(_, end)| *end = next.min(*end));
        self.expired = self.expired.min(next);
        std::mem::replace(&mut self.next, next) - next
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
        let mut dropped = 0;
        for birth in std::mem::take(&mut self.due) {
            let room =
                capacity.unwrap_or(u32::MAX).saturating_sub((self.next - self.expired) as u32);
            let (first, count) = (self.count(), birth.first.min(room));
            let added = if count > 0 && self.add(count.into(), pages, context) { count } else { 0 };
            dropped += u64::from(birth.first - added);
            if added > 0 {
                self.date(added, birth.places_and_ages.map(|end| now - f64::from(end.w)));
                table.push(Birth { first, ..birth });
            }
        }
        dropped
    }

    /// Notes that the last `count` were born evenly between two times.
    fn date(&mut self, count: u32, [first, last]: [f64; 2]) {
        let (count, before) = (u64::from(count), self.next - u64::from(count));
        let pieces = (((last - first) / COHORT_SECONDS) as u64).clamp(1, count);
        for born in (1..=pieces).map(|piece| piece * count / pieces) {
            let time = last - (last - first) * (count - born) as f64 / (count - 1).max(1) as f64;
            let bucket = |time: f64| (time / COHORT_SECONDS).floor();
            let merged = self.cohorts.pop_back_if(|(newest, _)| bucket(*newest) >= bucket(time));
            self.cohorts.push_back((merged.map_or(time, |it| time.max(it.0)), before + born));
        }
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
