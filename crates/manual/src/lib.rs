//! Compiles the Rust examples of every page in `docs/`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
