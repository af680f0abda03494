use std::time::{Duration, Instant};

use crate::{Activity, Error, QueueId};

/// What became of one batch.
#[derive(Clone, Debug)]
pub struct BatchReport {
    /// The number given to [`Queue::submit`](super::Queue::submit).
    pub number: u64,
    /// When it was submitted.
    pub submitted: Instant,
    /// When its results had been delivered.
    pub finished: Instant,
    /// What ran, in order; with profiling off or as estimates, one for each activity.
    pub timings: Vec<Timing>,
    /// What did not.
    pub failures: Vec<Failure>,
}

/// One command, or a run of consecutive commands that do the same thing.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The kernel or the kind of transfer.
    pub activity: Activity,
    /// The queue that ran it.
    pub queue: QueueId,
    /// How many launches or transfers.
    pub count: u32,
    /// Bytes transferred; 0 for kernels.
    pub bytes: u64,
    /// When the device started and how long it took; `None` with profiling off.
    pub span: Option<(Instant, Duration)>,
    /// The batch was timed as a whole. This stands for all its commands of this activity, and has a
    /// share of the time that follows the last detailed measurement.
    pub is_estimate: bool,
}

/// A command that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The command's [tag](crate::Command::tagged); `None` also when the whole batch failed.
    pub tag: Option<u64>,
    /// Why.
    pub error: Error,
}

impl BatchReport {
    /// Adds a batch that was submitted after this one, such as another queue's part of a frame.
    pub fn merge(&mut self, later: Self) {
        self.finished = self.finished.max(later.finished);
        self.timings.extend(later.timings);
        self.failures.extend(later.failures);
    }

    /// The time that the device spent on the batch's commands.
    pub fn device_time(&self) -> Duration {
        self.timings.iter().filter_map(|timing| timing.span).map(|(_, duration)| duration).sum()
    }

    /// The time from submission until the device started; `None` with profiling off.
    pub fn queue_wait(&self) -> Option<Duration> {
        let (start, _) = self.timings.iter().find_map(|timing| timing.span)?;
        Some(start.saturating_duration_since(self.submitted))
    }

    /// Bytes moved by one kind of transfer.
    pub fn bytes(&self, activity: &Activity) -> u64 {
        let timings = self.timings.iter().filter(|timing| timing.activity == *activity);
        timings.map(|timing| timing.bytes).sum()
    }
}
