use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_ecs::ClQueue;
use bevy_opencl_style::ParticleStyle;

/// Keeps an entity's style ready for a [`ParticleCloud`](crate::ParticleCloud).
#[derive(Component, Default)]
pub struct LoadedStyle {
    given: Option<ParticleStyle>,
    loaded: Option<Arc<ParticleStyle>>,
}

impl LoadedStyle {
    /// `style`, checked and loaded if it differs from the last. An invalid one is reported.
    pub fn get(
        &mut self,
        entity: Entity,
        style: &ParticleStyle,
        server: &AssetServer,
        queue: &mut ClQueue,
    ) -> Option<Arc<ParticleStyle>> {
        if self.given.as_ref() != Some(style) {
            let loaded = style.loaded_for_points(server);
            self.loaded = loaded.map_err(|error| queue.report(Some(entity), error)).ok();
            self.given = Some(style.clone());
        }
        self.loaded.clone()
    }
}
