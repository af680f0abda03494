//! Collects a batch's events and turns them into timings.
//!
//! An event costs more than a small launch. So of batches that would need many, only some are timed
//! in detail, and the rest share out their whole time as the last of those did.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use cl3::event::{self as cl_event, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use foldhash::{HashMap, HashSet};

use super::{Profiling, QueueId, Timing};
use crate::{Activity, Command, driver::Owned};

/// A batch with no bundles and at most this many changes of kernel is always timed in detail.
const FEW_CHANGES: usize = 16;
/// Each batch saves up this many events, and one more for every so many launches.
const EVENTS_PER_BATCH: usize = 3;
const LAUNCHES_PER_EVENT: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    None,
    Whole,
    EachRun,
}

/// Decides how closely each batch is timed.
pub(super) struct Sampling {
    profiling: Profiling,
    saved_events: usize,
    measured: HashSet<Arc<str>>,
}

impl Sampling {
    pub fn new(profiling: Profiling) -> Self {
        Self { profiling, saved_events: 0, measured: HashSet::default() }
    }

    /// Each of the `bundles` is one launch for the driver.
    pub fn timeline_for(&mut self, commands: &[Command], bundles: &[Range<usize>]) -> Timeline {
        let profiling = self.profiling;
        let detail = match profiling {
            Profiling::Off => Detail::None,
            Profiling::On if !self.can_afford_detail(commands, bundles) => Detail::Whole,
            _ => Detail::EachRun,
        };
        Timeline { detail, runs: Vec::new(), places: HashMap::default(), has_event: false }
    }

    fn can_afford_detail(&mut self, commands: &[Command], bundles: &[Range<usize>]) -> bool {
        let names = commands.iter().filter_map(|command| command.action.kernel_name());
        let mut names: Vec<_> = names.collect();
        let launches = names.len() - bundles.iter().map(|run| run.len() - 1).sum::<usize>();
        names.dedup();
        if names.len() <= FEW_CHANGES && bundles.is_empty() {
            return true;
        }
        self.saved_events += EVENTS_PER_BATCH + launches / LAUNCHES_PER_EVENT;
        let is_due = self.saved_events >= names.len() + bundles.len()
            || names.iter().any(|name| !self.measured.contains(*name));
        if is_due {
            self.saved_events = 0;
            self.measured.extend(names.into_iter().cloned());
        }
        is_due
    }
}

pub(super) struct Timeline {
    detail: Detail,
    runs: Vec<Run>,
    /// Where each activity's last run is. Without detail it has only one.
    places: HashMap<Activity, usize>,
    has_event: bool,
}

/// Consecutive commands that do the same thing.
struct Run {
    activity: Activity,
    count: u32,
    bytes: u64,
    /// The first event, and the host's time just before it was queued.
    first: Option<(Owned, Instant)>,
    last: Option<Owned>,
}

impl Timeline {
    /// Whether a command needs an event: only the two ends of a run do.
    pub fn wants_event(&self, activity: &Activity, run_continues: bool) -> bool {
        let started = |run: &Run| run.activity == *activity && run.first.is_some();
        match self.detail {
            Detail::None => false,
            Detail::Whole => !self.has_event,
            Detail::EachRun => !(run_continues && self.runs.last().is_some_and(started)),
        }
    }

    /// `event` comes with the host's time just before it was queued.
    pub fn record(&mut self, activity: Activity, bytes: usize, event: Option<(Owned, Instant)>) {
        self.record_several(1, activity, bytes, event);
    }

    pub fn record_several(
        &mut self,
        count: u32,
        activity: Activity,
        bytes: usize,
        event: Option<(Owned, Instant)>,
    ) {
        let event = event.filter(|_| self.wants_event(&activity, false));
        self.has_event |= event.is_some();
        let is_continued =
            |place: &usize| self.detail != Detail::EachRun || place + 1 == self.runs.len();
        let place = self.places.get(&activity).copied().filter(is_continued).unwrap_or_else(|| {
            self.places.insert(activity.clone(), self.runs.len());
            self.runs.push(Run { activity, count: 0, bytes: 0, first: None, last: None });
            self.runs.len() - 1
        });
        let run = &mut self.runs[place];
        run.count += count;
        run.bytes += bytes as u64;
        match event {
            Some(event) if run.first.is_none() => run.first = Some(event),
            Some((event, _)) => run.last = Some(event),
            None => {}
        }
    }

    /// The start and length of the time from one finished event to another.
    fn span(&self) -> impl Fn(&Owned, &Owned) -> Option<(Instant, Duration)> {
        // The device has its own clock. One moment known on both relates the two.
        let origin = self.first_event().and_then(|(event, host)| {
            Some((stamp(event, cl_event::CL_PROFILING_COMMAND_QUEUED)?, *host))
        });
        move |first, last| {
            let (device_origin, host_origin) = origin?;
            let start = stamp(first, CL_PROFILING_COMMAND_START)?;
            let host_start = host_origin.checked_add(start.saturating_sub(device_origin))?;
            Some((host_start, stamp(last, CL_PROFILING_COMMAND_END)?.saturating_sub(start)))
        }
    }

    fn first_event(&self) -> Option<&(Owned, Instant)> {
        self.runs.iter().find_map(|run| run.first.as_ref())
    }
}

fn stamp(event: &Owned, which: u32) -> Option<Duration> {
    let nanoseconds = cl_event::get_event_profiling_info(event.raw(), which).ok()?;
    Some(Duration::from_nanos(nanoseconds.to_ulong()))
}

/// Reads finished timelines, and remembers what each activity last took.
pub(super) struct Estimator {
    queue: QueueId,
    seconds_each: HashMap<Activity, f64>,
}

impl Estimator {
    pub fn new(queue: QueueId) -> Self {
        Self { queue, seconds_each: HashMap::default() }
    }

    pub fn timings(&mut self, timeline: &Timeline, end: Option<&Owned>) -> Vec<Timing> {
        let (span, is_estimate) = (timeline.span(), timeline.detail == Detail::Whole);
        let timing = |run: &Run| {
            let first = run.first.as_ref().filter(|_| !is_estimate);
            let span = first.and_then(|(first, _)| span(first, run.last.as_ref().unwrap_or(first)));
            let (activity, queue) = (run.activity.clone(), self.queue);
            Timing { activity, queue, count: run.count, bytes: run.bytes, span, is_estimate }
        };
        let timings: Vec<_> = timeline.runs.iter().map(timing).collect();
        let mut totals = totals(&timings);
        if is_estimate {
            let whole =
                timeline.first_event().zip(end).and_then(|((first, _), end)| span(first, end));
            whole.into_iter().for_each(|whole| self.share_out(whole, &mut totals));
            return totals;
        }
        for Timing { activity, count, span, .. } in totals {
            let each = span.map(|(_, time)| (activity, time.as_secs_f64() / f64::from(count)));
            self.seconds_each.extend(each);
        }
        timings
    }

    fn share_out(&self, (mut start, time): (Instant, Duration), totals: &mut [Timing]) {
        const LEAST_SECONDS: f64 = 1e-7;
        let weight = |timing: &Timing| {
            let each = self.seconds_each.get(&timing.activity).copied().unwrap_or_default();
            each.max(LEAST_SECONDS) * f64::from(timing.count)
        };
        let all: f64 = totals.iter().map(weight).sum();
        for timing in totals {
            let share = time.mul_f64(weight(timing) / all);
            timing.span = Some((start, share));
            start += share;
        }
    }
}

/// One timing for each activity.
fn totals(timings: &[Timing]) -> Vec<Timing> {
    let mut totals = BTreeMap::<_, Timing>::new();
    for timing in timings {
        let add = |total: &mut Timing| {
            total.count += timing.count;
            total.bytes += timing.bytes;
            total.span = total.span.zip(timing.span).map(|((start, a), (_, b))| (start, a + b));
        };
        totals.entry(&timing.activity).and_modify(add).or_insert_with(|| timing.clone());
    }
    totals.into_values().collect()
}
