//! Builds a `.cl` file as a game would, and prints its kernels or its build log.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bevy::{app::ScheduleRunnerPlugin, prelude::*};
use bevy_opencl::prelude::*;
use clap::Parser;

/// Prints the kernels of an OpenCL C file, or its build log with exit status 1.
#[derive(Parser)]
struct Flags {
    /// Its headers must be within the current folder, or within its own if it lies elsewhere
    #[arg(value_name = "FILE.cl")]
    file: PathBuf,
    /// The OpenCL device: gpu, cpu, an index or part of a name [default: the best]
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
}

#[derive(Resource)]
struct Inspected(Handle<ClProgram>);

fn main() -> AppExit {
    let flags = Flags::parse();
    let (folder, file) = match split(&flags.file) {
        Ok(parts) => parts,
        Err(error) => {
            eprintln!("cannot open {}: {error}", flags.file.display());
            return AppExit::error();
        }
    };
    let mut settings = ClSettings::default();
    settings.device = flags.device.as_deref().map_or(settings.device, DeviceChoice::from);

    let mut app = App::new();
    let runner = ScheduleRunnerPlugin::run_loop(Duration::from_millis(5));
    let assets = AssetPlugin { file_path: folder.to_string_lossy().into_owned(), ..default() };
    app.insert_resource(settings).add_plugins((MinimalPlugins.set(runner), assets, OpenClPlugins));
    let program = app.world().load_asset(file);
    app.insert_resource(Inspected(program))
        .add_systems(Update, print_kernels)
        .add_observer(print_error)
        .run()
}

/// The asset folder, and the file's path within it.
fn split(file: &Path) -> std::io::Result<(PathBuf, PathBuf)> {
    let (file, here) = (file.canonicalize()?, std::env::current_dir()?.canonicalize()?);
    let folder = if file.starts_with(&here) { &here } else { file.parent().unwrap_or(&file) };
    Ok((folder.to_owned(), file.strip_prefix(folder).unwrap_or(&file).to_owned()))
}

fn print_kernels(inspected: Res<Inspected>, queue: Res<ClQueue>, mut exit: MessageWriter<AppExit>) {
    if let Some(program) = queue.program(&inspected.0) {
        for kernel in program.kernels() {
            println!("{kernel}, in groups of up to {}", kernel.max_group_size());
        }
        exit.write(AppExit::Success);
    }
}

fn print_error(error: On<ClError>, mut exit: MessageWriter<AppExit>) {
    eprintln!("{}", error.kind);
    exit.write(AppExit::error());
}
