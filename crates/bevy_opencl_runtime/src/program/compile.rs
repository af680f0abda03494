//! The driver's calls that turn source or a binary into kernels.

use std::{ffi::CStr, ptr, sync::Mutex};

use cl3::{error_codes as codes, program as cl_program};

use super::{BuildOptions, build_log, parameterless};
use crate::{
    Context, Error, Result,
    driver::{Owned, failed, library, status},
};

pub(super) const WITH_SIGNATURES: &str = "-cl-kernel-arg-info";

/// `source` has the macros of `options` already.
pub(super) fn from_source(
    context: &Context,
    source: &str,
    options: &BuildOptions,
) -> Result<Owned> {
    let compile = |source: &str, extra| {
        // A length of 0 would stand for a terminated string.
        let source = format!("{source}\n");
        // Called directly because `cl3` takes a `&str` for a thin pointer.
        let (mut code, text, len) = (0, source.as_ptr().cast(), source.len());
        let raw = library()?.clCreateProgramWithSource(context.raw(), 1, &text, &len, &mut code);
        status("clCreateProgramWithSource", raw.map(|_| code))?;
        // SAFETY: The program was just created.
        let program = unsafe { Owned::new(raw.unwrap_or_default(), cl_program::release_program) };
        build(context, &program, &options.command_line(extra)?, &source).map(|()| program)
    };
    match compile(source, WITH_SIGNATURES) {
        Err(Error::Build { log }) if parameterless::broke_the_build(&log) => {
            let kernels = create_kernels(&compile(source, "")?)?;
            compile(&parameterless::padded(source, &kernels)?, WITH_SIGNATURES)
        }
        outcome => outcome,
    }
}

/// `binary` is whole, and came from this kind of device and this driver.
pub(super) fn from_binary(context: &Context, binary: &[u8], options: &CStr) -> Result<Owned> {
    // Called directly for the same reason.
    let (mut code, device) = (0, context.raw_device());
    let raw = library()?.clCreateProgramWithBinary(
        context.raw(),
        1,
        &device,
        &binary.len(),
        &binary.as_ptr(),
        ptr::null_mut(),
        &mut code,
    );
    status("clCreateProgramWithBinary", raw.map(|_| code))?;
    // SAFETY: The program was just created.
    let program = unsafe { Owned::new(raw.unwrap_or_default(), cl_program::release_program) };
    build(context, &program, options, "").map(|()| program)
}

fn build(context: &Context, program: &Owned, options: &CStr, source: &str) -> Result<()> {
    // Oclgrind's builds share one compiler, which two at once corrupt.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = context.device().name().contains("Oclgrind").then(|| TURN.lock());
    match cl_program::build_program(
        program.raw(),
        &[context.raw_device()],
        options,
        None,
        ptr::null_mut(),
    ) {
        Ok(()) => Ok(()),
        Err(codes::CL_BUILD_PROGRAM_FAILURE) => {
            Err(Error::Build { log: log(context, program, source)? })
        }
        Err(codes::CL_INVALID_BUILD_OPTIONS) => {
            let log = log(context, program, source).unwrap_or_default();
            Err(Error::Build {
                log: format!("the compiler refuses the options {options:?}\n{log}"),
            })
        }
        Err(code) => Err(failed("clBuildProgram")(code)),
    }
}

pub(super) fn log(context: &Context, program: &Owned, source: &str) -> Result<String> {
    let log = build_text(context, program, cl_program::CL_PROGRAM_BUILD_LOG)?;
    Ok(build_log::follow_line_markers(log.trim(), source))
}

pub(super) fn build_data(context: &Context, program: &Owned, query: u32) -> Result<Vec<u8>> {
    cl_program::get_program_build_data(program.raw(), context.raw_device(), query)
        .map_err(failed("clGetProgramBuildInfo"))
}

pub(super) fn build_text(context: &Context, program: &Owned, query: u32) -> Result<String> {
    let bytes = build_data(context, program, query)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
}

pub(super) fn driver_binary(program: &Owned) -> Result<Vec<u8>> {
    let binaries = cl_program::get_program_info(program.raw(), cl_program::CL_PROGRAM_BINARIES);
    let binary = binaries.map_err(failed("clGetProgramInfo"))?.to_vec_vec_uchar().pop();
    binary
        .filter(|binary| !binary.is_empty())
        .ok_or(Error::Binary("is not offered by the driver".into()))
}

/// Each kernel keeps its program alive.
pub(super) fn create_kernels(program: &Owned) -> Result<Vec<Owned>> {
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
