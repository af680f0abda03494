//! An entity's poses at the moments of the fixed steps.

use bevy::prelude::*;
use bevy_opencl_world::SimClock;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Track {
    /// At the end of the last frame.
    pub now: Isometry3d,
    /// At the start and the end of the last steps that were due together, and how many those were.
    ends: [Isometry3d; 2],
    steps: u32,
}

impl Track {
    pub fn new(pose: Transform) -> Self {
        Self { now: pose.to_isometry(), ends: [pose.to_isometry(); 2], steps: 1 }
    }

    /// Call it in every frame. With `None`, it stays where it is.
    pub fn follow(&mut self, pose: Option<Transform>, clock: &SimClock) {
        let now = pose.map_or(self.now, |pose| pose.to_isometry());
        let frame = [std::mem::replace(&mut self.now, now), now].map(Transform::from_isometry);
        if clock.steps_due() > 0 {
            self.ends = [self.ends[1], clock.pose_at_last_step(frame).to_isometry()];
            self.steps = clock.steps_due();
        }
    }

    /// This many steps after the start of the last that were due.
    pub fn after(&self, steps: f32) -> Isometry3d {
        let ([from, to], share) = (self.ends, steps / self.steps as f32);
        if from == to {
            return to;
        }
        let translation = from.translation + (to.translation - from.translation) * share;
        Isometry3d::new(translation, from.rotation.slerp(to.rotation, share))
    }

    #[cfg(feature = "render")]
    pub fn when_drawn(&self, clock: &SimClock) -> Isometry3d {
        self.after(self.steps as f32 - 1.0 + clock.share_to_draw())
    }
}
