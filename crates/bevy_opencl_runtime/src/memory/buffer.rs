use std::{
    fmt,
    marker::PhantomData,
    ops::RangeBounds,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use bytemuck::Pod;

use super::{
    BufferSlice, ExportedMemory, Extent, ImageLayout, Region,
    residence::{Origin, Residence},
};
use crate::{Context, Result, data_type::HostType, queue::Users};

/// An array of `T` in device memory. Clones refer to the same memory.
///
/// The memory is allocated by the queue that first uses it, so making a buffer never blocks, and
/// its contents follow it to any other device that uses it. It is freed once the last clone is
/// dropped and the last command that uses it has run.
pub struct Buffer<T> {
    untyped: UntypedBuffer,
    element: PhantomData<fn() -> T>,
}

/// A [`Buffer`] or an [`Image`](super::Image) whose element type is known only at run time.
#[derive(Clone)]
pub struct UntypedBuffer(pub(super) Arc<Inner>);

/// Identifies a buffer or an image. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(u64);

impl BufferId {
    /// Greater than all before it.
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

pub(super) struct Inner {
    id: BufferId,
    len: usize,
    element: HostType,
    layout: Option<ImageLayout>,
    imported: bool,
    pub residence: Mutex<Residence>,
    users: Mutex<Users>,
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
    /// bytes. Each batch that uses the buffer acquires it first and releases it last. It stays with
    /// the context that first uses it.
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
        Self { untyped: UntypedBuffer::new::<T>(len, None, origin), element: PhantomData }
    }

    pub(crate) fn reserved_on(self, context: &Context) -> Result<Self> {
        self.untyped.reserve(context).map(|()| self)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.untyped.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.untyped.is_empty()
    }

    /// Whether it is worth reusing for `len` elements: they fit, and fill at least a quarter.
    pub fn suits(&self, len: usize) -> bool {
        (len..=len.saturating_mul(4)).contains(&self.len())
    }

    /// The same buffer, without its element type.
    pub fn untyped(&self) -> &UntypedBuffer {
        &self.untyped
    }

    /// Part of the buffer, by element.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferSlice<T>> {
        BufferSlice::from(self).slice(range)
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

impl<T> AsRef<UntypedBuffer> for Buffer<T> {
    fn as_ref(&self) -> &UntypedBuffer {
        &self.untyped
    }
}

impl AsRef<Self> for UntypedBuffer {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl UntypedBuffer {
    pub(super) fn new<T: Pod>(len: usize, layout: Option<ImageLayout>, origin: Origin) -> Self {
        Self(Arc::new(Inner {
            id: BufferId::next(),
            len,
            element: HostType::of::<T>(),
            layout,
            imported: matches!(origin, Origin::Import(_)),
            residence: Mutex::new(Residence::new(origin)),
            users: Mutex::default(),
        }))
    }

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

    /// The OpenCL C scalar that its elements consist of, such as `float` for `Vec3`; `None` for a
    /// struct.
    pub fn scalar_type(&self) -> Option<&'static str> {
        self.0.element.vector().map(|vector| vector.scalar)
    }

    /// The size of all elements in bytes, or `usize::MAX` if that is less.
    pub fn byte_len(&self) -> usize {
        self.len().saturating_mul(self.element_size())
    }

    /// Its shape, if it is an image.
    pub fn image_shape(&self) -> Option<super::ImageShape> {
        self.0.layout.map(|layout| layout.shape)
    }

    /// The same buffer with its type, if it is a buffer of `T`.
    pub fn typed<T: Pod>(&self) -> Option<Buffer<T>> {
        let is_of_type = self.0.element.id == HostType::of::<T>().id && self.0.layout.is_none();
        is_of_type.then(|| Buffer { untyped: self.clone(), element: PhantomData })
    }

    pub(super) fn size(&self) -> u128 {
        self.len() as u128 * self.element_size() as u128
    }

    pub(crate) fn whole(&self) -> Region {
        // A buffer whose size saturates is refused before any command touches it.
        let bytes = 0..self.byte_len();
        let pixels = self.layout().map(|layout| [[0; 3], layout.shape.size()]);
        Region { buffer: self.clone(), extent: Extent { bytes, pixels } }
    }

    pub(crate) fn element(&self) -> HostType {
        self.0.element
    }

    pub(crate) fn layout(&self) -> Option<ImageLayout> {
        self.0.layout
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.0.imported
    }

    pub(crate) fn users(&self) -> &Mutex<Users> {
        &self.0.users
    }
}

impl fmt::Debug for UntypedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.layout() {
            Some(ImageLayout { shape, format }) => write!(f, "Image<{format}>[{shape:?}]"),
            None => write!(f, "Buffer<{}>[{}]", self.0.element, self.0.len),
        }
    }
}
