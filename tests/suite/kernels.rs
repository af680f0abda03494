//! Kernel entities and launches by hand.

use std::time::Duration;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use crate::support::*;

#[test]
fn a_kernel_entity_runs_over_its_work_size_and_is_read_back() {
    let mut app = compute_app();
    let program = app.program(
        "kernel void place(global float2* cells, float scale) {
             size_t x = get_global_id(0), y = get_global_id(1);
             cells[(y - 1) * 2 + x] += (float2)(x, y) * scale; }",
    );
    let cells = app.world().resource::<ClContext>().buffer::<Vec2>(4).unwrap();
    let results = app.inbox::<ClResult>();
    let entity = app.spawn((
        ClKernel::new(program, "place"),
        WorkSize::d2(2, 2).with_offset(&[0, 1]).unwrap(),
        KernelArgs::new().with("cells", &cells).with(1, 2.0_f32),
        ClReadback::every_frame(&cells),
    ));
    app.step();
    app.component::<KernelArgs>(entity).set(1, 10.0_f32);
    app.step();

    let [first, second] = &results.take()[..] else { panic!("expected two results") };
    let grid = [vec2(0., 1.), vec2(1., 1.), vec2(0., 2.), vec2(1., 2.)];
    assert_eq!(first.slice::<Vec2>().unwrap(), grid.map(|cell| cell * 2.0));
    assert_eq!(second.slice::<Vec2>().unwrap(), grid.map(|cell| cell * 12.0));
    assert_eq!(
        (first.entity, first.frame + 1, second.frame),
        (entity, second.frame, app.queue().frame())
    );
    assert!(first.is_from(&cells));
}

#[test]
fn entities_run_by_order_and_then_as_spawned() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
    app.spawn((append(&program, &log, 5), ClOrder(1)));
    app.spawn((append(&program, &log, 2), Name::new("another archetype")));
    app.spawn((append(&program, &log, 3), ClRun::Once));
    app.spawn((append(&program, &log, 4), Name::new("another archetype")));
    app.spawn((append(&program, &log, 1), ClOrder(-1)));
    app.spawn((append(&program, &log, 9), ClRun::Stopped));
    app.steps(2);
    assert_eq!(app.read(&log), [123451245]);
}

#[test]
fn fixed_step_kernels_run_once_a_step_after_their_initialiser() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
    app.insert_resource(Time::<Fixed>::from_duration(FRAME / 3 - Duration::from_micros(1)));
    app.spawn((append(&program, &log, 1), ClRun::Once));
    app.spawn((append(&program, &log, 2), ClRun::FixedStep));
    app.spawn(append(&program, &log, 3));
    app.steps(2);
    assert_eq!(app.read(&log), [122232223]);
}

#[test]
fn launches_by_hand_wait_for_their_build_in_order_and_hold_up_nothing_else() {
    let mut app = compute_app();
    let built = app.program(APPEND);
    let unbuilt = app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let (log, other) = (ClBuffer::zeroed(1), ClBuffer::zeroed(1));
    let (results, reader) = (app.inbox::<ClResult>(), app.spawn(()));
    for (program, log, digit) in
        [(&built, &log, 1), (&unbuilt, &log, 2), (&built, &log, 3), (&built, &other, 7)]
    {
        let (kernel, args) = append(program, log, digit);
        app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
    }
    app.queue().read(&log, reader).unwrap();
    app.steps(3);
    assert_eq!(app.read(&other), [7]);
    assert!(results.take().is_empty());

    app.world_mut()
        .resource_mut::<Assets<ClProgram>>()
        .insert(&unbuilt, ClProgram::new("late.cl", APPEND))
        .unwrap();
    app.settle().unwrap();
    app.step();
    assert_eq!(results.take()[0].slice::<u64>().unwrap(), [123]);
}

#[test]
fn no_entity_runs_or_reads_before_an_earlier_one_on_its_buffer_is_built() {
    let mut app = compute_app();
    let built = app.program(APPEND);
    let unbuilt = app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let (log, results) = (ClBuffer::zeroed(1), app.inbox::<ClResult>());
    app.spawn((append(&unbuilt, &log, 1), ClRun::Once));
    app.spawn((append(&built, &log, 2), ClReadback::once(&log)));
    app.steps(3);
    app.world_mut()
        .resource_mut::<Assets<ClProgram>>()
        .insert(&unbuilt, ClProgram::new("late.cl", APPEND))
        .unwrap();
    app.settle().unwrap();
    app.steps(3);
    let [result] = &results.take()[..] else { panic!("expected one result") };
    assert_eq!(result.slice::<u64>().unwrap(), [12]);
}

#[test]
fn an_unbuilt_kernel_holds_back_others_also_in_frames_where_it_is_not_due() {
    for (unbuilt_run, built_run) in
        [(ClRun::FixedStep, ClRun::EveryFrame), (ClRun::EveryFrame, ClRun::FixedStep)]
    {
        let mut app = compute_app();
        app.insert_resource(Time::<Fixed>::from_duration(3 * FRAME));
        let built = app.program(APPEND);
        let unbuilt = app.world().resource::<Assets<ClProgram>>().reserve_handle();
        let (log, results) = (ClBuffer::zeroed(1), app.inbox::<ClResult>());
        app.spawn((append(&unbuilt, &log, 1), unbuilt_run, ClReadback::once(&log)));
        app.spawn((append(&built, &log, 2), built_run));
        app.steps(7);
        assert_eq!((results.take().len(), app.read(&log)), (0, vec![0]));
    }
}

#[test]
fn one_off_launches_wait_for_a_rebuild() {
    let mut app = compute_app();
    let (program, log) = (app.program("broken"), ClBuffer::zeroed(1));
    app.expect_error(&["test.cl:1:"]);
    for (factor, digit) in [("10", 1), ("100", 2)] {
        let source = ClProgram::new("test.cl", APPEND.replace("10", factor));
        app.world_mut().resource_mut::<Assets<ClProgram>>().insert(&program, source).unwrap();
        app.spawn((append(&program, &log, digit), ClRun::Once));
        app.step();
        let (kernel, args) = append(&program, &log, digit);
        app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
        app.settle().unwrap();
        app.step();
    }
    assert_eq!((app.read(&log), app.take_errors()), (vec![110202], vec![]));
}

#[test]
fn commands_by_hand_do_not_overtake_an_initialiser_that_is_still_building() {
    let mut app = compute_app();
    let built = app.program(APPEND);
    let unbuilt = app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let log = ClBuffer::zeroed(1);
    app.spawn((append(&unbuilt, &log, 1), ClRun::Once));
    app.step();
    let (kernel, args) = append(&built, &log, 2);
    app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
    app.steps(2);
    app.world_mut()
        .resource_mut::<Assets<ClProgram>>()
        .insert(&unbuilt, ClProgram::new("late.cl", APPEND))
        .unwrap();
    app.settle().unwrap();
    assert_eq!(app.read(&log), [12]);
}

#[test]
fn an_initialiser_with_a_wrong_argument_holds_back_its_step_until_it_is_mended() {
    for is_built_first in [true, false] {
        let mut app = compute_app();
        let step = app.program(APPEND);
        let start = if is_built_first {
            step.clone()
        } else {
            app.world_mut().add_asset(ClProgram::new("start.cl", APPEND))
        };
        let log = ClBuffer::zeroed(1);
        let initialiser = app.spawn((append(&start, &log, 1), ClRun::Once));
        app.component::<KernelArgs>(initialiser).set("digit", 1.0);
        app.spawn(append(&step, &log, 2));
        app.step_until(App::has_errors);
        app.steps(3);
        assert_eq!(app.expect_error(&["`digit`", "`f64`"]).entity, Some(initialiser));
        app.component::<KernelArgs>(initialiser).set("digit", 1_u32);
        app.steps(2);
        assert_eq!(app.read(&log), [122]);
    }
}

#[test]
fn a_cpu_device_leaves_cores_to_the_game_and_keeps_at_least_one() {
    let all = DeviceChoice::from("cpu").resolve(None).unwrap().compute_units();
    for (cores_left_to_game, expected) in [(1, all - 1), (1000, 1)] {
        let mut app = unstarted_app(default());
        app.insert_resource(ClSettings { device: "cpu".into(), cores_left_to_game, ..default() });
        let mut app = started(app);
        assert_eq!(app.world().resource::<ClContext>().device().unwrap().compute_units(), expected);
        let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
        app.spawn(append(&program, &log, 4));
        app.steps(2);
        assert_eq!(app.read(&log), [44]);
    }
}

#[test]
fn a_default_program_handle_is_an_error() {
    let mut app = compute_app();
    app.spawn(ClKernel::new(Handle::default(), "lost"));
    app.settle().unwrap();
    app.step();
    app.expect_error(&["`ClKernel::program`", "Handle::default()"]);
}

#[test]
#[should_panic = "add the OpenCL plugins after"]
fn the_wrong_plugin_order_is_named() {
    App::new().add_plugins((MinimalPlugins, OpenClPlugins, AssetPlugin::default()));
}

#[test]
fn a_wrong_argument_or_kernel_name_is_reported_once_for_its_entity() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
    let entity = app.spawn(append(&program, &log, 1));
    app.component::<KernelArgs>(entity).set("digit", 1.0_f32);
    app.steps(100);
    assert_eq!(app.expect_error(&["append", "`digit`", "`uint`", "`f32`"]).entity, Some(entity));

    app.component::<KernelArgs>(entity).set("digit", 4_u32);
    app.step();
    app.component::<ClKernel>(entity).name = "apend".into();
    app.steps(100);
    assert_eq!(app.expect_error(&["`apend`", "`append`"]).entity, Some(entity));
    assert_eq!(app.read(&log), [4]);
}

#[test]
fn a_wrong_argument_by_hand_is_reported_and_does_not_run() {
    let mut app = compute_app();
    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
    let (kernel, args) = append(&program, &log, 1);
    app.queue().launch(&kernel, &WorkSize::default(), &args.with("digit", 1.0_f32)).unwrap();
    assert_eq!(app.read(&log), [0]);
    app.expect_error(&["append", "`digit`", "`uint`", "`f32`"]);
}

#[test]
fn a_buffer_that_is_too_large_is_an_error_and_the_game_goes_on() {
    let mut app = compute_app();
    let context = app.world().resource::<ClContext>();
    let too_many = context.device().unwrap().memory() as usize / 8 + 1;
    assert!(context.buffer::<u64>(too_many).unwrap_err().to_string().contains("limit"));

    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(1));
    app.spawn((append(&program, &ClBuffer::zeroed(too_many), 1), ClRun::Once));
    app.spawn((append(&program, &log, 2), ClRun::Once));
    app.step();
    app.expect_error(&["limit"]);
    assert_eq!(app.read(&log), [2]);
}
