//! The Cloud scene, described once for every engine.

use bevy::{
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use serde::{Deserialize, Serialize};

pub const RADIUS: f32 = 10.0;
pub const SPEED: f32 = 0.5;
pub const GRAVITY: Vec3 = vec3(0.0, -0.5, 0.0);
pub const DRAG: f32 = 0.1;
pub const LIFETIME: f32 = 100.0;
/// About two pixels, from the camera.
pub const SIZE: f32 = 0.046;
pub const CAMERA_DISTANCE: u16 = 30;
pub const COLORS: [(f32, Vec4); 2] =
    [(0.0, vec4(0.1, 0.05, 0.02, 1.0)), (1.0, vec4(0.02, 0.05, 0.1, 1.0))];

/// About 32 pixels.
pub const SPRITE_SIZE: f32 = 16.0 * SIZE;
pub const RIBBON_RADIUS: f32 = 2.0;
/// The angle between two points of a ribbon, which is an open ring.
pub const RIBBON_TURN: f32 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Plain,
    /// The emitters share this many [different](Twist) effects.
    Varied(u32),
    /// Textured and blended.
    Sprites,
    /// One for each emitter.
    Ribbons,
    /// Among this many moving spheres. Hanabi has no collisions.
    Colliding(u32),
}

/// How an effect differs from the plain one.
pub struct Twist {
    pub drag: f32,
    pub radial_acceleration: Option<f32>,
    /// From half to one and a half times the size.
    pub has_random_size: bool,
    pub is_local: bool,
    /// Too far out to kill any.
    pub kill_radius: Option<f32>,
    /// An acceleration along X that is written into the effect's code.
    pub coded_push: Option<f32>,
}

impl Twist {
    /// 0 is the plain effect.
    pub fn number(number: u32) -> Self {
        let has = |bit: u32| number >> bit & 1 == 1;
        Self {
            drag: DRAG + 0.01 * number as f32,
            radial_acceleration: has(0).then_some(-0.1),
            has_random_size: has(1),
            is_local: has(2),
            kill_radius: has(3).then_some(1e4),
            coded_push: (number % 5 == 4).then_some(0.002 * number as f32),
        }
    }
}

/// A white disc that fades to its edge.
pub fn sprite_image() -> Image {
    let texel = |index: u32| {
        let radius = (uvec2(index % 64, index / 64).as_vec2() - 31.5).length() / 32.0;
        [255, 255, 255, (255.0 * (1.0 - radius)) as u8]
    };
    let (size, texels) =
        (Extent3d { width: 64, height: 64, ..default() }, (0..64 * 64).flat_map(texel));
    Image::new(
        size,
        TextureDimension::D2,
        texels.collect(),
        TextureFormat::Rgba8UnormSrgb,
        default(),
    )
}

/// Places all through the Cloud's sphere.
pub fn places(seed: u32) -> impl Iterator<Item = Vec3> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let in_cube =
        std::iter::repeat_with(move || Vec3::from([(); 3].map(|()| 2.0 * random.f32() - 1.0)));
    in_cube.filter(|place| place.length() < 1.0).map(|place| place * RADIUS)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cloud {
    pub form: Form,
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

    pub fn twist_of(&self, emitter: u32) -> u32 {
        if let Form::Varied(effects) = self.form { emitter % effects } else { 0 }
    }

    /// Those of the emitters, in order.
    pub fn transforms(&self) -> impl Iterator<Item = Transform> + use<> {
        let spread = f32::from(self.form == Form::Ribbons);
        places(self.seed).map(move |place| Transform::from_translation(place * spread))
    }

    pub fn visibility(&self) -> Visibility {
        if self.drawn { Visibility::Visible } else { Visibility::Hidden }
    }
}

/// Marks every emitter of the scene.
#[derive(Component)]
pub struct CloudEmitter;
