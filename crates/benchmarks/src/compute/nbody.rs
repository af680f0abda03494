//! A step of all-pairs gravity in an app with no renderer.

use std::sync::mpsc;

use bevy::{math::DVec3, prelude::*};
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use super::{OURS, Row, Run, check, physics::physics_app};
use crate::timing::{in_turns, totals};

/// In interactions a second.
const TARGET: f64 = 2e12;
const SOFTENING: f32 = 0.01;
const SAMPLES: usize = 64;

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let mut random = fastrand::Rng::with_seed(run.options.seed.into());
    let bodies = Vec::from_iter((0..run.count).map(|_| {
        let position = vec3(random.f32(), random.f32(), random.f32());
        PointMass::new(position, Vec3::ZERO, 2.0 * random.f32() / run.count as f32)
    }));
    let settings = NBodySettings { gravitational_constant: 1.0, softening: SOFTENING, ..default() };
    let mut system = NBody::new(settings, bodies.clone());
    system.read_back();

    let (mut app, (sender, receiver)) = (physics_app()?, mpsc::channel());
    app.add_observer(move |data: On<NBodyData>| drop(sender.send(data.state.clone())));
    app.world_mut().spawn(system);
    app.settle()?;
    app.step();
    let stepped = receiver.try_recv().map_err(|_| "the bodies were not read back")?.bodies;
    check(stepped.len() == bodies.len(), "bodies are missing")?;
    for ((_, after), body) in stepped.iter().zip(&bodies).step_by(bodies.len().div_ceil(SAMPLES)) {
        let found = after.velocity.as_dvec3() / FRAME.as_secs_f64();
        let expected = acceleration(body, &bodies);
        let is_close = found.distance(expected) <= 1e-5 * expected.length().max(1.0);
        check(is_close, "an acceleration differs from the sum in f64")?;
    }

    let [frames] = in_turns([&mut || app.timed_step()], run.options.frames);
    let result = run.measurement(OURS, &totals(&frames));
    let rate = f64::from(run.count).powi(2) / (result.median_ms * 1e-3);
    let text = format!("{:.4} T interactions/s, target {}", rate / 1e12, TARGET / 1e12);
    Ok(vec![(result, Some((text, rate >= TARGET)))])
}

fn acceleration(body: &PointMass, all: &[PointMass]) -> DVec3 {
    let pull = |other: &PointMass| {
        let offset = other.position.as_dvec3() - body.position.as_dvec3();
        offset * f64::from(other.mass) / offset.length().hypot(SOFTENING.into()).powi(3)
    };
    all.iter().map(pull).sum()
}
