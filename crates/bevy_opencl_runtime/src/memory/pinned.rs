//! Page-locked host memory, which a device can fill without blocking the caller or a second copy.

use std::{
    ffi::c_void,
    fmt, ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use bytemuck::Pod;
use cl3::{command_queue as cl_queue, memory as cl_memory};

use super::create_buffer;
use crate::{
    BufferId, Context, Error, Result,
    command::Region,
    context::Resident,
    data_type::HostType,
    driver::{Owned, Raw, failed},
};

/// The contents of a buffer, downloaded to the host. Dropping it recycles the memory.
pub struct HostData {
    block: Option<Resident<Block>>,
    pool: Weak<FreeBlocks>,
    size: usize,
    element: HostType,
    source: BufferId,
}

impl HostData {
    /// The elements. `T` is the buffer's element type, its scalar (`f32` for `Vec4`), or `u8`.
    pub fn slice<T: Pod>(&self) -> Result<&[T]> {
        let wanted = HostType::of::<T>();
        let elements = match self.bytes() {
            [] => Some(&[][..]),
            bytes => bytemuck::try_cast_slice(bytes).ok(),
        };
        elements.filter(|_| self.element.views_as(&wanted)).ok_or_else(|| Error::WrongType {
            held: self.element.to_string(),
            wanted: wanted.to_string(),
        })
    }

    /// The raw bytes.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: The block holds at least `size` bytes. The queue hands this value out only after
        // the download has filled them, and nothing writes to the block until it is dropped.
        unsafe { std::slice::from_raw_parts(self.address().cast(), self.size) }
    }

    /// The buffer that it was read from.
    pub fn source(&self) -> BufferId {
        self.source
    }

    pub(crate) fn address(&self) -> *mut c_void {
        self.block.as_ref().expect("only drop takes the block").address.0
    }
}

impl Drop for HostData {
    fn drop(&mut self) {
        if let (Some(pool), Some(block)) = (self.pool.upgrade(), self.block.take()) {
            pool.lock().push((Instant::now(), block));
        }
    }
}

impl fmt::Debug for HostData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostData<{}>({} bytes)", self.element, self.size)
    }
}

/// A driver-allocated host buffer, mapped for its whole life.
struct Block {
    buffer: Owned,
    address: Raw,
    capacity: usize,
    service_queue: Raw,
}

impl Block {
    fn new(context: &Context, capacity: usize) -> Result<Self> {
        let flags = cl_memory::CL_MEM_READ_WRITE | cl_memory::CL_MEM_ALLOC_HOST_PTR;
        let buffer = create_buffer(context, flags, capacity)?;
        let queue = context.service_queue().raw();
        let access = cl_memory::CL_MAP_READ | cl_memory::CL_MAP_WRITE;
        let mut address = ptr::null_mut();
        // SAFETY: A blocking map of exactly the buffer, whose event is released at once.
        unsafe {
            cl_queue::enqueue_map_buffer(
                queue,
                buffer.raw(),
                1,
                access,
                0,
                capacity,
                &mut address,
                0,
                ptr::null(),
            )
            .map(|event| Owned::event(event))
            .map_err(failed("clEnqueueMapBuffer"))?;
        }
        Ok(Self { buffer, address: Raw(address), capacity, service_queue: Raw(queue) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (queue, buffer) = (self.service_queue.0, self.buffer.raw());
        // SAFETY: A context finishes its releases before it drops its service queue, and nothing
        // borrows the mapping any more.
        unsafe {
            let _ =
                cl_queue::enqueue_unmap_mem_object(queue, buffer, self.address.0, 0, ptr::null())
                    .map(|event| Owned::event(event));
        }
        let _ = cl_queue::finish(queue);
    }
}

#[derive(Default)]
struct FreeBlocks(Mutex<Vec<(Instant, Resident<Block>)>>);

impl FreeBlocks {
    fn lock(&self) -> MutexGuard<'_, Vec<(Instant, Resident<Block>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reuses blocks, because pinning memory costs far more than filling it.
#[derive(Default)]
pub(crate) struct PinnedPool(Arc<FreeBlocks>);

impl PinnedPool {
    /// How long an unused block is kept.
    pub const IDLE_LIFE: Duration = Duration::from_secs(2);

    /// Room for a download of `source`.
    pub fn reserve(&self, context: &Context, source: &Region) -> Result<HostData> {
        let size = source.bytes.len();
        // A download of a growing part of a buffer keeps its block until it has doubled.
        let whole = source.buffer.len() * source.buffer.element_size();
        let capacity = size.next_power_of_two().min(whole).max(4096);
        let reused = {
            let mut free = self.0.lock();
            let newest = free.iter().rposition(|(_, block)| block.capacity == capacity);
            newest.map(|index| free.remove(index).1)
        };
        let block = match reused {
            Some(block) => block,
            None => context.adopt(Block::new(context, capacity)?, 0),
        };
        Ok(HostData {
            block: Some(block),
            pool: Arc::downgrade(&self.0),
            size,
            element: source.buffer.element(),
            source: source.buffer.id(),
        })
    }

    /// Frees the blocks that have gone unused.
    pub fn trim(&self) {
        let now = Instant::now();
        self.0.lock().retain(|(freed, _)| now - *freed < Self::IDLE_LIFE);
    }
}
