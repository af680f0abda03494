use std::{
    ops::Deref,
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use bytemuck::Pod;
use crossbeam_channel::Sender;

use crate::{
    Access, Buffer, BufferId, Command, Device, Error, Image, ImageFormat, ImageKind, ImageShape,
    ProgramCache, Result, Worker,
    driver::{Owned, failed},
    memory::{self, ImageSupport, Tenants},
    threads::lock,
};

/// An open device, which owns the buffers and programs used on it. Clones are cheap.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

/// Which form of the built-in algorithms a [`Context`] runs. All give the same sorts and integers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelStyle {
    /// The fastest for the device.
    #[default]
    Auto,
    /// The form for any GPU, with no vendor's instructions.
    Portable,
    /// The form for CPUs, with one work item in each work-group.
    Serial,
}

// Fields drop in order: pending releases finish before the queue and the context go.
struct Inner {
    releases: Sender<Box<dyn Send>>,
    _releaser: Worker,
    service_queue: Arc<Owned>,
    is_on_parent: bool,
    handle: Owned,
    device: Device,
    cache: Option<ProgramCache>,
    images: ImageSupport,
    tenants: Tenants,
    is_lost: AtomicBool,
    kernel_style: Mutex<KernelStyle>,
    memory_in_use: AtomicU64,
    memory_limit: AtomicU64,
    kept: Mutex<Vec<Box<dyn Send>>>,
}

impl Context {
    /// Opens a device, with the [user's program cache](ProgramCache::for_user).
    pub fn new(device: Device) -> Result<Self> {
        Self::with_cache(device, ProgramCache::for_user())
    }

    /// Opens a device, with another program cache or none.
    pub fn with_cache(device: Device, cache: Option<ProgramCache>) -> Result<Self> {
        let platform = device.0.platform.0 as isize;
        let properties = [cl3::context::CL_CONTEXT_PLATFORM, platform, 0];
        let devices = [device.info().id()];
        let raw =
            cl3::context::create_context(&devices, properties.as_ptr(), None, ptr::null_mut())
                .map_err(failed("clCreateContext"))?;
        // SAFETY: The context was just created.
        let handle = unsafe { Owned::new(raw, cl3::context::release_context) };
        let listed = cl3::context::get_context_info(raw, cl3::context::CL_CONTEXT_DEVICES)
            .map_err(failed("clGetContextInfo"))?;
        let root = device.root().info().id() as isize;
        let is_on_parent = device.parent().is_some() && listed.to_vec_intptr() == [root];
        let service_queue =
            create_queue(&handle, if is_on_parent { device.root() } else { &device }, 0)?.into();
        // Nothing may fail from here on: the thread would be joined with its channel still open.
        let (releases, released) = crossbeam_channel::unbounded();
        Ok(Self(Arc::new(Inner {
            releases,
            _releaser: Worker::spawn("OpenCL release", move || released.iter().for_each(drop))?,
            service_queue,
            is_on_parent,
            images: ImageSupport::query(&handle, &device),
            handle,
            device,
            cache,
            tenants: Tenants::default(),
            kernel_style: Mutex::default(),
            is_lost: AtomicBool::new(false),
            memory_in_use: AtomicU64::new(0),
            memory_limit: AtomicU64::new(u64::MAX),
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

    /// Treats the device as having at most `bytes`, as a budget or for a test. What is allocated
    /// already stays.
    pub fn set_memory_limit(&self, bytes: u64) {
        self.0.memory_limit.store(bytes, Ordering::Relaxed);
    }

    /// A buffer of `len` zeroed elements, refused if the device has no room for it.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(len).reserved_on(self)
    }

    /// A buffer that starts as `data`, refused if the device has no room for it.
    pub fn buffer_from<T: Pod + Send + Sync>(&self, data: Vec<T>) -> Result<Buffer<T>> {
        Buffer::from_vec(data).reserved_on(self)
    }

    /// An image of zeroed pixels, refused if the device lacks the format, the size or the room.
    pub fn image<T: Pod>(&self, shape: ImageShape, format: ImageFormat) -> Result<Image<T>> {
        Image::zeroed(shape, format)?.reserved_on(self)
    }

    /// The formats that images of this kind can have. There are none on a device without images.
    pub fn image_formats(&self, kind: ImageKind) -> &[ImageFormat] {
        self.0.images.formats(kind)
    }

    /// The form of the built-in algorithms.
    pub fn kernel_style(&self) -> KernelStyle {
        *lock(&self.0.kernel_style)
    }

    /// Changes it, to try on one machine what others will run.
    pub fn set_kernel_style(&self, style: KernelStyle) {
        *lock(&self.0.kernel_style) = style;
    }

    /// Whether the device has stopped working, as after a driver reset or a kernel's stray write.
    /// Every command then fails with [`Error::DeviceLost`].
    pub fn is_lost(&self) -> bool {
        self.0.is_lost.load(Ordering::Relaxed)
    }

    /// Treats the device as lost from now on, as for a test of a game's recovery.
    pub fn abandon(&self) {
        self.0.is_lost.store(true, Ordering::Relaxed);
    }

    /// [Abandons](Self::abandon) the device and lets its buffers and images be used on others.
    /// Returns those whose only contents were here, and are now zeros.
    pub fn reset_buffers(&self) -> Vec<BufferId> {
        self.abandon();
        let tenants = self.tenants().list().into_iter();
        tenants.filter(|buffer| buffer.discard(self)).map(|buffer| buffer.id()).collect()
    }

    /// Makes [`Self::reset_buffers`] answer also for buffers that a dropped command was to fill.
    pub(crate) fn note_lost_writes(&self, command: &Command) {
        let written = command.uses().filter(|(_, access)| *access == Access::Write);
        written.for_each(|(buffer, _)| buffer.miss_write(self));
    }

    /// Passes if `other` has room for everything that is here.
    pub fn check_fits_on(&self, other: &Context) -> Result<()> {
        let tenants = self.tenants().list();
        tenants.iter().try_for_each(|buffer| buffer.check_suits(other).map(drop))?;
        other.check_room(self.memory_in_use())
    }

    /// Keeps `object` until the context and its threads are gone. It is then dropped by the thread
    /// that let go of the context last.
    pub fn keep_alive(&self, object: impl Send + 'static) {
        lock(&self.0.kept).push(Box::new(object));
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        let total = self.device().memory().min(self.0.memory_limit.load(Ordering::Relaxed));
        let used = self.memory_in_use();
        if used + bytes > total { Err(Error::OutOfMemory { bytes, used, total }) } else { Ok(()) }
    }

    /// After a batch has failed as a whole: finds out whether the device still takes work.
    pub(crate) fn check_health(&self) {
        use cl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY};
        const NO_ROOM: [i32; 2] = [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY];
        if matches!(memory::probe(self), Err(Error::Driver { code, .. }) if !NO_ROOM.contains(&code))
        {
            self.abandon();
        }
    }

    pub(crate) fn check_not_lost(&self) -> Result<()> {
        if self.is_lost() { Err(Error::DeviceLost(self.device().name().into())) } else { Ok(()) }
    }

    /// Where its programs are kept.
    pub fn cache(&self) -> Option<&ProgramCache> {
        self.0.cache.as_ref()
    }

    pub(crate) fn images(&self) -> &ImageSupport {
        &self.0.images
    }

    pub(crate) fn tenants(&self) -> &Tenants {
        &self.0.tenants
    }

    /// The `cl_context`, valid while this lives.
    pub fn raw(&self) -> *mut std::ffi::c_void {
        self.0.handle.raw()
    }

    pub(crate) fn raw_device(&self) -> *mut std::ffi::c_void {
        self.device().info().id()
    }

    /// A queue for set-up work that must not wait behind the user's kernels.
    pub(crate) fn service_queue(&self) -> &Arc<Owned> {
        &self.0.service_queue
    }

    /// PoCL opens a sub-device's context on the whole device, and then aborts on an image transfer
    /// in the sub-device's queue. The service queue is on the whole device, and takes those.
    pub(crate) fn is_on_parent(&self) -> bool {
        self.0.is_on_parent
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

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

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
    pub fn context(&self) -> &Context {
        &self.context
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
