//! Which work items run, and how they are timed.

use std::sync::mpsc;

use bevy_opencl_runtime::*;

use crate::rig::*;

#[test]
fn exactly_the_asked_work_items_run() {
    let rig = Rig::new();
    let mark = rig.kernel(
        "kernel void mark(global uint* hits) {
             atomic_inc(hits + get_global_id(0) + 16 * get_global_id(1) + 256 * get_global_id(2)); }",
    );
    for (dimension, global, offset) in [
        (1, [0, 1, 1], [0; 3]),
        (1, [1, 1, 1], [0; 3]),
        (1, [13, 1, 1], [2, 0, 0]),
        (2, [3, 0, 1], [0; 3]),
        (3, [7, 5, 3], [1, 2, 3]),
    ] {
        let hits = Buffer::<u32>::zeroed(4096);
        let range = NdRange { dimension, global, local: None, offset };
        rig.launch(&mark, range, Args::new().with(0, &hits)).unwrap();
        let inside = |i: usize| {
            (0..3).all(|axis| {
                (offset[axis]..offset[axis] + global[axis]).contains(&(i >> (4 * axis) & 15))
            })
        };
        assert_eq!(
            rig.read(&hits),
            (0..4096).map(|i| u32::from(inside(i))).collect::<Vec<_>>(),
            "{range:?}"
        );
    }
}

#[test]
fn a_bad_local_size_is_an_error_with_the_numbers() {
    let rig = Rig::new();
    let idle = rig.kernel("kernel void idle() {}");
    let launch = |global, local| {
        rig.launch(
            &idle,
            NdRange { local: Some([local, 1, 1]), ..NdRange::linear(global) },
            Args::new(),
        )
    };
    assert_mentions(launch(100, 64), &["idle", "[64]", "[100]"]);
    assert_mentions(launch(100, 0), &["[0]", "[100]"]);
    assert_mentions(launch(1 << 20, 1 << 20), &["1048576", &idle.max_group_size().to_string()]);

    let fixed = rig.kernel(
        "kernel __attribute__((reqd_work_group_size(4, 1, 1))) void fixed(global uint* size) {
             if (get_global_id(0) == 0) *size = get_local_size(0); }",
    );
    let size = Buffer::<u32>::zeroed(1);
    rig.launch(&fixed, NdRange::linear(16), Args::new().with(0, &size)).unwrap();
    assert_eq!(rig.read(&size), [4]);
}

#[test]
fn a_result_can_be_withheld_when_the_launch_that_makes_it_fails() {
    let rig = Rig::new();
    let store = rig.kernel("kernel void store(global int* out, int value) { *out = value; }");
    let (spoiled, sound) = (Buffer::<i32>::zeroed(1), Buffer::<i32>::zeroed(1));
    let (sender, delivered) = mpsc::channel();
    let read = |buffer| {
        let sender = sender.clone();
        Command::read(buffer, move |_, data| sender.send(data.source()).unwrap())
            .unless_earlier_work_failed()
    };
    let report = rig.run(vec![
        Command::launch(store, ONE, Args::new().with(0, &spoiled)),
        read(&spoiled),
        read(&sound),
    ]);
    assert_eq!(report.failures.len(), 1);
    assert_eq!(Vec::from_iter(delivered.try_iter()), [sound.untyped().id()]);
}

#[test]
fn consecutive_launches_share_a_timing_within_the_batchs_lifetime() {
    let rig = Rig::new();
    let program = Program::build(&rig.context, "kernel void a() {} kernel void b() {}").unwrap();
    let launch = |name| Command::launch(program.kernel(name).unwrap(), ONE, Args::new());
    let report = rig.run(["a", "a", "a", "b", "a"].map(launch).into());
    let runs: Vec<_> =
        report.timings.iter().map(|timing| (timing.activity.to_string(), timing.count)).collect();
    assert_eq!(runs, [("a".into(), 3), ("b".into(), 1), ("a".into(), 1)]);
    let starts: Vec<_> = report.timings.iter().map(|timing| timing.span.unwrap().0).collect();
    assert!(starts.is_sorted() && report.submitted <= starts[0] && starts[2] <= report.finished);
}

#[test]
fn a_work_size_above_two_to_the_31_runs_to_its_last_item() {
    const COUNT: usize = (1 << 31) + 4096;
    let rig = Rig::new();
    let sample = rig.kernel(
        "kernel void sample(global uint* hits) {
             if (get_global_id(0) % 1024 == 1023) hits[get_global_id(0) / 1024] += 1; }",
    );
    let hits = Buffer::<u32>::zeroed(COUNT / 1024 + 8);
    rig.launch(&sample, NdRange::linear(COUNT), Args::new().with(0, &hits)).unwrap();
    let hits = rig.read(&hits);
    assert_eq!(hits.iter().position(|hits| *hits != 1), Some(COUNT / 1024));
    assert_eq!(hits[COUNT / 1024..], [0; 8]);
}

#[test]
fn many_changes_of_kernel_are_sampled_by_default_and_always_counted() {
    let context = Rig::new().context;
    let program = Program::build(&context, "kernel void a() {} kernel void b() {}").unwrap();
    for (profiling, detailed) in [(Profiling::On, 2), (Profiling::Exact, 20)] {
        let queue = Queue::new(&context, profiling).unwrap();
        let launch = |kernel: &Kernel| Command::launch(kernel.clone(), ONE, Args::new());
        let run = |_| queue.run(program.kernels().iter().cycle().take(40).map(launch)).unwrap();
        let reports: Vec<_> = (0..20).map(run).collect();
        assert_eq!(
            reports.iter().filter(|report| !report.timings[0].is_estimate).count(),
            detailed
        );
        for BatchReport { timings, .. } in &reports {
            let of_a = timings.iter().filter(|timing| timing.activity.to_string() == "a");
            assert_eq!(of_a.map(|timing| timing.count).sum::<u32>(), 20);
            assert!(timings.iter().all(|timing| timing.span.is_some()));
        }
    }
}
