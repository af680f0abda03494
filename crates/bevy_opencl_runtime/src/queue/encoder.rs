//! Turns a batch's commands into driver calls.

use std::{ffi::c_void, sync::Arc, time::Instant};

use foldhash::{HashMap, HashMapExt};

use super::{bundler::Bundle, submission::Submitter, timing::Timeline};
use crate::{
    Activity, Args, BufferId, Command, Error, Kernel, NdRange, RawHandles, Result, UntypedBuffer,
    args::ArgValue,
    command::{Action, Planned, Read},
    driver::Owned,
    memory::{self, Allocation, Extent, Handover, Initializer, Region, transfer},
    threads::isolate,
};

/// The longest pattern that the driver repeats.
const MAX_PATTERN: usize = 128;

/// What must outlive the batch on the device.
pub(super) type Held = Vec<Box<dyn Send>>;

pub(super) struct Encoder<'a> {
    submitter: &'a mut Submitter,
    timeline: Timeline,
    /// This device's memory for each buffer. One that is only a transfer's source, and is on another
    /// device, has none.
    memory: HashMap<BufferId, Result<Allocation, Box<Error>>>,
    /// The memory of those sources, as it was found. Another queue may bring them here meanwhile.
    elsewhere: HashMap<BufferId, Allocation>,
    /// Imported buffers that OpenCL holds until the batch ends.
    acquired: Vec<Allocation>,
    held: Held,
    /// The planned command whose steps are being encoded.
    plan: Option<Arc<str>>,
}

impl<'a> Encoder<'a> {
    pub fn new(submitter: &'a mut Submitter, timeline: Timeline, commands: usize) -> Self {
        let (memory, (elsewhere, acquired, held)) =
            (HashMap::with_capacity(commands), Default::default());
        Self { submitter, timeline, memory, elsewhere, acquired, held, plan: None }
    }

    /// Brings an action's buffers to the device.
    pub fn prepare(&mut self, action: &Action) {
        let is_transfer = match action {
            Action::Order(..) | Action::Evacuate { .. } => return,
            Action::Planned(planned) => {
                return planned.steps.iter().for_each(|step| self.prepare(&step.action));
            }
            _ => matches!(action, Action::Read(_) | Action::Copy(_)),
        };
        for (index, buffer) in action.buffers() {
            if !self.memory.contains_key(&buffer.id()) {
                let source = (is_transfer && index == 0).then_some(buffer);
                match source.and_then(|source| source.only_elsewhere(&self.submitter.context)) {
                    Some(memory) => _ = self.elsewhere.insert(buffer.id(), memory),
                    None => {
                        let memory = self.bring(buffer).map_err(Box::new);
                        self.memory.insert(buffer.id(), memory);
                    }
                }
            }
            if matches!(self.memory.get(&buffer.id()), Some(Ok(_))) {
                buffer.note_use(&self.submitter.context, || action.access(index));
            }
        }
    }

    fn bring(&mut self, buffer: &UntypedBuffer) -> Result<Allocation> {
        let memory = buffer.bring_to(&self.submitter.context.clone(), self)?;
        if buffer.is_imported() {
            self.acquire(&memory)?;
        }
        Ok(memory)
    }

    fn acquire(&mut self, memory: &Allocation) -> Result<()> {
        if self.acquired.iter().all(|held| held.handle().raw() != memory.handle().raw()) {
            let Submitter { context, queue, .. } = &*self.submitter;
            // SAFETY: Both callers pass an imported buffer of this context.
            unsafe { Handover::Acquire.enqueue(context, queue, memory.handle().raw())? };
            self.acquired.push(memory.clone());
        }
        Ok(())
    }

    pub fn failed_to_allocate(&self, buffer: &UntypedBuffer) -> bool {
        matches!(self.memory.get(&buffer.id()), Some(Err(_)))
    }

    /// Hands imported buffers back. Returns also what failed in that.
    pub fn finish(self) -> (Timeline, Held, Vec<Error>) {
        let Self { submitter, timeline, memory, acquired, mut held, .. } = self;
        // SAFETY: The buffer was acquired on this queue.
        let release = |memory: &Allocation| unsafe {
            Handover::Release.enqueue(&submitter.context, &submitter.queue, memory.handle().raw())
        };
        let errors = acquired.iter().filter_map(|memory| release(memory).err()).collect();
        held.push(Box::new((memory, acquired)));
        (timeline, held, errors)
    }

    /// The buffer's memory: on this device, unless it is only a transfer's source.
    fn memory_of(&self, buffer: &UntypedBuffer) -> Result<Allocation> {
        match self.memory.get(&buffer.id()) {
            Some(memory) => memory.clone().map_err(|error| *error),
            None => self.elsewhere.get(&buffer.id()).cloned().ok_or_else(|| {
                Error::Invalid(format!("{buffer:?} was not brought to the device for its command"))
            }),
        }
    }

    /// Enqueues one command. `next` is what the following one is timed as, if that is a kernel.
    pub fn encode(&mut self, action: &mut Action, next: Option<&Arc<str>>) -> Result<()> {
        match action {
            Action::Launch { kernel, range, args } => {
                let name = self.plan.as_ref().unwrap_or(kernel.shared_name()).clone();
                self.launch((kernel, *range, args), (name, 1), next)
            }
            Action::Write { target, data } => {
                let memory = self.memory_of(&target.buffer)?;
                // SAFETY: The batch keeps the data alive until it has finished.
                self.transfer(Activity::Upload, &target.extent, |queue| unsafe {
                    transfer::write(queue, (memory.handle(), &target.extent), data.bytes(), false)
                })
            }
            Action::Fill { target, pattern } => {
                self.fill(self.memory_of(&target.buffer)?.handle(), &target.extent, pattern)
            }
            Action::Copy(regions) => self.copy(&regions[0], &regions[1]),
            Action::Read(read) => self.read(read),
            Action::Map { target, visit } => self.map(target, visit),
            Action::Swap([first, second]) => {
                let memory = [self.memory_of(second)?, self.memory_of(first)?];
                self.memory.extend([first.id(), second.id()].into_iter().zip(memory.map(Ok)));
                first.swap_memory(second);
                Ok(())
            }
            Action::Notify { buffer, .. } => self.memory_of(buffer).map(drop),
            Action::Order(..) => Ok(()),
            Action::Evacuate { buffers, old } => {
                let context = self.submitter.context.clone();
                let to_move = buffers.iter().filter(|_| *old != context);
                // One that fails stays where it is, and the rest still move.
                let moved: Vec<_> =
                    to_move.map(|buffer| buffer.evacuate(old, &context, self)).collect();
                moved.into_iter().collect()
            }
            Action::Raw { buffers, call } => {
                let memory =
                    buffers.iter().map(|buffer| Ok(self.memory_of(buffer)?.handle().raw()));
                let (context, queue) = (self.submitter.context.raw(), self.submitter.queue.raw());
                let handles = RawHandles { context, queue, memory: memory.collect::<Result<_>>()? };
                isolate(|| call(handles)).flatten()
            }
            Action::Planned(planned) => {
                let outer = self.plan.replace(planned.name.clone());
                let outcome = self.encode_steps(planned, next);
                self.plan = outer;
                outcome
            }
        }
    }

    fn encode_steps(&mut self, planned: &mut Planned, next: Option<&Arc<str>>) -> Result<()> {
        // All or nothing, as far as memory goes.
        for buffer in planned.steps.iter().flat_map(|step| step.buffers()) {
            if let Some(Err(error)) = self.memory.get(&buffer.id()) {
                return Err(Error::clone(error));
            }
        }
        let mut steps = &mut planned.steps[..];
        while let Some((step, later)) = steps.split_first_mut() {
            let goes_on = later.iter().any(|later| later.action.kernel_name().is_some());
            self.encode(&mut step.action, if goes_on { Some(&planned.name) } else { next })?;
            steps = later;
        }
        Ok(())
    }

    /// Enqueues like launches as one, or else nothing.
    pub fn encode_bundle(&mut self, run: &[Command], next: Option<&Arc<str>>) -> bool {
        self.submitter.bundler.bundle(run).is_some_and(|Bundle { name, launch, count }| {
            self.launch((&launch.0, launch.1, &launch.2), (name, count), next).is_ok()
        })
    }

    /// It is timed as `count` launches of `name`.
    fn launch(
        &mut self,
        (kernel, range, args): (&Kernel, NdRange, &Args),
        (name, count): (Arc<str>, u32),
        next: Option<&Arc<str>>,
    ) -> Result<()> {
        let (run_continues, activity) = (next == Some(&name), Activity::Kernel(name));
        let timed = self.timeline.wants_event(&activity, run_continues);
        let (queue, queued) = (self.submitter.queue.raw(), timed.then(Instant::now));
        // SAFETY: Planning made the kernel this queue's context's, as the objects are, and the
        // batch keeps them alive until it has finished.
        let event =
            unsafe { kernel.enqueue(queue, range, args, |value| self.object_for(value), timed)? };
        self.timeline.record_several(count, activity, 0, event.zip(queued));
        Ok(())
    }

    /// The driver's object for an argument that is a buffer, a slice or a sampler.
    fn object_for(&mut self, value: &ArgValue) -> Result<*mut c_void> {
        match value {
            ArgValue::Buffer(buffer) => match self.memory.get(&buffer.id()) {
                Some(Ok(memory)) => Ok(memory.handle().raw()),
                _ => Ok(self.memory_of(buffer)?.handle().raw()),
            },
            // Drivers refuse an empty sub-buffer, and take null for a pointer.
            ArgValue::SubBuffer(region) if region.size() > 0 => {
                let parent = self.memory_of(&region.buffer)?;
                let part = memory::create_sub_buffer(parent.handle(), &region.extent.bytes)?;
                let raw = part.raw();
                self.held.push(Box::new(self.submitter.context.adopt(part, 0)));
                Ok(raw)
            }
            ArgValue::Sampler(sampler) => Ok(self.submitter.planner.sampler(*sampler)?.raw()),
            _ => Ok(std::ptr::null_mut()),
        }
    }

    fn copy(&mut self, source: &Region, target: &Region) -> Result<()> {
        let (from, to) = (self.memory_of(&source.buffer)?, self.memory_of(&target.buffer)?);
        if from.context() != to.context() {
            return from
                .relay(&source.extent, &target.extent, |part, data| self.upload(&to, part, data));
        }
        let (from, to) = ((from.handle(), &source.extent), (to.handle(), &target.extent));
        if source.overlaps(target) {
            return self.through_temporary(to, Activity::Copy, |encoder, temporary| {
                encoder.copy_here(Activity::Copy, from, temporary)
            });
        }
        self.copy_here(Activity::Copy, from, to)
    }

    fn copy_here(
        &mut self,
        activity: Activity,
        from: (&Owned, &Extent),
        to: (&Owned, &Extent),
    ) -> Result<()> {
        let extent = if to.1.pixels.is_some() { to.1 } else { from.1 };
        self.transfer(activity, extent, |queue| transfer::copy(queue, from, to))
    }

    /// Has `write` fill a new buffer, and copies that to `target`, which is not empty.
    fn through_temporary(
        &mut self,
        target: (&Owned, &Extent),
        activity: Activity,
        write: impl FnOnce(&mut Self, (&Owned, &Extent)) -> Result<()>,
    ) -> Result<()> {
        let (context, size) = (&self.submitter.context, target.1.bytes.len());
        let buffer = memory::create_buffer(context, cl3::memory::CL_MEM_READ_WRITE, size)?;
        let (buffer, all) = (context.adopt(buffer, size as u64), Extent::from(0..size));
        let copied = write(self, (&buffer, &all))
            .and_then(|()| self.copy_here(activity, (&buffer, &all), target));
        self.held.push(Box::new(buffer));
        copied
    }

    fn read(&mut self, Read { source, count, data, .. }: &mut Read) -> Result<()> {
        if let Some(count) = count {
            let (memory, mut len) = (self.memory_of(&count.buffer)?, 0_u32);
            // SAFETY: The extent is one word, and the read blocks.
            self.transfer(Activity::Download, &count.extent, |queue| unsafe {
                transfer::read(queue, (memory.handle(), &count.extent), (&raw mut len).cast(), true)
            })?;
            let size = (len as usize).saturating_mul(source.buffer.element_size());
            source.extent.bytes.end = source.extent.bytes.start + size.min(source.size());
        }
        let from = self.memory_of(&source.buffer)?;
        let Submitter { context, pinned, .. } = &*self.submitter;
        let data = data.insert(pinned.reserve(context, source)?);
        if from.context() != context {
            self.timeline.record(Activity::Download, source.size(), None);
            return from.download(&source.extent, data.bytes_mut());
        }
        // SAFETY: `data` has room for the region, and is untouched until the batch ends.
        self.transfer(Activity::Download, &source.extent, |queue| unsafe {
            transfer::read(queue, (from.handle(), &source.extent), data.address(), false)
        })
    }

    fn map(
        &mut self,
        target: &Region,
        mut visit: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (memory, queue) = (self.memory_of(&target.buffer)?, &self.submitter.queue);
        if target.size() == 0 {
            return isolate(|| visit(&mut [])).flatten();
        }
        let address = transfer::map(queue, (memory.handle(), &target.extent))?;
        // SAFETY: The mapping is that long. Earlier work on the buffer has finished, on every
        // queue, and later work waits for this batch.
        unsafe {
            let visited =
                isolate(|| visit(std::slice::from_raw_parts_mut(address.cast(), target.size())));
            transfer::unmap(queue, memory.handle(), address)?;
            visited.flatten()
        }
    }

    fn fill(&mut self, memory: &Owned, extent: &Extent, pattern: &[u8]) -> Result<()> {
        let (first, size) = (extent.bytes.start, extent.bytes.len());
        if size == 0 {
            return Ok(());
        }
        if extent.pixels.is_some() {
            // The driver's own image fill takes a colour, and not a pixel's bytes.
            return self.through_temporary(
                (memory, extent),
                Activity::Clear,
                |encoder, (packed, all)| encoder.fill(packed, all, pattern),
            );
        }
        // Some drivers fill a pattern at a time, so zeros take the widest that the range allows.
        let zeros = &[0; 16][..1 << (first | size | 16).trailing_zeros()];
        let pattern = if pattern.iter().all(|byte| *byte == 0) { zeros } else { pattern };
        if pattern.len().is_power_of_two() && pattern.len() <= MAX_PATTERN {
            return self.transfer(Activity::Clear, extent, |queue| {
                transfer::fill(queue, (memory, extent), pattern)
            });
        }
        // Any other is written once, and then doubled.
        let span = |start, len| Extent::from(first + start..first + start + len);
        let mut done = pattern.len();
        // SAFETY: Only a command's own pattern gets here, and the batch keeps that alive.
        self.transfer(Activity::Clear, &span(0, done), |queue| unsafe {
            transfer::write(queue, (memory, &span(0, done)), pattern, false)
        })?;
        while done < size {
            let more = done.min(size - done);
            let (from, to) = (span(0, more), span(done, more));
            self.transfer(Activity::Clear, &to, |queue| {
                transfer::copy(queue, (memory, &from), (memory, &to))
            })?;
            done += more;
        }
        Ok(())
    }

    /// Runs `enqueue`, which returns its event, unless there is nothing to move.
    fn transfer(
        &mut self,
        activity: Activity,
        extent: &Extent,
        enqueue: impl FnOnce(&Owned) -> Result<Owned>,
    ) -> Result<()> {
        if !extent.bytes.is_empty() {
            let queued = Instant::now();
            let Submitter { context, queue, .. } = &*self.submitter;
            let event = if extent.pixels.is_some() && context.is_on_parent() {
                transfer::finish(queue)?;
                let event = enqueue(context.service_queue())?;
                // The batch's own end does not cover this, and it may use host memory.
                let wait = |_: &Error| _ = cl3::event::wait_for_events(&[event.raw()]);
                transfer::finish(context.service_queue()).inspect_err(wait)?;
                None
            } else {
                Some((enqueue(queue)?, queued))
            };
            match (&self.plan, activity) {
                (Some(name), Activity::Clear | Activity::Copy) => {
                    self.timeline.record(Activity::Kernel(name.clone()), 0, event)
                }
                (_, activity) => self.timeline.record(activity, extent.bytes.len(), event),
            }
        }
        Ok(())
    }
}

impl Initializer for Encoder<'_> {
    fn clear(&mut self, memory: &Allocation, extent: &Extent, imported: bool) -> Result<()> {
        if imported {
            self.acquire(memory)?;
        }
        self.fill(memory.handle(), extent, &[0])
    }

    fn upload(&mut self, memory: &Allocation, extent: &Extent, data: &[u8]) -> Result<()> {
        // SAFETY: The write blocks.
        self.transfer(Activity::Upload, extent, |queue| unsafe {
            let event = transfer::write(queue, (memory.handle(), extent), data, true)?;
            // A blocking write may return once the driver has its own copy of the data.
            super::completion::wait(&event).map(|()| event)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Buffer, Context, DeviceChoice, Profiling, queue::timing::Sampling};

    #[test]
    fn a_command_whose_buffer_was_not_prepared_fails_and_names_it() {
        let context = Context::new(DeviceChoice::Best.resolve(None).unwrap()).unwrap();
        let mut submitter =
            Submitter::new(context, Default::default(), Default::default(), Profiling::Off)
                .unwrap();
        let timeline = Sampling::new(Profiling::Off).timeline_for(&[], &[]);
        let mut clear = Command::clear(&Buffer::<u8>::zeroed(3));
        let outcome = Encoder::new(&mut submitter, timeline, 1).encode(&mut clear.action, None);
        assert!(outcome.unwrap_err().to_string().contains("Buffer<u8>[3]"));
    }
}
