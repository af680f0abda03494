//! Records a view's compute pass and its draws.

use bevy::{
    core_pipeline::core_3d::Transparent3d,
    ecs::{
        query::ROQueryItem,
        system::{SystemParamItem, lifetimeless::SRes},
    },
    prelude::*,
    render::{
        diagnostic::RecordDiagnostics,
        render_phase::{RenderCommand, RenderCommandResult, TrackedRenderPass},
        render_resource::{ComputePassDescriptor, ComputePipeline, PipelineCache, RenderPipeline},
        renderer::{CurrentView, RenderContext},
    },
};

use super::{
    pipelines::ViewPipelines,
    prepare::{CELL, DRAW_ARGS_SIZE, Scratch, TILE, grid},
};

/// These match `splat.wgsl`.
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

pub(super) fn splat(
    view: Res<CurrentView>,
    scratch: Res<Scratch>,
    cache: Res<PipelineCache>,
    mut context: RenderContext,
) {
    let Some(draw) = scratch.views.get(&view.0) else { return };
    let Some(([begin_tiles, splat], _)) = compiled(&cache, &draw.pipelines) else { return };
    let diagnostics = context.diagnostic_recorder();
    let diagnostics = diagnostics.as_deref();
    let encoder = context.command_encoder();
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
