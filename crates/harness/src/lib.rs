//! The app set-up that the examples, tests and benchmarks share.
#![forbid(unsafe_code)]

mod cloth_lab;
mod daylight;
mod example;
pub mod experiments;
mod flags;
mod matter_lab;
mod offscreen;
mod picture;
mod stepping;
mod strain;
mod tiles;

pub use cloth_lab::{ClothLab, grid_stretch};
pub use daylight::daylight;
pub use example::{affordable_msaa, example_app, pass_time};
pub use flags::Flags;
pub use matter_lab::MatterLab;
pub use offscreen::{Canvas, offscreen_plugins};
pub use picture::Picture;
pub use stepping::{FRAME, Stepping};
pub use strain::{mean_compression, mean_overlap};
pub use tiles::tiles;
