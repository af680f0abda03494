use std::path::PathBuf;

use bevy::prelude::*;
use bevy_opencl::{ClContext, runtime::DeviceKind};
use clap::Parser;

/// The flags that every graphical example takes.
#[derive(Resource, Parser, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// Draw off screen, advancing 1/60 s a frame; exit with status 1 on any error
    #[arg(long)]
    pub headless: bool,
    /// Exit after N frames, counted once programs are built [default: 300 with --headless or
    /// --screenshot]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub frames: Option<u32>,
    /// Save the last frame
    #[arg(long, value_name = "FILE.png", value_parser = png_path)]
    pub screenshot: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev or chrome://tracing
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
    /// How many particles, vertices or texels [default: to suit the device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    pub count: Option<u32>,
    /// Where the camera of the `effects` example starts
    #[arg(long, value_name = "NAME")]
    pub view: Option<String>,
    /// The OpenCL device: gpu, cpu, an index or part of a name [default: the best]
    #[arg(long, value_name = "TEXT")]
    pub device: Option<String>,
}

impl Flags {
    /// The count that was asked for, or else the one for this kind of device.
    pub fn count_for(&self, cl: &ClContext, on_gpu: u32, otherwise: u32) -> u32 {
        let is_gpu = cl.device().is_some_and(|device| device.kind() == DeviceKind::Gpu);
        self.count.unwrap_or(if is_gpu { on_gpu } else { otherwise })
    }
}

/// Refuses, before the run, a path that could not be saved after it.
fn png_path(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        return Err("the name must end in .png".to_owned());
    }
    match path.parent() {
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder {}", folder.display())),
        _ => Ok(path),
    }
}
