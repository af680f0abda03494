//! The driver's transfer calls, the same for buffers and images. The driver checks each extent
//! against its memory object, and each call returns its event.

use std::{ffi::c_void, ptr::null};

use cl3::command_queue as cl;

use super::Extent;
use crate::{
    Context, Result,
    driver::{Owned, failed},
};

/// Makes a call that takes an empty wait list last, and owns the event that it returns.
macro_rules! enqueue {
    ($name:literal, $call:ident($($argument:expr),*)) => {
        cl::$call($($argument,)* 0, null()).map(|event| Owned::event(event)).map_err(failed($name))
    };
}

/// # Safety
/// `target` has room for the extent until the read ends, and nothing else uses it meanwhile.
pub unsafe fn read(
    queue: &Owned,
    (memory, Extent { bytes, pixels }): (&Owned, &Extent),
    target: *mut c_void,
    blocking: bool,
) -> Result<Owned> {
    let (queue, memory, wait) = (queue.raw(), memory.raw(), blocking.into());
    // SAFETY: The caller's promise.
    unsafe {
        match pixels {
            None => enqueue!(
                "clEnqueueReadBuffer",
                enqueue_read_buffer(queue, memory, wait, bytes.start, bytes.len(), target)
            ),
            Some([at, size]) => enqueue!(
                "clEnqueueReadImage",
                enqueue_read_image(queue, memory, wait, at.as_ptr(), size.as_ptr(), 0, 0, target)
            ),
        }
    }
}

/// Reads now, behind no other work.
pub fn download(home: &Context, memory: &Owned, extent: &Extent, target: &mut [u8]) -> Result<()> {
    assert_eq!(target.len(), extent.bytes.len());
    if !target.is_empty() {
        // SAFETY: The read blocks, and the room was just checked.
        unsafe { read(home.service_queue(), (memory, extent), target.as_mut_ptr().cast(), true)? };
    }
    Ok(())
}

/// # Safety
/// Unless `blocking`, `data` outlives the write.
pub unsafe fn write(
    queue: &Owned,
    (memory, Extent { bytes, pixels }): (&Owned, &Extent),
    data: &[u8],
    blocking: bool,
) -> Result<Owned> {
    assert_eq!(data.len(), bytes.len());
    let (queue, memory, wait) = (queue.raw(), memory.raw(), blocking.into());
    let source = data.as_ptr().cast_mut().cast();
    // SAFETY: The caller's promise, and the length was just checked. The driver only reads it.
    unsafe {
        match pixels {
            None => enqueue!(
                "clEnqueueWriteBuffer",
                enqueue_write_buffer(queue, memory, wait, bytes.start, bytes.len(), source)
            ),
            Some([at, size]) => enqueue!(
                "clEnqueueWriteImage",
                enqueue_write_image(queue, memory, wait, at.as_ptr(), size.as_ptr(), 0, 0, source)
            ),
        }
    }
}

/// The extents are equally long. The driver refuses an overlap.
pub fn copy(
    queue: &Owned,
    (source, from): (&Owned, &Extent),
    (target, to): (&Owned, &Extent),
) -> Result<Owned> {
    let (queue, source, target) = (queue.raw(), source.raw(), target.raw());
    let (first, place) = (from.bytes.start, to.bytes.start);
    // SAFETY: The objects are live, and the driver copies the arrays before it returns.
    unsafe {
        match (&from.pixels, &to.pixels) {
            (None, None) => enqueue!(
                "clEnqueueCopyBuffer",
                enqueue_copy_buffer(queue, source, target, first, place, from.bytes.len())
            ),
            (Some([at, size]), None) => enqueue!(
                "clEnqueueCopyImageToBuffer",
                enqueue_copy_image_to_buffer(
                    queue,
                    source,
                    target,
                    at.as_ptr(),
                    size.as_ptr(),
                    place
                )
            ),
            (None, Some([at, size])) => enqueue!(
                "clEnqueueCopyBufferToImage",
                enqueue_copy_buffer_to_image(
                    queue,
                    source,
                    target,
                    first,
                    at.as_ptr(),
                    size.as_ptr()
                )
            ),
            (Some([at, size]), Some([to, _])) => enqueue!(
                "clEnqueueCopyImage",
                enqueue_copy_image(queue, source, target, at.as_ptr(), to.as_ptr(), size.as_ptr())
            ),
        }
    }
}

/// Repeats `pattern`, a power of two up to 128 bytes long, over a range of a buffer.
pub fn fill(queue: &Owned, (memory, extent): (&Owned, &Extent), pattern: &[u8]) -> Result<Owned> {
    let (queue, memory, bytes) = (queue.raw(), memory.raw(), &extent.bytes);
    let (address, width) = (pattern.as_ptr().cast(), pattern.len());
    // SAFETY: The driver copies the pattern before it returns.
    unsafe {
        enqueue!(
            "clEnqueueFillBuffer",
            enqueue_fill_buffer(queue, memory, address, width, bytes.start, bytes.len())
        )
    }
}

/// Waits for the queue's earlier work, and maps a range of a buffer for reading and writing.
pub fn map(queue: &Owned, (memory, extent): (&Owned, &Extent)) -> Result<*mut c_void> {
    let access = cl3::memory::CL_MAP_READ | cl3::memory::CL_MAP_WRITE;
    let (bytes, mut address) = (&extent.bytes, std::ptr::null_mut());
    // SAFETY: The objects are live.
    unsafe {
        enqueue!(
            "clEnqueueMapBuffer",
            enqueue_map_buffer(
                queue.raw(),
                memory.raw(),
                1,
                access,
                bytes.start,
                bytes.len(),
                &mut address
            )
        )?;
    }
    Ok(address)
}

/// # Safety
/// `address` is a mapping of `memory` that is no longer used.
pub unsafe fn unmap(queue: &Owned, memory: &Owned, address: *mut c_void) -> Result<Owned> {
    // SAFETY: The caller's promise.
    unsafe {
        enqueue!(
            "clEnqueueUnmapMemObject",
            enqueue_unmap_mem_object(queue.raw(), memory.raw(), address)
        )
    }
}

/// Waits for the queue's work.
pub fn finish(queue: &Owned) -> Result<()> {
    cl::finish(queue.raw()).map_err(failed("clFinish"))
}

/// An event that completes after the queue's earlier work.
pub fn mark(queue: &Owned) -> Result<Owned> {
    // SAFETY: The queue is live.
    unsafe { enqueue!("clEnqueueMarkerWithWaitList", enqueue_marker_with_wait_list(queue.raw())) }
}
