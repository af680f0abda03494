//! What a game does to a body.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::MAX_MAGNITUDE;
use bytemuck::{Pod, Zeroable};

/// These match `edits.clh`.
const IS_BORN: u32 = 1;
const SETS_ROTATION: u32 = 2;
const SETS_VELOCITY: u32 = 4;
const SETS_SPIN: u32 = 8;
/// Of the position's X, Y and Z, and of the rotation.
const POSE_FLAGS: [u32; 4] = [16, 32, 64, SETS_ROTATION];

/// Orders for a [`SimBody`](super::SimBody), in world space. They wake it, and take effect ahead
/// of its next step: first what is set, and then the impulses.
#[derive(Component, Clone, Debug, Default)]
pub struct BodyControl(pub(super) Option<Box<Order>>);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Order {
    /// Of the body's own origin.
    position: Vec4,
    rotation: Quat,
    velocity: Vec4,
    spin: Vec4,
    /// At the centre of mass.
    impulse: Vec4,
    /// The other impulses, as one at a pivot and their moment about it.
    pivot: Vec4,
    pushed: Vec4,
    moment: Vec4,
    pub slot: u32,
    flags: u32,
    unused: [u32; 2],
}

impl BodyControl {
    /// For a body that starts at a velocity.
    pub fn moving_at(velocity: Vec3) -> Self {
        let mut control = Self::default();
        control.set_velocity(velocity);
        control
    }

    /// The same with a spin too.
    #[must_use]
    pub fn spinning_at(mut self, spin: Vec3) -> Self {
        self.set_spin(spin);
        self
    }

    /// Of its centre of mass, in m/s.
    pub fn set_velocity(&mut self, velocity: Vec3) {
        self.order(SETS_VELOCITY).velocity = velocity.extend(0.0);
    }

    /// Its axis, times radians a second.
    pub fn set_spin(&mut self, spin: Vec3) {
        self.order(SETS_SPIN).spin = spin.extend(0.0);
    }

    /// Puts it somewhere at once, with the velocity that it has.
    pub fn teleport(&mut self, position: Vec3, rotation: Quat) {
        let order = self.order(POSE_FLAGS.iter().sum());
        (order.position, order.rotation) = (position.extend(0.0), rotation.normalize());
    }

    /// In N·s, at its centre of mass.
    pub fn apply_impulse(&mut self, impulse: Vec3) {
        self.order(0).impulse += impulse.extend(0.0);
    }

    /// The same at a point.
    pub fn apply_impulse_at(&mut self, impulse: Vec3, point: Vec3) {
        let order = self.order(0);
        if order.pushed == Vec4::ZERO {
            order.pivot = point.extend(0.0);
        }
        order.pushed += impulse.extend(0.0);
        order.moment += (point - order.pivot.xyz()).cross(impulse).extend(0.0);
    }

    /// In N·m·s.
    pub fn apply_angular_impulse(&mut self, impulse: Vec3) {
        self.order(0).moment += impulse.extend(0.0);
    }

    /// Only wakes it.
    pub fn wake(&mut self) {
        self.order(0);
    }

    /// Sets what is not set yet.
    pub(super) fn start_at(&mut self, velocity: Vec3, spin: Vec3) {
        let flags = self.order(0).flags;
        if flags & SETS_VELOCITY == 0 {
            self.set_velocity(velocity);
        }
        if flags & SETS_SPIN == 0 {
            self.set_spin(spin);
        }
    }

    pub(super) fn bear_at(&mut self, pose: Transform) {
        self.order(IS_BORN);
        self.place(pose, BVec4::TRUE);
    }

    /// Sets these `parts` of the pose, unless it is to be teleported anyway.
    pub(super) fn place(&mut self, pose: Transform, parts: BVec4) {
        let order = self.order(0);
        if !order.placed_parts().any() {
            (order.position, order.rotation) = (pose.translation.extend(0.0), pose.rotation);
            order.flags |=
                (0..4).filter(|it| parts.test(*it)).map(|it| POSE_FLAGS[it]).sum::<u32>();
        }
    }

    /// Drops the orders if any is bad.
    pub(super) fn check(&mut self) -> Result<(), ClErrorKind> {
        let Some(order) = self.0.as_deref() else { return Ok(()) };
        let vectors = [
            ("position", order.position, MAX_MAGNITUDE),
            ("rotation", order.rotation.into(), 2.0),
            ("velocity", order.velocity, MAX_MAGNITUDE),
            ("spin", order.spin, MAX_MAGNITUDE),
            ("impulse", order.impulse.abs() + order.pushed.abs(), 1e18),
            ("point", order.pivot, MAX_MAGNITUDE),
            ("angular impulse", order.moment, 1e18),
        ];
        let check = |(field, vector, most): (_, Vec4, f32)| {
            ClErrorKind::require_range(field, vector.to_array(), -most..=most)
        };
        vectors.into_iter().try_for_each(check).map_err(|error| {
            self.0 = None;
            error.within("BodyControl")
        })
    }

    fn order(&mut self, flags: u32) -> &mut Order {
        let order = self.0.get_or_insert_with(|| Box::new(Order::zeroed()));
        order.flags |= flags;
        order
    }
}

impl Order {
    /// Which of the position's X, Y and Z, and of the rotation, it sets.
    pub fn placed_parts(&self) -> BVec4 {
        POSE_FLAGS.map(|flag| self.flags & flag != 0).into()
    }
}
