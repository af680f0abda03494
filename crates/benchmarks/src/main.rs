//! Times scenes with bevy_opencl and with its peers. `docs/performance.md` has the method.

mod cloud;
mod compute;
mod hanabi;
mod measure;
mod ours;
mod plots;
mod report;
mod scenes;
mod timing;

use std::process::{Command, ExitCode, Stdio};

use bevy::prelude::Result;
use clap::Parser;
use measure::{Job, Measurement};

/// Times scenes with bevy_opencl and with its peers.
#[derive(Parser)]
struct Options {
    /// The scenes to run [default: all]
    #[arg(value_name = "SCENE", value_parser = clap::builder::PossibleValuesParser::new(scene_names()))]
    scenes: Vec<String>,
    /// Print a line of JSON for each result, in place of the table
    #[arg(long)]
    json: bool,
    /// The number of particles, bodies, cloths, keys, words or entities [default: each scene's own]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// The vertices along each side of a cloth
    #[arg(long, default_value_t = compute::CLOTH_SIDE, value_parser = clap::value_parser!(u32).range(2..=1024))]
    cloth_side: u32,
    /// Seeds the random numbers
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Timed frames for each result
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=3000))]
    frames: u32,
    /// Skip the peers, and with them the checks and ratios that need one
    #[arg(long)]
    no_peers: bool,
    /// Add Bevy's PBR, sprite and UI plugins to every app
    #[arg(long)]
    all_plugins: bool,
    #[command(flatten)]
    view: measure::View,
    /// The keys to sort
    #[arg(long, value_enum, default_value_t)]
    keys: compute::Keys,
    /// Sort and scan in the form for any GPU, and not the device's own
    #[arg(long)]
    portable: bool,
    /// In place of timing, plot our physics over published data, in this folder
    #[arg(long, value_name = "FOLDER")]
    plots: Option<std::path::PathBuf>,
    /// Run one job, given as JSON, and print its measurement
    #[arg(long, hide = true)]
    job: Option<String>,
    /// Run this many boxes in Avian, and print the frames as a peer does
    #[arg(long, hide = true)]
    avian_boxes: Option<u32>,
    /// Start a scene of this size, and print how long that took
    #[arg(long, hide = true)]
    start_up: Option<u32>,
}

fn scene_names() -> impl Iterator<Item = &'static str> {
    scenes::SCENES
        .iter()
        .map(|scene| scene.name)
        .chain(compute::SCENES.iter().map(|scene| scene.name))
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether every check held.
fn run(options: &Options) -> Result<bool> {
    if let Some(job) = &options.job {
        println!("{}", serde_json::to_string(&measure::measure(&serde_json::from_str(job)?)?)?);
        return Ok(true);
    }
    if let Some(count) = options.avian_boxes {
        return compute::print_avian_boxes(count, options.frames).map(|()| true);
    }
    if let Some(count) = options.start_up {
        return compute::print_start_up(count).map(|()| true);
    }
    if let Some(folder) = &options.plots {
        return plots::write_all(folder, compute::matter_app).map(|()| true);
    }
    let mut report = report::Report::new(options.json);
    let is_chosen =
        |name| options.scenes.is_empty() || options.scenes.iter().any(|chosen| chosen == name);
    for scene in scenes::SCENES.iter().filter(|scene| is_chosen(scene.name)) {
        run_scene(scene, options, &mut report)
            .unwrap_or_else(|error| report.add_failure(scene.name, error));
    }
    // Last, since these keep a device open in this process.
    for scene in compute::SCENES.iter().filter(|scene| is_chosen(scene.name)) {
        scene
            .run(options, &mut report)
            .unwrap_or_else(|error| report.add_failure(scene.name, error));
    }
    Ok(report.finish())
}

fn run_scene(scene: &scenes::Scene, options: &Options, report: &mut report::Report) -> Result {
    let cloud = scene.cloud.map(|cloud| cloud::Cloud {
        count: options.count.unwrap_or(cloud.count),
        seed: options.seed,
        ..cloud
    });
    let run = |engine| {
        in_own_process(&Job {
            engine,
            cloud,
            frames: options.frames,
            all_plugins: options.all_plugins,
            view: options.view,
        })
    };
    let has_peer = !matches!(scene.targets, [(_, scenes::Target::None)]);
    let peer = (has_peer && !options.no_peers).then(|| run(measure::Engine::Hanabi)).transpose()?;
    if let Some(peer) = &peer {
        report.add_cloud(scene, peer, None, None, options.view)?;
    }
    for &(engine, target) in scene.targets {
        let ours = run(engine)?;
        report.add_cloud(scene, &ours, peer.as_ref(), Some(target), options.view)?;
    }
    Ok(())
}

/// Keeps one job's memory, threads and crashes from the next.
fn in_own_process(job: &Job) -> Result<Measurement> {
    let job = serde_json::to_string(job)?;
    let output = Command::new(std::env::current_exe()?)
        .args(["--job", &job])
        .stderr(Stdio::inherit())
        .output()?;
    if !output.status.success() {
        return Err(format!("{job} ended with {}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
