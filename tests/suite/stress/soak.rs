//! Rounds of random play. After each, the process must hold no more than it did before.

use std::time::Instant;

use bevy::prelude::*;
use bevy_opencl::ClStatus;
use fastrand::Rng;
use harness::Stepping;

use super::{
    game::*,
    gauges::{Gauges, MIB, assert_all_released},
    ledger::{self, Ledger},
    player::Player,
    setting,
    spy::with_spy,
};
use crate::support::*;

/// Far more than the largest scene takes.
const MOST_DEVICE_MEMORY: i64 = 96 * MIB;
const MOST_OBJECTS: i64 = 2000;

struct Plan {
    seed: u64,
    rounds: u64,
    frames: u64,
    switch_period: u64,
    heap_slack: i64,
}

impl Plan {
    const SHORT: Self =
        Self { seed: 1, rounds: 2, frames: 700, switch_period: 70, heap_slack: 4 * MIB };

    fn long() -> Self {
        Self {
            seed: setting("SEED", 1),
            rounds: 5,
            frames: setting("FRAMES", 100_000),
            switch_period: setting("SWITCH_PERIOD", 2000),
            ..Self::SHORT
        }
    }
}

fn soak(renderer: Renderer, plan: Plan) {
    let (mut app, started) = (busy_game(renderer, plan.seed), Instant::now());
    player(&mut app).switch_period = plan.switch_period;
    let (mut rng, mut rests) = (Rng::with_seed(plan.seed), Vec::new());
    let length = plan.frames / plan.rounds;
    for round in 0..plan.rounds {
        player(&mut app).is_playing = true;
        for frame in round * length + 1..=(round + 1) * length {
            // Without a wait, frames pile up on the device and some are skipped.
            if rng.u32(..3) == 0 {
                app.step()
            } else {
                app.update()
            }
            // Frames with no device test little, and thousands would go by during a build.
            while *app.world().resource::<ClStatus>() == ClStatus::Recovering {
                player(&mut app).is_playing = false;
                std::thread::sleep(std::time::Duration::from_millis(5));
                app.update();
                player(&mut app).is_playing = true;
            }
            assert_no_fault(&mut app);
            if frame % (length / 10).max(1) == 0 {
                let gauges = Gauges::read(app.world());
                println!("frame {frame}, {:.0?}: {gauges}", started.elapsed());
                assert!(gauges.device < MOST_DEVICE_MEMORY);
                assert!(gauges.counts.values().all(|count| *count < MOST_OBJECTS));
            }
        }
        rests.push(rest(&mut app));
        println!("at rest: {}", rests[round as usize]);
    }
    let results = app.world().resource::<Ledger>().results;
    let Player { switches, losses, .. } = *player(&mut app);
    println!("{results} results were checked, over {switches} switches and {losses} losses");
    assert!(results > plan.frames / 20);
    assert!(switches > 0 || plan.frames <= plan.switch_period);
    assert_flat(&rests, plan.heap_slack);
    drop(app);
    assert_all_released();
}

/// Clears the scene, and goes back to the first device. That takes a new queue, since what a queue
/// keeps at hand depends on its latest work.
fn rest(app: &mut App) -> Gauges {
    // The second time, for what a snapshot or a switch that was on its way has brought.
    for _ in 0..2 {
        Player::tidy_up(app.world_mut());
        reopen(app);
        app.settle().unwrap();
        app.steps(20);
    }
    assert_eq!(ledger::unanswered(app.world_mut()), 0);
    assert_no_fault(app);
    Gauges::read_when_still(app)
}

/// The first round fills caches, so the later half is compared with the earlier.
fn assert_flat(rests: &[Gauges], heap_slack: i64) {
    let (early, [.., last]) = rests.split_at(rests.len() / 2) else { panic!("too few rounds") };
    let check = |name: &str, slack: i64, gauge: &dyn Fn(&Gauges) -> i64| {
        let (before, after) = (early.iter().map(gauge).max().unwrap(), gauge(last));
        assert!(after <= before + slack, "{name} grew from {before} to {after}");
    };
    check("the heap", heap_slack, &|it| it.heap);
    check("resident memory", 96 * MIB, &|it| it.resident);
    check("device memory", MIB / 2, &|it| it.device);
    for name in last.counts.keys() {
        // The simulations' tables are allocated at their first use, and kept.
        check(name, if name == "memory" { 16 } else { 0 }, &|it| it.counts[name]);
    }
}

#[test]
fn short_without_a_renderer() {
    with_spy(|| soak(Renderer::None, Plan::SHORT));
}

#[test]
fn short_with_a_renderer() {
    // So short a game still meets new pipelines, and Bevy keeps their shaders.
    with_spy(|| soak(Renderer::InStep, Plan { frames: 400, heap_slack: 10 * MIB, ..Plan::SHORT }));
}

#[test]
#[ignore = "takes minutes on a GPU"]
fn long_without_a_renderer() {
    with_spy(|| soak(Renderer::None, Plan::long()));
}

#[test]
#[ignore = "takes minutes on a GPU"]
fn long_with_a_renderer() {
    with_spy(|| soak(Renderer::Pipelined, Plan::long()));
}
