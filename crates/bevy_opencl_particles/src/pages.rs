//! The device memory that all emitters share, handed out a page at a time.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

use bevy_opencl_ecs::{ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue};

use crate::kernels::Kernels;

/// These match `particles.cl`.
pub(crate) const PAGE_PARTICLES: u64 = 256;
const PAGE_FLOATS: usize = 7 * PAGE_PARTICLES as usize;
const FREE: [u32; 2] = [u32::MAX, 0];

/// 134 million particles, which keeps every index within 32 bits.
const MAX_PAGES: usize = 1 << 19;
const MIN_PAGES: usize = 64;

pub(crate) struct Pages {
    /// For each page: its emitter's slot, and the serial number of its first particle. The lowest
    /// free page is always taken first, so this stays about as short as the pages in use.
    owners: Vec<[u32; 2]>,
    free: BTreeSet<u32>,
    /// The entries of `owners` that the device has not seen.
    stale: Option<Range<usize>>,
    state: ClBuffer<f32>,
    device_owners: ClBuffer<[u32; 2]>,
    /// Replaces `state` at the next flush. It takes no memory until then.
    resized: Option<ClBuffer<f32>>,
}

impl Default for Pages {
    fn default() -> Self {
        Self {
            owners: Vec::new(),
            free: BTreeSet::new(),
            stale: None,
            state: ClBuffer::zeroed(0),
            device_owners: ClBuffer::zeroed(0),
            resized: None,
        }
    }
}

impl Pages {
    /// The number of pages that a launch must cover.
    pub fn extent(&self) -> usize {
        self.owners.len()
    }

    pub fn state(&self) -> &ClBuffer<f32> {
        &self.state
    }

    pub fn owners(&self) -> &ClBuffer<[u32; 2]> {
        &self.device_owners
    }

    fn capacity(&self) -> usize {
        self.resized.as_ref().unwrap_or(&self.state).len() / PAGE_FLOATS
    }

    /// Makes sure that `count` more pages can be taken.
    pub fn reserve(&mut self, context: &ClContext, count: u64) -> bool {
        let needed = self.extent() as u64 + count.saturating_sub(self.free.len() as u64);
        needed <= self.capacity() as u64
            || needed <= MAX_PAGES as u64 && self.resize(context, needed as usize)
    }

    fn resize(&mut self, context: &ClContext, pages: usize) -> bool {
        // An eighth to spare bounds the copying as a pool fills, and keeps a particle under 32
        // bytes.
        let roomy = (pages + pages / 8).clamp(MIN_PAGES, MAX_PAGES);
        let resized =
            [roomy, pages].into_iter().find_map(|pages| context.buffer(pages * PAGE_FLOATS).ok());
        resized.map(|buffer| self.resized = Some(buffer)).is_some()
    }

    /// Takes a reserved page.
    pub fn take(&mut self, slot: u32, first_serial: u32) -> u32 {
        let page = self.free.pop_first().unwrap_or_else(|| {
            self.owners.push(FREE);
            self.owners.len() as u32 - 1
        });
        self.set_owner(page, [slot, first_serial]);
        page
    }

    pub fn release(&mut self, page: u32) {
        self.set_owner(page, FREE);
        self.free.insert(page);
        while self.owners.last() == Some(&FREE) {
            self.owners.pop();
            self.free.pop_last();
        }
    }

    fn set_owner(&mut self, page: u32, owner: [u32; 2]) {
        let page = page as usize;
        self.owners[page] = owner;
        let Range { start, end } = self.stale.take().unwrap_or(page..page);
        self.stale = Some(start.min(page)..end.max(page + 1));
    }

    /// Whether three quarters of the memory are unused.
    pub fn is_sparse(&self) -> bool {
        self.capacity() > MIN_PAGES.max(4 * (self.extent() - self.free.len()))
    }

    /// Moves the pages in use, which are those of `lists`, to the front of a smaller buffer.
    pub fn compact<'a>(
        &mut self,
        lists: impl Iterator<Item = &'a mut VecDeque<u32>>,
        kernels: &Kernels,
        context: &ClContext,
        queue: &mut ClQueue,
    ) -> Result<(), ClErrorKind> {
        let mut packed = Self::default();
        if !packed.resize(context, self.extent() - self.free.len()) {
            return Ok(());
        }
        packed.flush(queue)?;
        let mut sources = Vec::new();
        for page in lists.flatten() {
            let [slot, first_serial] = self.owners[*page as usize];
            sources.push(std::mem::replace(page, packed.take(slot, first_serial)));
        }
        let old = std::mem::replace(self, packed);
        kernels.move_pages(queue, &old.state, sources, &self.state)
    }

    /// Brings the device's copies up to date.
    pub fn flush(&mut self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        let extent = self.extent();
        if let Some(resized) = self.resized.take() {
            let old = std::mem::replace(&mut self.state, resized);
            self.device_owners = ClBuffer::zeroed(self.capacity());
            self.stale = Some(0..extent);
            queue.enqueue(ClCommand::copy(&old, &self.state, 0)?)?;
        }
        if let Some(Range { start, end }) = self.stale.take().filter(|stale| stale.start < extent) {
            queue.write(&self.device_owners, start, &self.owners[start..end.min(extent)])?;
        }
        Ok(())
    }
}
