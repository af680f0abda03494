//! Exporting Vulkan memory as an NT handle.

use std::os::windows::io::{FromRawHandle, OwnedHandle, RawHandle};

pub use ash::khr::external_memory_win32::NAME as EXTENSION;
use ash::{khr::external_memory_win32, vk};

pub const HANDLE_TYPE: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::OPAQUE_WIN32;

/// # Safety
/// `device` has [`EXTENSION`] enabled, and allocated `memory` for [`HANDLE_TYPE`]. That memory has
/// not been exported before.
pub unsafe fn export(
    instance: &ash::Instance,
    device: &ash::Device,
    memory: vk::DeviceMemory,
) -> Result<OwnedHandle, String> {
    let wanted = vk::MemoryGetWin32HandleInfoKHR::default().memory(memory).handle_type(HANDLE_TYPE);
    // SAFETY: The caller's promise. The application owns an NT handle, and ends it by `CloseHandle`.
    unsafe {
        let handle = external_memory_win32::Device::new(instance, device)
            .get_memory_win32_handle(&wanted)
            .map_err(|error| format!("vkGetMemoryWin32HandleKHR: {error}"))?;
        Ok(OwnedHandle::from_raw_handle(handle as RawHandle))
    }
}
