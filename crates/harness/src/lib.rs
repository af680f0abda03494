//! The app set-up that the examples, tests and benchmarks share.
#![forbid(unsafe_code)]

mod example;
mod flags;
mod offscreen;
mod picture;
mod stepping;

pub use example::{affordable_msaa, example_app, pass_time};
pub use flags::Flags;
pub use offscreen::{Canvas, offscreen_plugins};
pub use picture::Picture;
pub use stepping::{FRAME, Stepping};
