//! A command queue behind two threads: one enqueues batches, the other waits for them to finish.

mod completion;
mod report;
mod submission;
mod timing;

use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
pub use report::{BatchReport, Failure, Timing};

use crate::{Command, Context, Result, driver::Worker, memory::PinnedPool};

/// Whether a [`Queue`] measures device time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profiling {
    /// Time every kernel and transfer. Consecutive launches of one kernel are timed together.
    #[default]
    On,
    /// Count launches and bytes only.
    Off,
}

/// Runs batches of [`Command`]s in order, without blocking the caller.
///
/// It does not limit how many batches wait. Dropping it waits for them to finish.
pub struct Queue {
    // Fields drop in order: closing the channel ends the first thread, which ends the second.
    batches: Sender<Batch>,
    _submitter: Worker,
    _completer: Worker,
    reports: Receiver<BatchReport>,
}

struct Batch {
    number: u64,
    submitted: Instant,
    commands: Vec<Command>,
}

impl Queue {
    /// Makes an in-order queue on the context's device.
    pub fn new(context: &Context, profiling: Profiling) -> Result<Self> {
        let handle = context.create_queue(match profiling {
            Profiling::On => cl3::command_queue::CL_QUEUE_PROFILING_ENABLE,
            Profiling::Off => 0,
        })?;
        let (batches, waiting) = crossbeam_channel::unbounded();
        let (enqueued, running) = crossbeam_channel::unbounded();
        let (reporter, reports) = crossbeam_channel::unbounded();
        let context = context.clone();
        let submitter =
            Worker::spawn("OpenCL submit", move || {
                let pinned = PinnedPool::default();
                loop {
                    match waiting.recv_timeout(PinnedPool::IDLE_LIFE) {
                        Ok(batch) => drop(enqueued.send(submission::enqueue(
                            &context, &handle, &pinned, profiling, batch,
                        ))),
                        Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => break,
                    }
                    pinned.trim();
                }
                let _ = cl3::command_queue::finish(handle.raw());
                drop(handle);
            })?;
        let completer = Worker::spawn("OpenCL complete", move || {
            for batch in running {
                let _ = reporter.send(completion::finish(batch));
            }
        })?;
        Ok(Self { batches, _submitter: submitter, _completer: completer, reports })
    }

    /// Starts a batch and returns at once. `number` comes back in its report and its deliveries.
    ///
    /// A command that fails is left out and reported; the rest of the batch still runs.
    pub fn submit(&self, number: u64, commands: Vec<Command>) {
        let _ = self.batches.send(Batch { number, submitted: Instant::now(), commands });
    }

    /// One report for each batch, in order, sent after the batch's deliveries.
    pub fn reports(&self) -> &Receiver<BatchReport> {
        &self.reports
    }
}
