//! The frame model: never waiting, bounded, and losing no one-off work.

use std::time::Duration;

use bevy::prelude::*;
use bevy_opencl::{ClErrorKind, ClFrameFinished, Refused, prelude::*, wait_for_device};
use harness::{FRAME, Stepping};

use crate::support::*;

const COUNT: &str = "kernel void count(global uint* n) { *n += 1; }";

fn counter(app: &mut App, run: ClRun) -> ClBuffer<u32> {
    let (program, count) = (app.program(COUNT), ClBuffer::zeroed(1));
    app.spawn((ClKernel::new(program, "count"), KernelArgs::new().with("n", &count), run));
    count
}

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
    app.world_mut().schedule_scope(bevy_opencl::ClPostUpdate, |world, schedule| {
        schedule.set_build_settings(ScheduleBuildSettings {
            ambiguity_detection: LogLevel::Error,
            ..default()
        });
        schedule.initialize(world).unwrap();
    });
}
