//! The plugin through its public API. It is one binary, because each takes long to link.

mod collisions;
mod devices;
mod drawing_modes;
mod effect_files;
mod emission;
mod emitters;
mod examples;
mod forces;
mod frames;
mod headers;
mod kernels;
mod lab;
mod liquid;
mod memory;
mod nbody;
mod no_opencl;
mod outputs;
mod pixels;
mod profiling;
mod programs;
mod snippets;
mod stage;
mod sub_emitters;
mod support;
mod transports;
mod work_size;
