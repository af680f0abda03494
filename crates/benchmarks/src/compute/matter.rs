//! Water and sand with no renderer, and the water beside Salva's.

use bevy::prelude::*;
use bevy_opencl::{physics::MatterParticle, prelude::*};
use harness::{MatterLab, Stepping, mean_compression, mean_overlap};

use super::{
    Row, Run, beside, check, peers,
    physics::{Frames, physics_app},
};
use crate::{measure::Measurement, report::faster};

const SPACING: f32 = 0.05;
/// Of the water, in particles.
const DEPTH: u32 = 40;
const WARM_UP_FRAMES: usize = 5;
/// The frames between checks of the quality.
const CHECK_PERIOD: u32 = 25;
/// Salva is slow, so it gets at most this many frames times particles.
const PEER_BUDGET: u32 = 4_000_000;

struct Timed {
    result: Measurement,
    /// The greatest strain that a check found, and the most substeps.
    quality: String,
}

pub fn matter_app() -> Result<App> {
    let mut app = physics_app()?;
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
    let (mut frames, mut worst, mut substeps) = (Frames::default(), 0.0_f32, 0);
    for frame in 1..=run.options.frames {
        frames.time(app);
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
    Ok(Timed { result: frames.measurement(run, count), quality })
}

/// A square column, in a tank twice as long. Returns its width in particles too.
fn dam(run: &Run) -> Result<(App, Entity, u32)> {
    let (mut app, width) =
        (matter_app()?, ((run.count / DEPTH) as f32).sqrt().ceil().max(1.0) as u32);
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
        (matter_app()?, (1.02 * run.count as f32 / std::f32::consts::PI).cbrt() * SPACING);
    app.floor();
    let column = Grains::sand().filling(Cylinder::new(radius, radius));
    let sand = app.world_mut().spawn((column, Transform::from_xyz(0.0, radius / 2.0, 0.0))).id();
    Ok(vec![against_limit(time(run, (&mut app, sand), mean_overlap, 0.05)?, 4.0)])
}

fn salva(run: &Run, width: u32) -> Result<Option<Measurement>> {
    if run.options.no_peers {
        return Ok(None);
    }
    let frames = (PEER_BUDGET / run.count).min(run.options.frames).max(2);
    let args = [width as f32, DEPTH as f32, SPACING, frames as f32].map(|it| it.to_string());
    let (times, reaches) = peers::frames_of::<1>(peers::command("salva")?.args(args))?;

    // Early on, before the splashes differ, the two must be the same flow.
    let ((mut app, water, _), frame) = (dam(run)?, reaches.len().min(20));
    (1..frame).for_each(|_| app.step());
    let particles = app.step_and_read(water);
    let ours =
        particles.iter().map(|it| f64::from(it.position.x)).sum::<f64>() / particles.len() as f64;
    let (ours, theirs) = (ours as f32, reaches[frame - 1][0]);
    let difference = format!("the water's centre is at {ours}, and Salva's at {theirs}");
    check((ours - theirs).abs() < 0.1 * theirs, &difference)?;
    Ok(Some(run.measurement("Salva", &times[1..])))
}
