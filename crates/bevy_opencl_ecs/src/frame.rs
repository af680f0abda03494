//! The two ends of a frame: delivering what has finished, and submitting what was recorded.

use std::time::Duration;

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::BatchReport;

use crate::{
    ClError, ClFallback, ClPostUpdate, ClQueue, ClSettings, ClStatus, ClUpdate, ResultTiming,
    device, queue::Arrival,
};

/// The longest step that time skipped on a busy device can add up to.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);
/// An error is reported again only after it has been absent for this many submitted frames.
const ERROR_MEMORY: u64 = 60;

/// The clock of [`ClUpdate`], as `Time<Simulated>`.
///
/// It follows `Time<Virtual>`. Frames that the device had no room for are made up in the next step,
/// up to 0.1 s; past that, simulated time falls behind.
#[derive(Clone, Copy, Debug, Default, Reflect)]
pub struct Simulated {
    owed: Duration,
}

/// Triggered for each frame that the device has finished, after the frame's results.
#[derive(Event, Clone, Debug, Deref)]
pub struct ClFrameFinished(pub BatchReport);

/// Blocks until the device has finished every submitted frame, and delivers their results.
///
/// It is for tests, benchmarks and offline runs; a game should not need it.
pub fn wait_for_device(world: &mut World) {
    deliver(world, true);
}

/// A run condition: true while any entity has `C`, and once more for tidying up.
pub fn any_or_just_gone<C: Component>(found: Query<(), With<C>>, mut had_any: Local<bool>) -> bool {
    std::mem::replace(&mut *had_any, !found.is_empty()) || *had_any
}

pub(crate) fn begin(world: &mut World) {
    let max_in_flight = world.resource::<ClSettings>().max_frames_in_flight;
    world.resource_mut::<ClQueue>().begin_frame(max_in_flight);
    deliver(world, false);
    device::keep_up(world);
}

pub(crate) fn end(world: &mut World) {
    let queue = world.resource::<ClQueue>();
    let (is_ready, is_paused) = (queue.is_ready(), queue.is_paused());
    let delta = world.resource::<Time<Virtual>>().delta();
    let mut time = world.resource_mut::<Time<Simulated>>();
    if !is_paused {
        let owed = &mut time.context_mut().owed;
        *owed = (*owed + delta).min(MAX_CATCH_UP.max(delta));
    }
    if is_ready {
        let step = std::mem::take(&mut time.context_mut().owed);
        time.advance_by(step);
        let simulated = time.as_generic();
        let game_time = std::mem::replace(&mut *world.resource_mut::<Time>(), simulated);
        world.run_schedule(ClUpdate);
        world.run_schedule(ClPostUpdate);
        *world.resource_mut::<Time>() = game_time;
    } else if matches!(world.resource::<ClStatus>(), ClStatus::Unavailable(_)) {
        world.run_schedule(ClFallback);
    }

    let is_exiting = !world.resource::<Messages<AppExit>>().is_empty();
    if is_ready || is_exiting {
        world.resource_mut::<ClQueue>().submit();
    }
    if is_exiting || world.resource::<ClSettings>().results == ResultTiming::SameFrame {
        wait_for_device(world);
    }
}

fn deliver(world: &mut World, wait: bool) {
    while let Some(Arrival { report, results }) = world.resource_mut::<ClQueue>().receive(wait) {
        for failure in &report.failures {
            let entity = failure.tag.and_then(Entity::try_from_bits);
            world.resource_mut::<ClQueue>().report(entity, failure.error.clone());
        }
        for result in results {
            if world.get_entity(result.entity).is_ok() {
                world.trigger(result);
            }
        }
        world.trigger(ClFrameFinished(report));
        world.flush();
    }
    for error in world.resource_mut::<ClQueue>().take_errors() {
        let now = world.resource::<ClQueue>().submitted;
        if world.resource_mut::<RecentErrors>().is_news(&error, now) {
            let name = error.entity.and_then(|entity| world.get::<Name>(entity));
            match name {
                Some(name) => error!("{name}: {error}"),
                None => error!("{error}"),
            }
            world.trigger(error);
            world.flush();
        }
    }
}

/// Keeps an error that recurs every frame from flooding the log.
#[derive(Resource, Default)]
pub(crate) struct RecentErrors {
    last_seen: HashMap<ClError, u64>,
    last_sweep: u64,
}

impl RecentErrors {
    fn is_news(&mut self, error: &ClError, now: u64) -> bool {
        if std::mem::replace(&mut self.last_sweep, now) != now {
            self.last_seen.retain(|_, seen| now - *seen < ERROR_MEMORY);
        }
        // A build is an event of its own: the same mistake saved twice is reported twice.
        let is_build = matches!(error.kind, crate::ClErrorKind::Build { .. });
        is_build || self.last_seen.insert(error.clone(), now).is_none()
    }
}
