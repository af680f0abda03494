//! What a queue keeps between batches for the commands that are worked out on its thread.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Instant,
};

use bytemuck::Pod;

use crate::{
    Buffer, BufferId, BuildOptions, Context, Error, Kernel, Program, Result, Sampler,
    UntypedBuffer, context::Resident, driver::Owned, memory::PinnedPool, program::Recipe,
};

/// What a [planned command](crate::Command::planned) has to work with.
pub struct Planner {
    context: Context,
    /// By the address and length of the source.
    programs: HashMap<(usize, usize, BuildOptions), Result<Program>>,
    /// This device's builds of other devices' programs, by the address of the recipe.
    rebuilt: HashMap<usize, (Weak<Recipe>, Result<Program>)>,
    samplers: HashMap<Sampler, Resident<Owned>>,
    /// With the time of their last use. The first `lent` belong to the current plan.
    scratch: Vec<(Instant, UntypedBuffer)>,
    lent: usize,
}

impl Planner {
    pub(super) fn new(context: Context) -> Self {
        let (programs, rebuilt, samplers) = Default::default();
        Self { context, programs, rebuilt, samplers, scratch: Vec::new(), lent: 0 }
    }

    /// The queue's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A program that is built the first time that this queue asks for it.
    pub fn program(&mut self, source: &'static str, options: BuildOptions) -> Result<Program> {
        let entry = self.programs.entry((source.as_ptr().addr(), source.len(), options));
        let build = |(_, _, options): &_| Program::build_with(&self.context, source, options);
        entry.or_insert_with_key(build).clone()
    }

    /// A buffer of at least `len` elements, with leftovers in it, for this command alone. The queue
    /// keeps it for later ones until it has gone unused for two seconds.
    pub fn scratch<T: Pod>(&mut self, len: usize) -> Buffer<T> {
        let fits = |(index, (_, buffer)): (usize, &(Instant, UntypedBuffer))| {
            let is_in_range = (len..=len.saturating_mul(4)).contains(&buffer.len());
            Some((index, buffer.typed().filter(|_| is_in_range)?))
        };
        let found = self.scratch.iter().enumerate().skip(self.lent).find_map(fits);
        let (index, buffer) = found.unwrap_or_else(|| {
            // What a growing job has outgrown is of no further use to it.
            let outgrown = |buffer: &UntypedBuffer| (len / 2..len).contains(&buffer.len());
            self.scratch.extract_if(self.lent.., |(_, buffer)| outgrown(buffer)).for_each(drop);
            let most = self.context.device().max_buffer_size() as usize / size_of::<T>().max(1);
            let buffer = Buffer::zeroed(len.saturating_add(len / 8).min(most).max(len));
            self.scratch.push((Instant::now(), buffer.untyped().clone()));
            (self.scratch.len() - 1, buffer)
        });
        self.scratch[index].0 = Instant::now();
        self.scratch.swap(index, self.lent);
        self.lent += 1;
        buffer
    }

    pub(super) fn has_lent(&self, id: BufferId) -> bool {
        self.scratch[..self.lent].iter().any(|(_, buffer)| buffer.id() == id)
    }

    pub(super) fn begin_plan(&mut self) {
        self.lent = 0;
    }

    /// Replaces another device's kernel with this one's.
    pub(super) fn localize(&mut self, kernel: &mut Kernel) -> Result<()> {
        if *kernel.context() == self.context {
            return Ok(());
        }
        let recipe = kernel.recipe().ok_or(Error::Immovable("the kernel"))?;
        let entry = self.rebuilt.entry(Arc::as_ptr(recipe).addr());
        let (_, program) =
            entry.or_insert_with(|| (Arc::downgrade(recipe), recipe.build(&self.context)));
        *kernel = program.as_ref().map_err(Clone::clone)?.kernel(kernel.name())?;
        Ok(())
    }

    pub(super) fn sampler(&mut self, sampler: Sampler) -> Result<&Owned> {
        if !self.samplers.contains_key(&sampler) {
            self.samplers.insert(sampler, self.context.adopt(sampler.create(&self.context)?, 0));
        }
        Ok(&self.samplers[&sampler])
    }

    pub(super) fn trim(&mut self) {
        self.rebuilt.retain(|_, (recipe, _)| recipe.strong_count() > 0);
        self.scratch.retain(|(used, _)| used.elapsed() < PinnedPool::IDLE_LIFE);
    }
}
