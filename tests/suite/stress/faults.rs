//! A driver whose calls fail.

use bevy::prelude::*;
use bevy_opencl::{ClErrorKind, ClFrameFinished, prelude::*};
use fastrand::Rng;
use harness::Stepping;

use super::{
    errands::Errands,
    game::*,
    gauges::assert_all_released,
    ledger::Ledger,
    setting,
    spy::{self, for_each_case, with_spy},
    vitals::assert_simulations_run,
};
use crate::support::*;

const FOREVER: i64 = 1 << 40;

/// Their answers are kept for the life of the process.
const LISTING: [&str; 4] =
    ["clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo"];

/// After a failure of one of these, a device, a queue or a program may have to be made again.
fn is_for_setting_up(call: &str) -> bool {
    let words = ["Context", "CommandQueue", "Device", "Formats", "Program", "GetKernel"];
    words.iter().any(|word| call.contains(word))
}

/// No work can be done without it.
fn is_vital(call: &str) -> bool {
    let starts = ["clCreate", "clEnqueue", "clBuild", "clSet", "clFlush", "execution"];
    starts.iter().any(|start| call.starts_with(start)) && call != "clCreateProgramWithBinary"
}

/// The calls that `work` makes, and how many of each.
fn calls_of(work: impl FnOnce()) -> Vec<(String, i64)> {
    let before = spy::calls();
    work();
    let made = spy::calls().into_iter().map(|(call, count)| (count - before[&call], call));
    made.filter(|(count, _)| *count > 0).map(|(count, call)| (call, count)).collect()
}

/// Fails `count` calls from the `nth` on, while the errands are prepared and run.
fn check_errands(call: &str, nth: i64, count: i64) {
    let case = format!("{call}, {count} from call {nth}");
    let mut app = compute_app();
    spy::fail(call, nth, count);
    let errands = Errands::prepare(&mut app);
    let were_right = errands.as_ref().is_ok_and(|errands| errands.run(&mut app));
    spy::mend();
    let errors = app.take_errors();
    let was_told = errands.is_err() || !errors.is_empty();
    assert!(were_right || was_told, "{case}: an answer is wrong or missing, with no error");
    assert!(was_told || !(is_vital(call) && count == FOREVER), "{case}: no error");

    let is_open = *app.world().resource::<ClStatus>() == ClStatus::Available;
    let has_failed_build = errors.iter().any(|it| matches!(it.kind, ClErrorKind::Build { .. }));
    if !errands.is_ok_and(|errands| errands.run(&mut app)) {
        let may_last = is_for_setting_up(call) || has_failed_build || !is_open;
        assert!(may_last, "{case}: it lasts: {errors:?}, then {:?}", app.take_errors());
        app.steps(2);
        app.take_errors();
        let errands = Errands::prepare(&mut app).unwrap();
        assert!(errands.run(&mut app), "{case}: no recovery: {:?}", app.take_errors());
    }
    drop(app);
    assert_all_released();
}

/// Each kind of call fails for good from some call on, and alone at up to `most` places.
fn fail_each_call(most: usize) {
    let mut app = compute_app();
    let calls = calls_of(|| assert!(Errands::prepare(&mut app).unwrap().run(&mut app)));
    assert_eq!(app.take_errors(), []);
    let releases = calls_of(|| (drop(app), assert_all_released()).0);
    let mut calls = std::collections::BTreeMap::from_iter(calls);
    releases.into_iter().for_each(|(call, _)| _ = calls.entry(call).or_insert(1));
    // Sharing memory needs a renderer, and the wait is for when `clFinish` fails.
    let is_elsewhere = |call: &str| {
        LISTING.contains(&call) || ["KHR", "Properties", "Wait"].iter().any(|it| call.contains(it))
    };
    let missed = spy::calls().into_keys().filter(|it| !calls.contains_key(it) && !is_elsewhere(it));
    assert_eq!(Vec::from_iter(missed), [""; 0]);

    let mut rng = Rng::with_seed(setting("SEED", 1));
    for (call, count) in calls {
        println!("{call}: {count} calls");
        check_errands(&call, 1, FOREVER);
        for nth in rng.choose_multiple(1..=count, most) {
            check_errands(&call, nth, 1);
        }
    }
}

#[test]
fn short_each_call() {
    with_spy(|| fail_each_call(1));
}

#[test]
#[ignore = "takes minutes"]
fn long_each_call() {
    with_spy(|| fail_each_call(setting("PLACES", 12) as usize));
}

#[test]
fn while_devices_are_listed() {
    let places = |call| [1, 2, 5].map(|nth| format!("{call} {nth}"));
    for_each_case(LISTING.into_iter().flat_map(places), |case| {
        let (call, nth) = case.split_once(' ').unwrap();
        spy::fail(call, nth.parse().unwrap(), FOREVER);
        let mut app = unstarted_app(default());
        app.start().unwrap();
        let count = counter(&mut app, ClRun::EveryFrame);
        app.steps(3);
        match app.world().resource::<ClStatus>().clone() {
            ClStatus::Unavailable(reason) => _ = app.expect_error(&[&reason.to_string()]),
            _ => assert_eq!(app.read(&count), [3]),
        }
        drop((app, count));
        assert_all_released();
    });
}

#[test]
fn host_memory_is_kept_while_the_device_may_use_it() {
    for_each_case(["clGetEventInfo", "clEnqueueMarkerWithWaitList", "clFlush"], |call| {
        let mut app = compute_app();
        let (target, finished) = (ClBuffer::<u8>::zeroed(64 << 20), app.inbox::<ClFrameFinished>());
        let kernel = ClKernel::new(app.program(COUNT), "count");
        let args = KernelArgs::new().with("n", &ClBuffer::<u32>::zeroed(1));
        app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
        app.queue().write(&target, 0, vec![7; target.len()]).unwrap();
        spy::fail(call, 1, 1);
        let stall = spy::Stall::begin();
        app.update();
        while spy::failures() == 0 {
            std::thread::yield_now();
        }
        for _ in 0..20 {
            std::thread::sleep(std::time::Duration::from_millis(5));
            app.update();
        }
        assert!(finished.take().is_empty(), "the frame was let go while it waited on the device");
        drop(stall);
        app.steps(2);
        app.expect_error(&[call]);
        assert_eq!(app.read(target.slice(target.len() - 1..).unwrap()), [7]);
    });
}

/// Random play, in which each call that a frame makes fails in turn.
fn fail_in_play(renderer: Renderer, rounds: u64) {
    let seed = setting("SEED", 1);
    let (mut app, mut rng) = (busy_game(renderer, seed), Rng::with_seed(seed));
    app.world_mut().resource_mut::<Ledger>().is_strict = false;
    let mut calls = calls_of(|| app.steps(8));
    calls.retain(|(call, _)| !is_for_setting_up(call));
    for _ in 0..rounds {
        for (call, count) in &calls {
            let (nth, run) = (rng.i64(1..=*count), [1, 1, 5, 50][rng.usize(..4)]);
            println!("{call}: {run} from call {nth}");
            spy::fail(call, nth, run);
            player(&mut app).is_playing = true;
            app.steps(12);
            spy::mend();
            assert_simulations_run(&mut app);
        }
    }
    drop(app);
    assert_all_released();
}

#[test]
fn short_in_play() {
    with_spy(|| fail_in_play(Renderer::None, 1));
}

#[test]
#[ignore = "takes minutes"]
fn long_in_play() {
    with_spy(|| fail_in_play(Renderer::Pipelined, setting("ROUNDS", 30)));
}
