//! The runtime's queues, and the frames that are in flight on them.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock, Weak},
};

use bevy_opencl_runtime::{
    BatchReport, Context, Device, Error, Profiling, ProgramCache, Queue, Worker,
};
use crossbeam_channel::Receiver;

use super::{ClSideQueue, recorded::Recorded, side};
use crate::{ClCommand, program::SideBuilds};

#[derive(Default)]
pub(crate) struct Links {
    default: Option<DefaultLink>,
    sides: Vec<SideLink>,
    /// Each frame's channel has room for exactly its batches' reports.
    in_flight: VecDeque<Receiver<BatchReport>>,
    /// Contexts that no queue is on any more, whose buffers go to the default device.
    vacated: Vec<Context>,
    /// Those that have been told so. They can still be lost until they are empty.
    emptying: Vec<Context>,
    /// Closing a queue or a device waits for it, which the game must not.
    closing: Vec<Worker>,
}

struct DefaultLink {
    queue: Queue,
    profiling: Profiling,
    cache: Option<ProgramCache>,
}

struct SideLink {
    handle: Weak<Device>,
    device: Device,
    queue: Queue,
    /// Shared by the side queues of one device.
    context: Arc<OnceLock<Result<Context, Error>>>,
    builds: SideBuilds,
}

impl SideLink {
    fn serves(&self, side: &ClSideQueue) -> bool {
        self.handle.as_ptr() == Arc::as_ptr(&side.0)
    }
}

impl Links {
    /// Makes `queue` the default. Side queues open with the same settings.
    pub fn attach(&mut self, queue: Queue, profiling: Profiling, cache: Option<ProgramCache>) {
        if let Some(old) = self.default.replace(DefaultLink { queue, profiling, cache }) {
            self.vacate(old.queue);
        }
    }

    /// Commands do nothing from now on, as if there had never been a device.
    pub fn detach(&mut self) {
        self.default.take().into_iter().for_each(|old| self.close(old.queue));
    }

    /// Whether there is a device. Commands are kept while a lost one is replaced.
    pub fn are_open(&self) -> bool {
        self.default.is_some()
    }

    pub fn are_working(&self) -> bool {
        let mut all = self.contexts().chain(&self.vacated).chain(&self.emptying);
        self.are_open() && !all.any(Context::is_lost)
    }

    pub fn default_context(&self) -> Option<&Context> {
        self.default.as_ref()?.queue.context()
    }

    /// The context that `side`, or else the default queue, has or will have, if that is open.
    pub(super) fn context_for(&self, side: Option<&ClSideQueue>) -> Option<&Context> {
        self.contexts().find(|context| side.is_none_or(|side| context.device() == side.device()))
    }

    fn contexts(&self) -> impl Iterator<Item = &Context> {
        let sides = self.sides.iter().filter_map(|side| side.queue.context());
        self.default_context().into_iter().chain(sides)
    }

    /// Lets go of a lost device that is not the default, and returns its context. Its side queues
    /// open again when used.
    pub fn close_lost_other(&mut self) -> Option<Context> {
        for old in [&mut self.vacated, &mut self.emptying] {
            if let Some(lost) = old.extract_if(.., |context| context.is_lost()).next() {
                return Some(lost);
            }
        }
        let sides = self.sides.iter().filter_map(|side| side.queue.context());
        let lost = sides.into_iter().find(|context| context.is_lost())?.clone();
        let closed: Vec<_> =
            self.sides.extract_if(.., |side| side.queue.context() == Some(&lost)).collect();
        self.close(closed);
        Some(lost)
    }

    pub fn close_unused(&mut self) {
        self.closing.retain(|worker| !worker.is_finished());
        let is_empty = |old: &Context| old.memory_in_use() == 0 && !old.is_lost();
        while let Some(index) = self.emptying.iter().position(is_empty) {
            let empty = self.emptying.swap_remove(index);
            self.close(empty);
        }
        // One that is still opening has no context to vacate yet, and a lost one is yet to be reset.
        let is_unused = |side: &SideLink| {
            side.handle.strong_count() == 0
                && side.context.get().is_some_and(|open| !open.as_ref().is_ok_and(Context::is_lost))
        };
        while let Some(index) = self.sides.iter().position(is_unused) {
            let unused = self.sides.remove(index);
            self.vacate(unused.queue);
        }
    }

    fn vacate(&mut self, queue: Queue) {
        let is_vacant =
            |old: &&Context| !old.is_lost() && !self.contexts().any(|open| open == *old);
        self.vacated.extend(queue.context().filter(is_vacant).cloned());
        self.close(queue);
    }

    /// Drops `object` on a thread of its own, or here if none starts.
    pub fn close(&mut self, object: impl Send + 'static) {
        self.closing.extend(Worker::spawn("OpenCL close", move || drop(object)));
    }

    pub fn unfinished(&self) -> usize {
        self.in_flight.iter().filter(|reports| !reports.is_full()).count()
    }

    pub(super) fn submit(&mut self, frame: u64, recorded: Recorded) -> Result<(), Error> {
        let mut batches = side::deal(recorded);
        if !self.vacated.is_empty() {
            batches.insert(0, (None, self.vacated.iter().map(ClCommand::take_over).collect()));
            self.emptying.append(&mut self.vacated);
        }
        let mut opened = Ok(());
        batches.retain(|(side, _)| {
            let open = side.as_ref().map_or(Ok(()), |side| self.open(side));
            open.map_err(|error| opened = Err(error)).is_ok()
        });
        if let Some(default) = self.default.as_ref().filter(|_| !batches.is_empty()) {
            let (reporter, reports) = crossbeam_channel::bounded(batches.len());
            for (side, commands) in batches {
                let queue = side.and_then(|side| self.queue_of(&side)).unwrap_or(&default.queue);
                queue.submit_to(reporter.clone(), frame, commands);
            }
            self.in_flight.push_back(reports);
        }
        opened
    }

    fn queue_of(&self, side: &ClSideQueue) -> Option<&Queue> {
        self.sides.iter().find(|link| link.serves(side)).map(|link| &link.queue)
    }

    /// The queue of `side`, which starts to open, or else the default one.
    pub(super) fn queue_for(&mut self, side: Option<&ClSideQueue>) -> Option<&Queue> {
        match side {
            Some(side) => self.builds_of(side).map(|(queue, _)| queue),
            None => self.default.as_ref().map(|default| &default.queue),
        }
    }

    /// A side queue, which starts to open, and its builds. A failure shows at its first command.
    pub(super) fn builds_of(&mut self, side: &ClSideQueue) -> Option<(&Queue, &mut SideBuilds)> {
        self.open(side).ok()?;
        let link = self.sides.iter_mut().find(|link| link.serves(side))?;
        Some((&link.queue, &mut link.builds))
    }

    pub(super) fn side_builds(&mut self) -> impl Iterator<Item = &mut SideBuilds> {
        self.sides.iter_mut().map(|link| &mut link.builds)
    }

    fn open(&mut self, side: &ClSideQueue) -> Result<(), Error> {
        let Some(default) = self.default.as_ref().filter(|_| self.queue_of(side).is_none()) else {
            return Ok(());
        };
        // Queues on one device share a context, so that buffers need not move between them.
        let device = side.device().clone();
        let has_failed = |link: &SideLink| matches!(link.context.get(), Some(Err(_)));
        let sibling = self.sides.iter().find(|link| link.device == device && !has_failed(link));
        let context = match self.default_context().filter(|context| *context.device() == device) {
            Some(context) => Arc::new(OnceLock::from(Ok(context.clone()))),
            None => sibling.map(|link| link.context.clone()).unwrap_or_default(),
        };
        let (shared, wanted, cache) = (context.clone(), device.clone(), default.cache.clone());
        let open = move || shared.get_or_init(|| Context::with_cache(wanted, cache)).clone();
        let queue = Queue::opening(open, default.profiling)?;
        let builds = SideBuilds::default();
        self.sides.push(SideLink {
            handle: Arc::downgrade(&side.0),
            device,
            queue,
            context,
            builds,
        });
        Ok(())
    }

    /// The oldest frame, if it has finished on every queue.
    pub(super) fn receive(&mut self, wait: bool) -> Option<BatchReport> {
        let reports = self.in_flight.pop_front_if(|reports| wait || reports.is_full())?;
        let mut reports: Vec<_> = reports.iter().take(reports.capacity()?).collect();
        reports.sort_by_key(|report| report.submitted);
        reports.into_iter().reduce(|mut frame, part| {
            frame.merge(part);
            frame
        })
    }
}
