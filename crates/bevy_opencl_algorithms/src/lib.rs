//! OpenCL C building blocks that need no Bevy: random numbers and noise.
#![forbid(unsafe_code)]

/// Each header's name, as in `#include <bevy_opencl/random.clh>`, and its text.
pub const HEADERS: &[(&str, &str)] = &[
    ("bevy_opencl/noise.clh", include_str!("noise.clh")),
    ("bevy_opencl/random.clh", include_str!("random.clh")),
];
