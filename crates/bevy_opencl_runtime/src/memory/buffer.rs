use std::{
    ffi::c_void,
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use bytemuck::Pod;

use super::{ExportedMemory, create_buffer, external};
use crate::{
    Context, Error, Result, command::Region, context::Resident, data_type::HostType, driver::Owned,
};

/// An array of `T` in device memory. Clones refer to the same memory.
///
/// The memory is allocated by the queue that first uses it, so making a buffer never blocks. It is
/// freed once the last clone is dropped and the last command that uses it has run.
pub struct Buffer<T> {
    untyped: UntypedBuffer,
    element: PhantomData<fn() -> T>,
}

/// A [`Buffer`] whose element type is known only at run time.
#[derive(Clone)]
pub struct UntypedBuffer(Arc<Inner>);

/// Identifies a buffer. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(u64);

/// A range of a [`Buffer`]'s elements.
#[derive(Clone, Debug)]
pub struct BufferSlice<T> {
    pub(crate) region: Region,
    pub(crate) len: usize,
    element: PhantomData<fn() -> T>,
}

struct Inner {
    id: BufferId,
    len: usize,
    element: HostType,
    imported: bool,
    origin: Mutex<Origin>,
    /// Counts the buffer's size as in use until it is allocated.
    reservation: Mutex<Option<Resident<()>>>,
    allocation: OnceLock<Resident<Allocation>>,
}

enum Origin {
    Zeros,
    Data(Box<dyn HostBytes>),
    Import(Box<dyn FnMut(u64) -> Result<ExportedMemory, String> + Send>),
}

// The OpenCL buffer is released before the memory that it was imported from.
struct Allocation {
    handle: Owned,
    _exporter: Option<Box<dyn Send + Sync>>,
}

/// Host data of any element type.
pub(crate) trait HostBytes: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send + Sync> HostBytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Enqueues the first contents of a new allocation.
pub(crate) trait Initializer {
    fn clear(&mut self, buffer: &Owned, bytes: usize, imported: bool) -> Result<()>;
    /// Returns once the driver no longer needs `data`.
    fn upload(&mut self, buffer: &Owned, data: &[u8]) -> Result<()>;
}

impl<T: Pod> Buffer<T> {
    /// `len` zeroed elements. [`Context::buffer`] also checks that the device has room.
    pub fn zeroed(len: usize) -> Self {
        Self::new(len, Origin::Zeros)
    }

    /// A buffer that starts as `data`. [`Context::buffer_from`] also checks that there is room.
    pub fn from_vec(data: Vec<T>) -> Self
    where
        T: Send + Sync,
    {
        Self::new(data.len(), Origin::Data(Box::new(data)))
    }

    /// `len` zeroed elements in memory that `export` allocates in another API, given the size in
    /// bytes. Each batch that uses the buffer acquires it first and releases it last.
    ///
    /// # Safety
    /// `export` must return memory of the same physical device, of at least the size asked for.
    pub unsafe fn imported(
        len: usize,
        export: impl FnMut(u64) -> Result<ExportedMemory, String> + Send + 'static,
    ) -> Self {
        Self::new(len, Origin::Import(Box::new(export)))
    }

    fn new(len: usize, origin: Origin) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let inner = Inner {
            id: BufferId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            len,
            element: HostType::of::<T>(),
            imported: matches!(origin, Origin::Import(_)),
            origin: Mutex::new(origin),
            reservation: Mutex::new(None),
            allocation: OnceLock::new(),
        };
        Self { untyped: UntypedBuffer(Arc::new(inner)), element: PhantomData }
    }

    pub(crate) fn reserved_on(self, context: &Context) -> Result<Self> {
        let bytes = context.check_room(self.untyped.size())?;
        self.untyped.set_reservation(Some(context.adopt((), bytes)));
        Ok(self)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.untyped.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.untyped.is_empty()
    }

    /// The same buffer, without its element type.
    pub fn untyped(&self) -> &UntypedBuffer {
        &self.untyped
    }

    /// Part of the buffer, by element.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferSlice<T>> {
        let len = self.len();
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::OutOfRange { start, end, len });
        }
        Ok(self.slice_within(start, end))
    }

    fn slice_within(&self, start: usize, end: usize) -> BufferSlice<T> {
        // A buffer whose size saturates is refused before any command touches it.
        let [first_byte, end_byte] = [start, end].map(|index| index.saturating_mul(size_of::<T>()));
        let region = Region { buffer: self.untyped.clone(), bytes: first_byte..end_byte };
        BufferSlice { region, len: end - start, element: PhantomData }
    }
}

impl<T> BufferSlice<T> {
    /// The buffer that this is part of.
    pub fn buffer(&self) -> &UntypedBuffer {
        &self.region.buffer
    }
}

impl<T: Pod> From<&Buffer<T>> for BufferSlice<T> {
    fn from(buffer: &Buffer<T>) -> Self {
        buffer.slice_within(0, buffer.len())
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), element: PhantomData }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.untyped.fmt(f)
    }
}

impl UntypedBuffer {
    /// What tells this buffer from every other.
    pub fn id(&self) -> BufferId {
        self.0.id
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The size of one element in bytes.
    pub fn element_size(&self) -> usize {
        self.0.element.size
    }

    fn size(&self) -> u128 {
        self.len() as u128 * self.element_size() as u128
    }

    fn set_reservation(&self, reservation: Option<Resident<()>>) {
        *self.0.reservation.lock().unwrap_or_else(PoisonError::into_inner) = reservation;
    }

    pub(crate) fn element(&self) -> HostType {
        self.0.element
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.0.imported
    }

    /// The driver's handle, allocating and initialising the memory on first use. After a failure
    /// the first contents are kept for another try.
    pub(crate) fn handle(
        &self,
        context: &Context,
        initializer: &mut impl Initializer,
    ) -> Result<*mut c_void> {
        let allocation = match self.0.allocation.get() {
            Some(allocation) => allocation,
            None => self.allocate(context, initializer)?,
        };
        Ok(allocation.within(context)?.handle.raw())
    }

    fn allocate(
        &self,
        context: &Context,
        initializer: &mut impl Initializer,
    ) -> Result<&Resident<Allocation>> {
        let mut origin = self.0.origin.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(allocation) = self.0.allocation.get() {
            return Ok(allocation);
        }
        self.set_reservation(None);
        let bytes = context.check_room(self.size())?;
        // Drivers refuse an empty buffer.
        let size = bytes.max(1);
        let allocation = if let Origin::Import(export) = &mut *origin {
            let (handle, owner) = external::import(context, export(size).map_err(Error::Sharing)?)?;
            Allocation { handle, _exporter: Some(owner) }
        } else {
            let handle = create_buffer(context, cl3::memory::CL_MEM_READ_WRITE, size as usize)?;
            Allocation { handle, _exporter: None }
        };
        match &*origin {
            Origin::Data(data) if bytes > 0 => {
                initializer.upload(&allocation.handle, data.bytes())?
            }
            _ => initializer.clear(&allocation.handle, size as usize, self.0.imported)?,
        }
        *origin = Origin::Zeros;
        Ok(self.0.allocation.get_or_init(|| context.adopt(allocation, bytes)))
    }
}

impl fmt::Debug for UntypedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer<{}>[{}]", self.0.element, self.0.len)
    }
}
