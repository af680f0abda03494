//! Hands OpenCL buffers to Bevy's renderer, and draws them as particles. It simulates nothing.

#[cfg(feature = "overlay")]
mod overlay;
mod particles;
mod plugin;
mod transport;

#[cfg(feature = "overlay")]
pub use overlay::{ClOverlay, ClOverlayPlugin};
pub use particles::{ClParticles, ParticleCloud, ParticleStream, ParticleStyle, Rasterizer};
pub use plugin::{ClRenderPlugin, ClRenderSettings};
pub use transport::{
    ClTransport, DrawableFrame, HandoffReceiver, HandoffSender, OpenFrame, Transport, handoff,
};

/// The names that most users need.
pub mod prelude {
    #[cfg(feature = "overlay")]
    pub use crate::ClOverlay;
    pub use crate::{ClParticles, ClRenderSettings, ClTransport, ParticleStyle, Transport};
}
