use std::{borrow::Cow, fmt, sync::Arc};

use bytemuck::Pod;

use crate::{Buffer, UntypedBuffer, data_type::HostType};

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

    /// The buffers among the arguments.
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        self.0.iter().filter_map(|(_, arg)| match &arg.0 {
            ArgValue::Buffer(buffer) => Some(buffer),
            _ => None,
        })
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

/// One argument: any [`Pod`] value, a reference to a [`Buffer`], or [`LocalMemory`].
#[derive(Clone, Debug)]
pub struct Arg(pub(crate) ArgValue);

#[derive(Clone, Debug)]
pub(crate) enum ArgValue {
    Value(HostType, Box<[u8]>),
    Buffer(UntypedBuffer),
    Local(usize),
}

/// The argument for a `local` pointer: this many bytes for each work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalMemory(pub usize);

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
    fn from(LocalMemory(bytes): LocalMemory) -> Self {
        Self(ArgValue::Local(bytes))
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            ArgValue::Value(host, _) => write!(f, "`{host}` ({} bytes)", host.size),
            ArgValue::Buffer(buffer) => {
                let element = buffer.element();
                write!(f, "a buffer of `{element}` ({} bytes each)", element.size)
            }
            ArgValue::Local(bytes) => write!(f, "{bytes} bytes of local memory"),
        }
    }
}
