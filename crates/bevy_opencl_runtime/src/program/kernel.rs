use std::{
    ffi::c_void,
    fmt, ptr,
    sync::{Arc, Mutex, Weak},
};

use cl3::kernel as cl_kernel;

use super::{
    Recipe, parameterless,
    signature::{Bound, Parameter, Signature, kernel_name},
};
use crate::{
    Access, ArgError, ArgKey, Args, Context, Error, NdRange, Result,
    args::ArgValue,
    context::Resident,
    driver::{Owned, failed, library, status},
    range::GroupLimits,
    threads::lock,
};

/// One `kernel` function of a built [`Program`](super::Program). Clones are cheap.
#[derive(Clone)]
pub struct Kernel(Arc<KernelInner>);

/// Keeps a kernel's [address](Kernel::address) from being used again.
pub(crate) struct WeakKernel(Weak<KernelInner>);

impl WeakKernel {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

pub(super) struct KernelInner {
    pub name: Arc<str>,
    pub signature: Signature,
    limits: GroupLimits,
    own_local_memory: u64,
    private_memory: u64,
    preferred_multiple: usize,
    recipe: Option<Arc<Recipe>>,
    /// Locked from the first argument to the launch, since arguments are state on the handle.
    handle: Resident<Mutex<Owned>>,
}

impl KernelInner {
    pub fn from_source(context: &Context, handle: Owned) -> Result<Self> {
        let mut signature = Signature::query(&handle)?;
        parameterless::hide_padding(&mut signature);
        Self::new(context, handle, signature)
    }

    pub fn new(context: &Context, handle: Owned, signature: Signature) -> Result<Self> {
        parameterless::set_padding(&handle, &signature)?;
        let query = |what| {
            cl_kernel::get_kernel_work_group_info(handle.raw(), context.raw_device(), what)
                .map_err(failed("clGetKernelWorkGroupInfo"))
        };
        let required = query(cl_kernel::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.to_vec_size();
        let required = <[usize; 3]>::try_from(required).ok().filter(|size| *size != [0; 3]);
        // NVIDIA answers 256 even for a kernel that it has compiled for larger groups.
        let reported = query(cl_kernel::CL_KERNEL_WORK_GROUP_SIZE)?.to_size();
        Ok(Self {
            name: kernel_name(&handle)?.into(),
            signature,
            limits: GroupLimits {
                items: required.map_or(reported, |size| reported.max(size.iter().product())),
                axes: context.device().0.max_local_sizes.clone(),
                required,
            },
            own_local_memory: query(cl_kernel::CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong(),
            private_memory: query(cl_kernel::CL_KERNEL_PRIVATE_MEM_SIZE)?.to_ulong(),
            preferred_multiple: query(cl_kernel::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?
                .to_size(),
            recipe: None,
            handle: context.adopt(Mutex::new(handle), 0),
        })
    }

    pub fn share(self, recipe: Option<Arc<Recipe>>) -> Kernel {
        Kernel(Arc::new(Self { recipe, ..self }))
    }
}

impl Kernel {
    /// The function's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The most work items that one of its work-groups can have.
    pub fn max_group_size(&self) -> usize {
        self.0.limits.items
    }

    /// Work-groups run best at a multiple of this many items.
    pub fn preferred_group_multiple(&self) -> usize {
        self.0.preferred_multiple
    }

    /// Its `reqd_work_group_size`, if it has one.
    pub fn required_group_size(&self) -> Option<[usize; 3]> {
        self.0.limits.required
    }

    /// Bytes of local memory that it declares itself.
    pub fn local_memory(&self) -> u64 {
        self.0.own_local_memory
    }

    /// Bytes of private memory for each work item.
    pub fn private_memory(&self) -> u64 {
        self.0.private_memory
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.0.signature.parameters
    }

    /// The `cl_kernel`, valid while this lives. Launches set its arguments from a queue's thread.
    pub fn raw(&self) -> *mut c_void {
        lock(&self.0.handle).raw()
    }

    pub(super) fn signature(&self) -> &Signature {
        &self.0.signature
    }

    pub(crate) fn access(&self, key: &ArgKey) -> Access {
        let position = self.0.signature.position(key);
        position.map_or(Access::Read, |position| self.parameters()[position].access())
    }

    pub(crate) fn context(&self) -> &Context {
        self.0.handle.context()
    }

    pub(crate) fn recipe(&self) -> Option<&Arc<Recipe>> {
        self.0.recipe.as_ref()
    }

    /// Equal for clones alone.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn downgrade(&self) -> WeakKernel {
        WeakKernel(Arc::downgrade(&self.0))
    }

    pub(crate) fn shared_name(&self) -> &Arc<str> {
        &self.0.name
    }

    /// Finds now what would stop a launch with this range and these arguments.
    pub fn check(&self, range: NdRange, args: &Args) -> Result<()> {
        self.bind(range, args).map(drop)
    }

    /// The part of [`check`](Self::check) that is the same on every device.
    pub fn check_types(&self, args: &Args) -> Result<()> {
        let bound = self.0.signature.bind(args).map(drop);
        bound.map_err(|problem| Error::Argument { kernel: self.0.name.clone(), problem })
    }

    fn bind<'a>(&'a self, range: NdRange, args: &'a Args) -> Result<(NdRange, Bound<'a>)> {
        let KernelInner { name, signature, limits, own_local_memory, .. } = &*self.0;
        let bad_argument = |problem| Error::Argument { kernel: name.clone(), problem };
        let bound = signature.bind(args).map_err(bad_argument)?;
        let range = (range.fitted(limits))
            .map_err(|problem| Error::WorkSize { kernel: name.clone(), problem })?;
        let device = self.context().device();
        let (limit, alignment) = (device.local_memory(), device.slice_alignment());
        let mut bytes = *own_local_memory;
        for (parameter, value) in self.parameters().iter().zip(bound.iter().flatten()) {
            match value {
                ArgValue::Local(memory) => {
                    let size = memory.bytes(range.group_items());
                    let size = size.ok_or_else(|| bad_argument(ArgError::NoLocalSize))?;
                    bytes = bytes.saturating_add(size as u64);
                }
                ArgValue::SubBuffer(region) if region.extent.bytes.start % alignment != 0 => {
                    let (name, start) = (parameter.name().to_owned(), region.extent.bytes.start);
                    return Err(bad_argument(ArgError::Misaligned { name, start, alignment }));
                }
                _ => {}
            }
        }
        if bytes > limit {
            return Err(bad_argument(ArgError::LocalMemory { bytes, limit }));
        }
        Ok((range, bound))
    }

    /// Checks and enqueues a launch. Returns its event if `timed` and it has any work items.
    ///
    /// # Safety
    /// `queue` belongs to the kernel's context, as do the live objects that `object_for` returns.
    pub(crate) unsafe fn enqueue(
        &self,
        queue: *mut c_void,
        range: NdRange,
        args: &Args,
        mut object_for: impl FnMut(&ArgValue) -> Result<*mut c_void>,
        timed: bool,
    ) -> Result<Option<Owned>> {
        let (range, bound) = self.bind(range, args)?;
        if range.is_empty() {
            return Ok(None);
        }

        let kernel = lock(&self.0.handle);
        for (index, (parameter, value)) in
            self.parameters().iter().zip(bound.iter().flatten()).enumerate()
        {
            let set = |size, address: *const c_void| {
                // SAFETY: `bind` matched the value's kind to the parameter, and each call below
                // passes `size` readable bytes, or null for local memory.
                unsafe { cl_kernel::set_kernel_arg(kernel.raw(), index as u32, size, address) }
            };
            match value {
                ArgValue::Value(host, bytes) => {
                    let padded = parameter.pad(host, bytes);
                    set(padded.len(), padded.as_ptr().cast())
                }
                ArgValue::Local(memory) => {
                    set(memory.bytes(range.group_items()).unwrap_or_default(), ptr::null())
                }
                _ => {
                    let object = object_for(value)?;
                    set(size_of_val(&object), (&raw const object).cast())
                }
            }
            .map_err(failed("clSetKernelArg"))?;
        }

        // Called directly because `cl3` always asks for an event, which can triple a launch's cost.
        let mut event = ptr::null_mut();
        let code = library()?.clEnqueueNDRangeKernel(
            queue,
            kernel.raw(),
            range.dimension as u32,
            range.offset.as_ptr(),
            range.global.as_ptr(),
            range.local.as_ref().map_or(ptr::null(), |local| local.as_ptr()),
            0,
            ptr::null(),
            if timed { &raw mut event } else { ptr::null_mut() },
        );
        status("clEnqueueNDRangeKernel", code)?;
        // SAFETY: The launch succeeded, so it made the event that it was asked for.
        Ok(timed.then(|| unsafe { Owned::event(event) }))
    }
}

/// Prints the kernel's declaration, such as `ripple(global float* heights, float speed)`.
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.0.name, self.0.signature)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
