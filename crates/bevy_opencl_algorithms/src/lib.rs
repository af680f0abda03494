//! Sort, scan, reduce, compact and a neighbour grid, and the OpenCL C headers that kernels include.
//! It needs no Bevy.
//!
//! Each algorithm is one [`Command`](bevy_opencl_runtime::Command), for a queue on any device. A
//! [`Sorter`] sorts host slices.
//!
//! ```
//! use bevy_opencl_algorithms::{Combine, scan, sort};
//! use bevy_opencl_runtime::*;
//!
//! let queue = Queue::new(&Context::new(DeviceChoice::Best.resolve(None)?)?, Profiling::Off)?;
//! let numbers = Buffer::from_vec(vec![30_u32, 10, 20]);
//! queue.run([sort(&numbers)?, scan(&numbers, Combine::Sum, &numbers)?])?;
//! assert_eq!(queue.read(&numbers)?.slice::<u32>()?, [0, 10, 30]);
//! # Ok::<(), Error>(())
//! ```
#![forbid(unsafe_code)]

mod form;
mod grid;
mod number;
mod scan;
mod sort;
mod sorter;

use bevy_opencl_runtime::without_bom;
pub use form::MAX_ELEMENTS;
pub use grid::{GridCells, NeighborGrid};
pub use number::Number;
pub use scan::{Combine, compact, inclusive_scan, reduce, scan};
pub use sort::{sort, sort_pairs};
pub use sorter::Sorter;

/// Each header's name, as in `#include <bevy_opencl/random.clh>`, and its text. One includes only
/// those before it.
pub const HEADERS: &[(&str, &str)] = &[
    ("bevy_opencl/random.clh", include_str!("headers/random.clh")),
    ("bevy_opencl/noise.clh", include_str!("headers/noise.clh")),
    ("bevy_opencl/matrix.clh", include_str!("headers/matrix.clh")),
    ("bevy_opencl/quaternion.clh", include_str!("headers/quaternion.clh")),
    ("bevy_opencl/search.clh", include_str!("headers/search.clh")),
    ("bevy_opencl/cells.clh", include_str!("headers/cells.clh")),
    ("bevy_opencl/neighbors.clh", include_str!("headers/neighbors.clh")),
];

/// `source` with all the [`HEADERS`] before it, for a program that is built without Bevy's assets.
pub fn with_headers(source: &str) -> String {
    let texts = HEADERS.iter().map(|(_, text)| *text);
    let texts = texts.chain(["#line 1 \"source\"", without_bom(source)]);
    let is_spent =
        |line: &str| line.starts_with("#include <bevy_opencl/") || line == "#pragma once";
    let lines =
        texts.flat_map(str::lines).map(|line| if is_spent(line.trim()) { "" } else { line });
    Vec::from_iter(lines).join("\n")
}
