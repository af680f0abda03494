//! Safe OpenCL without Bevy: devices, buffers, programs and a queue that never blocks its caller.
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
//! let (sender, result) = std::sync::mpsc::channel();
//! let queue = Queue::new(&context, Profiling::Off)?;
//! queue.submit(0, vec![
//!     Command::launch(square, NdRange::linear(3), Args::new().with("x", &numbers)),
//!     Command::read(&numbers, move |_, data| sender.send(data).unwrap()),
//! ]);
//! assert_eq!(result.recv()?.slice::<f32>()?, [1.0, 4.0, 9.0]);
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

pub use args::{Arg, ArgKey, Args, LocalMemory};
pub use command::{Activity, Command};
pub use context::Context;
pub use device::{
    AffinityDomain, Device, DeviceChoice, DeviceKind, DeviceScore, FissionError, FreeMemory,
    Partition, PartitionKind, Platform, RendererGpu,
};
pub use error::{ArgError, Error, Result};
pub use memory::{Buffer, BufferId, BufferSlice, ExportedMemory, HostData, UntypedBuffer};
pub use opencl3;
pub use program::{Compiler, Kernel, PendingProgram, Program};
pub use queue::{BatchReport, Failure, Profiling, Queue, Timing};
pub use range::NdRange;
