//! Draws all of a view's liquids as one surface, which is found in screen space.
//!
//! 1. The scene's colour and depth are copied.
//! 2. The particles are drawn as balls, and their depth is smoothed into the surface.
//! 3. They are drawn again at a lower resolution, to add up what lies along each ray.
//! 4. The surface is shaded over the scene, and writes its depth.

mod draw;
mod pipelines;
mod prepare;

use std::ops::Range;

use bevy::{
    asset::embedded_asset,
    core_pipeline::Core3d,
    prelude::*,
    render::{GpuResourceAppExt, RenderApp},
    shader::load_shader_library,
};
pub(super) use pipelines::{Passes, Pipelines};
pub(super) use prepare::Prepared;

use super::draw::{Solids, solids};

/// The pixels across a texel of the sums along rays.
const COARSENESS: u32 = 4;

pub(super) struct Plan {
    pub passes: Passes,
    /// The instances of each batch that are liquid.
    pub instances: Vec<(usize, Range<u32>)>,
    /// Of the viewport.
    pub size: UVec2,
    /// What the surface reflects where there is no environment map.
    pub sky: LinearRgba,
}

pub(super) fn plugin(app: &mut App) {
    load_shader_library!(app, "screen.wesl");
    load_shader_library!(app, "optics.wesl");
    embedded_asset!(app, "scene.wesl");
    embedded_asset!(app, "balls.wesl");
    embedded_asset!(app, "smooth.wesl");
    embedded_asset!(app, "coarse.wesl");
    embedded_asset!(app, "volume.wesl");
    embedded_asset!(app, "lit.wesl");
    app.sub_app_mut(RenderApp)
        .init_gpu_resource::<Pipelines>()
        .add_systems(Core3d, draw::liquid.run_if(draw::has_liquid).after(solids).in_set(Solids));
}
