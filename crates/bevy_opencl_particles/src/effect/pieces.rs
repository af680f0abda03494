//! The types of an effect's fields.

use bevy::prelude::*;
use bevy_opencl_style::AssetLink;
use bevy_opencl_world::SimLayers;
use serde::{Deserialize, Serialize};

use super::ParticleEffect;

/// Where particles are born, evenly, and which way they head. The emitter's transform moves, turns
/// and scales it.
#[derive(Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum EmitterShape {
    /// At the emitter, in any direction.
    Point,
    /// Within a ball of this radius, outwards.
    Sphere(f32),
    /// On its surface, outwards.
    SphereSurface(f32),
    /// Within a disc of this radius around Y, outwards.
    Circle(f32),
    /// On its edge, outwards.
    CircleEdge(f32),
    /// Within a disc around Y, upwards.
    Cone {
        /// The widest angle to Y.
        angle: f32,
        /// The disc's.
        #[serde(default)]
        radius: f32,
    },
    /// Within a box of this size, upwards.
    Box(Vec3),
    /// On a mesh's triangles, along their normals. It must keep `RenderAssetUsages::MAIN_WORLD`.
    Mesh(AssetLink<Mesh>),
}

/// When an effect emits. Its clock runs while the emitter is `emitting`.
#[derive(Reflect, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EffectTimeline {
    /// The time before the first cycle.
    pub delay: f32,
    /// How long the rates apply in each cycle. Without it, all the time.
    pub duration: Option<f32>,
    /// Further bursts: the time into each cycle, and the count.
    pub bursts: Vec<(f32, u32)>,
    /// The time from one cycle to the next. Without it, there is one.
    pub period: Option<f32>,
    /// How many cycles. Without it, they never end.
    pub cycles: Option<u32>,
}

/// The coordinates that particles live in.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EffectSpace {
    /// The emitter leaves them behind.
    World,
    /// They move, turn and spread out with the emitter.
    Local,
}

/// What happens when a particle meets a `SimCollider`.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ParticleCollision {
    /// The layers of the colliders that count.
    pub layers: SimLayers,
    /// How far its centre stays from them.
    pub radius: f32,
    /// The share of its speed into the surface that it keeps, from 0 to 1.
    pub bounce: f32,
    /// The coefficient of friction.
    pub friction: f32,
    /// It dies at the first touch.
    pub kills: bool,
    /// The emitter gets [`ParticleHits`](crate::ParticleHits).
    pub reports: bool,
    /// A slower touch that does not kill is not reported, and sets off no sub-emitter.
    pub least_speed: f32,
}

impl Default for ParticleCollision {
    fn default() -> Self {
        Self {
            layers: SimLayers::DEFAULT,
            radius: 0.0,
            bounce: 0.3,
            friction: 0.3,
            kills: false,
            reports: false,
            least_speed: 0.5,
        }
    }
}

/// An effect whose particles are born from those of another.
#[derive(Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(no_field_bounds)]
#[serde(deny_unknown_fields)]
pub struct SubEmitter {
    /// When.
    pub on: EmitOn,
    /// It lives in world space, and has no timeline.
    pub effect: ParticleEffect,
}

/// What sets off a [`SubEmitter`].
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EmitOn {
    /// Each death, of whatever cause, gives a `burst`.
    Death,
    /// Each particle's first collision in a step gives a `burst`, whose Y is the surface's normal.
    Collision,
    /// Each particle emits at `rate` while it lives.
    Life,
}

/// A property or an attribute. Make one with `.into()`. In a file it is `1.0` or `(1.0, 2.0)`.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or 2 to 4 of them in parentheses")]
#[expect(missing_docs, reason = "they are OpenCL C's types")]
pub enum EffectValue {
    Float(f32),
    Float2(Vec2),
    Float3(Vec3),
    Float4(Vec4),
}

impl EffectValue {
    pub(crate) fn words(&self) -> &[f32] {
        match self {
            Self::Float(value) => std::slice::from_ref(value),
            Self::Float2(value) => value.as_ref(),
            Self::Float3(value) => value.as_ref(),
            Self::Float4(value) => value.as_ref(),
        }
    }

    pub(crate) fn padded(&self) -> Vec4 {
        Vec4::from_array(std::array::from_fn(|at| self.words().get(at).copied().unwrap_or(0.0)))
    }
}

macro_rules! from_values {
    ($($variant:ident($value:ty)),*) => {$(
        impl From<$value> for EffectValue {
            fn from(value: $value) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

from_values!(Float(f32), Float2(Vec2), Float3(Vec3), Float4(Vec4));

/// Statements of OpenCL C. Make one with `.into()`. It is trusted, as a shader is.
#[derive(Reflect, Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EffectSnippet {
    /// The statements.
    pub code: String,
    /// The file and the line that errors count from.
    #[serde(skip)]
    pub(crate) origin: Option<(String, usize)>,
}

impl PartialEq for EffectSnippet {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl From<&str> for EffectSnippet {
    fn from(code: &str) -> Self {
        Self { code: code.to_owned(), origin: None }
    }
}
