//! Switching the default device, side queues, and recovery from a loss.

use bevy::prelude::*;
use bevy_opencl::{
    BuildStatus, ClFrameFinished,
    particles::Particle,
    prelude::*,
    runtime::{Context, Device, DeviceKind, Partition},
};
use harness::Stepping;

use crate::support::*;

/// One core, which is never the default device.
pub fn sub_device() -> Device {
    let cpu = DeviceChoice::Kind(DeviceKind::Cpu).resolve(None).unwrap();
    cpu.partition(&Partition::ByCounts(vec![1])).unwrap().remove(0)
}

pub fn context(app: &App) -> Context {
    app.world().resource::<ClContext>().runtime().unwrap().clone()
}

/// Returns the frames that it took.
pub fn switch(app: &mut App, device: DeviceChoice) -> u64 {
    let (changed, first) = (app.inbox::<ClDeviceChanged>(), app.queue().frame());
    app.world_mut().resource_mut::<ClSettings>().device = device;
    app.step_until(|_| !changed.take().is_empty());
    app.queue().frame() - first
}

pub fn lose_device(app: &mut App) {
    let changed = app.inbox::<ClDeviceChanged>();
    context(app).abandon();
    app.step_until(|_| !changed.take().is_empty());
}

#[test]
fn a_switch_there_and_back_loses_no_frame_and_no_data_and_empties_the_old_device() {
    let mut app = compute_app();
    let count = counter(&mut app, ClRun::EveryFrame);
    let idle = ClBuffer::<u8>::zeroed(3);
    app.queue().write(&idle, 1, [9]).unwrap();
    let mut frames = 0;
    for choice in [sub_device().into(), DeviceChoice::Best] {
        let old = context(&app);
        frames += switch(&mut app, DeviceChoice::clone(&choice));
        assert_eq!(*context(&app).device(), choice.resolve(None).unwrap());
        assert_eq!([old.memory_in_use(), context(&app).memory_in_use()], [0, 7]);
    }
    assert_eq!(u64::from(app.read(&count)[0]), frames);
    assert_eq!(app.read(&idle), [0, 9, 0]);
    assert_eq!(app.take_errors(), []);
}

#[test]
fn a_switch_that_cannot_be_made_is_reported_and_the_old_device_stays() {
    let mut app = compute_app();
    let (count, old) = (counter(&mut app, ClRun::EveryFrame), context(&app));
    let first = app.queue().frame();
    app.world_mut().resource_mut::<ClSettings>().device = "Voodoo2".into();
    app.step_until(|app| app.has_errors());
    app.expect_error(&["Voodoo2", old.device().name()]);
    assert!(context(&app) == old && *app.world().resource::<ClStatus>() == ClStatus::Available);
    assert_eq!(app.world().resource::<ClSettings>().device, DeviceChoice::from_env());
    let frames = app.queue().frame() - first;
    assert_eq!(u64::from(app.read(&count)[0]), frames);
}

#[test]
fn a_game_that_started_with_no_device_can_be_given_one() {
    let mut app = unstarted_app(default());
    app.insert_resource(ClSettings { device: "Voodoo2".into(), ..default() }).start().unwrap();
    let count = counter(&mut app, ClRun::Once);
    app.steps(3);
    switch(&mut app, DeviceChoice::Best);
    app.settle().unwrap();
    app.step();
    assert_eq!(app.read(&count), [1]);
}

fn living_particles(app: &mut App, emitter: Entity) -> Vec<Particle> {
    let results = app.inbox::<ParticleData>();
    app.component::<EmitterControl>(emitter).read_back();
    app.step();
    results.take().pop().unwrap().particles
}

fn falling_burst(app: &mut App) -> Entity {
    let effect =
        ParticleEffect { speed: 0.0..=0.0, lifetime: 1e4..=1e4, gravity: Vec3::NEG_Y, ..default() };
    let effect = app.world_mut().add_asset(effect);
    let emitter = app.spawn(ParticleEmitter(effect));
    app.settle().unwrap();
    app.component::<EmitterControl>(emitter).burst(300);
    emitter
}

#[test]
fn particles_fall_on_through_a_switch() {
    let mut app = compute_app();
    let emitter = falling_burst(&mut app);
    app.steps(30);
    let frames = 31 + switch(&mut app, sub_device().into());
    let particles = living_particles(&mut app, emitter);
    assert_eq!(particles.len(), 300);
    let seconds = frames as f32 / 60.0;
    assert!(
        particles.iter().all(|particle| (particle.velocity.y + seconds).abs() < 0.02),
        "{:?} after {seconds}",
        particles[0]
    );
    assert_eq!(app.take_errors(), []);
}

#[test]
fn after_a_loss_the_game_is_told_what_was_reset_and_everything_runs_again() {
    let mut app = compute_app();
    let (count, emitter) = (counter(&mut app, ClRun::EveryFrame), falling_burst(&mut app));
    let unused = app.world().resource::<ClContext>().buffer_from([4_u8]).unwrap();
    app.steps(50);
    let (refilled, untouched) = (count.clone(), unused.clone());
    app.add_observer(move |lost: On<ClDeviceLost>, mut queue: ResMut<ClQueue>| {
        assert!(lost.was_reset(&refilled) && !lost.was_reset(&untouched));
        queue.write(&refilled, 0, [1000]).unwrap();
    });
    lose_device(&mut app);
    assert_eq!(app.read(&count), [1001]);
    assert_eq!(app.read(&unused), [4]);
    app.component::<EmitterControl>(emitter).burst(20);
    assert_eq!(living_particles(&mut app, emitter).len(), 20);
}

#[test]
fn a_device_that_is_lost_again_and_again_is_given_up() {
    let mut app = compute_app();
    counter(&mut app, ClRun::EveryFrame);
    (0..2).for_each(|_| lose_device(&mut app));
    context(&app).abandon();
    app.steps(3);
    assert!(matches!(app.world().resource::<ClStatus>(), ClStatus::Unavailable(_)));
    app.expect_error(&["was lost"]);
    // As without OpenCL, commands do nothing, and so never add up to a backlog.
    for _ in 0..200 {
        app.queue().write(&ClBuffer::zeroed(1), 0, [1]).unwrap();
        app.step();
    }
}

#[test]
fn entities_on_several_queues_and_devices_keep_their_order_on_a_shared_buffer() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::<u64>::zeroed(1));
    let [core, second] = [sub_device(), context(&app).device().clone()].map(ClSideQueue::new);
    let (results, finished) = (app.inbox::<ClResult>(), app.inbox::<ClFrameFinished>());
    app.spawn((append(&program, &log, 1), core.clone()));
    app.spawn(append(&program, &log, 2));
    app.spawn((append(&program, &log, 3), second.clone()));
    app.spawn((append(&program, &log, 4), core.clone()));
    app.spawn((ClReadback::every_frame(&log), second));
    app.step();
    let (kernel, args) = append(&program, &log, 9);
    app.queue().on(&core).launch(&kernel, &WorkSize::default(), &args).unwrap();
    app.step();
    let logs = results.take().into_iter().map(|result| result.slice::<u64>().unwrap()[0]);
    assert_eq!(Vec::from_iter(logs), [1234, 123_491_234]);
    let queues = finished.take().remove(0).0.timings.into_iter().map(|timing| timing.queue);
    assert_eq!(std::collections::BTreeSet::from_iter(queues).len(), 3);
    assert_eq!(app.take_errors(), []);
}

#[test]
fn a_closed_side_queue_leaves_its_buffers_to_the_default_device() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::<u64>::zeroed(1));
    let entity = app.spawn((append(&program, &log, 5), ClSideQueue::new(sub_device())));
    app.steps(2);
    assert_eq!(context(&app).memory_in_use(), 0);
    app.world_mut().despawn(entity);
    app.steps(2);
    assert_eq!(context(&app).memory_in_use(), 8);
    assert_eq!(app.read(&log), [55]);
}

#[test]
fn a_loss_after_a_refused_switch_reopens_the_device_that_was_in_use() {
    let mut app = compute_app();
    let device = context(&app).device().clone();
    app.world_mut().resource_mut::<ClSettings>().device = "Voodoo2".into();
    app.step_until(|app| app.has_errors());
    lose_device(&mut app);
    assert_eq!(*context(&app).device(), device);
}

#[test]
fn the_old_device_of_a_switch_can_still_be_lost_with_its_buffers() {
    let mut app = compute_app();
    let (count, losses) = (counter(&mut app, ClRun::Once), app.inbox::<ClDeviceLost>());
    app.step();
    let old = context(&app);
    app.add_observer(move |_: On<ClDeviceChanged>| old.abandon());
    switch(&mut app, sub_device().into());
    app.steps(2);
    assert!(losses.take()[0].was_reset(&count));
    assert_eq!(app.read(&count), [0]);
}

#[test]
fn an_event_waits_for_a_launch_that_waits_for_its_build() {
    let mut app = compute_app();
    let (side, event) = (ClSideQueue::new(sub_device()), ClEvent::default());
    let program = app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let (kernel, args) = append(&program, &ClBuffer::zeroed(1), 1);
    let (results, entity) = (app.inbox::<ClResult>(), app.spawn(()));
    let mut queue = app.queue();
    queue.on(&side).launch(&kernel, &WorkSize::default(), &args).unwrap();
    queue.on(&side).enqueue(event.signal()).unwrap();
    queue.enqueue(event.wait()).unwrap();
    queue.read(&ClBuffer::<u8>::zeroed(1), entity).unwrap();
    app.steps(3);
    assert!(results.take().is_empty());
    let mut programs = app.world_mut().resource_mut::<Assets<ClProgram>>();
    programs.insert(&program, ClProgram::new("append.cl", APPEND)).unwrap();
    app.step_until(|_| !results.take().is_empty());
}

#[test]
fn a_resize_that_a_side_queue_cannot_hold_keeps_the_buffer() {
    let mut app = compute_app();
    let (side, mut buffer) = (ClSideQueue::new(sub_device()), ClBuffer::from_vec(vec![5_u8]));
    app.queue().on(&side).resize(&mut buffer, 1 << 50).unwrap_err();
    assert_eq!(app.read(&buffer), [5]);
}

#[test]
fn each_side_queue_has_its_own_build_status_and_asking_never_waits() {
    let mut app = compute_app();
    let (side, program) = (ClSideQueue::new(sub_device()), app.program(APPEND));
    let kernels_there = |app: &mut App| match app.queue().build_status_on(&side, &program) {
        BuildStatus::Built(built) => {
            assert_eq!(built.context().device(), side.device());
            assert!(built.options().contains("-cl-kernel-arg-info"));
            Ok(built.kernels()[0].name().to_owned())
        }
        BuildStatus::Failed(log) => Err(Some(log.to_owned())),
        BuildStatus::Building => Err(None),
    };
    // The answer comes while the side queue itself is busy.
    let (release, wait) = std::sync::mpsc::channel::<()>();
    let wait = std::sync::Mutex::new(wait);
    let busy = ClCommand::raw(Vec::new(), move |_| wait.lock().unwrap().recv().or(Ok(())));
    app.queue().on(&side).enqueue(busy).unwrap();
    app.update();
    while kernels_there(&mut app) == Err(None) {
        std::thread::yield_now();
    }
    assert_eq!(kernels_there(&mut app).unwrap(), "append");
    drop(release);

    for (source, expected) in [(COUNT, "count"), ("kernel void k() { oops; }", "oops")] {
        let mut programs = app.world_mut().resource_mut::<Assets<ClProgram>>();
        programs.insert(&program, ClProgram::new("test.cl", source)).unwrap();
        app.settle().unwrap();
        app.step_until(|app| kernels_there(app) != Err(None));
        assert!(kernels_there(&mut app).unwrap_or_else(Option::unwrap).contains(expected));
    }
}

#[test]
fn a_program_that_only_the_default_device_accepts_has_failed_on_a_side_queue() {
    // The compiler looks for this file itself, and it is there only for the second build.
    let folder = tempfile::tempdir().unwrap();
    let marker = folder.path().join("marker.h");
    let mut app = unstarted_app(default());
    app.insert_resource(ClSettings { cache: None, ..default() }).start().unwrap();
    let program = app.program(&format!(
        "#if __has_include({marker:?})\n#error not on this device\n#endif\n{COUNT}"
    ));
    std::fs::write(marker, "").unwrap();
    let side = ClSideQueue::new(sub_device());
    app.step_until(|app| app.queue().build_status_on(&side, &program) != BuildStatus::Building);
    let mut queue = app.queue();
    assert!(
        matches!(queue.build_status(&program), BuildStatus::Built(_)),
        "{:?}",
        queue.build_status(&program)
    );
    let status = queue.build_status_on(&side, &program);
    assert!(
        matches!(status, BuildStatus::Failed(log) if log.contains("not on this device")),
        "{status:?}"
    );
}
