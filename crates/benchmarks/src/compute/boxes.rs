//! A pile of boxes, beside Rapier's and Avian's.

use std::process::Command;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{MatterLab, Stepping};

use super::{
    Row, Run, bodies, check, peers,
    physics::physics_app,
    pile::{FRICTION, Pile},
};
use crate::{measure::Measurement, report::faster};

/// While contacts are found and the pile takes its weight.
const WARM_UP_FRAMES: u32 = 20;
/// Peers are slow, so each gets at most this many timed frames times boxes.
const PEER_BUDGET: u32 = 5_000_000;
const MOST_PENETRATION: f32 = 0.01;
/// With a box farther than this from its place, the pile no longer stands.
const MOST_DRIFT: f32 = 0.25;
const MOST_MS: f64 = 4.5;
const LEAST_GAIN: f64 = 25.0;

pub(super) fn as_set(run: &Run) -> Result<Vec<Row>> {
    let (mut app, pile) = (physics_app()?, Pile::of_about(run.count));
    let members = BodySet::from_iter(pile.places().map(transform_at));
    let set = app.world_mut().spawn((unit_box(), members)).id();
    let result = time(run, &mut app, pile)?;
    let members = bodies::step_and_read(&mut app, set)?;
    check(members.len() == pile.places().len(), "boxes were lost")?;
    let centers = Vec::from_iter(members.iter().map(|state| state.position.into()));
    let (ours, quality) = checked(result, pile.penetration_and_drift(&centers));
    let peers = of_peers(run)?;
    let verdict = quality.map(|(quality, _)| {
        let (text, is_met) = (format!("{quality}; target {MOST_MS} ms"), ours.median_ms <= MOST_MS);
        let Some((rapier, Some(_))) = peers.first() else { return (text, is_met) };
        let (gain, is_faster) = faster(&ours, rapier, LEAST_GAIN);
        (format!("{text}; against Rapier {gain}"), is_met && is_faster)
    });
    Ok(peers.into_iter().chain([(ours, verdict)]).collect())
}

/// The check reads their `Transform`s, so those must follow.
pub(super) fn as_entities(run: &Run) -> Result<Vec<Row>> {
    let (mut app, pile, unit) = (physics_app()?, Pile::of_about(run.count), unit_box());
    let bundles = pile.places().map(|place| (unit.clone(), transform_at(place)));
    let boxes = Vec::from_iter(app.world_mut().spawn_batch(bundles));
    let result = time(run, &mut app, pile)?;
    let [penetration, drift] = pile.penetration_and_drift(&centers_of(&app, &boxes));
    check(drift > 0.0, "no transform has followed its body")?;
    Ok(vec![checked(result, [penetration, drift])])
}

fn unit_box() -> (SimBody, SimSurface) {
    let body = SimBody { may_sleep: false, ..SimBody::new(Cuboid::from_length(1.0)) };
    (body, SimSurface::with_friction(FRICTION))
}

fn transform_at(place: [f32; 3]) -> Transform {
    Transform::from_translation(place.into())
}

fn time(run: &Run, app: &mut App, pile: Pile) -> Result<Measurement> {
    app.floor();
    app.settle()?;
    (0..WARM_UP_FRAMES).for_each(|_| app.step());
    let (count, result) = (pile.places().len(), bodies::time(run, app, pile.places().len())?);
    let awake = app.world().resource::<BodySimulation>().awake();
    check(awake as usize >= count, &format!("only {awake} boxes are awake"))?;
    Ok(result)
}

pub(super) fn centers_of(app: &App, boxes: &[Entity]) -> Vec<[f32; 3]> {
    let center = |entity: &Entity| app.world().get::<Transform>(*entity).map(|it| it.translation);
    boxes.iter().map(|entity| center(entity).unwrap_or(Vec3::NAN).into()).collect()
}

/// With the quality as its verdict, or else as its failed check.
fn checked(result: Measurement, [penetration, drift]: [f32; 2]) -> Row {
    let quality =
        format!("mean penetration {:.2} mm, drift up to {:.1} mm", 1e3 * penetration, 1e3 * drift);
    if penetration <= MOST_PENETRATION && drift <= MOST_DRIFT {
        (result, Some((quality, true)))
    } else {
        (Measurement { failed_check: Some(quality), ..result }, None)
    }
}

/// Rapier's row and then Avian's.
fn of_peers(run: &Run) -> Result<Vec<Row>> {
    if run.options.no_peers {
        return Ok(Vec::new());
    }
    let frames = WARM_UP_FRAMES + (PEER_BUDGET / run.count).clamp(1, run.options.frames.min(1000));
    let [count, frames] = [run.count, frames].map(|number| number.to_string());
    let (mut rapier, mut avian) =
        (peers::command("rapier")?, Command::new(std::env::current_exe()?));
    let peers = [
        ("Rapier", rapier.args([&count, &frames])),
        ("Avian", avian.args(["--avian-boxes", &count, "--frames", &frames])),
    ];
    let row = |(name, command)| {
        let (times, qualities) = peers::frames_of(command)?;
        let timed = &times[(WARM_UP_FRAMES as usize).min(times.len() - 1)..];
        let count = Pile::of_about(run.count).places().len() as u32;
        let result = Measurement { count, ..run.measurement(name, timed) };
        Ok(checked(result, qualities[times.len() - 1]))
    };
    peers.into_iter().map(row).collect()
}
