//! The buffers and bind groups of each view's draw.

use bevy::{
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{
        render_resource::{BindGroup, BindGroupEntries, Buffer, BufferUsages, PipelineCache},
        renderer::{RenderDevice, RenderQueue},
        view::{ViewDepthTexture, ViewUniformOffset, ViewUniforms},
    },
};

use super::{
    extract::Styles,
    pipelines::{Pipelines, ViewPipelines},
    queue::ViewBatches,
    tables,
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
pub(super) struct Scratch {
    pub views: EntityHashMap<ViewDraw>,
    keys: Table,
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

/// A buffer that follows the size asked of it, loosely.
#[derive(Default)]
struct Resizing(Option<wgpu::Buffer>);

impl Resizing {
    fn fit(&mut self, device: &RenderDevice, label: &str, size: u64) -> wgpu::Buffer {
        let size = size.max(256);
        self.0.take_if(|buffer| !(size..=4 * size).contains(&buffer.size()));
        let create = || {
            let roomy = size.next_multiple_of(size.next_power_of_two() / 4);
            device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
                label: Some(label),
                size: roomy.min(device.limits().max_storage_buffer_binding_size & !15).max(size),
                usage: BufferUsages::STORAGE | BufferUsages::COPY_DST | BufferUsages::INDIRECT,
                mapped_at_creation: false,
            })
        };
        self.0.get_or_insert_with(create).clone()
    }
}

/// A buffer that is uploaded only when its contents change.
#[derive(Default)]
struct Table {
    buffer: Resizing,
    contents: Vec<u8>,
}

impl Table {
    fn set(&mut self, device: &RenderDevice, queue: &RenderQueue, contents: &[u8]) -> wgpu::Buffer {
        let buffer = self.buffer.fit(device, "opencl_particles_table", contents.len() as u64);
        if self.contents != contents {
            queue.write_buffer(&buffer, 0, contents);
            contents.clone_into(&mut self.contents);
        }
        buffer
    }
}

pub(super) fn has_work(plans: Res<ViewBatches>, scratch: Res<Scratch>) -> bool {
    !plans.0.is_empty() || !scratch.tables.is_empty()
}

pub(super) fn prepare_views(
    mut scratch: ResMut<Scratch>,
    plans: Res<ViewBatches>,
    styles: Res<Styles>,
    pipelines: Res<Pipelines>,
    view_uniforms: Res<ViewUniforms>,
    views: Query<(&ViewUniformOffset, &ViewDepthTexture)>,
    (device, queue, cache): (Res<RenderDevice>, Res<RenderQueue>, Res<PipelineCache>),
) {
    scratch.views.clear();
    if styles.visible.is_empty() {
        *scratch = Scratch::default();
    }
    let Some(view_uniform) = view_uniforms.uniforms.binding().filter(|_| !plans.0.is_empty())
    else {
        return;
    };
    let Scratch { views: draws, keys, tables, light, tiles, cells, quad_lists } = &mut *scratch;

    let most_squares = |width| {
        let splatting = plans.0.values().filter(|plan| plan.splats);
        splatting
            .map(|plan| grid(plan.size, width).as_u64vec2().element_product())
            .max()
            .unwrap_or(0)
    };
    let light =
        light.fit(&device, "opencl_particles_light", most_squares(1) * LIGHT_BYTES_PER_PIXEL);
    let tiles = tiles.fit(&device, "opencl_particles_tiles", most_squares(TILE) * 8);
    let cells = cells.fit(&device, "opencl_particles_cells", most_squares(CELL) * 4);
    let keys = keys.set(&device, &queue, bytemuck::cast_slice(&styles.keys));

    let batch_counts = plans.0.values().map(|plan| plan.visible.batches.len());
    tables.resize_with(batch_counts.clone().sum(), Table::default);
    quad_lists.resize_with(batch_counts.max().unwrap_or(0), Resizing::default);
    let fit_list = |(index, list): (usize, &mut Resizing)| {
        let batches = plans.0.values().filter_map(|plan| plan.visible.batches.get(index));
        let particles = batches.map(|batch| u64::from(batch.particles)).max().unwrap_or(0);
        list.fit(&device, "opencl_particles_quads", DRAW_ARGS_SIZE + 4 * particles)
    };
    let quad_lists: Vec<_> = quad_lists.iter_mut().enumerate().map(fit_list).collect();

    let record_size = size_of::<Vec4>() as u64;
    let window = u64::from(tables::window(&device.limits())) * record_size;
    let bind = |layout, entries: &[wgpu::BindGroupEntry]| {
        device.create_bind_group("opencl_particles", &cache.get_bind_group_layout(layout), entries)
    };
    let mut tables = tables.iter_mut();
    for (&entity, plan) in &plans.0 {
        let Ok((offset, depth)) = views.get(entity) else { continue };
        let splat_limit = if plan.splats { TILE as f32 } else { 0.0 };
        let batches = plan.visible.batches.iter().zip(&quad_lists).zip(&mut tables).map(
            |((batch, quads), table)| {
                let table = table.set(&device, &queue, &batch.table(splat_limit));
                let offset = u64::from(batch.base) * record_size;
                let size = wgpu::BufferSize::new(window.min(batch.records.size() - offset));
                let records = wgpu::BufferBinding { buffer: &batch.records, offset, size };
                let [table, keys, list, light, tiles, cells] =
                    [&table, &keys, quads, &light, &tiles, &cells]
                        .map(wgpu::Buffer::as_entire_binding);
                BatchDraw {
                    particles: batch.particles,
                    quad_list: quads.clone().into(),
                    particles_group: bind(
                        &pipelines.particles_layout,
                        &BindGroupEntries::sequential((view_uniform.clone(), records, table, keys)),
                    ),
                    splat_group: bind(
                        pipelines.splat_layout(plan.pipelines.is_multisampled),
                        &BindGroupEntries::sequential((
                            list.clone(),
                            light.clone(),
                            cells.clone(),
                            tiles,
                            depth.view(),
                        )),
                    ),
                    draw_group: bind(
                        &pipelines.draw_layout,
                        &BindGroupEntries::sequential((list, light, cells)),
                    ),
                }
            },
        );
        let light_size = plan.splats.then_some(plan.size);
        let batches = batches.collect();
        draws.insert(
            entity,
            ViewDraw { pipelines: plan.pipelines, view_offset: offset.offset, light_size, batches },
        );
    }
}
