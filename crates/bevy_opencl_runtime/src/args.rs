use std::{borrow::Cow, fmt, sync::Arc};

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::{
    Buffer, BufferSlice, Image, Sampler, UntypedBuffer, data_type::HostType, memory::Region,
};

/// A kernel's arguments, by name or position. Clones are cheap.
///
/// They are checked against the kernel's signature when it is launched.
#[derive(Clone, Debug, Default)]
pub struct Args(Arc<Vec<(ArgKey, Arg)>>);

impl Args {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces an argument.
    #[must_use]
    pub fn with(mut self, key: impl Into<ArgKey>, value: impl Into<Arg>) -> Self {
        self.set(key, value);
        self
    }

    /// Adds or replaces an argument. Launches already enqueued keep the old value.
    pub fn set(&mut self, key: impl Into<ArgKey>, value: impl Into<Arg>) {
        let (key, value) = (key.into(), value.into());
        let entries = Arc::make_mut(&mut self.0);
        match entries.iter_mut().find(|(existing, _)| *existing == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key, value)),
        }
    }

    /// The buffers and images among the arguments.
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        self.0.iter().filter_map(|(_, arg)| arg.0.buffer())
    }

    pub(crate) fn in_order(values: impl Iterator<Item = ArgValue>) -> Self {
        Self(Arc::new(values.enumerate().map(|(at, value)| (at.into(), Arg(value))).collect()))
    }

    pub(crate) fn entries(&self) -> &[(ArgKey, Arg)] {
        &self.0
    }
}

/// Which parameter an argument is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArgKey {
    /// The parameter's name in the kernel's source.
    Name(Cow<'static, str>),
    /// The parameter's position, from 0.
    Position(usize),
}

impl From<&'static str> for ArgKey {
    fn from(name: &'static str) -> Self {
        Self::Name(name.into())
    }
}

impl From<String> for ArgKey {
    fn from(name: String) -> Self {
        Self::Name(name.into())
    }
}

impl From<usize> for ArgKey {
    fn from(position: usize) -> Self {
        Self::Position(position)
    }
}

impl fmt::Display for ArgKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "`{name}`"),
            Self::Position(position) => write!(f, "at position {position}"),
        }
    }
}

/// One argument: any [`Pod`] value, a reference to a [`Buffer`] or an [`Image`], a [`BufferSlice`],
/// a [`Sampler`] or [`LocalMemory`].
#[derive(Clone, Debug)]
pub struct Arg(pub(crate) ArgValue);

#[derive(Clone, Debug)]
pub(crate) enum ArgValue {
    Value(HostType, SmallVec<u8, 16>),
    Buffer(UntypedBuffer),
    SubBuffer(Box<Region>),
    Sampler(Sampler),
    Local(LocalMemory),
}

impl ArgValue {
    pub fn buffer(&self) -> Option<&UntypedBuffer> {
        match self {
            Self::Buffer(buffer) => Some(buffer),
            Self::SubBuffer(region) => Some(&region.buffer),
            _ => None,
        }
    }
}

/// The argument for a `local` pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalMemory {
    /// This many bytes for each work-group.
    PerGroup(usize),
    /// This many bytes for each work item. The launch needs a local size.
    PerItem(usize),
}

impl LocalMemory {
    /// The bytes for a work-group of `items`, if that is known or does not matter.
    pub(crate) fn bytes(self, items: Option<usize>) -> Option<usize> {
        match self {
            Self::PerGroup(bytes) => Some(bytes),
            Self::PerItem(bytes) => Some(bytes.saturating_mul(items?)),
        }
    }
}

impl<T: Pod> From<T> for Arg {
    fn from(value: T) -> Self {
        Self(ArgValue::Value(HostType::of::<T>(), bytemuck::bytes_of(&value).into()))
    }
}

impl<T: Pod> From<&Buffer<T>> for Arg {
    fn from(buffer: &Buffer<T>) -> Self {
        Self::from(buffer.untyped())
    }
}

impl From<&UntypedBuffer> for Arg {
    fn from(buffer: &UntypedBuffer) -> Self {
        Self(ArgValue::Buffer(buffer.clone()))
    }
}

impl From<LocalMemory> for Arg {
    fn from(memory: LocalMemory) -> Self {
        Self(ArgValue::Local(memory))
    }
}

/// The kernel sees a sub-buffer, whose element 0 is the slice's first.
impl<T> From<BufferSlice<T>> for Arg {
    fn from(slice: BufferSlice<T>) -> Self {
        Self(ArgValue::SubBuffer(Box::new(slice.into_region())))
    }
}

impl<T> From<&Image<T>> for Arg {
    fn from(image: &Image<T>) -> Self {
        Self::from(image.untyped())
    }
}

impl From<Sampler> for Arg {
    fn from(sampler: Sampler) -> Self {
        Self(ArgValue::Sampler(sampler))
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffer = match &self.0 {
            ArgValue::Value(host, _) => return write!(f, "`{host}` ({} bytes)", host.size),
            ArgValue::Sampler(_) => return f.write_str("a sampler"),
            ArgValue::Local(LocalMemory::PerGroup(bytes) | LocalMemory::PerItem(bytes)) => {
                return write!(f, "{bytes} bytes of local memory");
            }
            ArgValue::Buffer(buffer) => buffer,
            ArgValue::SubBuffer(region) => &region.buffer,
        };
        match (buffer.layout(), buffer.element()) {
            (Some(layout), _) => write!(f, "an `{}`", layout.shape.kind().type_name()),
            (None, element) => write!(f, "a buffer of `{element}` ({} bytes each)", element.size),
        }
    }
}
