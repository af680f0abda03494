//! Device buffers and images, memory imported from another API, and pinned host memory.

mod area;
mod buffer;
mod external;
mod image;
mod image_format;
mod pinned;
mod residence;
pub(crate) mod transfer;

pub use area::{Area, BufferSlice, range_within};
pub(crate) use area::{Extent, Region};
pub use buffer::{Buffer, BufferId, UntypedBuffer};
pub use external::ExportedMemory;
pub(crate) use external::Handover;
pub use image::{Image, ImageKind, ImageShape};
pub(crate) use image::{ImageLayout, ImageSupport};
pub use image_format::{ChannelOrder, ChannelType, ImageFormat};
pub use pinned::HostData;
pub(crate) use pinned::PinnedPool;
pub(crate) use residence::{Allocation, Initializer, Tenants};

use crate::{
    Context, Result,
    driver::{Owned, failed},
};

/// Host data of any element type.
pub(crate) trait HostBytes: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: bytemuck::Pod + Send + Sync> HostBytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

pub(crate) fn create_buffer(context: &Context, flags: u64, bytes: usize) -> Result<Owned> {
    // SAFETY: No host pointer is passed, and the new buffer is handed straight to its owner.
    unsafe {
        cl3::memory::create_buffer(context.raw(), flags, bytes, std::ptr::null_mut())
            .map(|buffer| Owned::new(buffer, cl3::memory::release_mem_object))
            .map_err(failed("clCreateBuffer"))
    }
}

pub(crate) fn create_sub_buffer(parent: &Owned, bytes: &std::ops::Range<usize>) -> Result<Owned> {
    use cl3::memory::{CL_BUFFER_CREATE_TYPE_REGION, cl_buffer_region, release_mem_object};
    let region = cl_buffer_region { origin: bytes.start, size: bytes.len() };
    // SAFETY: The driver copies and checks the region, and the new buffer goes to its owner.
    unsafe {
        let region = (&raw const region).cast();
        cl3::memory::create_sub_buffer(parent.raw(), 0, CL_BUFFER_CREATE_TYPE_REGION, region)
            .map(|buffer| Owned::new(buffer, release_mem_object))
            .map_err(failed("clCreateSubBuffer"))
    }
}

/// Makes a round trip to the device.
pub(crate) fn probe(context: &Context) -> Result<()> {
    let buffer = create_buffer(context, cl3::memory::CL_MEM_READ_WRITE, 4)?;
    transfer::download(context, &buffer, &Extent::from(0..4), &mut [0; 4])
}
