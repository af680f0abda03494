//! What a game says a joint is.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, SpawnOrder};
use bevy_opencl_world::MAX_MAGNITUDE;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// Joins a [`SimBody`](super::SimBody) entity to another, or to the world. Put it on any entity.
///
/// Its pivots and its axis are in world space or [`within`](Self::within) an entity, as things stand
/// when it is inserted. The limits can change at any time.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(SpawnOrder, Anchored)]
pub struct SimJoint {
    #[entities]
    pub(super) first: Entity,
    #[entities]
    pub(super) second: Option<Entity>,
    #[entities]
    pub(super) space: Option<Entity>,
    pivots: [Vec3; 2],
    axis: Vec3,
    /// The least and the most distance between the pivots, in metres.
    pub length: [f32; 2],
    /// How far the axis may tilt, in radians.
    pub swing: f32,
    /// The least and the most that the first may turn about the axis, in radians anticlockwise.
    /// A range of a whole turn or more is no limit.
    pub twist: [f32; 2],
    /// It breaks if a step's mean force is more, in N.
    pub breaking_force: f32,
    /// The same for the torque that holds its angles, in N·m.
    pub breaking_torque: f32,
    /// The two bodies collide with each other too.
    pub collides: bool,
}

/// Marks a [`SimJoint`] that has broken. Insert a new one to mend it.
#[derive(Component, Reflect, Clone, Copy, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
pub struct SimJointBroken;

/// A joint's bodies, space, pivots and axis.
type Geometry = (Entity, Option<Entity>, Option<Entity>, [Vec3; 2], Vec3);

/// The frames that a geometry gave. They outlast the device's joint, since the bodies move on.
#[derive(Component, Clone, Default)]
#[component(clone_behavior = Ignore)]
pub(super) struct Anchored(pub Option<(Geometry, Frames)>);

/// A joint's pivot and axes in the frame of each body's entity, or of the world. The axis is Y.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Frames {
    anchors: [Vec4; 2],
    axes: [Quat; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceJoint {
    frames: Frames,
    lengths: [f32; 2],
    /// Of the second against the first.
    twists: [f32; 2],
    swing: f32,
    most_force: f32,
    most_torque: f32,
    is_distance: u32,
    /// Their slots. The world has none.
    bodies: [u32; 2],
    is_alive: u32,
    unused: u32,
}

impl SimJoint {
    /// They move as one. With no `second`, any joint holds on to the world.
    pub fn fixed(first: Entity, second: impl Into<Option<Entity>>, pivot: Vec3) -> Self {
        Self {
            first,
            second: second.into(),
            space: None,
            pivots: [pivot; 2],
            axis: Vec3::Y,
            length: [0.0; 2],
            swing: 0.0,
            twist: [0.0; 2],
            breaking_force: f32::INFINITY,
            breaking_torque: f32::INFINITY,
            collides: false,
        }
    }

    /// They turn about an axis through the pivot.
    pub fn hinge(
        first: Entity,
        second: impl Into<Option<Entity>>,
        pivot: Vec3,
        axis: Vec3,
    ) -> Self {
        let twist = [f32::NEG_INFINITY, f32::INFINITY];
        Self { axis, twist, ..Self::fixed(first, second, pivot) }
    }

    /// They turn any way about the pivot.
    pub fn ball(first: Entity, second: impl Into<Option<Entity>>, pivot: Vec3) -> Self {
        Self { swing: f32::INFINITY, ..Self::hinge(first, second, pivot, Vec3::Y) }
    }

    /// A pivot on each stays as far from the other as it is now. They collide.
    pub fn distance(first: Entity, second: impl Into<Option<Entity>>, pivots: [Vec3; 2]) -> Self {
        let length = [pivots[0].distance(pivots[1]); 2];
        Self { pivots, length, collides: true, ..Self::ball(first, second, Vec3::ZERO) }
    }

    /// Takes its pivots and its axis along that entity's axes and from its origin, as a prefab's are.
    /// They are still in metres, whatever its scale.
    #[must_use]
    pub fn within(self, entity: Entity) -> Self {
        Self { space: Some(entity), ..self }
    }

    /// Sets the [`length`](Self::length). From 0, a distance joint is a rope.
    #[must_use]
    pub fn with_length(self, least: f32, most: f32) -> Self {
        Self { length: [least, most], ..self }
    }

    /// Sets the axis and the [`swing`](Self::swing).
    #[must_use]
    pub fn with_swing(self, axis: Vec3, swing: f32) -> Self {
        Self { axis, swing, ..self }
    }

    /// Sets the [`twist`](Self::twist).
    #[must_use]
    pub fn with_twist(self, least: f32, most: f32) -> Self {
        Self { twist: [least, most], ..self }
    }

    /// Sets the [`breaking_force`](Self::breaking_force).
    #[must_use]
    pub fn breaking_at(self, breaking_force: f32) -> Self {
        Self { breaking_force, ..self }
    }

    /// Its first body, and its second.
    pub fn bodies(&self) -> (Entity, Option<Entity>) {
        (self.first, self.second)
    }

    pub(super) fn geometry(&self) -> Geometry {
        (self.first, self.second, self.space, self.pivots, self.axis)
    }

    pub(super) fn validate(&self) -> Result<(), ClErrorKind> {
        let Self { first, second, axis, length, twist, .. } = *self;
        let pivots = self.pivots.iter().flat_map(Vec3::to_array);
        let unsigned =
            |field, value| ClErrorKind::require_range(field, [value], 0.0..=f32::INFINITY);
        let is_length =
            0.0 <= length[0] && length[0] <= length[1].min(MAX_MAGNITUDE) && !length[1].is_nan();
        let is_angle = |it: f32, unlimited| it.abs() <= TAU || it == unlimited;
        let is_twist = twist[0] <= twist[1]
            && is_angle(twist[0], f32::NEG_INFINITY)
            && is_angle(twist[1], f32::INFINITY);
        ClErrorKind::require(second != Some(first), "second", "another body", second)
            .and(ClErrorKind::require_range("pivots", pivots, -MAX_MAGNITUDE..=MAX_MAGNITUDE))
            .and(ClErrorKind::require(Dir3::new(axis).is_ok(), "axis", "a direction", axis))
            .and(ClErrorKind::require(is_length, "length", "ascending from 0 or more", length))
            .and(ClErrorKind::require(
                is_twist,
                "twist",
                "ascending, and within a turn of 0 in radians",
                twist,
            ))
            .and(unsigned("swing", self.swing))
            .and(unsigned("breaking_force", self.breaking_force))
            .and(unsigned("breaking_torque", self.breaking_torque))
            .map_err(|error| error.within("SimJoint"))
    }

    /// From the bodies' `poses` in its space.
    pub(super) fn frames(&self, poses: [Isometry3d; 2]) -> Frames {
        let axes = Quat::from_rotation_arc(Vec3::Y, self.axis.normalize());
        let anchor = |end: usize| poses[end].inverse_transform_point(self.pivots[end]).extend(0.0);
        Frames {
            anchors: [0, 1].map(anchor),
            axes: poses.map(|pose| pose.rotation.inverse() * axes),
        }
    }

    pub(super) fn on_device(&self, frames: Frames, bodies: [u32; 2]) -> DeviceJoint {
        let [least, most] = self.twist;
        DeviceJoint {
            frames,
            lengths: self.length,
            twists: if most - least < TAU {
                [-most, -least]
            } else {
                [-f32::INFINITY, f32::INFINITY]
            },
            swing: if self.swing < PI { self.swing } else { f32::INFINITY },
            most_force: self.breaking_force,
            most_torque: self.breaking_torque,
            is_distance: u32::from(self.length[1] > 0.0),
            bodies,
            is_alive: 1,
            unused: 0,
        }
    }
}
