//! Device buffers, memory imported from another API, and pinned host memory.

mod buffer;
mod external;
mod pinned;

pub use buffer::{Buffer, BufferId, BufferSlice, UntypedBuffer};
pub(crate) use buffer::{HostBytes, Initializer};
pub use external::ExportedMemory;
pub(crate) use external::Handover;
pub use pinned::HostData;
pub(crate) use pinned::PinnedPool;

use crate::{
    Context, Result,
    driver::{Owned, failed},
};

fn create_buffer(context: &Context, flags: u64, bytes: usize) -> Result<Owned> {
    // SAFETY: No host pointer is passed, and the new buffer is handed straight to its owner.
    unsafe {
        cl3::memory::create_buffer(context.raw(), flags, bytes, std::ptr::null_mut())
            .map(|buffer| Owned::new(buffer, cl3::memory::release_mem_object))
            .map_err(failed("clCreateBuffer"))
    }
}
