//! The device memory that the emitters of one variant share, handed out a page at a time.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClContext, ClErrorKind, ClKernel, ClProgram, ClQueue, KernelArgs, WorkSize,
};

use crate::{blueprint::Part, growth::Growth, tables::NOWHERE, variant::Variant};

/// It matches `emitter.clh`.
pub(crate) const PAGE: u64 = 256;
const FREE: [u32; 2] = [NOWHERE, 0];

/// 134 million particles, which keeps every index within 32 bits.
const MAX_PAGES: usize = 1 << 19;
const MIN_PAGES: usize = 16;
/// Each growth that the device refuses stops the pool for a moment, so the next waits this long.
const STEPS_AFTER_REFUSAL: u32 = 600;

/// The kernels of `pages.cl`.
#[derive(Resource)]
pub(crate) struct PageKernels {
    pub relocate: ClKernel,
    pub measure: ClKernel,
}

impl FromWorld for PageKernels {
    fn from_world(world: &mut World) -> Self {
        let source = include_str!("kernels/pages.cl");
        let program = world.add_asset(ClProgram::new("bevy_opencl/particles/pages.cl", source));
        Self {
            relocate: ClKernel::new(program.clone(), "move_pages"),
            measure: ClKernel::new(program, "measure_particles"),
        }
    }
}

/// Whole pages, in work-groups that each lie within one page.
pub(crate) fn over_pages(queue: &ClQueue, kernel: &ClKernel, pages: usize) -> WorkSize {
    let page = PAGE as usize;
    let limit = queue.kernel(kernel).map_or(page, |kernel| kernel.max_group_size());
    WorkSize::covering(pages * page, page.min(1 << limit.ilog2()))
}

pub(crate) struct Pages {
    pub variant: Arc<Variant>,
    /// In this step: whether any emitter has this variant, and whether any of those is measured.
    pub is_used: bool,
    pub is_measured: bool,
    /// For each page: its emitter's slot, and the serial number of its first particle. The lowest
    /// free page is always taken first, so this stays about as short as the pages in use.
    owners: Vec<[u32; 2]>,
    free: BTreeSet<u32>,
    /// The entries of `owners` that the device has not seen.
    stale: Option<Range<usize>>,
    capacity: usize,
    state: ClBuffer<f32>,
    device_owners: ClBuffer<[u32; 2]>,
    /// Replaces `state` at the next flush. It takes no memory until then.
    resized: Option<ClBuffer<f32>>,
    growth: Option<Growth>,
    /// The steps until the pool may change its size again.
    pub rest: u32,
    /// A smaller pool that is to take over, once it has its memory.
    pub successor: Option<Box<Pages>>,
}

impl Pages {
    pub fn new(variant: Arc<Variant>) -> Self {
        Self {
            variant,
            is_used: true,
            is_measured: false,
            owners: Vec::new(),
            free: BTreeSet::new(),
            stale: None,
            capacity: 0,
            state: ClBuffer::zeroed(0),
            device_owners: ClBuffer::zeroed(0),
            resized: None,
            growth: None,
            rest: 0,
            successor: None,
        }
    }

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

    /// The pages in use.
    pub fn taken(&self) -> usize {
        self.extent() - self.free.len()
    }

    pub fn has_room_for(&self, pages: usize) -> bool {
        self.taken() + pages <= self.capacity
    }

    /// Whether what is written now could still be lost with a growth that fails.
    pub fn is_growing(&self) -> bool {
        self.growth.is_some()
    }

    /// Call once in each step. After an error the pool is as it was before it grew, and its
    /// emissions must [go back](crate::emission::Emission::drop_unsaved) too.
    pub fn settle_growth(&mut self) -> Result<(), ClErrorKind> {
        self.rest = self.rest.saturating_sub(1);
        let outcome = self.growth.as_ref().and_then(Growth::outcome);
        let Some((growth, Err(error))) = self.growth.take_if(|_| outcome.is_some()).zip(outcome)
        else {
            return Ok(());
        };
        (self.state, self.capacity, self.resized) = (growth.old_state, growth.old_capacity, None);
        self.replace_device_owners();
        self.rest = STEPS_AFTER_REFUSAL;
        Err(error)
    }

    fn replace_device_owners(&mut self) {
        self.device_owners = ClBuffer::zeroed(self.capacity);
        self.stale = Some(0..self.extent());
    }

    /// Makes sure that `count` more pages can be taken.
    pub fn reserve(&mut self, context: &ClContext, count: u64) -> bool {
        let needed = self.extent() as u64 + count.saturating_sub(self.free.len() as u64);
        needed <= self.capacity as u64
            || needed <= MAX_PAGES as u64 && self.rest == 0 && self.resize(context, needed as usize)
    }

    fn resize(&mut self, context: &ClContext, pages: usize) -> bool {
        // An eighth to spare bounds the copying as a pool fills, and keeps a particle under 32
        // bytes.
        let roomy = (pages + pages / 8).clamp(MIN_PAGES, MAX_PAGES);
        let page_floats = self.page_floats();
        let with_room = |pages| Some((pages, Some(context.buffer(pages * page_floats).ok()?)));
        let resized = [roomy, pages].into_iter().find_map(with_room);
        resized.map(|resized| (self.capacity, self.resized) = resized).is_some()
    }

    fn page_floats(&self) -> usize {
        self.variant.features.arrays() * PAGE as usize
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
        self.capacity > MIN_PAGES.max(4 * self.taken())
    }

    /// Moves the pages of `lists` here from `source`, and renumbers them. What the source lacks
    /// starts as in a newborn of `part`. Returns false, with nothing changed, if there is no room.
    pub fn adopt(
        &mut self,
        source: &mut Self,
        mut lists: Vec<&mut VecDeque<u32>>,
        part: Option<&Part>,
        (kernels, context, queue): (&PageKernels, &ClContext, &mut ClQueue),
    ) -> Result<bool, ClErrorKind> {
        if !self.reserve(context, lists.iter().map(|list| list.len() as u64).sum()) {
            return Ok(false);
        }
        self.flush(queue)?;
        let mut moves = Vec::new();
        for page in lists.iter_mut().flat_map(|list| list.iter_mut()) {
            let [slot, first_serial] = source.owners[*page as usize];
            source.release(*page);
            moves.push([std::mem::replace(page, self.take(slot, first_serial)), *page]);
        }
        let origins = origins(&source.variant, &self.variant, part);
        let size = over_pages(queue, &kernels.relocate, moves.len());
        let args = KernelArgs::new()
            .with("source", &source.state)
            .with("source_arrays", source.variant.features.arrays() as u32)
            .with("target", &self.state)
            .with("target_arrays", origins.len() as u32)
            .with("moves", &ClBuffer::from_vec(moves))
            .with("origins", &ClBuffer::from_vec(origins));
        queue.launch(&kernels.relocate, &size, &args)?;
        Ok(true)
    }

    /// Brings the device's copies up to date.
    pub fn flush(&mut self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        let extent = self.extent();
        if let Some(resized) = self.resized.take() {
            let old = std::mem::replace(&mut self.state, resized);
            self.replace_device_owners();
            let old_capacity = old.len() / self.page_floats();
            let growth = self.growth.get_or_insert_with(|| Growth::from(old.clone(), old_capacity));
            growth.enqueue(queue, [&old, &self.state], &self.device_owners);
        }
        // An earlier step's upload may have failed with the growth.
        if self.is_growing() {
            self.stale = Some(0..extent);
        }
        if let Some(Range { start, end }) = self.stale.take().filter(|stale| stale.start < extent) {
            queue.write(&self.device_owners, start, &self.owners[start..end.min(extent)])?;
        }
        Ok(())
    }
}

/// The `origins` of `move_pages`.
fn origins(source: &Variant, target: &Variant, part: Option<&Part>) -> Vec<[u32; 2]> {
    let mut origins = Vec::new();
    for column in &target.features.columns {
        let old = &source.features.columns;
        let found = old.iter().position(|old| old == column);
        let at = found.map(|index| old[..index].iter().map(|old| old.words).sum::<usize>());
        let fresh = |word: usize| match (&*column.name, part.map(|part| &part.effect)) {
            ("size" | "color", _) => 1.0,
            ("rotation", _) | (_, None) => 0.0,
            ("lifetime", Some(effect)) => *effect.lifetime.end(),
            // A trail has no value, and its points are not drawn while they are NaN.
            (name, Some(effect)) => {
                effect.attributes.get(name).map_or(f32::NAN, |it| it.words()[word])
            }
        };
        let origin = |word| [at.map_or(NOWHERE, |at| (at + word) as u32), fresh(word).to_bits()];
        origins.extend((0..column.words).map(origin));
    }
    origins
}
