#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use bevy::app::{PluginGroup, PluginGroupBuilder};
#[cfg(feature = "avian")]
pub use bevy_opencl_avian as avian;
pub use bevy_opencl_ecs::*;
#[cfg(feature = "particles")]
pub use bevy_opencl_particles as particles;
#[cfg(feature = "physics")]
pub use bevy_opencl_physics as physics;
#[cfg(feature = "render")]
pub use bevy_opencl_render as render;
#[cfg(any(feature = "particles", feature = "physics"))]
pub use bevy_opencl_world as world;

/// The names that most users need.
pub mod prelude {
    #[cfg(feature = "avian")]
    pub use bevy_opencl_avian::prelude::*;
    pub use bevy_opencl_ecs::prelude::*;
    #[cfg(feature = "particles")]
    pub use bevy_opencl_particles::prelude::*;
    #[cfg(feature = "physics")]
    pub use bevy_opencl_physics::prelude::*;
    #[cfg(feature = "render")]
    pub use bevy_opencl_render::prelude::*;
    #[cfg(any(feature = "particles", feature = "physics"))]
    pub use bevy_opencl_world::prelude::*;

    pub use crate::OpenClPlugins;
}

/// Every plugin of the enabled features. Add it after `DefaultPlugins`, or, with no renderer, after
/// `MinimalPlugins` and `AssetPlugin`.
pub struct OpenClPlugins;

impl PluginGroup for OpenClPlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>().add(ClPlugin);
        #[cfg(feature = "render")]
        let group = group.add(render::ClRenderPlugin);
        #[cfg(feature = "overlay")]
        let group = group.add(render::ClOverlayPlugin);
        #[cfg(any(feature = "particles", feature = "physics"))]
        let group = group.add(world::ClWorldPlugin);
        #[cfg(feature = "particles")]
        let group = group.add(particles::ClParticlesPlugin);
        #[cfg(feature = "physics")]
        let group = group.add(physics::ClPhysicsPlugin);
        #[cfg(feature = "avian")]
        let group = group.add(avian::ClAvianPlugin);
        group
    }
}
