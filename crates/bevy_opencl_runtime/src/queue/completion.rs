//! Waits for a batch and delivers its results.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use cl3::event as cl_event;

use super::{Batch, BatchReport, Failure, timing::Timeline};
use crate::{
    Context, Error, HostData, Result,
    command::Action,
    driver::{Owned, failed},
};

/// A batch that the driver has.
pub(super) struct Running {
    /// Completes after the batch's last command.
    pub end: Result<Owned>,
    pub timeline: Timeline,
    pub batch: Batch,
    /// For each command: whether it was enqueued, and the memory that a read fills.
    pub outcomes: Vec<Result<Option<HostData>>>,
    pub failures: Vec<Failure>,
    pub _context: Context,
}

pub(super) fn finish(running: Running) -> BatchReport {
    let Running { end, timeline, batch, outcomes, mut failures, _context } = running;
    let Batch { number, submitted, commands } = batch;
    let ran = end.and_then(|end| wait(&end));
    failures.extend(ran.clone().err().map(|error| Failure { tag: None, error }));

    // Whoever is notified of a buffer also answers for its failure.
    let mut notified = Vec::new();
    for (command, outcome) in commands.into_iter().zip(outcomes) {
        match (command.action, outcome) {
            (_, Err(Error::EarlierFailure)) => {}
            (Action::Notify { deliver, .. }, outcome) => {
                notified.extend(outcome.as_ref().err().cloned());
                isolate(|| deliver(number, outcome.and(ran.clone())));
            }
            (_, Err(error)) => failures.push(Failure { tag: command.tag, error }),
            (Action::Read { deliver, .. }, Ok(Some(data))) if ran.is_ok() => {
                isolate(|| deliver(number, data))
            }
            _ => {}
        }
    }
    failures.retain(|failure| !notified.contains(&failure.error));
    let timings = timeline.into_timings();
    BatchReport { number, submitted, finished: Instant::now(), timings, failures }
}

/// A delivery that panics must not stop the queue. The panic hook has already printed it.
fn isolate(deliver: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(deliver));
}

/// Polls, less often the longer it takes. On NVIDIA, `clWaitForEvents` spins a core, and an event's
/// callback can come milliseconds late.
fn wait(event: &Owned) -> Result<()> {
    const SHORTEST_SLEEP: Duration = Duration::from_micros(30);
    const LONGEST_SLEEP: Duration = Duration::from_millis(2);
    let start = Instant::now();
    loop {
        let status =
            cl_event::get_event_info(event.raw(), cl_event::CL_EVENT_COMMAND_EXECUTION_STATUS)
                .map_err(failed("clGetEventInfo"))?;
        match status.to_int() {
            cl_event::CL_COMPLETE => return Ok(()),
            code @ ..0 => return Err(Error::Driver { call: "a command on the device", code }),
            _ => std::thread::sleep((start.elapsed() / 16).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
        }
    }
}
