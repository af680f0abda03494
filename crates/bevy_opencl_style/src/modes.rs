//! The choices within a style.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::AssetLink;

/// What is drawn for each particle.
#[derive(Reflect, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ParticleGeometry {
    /// A rectangle.
    #[default]
    Quad,
    /// A mesh of triangles, scaled by the size. Its normals, UVs and colours are used.
    Mesh(AssetLink<Mesh>),
    /// One band through all the particles, in the order of their births. A dead one breaks it.
    Ribbon,
    /// A band along each particle's own path, which narrows and fades towards its end.
    Trail {
        /// How far back it reaches.
        seconds: f32,
        /// The places that it remembers, from 2 to 256. Each takes 12 bytes.
        points: u32,
    },
}

/// How a quad or a mesh is turned. Bands always face the camera.
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ParticleFacing {
    /// Flat to the screen.
    #[default]
    Camera,
    /// With its top along the velocity.
    Velocity {
        /// It also reaches back to where the particle was this many seconds ago.
        stretch: f32,
    },
    /// With its front towards this direction.
    Fixed(Vec3),
    /// Each particle's rotation is about a random axis of its own.
    Tumbling,
}

/// How particles combine with what is behind them.
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ParticleBlend {
    /// They add their colour times alpha.
    #[default]
    Add,
    /// They cover it by their alpha, sorted by depth.
    Alpha,
    /// They cover it by their alpha and add their colour as it is, sorted by depth.
    Premultiplied,
    /// They multiply it by their colour, as far as their alpha says.
    Multiply,
    /// They are solid where their alpha is at least this.
    Mask(f32),
    /// They are solid.
    Opaque,
    /// They are balls that merge into one refracting surface. Each stands for a cube of liquid two
    /// thirds as wide as itself, so the size should be 1.5 times their spacing.
    Liquid {
        /// The depth, in world units, at which the liquid shows the style's colour. Much deeper, it
        /// is opaque.
        clarity: f32,
    },
}

impl ParticleBlend {
    /// Whether the picture depends on the order of drawing.
    pub fn is_sorted(self) -> bool {
        matches!(self, Self::Alpha | Self::Premultiplied)
    }

    /// Whether particles write depth.
    pub fn is_solid(self) -> bool {
        matches!(self, Self::Mask(_) | Self::Opaque | Self::Liquid { .. })
    }
}

/// A texture that is a grid of frames, in rows from the top left.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flipbook {
    /// Frames across.
    pub columns: u32,
    /// Frames down.
    pub rows: u32,
    /// How often all the frames play in a life; 0 keeps the first.
    pub loops: f32,
    /// Each particle starts on a random frame.
    pub random_start: bool,
}

impl Default for Flipbook {
    fn default() -> Self {
        Self { columns: 1, rows: 1, loops: 1.0, random_start: false }
    }
}

/// The surface of particles that take Bevy's lights, shadows and fog.
#[derive(Reflect, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ParticleLighting {
    /// As `StandardMaterial::perceptual_roughness`, from 0 to 1.
    pub roughness: f32,
    /// From 0 to 1.
    pub metallic: f32,
    /// They also give off their colour times this.
    pub glow: f32,
}

impl Default for ParticleLighting {
    fn default() -> Self {
        Self { roughness: 0.5, metallic: 0.0, glow: 0.0 }
    }
}
