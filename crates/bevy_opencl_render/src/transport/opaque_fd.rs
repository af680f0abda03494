//! Exporting Vulkan memory as a file descriptor.

use std::os::fd::{FromRawFd, OwnedFd};

pub use ash::khr::external_memory_fd::NAME as EXTENSION;
use ash::{khr::external_memory_fd, vk};

pub const HANDLE_TYPE: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

/// # Safety
/// `device` has [`EXTENSION`] enabled, and allocated `memory` for [`HANDLE_TYPE`].
pub unsafe fn export(
    instance: &ash::Instance,
    device: &ash::Device,
    memory: vk::DeviceMemory,
) -> Result<OwnedFd, String> {
    let wanted = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(HANDLE_TYPE);
    // SAFETY: The caller's promise. Each call makes a new descriptor, which the application owns.
    unsafe {
        let fd = external_memory_fd::Device::new(instance, device).get_memory_fd(&wanted);
        Ok(OwnedFd::from_raw_fd(fd.map_err(|error| format!("vkGetMemoryFdKHR: {error}"))?))
    }
}
