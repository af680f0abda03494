use bevy::{prelude::*, render::storage::ShaderBuffer};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, runtime::UntypedBuffer};
use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{
    DrivesAsset, Output, Target, drives,
    layout::{Layout, Rows},
};

pub(super) const SHADER_BUFFER: &str = "ClStorage's shader buffer";

/// Keeps the start of a [`ShaderBuffer`] equal to a buffer, on the GPU, for your own shader.
#[derive(Component, Clone, Debug)]
#[require(DrivesAsset)]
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
        // Only the renderer can check the size: it may have taken the asset's data.
        let (size, usage) = (self.source.byte_len(), storage.buffer_usage);
        ClErrorKind::require(size % 4 == 0, "ClStorage's source", "of whole words", &self.source)?;
        ClErrorKind::require(
            usage.contains(BufferUsages::COPY_DST),
            SHADER_BUFFER,
            "made with `COPY_DST`",
            usage,
        )?;
        let target = Target::Storage { id: self.asset.id(), size: size as u64 };
        Ok(Layout { target, size, parts: vec![Rows::whole(&self.source)] })
    }
}
