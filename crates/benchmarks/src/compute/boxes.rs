//! A pile of boxes, beside Rapier's and Avian's.

use std::process::Command;

use bevy::prelude::*;

use super::{Row, Run, peers, pile::Pile};
use crate::measure::Measurement;

/// While contacts are found and the pile takes its weight.
const WARM_UP_FRAMES: u32 = 20;
/// Peers are slow, so each gets at most this many timed frames times boxes.
const PEER_BUDGET: u32 = 5_000_000;
const MOST_PENETRATION: f32 = 0.01;
/// With a box farther than this from its place, the pile no longer stands.
const MOST_DRIFT: f32 = 0.25;

pub(super) fn as_set(run: &Run) -> Result<Vec<Row>> {
    of_peers(run)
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
