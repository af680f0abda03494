//! Parts of buffers and images.

use std::{
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
};

use bytemuck::Pod;

use super::{Buffer, UntypedBuffer};
use crate::{Error, Result};

/// A checked part of a buffer or an image.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub buffer: UntypedBuffer,
    pub extent: Extent,
}

#[derive(Clone, Debug)]
pub(crate) struct Extent {
    /// Of a buffer. For an image it starts at 0, and is as long as the pixels are when packed.
    pub bytes: Range<usize>,
    /// The corner and the size of an image's box.
    pub pixels: Option<[[usize; 3]; 2]>,
}

impl From<Range<usize>> for Extent {
    fn from(bytes: Range<usize>) -> Self {
        Self { bytes, pixels: None }
    }
}

impl Region {
    pub fn size(&self) -> usize {
        self.extent.bytes.len()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let spans = |Extent { bytes, pixels }: &Extent| match pixels {
            Some([corner, size]) => [0, 1, 2].map(|axis| corner[axis]..corner[axis] + size[axis]),
            None => [bytes.clone(), 0..1, 0..1],
        };
        let mut axes = spans(&self.extent).into_iter().zip(spans(&other.extent));
        self.buffer.id() == other.buffer.id()
            && axes.all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }
}

/// What a transfer moves: a buffer, a [`BufferSlice`], an image, or
/// [a box of one](super::Image::area).
#[derive(Clone, Debug)]
pub struct Area<T> {
    pub(crate) region: Region,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Area<T> {
    pub(super) fn new(region: Region, len: usize) -> Self {
        Self { region, len, element: PhantomData }
    }

    /// The buffer or image that this is part of.
    pub fn buffer(&self) -> &UntypedBuffer {
        &self.region.buffer
    }

    /// The number of elements or pixels.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// A range of a [`Buffer`]'s elements. As a kernel's argument it is a sub-buffer.
#[derive(Clone, Debug)]
pub struct BufferSlice<T> {
    area: Area<T>,
    first: usize,
}

impl<T> BufferSlice<T> {
    /// The place in the buffer of its first element.
    pub fn first(&self) -> usize {
        self.first
    }

    /// Part of this slice, counted from its start.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let Range { start, end } = range_within(range, self.len())?;
        let first = self.first + start;
        let [from, to] = [first, self.first + end].map(|at| at.saturating_mul(size_of::<T>()));
        let region = Region { buffer: self.buffer().clone(), extent: (from..to).into() };
        Ok(Self { area: Area::new(region, end - start), first })
    }

    /// Whether the two have an element in common.
    pub fn overlaps<U>(&self, other: &BufferSlice<U>) -> bool {
        self.region.overlaps(&other.region)
    }

    pub(crate) fn into_region(self) -> Region {
        self.area.region
    }
}

/// `range` as indices into `len` elements, or [`Error::OutOfRange`].
pub fn range_within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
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
        Err(Error::OutOfRange { start, end, len })
    } else {
        Ok(start..end)
    }
}

impl<T> std::ops::Deref for BufferSlice<T> {
    type Target = Area<T>;

    fn deref(&self) -> &Area<T> {
        &self.area
    }
}

impl<T: Pod> From<&Buffer<T>> for BufferSlice<T> {
    fn from(buffer: &Buffer<T>) -> Self {
        Self { area: buffer.into(), first: 0 }
    }
}

impl<T: Pod> From<&Buffer<T>> for Area<T> {
    fn from(buffer: &Buffer<T>) -> Self {
        Self::new(buffer.untyped().whole(), buffer.len())
    }
}

impl<T> From<BufferSlice<T>> for Area<T> {
    fn from(slice: BufferSlice<T>) -> Self {
        slice.area
    }
}
