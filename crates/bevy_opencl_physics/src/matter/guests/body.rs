//! The host's account of what a body has been given, and what it is still owed.

use bevy::prelude::*;
use bevy_opencl_world::SimGravity;
use serde::{Deserialize, Serialize};

use super::{
    Twist,
    stand_in::{News, StandIn},
};

/// How fast, per second, a body makes up its stand-in's velocity, and the expected force follows the
/// measured one.
const PAYING_RATE: f32 = 150.0;
const LEARNING_RATE: f32 = 150.0;
/// A free body is shifted to its stand-in. One that other bodies hold could not be, so its stand-in
/// returns to it, which pushes the matter and is felt as a force.
const SHIFTING_RATE: f32 = 15.0;
/// In weights: a body is wholly held by this force, and is taken to be so at this rate.
const HOLDING_FORCE: f32 = 0.3;
const HOLDING_RATE: f32 = 3.0;
/// An impact is over by the time that it is heard of, so the expected force is little more than
/// would hold the body still, and grows at no more than this rate.
const SURPLUS: f32 = 0.15;
const MOST_GROWTH: f32 = 30.0;
/// In weights: a greater force from the engine is a jolt.
const LEAST_JOLT: f32 = 1.5;
/// In seconds: about how long a stand-in can be on its own.
const USUAL_DELAY: f32 = 0.05;
/// The frames of a body from a snapshot, until it is sent. No news is for them.
const RESTORED: [u64; 2] = [u64::MAX; 2];

/// A body of another physics engine, which fluids and grains push through its [`GuestPart`]s. The
/// `avian` feature adds it to Avian's bodies.
///
/// Call [`before_step`](Self::before_step) and [`after_step`](Self::after_step) around each of the
/// engine's steps. Replace it with the default when the body is teleported.
#[derive(Component, Clone, Debug, Default, Serialize, Deserialize)]
pub struct GuestBody {
    /// One over its mass, or 0 along each of the world's axes that it cannot move along.
    pub inverse_mass: Vec3,
    /// In world space.
    pub inverse_inertia: Mat3,
    /// In m³. It gives the buoyancy of a body that stands on a floor.
    #[serde(default)]
    pub volume: f32,
    velocity: Twist,
    pub(super) expected: Twist,
    /// The acceleration that its engine gave it besides, in the last step.
    burden: Twist,
    gravity: Vec3,
    /// From 0 if it falls freely but for matter, to 1.
    pub(super) held: f32,
    totals: Totals,
    /// What the device was last told.
    pub(super) sent: Option<Ticket>,
    /// The last word from the device, unless nothing touches the body.
    news: Option<(Ticket, News)>,
}

/// Makes a `SimCollider` part of a [`GuestBody`].
#[derive(Component, Clone, Copy, Debug, PartialEq)]
pub struct GuestPart {
    /// The entity with the [`GuestBody`].
    pub body: Entity,
    /// That body's centre of mass in the collider's frame, in metres.
    pub center: Vec3,
}

/// What to do to a [`GuestBody`] in a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GuestResponse {
    /// Move it by this.
    pub shift: Twist,
    /// Add this to its velocity.
    pub kick: Twist,
    /// Apply this through the step, as gravity is.
    pub acceleration: Twist,
}

/// Running totals, so that news of any age can be brought up to date.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Totals {
    kicks: Twist,
    shifts: Twist,
    jolts: Twist,
}

/// A body as it was sent in a frame.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    /// The first and the last of the frames in which it has been sent with no break.
    pub frames: [u64; 2],
    pub index: u32,
    pub velocity: Twist,
    totals: Totals,
}

impl GuestBody {
    /// What matter does to it in a step of `seconds`, or `None` if none touches it.
    pub fn before_step(&mut self, seconds: f32) -> Option<GuestResponse> {
        let ((ticket, news), now) = (self.news?, &mut self.totals);
        let owed = news.owed() - (now.kicks - ticket.totals.kicks);
        let owed = owed - owed.zip(now.jolts - ticket.totals.jolts, paid_by_jolt);
        let kick = owed * share_in(seconds, PAYING_RATE);
        let offset = news.offset() - (now.shifts - ticket.totals.shifts);
        let shift = offset * share_in(seconds, SHIFTING_RATE * (1.0 - self.held));
        (now.kicks, now.shifts) = (now.kicks + kick, now.shifts + shift);
        self.velocity = self.velocity + kick;
        Some(GuestResponse { shift, kick, acceleration: self.expected })
    }

    /// Says what its velocity has become in that step.
    pub fn after_step(&mut self, velocity: Twist, seconds: f32) {
        let change = velocity - std::mem::replace(&mut self.velocity, velocity);
        self.burden = change * seconds.recip() - self.expected;
        let hold = self.burden.linear.distance(self.gravity) / (HOLDING_FORCE * self.weight().x);
        self.held += (hold.min(1.0) - self.held) * share_in(seconds, HOLDING_RATE);
        // A body that rests on something has no change at all, whatever was expected.
        let unexplained = change.zip(self.burden * seconds, |whole, rest| {
            if whole.length_squared() < rest.length_squared() { whole } else { rest }
        });
        let jolt = unexplained - unexplained.at_most(self.weight() * LEAST_JOLT * seconds);
        if self.sent.is_some() {
            self.totals.jolts = self.totals.jolts + jolt;
        }
    }

    /// The accelerations that its weight would give it, at its centre and at its rim.
    pub(super) fn weight(&self) -> Vec2 {
        let Mat3 { x_axis, y_axis, z_axis } = self.nimbleness();
        vec2(1.0, x_axis.x.max(y_axis.y).max(z_axis.z).max(0.0).sqrt()) * SimGravity::STANDARD
    }

    /// Its mass over its inertia.
    pub(super) fn nimbleness(&self) -> Mat3 {
        self.inverse_inertia / self.inverse_mass.max_element().max(f32::MIN_POSITIVE)
    }

    pub(super) fn can_yield(&self) -> bool {
        let Twist { linear, angular } = self.velocity;
        let is_finite = (self.inverse_mass + linear + angular + self.volume).is_finite();
        is_finite && self.inverse_mass.max_element() > 0.0 && self.nimbleness().is_finite()
    }

    /// How far its stand-in may be from it, as a distance and an angle.
    pub(super) fn leeway(&self) -> Vec2 {
        let offset = self.news.map(|(_, news)| news.offset() + news.owed() * USUAL_DELAY);
        offset.unwrap_or_default().sizes() + self.velocity.sizes() * USUAL_DELAY
    }

    /// Notes that it is sent, and returns its `changes` for the device.
    pub(super) fn send(&mut self, frame: u64, index: u32, gravity: Vec3) -> (Ticket, [Twist; 3]) {
        let Self { velocity, totals, .. } = *self;
        let first = self.sent.map_or(frame, |sent| sent.frames[0].min(frame));
        let ticket = Ticket { frames: [first, frame], index, velocity, totals };
        let before = self.sent.replace(ticket).unwrap_or(ticket);
        let kicks = totals.kicks - before.totals.kicks;
        self.gravity = gravity;
        (ticket, [kicks, velocity - before.velocity - kicks, totals.jolts - before.totals.jolts])
    }

    pub(super) fn hear(&mut self, ticket: Ticket, news: Option<News>) {
        if self.sent.is_none_or(|sent| sent.frames[0] != ticket.frames[0]) {
            return;
        }
        self.news = news.map(|news| (ticket, news));
        self.expected = news.map_or_else(default, |news| {
            let (surprise, duration) = (news.acceleration() - self.expected, news.duration);
            let learnt = self.expected + surprise * share_in(duration, LEARNING_RATE);
            let support = self.burden.sizes() + (self.burden.sizes() + self.weight()) * SURPLUS;
            let grown = (self.expected.sizes() + self.weight()) * (1.0 + MOST_GROWTH * duration);
            learnt.at_most(support.min(grown))
        });
    }

    /// For a snapshot: it goes on from the stand-in that it last heard of.
    pub(super) fn detach(&mut self) {
        let sent = self.news.map(|(ticket, _)| ticket).or(self.sent);
        self.sent = sent.map(|ticket| Ticket { frames: RESTORED, ..ticket });
    }

    pub(super) fn restored_stand_in(&self) -> Option<StandIn> {
        (self.sent?.frames == RESTORED).then_some(self.news?.1.stand_in)
    }

    /// For when it has no stand-in any more.
    pub(super) fn forget(&mut self) {
        (self.expected, self.totals, self.sent, self.news) = default();
    }
}

fn share_in(seconds: f32, rate: f32) -> f32 {
    1.0 - (-rate * seconds).exp()
}

/// A body that matter has stopped may meet the floor before it hears of that. It must not be
/// stopped twice, which would throw it back, so a jolt the same way counts as paid.
fn paid_by_jolt(owed: Vec3, jolt: Vec3) -> Vec3 {
    owed * (jolt.dot(owed) / owed.length_squared().max(1e-20)).clamp(0.0, 1.0)
}
