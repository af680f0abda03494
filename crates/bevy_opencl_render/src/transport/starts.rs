//! Tells one of the renderer's devices from the next. wgpu's own ids repeat in each instance.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bevy::{
    prelude::*,
    render::{RenderApp, RenderStartup},
};

/// How often the renderer has started. Clones share the count.
#[derive(Resource, Clone, Default)]
pub(crate) struct RendererStarts(Arc<AtomicU64>);

impl RendererStarts {
    pub fn plugin(app: &mut App) {
        let starts = Self::default();
        app.insert_resource(starts.clone())
            .sub_app_mut(RenderApp)
            .add_systems(RenderStartup, move || _ = starts.0.fetch_add(1, Ordering::Relaxed));
    }

    /// The first device is there ahead of the first start.
    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed).max(1)
    }
}
