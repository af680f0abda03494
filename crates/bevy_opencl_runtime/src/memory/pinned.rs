//! Page-locked host memory, which a device can fill without blocking the caller or a second copy.

use std::{
    ffi::c_void,
    fmt,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use bytemuck::Pod;
use cl3::memory as cl_memory;

use super::{HostBytes, Region, create_buffer, transfer};
use crate::{
    BufferId, Context, Error, Result,
    context::Resident,
    data_type::HostType,
    driver::{Owned, Raw},
    threads::{copy_in_parallel, lock},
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

    /// Copies the elements to `target`, which is as long, on several cores if they are many.
    pub fn copy_to<T: Pod>(&self, target: &mut [T]) -> Result<()> {
        let (held, room) = (self.slice::<T>()?.len(), target.len());
        Error::require(
            held == room,
            format_args!("{held} elements cannot fill a slice of {room}"),
        )?;
        copy_in_parallel(self.bytes(), bytemuck::cast_slice_mut(target));
        Ok(())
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

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: The block holds at least `size` bytes. No download into it is under way, since
        // the queue hands out no reference during one.
        unsafe { std::slice::from_raw_parts_mut(self.address().cast(), self.size) }
    }

    pub(crate) fn address(&self) -> *mut c_void {
        self.block.as_ref().expect("only drop takes the block").address.0
    }
}

impl HostBytes for HostData {
    fn bytes(&self) -> &[u8] {
        self.bytes()
    }
}

impl Drop for HostData {
    fn drop(&mut self) {
        if let (Some(pool), Some(block)) = (self.pool.upgrade(), self.block.take()) {
            lock(&pool).push((Instant::now(), block));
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
    service_queue: Arc<Owned>,
}

impl Block {
    fn new(context: &Context, capacity: usize) -> Result<Self> {
        let flags = cl_memory::CL_MEM_READ_WRITE | cl_memory::CL_MEM_ALLOC_HOST_PTR;
        let buffer = create_buffer(context, flags, capacity)?;
        let queue = context.service_queue();
        let address = transfer::map(queue, (&buffer, &(0..capacity).into()))?;
        Ok(Self { buffer, address: Raw(address), capacity, service_queue: queue.clone() })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: Nothing borrows the mapping any more, and a batch keeps its blocks until it ends.
        let _ = unsafe { transfer::unmap(&self.service_queue, &self.buffer, self.address.0) };
        let _ = transfer::finish(&self.service_queue);
    }
}

type FreeBlocks = Mutex<Vec<(Instant, Resident<Block>)>>;

/// Reuses blocks, because pinning memory costs far more than filling it.
#[derive(Clone, Default)]
pub(crate) struct PinnedPool(Arc<FreeBlocks>);

impl PinnedPool {
    /// How long an unused block is kept.
    pub const IDLE_LIFE: Duration = Duration::from_secs(2);

    /// Room for a download of `source`.
    pub fn reserve(&self, context: &Context, source: &Region) -> Result<HostData> {
        let size = source.size();
        // A download of a growing part of a buffer keeps its block until it has doubled.
        let whole = source.buffer.len() * source.buffer.element_size();
        let capacity = size.next_power_of_two().min(whole).max(4096);
        let reused = {
            let mut free = lock(&self.0);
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

    /// A copy of `data`, which is as long as `target`.
    pub fn stage(&self, context: &Context, target: &Region, data: &[u8]) -> Result<HostData> {
        let mut staged = self.reserve(context, target)?;
        copy_in_parallel(data, staged.bytes_mut());
        Ok(staged)
    }

    /// Frees the blocks that have gone unused.
    pub fn trim(&self) {
        let now = Instant::now();
        lock(&self.0).retain(|(freed, _)| now - *freed < Self::IDLE_LIFE);
    }
}
