//! How long a new process takes to its first simulated frame, and its longest frame on the way.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use super::{Row, Run, everything};
use crate::measure::Measurement;

const TARGET_MS: f64 = 500.0;
const WARM_RUNS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(300);

/// Runs `everything` as a game would, and prints the times until the device was open and until the
/// first frame with all of it had finished, and the longest update after the first.
pub fn print_start_up(count: u32) -> Result {
    let start = Instant::now();
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, AssetPlugin::default(), OpenClPlugins));
    app.finish();
    app.cleanup();
    let opened = start.elapsed();
    everything::spawn(&mut app, count)?;
    let emitter =
        app.world_mut().query_filtered::<Entity, With<ParticleEmitter>>().single(app.world())?;
    app.world_mut().entity_mut(emitter).insert(ParticleStats::default());
    app.update();
    let mut longest = Duration::ZERO;
    while !has_all_stepped(app.world(), emitter) {
        let frame = Instant::now();
        super::check(start.elapsed() < PATIENCE, "it never started")?;
        app.update();
        longest = longest.max(frame.elapsed());
        std::thread::sleep(FRAME.saturating_sub(frame.elapsed()));
    }
    app.step();
    println!("{}", serde_json::to_string(&[opened, start.elapsed(), longest])?);
    Ok(())
}

fn has_all_stepped(world: &World, emitter: Entity) -> bool {
    world.resource::<BodySimulation>().substeps() > 0
        && world.resource::<ClothSimulation>().substeps() > 0
        && world.resource::<MatterSimulation>().substeps() > 0
        && world.get::<ParticleStats>(emitter).is_some_and(|stats| stats.alive > 0)
}

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let caches = tempfile::tempdir()?;
    let start = || -> Result<[Duration; 3]> {
        let mut command = Command::new(std::env::current_exe()?);
        // Ours, and those of the drivers.
        for name in ["BEVY_OPENCL_CACHE", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"] {
            command.env(name, caches.path().join(name));
        }
        let output = command.args(["--start-up", &run.count.to_string()]).output()?;
        super::check(output.status.success(), &String::from_utf8_lossy(&output.stderr))?;
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let row = |engine, runs: &[[Duration; 3]], target: f64| {
        let part = |part: usize| Vec::from_iter(runs.iter().map(|times| times[part]));
        let [opened, all, longest]: [Measurement; 3] =
            [0, 1, 2].map(|nth| run.measurement(engine, &part(nth)));
        let text = format!(
            "{:.0} to open the device; longest frame {:.1}; target {target} ms",
            opened.median_ms, longest.p99_ms
        );
        let is_met = all.median_ms <= target;
        (all, Some((text, is_met)))
    };
    let cold = row("cold caches", &[start()?], f64::INFINITY);
    let warm = Result::<Vec<_>>::from_iter((0..WARM_RUNS).map(|_| start()))?;
    Ok(vec![cold, row("warm caches", &warm, TARGET_MS)])
}
