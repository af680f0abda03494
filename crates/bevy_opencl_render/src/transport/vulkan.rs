//! The shared transport's memory: allocated and exported by Vulkan, imported by OpenCL.
#![expect(unsafe_code, reason = "wgpu has no safe way to export memory")]

#[cfg_attr(windows, path = "opaque_win32.rs")]
#[cfg_attr(not(windows), path = "opaque_fd.rs")]
mod opaque;

use std::sync::{Arc, LazyLock, OnceLock};

use ash::vk;
use bevy_opencl_ecs::{ClBuffer, runtime::ExportedMemory};
use bytemuck::Pod;
use opaque::HANDLE_TYPE;
use wgpu::hal::{api::Vulkan, vulkan};

use super::READ_USAGES;

/// [`READ_USAGES`] in Vulkan's terms.
const USAGES: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(
    vk::BufferUsageFlags::STORAGE_BUFFER.as_raw()
        | vk::BufferUsageFlags::VERTEX_BUFFER.as_raw()
        | vk::BufferUsageFlags::TRANSFER_SRC.as_raw(),
);

/// The renderer's device, if it is Vulkan 1.1 or later, where external memory is core.
fn hal(device: &wgpu::Device) -> Option<impl std::ops::Deref<Target = vulkan::Device>> {
    // SAFETY: Nothing in this module destroys the device.
    let hal = unsafe { device.as_hal::<Vulkan>() }?;
    let version = hal.shared_instance().instance_api_version().min(properties(&hal).api_version);
    (version >= vk::API_VERSION_1_1).then_some(hal)
}

fn properties(hal: &vulkan::Device) -> vk::PhysicalDeviceProperties {
    let instance = hal.shared_instance().raw_instance();
    // SAFETY: The physical device is this instance's.
    unsafe { instance.get_physical_device_properties(hal.raw_physical_device()) }
}

pub(crate) fn device_uuid(device: &wgpu::Device) -> Option<[u8; 16]> {
    let hal = hal(device)?;
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    let instance = hal.shared_instance().raw_instance();
    // SAFETY: The physical device is this instance's.
    unsafe { instance.get_physical_device_properties2(hal.raw_physical_device(), &mut properties) };
    Some(ids.device_uuid)
}

/// Says why the renderer cannot share memory with the OpenCL device that has `opencl_uuid`.
pub(super) fn check_sharing(
    device: &wgpu::Device,
    opencl_uuid: Option<[u8; 16]>,
) -> Result<(), String> {
    let hal = hal(device).ok_or("the renderer does not use Vulkan 1.1 or later")?;
    if opencl_uuid.is_none() || opencl_uuid != device_uuid(device) {
        return Err("OpenCL and the renderer use different devices".to_owned());
    }
    let wanted =
        vk::PhysicalDeviceExternalBufferInfo::default().usage(USAGES).handle_type(HANDLE_TYPE);
    let mut offered = vk::ExternalBufferProperties::default();
    let instance = hal.shared_instance().raw_instance();
    // SAFETY: The physical device is this instance's.
    unsafe {
        instance.get_physical_device_external_buffer_properties(
            hal.raw_physical_device(),
            &wanted,
            &mut offered,
        )
    };
    let features = offered.external_memory_properties.external_memory_features;
    let is_exportable = hal.enabled_device_extensions().contains(&opaque::EXTENSION)
        && features.contains(vk::ExternalMemoryFeatureFlags::EXPORTABLE)
        && !features.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY);
    if is_exportable { Ok(()) } else { Err("the Vulkan driver cannot export buffers".to_owned()) }
}

/// The renderer's side of a shared buffer.
#[derive(Clone)]
pub(super) struct View {
    pub buffer: wgpu::Buffer,
    /// wgpu owns this handle, and does not reveal it.
    handle: vk::Buffer,
}

/// An OpenCL buffer in Vulkan's memory. When it is first used, `view` gets the renderer's side.
pub(super) fn shared_buffer<T: Pod>(
    device: &wgpu::Device,
    len: usize,
    view: &Arc<OnceLock<View>>,
) -> ClBuffer<T> {
    let (device, view) = (device.clone(), view.clone());
    let export = move |size| {
        let (exported, memory) = export(&device, size)?;
        view.set(exported).map_err(|_| "an earlier import of this buffer failed")?;
        Ok(memory)
    };
    // SAFETY: The shared transport is chosen only if `check_sharing` finds one physical device, and
    // `export` allocates at least the size that it is given.
    unsafe { ClBuffer::imported(len, export) }
}

/// A device-local buffer of `size` bytes, and its memory.
fn export(device: &wgpu::Device, size: u64) -> Result<(View, ExportedMemory), String> {
    let hal = hal(device).ok_or("the renderer does not use Vulkan")?;
    let (raw, instance) = (hal.raw_device(), hal.shared_instance().raw_instance());
    let counted = count_allocation(properties(&hal).limits.max_memory_allocation_count)?;
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HANDLE_TYPE);
    let info = vk::BufferCreateInfo::default().size(size).usage(USAGES).push_next(&mut external);
    // SAFETY: `check_sharing` found this usage exportable, and OpenCL never asks for zero bytes.
    let buffer = unsafe { raw.create_buffer(&info, None) }
        .map_err(|error| format!("vkCreateBuffer: {error}"))?;
    let (memory, memory_size) = allocate_and_bind(&hal, buffer).inspect_err(|_| {
        // SAFETY: Nothing has used the buffer.
        unsafe { raw.destroy_buffer(buffer, None) };
    })?;
    let descriptor = wgpu::BufferDescriptor {
        label: Some("opencl_shared"),
        size,
        usage: READ_USAGES,
        mapped_at_creation: false,
    };
    // SAFETY: The buffer is this device's and matches the descriptor, and wgpu now owns it and its
    // memory. OpenCL zeroes it before the renderer first sees it.
    let wrapped = unsafe {
        let managed = vulkan::Buffer::from_raw_managed(buffer, memory, 0, memory_size);
        device.create_buffer_from_hal::<Vulkan>(managed, &descriptor)
    };
    // SAFETY: `check_sharing` found the extension enabled, and the memory was just allocated for
    // this handle type.
    let handle = unsafe { opaque::export(instance, raw, memory) }?;
    let owner = Box::new((wrapped.clone(), counted));
    let view = View { buffer: wrapped, handle: buffer };
    Ok((view, ExportedMemory { handle, size: memory_size, owner }))
}

fn allocate_and_bind(
    hal: &vulkan::Device,
    buffer: vk::Buffer,
) -> Result<(vk::DeviceMemory, u64), String> {
    let (raw, instance) = (hal.raw_device(), hal.shared_instance().raw_instance());
    // SAFETY: Both handles are live and belong to this device.
    let (needs, offered) = unsafe {
        (
            raw.get_buffer_memory_requirements(buffer),
            instance.get_physical_device_memory_properties(hal.raw_physical_device()),
        )
    };
    let index = memory_type(&needs, &offered).ok_or("no device-local memory suits the buffer")?;
    let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(HANDLE_TYPE);
    let info = vk::MemoryAllocateInfo::default()
        .allocation_size(needs.size)
        .memory_type_index(index)
        .push_next(&mut export);
    // SAFETY: The memory has the size and type that the unbound buffer needs.
    unsafe {
        let memory = raw
            .allocate_memory(&info, None)
            .map_err(|error| format!("vkAllocateMemory: {error}"))?;
        if let Err(error) = raw.bind_buffer_memory(buffer, memory, 0) {
            raw.free_memory(memory, None);
            return Err(format!("vkBindBufferMemory: {error}"));
        }
        Ok((memory, needs.size))
    }
}

fn memory_type(
    needs: &vk::MemoryRequirements,
    offered: &vk::PhysicalDeviceMemoryProperties,
) -> Option<u32> {
    let suits = |(index, kind): &(u32, &vk::MemoryType)| {
        needs.memory_type_bits >> index & 1 == 1
            && kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)
            // It needs a feature that wgpu leaves off.
            && !kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_COHERENT_AMD)
            && needs.size <= offered.memory_heaps[kind.heap_index as usize].size
    };
    (0..).zip(offered.memory_types_as_slice()).find(suits).map(|(index, _)| index)
}

/// Stands for one allocation while it lives. A device may allow only 4,096, and wgpu needs some.
fn count_allocation(device_limit: u32) -> Result<Arc<()>, String> {
    static LIVE: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
    let (token, limit) = (LIVE.clone(), device_limit as usize / 2);
    if Arc::strong_count(&token) - 1 > limit {
        return Err(format!(
            "{limit} buffers are shared, half of the allocations that Vulkan allows"
        ));
    }
    Ok(token)
}

/// Takes over what OpenCL wrote to the buffer. Nothing is handed back, since OpenCL overwrites it.
///
/// wgpu allows no other commands in `encoder`.
pub(super) fn record_acquire(
    device: &wgpu::Device,
    encoder: &mut wgpu::CommandEncoder,
    view: &View,
) {
    let Some(hal) = hal(device) else { return };
    let barrier = vk::BufferMemoryBarrier::default()
        .buffer(view.handle)
        .size(vk::WHOLE_SIZE)
        .src_queue_family_index(vk::QUEUE_FAMILY_EXTERNAL)
        .dst_queue_family_index(hal.queue_family_index())
        .dst_access_mask(vk::AccessFlags::MEMORY_READ);
    let (before, after) =
        (vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::ALL_COMMANDS);
    // SAFETY: The command buffer is recording and outside a render pass. The receiver keeps the
    // buffer until the GPU has finished this submission.
    unsafe {
        encoder.as_hal_mut::<Vulkan, _, _>(|encoder| {
            if let Some(commands) = encoder.map(|encoder| encoder.raw_handle()) {
                hal.raw_device().cmd_pipeline_barrier(
                    commands,
                    before,
                    after,
                    vk::DependencyFlags::empty(),
                    &[],
                    &[barrier],
                    &[],
                );
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use vk::MemoryPropertyFlags as Flags;

    use super::*;

    #[test]
    fn memory_is_local_allowed_and_in_a_heap_that_is_large_enough() {
        let types = [
            (Flags::HOST_VISIBLE, 1),
            (Flags::DEVICE_LOCAL, 0),
            (Flags::DEVICE_LOCAL | Flags::DEVICE_COHERENT_AMD, 1),
            (Flags::DEVICE_LOCAL, 1),
        ];
        let offered = vk::PhysicalDeviceMemoryProperties::default()
            .memory_heaps(&[256, 4096].map(|size| vk::MemoryHeap { size, ..Default::default() }))
            .memory_types(
                &types.map(|(property_flags, heap_index)| vk::MemoryType {
                    property_flags,
                    heap_index,
                }),
            );
        let choose = |size, memory_type_bits| {
            memory_type(&vk::MemoryRequirements { size, alignment: 4, memory_type_bits }, &offered)
        };
        assert_eq!(choose(256, 0b1111), Some(1));
        assert_eq!(choose(256, 0b1101), Some(3));
        assert_eq!(choose(257, 0b1111), Some(3));
        assert_eq!(choose(4097, 0b1111), None);
    }

    #[test]
    fn half_of_the_allocations_are_left_to_the_renderer() {
        let mut held: Vec<_> = (0..9).map_while(|_| count_allocation(8).ok()).collect();
        assert_eq!(held.len(), 4);
        held.pop();
        assert!(count_allocation(8).is_ok());
    }
}
