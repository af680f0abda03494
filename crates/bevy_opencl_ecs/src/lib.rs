//! OpenCL as a Bevy plugin: the context and queue resources, programs as assets, kernels as
//! entities, results through a channel, and per-frame profiling. It needs no renderer.
#![forbid(unsafe_code)]

mod context;
mod device;
mod dispatch;
mod error;
mod frame;
mod kernel;
mod plugin;
mod profiling;
mod program;
mod queue;
mod readback;
mod table;
mod work_size;

pub use bevy_opencl_algorithms as algorithms;
pub use bevy_opencl_runtime::{
    self as runtime, Buffer as ClBuffer, BuildOptions as ClBuildOptions, Command as ClCommand,
    DeviceChoice, Event as ClEvent, Image as ClImage, ImageFormat as ClImageFormat,
    ImageShape as ClImageShape, LocalMemory, Profiling, Sampler as ClSampler,
};
pub use context::{ClContext, ClStatus, opencl_available, opencl_unavailable};
pub use device::{ClDeviceChanged, ClDeviceLost, PreferredGpu};
pub use error::{ClError, ClErrorKind, MAX_MAGNITUDE, Refused};
pub use frame::{ClFrameFinished, Simulated, any_or_just_gone, wait_for_device};
pub use kernel::{ClKernel, ClOrder, ClPingPong, ClRun, KernelArgs, SpawnOrder};
pub use plugin::{
    ClFallback, ClPlugin, ClPostUpdate, ClSettings, ClSystems, ClUpdate, ResultTiming,
};
pub use profiling::{ClDiagnostics, ClTrace};
pub use program::{BuildStatus, ClHeaders, ClProgram, programs_built, simulations_ready};
pub use queue::{ClQueue, ClSideQueue};
pub use readback::{ClReadback, ClResult};
pub use table::ClTable;
pub use work_size::{WorkSize, WorkSizeError};

/// The names that most users need.
pub mod prelude {
    pub use crate::{
        ClBuffer, ClBuildOptions, ClCommand, ClContext, ClDeviceChanged, ClDeviceLost, ClError,
        ClEvent, ClImage, ClImageFormat, ClImageShape, ClKernel, ClOrder, ClPingPong, ClPlugin,
        ClPostUpdate, ClProgram, ClQueue, ClReadback, ClResult, ClRun, ClSampler, ClSettings,
        ClSideQueue, ClStatus, ClSystems, ClTrace, ClUpdate, DeviceChoice, KernelArgs, LocalMemory,
        ResultTiming, Simulated, WorkSize, opencl_available, programs_built, simulations_ready,
    };
}
