//! Stands in for the Vulkan module on systems where memory is never shared.

use std::sync::{Arc, OnceLock};

use bevy_opencl_ecs::ClBuffer;
use bytemuck::Pod;

#[derive(Clone)]
pub(super) struct View {
    pub buffer: wgpu::Buffer,
}

pub(crate) fn device_uuid(_: &wgpu::Device) -> Option<[u8; 16]> {
    None
}

pub(super) fn check_sharing(_: &wgpu::Device, _: Option<[u8; 16]>) -> Result<(), String> {
    Err("memory is shared only on Linux and Windows".to_owned())
}

pub(super) fn shared_buffer<T: Pod>(
    _: &wgpu::Device,
    _: usize,
    _: &Arc<OnceLock<View>>,
) -> ClBuffer<T> {
    unreachable!("`check_sharing` refuses the shared transport")
}

pub(super) fn record_acquire(_: &wgpu::Device, _: &mut wgpu::CommandEncoder, _: &View) {}
