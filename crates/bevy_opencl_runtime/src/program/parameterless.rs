//! Asked for signatures, NVIDIA's compiler emits broken PTX for a kernel that has no parameters.
//! Such kernels get one that their callers never see.

use cl3::kernel as cl_kernel;

use super::signature::{Signature, kernel_name, parameter_count};
use crate::{
    Result,
    driver::{Owned, failed},
};

const PADDING: &str = "bevy_opencl_padding";

pub(super) fn broke_the_build(log: &str) -> bool {
    log.contains("ptxas") && log.contains("Parsing error near '}'")
}

/// `source` with a parameter added to each of its `kernels` that has none.
pub(super) fn padded(source: &str, kernels: &[Owned]) -> Result<String> {
    let mut macros = String::new();
    for kernel in kernels {
        if parameter_count(kernel)? == 0 {
            let name = kernel_name(kernel)?;
            macros += &format!("#define {name}(empty_or_void) {name}(int {PADDING})\n");
        }
    }
    Ok(macros + source)
}

/// Takes an added parameter out of the signature.
pub(super) fn hide_padding(signature: &mut Signature) {
    signature.parameters.pop_if(|parameter| parameter.name() == PADDING);
}

/// Gives a hidden parameter its value for good.
pub(super) fn set_padding(kernel: &Owned, signature: &Signature) -> Result<()> {
    if signature.parameters.is_empty() && parameter_count(kernel)? == 1 {
        let zero = 0_i32;
        // SAFETY: The kernel's only parameter is an `int`, and no other thread has the kernel yet.
        unsafe {
            cl_kernel::set_kernel_arg(kernel.raw(), 0, size_of_val(&zero), (&raw const zero).cast())
        }
        .map_err(failed("clSetKernelArg"))?;
    }
    Ok(())
}
