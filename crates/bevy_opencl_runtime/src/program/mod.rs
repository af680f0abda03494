//! Building source, and the kernels that come out of it.

mod build_log;
mod compiler;
mod kernel;
mod parameterless;
mod signature;
mod type_sizes;

use std::{ffi::CStr, ptr};

use cl3::{error_codes::CL_BUILD_PROGRAM_FAILURE, program as cl_program};
pub use compiler::{Compiler, PendingProgram};
pub use kernel::Kernel;
use kernel::KernelInner;

use crate::{
    Context, Error, Result,
    driver::{Owned, failed},
};

/// OpenCL C source, built for one device. Clones are cheap.
#[derive(Clone)]
pub struct Program {
    kernels: std::sync::Arc<[Kernel]>,
}

impl Program {
    /// Compiles `source`, which can take seconds. On a compile error, [`Error::Build`] has the log.
    pub fn build(context: &Context, source: &str) -> Result<Self> {
        let program = compile(context, source)?;
        let kernels = create_kernels(&program)?.into_iter();
        let mut kernels =
            kernels.map(|kernel| KernelInner::new(context, kernel)).collect::<Result<Vec<_>>>()?;
        type_sizes::measure(context, source, &mut kernels);
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { kernels: kernels.into_iter().map(Kernel::from).collect() })
    }

    /// Its kernels, sorted by name.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel called `name`. If there is none, the error lists those that exist.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let found = self.kernels.iter().find(|kernel| kernel.name() == name);
        found.cloned().ok_or_else(|| Error::NoSuchKernel {
            name: name.to_owned(),
            available: self.kernels.iter().map(|kernel| kernel.name().to_owned()).collect(),
        })
    }
}

fn compile(context: &Context, source: &str) -> Result<Owned> {
    const WITH_SIGNATURES: &CStr = c"-cl-kernel-arg-info";
    match compile_with(context, source, WITH_SIGNATURES) {
        Err(Error::Build { log }) if parameterless::broke_the_build(&log) => {
            let kernels = create_kernels(&compile_with(context, source, c"")?)?;
            compile_with(context, &parameterless::padded(source, &kernels)?, WITH_SIGNATURES)
        }
        outcome => outcome,
    }
}

fn compile_with(context: &Context, source: &str, options: &CStr) -> Result<Owned> {
    // One non-empty string: anything else crashes in `cl3`.
    let source = format!("{source}\n");
    let raw = cl_program::create_program_with_source(context.raw(), &[&source])
        .map_err(failed("clCreateProgramWithSource"))?;
    // SAFETY: The program was just created.
    let program = unsafe { Owned::new(raw, cl_program::release_program) };
    let device = context.raw_device();
    match cl_program::build_program(raw, &[device], options, None, ptr::null_mut()) {
        Ok(()) => Ok(program),
        Err(CL_BUILD_PROGRAM_FAILURE) => {
            let log =
                cl_program::get_program_build_info(raw, device, cl_program::CL_PROGRAM_BUILD_LOG)
                    .map_err(failed("clGetProgramBuildInfo"))?;
            Err(Error::Build {
                log: build_log::follow_line_markers(String::from(log).trim(), &source),
            })
        }
        Err(code) => Err(failed("clBuildProgram")(code)),
    }
}

/// Each kernel keeps its program alive.
fn create_kernels(program: &Owned) -> Result<Vec<Owned>> {
    let count = cl_program::get_program_info(program.raw(), cl_program::CL_PROGRAM_NUM_KERNELS)
        .map_err(failed("clGetProgramInfo"))?;
    if count.to_size() == 0 {
        return Ok(Vec::new());
    }
    let kernels = cl3::kernel::create_kernels_in_program(program.raw())
        .map_err(failed("clCreateKernelsInProgram"))?;
    // SAFETY: Each kernel was just created.
    let own = |kernel| unsafe { Owned::new(kernel, cl3::kernel::release_kernel) };
    Ok(kernels.into_iter().map(own).collect())
}
