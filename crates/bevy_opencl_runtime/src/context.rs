use std::{
    ops::Deref,
    ptr,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use bytemuck::Pod;
use crossbeam_channel::Sender;

use crate::{
    Buffer, Device, Error, Result,
    driver::{Owned, Worker, failed},
};

/// An open device, which owns the buffers and programs used on it. Clones are cheap.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

// Fields drop in order: pending releases finish before the queue and the context go.
struct Inner {
    releases: Sender<Box<dyn Send>>,
    _releaser: Worker,
    service_queue: Owned,
    handle: Owned,
    device: Device,
    memory_in_use: AtomicU64,
    kept: Mutex<Vec<Box<dyn Send>>>,
}

impl Context {
    /// Opens a device.
    pub fn new(device: Device) -> Result<Self> {
        let platform = device.0.platform.0 as isize;
        let properties = [cl3::context::CL_CONTEXT_PLATFORM, platform, 0];
        let devices = [device.info().id()];
        let raw =
            cl3::context::create_context(&devices, properties.as_ptr(), None, ptr::null_mut())
                .map_err(failed("clCreateContext"))?;
        // SAFETY: The context was just created.
        let handle = unsafe { Owned::new(raw, cl3::context::release_context) };
        let (releases, released) = crossbeam_channel::unbounded();
        Ok(Self(Arc::new(Inner {
            releases,
            _releaser: Worker::spawn("OpenCL release", move || released.iter().for_each(drop))?,
            service_queue: create_queue(&handle, &device, 0)?,
            handle,
            device,
            memory_in_use: AtomicU64::new(0),
            kept: Mutex::default(),
        })))
    }

    /// The device that was opened.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Bytes of device memory that buffers hold or have reserved.
    pub fn memory_in_use(&self) -> u64 {
        self.0.memory_in_use.load(Ordering::Relaxed)
    }

    /// A buffer of `len` zeroed elements, refused if the device has no room for it.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(len).reserved_on(self)
    }

    /// A buffer that starts as `data`, refused if the device has no room for it.
    pub fn buffer_from<T: Pod + Send + Sync>(&self, data: Vec<T>) -> Result<Buffer<T>> {
        Buffer::from_vec(data).reserved_on(self)
    }

    /// Keeps `object` until the context and its threads are gone. It is then dropped by the thread
    /// that let go of the context last.
    pub fn keep_alive(&self, object: impl Send + 'static) {
        self.0.kept.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(object));
    }

    /// Returns `bytes` if a buffer of that size fits.
    pub(crate) fn check_room(&self, bytes: u128) -> Result<u64> {
        let limit = self.device().max_buffer_size();
        if bytes > limit.into() {
            return Err(Error::BufferTooLarge { bytes, limit });
        }
        let (bytes, used, total) = (bytes as u64, self.memory_in_use(), self.device().memory());
        if used + bytes > total {
            return Err(Error::OutOfMemory { bytes, used, total });
        }
        Ok(bytes)
    }

    pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
        self.0.handle.raw()
    }

    pub(crate) fn raw_device(&self) -> *mut std::ffi::c_void {
        self.device().info().id()
    }

    /// A queue for set-up work that must not wait behind the user's kernels.
    pub(crate) fn service_queue(&self) -> &Owned {
        &self.0.service_queue
    }

    pub(crate) fn create_queue(&self, properties: u64) -> Result<Owned> {
        create_queue(&self.0.handle, self.device(), properties)
    }

    /// The bytes in use in this context, and on its whole device.
    fn counters(&self) -> [&AtomicU64; 2] {
        [&self.0.memory_in_use, &self.device().root().0.memory_in_use]
    }

    /// Ties `object`, which occupies `bytes` of device memory, to this context.
    pub(crate) fn adopt<T: Send>(&self, object: T, bytes: u64) -> Resident<T> {
        for counter in self.counters() {
            counter.fetch_add(bytes, Ordering::Relaxed);
        }
        Resident { object: Some(object), context: self.clone(), bytes }
    }
}

fn create_queue(context: &Owned, device: &Device, properties: u64) -> Result<Owned> {
    use cl3::command_queue::{create_command_queue, release_command_queue};
    // SAFETY: The device is the context's, and the new queue is handed straight to its owner.
    unsafe {
        create_command_queue(context.raw(), device.info().id(), properties)
            .map(|queue| Owned::new(queue, release_command_queue))
            .map_err(failed("clCreateCommandQueue"))
    }
}

/// A driver object that keeps its context open and is released on the context's own thread,
/// because a release can wait for running kernels.
pub(crate) struct Resident<T: Send + 'static> {
    object: Option<T>,
    context: Context,
    bytes: u64,
}

impl<T: Send> Resident<T> {
    pub fn within(&self, context: &Context) -> Result<&T> {
        if Arc::ptr_eq(&self.context.0, &context.0) { Ok(self) } else { Err(Error::ForeignContext) }
    }
}

impl<T: Send> Deref for Resident<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.object.as_ref().expect("only drop takes the object")
    }
}

impl<T: Send> Drop for Resident<T> {
    fn drop(&mut self) {
        for counter in self.context.counters() {
            counter.fetch_sub(self.bytes, Ordering::Relaxed);
        }
        let _ = self.context.0.releases.send(Box::new(self.object.take()));
    }
}
