//! The buffers and bind groups of each call.

use std::{ops::Range, sync::Arc};

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    prelude::*,
    render::{
        mesh::{RenderMesh, RenderMeshBufferInfo, allocator::MeshAllocator},
        render_asset::RenderAssets,
        render_resource::*,
        renderer::{RenderDevice, RenderQueue},
        texture::{CachedTexture, GpuImage, TextureCache},
        view::{ViewDepthStencilTexture, ViewUniforms},
    },
};

use super::{
    liquid,
    material::{Material, PER_INSTANCE, Shape},
    pipelines::{Pipelines, material_layout},
    queue::{Call, Plan},
};
use crate::particles::{
    buffers::{BindGroups, Table},
    queue::Plans,
};

#[derive(Resource)]
pub(in crate::particles) struct Prepared {
    pub(super) views: EntityHashMap<Arc<ViewCalls>>,
    tables: Vec<Table>,
    groups: BindGroups,
    /// Of one instance's quads, and then of its band.
    indices: Buffer,
}

pub(super) struct ViewCalls {
    /// As in a [`Plan`](super::Plan).
    pub runs: Vec<Vec<ReadyCall>>,
    /// Soft particles cannot read the depth buffer that they are drawn against.
    pub depth_copy: Option<CachedTexture>,
    pub liquid: Option<liquid::Prepared>,
}

#[derive(Clone)]
pub(super) struct ReadyCall {
    pub pipeline: CachedRenderPipelineId,
    pub is_lit: bool,
    pub groups: [BindGroup; 2],
    pub geometry: Geometry,
    pub instances: Range<u32>,
}

#[derive(Clone)]
pub(super) struct Geometry {
    pub vertices: Option<Buffer>,
    /// With the first vertex.
    pub indices: Option<(Buffer, IndexFormat, i32)>,
    /// Of the indices, or else of the vertices.
    pub range: Range<u32>,
}

impl Geometry {
    /// Quads or a band, whose vertices the shader makes.
    pub fn pulled(shape: Shape, indices: &Buffer) -> Self {
        let first = 6 * PER_INSTANCE * u32::from(shape == Shape::Band);
        let indices = Some((indices.clone(), IndexFormat::Uint16, 0));
        Self { vertices: None, indices, range: first..first + 6 * PER_INSTANCE }
    }
}

impl FromWorld for Prepared {
    fn from_world(world: &mut World) -> Self {
        let quads = |stride| {
            (0..PER_INSTANCE as u16)
                .flat_map(move |at| [0, 1, 2, 2, 1, 3].map(|corner| at * stride + corner))
        };
        let device = world.resource::<RenderDevice>();
        let indices = device.create_buffer_with_data(&BufferInitDescriptor {
            label: Some("opencl_surfaces_indices"),
            contents: bytemuck::cast_slice(&Vec::from_iter(quads(4).chain(quads(2)))),
            usage: BufferUsages::INDEX,
        });
        Self { views: default(), tables: Vec::new(), groups: default(), indices }
    }
}

#[derive(SystemParam)]
pub(in crate::particles) struct Sources<'w> {
    pub(super) device: Res<'w, RenderDevice>,
    pub(super) cache: Res<'w, PipelineCache>,
    images: Res<'w, RenderAssets<GpuImage>>,
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    mesh_memory: Res<'w, MeshAllocator>,
}

pub(in crate::particles) fn prepare(
    (mut prepared, mut textures): (ResMut<Prepared>, ResMut<TextureCache>),
    (plans, pipelines, queue): (Res<Plans>, Res<Pipelines>, Res<RenderQueue>),
    (sources, view_uniforms): (Sources, Res<ViewUniforms>),
    depths: Query<&ViewDepthStencilTexture>,
) {
    let Prepared { views, tables, groups, indices } = &mut *prepared;
    views.clear();
    let tables_of = |plan: &Plan| plan.batches.list.len() + usize::from(plan.liquid.is_some());
    tables.resize_with(plans.surfaces.iter().map(tables_of).sum(), default);
    if plans.is_idle {
        *groups = default();
    }
    groups.next_frame();
    let mut tables = tables.iter_mut();
    let Some((view, [styles, keys])) = view_uniforms.uniforms.binding().zip(plans.styles.as_ref())
    else {
        return;
    };
    let device = &*sources.device;
    for plan in &plans.surfaces {
        let batch_groups = plan.batches.list.iter().zip(&mut tables).map(|(batch, table)| {
            let table = table.set(device, &queue, &batch.table(0.0));
            let [table, styles, keys] = [&table, styles, keys].map(wgpu::Buffer::as_entire_binding);
            let (records, order) = (batch.records(plans.window), batch.order(plans.window));
            let entries = (view.clone(), records, table, styles, keys, order);
            groups.get(
                (device, &sources.cache),
                &pipelines.particles_layout,
                &BindGroupEntries::sequential(entries),
            )
        });
        let batch_groups = Vec::from_iter(batch_groups);
        let is_soft = plan.runs.iter().flatten().any(|call| call.material.shading.is_soft);
        let depth = depths.get(plan.views[0]).ok().filter(|_| is_soft);
        let depth_copy = depth.map(|depth| textures.get(device, describe_copy(depth.texture())));

        let mut ready = |&Call { pipeline, material, batch, ref instances }: &Call| {
            let image = material.texture.map_or(Some(None), |id| sources.image(id).map(Some))?;
            let depth = if material.shading.is_soft {
                Some(&depth_copy.as_ref()?.default_view)
            } else {
                None
            };
            let layout = material_layout(material.shading, plan.target.samples);
            let group =
                groups.get((device, &sources.cache), &layout, &material_entries(image, depth));
            Some(ReadyCall {
                pipeline,
                is_lit: material.shading.is_lit,
                groups: [batch_groups[batch].clone(), group],
                geometry: sources.geometry(material, indices)?,
                instances: instances.clone(),
            })
        };
        let runs =
            plan.runs.iter().map(|run| run.iter().filter_map(&mut ready).collect()).collect();
        let liquid = plan.liquid.as_ref().and_then(|liquid| {
            let sky = tables.next()?.set(device, &queue, bytemuck::bytes_of(&liquid.sky));
            let (particles, caches) =
                ((&batch_groups[..], &*indices), (&mut *textures, &mut *groups));
            Some(liquid::Prepared::new(liquid, particles, &sky, &sources, caches))
        });
        let calls = Arc::new(ViewCalls { runs, depth_copy, liquid });
        views.extend(plan.views.iter().map(|view| (*view, calls.clone())));
    }
}

fn material_entries<'a>(
    image: Option<&'a GpuImage>,
    depth: Option<&'a TextureView>,
) -> Vec<BindGroupEntry<'a>> {
    let resources = [
        image.map(|image| image.texture_view.into_binding()),
        image.map(|image| image.sampler.into_binding()),
        depth.map(IntoBinding::into_binding),
    ];
    let entry =
        |(resource, binding): (Option<_>, _)| Some(BindGroupEntry { binding, resource: resource? });
    resources.into_iter().zip(0..).filter_map(entry).collect()
}

fn describe_copy(depth: &Texture) -> TextureDescriptor<'static> {
    TextureDescriptor {
        label: Some("opencl_surfaces_depth"),
        size: depth.size(),
        mip_level_count: 1,
        sample_count: depth.sample_count(),
        dimension: TextureDimension::D2,
        format: depth.format(),
        usage: TextureUsages::COPY_DST
            | TextureUsages::TEXTURE_BINDING
            | TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
    }
}

impl Sources<'_> {
    /// `None` while it loads.
    fn image(&self, id: AssetId<Image>) -> Option<&GpuImage> {
        let image = self.images.get(id)?;
        let texture = &image.texture;
        let samples = texture.format().sample_type(None, Some(self.device.features()));
        let suits = samples == Some(TextureSampleType::Float { filterable: true })
            && (texture.dimension(), texture.depth_or_array_layers()) == (TextureDimension::D2, 1);
        if !suits {
            error_once!("particles are not drawn: their `texture` must be one filterable 2D image");
        }
        suits.then_some(image)
    }

    fn geometry(&self, material: Material, indices: &Buffer) -> Option<Geometry> {
        let Some(id) = material.mesh else {
            return Some(Geometry::pulled(material.shading.shape, indices));
        };
        let vertices = self.mesh_memory.mesh_vertex_slice(&id)?;
        let (indices, range) = match self.meshes.get(id)?.buffer_info {
            RenderMeshBufferInfo::Indexed { count, index_format } => {
                let slice = self.mesh_memory.mesh_index_slice(&id)?;
                let indices = (slice.buffer.clone(), index_format, vertices.range.start as i32);
                (Some(indices), slice.range.start..slice.range.start + count)
            }
            RenderMeshBufferInfo::NonIndexed => (None, vertices.range),
        };
        Some(Geometry { vertices: Some(vertices.buffer.clone()), indices, range })
    }
}
