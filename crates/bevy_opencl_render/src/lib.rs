//! Hands OpenCL buffers to Bevy's renderer, as meshes, textures, storage buffers or particles. It
//! simulates nothing.

mod output;
#[cfg(feature = "overlay")]
mod overlay;
mod particles;
mod plugin;
mod transport;

pub use bevy_opencl_style as style;
pub use output::{ClMesh, ClStorage, ClTexture, MeshSpan, MeshWriter, OpenMeshes};
#[cfg(feature = "overlay")]
pub use overlay::{ClOverlay, ClOverlayPlugin};
pub use particles::{
    ClParticles, DrawsParticles, LoadedStyle, OpenParticles, ParticleCloud, ParticleViews,
    ParticleWriter, Rasterizer, RecordLayout,
};
pub use plugin::{ClRenderPlugin, ClRenderSettings};
pub use transport::{
    ClTransport, DrawableFrame, HandoffReceiver, HandoffSender, OpenFrame, Transport, handoff,
};

/// The names that most users need.
pub mod prelude {
    pub use bevy_opencl_style::prelude::*;

    #[cfg(feature = "overlay")]
    pub use crate::ClOverlay;
    pub use crate::{
        ClMesh, ClParticles, ClRenderSettings, ClStorage, ClTexture, ClTransport, Transport,
    };
}
