//! Checks results against the peer's, and prints them.

use std::collections::BTreeSet;

use bevy::prelude::{BevyError, Result};
use serde_json::json;

use crate::{
    measure::{Measurement, View},
    scenes::{Scene, Target},
};

/// The peer rounds to 16-bit floats after each of up to hundreds of layers.
const LIGHT_TOLERANCE: f32 = 0.05;

/// A result beside its target, and whether it meets that.
pub type Verdict = (String, bool);

pub struct Report {
    json: bool,
    devices: BTreeSet<String>,
    all_checks_held: bool,
}

impl Report {
    pub fn new(json: bool) -> Self {
        if !json {
            println!(
                "{:<19}{:<20}{:>9}{:>9}{:>8}{:>8}{:>7}  result",
                "scene", "engine", "median", "p99", "empty", "device", "bytes"
            );
        }
        Self { json, devices: BTreeSet::new(), all_checks_held: true }
    }

    pub fn add_cloud(
        &mut self,
        scene: &Scene,
        result: &Measurement,
        peer: Option<&Measurement>,
        target: Option<Target>,
        view: View,
    ) -> Result {
        let failed_check = failed_check(result, peer);
        let verdict = target
            .and_then(|target| judge(result, peer, target))
            .filter(|_| failed_check.is_none());
        let target_applies = scene.is_for_gpu == result.has_gpu
            && view == View::USUAL
            && scene.cloud.is_none_or(|cloud| cloud.count == result.count);
        self.add(scene.name, result, failed_check, verdict, target_applies)
    }

    pub fn add(
        &mut self,
        scene: &str,
        result: &Measurement,
        failed_check: Option<String>,
        verdict: Option<Verdict>,
        target_applies: bool,
    ) -> Result {
        self.all_checks_held &= failed_check.is_none();
        if self.json {
            let mut line = serde_json::to_value(result)?;
            line["scene"] = json!(scene);
            line["failed_check"] = json!(failed_check);
            line["verdict"] = json!(verdict.as_ref().map(|(text, _)| text));
            line["target_met"] =
                json!(verdict.map(|(_, is_met)| is_met).filter(|_| target_applies));
            println!("{line}");
            return Ok(());
        }
        self.devices.extend(result.renderer.iter().map(|renderer| format!("Renderer: {renderer}")));
        self.devices.extend(result.opencl.iter().map(|device| format!("OpenCL: {device}")));
        let Measurement { median_ms, p99_ms, empty_ms, .. } = result;
        let engine =
            format!("{} {}", result.engine, result.transport.as_deref().unwrap_or_default());
        let empty = if *empty_ms > 0.0 { format!("{empty_ms:.3}") } else { String::new() };
        let device = result.device_ms.map(|time| format!("{time:.2}")).unwrap_or_default();
        let bytes =
            result.bytes_per_particle.map(|bytes| format!("{bytes:.1}")).unwrap_or_default();
        let verdict = verdict.map(|(text, is_met)| match (target_applies, is_met) {
            (false, _) => format!("{text} for another input or kind of machine"),
            (true, true) => format!("{text}: met"),
            (true, false) => format!("{text}: MISSED"),
        });
        let outcome =
            failed_check.map(|why| format!("VOID: {why}")).or(verdict).unwrap_or_default();
        println!(
            "{scene:<19}{engine:<20}{median_ms:>9.3}{p99_ms:>9.3}{empty:>8}{device:>8}{bytes:>7}  {outcome}"
        );
        Ok(())
    }

    pub fn add_failure(&mut self, scene: &str, error: BevyError) {
        self.all_checks_held = false;
        eprintln!("{scene}: {error}");
    }

    /// Returns whether every job ran and every check held.
    pub fn finish(self) -> bool {
        if !self.json {
            println!("\nTimes are in ms; bytes are device memory for each particle.");
            self.devices.iter().for_each(|device| println!("{device}"));
        }
        self.all_checks_held
    }
}

fn failed_check(result: &Measurement, peer: Option<&Measurement>) -> Option<String> {
    let Measurement { count: particles, light, .. } = *result;
    if let Some(live) = result.live_count.filter(|live| *live != u64::from(particles)) {
        return Some(format!("{live} of {particles} particles are alive"));
    }
    if particles > 0 && light <= 0.0 {
        return Some("the picture is black".to_owned());
    }
    let differs = |peer: &&Measurement| (light - peer.light).abs() > LIGHT_TOLERANCE * peer.light;
    peer.filter(differs)
        .map(|peer| format!("the picture's light is {light}, and the peer's {}", peer.light))
}

pub fn faster(result: &Measurement, peer: &Measurement, least: f64) -> Verdict {
    let ratio = peer.median_ms / result.median_ms;
    (format!("{ratio:.2}x, target {least}x"), ratio >= least)
}

pub fn within(result: &Measurement, peer: &Measurement, most: f64) -> Verdict {
    let share = result.median_ms / peer.median_ms;
    (format!("{share:.3} of its time, target at most {most}"), share <= most)
}

fn judge(result: &Measurement, peer: Option<&Measurement>, target: Target) -> Option<Verdict> {
    let over_empty = |result: &Measurement| result.median_ms - result.empty_ms;
    Some(match target {
        Target::Overhead(most) => {
            let added = over_empty(result);
            (format!("adds {added:.3} ms, target {most}"), added <= most)
        }
        Target::None => return None,
        Target::Frame(least) => faster(result, peer?, least),
        Target::Simulation(least) => {
            // As times and not a ratio, since ours can be within the noise of zero.
            let (ours, theirs) = (over_empty(result), over_empty(peer?));
            (
                format!("adds {ours:.2} ms against {theirs:.2}, target {least}x"),
                ours * least <= theirs,
            )
        }
    })
}
