use std::ops::{Add, Mul, Sub};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

/// A displacement, a velocity or an acceleration of a body, in world space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Twist {
    /// Of its centre of mass.
    pub linear: Vec3,
    /// About that, as a scaled axis.
    pub angular: Vec3,
}

impl Twist {
    pub(super) fn zip(self, other: Self, join: impl Fn(Vec3, Vec3) -> Vec3) -> Self {
        Self { linear: join(self.linear, other.linear), angular: join(self.angular, other.angular) }
    }

    /// The lengths of its two parts.
    pub(super) fn sizes(self) -> Vec2 {
        vec2(self.linear.length(), self.angular.length())
    }

    pub(super) fn at_most(self, sizes: Vec2) -> Self {
        let shorten =
            |it: Vec3, most| if it.length() > most { it * (most / it.length()) } else { it };
        Self { linear: shorten(self.linear, sizes.x), angular: shorten(self.angular, sizes.y) }
    }

    pub(super) fn on_device(self) -> [Vec4; 2] {
        [self.linear.extend(0.0), self.angular.extend(0.0)]
    }

    pub(super) fn from_device([linear, angular]: [Vec4; 2]) -> Self {
        Self { linear: linear.xyz(), angular: angular.xyz() }
    }
}

impl Add for Twist {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, Vec3::add)
    }
}

impl Sub for Twist {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, Vec3::sub)
    }
}

impl Mul<f32> for Twist {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self { linear: self.linear * factor, angular: self.angular * factor }
    }
}
