//! `cl_khr_external_memory`: using memory that Vulkan allocated.

use std::{
    ffi::{CStr, c_void},
    ptr,
};

use cl3::memory::{CL_MEM_READ_WRITE, create_buffer_with_properties, release_mem_object};

use crate::{
    Context, Device, Error, Result,
    driver::{Owned, extension_function, failed, status},
};

#[cfg(not(windows))]
mod opaque {
    pub use std::os::fd::OwnedFd as Handle;
    use std::os::fd::{AsRawFd, IntoRawFd};

    pub const EXTENSION: &str = "cl_khr_external_memory_opaque_fd";

    pub fn property(handle: &Handle) -> [u64; 2] {
        [cl3::ext::CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR.into(), handle.as_raw_fd() as u64]
    }

    /// The driver now owns the descriptor.
    pub fn left_after_import(handle: Handle) -> Option<Handle> {
        let _ = handle.into_raw_fd();
        None
    }
}

#[cfg(windows)]
mod opaque {
    use std::os::windows::io::AsRawHandle;
    pub use std::os::windows::io::OwnedHandle as Handle;

    pub const EXTENSION: &str = "cl_khr_external_memory_win32";

    pub fn property(handle: &Handle) -> [u64; 2] {
        [cl3::ext::CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_WIN32_KHR.into(), handle.as_raw_handle() as u64]
    }

    /// The handle stays ours to close.
    pub fn left_after_import(handle: Handle) -> Option<Handle> {
        Some(handle)
    }
}

/// Memory that another API allocated, for [`Buffer::imported`](crate::Buffer::imported).
pub struct ExportedMemory {
    /// Vulkan's opaque handle for it: an NT handle on Windows, and elsewhere a file descriptor.
    pub handle: opaque::Handle,
    /// The size of the whole allocation in bytes.
    pub size: u64,
    /// Keeps the memory alive. It is dropped after OpenCL has let go.
    pub owner: Box<dyn Send + Sync>,
}

impl Device {
    /// Whether [`Buffer::imported`](crate::Buffer::imported) can work on this device.
    pub fn imports_memory(&self) -> bool {
        self.has_extension(opaque::EXTENSION)
    }
}

/// The buffer, and what must outlive it.
pub(super) fn import(
    context: &Context,
    memory: ExportedMemory,
) -> Result<(Owned, Box<dyn Send + Sync>)> {
    if !context.device().imports_memory() {
        return Err(Error::Sharing(format!("{} cannot import memory", context.device().name())));
    }
    let [kind, handle] = opaque::property(&memory.handle);
    let properties = [kind, handle, 0];
    // SAFETY: The list is terminated, an import takes no host pointer, and `Buffer::imported`'s
    // caller vouches for the memory.
    let buffer = unsafe {
        let (flags, size) = (CL_MEM_READ_WRITE, memory.size as usize);
        create_buffer_with_properties(
            context.raw(),
            properties.as_ptr(),
            flags,
            size,
            ptr::null_mut(),
        )
        .map(|buffer| Owned::new(buffer, release_mem_object))
        .map_err(failed("clCreateBufferWithProperties"))?
    };
    Ok((buffer, Box::new((opaque::left_after_import(memory.handle), memory.owner))))
}

/// Passing imported buffers between OpenCL and the API that allocated them.
#[derive(Clone, Copy)]
pub(crate) enum Handover {
    Acquire,
    Release,
}

type EnqueueHandover = unsafe extern "system" fn(
    queue: *mut c_void,
    buffer_count: u32,
    buffers: *const *mut c_void,
    wait_count: u32,
    wait_list: *const *mut c_void,
    event: *mut *mut c_void,
) -> i32;

impl Handover {
    /// # Safety
    /// `buffer` is a live, imported buffer of `context`, and `queue` is one of its queues.
    pub unsafe fn enqueue(
        self,
        context: &Context,
        queue: &Owned,
        buffer: *mut c_void,
    ) -> Result<()> {
        let name: &'static CStr = match self {
            Self::Acquire => c"clEnqueueAcquireExternalMemObjectsKHR",
            Self::Release => c"clEnqueueReleaseExternalMemObjectsKHR",
        };
        let code = extension_function(context.device(), name).map(|address| {
            // SAFETY: Both entry points have this signature, and the caller vouches for the
            // objects.
            unsafe {
                let enqueue = std::mem::transmute::<*mut c_void, EnqueueHandover>(address);
                enqueue(queue.raw(), 1, &buffer, 0, ptr::null(), ptr::null_mut())
            }
        });
        status(name.to_str().unwrap_or_default(), code)
    }
}
