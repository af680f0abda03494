use std::time::Duration;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClSettings, SpawnOrder};

/// The fixed step of the physics. It follows `Time<Virtual>`, and is ready for a frame after
/// `ClSystems::Prepare`.
///
/// Time that the device has no room for is lost, so physics slows on a slow device.
#[derive(Resource, Clone, Debug)]
pub struct SimClock {
    step: Duration,
    /// Since the end of the last step.
    ahead: Duration,
    due: u32,
    steps: u64,
    /// How far through this frame the last step ends.
    share_of_frame: f32,
}

/// Marks a simulation that collides on the [`SimClock`]. While there is one, colliders are also
/// gathered for [`SimWorld::add_fixed_to`](crate::SimWorld::add_fixed_to).
#[derive(Component, Clone, Copy, Debug, Default)]
#[require(SpawnOrder)]
pub struct FixedStepCollisions;

impl Default for SimClock {
    fn default() -> Self {
        let step = Duration::from_nanos(16_666_667);
        Self { step, ahead: Duration::ZERO, due: 0, steps: 0, share_of_frame: 1.0 }
    }
}

impl SimClock {
    /// The most steps that the device may have unfinished. The frames in flight share them.
    pub const MOST_IN_FLIGHT: u32 = 12;

    /// The length of a step. The default is 1/60 s.
    pub fn step(&self) -> Duration {
        self.step
    }

    /// Sets that, from 1 ms to 0.1 s.
    pub fn set_step(&mut self, step: Duration) -> Result<(), ClErrorKind> {
        let is_usable = (Duration::from_millis(1)..=Duration::from_millis(100)).contains(&step);
        ClErrorKind::require(is_usable, "SimClock's step", "from 1ms to 100ms", step)?;
        (self.ahead, self.step) = (step.mul_f32(self.share_to_draw().min(0.999)), step);
        Ok(())
    }

    /// How many steps to take in this frame.
    pub fn steps_due(&self) -> u32 {
        self.due
    }

    /// How many there have been, those due included.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Where to draw, from 0 at the start of the last step to 1 at its end.
    pub fn share_to_draw(&self) -> f32 {
        self.ahead.div_duration_f32(self.step)
    }

    /// Where something that moves between two poses in this frame is when the due steps end.
    pub fn pose_at_last_step(&self, [from, to]: [Transform; 2]) -> Transform {
        if from == to || self.share_of_frame == 1.0 {
            return to;
        }
        Transform {
            translation: from.translation.lerp(to.translation, self.share_of_frame),
            rotation: from.rotation.slerp(to.rotation, self.share_of_frame),
            scale: to.scale,
        }
    }
}

pub(crate) fn tick(
    mut clock: ResMut<SimClock>,
    time: Res<Time>,
    game: Res<Time<Virtual>>,
    settings: Res<ClSettings>,
) {
    let (step, owed) = (clock.step.as_nanos(), (clock.ahead + time.delta()).as_nanos());
    // Making up for frames that the device had no room for would only keep it behind.
    let room = SimClock::MOST_IN_FLIGHT as usize / settings.max_frames_in_flight.max(2);
    let most = game.delta().as_nanos().div_ceil(step).min(room.max(1) as u128);
    clock.due = (owed / step).min(most) as u32;
    clock.steps += u64::from(clock.due);
    clock.ahead = Duration::from_nanos((owed % step) as u64);
    if clock.due > 0 {
        clock.share_of_frame = (1.0 - clock.ahead.div_duration_f32(time.delta())).max(0.0);
    }
}
