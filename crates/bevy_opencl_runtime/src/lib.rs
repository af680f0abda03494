//! Safe OpenCL without Bevy: devices, buffers, images, programs, and queues on their own threads.
//!
//! [`Command`]s are plain data. A [`Queue`] checks and runs them on its own threads, and answers
//! each batch with a [`BatchReport`] on a channel.
//!
//! ```
//! use bevy_opencl_runtime::*;
//!
//! let context = Context::new(DeviceChoice::Best.resolve(None)?)?;
//! let source = "kernel void square(global float* x) { x[get_global_id(0)] *= x[get_global_id(0)]; }";
//! let square = Program::build(&context, source)?.kernel("square")?;
//!
//! let numbers = context.buffer_from(vec![1.0_f32, 2.0, 3.0])?;
//! let queue = Queue::new(&context, Profiling::Off)?;
//! queue.run([Command::launch(square, NdRange::linear(3), Args::new().with("x", &numbers))])?;
//! assert_eq!(queue.read(&numbers)?.slice::<f32>()?, [1.0, 4.0, 9.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![expect(unsafe_code, reason = "this crate is the safe layer over the driver")]

mod args;
mod command;
mod context;
mod data_type;
mod device;
mod driver;
mod error;
mod memory;
mod program;
mod queue;
mod range;
mod sampler;
mod threads;

pub use args::{Arg, ArgKey, Args, LocalMemory};
pub use command::{Access, Activity, Command, Event, RawHandles};
pub use context::{Context, KernelStyle};
pub use device::{
    AffinityDomain, Device, DeviceChoice, DeviceKind, DeviceScore, FissionError, FreeMemory,
    Partition, PartitionKind, Platform, RendererGpu,
};
pub use error::{ArgError, Error, Result};
pub use memory::{
    Area, Buffer, BufferId, BufferSlice, ChannelOrder, ChannelType, ExportedMemory, HostData,
    Image, ImageFormat, ImageKind, ImageShape, UntypedBuffer, range_within,
};
pub use opencl3;
pub use program::{
    BuildOptions, Compiler, Kernel, MacroValue, Parameter, PendingProgram, Program, ProgramCache,
    without_bom,
};
pub use queue::{BatchReport, Failure, Planner, Profiling, Queue, QueueId, Timing};
pub use range::NdRange;
pub use sampler::{Addressing, Sampler};
pub use threads::{Worker, share_copy};
