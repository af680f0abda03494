//! What a queue keeps between batches for the commands that are worked out on its thread.

use std::{collections::HashMap, time::Instant};

use bytemuck::Pod;

use super::shelf::Shelf;
use crate::{
    Buffer, BufferId, BuildOptions, Command, Context, Error, Kernel, Program, Result, Sampler,
    UntypedBuffer,
    command::{Action, Planned},
    context::Resident,
    driver::Owned,
    memory::PinnedPool,
    threads::isolate,
};

/// What a [planned command](crate::Command::planned) has to work with.
pub struct Planner {
    context: Context,
    shelf: Shelf,
    samplers: HashMap<Sampler, Resident<Owned>>,
    /// With the time of their last use. The first `lent` belong to the current plan.
    scratch: Vec<(Instant, UntypedBuffer)>,
    lent: usize,
}

impl Planner {
    pub(super) fn new(context: Context, shelf: Shelf) -> Self {
        Self { context, shelf, samplers: HashMap::new(), scratch: Vec::new(), lent: 0 }
    }

    /// The queue's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A program that is built the first time that this queue, or a
    /// [warm-up](crate::Queue::warm_up) of it, asks for it.
    pub fn program(&mut self, source: &'static str, options: BuildOptions) -> Result<Program> {
        self.shelf.program(&self.context, source, options)
    }

    /// A buffer of at least `len` elements, with leftovers in it, for this command alone. The queue
    /// keeps it for later ones until it has gone unused for two seconds.
    pub fn scratch<T: Pod>(&mut self, len: usize) -> Buffer<T> {
        let fits = |(index, (_, buffer)): (usize, &(Instant, UntypedBuffer))| {
            Some((index, buffer.typed().filter(|buffer| buffer.suits(len))?))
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

    pub(super) fn plan(&mut self, action: &mut Action) -> Result<()> {
        self.lent = 0;
        self.expand(action)
    }

    /// Leaves only launches of this device's kernels, and plans that have their steps.
    fn expand(&mut self, action: &mut Action) -> Result<()> {
        match action {
            Action::Launch { kernel, .. } => self.localize(kernel),
            Action::Planned(planned) => {
                if let Some(plan) = planned.plan.take() {
                    let first_new = BufferId::next();
                    planned.steps = isolate(|| plan(self)).flatten()?;
                    self.check_declared(planned, first_new)?;
                }
                planned.steps.iter_mut().try_for_each(|step| self.expand(&mut step.action))
            }
            _ => Ok(()),
        }
    }

    /// Queues are ordered by what a command declares, so its steps must keep to that.
    fn check_declared(&self, planned: &Planned, first_new: BufferId) -> Result<()> {
        planned.steps.iter().flat_map(Command::uses).try_for_each(|(buffer, access)| {
            let id = buffer.id();
            let is_declared =
                planned.uses.iter().any(|(known, most)| known.id() == id && access <= *most);
            Error::require(
                is_declared || id > first_new || self.has_lent(id),
                format_args!("`{}` has not declared {access:?} access to {buffer:?}", planned.name),
            )
        })
    }

    fn has_lent(&self, id: BufferId) -> bool {
        self.scratch[..self.lent].iter().any(|(_, buffer)| buffer.id() == id)
    }

    /// This device's build of any device's program.
    pub(super) fn local_build(&self, program: Program) -> Result<Program> {
        if *program.context() == self.context {
            return Ok(program);
        }
        self.shelf.rebuilt(&self.context, program.recipe())
    }

    /// Replaces another device's kernel with this one's.
    fn localize(&self, kernel: &mut Kernel) -> Result<()> {
        if *kernel.context() != self.context {
            let recipe = kernel.recipe().ok_or(Error::Immovable("the kernel"))?;
            *kernel = self.shelf.rebuilt(&self.context, recipe)?.kernel(kernel.name())?;
        }
        Ok(())
    }

    pub(super) fn sampler(&mut self, sampler: Sampler) -> Result<&Owned> {
        if !self.samplers.contains_key(&sampler) {
            self.samplers.insert(sampler, self.context.adopt(sampler.create(&self.context)?, 0));
        }
        Ok(&self.samplers[&sampler])
    }

    pub(super) fn trim(&mut self) {
        self.shelf.trim();
        self.scratch.retain(|(used, _)| used.elapsed() < PinnedPool::IDLE_LIFE);
    }
}
