//! Records a view's compute pass and its draws.

use std::sync::Arc;

use bevy::{
    core_pipeline::core_3d::Transparent3d,
    ecs::{
        query::ROQueryItem,
        system::{SystemParamItem, lifetimeless::SRes},
    },
    prelude::*,
    render::{
        diagnostic::{DiagnosticsRecorder, RecordDiagnostics},
        render_phase::{RenderCommand, RenderCommandResult, TrackedRenderPass},
        render_resource::{ComputePassDescriptor, ComputePipeline, PipelineCache, RenderPipeline},
        renderer::{CurrentView, RenderContext, RenderDevice},
    },
};
use wgpu::{CommandBuffer, CommandEncoder};

use super::{
    pipelines::ViewPipelines,
    prepare::{CELL, DRAW_ARGS_SIZE, Scratch, TILE, ViewDraw, grid},
};
use crate::particles::errand::Errand;

/// These match `splat.wesl`.
const GROUP_SIZE: u32 = 256;
const GROUPS_PER_ROW: u32 = 4096;

/// The passes feed each other, so none runs until all are compiled.
fn compiled<'a>(
    cache: &'a PipelineCache,
    ids: &ViewPipelines,
) -> Option<([&'a ComputePipeline; 2], [&'a RenderPipeline; 2])> {
    Some((
        [cache.get_compute_pipeline(ids.begin_tiles)?, cache.get_compute_pipeline(ids.splat)?],
        [cache.get_render_pipeline(ids.light)?, cache.get_render_pipeline(ids.quads)?],
    ))
}

/// Starts to encode the compute pass, which is then ready when the view's turn comes.
pub(super) fn encode_ahead(
    draw: &Arc<ViewDraw>,
    cache: &PipelineCache,
    device: &RenderDevice,
) -> Option<Errand<CommandBuffer>> {
    let pipelines = compiled(cache, &draw.pipelines)?.0.map(ComputePipeline::clone);
    let (draw, device) = (draw.clone(), device.clone());
    Some(Errand::start(move || {
        let mut encoder = device.create_command_encoder(&default());
        encode(&draw, pipelines.each_ref(), &mut encoder, None);
        encoder.finish()
    }))
}

pub(super) fn splat(
    view: Res<CurrentView>,
    scratch: Res<Scratch>,
    cache: Res<PipelineCache>,
    mut context: RenderContext,
) {
    let Some(draw) = scratch.views.get(&view.0) else { return };
    if let Some(commands) = scratch.encoded.get(&view.0).and_then(Errand::finish) {
        context.add_command_buffer(commands);
    } else if let Some((pipelines, _)) = compiled(&cache, &draw.pipelines) {
        let diagnostics = context.diagnostic_recorder();
        encode(draw, pipelines, context.command_encoder(), diagnostics.as_deref());
    }
}

fn encode(
    draw: &ViewDraw,
    [begin_tiles, splat]: [&ComputePipeline; 2],
    encoder: &mut CommandEncoder,
    diagnostics: Option<&DiagnosticsRecorder>,
) {
    for batch in &draw.batches {
        encoder.clear_buffer(&batch.quad_list, 0, Some(DRAW_ARGS_SIZE));
    }
    let label = "opencl_particles_splat";
    let mut pass = encoder
        .begin_compute_pass(&ComputePassDescriptor { label: Some(label), timestamp_writes: None });
    let span = diagnostics.pass_span(&mut pass, label);
    let mut tiles = draw.light_size.map(|size| grid(size, TILE));
    for batch in &draw.batches {
        pass.set_bind_group(0, &batch.particles_group, &[draw.view_offset]);
        pass.set_bind_group(1, &batch.splat_group, &[]);
        if let Some(tiles) = tiles.take() {
            pass.set_pipeline(begin_tiles);
            pass.dispatch_workgroups(tiles.x, tiles.y, 1);
        }
        let groups = batch.particles.div_ceil(GROUP_SIZE);
        pass.set_pipeline(splat);
        pass.dispatch_workgroups(groups.min(GROUPS_PER_ROW), groups.div_ceil(GROUPS_PER_ROW), 1);
    }
    span.end(&mut pass);
}

pub(super) struct DrawParticles;

impl RenderCommand<Transparent3d> for DrawParticles {
    type Param = (SRes<Scratch>, SRes<PipelineCache>);
    type ViewQuery = Entity;
    type ItemQuery = ();

    fn render<'w>(
        _: &Transparent3d,
        view: ROQueryItem<'w, '_, Entity>,
        _: Option<()>,
        (scratch, cache): SystemParamItem<'w, '_, Self::Param>,
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let Some(draw) = scratch.into_inner().views.get(&view) else {
            return RenderCommandResult::Skip;
        };
        let Some((_, [light, quads])) = compiled(cache.into_inner(), &draw.pipelines) else {
            return RenderCommandResult::Skip;
        };
        for (index, batch) in draw.batches.iter().enumerate() {
            pass.set_bind_group(0, &batch.particles_group, &[draw.view_offset]);
            pass.set_bind_group(1, &batch.draw_group, &[]);
            if let Some(size) = draw.light_size.filter(|_| index == 0) {
                pass.set_render_pipeline(light);
                pass.draw(0..6 * grid(size, CELL).element_product(), 0..1);
            }
            pass.set_render_pipeline(quads);
            pass.draw_indirect(&batch.quad_list, 0);
        }
        RenderCommandResult::Success
    }
}
