use std::{fmt, ops::Range, sync::Arc};

use bytemuck::Pod;

use crate::{
    Args, Buffer, BufferSlice, HostData, Kernel, NdRange, Result, UntypedBuffer, memory::HostBytes,
};

/// One piece of work for a [`Queue`](crate::Queue). It keeps what it uses alive until it has run.
pub struct Command {
    pub(crate) action: Action,
    pub(crate) tag: Option<u64>,
    pub(crate) needs_earlier_work: bool,
}

pub(crate) enum Action {
    Launch { kernel: Kernel, range: NdRange, args: Args },
    Write { target: Region, data: Box<dyn HostBytes> },
    Clear { target: Region },
    Copy { source: Region, target: Region },
    Read { source: Region, deliver: Box<dyn FnOnce(u64, HostData) + Send + Sync> },
    Notify { buffer: UntypedBuffer, deliver: Box<dyn FnOnce(u64, Result<()>) + Send + Sync> },
}

/// A checked range of a buffer's bytes.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub buffer: UntypedBuffer,
    pub bytes: Range<usize>,
}

impl From<Action> for Command {
    fn from(action: Action) -> Self {
        Self { action, tag: None, needs_earlier_work: false }
    }
}

impl Command {
    /// Runs a kernel.
    pub fn launch(kernel: Kernel, range: NdRange, args: Args) -> Self {
        Action::Launch { kernel, range, args }.into()
    }

    /// Uploads `data` to `target`, starting at element `first`.
    pub fn write<T: Pod + Send + Sync>(
        target: &Buffer<T>,
        first: usize,
        data: Vec<T>,
    ) -> Result<Self> {
        let target = target.slice(first..first.saturating_add(data.len()))?.region;
        Ok(Action::Write { target, data: Box::new(data) }.into())
    }

    /// Sets a buffer, or part of one, to zero.
    pub fn clear<T: Pod>(target: impl Into<BufferSlice<T>>) -> Self {
        Action::Clear { target: target.into().region }.into()
    }

    /// Copies a buffer, or part of one, to `target`, starting at element `first`.
    pub fn copy<T: Pod>(
        source: impl Into<BufferSlice<T>>,
        target: &Buffer<T>,
        first: usize,
    ) -> Result<Self> {
        let source = source.into();
        let target = target.slice(first..first.saturating_add(source.len))?.region;
        Ok(Action::Copy { source: source.region, target }.into())
    }

    /// Downloads a buffer, or part of one, to pinned host memory.
    ///
    /// When the batch has finished, `deliver` gets its number and the data on the queue's thread.
    /// If the download fails, `deliver` is dropped and the batch's report says why.
    pub fn read<T: Pod>(
        source: impl Into<BufferSlice<T>>,
        deliver: impl FnOnce(u64, HostData) + Send + Sync + 'static,
    ) -> Self {
        Action::Read { source: source.into().region, deliver: Box::new(deliver) }.into()
    }

    /// When the batch has finished, tells `deliver`, on the queue's thread, the batch's number and
    /// whether `buffer` could be allocated and the device got to the end.
    ///
    /// A failure to allocate the buffer goes to `deliver` alone, and not to the batch's report.
    pub fn notify<T: Pod>(
        buffer: &Buffer<T>,
        deliver: impl FnOnce(u64, Result<()>) + Send + Sync + 'static,
    ) -> Self {
        Action::Notify { buffer: buffer.untyped().clone(), deliver: Box::new(deliver) }.into()
    }

    /// Sets the value that identifies this command in a [`Failure`](crate::Failure).
    #[must_use]
    pub fn tagged(self, tag: u64) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// Leaves this command out, unreported, if an earlier one of its batch failed on one of its
    /// buffers.
    #[must_use]
    pub fn unless_earlier_work_failed(self) -> Self {
        Self { needs_earlier_work: true, ..self }
    }

    /// The buffers that the command touches.
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        let (args, first, second) = match &self.action {
            Action::Launch { args, .. } => (Some(args), None, None),
            Action::Write { target, .. } | Action::Clear { target } => {
                (None, Some(&target.buffer), None)
            }
            Action::Copy { source, target } => (None, Some(&source.buffer), Some(&target.buffer)),
            Action::Read { source, .. } => (None, Some(&source.buffer), None),
            Action::Notify { buffer, .. } => (None, Some(buffer), None),
        };
        args.into_iter().flat_map(Args::buffers).chain(first).chain(second)
    }

    /// Bytes of host memory that the command uploads from or downloads to.
    pub fn host_size(&self) -> usize {
        match &self.action {
            Action::Write { target: region, .. } | Action::Read { source: region, .. } => {
                region.bytes.len()
            }
            _ => 0,
        }
    }
}

/// What the device spent time on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Activity {
    /// Running the kernel of this name.
    Kernel(Arc<str>),
    /// Host to device.
    Upload,
    /// Device to host.
    Download,
    /// Device to device.
    Copy,
    /// Zeroing memory.
    Clear,
}

impl Activity {
    /// `"kernel"` or `"transfer"`.
    pub fn category(&self) -> &'static str {
        if matches!(self, Self::Kernel(_)) { "kernel" } else { "transfer" }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel(name) => name,
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Copy => "copy",
            Self::Clear => "clear",
        })
    }
}
