//! A command queue behind two threads: one enqueues batches, the other waits for them to finish.

mod ahead;
mod bundler;
mod completion;
mod encoder;
mod order;
mod planner;
mod report;
mod shelf;
mod submission;
mod timing;

use std::{
    cell::Cell,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use bytemuck::Pod;
use crossbeam_channel::{Receiver, Sender};
use order::Turn;
pub(crate) use order::Users;
pub use planner::Planner;
pub use report::{BatchReport, Failure, Timing};
use shelf::Shelf;
use submission::Submitter;

use crate::{
    Area, Command, Context, Error, HostData, Result, Worker, command::check_fills,
    memory::PinnedPool,
};

/// Whether a [`Queue`] measures device time. Consecutive launches of a kernel are timed together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profiling {
    /// Time every batch. Of those that change kernel more than 16 times or have bundles, only a sample are timed
    /// in detail, and the rest get [estimates](Timing::is_estimate).
    #[default]
    On,
    /// Time every batch in detail, which can triple the cost of many small launches.
    Exact,
    /// Count launches and bytes only.
    Off,
}

/// Identifies a [`Queue`]. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueId(u64);

/// Runs batches of [`Command`]s in order, without blocking the caller.
///
/// A batch also waits for those submitted earlier to other queues, on any device, that write a
/// buffer that it uses or use one that it writes.
///
/// It does not limit how many batches wait. Dropping it waits for them to finish.
pub struct Queue {
    // Fields drop in order: closing the channel ends the first thread, which ends the second.
    wake: Sender<()>,
    turns: Sender<Turn>,
    _submitter: Worker,
    _completer: Worker,
    /// Started at its first use.
    builder: OnceLock<Result<ahead::Builder>>,
    shelf: Shelf,
    id: QueueId,
    reports: (Sender<BatchReport>, Receiver<BatchReport>),
    pinned: PinnedPool,
    context: Arc<OnceLock<Result<Context>>>,
}

thread_local! {
    /// The queue that this thread belongs to.
    static SERVED: Cell<Option<QueueId>> = const { Cell::new(None) };
}

struct Batch {
    number: u64,
    submitted: Instant,
    commands: Vec<Command>,
    reporter: Sender<BatchReport>,
}

impl Queue {
    /// Makes an in-order queue on the context's device.
    pub fn new(context: &Context, profiling: Profiling) -> Result<Self> {
        let context = context.clone();
        let queue = Self::opening(move || Ok(context), profiling)?;
        queue.context.wait().clone()?;
        Ok(queue)
    }

    /// Returns at once, and leaves `open` to the queue's thread. If it fails, so does every batch.
    pub fn opening(
        open: impl FnOnce() -> Result<Context> + Send + 'static,
        profiling: Profiling,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = QueueId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let ((wake, woken), (turns, waiting)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
        let (enqueued, running) = crossbeam_channel::unbounded();
        let (pinned, context) = (PinnedPool::default(), Arc::<OnceLock<_>>::default());
        let shelf = Shelf::default();
        let (pool, programs, outcome) = (pinned.clone(), shelf.clone(), context.clone());
        // This one first: if the other cannot start, its channel closes and it ends.
        let completer = Worker::spawn("OpenCL complete", move || {
            SERVED.set(Some(id));
            completion::serve(id, &running);
        })?;
        let submitter = Worker::spawn("OpenCL submit", move || {
            SERVED.set(Some(id));
            let opened = crate::threads::isolate(open).flatten();
            let submitter =
                opened.and_then(|context| Submitter::new(context, pool, programs, profiling));
            let opened = submitter.as_ref().map(|submitter| submitter.context.clone());
            let _ = outcome.set(opened.map_err(Clone::clone));
            submission::serve(submitter, &woken, &waiting, &enqueued);
        })?;
        let reports = crossbeam_channel::unbounded();
        Ok(Self {
            wake,
            turns,
            _submitter: submitter,
            _completer: completer,
            builder: OnceLock::new(),
            shelf,
            id,
            reports,
            pinned,
            context,
        })
    }

    /// What tells this queue from every other.
    pub fn id(&self) -> QueueId {
        self.id
    }

    /// Its context, once that is open.
    pub fn context(&self) -> Option<&Context> {
        self.context.get()?.as_ref().ok()
    }

    /// Starts a batch and returns at once. `number` comes back in its report and its deliveries.
    ///
    /// A command that fails is left out and reported; the rest of the batch still runs.
    pub fn submit(&self, number: u64, commands: Vec<Command>) {
        self.submit_to(self.reports.0.clone(), number, commands);
    }

    /// The same, with the batch's report sent to `reporter` instead.
    pub fn submit_to(&self, reporter: Sender<BatchReport>, number: u64, commands: Vec<Command>) {
        let submitted = Instant::now();
        order::arrive(Batch { number, submitted, commands, reporter }, self.id, self.turns.clone());
        let _ = self.wake.send(());
    }

    /// One report for each submitted batch, in order, sent after the batch's deliveries.
    pub fn reports(&self) -> &Receiver<BatchReport> {
        &self.reports.1
    }

    /// Runs a batch and waits for it. Its first failure is the error.
    ///
    /// From the closure of one of this queue's commands it is an error, since it would wait for itself.
    pub fn run(&self, commands: impl IntoIterator<Item = Command>) -> Result<BatchReport> {
        let message = format_args!("a command cannot wait for its own queue");
        Error::require(SERVED.get() != Some(self.id), message)?;
        let (reporter, report) = crossbeam_channel::bounded(1);
        self.submit_to(reporter, 0, commands.into_iter().collect());
        let report = report.recv().map_err(|_| Error::Panicked)?;
        report.failures.first().map(|failure| failure.error.clone()).map_or(Ok(report), Err)
    }

    /// Downloads after the work submitted so far, and waits for the data.
    pub fn read<T: Pod>(&self, source: impl Into<Area<T>>) -> Result<HostData> {
        let (sender, data) = crossbeam_channel::bounded(1);
        self.run([Command::read(source, move |_, data| drop(sender.send(data)))])?;
        data.try_recv().map_err(|_| Error::Panicked)
    }

    /// A write of borrowed `data`, which is copied now to this queue's pinned memory.
    pub fn staged_write<T: Pod>(&self, target: impl Into<Area<T>>, data: &[T]) -> Result<Command> {
        let (target, context) = (target.into(), self.context.wait().clone()?);
        check_fills(data.len(), &target)?;
        target.buffer().check_suits(&context)?;
        let staged = self.pinned.stage(&context, &target.region, bytemuck::cast_slice(data))?;
        Ok(Command::write_bytes(target, Box::new(staged)))
    }
}
