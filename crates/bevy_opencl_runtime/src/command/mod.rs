//! Work as plain data.

mod action;
mod activity;
mod event;

use std::{ops::Range, sync::Arc};

pub use action::{Access, RawHandles};
pub(crate) use action::{Action, Planned, Read};
pub use activity::Activity;
use bytemuck::Pod;
pub use event::Event;

use crate::{
    Area, Args, Buffer, BufferSlice, Context, Error, HostData, Kernel, NdRange, Planner, Result,
    UntypedBuffer,
    memory::{HostBytes, Region, range_within},
};

/// One piece of work for a [`Queue`](crate::Queue). It keeps what it uses alive until it has run.
#[must_use = "a command does nothing until it is given to a queue"]
pub struct Command {
    pub(crate) action: Action,
    pub(crate) tag: Option<u64>,
    pub(crate) needs_earlier_work: bool,
}

impl From<Action> for Command {
    fn from(action: Action) -> Self {
        Self { action, tag: None, needs_earlier_work: false }
    }
}

impl Command {
    /// Runs a kernel. A queue on another device than the kernel's builds its source again first.
    pub fn launch(kernel: Kernel, range: NdRange, args: Args) -> Self {
        Action::Launch { kernel, range, args }.into()
    }

    /// Uploads `data` to `target`, starting at element `first`.
    pub fn write<T: Pod + Send + Sync>(
        target: &Buffer<T>,
        first: usize,
        data: Vec<T>,
    ) -> Result<Self> {
        Self::write_area(target.slice(first..first.saturating_add(data.len()))?, data)
    }

    /// Uploads `data` to an image, or to any other area, that is as long.
    pub fn write_area<T: Pod + Send + Sync>(
        target: impl Into<Area<T>>,
        data: Vec<T>,
    ) -> Result<Self> {
        let target = target.into();
        check_fills(data.len(), &target)?;
        Ok(Self::write_bytes(target, Box::new(data)))
    }

    pub(crate) fn write_bytes<T>(target: Area<T>, data: Box<dyn HostBytes>) -> Self {
        Action::Write { target: Box::new(target.region), data }.into()
    }

    /// Sets a buffer or an image, or part of one, to zero.
    pub fn clear<T: Pod>(target: impl Into<Area<T>>) -> Self {
        Self::fill(target, T::zeroed())
    }

    /// Sets every element of a buffer or an image, or of part of one.
    pub fn fill<T: Pod>(target: impl Into<Area<T>>, value: T) -> Self {
        let pattern = bytemuck::bytes_of(&value).into();
        Action::Fill { target: Box::new(target.into().region), pattern }.into()
    }

    /// Copies a buffer or an image, or part of one, to `target`, starting at element `first`. A
    /// source on another device stays there, and the two may overlap.
    pub fn copy<T: Pod>(
        source: impl Into<Area<T>>,
        target: &Buffer<T>,
        first: usize,
    ) -> Result<Self> {
        let source = source.into();
        let target = target.slice(first..first.saturating_add(source.len()))?;
        Self::copy_area(source, target)
    }

    /// Copies as much of `source` as fits to the start of `target`, as in a resize.
    pub fn copy_start<T: Pod>(source: &Buffer<T>, target: &Buffer<T>) -> Result<Self> {
        Self::copy(source.slice(..source.len().min(target.len()))?, target, 0)
    }

    /// Copies all of a buffer or an image to the start of a buffer, whatever their types.
    pub fn copy_bytes<T: Pod>(source: &UntypedBuffer, target: &Buffer<T>) -> Result<Self> {
        let (source, mut target) = (source.whole(), target.untyped().whole());
        let (size, room) = (source.size(), target.size());
        Error::require(size <= room, format_args!("{size} bytes do not fit in {room}"))?;
        target.extent.bytes.end = size;
        Ok(Action::Copy(Box::new([source, target])).into())
    }

    /// Copies some `bytes` of a buffer to another, from its byte `first` on, whatever their types.
    pub fn copy_byte_range(
        source: &UntypedBuffer,
        bytes: Range<usize>,
        target: &UntypedBuffer,
        first: usize,
    ) -> Result<Self> {
        let part = |buffer: &UntypedBuffer, bytes| -> Result<Region> {
            let message = format_args!("{buffer:?} is an image, which has no ranges of bytes");
            Error::require(buffer.layout().is_none(), message)?;
            let extent = range_within(bytes, buffer.byte_len())?.into();
            Ok(Region { buffer: buffer.clone(), extent })
        };
        let end = first.saturating_add(bytes.len());
        Ok(Action::Copy(Box::new([part(source, bytes)?, part(target, first..end)?])).into())
    }

    /// Copies between areas that are equally long. Two images need equal formats and boxes.
    pub fn copy_area<T: Pod>(
        source: impl Into<Area<T>>,
        target: impl Into<Area<T>>,
    ) -> Result<Self> {
        let (source, target) = (source.into(), target.into());
        check_fills(source.len(), &target)?;
        let regions = [source.region, target.region];
        let boxes = (regions.each_ref())
            .map(|region| Some((region.extent.pixels?[1], region.buffer.layout()?.format)));
        if let [Some(from), Some(to)] = boxes {
            let message = format_args!(
                "{:?} of {} cannot be copied to {:?} of {}",
                from.0, from.1, to.0, to.1
            );
            Error::require(from == to, message)?;
        }
        Ok(Action::Copy(Box::new(regions)).into())
    }

    /// Downloads a buffer or an image, or part of one, to pinned host memory.
    ///
    /// When the batch has finished, `deliver` gets its number and the data on the queue's thread.
    /// If the download fails, `deliver` is dropped and the batch's report says why.
    pub fn read<T: Pod>(
        source: impl Into<Area<T>>,
        deliver: impl FnOnce(u64, HostData) + Send + Sync + 'static,
    ) -> Self {
        let (source, deliver) = (source.into().region, Box::new(deliver));
        Action::Read(Box::new(Read { source, count: None, deliver: Some(deliver), data: None }))
            .into()
    }

    /// A [read](Self::read) of as many elements as the one `u32` of `count` says by then, or of all
    /// if it says more. Later commands are enqueued only once the work before it has finished.
    pub fn read_counted<T: Pod>(
        source: impl Into<BufferSlice<T>>,
        count: impl Into<BufferSlice<u32>>,
        deliver: impl FnOnce(u64, HostData) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (count, mut command) = (count.into(), Self::read(source.into(), deliver));
        check_fills(1, &count)?;
        if let Action::Read(read) = &mut command.action {
            read.count = Some(count.into_region());
        }
        Ok(command)
    }

    /// Lends a buffer's own memory to `visit`, on the queue's thread. It sees the work before it,
    /// and the work after it waits and sees its changes.
    pub fn map<T: Pod>(
        target: impl Into<BufferSlice<T>>,
        visit: impl FnOnce(&mut [T]) + Send + Sync + 'static,
    ) -> Self {
        let mut visit = Some(visit);
        let visit = move |bytes: &mut [u8]| {
            let elements = match bytes {
                [] => &mut [],
                _ => bytemuck::try_cast_slice_mut(bytes).map_err(|_| {
                    Error::Invalid("the driver's mapping is not aligned for the type".to_owned())
                })?,
            };
            visit.take().into_iter().for_each(|visit| visit(elements));
            Ok(())
        };
        Action::Map { target: Box::new(target.into().into_region()), visit: Box::new(visit) }.into()
    }

    /// Exchanges the contents of two like buffers or images, and copies nothing.
    pub fn swap<M: AsRef<UntypedBuffer>>(first: &M, second: &M) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        let form = |buffer: &UntypedBuffer| (buffer.len(), buffer.element().id, buffer.layout());
        Error::require(
            form(first) == form(second) && !first.is_imported() && !second.is_imported(),
            format_args!("{first:?} and {second:?} cannot swap: they differ, or one is imported"),
        )?;
        Error::require(
            first.id() != second.id(),
            format_args!("{first:?} cannot swap with itself"),
        )?;
        Ok(Action::Swap([first.clone(), second.clone()]).into())
    }

    /// When the batch has finished, tells `deliver`, on the queue's thread, the batch's number and
    /// whether `buffer` could be allocated and the device got to the end.
    ///
    /// A failure to allocate the buffer goes to `deliver` alone, and not to the batch's report.
    pub fn notify<T: Pod>(
        buffer: &Buffer<T>,
        deliver: impl FnOnce(u64, Result<()>) + Send + Sync + 'static,
    ) -> Self {
        Action::Notify { buffer: buffer.untyped().clone(), deliver: Some(Box::new(deliver)) }.into()
    }

    /// Moves what is now on `old` to the queue's device, so that `old` can close.
    pub fn take_over(old: &Context) -> Self {
        let mut buffers = old.tenants().list();
        buffers.retain(|buffer| !buffer.is_imported());
        Action::Evacuate { buffers, old: old.clone() }.into()
    }

    /// Work whose steps depend on the device, such as a sort. The queue's thread asks `plan` for
    /// them, and times them together as `name`. They stop at the first that fails.
    ///
    /// `uses` lists the buffers of the steps, except scratch buffers and those that `plan` makes.
    /// The command fails if a step goes beyond it.
    pub fn planned(
        name: impl Into<Arc<str>>,
        uses: Vec<(UntypedBuffer, Access)>,
        plan: impl FnOnce(&mut Planner) -> Result<Vec<Command>> + Send + Sync + 'static,
    ) -> Self {
        let plan: action::Plan = Box::new(plan);
        let planned = Planned { name: name.into(), uses, plan: Some(plan), steps: Vec::new() };
        Action::Planned(Box::new(planned)).into()
    }

    /// Gives `call` the driver's handles at this place in the queue, on the queue's thread, for
    /// [`opencl3`] or a library such as an FFT.
    pub fn raw(
        buffers: Vec<UntypedBuffer>,
        call: impl FnOnce(RawHandles) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let mut call = Some(call);
        let call = Box::new(move |handles| call.take().map_or(Ok(()), |call| call(handles)));
        Action::Raw { buffers, call }.into()
    }

    /// Runs `next` right after this command, unless this one fails.
    pub fn then(self, next: Self) -> Self {
        let uses = self.uses().chain(next.uses()).map(|(buffer, access)| (buffer.clone(), access));
        let uses = uses.collect();
        let name = self.action.kernel_name().or(next.action.kernel_name()).cloned();
        let (name, tag) = (name.unwrap_or_else(|| "sequence".into()), self.tag);
        let needs_earlier_work = self.needs_earlier_work || next.needs_earlier_work;
        let planned = Planned { name, uses, plan: None, steps: vec![self, next] };
        Self { action: Action::Planned(Box::new(planned)), tag, needs_earlier_work }
    }

    /// Sets the value that identifies this command in a [`Failure`](crate::Failure).
    pub fn tagged(self, tag: u64) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// Leaves this command out, unreported, if an earlier one of its batch failed on one of its
    /// buffers.
    pub fn unless_earlier_work_failed(self) -> Self {
        Self { needs_earlier_work: true, ..self }
    }

    /// The buffers and images that the command touches.
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        self.action.buffers().map(|(_, buffer)| buffer)
    }

    /// The same, with what it does to each. A kernel only reads through a pointer to `const`, a
    /// `constant` pointer or a `read_only` image.
    pub fn uses(&self) -> impl Iterator<Item = (&UntypedBuffer, Access)> {
        self.action.buffers().map(|(index, buffer)| (buffer, self.action.access(index)))
    }

    /// Bytes of host memory that the command uploads from or downloads to.
    pub fn host_size(&self) -> usize {
        match &self.action {
            Action::Write { target, .. } => target.size(),
            Action::Read(read) => read.source.size(),
            Action::Planned(planned) => planned.steps.iter().map(Self::host_size).sum(),
            _ => 0,
        }
    }

    /// Whether it is an [`Event`]'s signal, which follows all earlier work of its queue.
    pub fn is_signal(&self) -> bool {
        matches!(self.action, Action::Order(_, Access::Write))
    }

    /// Whether it is an [`Event`]'s wait, which all later work of its queue follows.
    pub fn is_wait(&self) -> bool {
        matches!(self.action, Action::Order(_, Access::Read))
    }
}

pub(crate) fn check_fills<T>(len: usize, target: &Area<T>) -> Result<()> {
    let room = target.len();
    Error::require(len == room, format_args!("{len} elements do not fill an area of {room}"))
}
