//! How particles look, as plain data. It needs no renderer, so a server loads the same effect files
//! as a game.
#![forbid(unsafe_code)]

mod link;
mod modes;
pub mod rgba;
mod style;

pub use link::AssetLink;
pub use modes::{Flipbook, ParticleBlend, ParticleFacing, ParticleGeometry, ParticleLighting};
pub use style::ParticleStyle;

/// The names that most users need.
pub mod prelude {
    pub use crate::{
        Flipbook, ParticleBlend, ParticleFacing, ParticleGeometry, ParticleLighting, ParticleStyle,
    };
}
