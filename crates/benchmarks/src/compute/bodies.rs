//! What the scenes of rigid bodies share.

use std::sync::mpsc;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::Stepping;

use super::{Run, physics::Frames};
use crate::measure::Measurement;

pub(super) fn time(run: &Run, app: &mut App, count: usize) -> Result<Measurement> {
    let (mut frames, mut missed) = (Frames::default(), 0);
    for _ in 0..run.options.frames {
        frames.time(app);
        missed = missed.max(app.world().resource::<BodySimulation>().missed_pairs());
    }
    let failed_check = (missed > 0).then(|| format!("a step left out {missed} pairs"));
    Ok(Measurement { failed_check, ..frames.measurement(run, count) })
}

/// The members after one more frame, in the order of their ids.
pub(super) fn step_and_read(app: &mut App, set: Entity) -> Result<Vec<BodyState>> {
    let (sender, receiver) = mpsc::channel();
    let mut entity = app.world_mut().entity_mut(set);
    entity.observe(move |data: On<BodySetData>| drop(sender.send(data.members.clone())));
    entity.get_mut::<BodySet>().ok_or("it is no set")?.read_back();
    app.step();
    let members = receiver.try_recv().map_err(|_| "the set was not read back")?;
    Ok(members.into_iter().map(|(_, state)| state).collect())
}
