//! The buffers and bind groups of each view's draw.

use std::sync::Arc;

use bevy::{
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{
        diagnostic::DiagnosticsRecorder,
        render_resource::{BindGroup, BindGroupEntries, Buffer, PipelineCache},
        renderer::{RenderDevice, RenderQueue},
        view::{ViewDepthStencilTexture, ViewUniformOffset, ViewUniforms},
    },
};

use super::{
    draw::encode_ahead,
    pipelines::{Pipelines, ViewPipelines},
};
use crate::particles::{
    buffers::{BindGroups, Resizing, Table},
    errand::Errand,
    queue::Plans,
};

/// The widest splat in pixels. It is also the width of a depth tile, so a splat touches at most
/// four.
pub(super) const TILE: u32 = 8;
/// The width of the squares in which the light buffer is drawn or skipped.
pub(super) const CELL: u32 = 32;
pub(super) const LIGHT_BYTES_PER_PIXEL: u64 = 16;
/// The arguments of an indirect draw, which head each list of quads.
pub(super) const DRAW_ARGS_SIZE: u64 = 16;

/// The squares of `width` pixels that cover `size`.
pub(super) fn grid(size: UVec2, width: u32) -> UVec2 {
    size.map(|pixels| pixels.div_ceil(width))
}

#[derive(Resource, Default)]
pub(in crate::particles) struct Scratch {
    pub(super) views: EntityHashMap<Arc<ViewDraw>>,
    /// The views' compute passes, unless they are timed or their pipelines are still compiling.
    pub(super) encoded: EntityHashMap<Errand<wgpu::CommandBuffer>>,
    groups: BindGroups,
    tables: Vec<Table>,
    // Views are drawn one after another, so they share these.
    light: Resizing,
    tiles: Resizing,
    cells: Resizing,
    quad_lists: Vec<Resizing>,
}

pub(super) struct ViewDraw {
    pub pipelines: ViewPipelines,
    pub view_offset: u32,
    /// In pixels, if the view has splats.
    pub light_size: Option<UVec2>,
    pub batches: Vec<BatchDraw>,
}

pub(super) struct BatchDraw {
    pub particles: u32,
    pub quad_list: Buffer,
    pub particles_group: BindGroup,
    pub splat_group: BindGroup,
    pub draw_group: BindGroup,
}

pub(super) fn has_work(scratch: Res<Scratch>) -> bool {
    !scratch.views.is_empty()
}

pub(in crate::particles) fn prepare(
    mut scratch: ResMut<Scratch>,
    plans: Res<Plans>,
    pipelines: Res<Pipelines>,
    view_uniforms: Res<ViewUniforms>,
    views: Query<(&ViewUniformOffset, &ViewDepthStencilTexture)>,
    (device, queue, cache): (Res<RenderDevice>, Res<RenderQueue>, Res<PipelineCache>),
    diagnostics: Option<Res<DiagnosticsRecorder>>,
) {
    scratch.views.clear();
    scratch.encoded.clear();
    scratch.groups.next_frame();
    if plans.is_idle {
        *scratch = Scratch::default();
    }
    let view_uniform = view_uniforms.uniforms.binding().filter(|_| !plans.splats.is_empty());
    let Some((view_uniform, [styles, keys])) = view_uniform.zip(plans.styles.as_ref()) else {
        return;
    };
    let Scratch { views: draws, encoded, groups, tables, light, tiles, cells, quad_lists } =
        &mut *scratch;

    let most_squares = |width| {
        let splatting = plans.splats.values().filter(|plan| plan.splats);
        splatting
            .map(|plan| grid(plan.size, width).as_u64vec2().element_product())
            .max()
            .unwrap_or(0)
    };
    let light =
        light.fit(&device, "opencl_particles_light", most_squares(1) * LIGHT_BYTES_PER_PIXEL);
    let tiles = tiles.fit(&device, "opencl_particles_tiles", most_squares(TILE) * 8);
    let cells = cells.fit(&device, "opencl_particles_cells", most_squares(CELL) * 8);

    let batch_counts = plans.splats.values().map(|plan| plan.batches.len());
    tables.resize_with(batch_counts.clone().sum(), Table::default);
    quad_lists.resize_with(batch_counts.max().unwrap_or(0), Resizing::default);
    let fit_list = |(index, list): (usize, &mut Resizing)| {
        let batches = plans.splats.values().filter_map(|plan| plan.batches.get(index));
        let particles = batches.map(|batch| u64::from(batch.instances)).max().unwrap_or(0);
        list.fit(&device, "opencl_particles_quads", DRAW_ARGS_SIZE + 4 * particles)
    };
    let quad_lists: Vec<_> = quad_lists.iter_mut().enumerate().map(fit_list).collect();

    let mut bind =
        |layout, entries: &[wgpu::BindGroupEntry]| groups.get((&device, &cache), layout, entries);
    let mut tables = tables.iter_mut();
    for (&entity, plan) in &plans.splats {
        let Ok((offset, depth)) = views.get(entity) else { continue };
        let splat_limit = if plan.splats { TILE as f32 } else { 0.0 };
        let batches =
            plan.batches.iter().zip(&quad_lists).zip(&mut tables).map(|((batch, quads), table)| {
                let table = table.set(&device, &queue, &batch.table(splat_limit));
                let records = batch.records(plans.window);
                let [table, styles, keys, list, light, tiles, cells] =
                    [&table, styles, keys, quads, &light, &tiles, &cells]
                        .map(wgpu::Buffer::as_entire_binding);
                BatchDraw {
                    particles: batch.instances,
                    quad_list: quads.clone().into(),
                    particles_group: bind(
                        &pipelines.particles_layout,
                        &BindGroupEntries::sequential((
                            view_uniform.clone(),
                            records,
                            table,
                            styles,
                            keys,
                        )),
                    ),
                    splat_group: bind(
                        pipelines.splat_layout(plan.pipelines.is_multisampled),
                        &BindGroupEntries::sequential((
                            list.clone(),
                            light.clone(),
                            cells.clone(),
                            tiles,
                            &depth.attachment.texture.default_view,
                        )),
                    ),
                    draw_group: bind(
                        &pipelines.draw_layout,
                        &BindGroupEntries::sequential((list, light, cells)),
                    ),
                }
            });
        let light_size = plan.splats.then_some(plan.size);
        let batches = batches.collect();
        let draw = Arc::new(ViewDraw {
            pipelines: plan.pipelines,
            view_offset: offset.offset,
            light_size,
            batches,
        });
        if diagnostics.is_none() {
            encoded.extend(encode_ahead(&draw, &cache, &device).map(|errand| (entity, errand)));
        }
        draws.insert(entity, draw);
    }
}
