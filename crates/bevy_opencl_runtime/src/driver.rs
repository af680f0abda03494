//! Ownership of raw driver objects. `opencl3`'s own wrappers panic when a release fails.

use std::ffi::{CStr, c_void};

use crate::{Device, Error, Result};

/// A driver object's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Raw(pub *mut c_void);

// SAFETY: Every OpenCL call is thread-safe except `clSetKernelArg`, which `Kernel` guards.
unsafe impl Send for Raw {}
// SAFETY: As above.
unsafe impl Sync for Raw {}

type Release = unsafe fn(*mut c_void) -> Result<(), i32>;

/// One reference to a driver object, released on drop.
pub(crate) struct Owned {
    raw: Raw,
    release: Release,
}

impl Owned {
    /// # Safety
    /// The caller hands over one reference to `raw`, and `release` is for its kind of object.
    pub unsafe fn new(raw: *mut c_void, release: Release) -> Self {
        Self { raw: Raw(raw), release }
    }

    /// # Safety
    /// The caller hands over one reference to the event `raw`.
    pub unsafe fn event(raw: *mut c_void) -> Self {
        // SAFETY: The caller's promise.
        unsafe { Self::new(raw, cl3::event::release_event) }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: This holds the reference that it releases. A failure leaves nothing to do.
        let _ = unsafe { (self.release)(self.raw.0) };
    }
}

/// Names the call that a status code came from, for `map_err`.
pub(crate) fn failed(call: &'static str) -> impl Fn(i32) -> Error {
    move |code| Error::Driver { call, code }
}

/// Turns the status of a directly called entry point, `None` if it is absent, into a result.
pub(crate) fn status(call: &'static str, code: Option<i32>) -> Result<()> {
    match code.unwrap_or(cl3::error_codes::DLOPEN_FUNCTION_NOT_AVAILABLE) {
        0 => Ok(()),
        code => Err(Error::Driver { call, code }),
    }
}

pub(crate) fn library() -> Result<&'static cl3::OpenClRuntime> {
    cl3::load_library().as_ref().map_err(|_| Error::NoLibrary)
}

/// An extension's entry point. Loaders export few of them, so the platform is asked.
pub(crate) fn extension_function(device: &Device, name: &CStr) -> Option<*mut c_void> {
    let address = library()
        .ok()?
        .clGetExtensionFunctionAddressForPlatform(device.0.platform.0, name.as_ptr());
    address.filter(|address| !address.is_null())
}
