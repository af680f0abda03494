//! The frame model: never waiting, bounded, and losing no one-off work.

use std::time::Duration;

use bevy::prelude::*;
use bevy_opencl::{ClErrorKind, ClFrameFinished, Refused, prelude::*, wait_for_device};
use harness::{FRAME, Stepping};

use crate::support::*;

fn simulated(app: &App) -> Duration {
    app.world().resource::<Time<Simulated>>().elapsed()
}

#[test]
fn results_arrive_in_the_next_frame_or_on_request_in_the_same_one() {
    let mut app = compute_app();
    let count = counter(&mut app, ClRun::EveryFrame);
    let results = app.inbox::<ClResult>();
    app.spawn(ClReadback::every_frame(&count));
    app.update();
    assert!(results.take().is_empty());

    app.world_mut().resource_mut::<ClSettings>().results = ResultTiming::SameFrame;
    app.update();
    let newest = results.take().pop().unwrap();
    assert_eq!((newest.frame, newest.slice::<u32>().unwrap()), (app.queue().frame(), &[2][..]));
}

#[test]
fn a_stalled_device_slows_simulated_time_and_keeps_one_off_commands() {
    let mut app = compute_app();
    let [each_frame, each_step] =
        [ClRun::EveryFrame, ClRun::FixedStep].map(|run| counter(&mut app, run));
    let (start, finished) = (simulated(&app), app.inbox::<ClFrameFinished>());
    app.insert_resource(Time::<Fixed>::from_duration(FRAME));
    let stall = app.stall();
    let marks = ClBuffer::<usize>::zeroed(100);
    for frame in 0..100 {
        app.queue().write(&marks, frame, [frame]).unwrap();
        app.update();
    }
    assert_eq!(simulated(&app) - start, 2 * FRAME);

    drop(stall);
    wait_for_device(app.world_mut());
    assert_eq!(finished.take().len(), 2);
    assert_eq!(app.read(&each_frame), [2]);
    assert_eq!(simulated(&app) - start, 2 * FRAME + Duration::from_millis(100));
    // Two frames in flight, four steps that waited, and the frame of the last read.
    assert_eq!(app.read(&each_step), [7]);
    assert_eq!(app.read(&marks), Vec::from_iter(0..100));
}

#[test]
fn an_endless_backlog_is_refused_and_what_was_accepted_runs() {
    let mut app = compute_app();
    let (kernel, count) = (ClKernel::new(app.program(COUNT), "count"), ClBuffer::<u32>::zeroed(1));
    let args = KernelArgs::new().with("n", &count);
    let mut queue = app.queue();
    queue.set_paused(true);
    let outcomes: Vec<_> =
        (0..70_000).map(|_| queue.launch(&kernel, &WorkSize::default(), &args)).collect();
    queue.set_paused(false);
    assert!(matches!(outcomes.last(), Some(Err(Refused(ClErrorKind::Backlog)))));
    assert_eq!(app.read(&count), [outcomes.iter().flatten().count() as u32]);
}

#[test]
fn a_system_that_outruns_the_device_is_held_back_without_a_panic() {
    let mut app = compute_app();
    let count = counter(&mut app, ClRun::Stopped);
    app.add_systems(
        Update,
        |mut queue: ResMut<ClQueue>,
         kernel: Single<(&ClKernel, &WorkSize, &KernelArgs)>|
         -> Result {
            queue.launch(kernel.0, kernel.1, kernel.2)?;
            Ok(())
        },
    );
    let stall = app.stall();
    (0..1000).for_each(|_| app.update());
    app.expect_error(&["refused", "`ClUpdate`"]);
    drop(stall);
    wait_for_device(app.world_mut());
    // Two frames in flight, and 120 that waited.
    assert_eq!(app.read(&count), [122]);
}

#[test]
fn despawning_in_flight_gives_no_result_to_a_new_entity_and_frees_the_memory() {
    let mut app = compute_app();
    let results = app.inbox::<ClResult>();
    let stall = app.stall();
    let old = app.spawn(ClReadback::every_frame(&ClBuffer::<u32>::zeroed(1 << 16)));
    app.update();
    app.world_mut().despawn(old);
    (0..1000).for_each(|_| _ = app.spawn(()));
    drop(stall);
    app.steps(2);
    assert!(results.take().is_empty());
    assert_eq!(app.world().resource::<ClContext>().memory_in_use(), 0);
}

#[test]
fn exiting_delivers_what_was_enqueued() {
    let mut app = compute_app();
    let (results, reader) = (app.inbox::<ClResult>(), app.spawn(()));
    app.queue().set_paused(true);
    app.queue().read(&ClBuffer::from_vec(vec![6_u8]), reader).unwrap();
    app.world_mut().write_message(AppExit::Success);
    app.update();
    assert_eq!(results.take()[0].slice::<u8>().unwrap(), [6]);
}

#[test]
fn cl_update_sees_simulated_time_which_follows_virtual_time() {
    #[derive(Resource, Default)]
    struct Deltas(Vec<Duration>);
    let mut app = compute_app();
    app.init_resource::<Deltas>();
    app.add_systems(ClUpdate, |time: Res<Time>, mut deltas: ResMut<Deltas>| {
        deltas.0.push(time.delta())
    });
    app.step();
    app.world_mut().resource_mut::<Time<Virtual>>().set_relative_speed(2.0);
    app.step();
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    app.step();
    assert_eq!(app.world().resource::<Deltas>().0, [FRAME, 2 * FRAME, Duration::ZERO]);
}

#[test]
fn the_built_in_systems_have_one_order() {
    use bevy::ecs::schedule::{LogLevel, ScheduleBuildSettings};
    let mut app = unstarted_app(default());
    let ours =
        ["ClPostUpdate", "ClFallback", "Follow", "Begin", "Step", "End", "Draw", "FollowAvian"];
    let all = app.world().resource::<Schedules>().iter().map(|(_, schedule)| schedule.label());
    let labels = Vec::from_iter(all.filter(|label| ours.contains(&&*format!("{label:?}"))));
    assert!(labels.len() >= ours.len() - 1, "{labels:?}");
    for label in labels {
        app.world_mut().schedule_scope(label, |world, schedule| {
            schedule.set_build_settings(ScheduleBuildSettings {
                ambiguity_detection: LogLevel::Error,
                ..default()
            });
            let error = schedule.initialize(world).err();
            assert_eq!(error.map(|error| error.to_string(schedule.graph(), world)), None);
        });
    }
}

/// Updates until the next frame to be submitted has finished, and returns how many that took.
fn updates_for_next_frame(app: &mut App) -> u64 {
    let (finished, first) = (app.inbox::<ClFrameFinished>(), app.queue().frame());
    while finished.take().is_empty() {
        app.update();
    }
    app.queue().frame() - first
}

#[test]
fn frames_keep_coming_during_a_kernel_of_half_a_second() {
    let mut app = compute_app();
    let spin = app.program(
        "kernel void spin(global uint* x, uint rounds) {
             uint value = *x; while (rounds--) value = value * value + rounds; *x = value; }",
    );
    let (spin, value) = (ClKernel::new(spin, "spin"), ClBuffer::<u32>::zeroed(1));
    let launch = |app: &mut App, rounds: f32| {
        let args = KernelArgs::new().with("x", &value).with("rounds", rounds as u32);
        app.queue().launch(&spin, &WorkSize::default(), &args).unwrap();
    };
    let finished = app.inbox_of(|frame: &ClFrameFinished| frame.device_time().as_secs_f32());
    for _ in 0..2 {
        launch(&mut app, 1e7);
        app.step();
    }
    let count = counter(&mut app, ClRun::EveryFrame);
    launch(&mut app, 1e7 * 0.5 / finished.take()[1]);
    assert!(updates_for_next_frame(&mut app) > 10);
    wait_for_device(app.world_mut());
    // Two frames in flight, and the one in which the first came back.
    assert!(app.read(&count)[0] <= 4);
}

#[test]
fn frames_keep_coming_during_an_upload_of_a_gigabyte() {
    let mut app = compute_app();
    let buffer = ClBuffer::<u8>::zeroed(1 << 30);
    let mut data = vec![0; buffer.len()];
    data[(1 << 30) - 1] = 7;
    app.queue().write(&buffer, 0, data).unwrap();
    assert!(updates_for_next_frame(&mut app) > 10);
    assert_eq!(app.world().resource::<ClContext>().memory_in_use(), 1 << 30);
    assert_eq!(app.read(buffer.slice((1 << 30) - 2..).unwrap()), [0, 7]);
}
