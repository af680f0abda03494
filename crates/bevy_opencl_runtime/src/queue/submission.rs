//! Turns a batch's commands into driver calls.

use std::{
    collections::{HashMap, HashSet},
    ffi::c_void,
    ptr,
    time::Instant,
};

use cl3::command_queue as cl_queue;

use super::{Batch, Failure, Profiling, completion::Running, timing::Timeline};
use crate::{
    Activity, BufferId, Command, Context, Error, HostData, Kernel, Result, UntypedBuffer,
    command::Action,
    driver::{Owned, failed},
    memory::{Handover, Initializer, PinnedPool},
};

/// Enqueues and flushes a batch.
pub(super) fn enqueue(
    context: &Context,
    queue: &Owned,
    pinned: &PinnedPool,
    profiling: Profiling,
    batch: Batch,
) -> Running {
    let mut encoder =
        Encoder { context, queue, timeline: Timeline::new(profiling), acquired: Vec::new() };
    // Allocating first keeps that time out of the kernels' timings.
    let mut handles = Handles::new();
    for buffer in batch.commands.iter().flat_map(Command::buffers) {
        handles.entry(buffer.id()).or_insert_with(|| encoder.prepare(buffer));
    }
    let next_kernels = batch.commands.iter().skip(1).map(kernel_of).chain([None]);
    let mut spoiled = HashSet::new();
    let encode = |(command, next): (&Command, _)| {
        let is_spoiled = |buffer: &UntypedBuffer| {
            spoiled.contains(&buffer.id()) && handles[&buffer.id()].is_ok()
        };
        if command.needs_earlier_work && command.buffers().any(is_spoiled) {
            return Err(Error::EarlierFailure);
        }
        let outcome = encoder.encode(&command.action, next, &handles, pinned);
        outcome.inspect_err(|_| spoiled.extend(command.buffers().map(UntypedBuffer::id)))
    };
    let outcomes = batch.commands.iter().zip(next_kernels).map(encode).collect();

    let mut failures = Vec::new();
    let mut note = |error| failures.push(Failure { tag: None, error });
    for buffer in encoder.acquired {
        // SAFETY: The buffer was acquired on this queue, and the batch keeps it alive.
        unsafe { Handover::Release.enqueue(context, queue, buffer.raw()) }
            .unwrap_or_else(&mut note);
    }
    let end = mark_end(queue);
    if end.is_err() {
        // With no event to wait for, this is the only way to know that host memory is free again.
        cl_queue::finish(queue.raw()).map_err(failed("clFinish")).unwrap_or_else(&mut note);
    }
    Running {
        end,
        timeline: encoder.timeline,
        batch,
        outcomes,
        failures,
        _context: context.clone(),
    }
}

fn kernel_of(command: &Command) -> Option<&Kernel> {
    match &command.action {
        Action::Launch { kernel, .. } => Some(kernel),
        _ => None,
    }
}

fn mark_end(queue: &Owned) -> Result<Owned> {
    // SAFETY: The wait list is empty, and the new event is handed straight to its owner.
    let marker = unsafe {
        cl_queue::enqueue_marker_with_wait_list(queue.raw(), 0, ptr::null())
            .map(|event| Owned::event(event))
            .map_err(failed("clEnqueueMarkerWithWaitList"))?
    };
    cl_queue::flush(queue.raw()).map_err(failed("clFlush"))?;
    Ok(marker)
}

/// The driver's handle for each buffer of a batch.
type Handles = HashMap<BufferId, Result<*mut c_void>>;

struct Encoder<'a> {
    context: &'a Context,
    queue: &'a Owned,
    timeline: Timeline,
    /// Imported buffers that OpenCL holds until the batch ends.
    acquired: Vec<Owned>,
}

impl Encoder<'_> {
    fn prepare(&mut self, buffer: &UntypedBuffer) -> Result<*mut c_void> {
        let handle = buffer.handle(self.context, self)?;
        if buffer.is_imported() {
            self.acquire(handle)?;
        }
        Ok(handle)
    }

    fn acquire(&mut self, buffer: *mut c_void) -> Result<()> {
        if self.acquired.iter().all(|held| held.raw() != buffer) {
            // SAFETY: Both callers pass a live imported buffer of this context. It is retained
            // because an allocation that fails after this point is dropped before the release.
            unsafe {
                cl3::memory::retain_mem_object(buffer).map_err(failed("clRetainMemObject"))?;
                let held = Owned::new(buffer, cl3::memory::release_mem_object);
                Handover::Acquire.enqueue(self.context, self.queue, buffer)?;
                self.acquired.push(held);
            }
        }
        Ok(())
    }

    /// Enqueues one command. A read returns the memory that it will fill.
    fn encode(
        &mut self,
        action: &Action,
        next_kernel: Option<&Kernel>,
        handles: &Handles,
        pinned: &PinnedPool,
    ) -> Result<Option<HostData>> {
        let handle_of = |buffer: &UntypedBuffer| handles[&buffer.id()].clone();
        match action {
            Action::Launch { kernel, range, args } => {
                let activity = Activity::Kernel(kernel.shared_name().clone());
                let run_continues = next_kernel.is_some_and(|next| next.name() == kernel.name());
                let timed = self.timeline.wants_event(&activity, run_continues);
                let queued = Instant::now();
                // SAFETY: The queue and the handles are this context's, and the batch keeps the
                // buffers alive until it has finished.
                let event = unsafe {
                    kernel.enqueue(
                        self.context,
                        self.queue.raw(),
                        *range,
                        args,
                        handle_of,
                        timed,
                    )?
                };
                self.timeline.record(activity, 0, queued, event);
            }
            Action::Write { target, data } => {
                // SAFETY: The batch keeps the data alive until it has finished.
                unsafe {
                    self.write(handle_of(&target.buffer)?, target.bytes.start, data.bytes(), false)?
                };
            }
            Action::Clear { target } => {
                self.zero(handle_of(&target.buffer)?, target.bytes.start, target.bytes.len())?;
            }
            Action::Copy { source, target } => {
                let (from, to) = (handle_of(&source.buffer)?, handle_of(&target.buffer)?);
                let (first, size) = (source.bytes.start, source.bytes.len());
                // SAFETY: Both regions are within their live buffers; the driver refuses an
                // overlap.
                self.transfer(Activity::Copy, "clEnqueueCopyBuffer", size, |queue| unsafe {
                    cl_queue::enqueue_copy_buffer(
                        queue,
                        from,
                        to,
                        first,
                        target.bytes.start,
                        size,
                        0,
                        ptr::null(),
                    )
                })?;
            }
            Action::Read { source, .. } => {
                let from = handle_of(&source.buffer)?;
                let data = pinned.reserve(self.context, source)?;
                let (first, size) = (source.bytes.start, source.bytes.len());
                // SAFETY: `data` has room for the region, and is untouched until the batch ends.
                self.transfer(Activity::Download, "clEnqueueReadBuffer", size, |queue| unsafe {
                    cl_queue::enqueue_read_buffer(
                        queue,
                        from,
                        0,
                        first,
                        size,
                        data.address(),
                        0,
                        ptr::null(),
                    )
                })?;
                return Ok(Some(data));
            }
            Action::Notify { buffer, .. } => drop(handle_of(buffer)?),
        }
        Ok(None)
    }

    /// # Safety
    /// Unless `blocking`, `data` outlives the batch.
    unsafe fn write(
        &mut self,
        buffer: *mut c_void,
        first: usize,
        data: &[u8],
        blocking: bool,
    ) -> Result<()> {
        let (size, address) = (data.len(), data.as_ptr().cast());
        // SAFETY: The caller's promise; the driver checks the range.
        self.transfer(Activity::Upload, "clEnqueueWriteBuffer", size, |queue| unsafe {
            cl_queue::enqueue_write_buffer(
                queue,
                buffer,
                blocking.into(),
                first,
                size,
                address,
                0,
                ptr::null(),
            )
        })
    }

    fn zero(&mut self, buffer: *mut c_void, first: usize, size: usize) -> Result<()> {
        // Some drivers fill a pattern at a time, so use the widest that the range allows.
        let pattern = 0_u128;
        let width = 1 << (first | size | size_of_val(&pattern)).trailing_zeros();
        // SAFETY: The driver copies the `width` bytes of the pattern before it returns.
        self.transfer(Activity::Clear, "clEnqueueFillBuffer", size, |queue| unsafe {
            cl_queue::enqueue_fill_buffer(
                queue,
                buffer,
                (&raw const pattern).cast(),
                width,
                first,
                size,
                0,
                ptr::null(),
            )
        })
    }

    /// Runs `enqueue`, which returns a new event, unless there is nothing to move.
    fn transfer(
        &mut self,
        activity: Activity,
        call: &'static str,
        size: usize,
        enqueue: impl FnOnce(*mut c_void) -> Result<*mut c_void, i32>,
    ) -> Result<()> {
        if size > 0 {
            let queued = Instant::now();
            let event = enqueue(self.queue.raw()).map_err(failed(call))?;
            // SAFETY: The event was just created.
            self.timeline.record(activity, size, queued, Some(unsafe { Owned::event(event) }));
        }
        Ok(())
    }
}

impl Initializer for Encoder<'_> {
    fn clear(&mut self, buffer: &Owned, bytes: usize, imported: bool) -> Result<()> {
        if imported {
            self.acquire(buffer.raw())?;
        }
        self.zero(buffer.raw(), 0, bytes)
    }

    fn upload(&mut self, buffer: &Owned, data: &[u8]) -> Result<()> {
        // SAFETY: The write blocks.
        unsafe { self.write(buffer.raw(), 0, data, true) }
    }
}
