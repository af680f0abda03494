//! The render world's half: copying each hand-off frame into its asset on the GPU.

use std::sync::{Arc, Mutex};

use bevy::{
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{
        mesh::{RenderMesh, allocator::MeshAllocator},
        render_asset::RenderAssets,
        renderer::{RenderDevice, RenderQueue},
        storage::{GpuShaderBuffer, ShaderBuffer},
        texture::GpuImage,
    },
};
use bevy_opencl_ecs::{ClErrorKind, ClQueue};
use wgpu::{BufferUsages, Extent3d, TextureFormat, TextureUsages};

use super::{MeshSpan, storage::SHADER_BUFFER};
use crate::{
    DrawableFrame,
    transport::{Receivers, Takeover},
};

/// An asset, and its form when the frame was made. If that has changed since, the frame is skipped.
#[derive(Clone)]
pub(super) enum Target {
    Meshes(Arc<[MeshSpan]>),
    Texture { id: AssetId<Image>, size: Extent3d, format: TextureFormat, row_stride: u32 },
    Storage { id: AssetId<ShaderBuffer>, size: u64 },
}

/// What the renderer has found wrong with each entity's asset. Both worlds have a clone.
#[derive(Resource, Clone, Default)]
pub(super) struct Misfits(Arc<Mutex<EntityHashMap<ClErrorKind>>>);

pub(super) fn report_misfits(misfits: Res<Misfits>, mut queue: ResMut<ClQueue>) {
    if let Ok(mut misfits) = misfits.0.lock() {
        misfits.drain().for_each(|(entity, error)| queue.report(Some(entity), error));
    }
}

pub(super) fn has_work(receivers: Res<Receivers<(Entity, Target)>>) -> bool {
    // One with no news may have lost its sender.
    receivers.have_news() || !receivers.open.is_empty()
}

/// It copies in every frame, since Bevy may have uploaded the asset's own data again.
pub(super) fn copy_to_assets(
    mut receivers: ResMut<Receivers<(Entity, Target)>>,
    misfits: Res<Misfits>,
    (drawable, device, queue): (Res<DrawableFrame>, Res<RenderDevice>, Res<RenderQueue>),
    (meshes, allocator): (Res<RenderAssets<RenderMesh>>, Res<MeshAllocator>),
    images: Res<RenderAssets<GpuImage>>,
    buffers: Res<RenderAssets<GpuShaderBuffer>>,
) {
    receivers.advance(*drawable).into_iter().for_each(Takeover::submit);
    let descriptor = wgpu::CommandEncoderDescriptor { label: Some("opencl_outputs") };
    let mut encoder = device.create_command_encoder(&descriptor);
    for (frame, (entity, target)) in receivers.open.iter().filter_map(|receiver| receiver.current())
    {
        match *target {
            Target::Meshes(ref spans) => {
                let mut first = 0;
                for span in &**spans {
                    let (stride, size) = (4 * u64::from(span.stride), 4 * span.words() as u64);
                    let fits = |mesh: &RenderMesh| {
                        (mesh.vertex_count, mesh.layout.0.layout().array_stride)
                            == (span.vertices, stride)
                    };
                    let slice = allocator.mesh_vertex_slice(&span.mesh);
                    if let Some(slice) = slice.filter(|_| meshes.get(span.mesh).is_some_and(fits)) {
                        let offset = u64::from(slice.range.start) * stride;
                        encoder.copy_buffer_to_buffer(frame, first, slice.buffer, offset, size);
                    }
                    first += size;
                }
            }
            Target::Texture { id, size, format, row_stride } => {
                let fits = |image: &&GpuImage| {
                    let texture = &image.texture;
                    (texture.size(), texture.format(), texture.sample_count()) == (size, format, 1)
                        && texture.usage().contains(TextureUsages::COPY_DST)
                };
                if let Some(image) = images.get(id).filter(fits) {
                    let (bytes_per_row, rows_per_image) = (Some(row_stride), Some(size.height));
                    let layout =
                        wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row, rows_per_image };
                    let source = wgpu::TexelCopyBufferInfo { buffer: frame, layout };
                    encoder.copy_buffer_to_texture(source, image.texture.as_image_copy(), size);
                }
            }
            Target::Storage { id, size } => {
                let Some(GpuShaderBuffer { buffer, .. }) = buffers.get(id) else { continue };
                let (room, rule) = (buffer.size(), format_args!("at least {size} bytes long"));
                if let Err(error) = ClErrorKind::require(room >= size, SHADER_BUFFER, rule, room) {
                    let _ = misfits.0.lock().map(|mut misfits| misfits.insert(*entity, error));
                } else if buffer.usage().contains(BufferUsages::COPY_DST) {
                    encoder.copy_buffer_to_buffer(frame, 0, buffer, 0, size);
                }
            }
        }
    }
    queue.submit([encoder.finish()]);
}
