//! An app with no renderer, and the timing of its frames.

use std::{collections::BTreeMap, time::Duration};

use bevy::prelude::*;
use bevy_opencl::{ClFrameFinished, prelude::*};
use harness::Stepping;

use super::{OURS, Run};
use crate::{
    measure::Measurement,
    timing::{Frame, parts, totals},
};

/// The device's time for each kind of work, in all.
#[derive(Resource, Default)]
struct Profile(BTreeMap<String, Duration>);

pub(super) fn physics_app() -> Result<App> {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, AssetPlugin::default(), OpenClPlugins));
    app.add_observer(|frame: On<ClFrameFinished>, all: Option<ResMut<Profile>>| {
        let Some(mut all) = all else { return };
        for timing in &frame.timings {
            let time = timing.span.map(|(_, time)| time).unwrap_or_default();
            *all.0.entry(timing.activity.to_string()).or_default() += time;
        }
    });
    app.add_observer(|error: On<ClError>| eprintln!("{}", *error));
    app.start()?;
    Ok(app)
}

/// Timed frames, between which others may run.
#[derive(Default)]
pub(super) struct Frames {
    times: Vec<Frame>,
    profile: Profile,
}

impl Frames {
    pub fn time(&mut self, app: &mut App) {
        app.insert_resource(std::mem::take(&mut self.profile));
        self.times.push(app.timed_step());
        self.profile = app.world_mut().remove_resource().unwrap_or_default();
    }

    pub fn measurement(self, run: &Run, count: usize) -> Measurement {
        let mean_ms = |time: Duration| time.as_secs_f64() * 1e3 / self.times.len() as f64;
        let profile_ms =
            BTreeMap::from_iter(self.profile.0.into_iter().map(|(name, all)| (name, mean_ms(all))));
        Measurement {
            count: count as u32,
            parts_ms: parts(&self.times),
            device_ms: Some(profile_ms.values().sum()),
            profile_ms,
            ..run.measurement(OURS, &totals(&self.times))
        }
    }
}
