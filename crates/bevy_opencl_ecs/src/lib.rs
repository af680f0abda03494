//! OpenCL as a Bevy plugin: the context and queue resources, programs as assets, kernels as
//! entities, results through a channel, and per-frame profiling. It needs no renderer.
#![forbid(unsafe_code)]

mod context;
mod dispatch;
mod error;
mod frame;
mod kernel;
mod plugin;
mod profiling;
mod program;
mod queue;
mod readback;
mod work_size;

pub use bevy_opencl_runtime::{
    self as runtime, Buffer as ClBuffer, Command as ClCommand, DeviceChoice, LocalMemory, Profiling,
};
pub use context::{ClContext, ClStatus, PreferredGpu, opencl_available};
pub use error::{ClError, ClErrorKind, Refused};
pub use frame::{ClFrameFinished, Simulated, wait_for_device};
pub use kernel::{ClKernel, ClOrder, ClRun, KernelArgs};
pub use plugin::{ClPlugin, ClPostUpdate, ClSettings, ClSystems, ClUpdate, ResultTiming};
pub use profiling::{ClDiagnostics, ClTrace};
pub use program::{ClHeaders, ClProgram, programs_built};
pub use queue::ClQueue;
pub use readback::{ClReadback, ClResult};
pub use work_size::{WorkSize, WorkSizeError};

/// The names that most users need.
pub mod prelude {
    pub use crate::{
        ClBuffer, ClCommand, ClContext, ClError, ClKernel, ClOrder, ClPlugin, ClProgram, ClQueue,
        ClReadback, ClResult, ClRun, ClSettings, ClStatus, ClTrace, ClUpdate, DeviceChoice,
        KernelArgs, LocalMemory, ResultTiming, Simulated, WorkSize, opencl_available,
    };
}
