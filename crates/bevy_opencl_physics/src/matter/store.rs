//! The device's buffers. `state.clh` says what they hold.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, KernelArgs, algorithms::GridCells,
    runtime::UntypedBuffer,
};

/// These match `state.clh`.
pub(super) const MOST_CONTACTS: usize = 12;
pub(super) const FEWEST_IN_BULK: u32 = 16;
pub(super) const BLOCK: usize = 32;

/// What moves with a particle when it is sorted.
#[derive(Clone)]
pub(super) struct Particles {
    pub positions: ClBuffer<UVec4>,
    /// The positions at the start of the last step.
    pub origins: ClBuffer<UVec4>,
    pub homes: ClBuffer<IVec4>,
    pub motions: ClBuffer<Vec4>,
    pub strains: ClBuffer<f32>,
}

impl Particles {
    fn new(context: &ClContext, len: usize) -> Result<Self, ClErrorKind> {
        Ok(Self {
            positions: context.buffer(len)?,
            origins: context.buffer(len)?,
            homes: context.buffer(len)?,
            motions: context.buffer(len)?,
            strains: context.buffer(len)?,
        })
    }

    pub fn all(&self) -> [&UntypedBuffer; 5] {
        let Self { positions, origins, homes, motions, strains } = self;
        [
            positions.untyped(),
            origins.untyped(),
            homes.untyped(),
            motions.untyped(),
            strains.untyped(),
        ]
    }

    /// The arguments of a kernel that looks at the first `count`.
    pub fn args(&self, count: u32) -> KernelArgs {
        KernelArgs::new()
            .with("count", count)
            .with("positions", &self.positions)
            .with("homes", &self.homes)
            .with("motions", &self.motions)
    }
}

/// Which kinds there is room for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Kinds {
    pub fluids: bool,
    pub grains: bool,
}

impl Kinds {
    /// How far neighbours are listed, in spacings, and the rows of four that a list may have.
    pub fn lists(self) -> (f32, usize) {
        if self.fluids { (2.0, 16) } else { (1.4, 8) }
    }

    fn holds(self, other: Self) -> bool {
        self.fluids >= other.fluids && self.grains >= other.grains
    }
}

#[derive(Clone)]
pub(super) struct Store {
    pub now: Particles,
    /// The target of a sort. Between sorts, its buffers are scratch.
    pub spare: Particles,
    /// The current ones, and scratch.
    pub contacts: [ClBuffer<UVec2>; 2],
    /// Scratch, once the lists are made.
    pub expected: ClBuffer<UVec4>,
    pub lists: ClBuffer<UVec4>,
    pub list_lengths: ClBuffer<u32>,
    pub cells: GridCells,
    /// Between steps, the keys and the order of the cells can list the particles by material.
    pub is_by_material: bool,
    kinds: Kinds,
}

impl Store {
    pub fn new(context: &ClContext, count: usize, kinds: Kinds) -> Result<Self, ClErrorKind> {
        let len = count.next_multiple_of(BLOCK);
        let contacts = || context.buffer(len * MOST_CONTACTS * usize::from(kinds.grains));
        Ok(Self {
            lists: context.buffer(len * kinds.lists().1)?,
            contacts: [contacts()?, contacts()?],
            now: Particles::new(context, len)?,
            spare: Particles::new(context, len)?,
            // Lists are made four places at a time.
            expected: context.buffer(len + 3)?,
            list_lengths: context.buffer(len)?,
            cells: GridCells::new(len)?,
            is_by_material: false,
            kinds,
        })
    }

    /// Makes `store` suit `count` particles, and keeps as many. On an error it stays as it was.
    pub fn fit(
        store: &mut Option<Self>,
        count: u32,
        kinds: Kinds,
        (context, queue): (&ClContext, &mut ClQueue),
    ) -> Result<(), ClErrorKind> {
        let count = count as usize;
        let holds = |it: &Self| it.kinds.holds(kinds) && it.now.homes.len() >= count;
        let is_snug = |it: &Self| it.now.homes.len() <= (4 * count).max(4096);
        if store.as_ref().is_some_and(|it| holds(it) && is_snug(it)) {
            return Ok(());
        }
        let roomy = Self::new(context, (count + count / 4).max(1024), kinds);
        let new = match roomy.or_else(|_| Self::new(context, count, kinds)) {
            Err(_) if store.as_ref().is_some_and(holds) => return Ok(()),
            new => new?,
        };
        if let Some(Self { now, contacts, list_lengths, .. }) = store {
            let copies = [
                ClCommand::copy_start(&now.positions, &new.now.positions)?,
                ClCommand::copy_start(&now.origins, &new.now.origins)?,
                ClCommand::copy_start(&now.homes, &new.now.homes)?,
                ClCommand::copy_start(&now.motions, &new.now.motions)?,
                ClCommand::copy_start(&now.strains, &new.now.strains)?,
                ClCommand::copy_start(&contacts[0], &new.contacts[0])?,
                ClCommand::copy_start(list_lengths, &new.list_lengths)?,
            ];
            copies.into_iter().try_for_each(|copy| queue.enqueue(copy))?;
        }
        *store = Some(new);
        Ok(())
    }
}
