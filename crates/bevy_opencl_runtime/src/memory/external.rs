//! `cl_khr_external_memory`: using memory that Vulkan allocated.

use std::{
    ffi::{CStr, c_void},
    ptr,
};

use crate::{
    Context, Device, Error, Result,
    driver::{Owned, extension_function, status},
};

/// Memory that another API allocated, for [`Buffer::imported`](crate::Buffer::imported).
pub struct ExportedMemory {
    /// Vulkan's opaque file descriptor for it.
    #[cfg(unix)]
    pub fd: std::os::fd::OwnedFd,
    /// The size of the whole allocation in bytes.
    pub size: u64,
    /// Keeps the memory alive. It is dropped after OpenCL has let go.
    pub owner: Box<dyn Send + Sync>,
}

impl Device {
    /// Whether [`Buffer::imported`](crate::Buffer::imported) can work on this device.
    pub fn imports_memory(&self) -> bool {
        cfg!(unix) && self.has_extension("cl_khr_external_memory_opaque_fd")
    }
}

pub(super) fn import(
    context: &Context,
    memory: ExportedMemory,
) -> Result<(Owned, Box<dyn Send + Sync>)> {
    #[cfg(unix)]
    if context.device().imports_memory() {
        use std::os::fd::{AsRawFd, IntoRawFd};

        use cl3::memory::{CL_MEM_READ_WRITE, create_buffer_with_properties, release_mem_object};

        let kind = cl3::ext::CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR;
        let properties = [kind.into(), memory.fd.as_raw_fd() as u64, 0];
        // SAFETY: The list is terminated, and `Buffer::imported`'s caller vouches for the memory.
        let handle = unsafe {
            let (flags, size) = (CL_MEM_READ_WRITE, memory.size as usize);
            create_buffer_with_properties(
                context.raw(),
                properties.as_ptr(),
                flags,
                size,
                ptr::null_mut(),
            )
            .map(|buffer| Owned::new(buffer, release_mem_object))
            .map_err(crate::driver::failed("clCreateBufferWithProperties"))?
        };
        // A successful import passes the descriptor to the driver.
        let _ = memory.fd.into_raw_fd();
        return Ok((handle, memory.owner));
    }
    drop(memory);
    Err(Error::Sharing(format!("{} cannot import memory", context.device().name())))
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
