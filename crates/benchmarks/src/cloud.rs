//! The Cloud scene, described once for every engine.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

pub const RADIUS: f32 = 10.0;
pub const SPEED: f32 = 0.5;
pub const GRAVITY: Vec3 = vec3(0.0, -0.5, 0.0);
pub const DRAG: f32 = 0.1;
pub const LIFETIME: f32 = 100.0;
/// About two pixels, from the camera.
pub const SIZE: f32 = 0.046;
pub const CAMERA_DISTANCE: f32 = 30.0;
pub const COLORS: [(f32, Vec4); 2] =
    [(0.0, vec4(0.1, 0.05, 0.02, 1.0)), (1.0, vec4(0.02, 0.05, 0.1, 1.0))];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cloud {
    pub count: u32,
    pub emitters: u32,
    pub drawn: bool,
    pub seed: u32,
}

impl Cloud {
    /// The particles of each of `emitters` emitters.
    pub fn shares(&self, emitters: u32) -> impl Iterator<Item = u32> + use<> {
        let count = self.count;
        (0..emitters.min(count))
            .map(move |index| count / emitters + u32::from(index < count % emitters))
    }

    pub fn visibility(&self) -> Visibility {
        if self.drawn { Visibility::Visible } else { Visibility::Hidden }
    }
}

/// Marks every emitter of the scene.
#[derive(Component)]
pub struct CloudEmitter;
