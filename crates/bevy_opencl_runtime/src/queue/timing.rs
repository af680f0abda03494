//! Collects a batch's events and turns them into timings.

use std::time::{Duration, Instant};

use cl3::event as cl_event;

use super::{Profiling, Timing};
use crate::{Activity, driver::Owned};

pub(super) struct Timeline {
    profiling: Profiling,
    runs: Vec<Run>,
}

struct Run {
    timing: Timing,
    /// The first event, and the host's time just before it was queued.
    first: Option<(Owned, Instant)>,
    last: Option<Owned>,
}

impl Timeline {
    pub fn new(profiling: Profiling) -> Self {
        Self { profiling, runs: Vec::new() }
    }

    /// Whether a command needs an event: only the two ends of a run do.
    pub fn wants_event(&self, activity: &Activity, run_continues: bool) -> bool {
        let started = |run: &Run| run.timing.activity == *activity && run.first.is_some();
        self.profiling == Profiling::On && !(run_continues && self.runs.last().is_some_and(started))
    }

    pub fn record(
        &mut self,
        activity: Activity,
        bytes: usize,
        queued: Instant,
        event: Option<Owned>,
    ) {
        if self.runs.last().is_none_or(|run| run.timing.activity != activity) {
            let timing = Timing { activity, count: 0, bytes: 0, span: None };
            self.runs.push(Run { timing, first: None, last: None });
        }
        let run = self.runs.last_mut().expect("a run was just ensured");
        run.timing.count += 1;
        run.timing.bytes += bytes as u64;
        match event.filter(|_| self.profiling == Profiling::On) {
            Some(event) if run.first.is_none() => run.first = Some((event, queued)),
            Some(event) => run.last = Some(event),
            None => {}
        }
    }

    /// Call once the batch has finished.
    pub fn into_timings(self) -> Vec<Timing> {
        // The device has its own clock. One moment known on both relates the two.
        let (event, host) = self
            .runs
            .iter()
            .find_map(|run| run.first.as_ref())
            .map(|(event, host)| (event, *host))
            .unzip();
        let origin =
            event.and_then(|event| stamp(event, cl_event::CL_PROFILING_COMMAND_QUEUED)).zip(host);
        let span = |run: &Run| {
            let ((device_origin, host_origin), (first, _)) = (origin?, run.first.as_ref()?);
            let start = stamp(first, cl_event::CL_PROFILING_COMMAND_START)?;
            let end =
                stamp(run.last.as_ref().unwrap_or(first), cl_event::CL_PROFILING_COMMAND_END)?;
            let host_start = host_origin.checked_add(start.saturating_sub(device_origin))?;
            Some((host_start, end.saturating_sub(start)))
        };
        self.runs.into_iter().map(|run| Timing { span: span(&run), ..run.timing }).collect()
    }
}

fn stamp(event: &Owned, which: u32) -> Option<Duration> {
    let nanoseconds = cl_event::get_event_profiling_info(event.raw(), which).ok()?;
    Some(Duration::from_nanos(nanoseconds.to_ulong()))
}
