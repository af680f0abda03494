//! The completion thread: waits for each batch and delivers its results.

use std::{
    mem::take,
    sync::Arc,
    time::{Duration, Instant},
};

use cl3::event as cl_event;
use crossbeam_channel::Receiver;

use super::{
    Batch, BatchReport, Failure, QueueId,
    encoder::Held,
    order::Signal,
    timing::{Estimator, Timeline},
};
use crate::{
    Command, Context, Error, Result,
    command::Action,
    driver::{Owned, failed},
    memory::transfer,
    threads::isolate,
};

const MANY_COMMANDS: usize = 256;

/// A batch that the submit thread is done with.
pub(super) struct Running {
    pub batch: Batch,
    pub signal: Signal,
    /// An error if none of it was enqueued.
    pub on_device: Result<OnDevice>,
}

// Fields drop in order: events are released before their context.
pub(super) struct OnDevice {
    /// Completes after the batch's last command.
    pub end: Result<Owned>,
    pub timeline: Timeline,
    /// Whether each command was enqueued.
    pub outcomes: Vec<Result<(), Box<Error>>>,
    pub failures: Vec<Failure>,
    pub _held: Held,
    pub queue: Arc<Owned>,
    pub context: Context,
}

pub(super) fn serve(queue: QueueId, running: &Receiver<Running>) {
    let mut estimator = Estimator::new(queue);
    for Running { batch, signal, mut on_device } in running {
        let Batch { number, submitted, mut commands, reporter } = batch;
        let (mut outcomes, mut failures, mut timings) = Default::default();
        let ran = on_device.as_mut().map_err(|error| error.clone()).and_then(|on_device| {
            let OnDevice { end, timeline, queue, context, .. } = &*on_device;
            let ran = end.as_ref().map_err(Clone::clone).and_then(wait);
            if ran.is_err() {
                // With no word from the event, only this tells that host memory is free again.
                let _ = transfer::finish(queue);
                context.check_health();
            }
            // Whatever else went wrong on a lost device follows from that.
            context.check_not_lost()?;
            timings = estimator.timings(timeline, end.as_ref().ok());
            (outcomes, failures) = (take(&mut on_device.outcomes), take(&mut on_device.failures));
            ran
        });
        drop(signal);

        let mut delivery = Delivery { number, ran, failures, notified: Vec::new() };
        let mut outcomes = outcomes.into_iter();
        for command in &mut commands {
            delivery.deliver(command, outcomes.next().unwrap_or(Ok(())).map_err(|error| *error));
        }
        let Delivery { ran, mut failures, notified, .. } = delivery;
        // Whoever is notified of a buffer also answers for its failure.
        failures.retain(|failure| !notified.contains(&failure.error));
        failures.splice(..0, ran.err().map(|error| Failure { tag: None, error }));
        // Memory is free by the time of the report, unless letting go would hold that up.
        let _remains = (commands.len() > MANY_COMMANDS).then_some((commands, on_device));
        let finished = Instant::now();
        let _ = reporter.send(BatchReport { number, submitted, finished, timings, failures });
    }
}

struct Delivery {
    number: u64,
    ran: Result<()>,
    failures: Vec<Failure>,
    notified: Vec<Error>,
}

impl Delivery {
    fn deliver(&mut self, command: &mut Command, outcome: Result<()>) {
        match (&mut command.action, outcome) {
            (_, Err(Error::EarlierFailure)) => {}
            (Action::Notify { deliver, .. }, outcome) => {
                self.notified.extend(outcome.clone().err());
                let outcome = outcome.and(self.ran.clone());
                let _ = deliver.take().map(|deliver| isolate(|| deliver(self.number, outcome)));
            }
            (_, Err(error)) => self.failures.push(Failure { tag: command.tag, error }),
            (Action::Read(read), Ok(())) if self.ran.is_ok() => {
                if let Some((deliver, data)) = read.deliver.take().zip(read.data.take()) {
                    let _ = isolate(|| deliver(self.number, data));
                }
            }
            (Action::Planned(planned), Ok(())) => {
                planned.steps.iter_mut().for_each(|step| self.deliver(step, Ok(())));
            }
            _ => {}
        }
    }
}

/// Polls, less often the longer it takes. On NVIDIA, `clWaitForEvents` spins a core, and an event's
/// callback can come milliseconds late.
pub(super) fn wait(event: &Owned) -> Result<()> {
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
            _ => std::thread::sleep((start.elapsed() / 32).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
        }
    }
}
