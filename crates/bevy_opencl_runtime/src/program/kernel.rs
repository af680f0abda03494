use std::{
    ffi::c_void,
    fmt, ptr,
    sync::{Arc, Mutex, PoisonError},
};

use cl3::kernel as cl_kernel;

use super::{
    parameterless,
    signature::{Parameter, Signature, kernel_name},
};
use crate::{
    ArgError, Args, Context, Error, NdRange, Result, UntypedBuffer,
    args::ArgValue,
    context::Resident,
    driver::{Owned, failed, library, status},
    range::GroupLimits,
};

/// One `kernel` function of a built [`Program`](super::Program). Clones are cheap.
#[derive(Clone)]
pub struct Kernel(Arc<KernelInner>);

pub(super) struct KernelInner {
    pub name: Arc<str>,
    pub signature: Signature,
    limits: GroupLimits,
    own_local_memory: u64,
    device_local_memory: u64,
    /// Locked from the first argument to the launch, since arguments are state on the handle.
    handle: Resident<Mutex<Owned>>,
}

impl KernelInner {
    pub fn new(context: &Context, handle: Owned) -> Result<Self> {
        let mut signature = Signature::query(&handle)?;
        parameterless::hide_padding(&handle, &mut signature)?;
        let query = |what| {
            cl_kernel::get_kernel_work_group_info(handle.raw(), context.raw_device(), what)
                .map_err(failed("clGetKernelWorkGroupInfo"))
        };
        let required = query(cl_kernel::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.to_vec_size();
        Ok(Self {
            name: kernel_name(&handle)?.into(),
            signature,
            limits: GroupLimits {
                items: query(cl_kernel::CL_KERNEL_WORK_GROUP_SIZE)?.to_size(),
                axes: context.device().0.max_local_sizes.clone(),
                required: required.try_into().ok().filter(|size| *size != [0; 3]),
            },
            own_local_memory: query(cl_kernel::CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong(),
            device_local_memory: context.device().0.local_memory,
            handle: context.adopt(Mutex::new(handle), 0),
        })
    }
}

impl From<KernelInner> for Kernel {
    fn from(inner: KernelInner) -> Self {
        Self(Arc::new(inner))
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

    pub(crate) fn shared_name(&self) -> &Arc<str> {
        &self.0.name
    }

    /// Finds now what would stop a launch with this range and these arguments.
    pub fn check(&self, range: NdRange, args: &Args) -> Result<()> {
        self.bind(range, args).map(drop)
    }

    fn bind<'a>(
        &'a self,
        range: NdRange,
        args: &'a Args,
    ) -> Result<(NdRange, Vec<(&'a Parameter, &'a ArgValue)>)> {
        let KernelInner {
            name,
            signature,
            limits,
            own_local_memory,
            device_local_memory: limit,
            ..
        } = &*self.0;
        let bad_argument = |problem| Error::Argument { kernel: name.clone(), problem };
        let bound = signature.bind(args).map_err(bad_argument)?;
        let range = (range.fitted(limits))
            .map_err(|problem| Error::WorkSize { kernel: name.clone(), problem })?;
        let bytes = bound.iter().fold(*own_local_memory, |total, (_, value)| match value {
            ArgValue::Local(bytes) => total.saturating_add(*bytes as u64),
            _ => total,
        });
        if bytes > *limit {
            return Err(bad_argument(ArgError::LocalMemory { bytes, limit: *limit }));
        }
        Ok((range, bound))
    }

    /// Checks and enqueues a launch. Returns its event if `timed` and it has any work items.
    ///
    /// # Safety
    /// `queue` belongs to `context`, and `handle_of` returns live buffers of `context`.
    pub(crate) unsafe fn enqueue(
        &self,
        context: &Context,
        queue: *mut c_void,
        range: NdRange,
        args: &Args,
        mut handle_of: impl FnMut(&UntypedBuffer) -> Result<*mut c_void>,
        timed: bool,
    ) -> Result<Option<Owned>> {
        let (range, bound) = self.bind(range, args)?;
        if range.is_empty() {
            return Ok(None);
        }

        let kernel = self.0.handle.within(context)?.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (parameter, value)) in bound.into_iter().enumerate() {
            let set = |size, address: *const c_void| {
                // SAFETY: `bind` matched the value's kind to the parameter, and each call below
                // passes `size` readable bytes, or null for local memory.
                unsafe { cl_kernel::set_kernel_arg(kernel.raw(), index as u32, size, address) }
            };
            match value {
                ArgValue::Value(_, bytes) => {
                    let padded = parameter.pad(bytes);
                    set(padded.len(), padded.as_ptr().cast())
                }
                ArgValue::Buffer(buffer) => {
                    let handle = handle_of(buffer)?;
                    set(size_of_val(&handle), (&raw const handle).cast())
                }
                ArgValue::Local(bytes) => set(*bytes, ptr::null()),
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
