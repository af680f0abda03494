//! The plugin through its public API. It is one binary, because each takes long to link.

mod devices;
mod emitters;
mod examples;
mod frames;
mod headers;
mod kernels;
mod memory;
mod no_opencl;
mod outputs;
mod pixels;
mod profiling;
mod programs;
mod stage;
mod support;
mod transports;
mod work_size;
