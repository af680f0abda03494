//! Water and sand with no renderer, and the water beside Salva's.

use std::{collections::BTreeMap, path::Path, process::Command, time::Duration};

use bevy::prelude::*;
use bevy_opencl::{ClFrameFinished, physics::MatterParticle, prelude::*};
use harness::{MatterLab, Stepping, mean_compression, mean_overlap};

use super::{OURS, Row, Run, beside, check};
use crate::{
    measure::Measurement,
    report::faster,
    timing::{parts, totals},
};

const SPACING: f32 = 0.05;
/// Of the water, in particles.
const DEPTH: u32 = 40;
const WARM_UP_FRAMES: usize = 5;
/// The frames between checks of the quality.
const CHECK_PERIOD: u32 = 25;
/// Salva is slow, so it gets at most this many frames times particles.
const PEER_BUDGET: u32 = 4_000_000;

/// The device's time for each kind of work, in all.
#[derive(Resource, Default)]
struct Profile(BTreeMap<String, Duration>);

struct Timed {
    result: Measurement,
    /// The greatest strain that a check found, and the most substeps.
    quality: String,
}

pub fn physics_app() -> Result<App> {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, AssetPlugin::default(), OpenClPlugins));
    app.init_resource::<Profile>().add_observer(
        |frame: On<ClFrameFinished>, mut all: ResMut<Profile>| {
            for timing in &frame.timings {
                let time = timing.span.map(|(_, time)| time).unwrap_or_default();
                *all.0.entry(timing.activity.to_string()).or_default() += time;
            }
        },
    );
    app.start()?;
    app.set_spacing(SPACING);
    Ok(app)
}

fn time(
    run: &Run,
    (app, entity): (&mut App, Entity),
    strain: fn(&[MatterParticle], f32) -> f32,
    most_strain: f32,
) -> Result<Timed> {
    let count = app.step_and_read(entity).len();
    (0..WARM_UP_FRAMES).for_each(|_| app.step());
    let (mut times, mut worst, mut substeps, mut profile) =
        (Vec::new(), 0.0_f32, 0, BTreeMap::new());
    for frame in 1..=run.options.frames {
        app.insert_resource(Profile::default());
        times.push(app.timed_step());
        for (name, time) in &app.world().resource::<Profile>().0 {
            *profile.entry(name.clone()).or_default() +=
                time.as_secs_f64() * 1e3 / f64::from(run.options.frames);
        }
        substeps = substeps.max(app.world().resource::<MatterSimulation>().substeps());
        if frame % CHECK_PERIOD == 0 || frame == run.options.frames {
            let particles = app.step_and_read(entity);
            check(particles.len() == count, "particles were lost")?;
            check(particles.iter().all(|it| it.position.y > 0.0), "particles left the floor")?;
            worst = worst.max(strain(&particles, SPACING));
        }
    }
    let quality = format!("mean strain up to {:.2}%, substeps up to {substeps}", 100.0 * worst);
    check(worst <= most_strain, &quality)?;
    let device_ms = Some(profile.values().sum());
    let result = Measurement { parts_ms: parts(&times), ..run.measurement(OURS, &totals(&times)) };
    Ok(Timed {
        result: Measurement { count: count as u32, device_ms, profile_ms: profile, ..result },
        quality,
    })
}

/// A square column, in a tank twice as long. Returns its width in particles too.
fn dam(run: &Run) -> Result<(App, Entity, u32)> {
    let (mut app, width) =
        (physics_app()?, ((run.count / DEPTH) as f32).sqrt().ceil().max(1.0) as u32);
    let size = uvec3(width, DEPTH, width).as_vec3() * SPACING;
    app.tank(Vec3::ZERO, size.with_x(2.0 * size.x));
    let water = app.fill_box(Fluid::water(), Vec3::ZERO, size);
    Ok((app, water, width))
}

fn against_limit(Timed { result, quality }: Timed, most_ms: f64) -> Row {
    let verdict = (format!("{quality}; target {most_ms} ms"), result.median_ms <= most_ms);
    (result, Some(verdict))
}

pub(super) fn dam_break(run: &Run) -> Result<Vec<Row>> {
    let (mut app, water, width) = dam(run)?;
    let ours = against_limit(time(run, (&mut app, water), mean_compression, 0.02)?, 6.0);
    Ok(salva(run, width)?.map(|peer| (peer, None)).into_iter().chain([ours]).collect())
}

pub(super) fn dam_break_on_cpu(run: &Run) -> Result<Vec<Row>> {
    let (mut app, water, width) = dam(run)?;
    let Timed { result, quality } = time(run, (&mut app, water), mean_compression, 0.02)?;
    Ok(beside(salva(run, width)?, result, |ours, peer| {
        let (ratio, is_met) = faster(ours, peer, 2.0);
        (format!("{quality}; {ratio}"), is_met)
    }))
}

/// A cylinder as tall as its radius, which falls into a pile.
pub(super) fn sand_pile(run: &Run) -> Result<Vec<Row>> {
    let (mut app, radius) =
        (physics_app()?, (1.02 * run.count as f32 / std::f32::consts::PI).cbrt() * SPACING);
    app.floor();
    let column = Grains::sand().filling(Cylinder::new(radius, radius));
    let sand = app.world_mut().spawn((column, Transform::from_xyz(0.0, radius / 2.0, 0.0))).id();
    Ok(vec![against_limit(time(run, (&mut app, sand), mean_overlap, 0.05)?, 4.0)])
}

fn salva(run: &Run, width: u32) -> Result<Option<Measurement>> {
    if run.options.no_peers {
        return Ok(None);
    }
    // One that is beside this program is for a machine with no Rust.
    let folder = std::env::current_exe()?.with_file_name("salva");
    let mut command = Command::new(&folder);
    if !folder.is_file() {
        command = Command::new("cargo");
        command.args(["run", "--quiet", "--release", "--locked", "--manifest-path"]);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("salva/Cargo.toml"));
        command.arg("--target-dir").arg(folder).arg("--");
    }
    let frames = (PEER_BUDGET / run.count).min(run.options.frames).max(2);
    let output = command
        .args([width as f32, DEPTH as f32, SPACING, frames as f32].map(|it| it.to_string()))
        .output()?;
    check(output.status.success(), &String::from_utf8_lossy(&output.stderr))?;
    let (mut times, mut reaches) = (Vec::new(), Vec::new());
    for line in String::from_utf8(output.stdout)?.lines() {
        let (seconds, reach) = line.split_once(' ').ok_or("Salva printed something else")?;
        times.push(Duration::from_secs_f64(seconds.parse()?));
        reaches.push(reach.parse::<f32>()?);
    }

    // Early on, before the splashes differ, the two must be the same flow.
    let ((mut app, water, _), frame) = (dam(run)?, reaches.len().min(20));
    (1..frame).for_each(|_| app.step());
    let particles = app.step_and_read(water);
    let ours =
        particles.iter().map(|it| f64::from(it.position.x)).sum::<f64>() / particles.len() as f64;
    let (ours, theirs) = (ours as f32, reaches[frame - 1]);
    let difference = format!("the water's centre is at {ours}, and Salva's at {theirs}");
    check((ours - theirs).abs() < 0.1 * theirs, &difference)?;
    Ok(Some(run.measurement("Salva", &times[1..])))
}
