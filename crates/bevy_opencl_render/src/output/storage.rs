use bevy::{prelude::*, render::storage::ShaderBuffer};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, runtime::UntypedBuffer};
use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{
    Output, Target, drives,
    layout::{Layout, Rows},
};

/// Keeps the start of a [`ShaderBuffer`] equal to a buffer, on the GPU, for your own shader.
#[derive(Component, Clone, Debug)]
pub struct ClStorage {
    asset: Handle<ShaderBuffer>,
    source: UntypedBuffer,
}

drives!(ClStorage, ShaderBuffer);

impl ClStorage {
    /// `storage` is at least as large as `source`, whose size is a multiple of 4 bytes.
    pub fn new<T: Pod>(storage: Handle<ShaderBuffer>, source: &ClBuffer<T>) -> Self {
        Self { asset: storage, source: source.untyped().clone() }
    }
}

impl Output for ClStorage {
    fn lay_out(&self, storage: &ShaderBuffer) -> Result<Layout, ClErrorKind> {
        let (size, description) = (self.source.byte_len(), &storage.buffer_description);
        let room = storage.data.as_ref().map_or(description.size as usize, Vec::len);
        let (usage, field) = (description.usage, "ClStorage's shader buffer");
        ClErrorKind::require(size % 4 == 0, "ClStorage's source", "of whole words", &self.source)?;
        ClErrorKind::require(
            // The renderer takes the data of one that is only for it, and then checks the size.
            room >= size || room == 0,
            field,
            format_args!("at least {size} bytes long"),
            room,
        )?;
        ClErrorKind::require(
            usage.contains(BufferUsages::COPY_DST),
            field,
            "made with `COPY_DST`",
            usage,
        )?;
        let target = Target::Storage { id: self.asset.id(), size: size as u64 };
        Ok(Layout { target, size, parts: vec![Rows::whole(&self.source)] })
    }
}
