//! What the device keeps of a guest.

use bevy::prelude::*;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::Twist;

/// It matches `guests.clh`.
const IDLE_STEPS: u32 = 24;

#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct StandIn {
    /// Its velocity less its body's.
    owed: [Vec4; 2],
    /// The velocity that matter has given it in this frame.
    gained: [Vec4; 2],
    /// The acceleration from matter that would keep its velocity as it is.
    support: [Vec4; 2],
    /// As `gained`, in this step.
    stepped: [Vec4; 2],
    /// The last step's acceleration from matter, impacts aside.
    lasting: [Vec4; 2],
    /// From its body, at the end of the step.
    turn: Quat,
    shift: Vec4,
    /// At the start and the end of the step, from its rows' `base`.
    centers: [Vec4; 2],
    /// In steps.
    untouched: u32,
    #[serde(skip)]
    padding: [u32; 3],
}

/// A stand-in after a frame.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct News {
    pub stand_in: StandIn,
    pub duration: f32,
}

impl StandIn {
    /// `None` if nothing touches it.
    pub fn news(self, duration: f32) -> Option<News> {
        let mut vectors = self.owed.iter().chain(&self.gained).chain([&self.shift]);
        let is_sound = vectors.all(|it| it.xyz().is_finite()) && self.turn.is_finite();
        (self.untouched < IDLE_STEPS && is_sound).then_some(News { stand_in: self, duration })
    }
}

impl News {
    pub fn owed(&self) -> Twist {
        Twist::from_device(self.stand_in.owed)
    }

    pub fn offset(&self) -> Twist {
        let StandIn { turn, shift, .. } = self.stand_in;
        let turn = if turn.w < 0.0 { -turn } else { turn };
        Twist { linear: shift.xyz(), angular: turn.to_scaled_axis() }
    }

    /// The mean, from matter.
    pub fn acceleration(&self) -> Twist {
        Twist::from_device(self.stand_in.gained) * self.duration.recip()
    }
}
