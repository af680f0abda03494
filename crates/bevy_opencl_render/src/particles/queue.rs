//! Receives each stream's frame, and decides what every view draws and how.

use bevy::{
    camera::visibility::RenderLayers,
    core_pipeline::core_3d::{Transparent3d, TransparentSortingInfo3d},
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{
        camera::ExtractedCamera,
        render_phase::{DrawFunctions, PhaseItemExtraIndex, ViewSortedRenderPhases},
        render_resource::{PipelineCache, TextureUsages},
        renderer::{RenderDevice, RenderQueue},
        sync_world::MainEntity,
        view::ExtractedView,
    },
};

use super::{
    draw::DrawParticles,
    extract::Styles,
    pipelines::{Pipelines, ViewPipelines},
    prepare::LIGHT_BYTES_PER_PIXEL,
    stream::Streams,
    tables::{self, VisibleParticles},
};
use crate::DrawableFrame;

/// With fewer particles than one to this many pixels, quads cost less than a light buffer's
/// clearing and drawing.
const PIXELS_PER_PARTICLE: u64 = 64;

/// How particles up to 8 pixels wide are drawn. Larger ones are always quads. Both ways light the
/// same pixels, so this is a matter of speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rasterizer {
    /// Splats, except in an HDR view that has few particles.
    #[default]
    Auto,
    /// A compute shader adds them up.
    Splats,
    /// The GPU's rasteriser draws them.
    Quads,
}

#[derive(Resource, Default)]
pub(super) struct ViewBatches(pub EntityHashMap<ViewPlan>);

pub(super) struct ViewPlan {
    pub visible: VisibleParticles,
    pub pipelines: ViewPipelines,
    pub size: UVec2,
    pub splats: bool,
}

/// Skipping a system spares the thread pool a task, which is most of what an idle plugin costs.
pub(super) fn has_work(
    styles: Res<Styles>,
    streams: Res<Streams>,
    plans: Res<ViewBatches>,
) -> bool {
    !(styles.visible.is_empty() && plans.0.is_empty()) || streams.have_news()
}

pub(super) fn queue_views(
    mut plans: ResMut<ViewBatches>,
    mut streams: ResMut<Streams>,
    mut pipelines: ResMut<Pipelines>,
    mut phases: ResMut<ViewSortedRenderPhases<Transparent3d>>,
    mut views: Query<(
        Entity,
        &MainEntity,
        &ExtractedCamera,
        &ExtractedView,
        &mut Camera3d,
        &Msaa,
        Option<&RenderLayers>,
    )>,
    (device, queue, cache): (Res<RenderDevice>, Res<RenderQueue>, Res<PipelineCache>),
    draw_functions: Res<DrawFunctions<Transparent3d>>,
    drawable: Res<DrawableFrame>,
    styles: Res<Styles>,
) {
    streams.update(*drawable, &queue);
    plans.0.clear();
    if styles.visible.is_empty() {
        return;
    }

    let limits = device.limits();
    for (entity, main_entity, extracted, view, mut camera, msaa, layers) in &mut views {
        let Some(phase) = phases.get_mut(&view.retained_view_entity) else { continue };
        // Both are set up before there is a frame, so that the first one is drawn on time.
        let pipelines = pipelines.for_view(&cache, view.target_format, *msaa);
        camera.depth_texture_usages = (TextureUsages::from(camera.depth_texture_usages)
            | TextureUsages::TEXTURE_BINDING)
            .into();

        let mut visible = VisibleParticles::default();
        for (records, clouds) in streams.open.iter().filter_map(|stream| stream.current()) {
            visible.add(
                records,
                clouds,
                &styles,
                layers.unwrap_or_default(),
                tables::window(&limits),
            );
        }
        if visible.batches.is_empty() {
            continue;
        }
        phase.add_transient(Transparent3d {
            sorting_info: TransparentSortingInfo3d::Sorted {
                mesh_center: visible.center(),
                depth_bias: 0.0,
            },
            distance: 0.0,
            pipeline: pipelines.quads,
            entity: (entity, *main_entity),
            draw_function: draw_functions.read().id::<DrawParticles>(),
            batch_range: 0..1,
            extra_index: PhaseItemExtraIndex::None,
            indexed: false,
        });
        let size = view.viewport.zw();
        let pixels = size.as_u64vec2().element_product();
        let wants_splats = match styles.rasterizer {
            // An 8-bit target rounds after each quad, so faint particles would change with the way.
            Rasterizer::Auto => !extracted.hdr || visible.particles * PIXELS_PER_PARTICLE >= pixels,
            rasterizer => rasterizer == Rasterizer::Splats,
        };
        let splats = wants_splats
            && pixels * LIGHT_BYTES_PER_PIXEL <= limits.max_storage_buffer_binding_size;
        plans.0.insert(entity, ViewPlan { visible, pipelines, size, splats });
    }
}
