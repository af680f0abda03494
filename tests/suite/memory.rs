//! Resizing, ping-pong, images and the algorithms, from systems.

use bevy::prelude::*;
use bevy_opencl::{
    ClFrameFinished,
    algorithms::{Combine, reduce},
    prelude::*,
};
use harness::Stepping;

use crate::support::*;

#[test]
fn a_resize_keeps_what_work_in_flight_writes_and_frees_the_old_memory() {
    let mut app = compute_app();
    let (program, mut log) = (app.program(APPEND), ClBuffer::from_vec(vec![0, 8]));
    let (results, reader) = (app.inbox::<ClResult>(), app.spawn(()));
    let stall = app.stall();
    for (digit, len) in [(1, 5000), (2, 3)] {
        let (kernel, args) = append(&program, &log, digit);
        app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
        app.queue().read(&log, reader).unwrap();
        app.update();
        app.queue().resize(&mut log, len).unwrap();
    }
    drop(stall);
    app.step();
    assert_eq!(app.read(&log), [12, 8, 0]);
    assert_eq!(
        Vec::from_iter(results.take().iter().map(|result| result.slice::<u64>().unwrap().len())),
        [2, 5000]
    );
    assert_eq!(app.world().resource::<ClContext>().memory_in_use(), 24);

    assert!(app.queue().resize(&mut log, 1 << 50).is_err());
    assert_eq!(app.read(&log), [12, 8, 0]);
    app.expect_error(&["limit"]);
}

#[test]
fn ping_pong_swaps_after_each_launch_and_not_after_a_failed_one() {
    let mut app = compute_app();
    let program = app.program(
        "kernel void pascal(global const uint* row, global uint* next, uint unused) {
             size_t i = get_global_id(0); next[i] = row[i] + (i ? row[i - 1] : 0); }",
    );
    let (row, next) = (ClBuffer::from_vec(vec![1_u32, 0, 0, 0, 0]), ClBuffer::<u32>::zeroed(5));
    let entity = app.spawn((
        ClKernel::new(program, "pascal"),
        WorkSize::d1(5),
        KernelArgs::new().with("row", &row).with("next", &next).with("unused", 0_u32),
        ClPingPong::new(&row, &next).unwrap(),
    ));
    app.steps(3);
    app.component::<KernelArgs>(entity).set("unused", 0.0);
    app.step();
    assert_eq!(app.expect_error(&["`unused`"]).entity, Some(entity));
    app.component::<KernelArgs>(entity).set("unused", 0_u32);
    assert_eq!(app.read(&row), [1, 3, 3, 1, 0]);
    assert_eq!(app.read(&row), [1, 4, 6, 4, 1]);
}

#[test]
fn an_entitys_kernel_writes_an_image_that_is_read_back() {
    let mut app = compute_app();
    let program = app.program(
        "kernel void paint(write_only image2d_t image) {
             int2 at = (int2)(get_global_id(0), get_global_id(1));
             write_imagef(image, at, (float4)(at.x, at.y, 0, 1)); }",
    );
    let context = app.world().resource::<ClContext>();
    let image = context.image::<Vec4>(ClImageShape::D2(3, 2), ClImageFormat::RGBA32F).unwrap();
    let results = app.inbox::<ClResult>();
    let column = ClReadback::once(image.area([2, 0, 0], [1, 2, 1]).unwrap());
    app.spawn((
        ClKernel::new(program, "paint"),
        WorkSize::d2(3, 2),
        KernelArgs::new().with(0, &image),
        column,
    ));
    app.step();
    assert_eq!(
        results.take()[0].slice::<Vec4>().unwrap(),
        [vec4(2., 0., 0., 1.), vec4(2., 1., 0., 1.)]
    );
}

#[test]
fn a_sort_comes_through_the_channel_and_is_timed_under_its_name() {
    let mut app = compute_app();
    let (results, finished) = (app.inbox::<ClResult>(), app.inbox::<ClFrameFinished>());
    let recipient = app.spawn(());
    app.queue().sort([3_u32, 1, 2], recipient).unwrap();
    app.step();
    let result = results.take().pop().unwrap();
    assert_eq!((result.entity, result.slice::<u32>().unwrap()), (recipient, &[1, 2, 3][..]));
    assert!(finished.take()[0].timings.iter().any(|timing| timing.activity.to_string() == "sort"));
}

#[test]
fn pairs_and_ranges_come_through_the_channel_and_bad_ones_are_refused() {
    let mut app = compute_app();
    let (results, recipient) = (app.inbox::<ClResult>(), app.spawn(()));
    let (keys, values) = ([9_u32, 5, 7, 5, 1], [0_u32, 1, 2, 3, 4]);
    let mut queue = app.queue();
    queue.sort_range(keys, 1..4, recipient).unwrap();
    queue.sort_pairs(keys, values, recipient).unwrap();
    queue.sort_pairs_range(keys, values, ..3, recipient).unwrap();
    queue.sort_pairs([0_u32; 0], [0_u32; 0], recipient).unwrap();
    app.step();
    let results = results.take();
    let sorted = results.iter().map(|it| (it.slice::<u32>().unwrap(), it.values::<u32>().ok()));
    let expected: [(&[u32], Option<&[u32]>); 4] = [
        (&[9, 5, 5, 7, 1], None),
        (&[1, 5, 5, 7, 9], Some(&[4, 1, 3, 2, 0])),
        (&[5, 7, 9, 5, 1], Some(&[1, 2, 0, 3, 4])),
        (&[], Some(&[])),
    ];
    assert_eq!(Vec::from_iter(sorted), expected);

    app.queue().sort_range(keys, 2..6, recipient).unwrap_err();
    app.step();
    app.expect_error(&["2..6", "of 5"]);
    app.queue().sort_pairs_range(keys, &values[..4], ..2, recipient).unwrap_err();
    app.step();
    app.expect_error(&["5 keys", "4 values"]);
}

#[test]
fn an_algorithm_waits_for_the_build_of_the_kernel_that_makes_its_input() {
    let mut app = compute_app();
    let program = app.world_mut().add_asset(ClProgram::new("append.cl", APPEND));
    let (log, sum) = (ClBuffer::from_vec(vec![1, 100]), ClBuffer::<u64>::zeroed(1));
    let (kernel, args) = append(&program, &log, 2);
    app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
    app.queue().enqueue(reduce(&log, Combine::Sum, &sum).unwrap()).unwrap();
    app.step();
    app.settle().unwrap();
    assert_eq!(app.read(&sum), [112]);
}
