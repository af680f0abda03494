//! The runtime against a real driver.

use std::sync::mpsc;

use bevy_opencl_runtime::*;
use bytemuck::{Pod, Zeroable};
use glam::{Vec3, Vec3A, Vec4};

struct Rig {
    context: Context,
    queue: Queue,
}

impl Rig {
    fn new() -> Self {
        let context = Context::new(DeviceChoice::Best.resolve(None).unwrap()).unwrap();
        Self { queue: Queue::new(&context, Profiling::On).unwrap(), context }
    }

    fn kernel(&self, source: &str) -> Kernel {
        Program::build(&self.context, source).unwrap().kernels()[0].clone()
    }

    fn run(&self, commands: Vec<Command>) -> BatchReport {
        self.queue.submit(0, commands);
        self.queue.reports().recv().unwrap()
    }

    fn launch(&self, kernel: &Kernel, range: NdRange, args: Args) -> Result<(), String> {
        let report = self.run(vec![Command::launch(kernel.clone(), range, args)]);
        report.failures.first().map_or(Ok(()), |failure| Err(failure.error.to_string()))
    }

    fn download<T: Pod>(&self, source: impl Into<BufferSlice<T>>) -> HostData {
        let (sender, receiver) = mpsc::channel();
        let report =
            self.run(vec![Command::read(source, move |_, data| sender.send(data).unwrap())]);
        assert_eq!(report.failures, []);
        receiver.recv().unwrap()
    }

    fn read<T: Pod>(&self, source: impl Into<BufferSlice<T>>) -> Vec<T> {
        self.download(source).slice().unwrap().to_vec()
    }
}

#[track_caller]
fn assert_mentions(result: Result<(), String>, words: &[&str]) {
    let message = result.unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not all in: {message}");
}

const ONE: NdRange = NdRange { dimension: 1, global: [1; 3], local: None, offset: [0; 3] };

#[test]
fn transfers_move_exactly_their_ranges() {
    let rig = Rig::new();
    let (a, b) = (Buffer::from_vec(vec![1_u16, 2, 3, 4, 5]), Buffer::<u16>::zeroed(7));
    let report = rig.run(vec![
        Command::write(&a, 3, vec![40, 50]).unwrap(),
        Command::copy(a.slice(1..).unwrap(), &b, 2).unwrap(),
        Command::clear(b.slice(3..=3).unwrap()),
    ]);
    assert_eq!(report.bytes(&Activity::Upload), 10 + 4);
    assert_eq!(report.bytes(&Activity::Copy), 8);
    assert_eq!(rig.read(&b), [0, 0, 2, 0, 40, 50, 0]);
    assert_eq!(rig.read(a.slice(2..4).unwrap()), [3, 40]);
    assert_eq!(rig.read(&Buffer::<u64>::zeroed(0)), []);
    assert_eq!(
        Command::write(&a, 4, vec![0, 0]).err(),
        Some(Error::OutOfRange { start: 4, end: 6, len: 5 })
    );
}

#[test]
fn downloads_are_viewed_only_as_compatible_types() {
    let data = Rig::new().download(&Buffer::from_vec(vec![Vec4::new(1., 2., 3., 4.)]));
    assert_eq!(data.slice::<f32>().unwrap(), [1., 2., 3., 4.]);
    assert_mentions(
        data.slice::<u32>().map(drop).map_err(|error| error.to_string()),
        &["Vec4", "u32"],
    );
}

#[test]
fn a_wrong_argument_is_named_with_both_types() {
    let rig = Rig::new();
    let scale =
        rig.kernel("kernel void scale(global float* values, float by) { values[0] *= by; }");
    let values = Buffer::from_vec(vec![3.0_f32]);
    let good = || Args::new().with("values", &values).with("by", 2.0_f32);
    let launch = |args| rig.launch(&scale, ONE, args);

    assert_mentions(launch(good().with("by", 2.0_f64)), &["scale", "`by`", "`float`", "`f64`"]);
    assert_mentions(launch(good().with("by", 2_i32)), &["`by`", "`float`", "`i32`"]);
    assert_mentions(launch(good().with("by", &values)), &["`by`", "`float`", "buffer of `f32`"]);
    assert_mentions(launch(good().with("values", 7_i64)), &["`values`", "float*", "`i64`"]);
    let integers = Buffer::<u32>::zeroed(1);
    assert_mentions(launch(good().with("values", &integers)), &["`values`", "float*", "`u32`"]);
    assert_mentions(launch(Args::new().with("values", &values)), &["`by`", "float", "not given"]);
    assert_mentions(launch(good().with("bye", 1.0_f32)), &["`bye`", "float by"]);
    assert_mentions(launch(good().with(2, 1.0_f32)), &["position 2"]);
    assert_mentions(launch(good().with(1, 1.0_f32)), &["`by`", "both"]);
    assert_eq!(rig.read(&values), [3.0]);

    launch(good()).unwrap();
    launch(Args::new().with(1, 5.0_f32).with(0, &values)).unwrap();
    assert_eq!(rig.read(&values), [30.0]);
}

#[test]
fn names_of_built_in_functions_work_as_the_source_has_them() {
    let rig = Rig::new();
    let measure =
        rig.kernel("kernel void measure(global int* length, int step) { *length = step; }");
    let length = Buffer::<i32>::zeroed(1);
    rig.launch(&measure, ONE, Args::new().with("length", &length).with("step", 4)).unwrap();
    assert_eq!(rig.read(&length), [4]);

    // Compilers differ on whether a kernel may have such a name.
    match Program::build(&rig.context, "kernel void step() {}") {
        Ok(program) => assert_eq!(program.kernel("step").unwrap().to_string(), "step()"),
        Err(error) => assert!(error.to_string().contains("step"), "{error}"),
    }
}

#[test]
fn a_kernel_without_parameters_does_not_hide_the_others_signatures() {
    let source = "kernel void a(void) {} kernel void b(constant int2* c, float d) {}";
    let program = Program::build(&Rig::new().context, source).unwrap();
    assert_eq!(format!("{:?}", program.kernels()), "[a(), b(constant int2* c, float d)]");
}

#[test]
fn three_lane_vectors_are_never_read_shifted() {
    let rig = Rig::new();
    let shift =
        rig.kernel("kernel void shift(global float3* p, float3 by) { p[get_global_id(0)] += by; }");
    let args = Args::new().with("by", Vec3::new(1., 2., 3.));
    let packed = Buffer::<Vec3>::zeroed(2);
    let refused = rig.launch(&shift, NdRange::linear(2), args.clone().with("p", &packed));
    assert_mentions(refused, &["16 bytes each", "12 bytes each"]);

    let padded = Buffer::from_vec(vec![Vec3A::ZERO, Vec3A::ONE]);
    rig.launch(&shift, NdRange::linear(2), args.with("p", &padded)).unwrap();
    assert_eq!(rig.read(&padded), [Vec3A::new(1., 2., 3.), Vec3A::new(2., 3., 4.)]);
}

#[test]
fn structs_must_have_the_size_that_the_compiler_gave_them() {
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[repr(C)]
    struct Body {
        mass: f32,
        id: u32,
        spare: u32,
    }
    let rig = Rig::new();
    let assign = rig.kernel(
        "typedef struct { float mass; uint id; uint spare; } Body; struct Hidden;
         kernel void assign(global Body* bodies, Body body, global struct Hidden* unused) { bodies[1] = body; }",
    );
    let (bodies, body) = (Buffer::<Body>::zeroed(2), Body { mass: 2.5, id: 7, spare: 9 });
    let good = Args::new().with("bodies", &bodies).with("body", body).with("unused", &bodies);
    rig.launch(&assign, ONE, good.clone()).unwrap();
    assert_eq!(rig.read(&bodies)[1], body);

    let wider = Buffer::<[u32; 5]>::zeroed(2);
    assert_mentions(
        rig.launch(&assign, ONE, good.clone().with("bodies", &wider)),
        &["12 bytes", "20 bytes"],
    );
    assert_mentions(rig.launch(&assign, ONE, good.with("body", 1_u64)), &["12 bytes", "8 bytes"]);
}

#[test]
fn a_typedef_is_checked_as_the_type_that_it_stands_for() {
    let rig = Rig::new();
    let scale = rig.kernel(
        "typedef float real; typedef float3 point;
         kernel void scale(global real* out, real by, point at) { *out = at.z * by; }",
    );
    let out = Buffer::<f32>::zeroed(1);
    let good = Args::new().with("out", &out).with("by", 2.0_f32).with("at", Vec3::Z * 4.0);
    assert_mentions(rig.launch(&scale, ONE, good.clone().with("by", 2)), &["`by`", "`i32`"]);
    assert_mentions(
        rig.launch(&scale, ONE, good.clone().with("out", &Buffer::<u32>::zeroed(1))),
        &["`out`", "`u32`"],
    );
    rig.launch(&scale, ONE, good).unwrap();
    assert_eq!(rig.read(&out), [8.0]);
}

#[test]
fn local_memory_is_sized_by_the_caller_within_the_devices_limit() {
    let rig = Rig::new();
    let reverse = rig.kernel(
        "kernel void reverse(global int* v, local int* tile) {
             int i = get_local_id(0); tile[i] = v[i]; barrier(CLK_LOCAL_MEM_FENCE); v[i] = tile[3 - i]; }",
    );
    let values = Buffer::from_vec(vec![1, 2, 3, 4]);
    let range = NdRange { local: Some([4, 1, 1]), ..NdRange::linear(4) };
    let args = |bytes| Args::new().with("v", &values).with("tile", LocalMemory(bytes));
    rig.launch(&reverse, range, args(16)).unwrap();
    assert_eq!(rig.read(&values), [4, 3, 2, 1]);
    assert_mentions(
        rig.launch(&reverse, range, args(1 << 30)),
        &["local memory", "the device has"],
    );
}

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
fn build_problems_are_errors() {
    let context = Rig::new().context;
    let build =
        |source| Program::build(&context, source).and_then(|program| program.kernel("wanted"));
    let message = |source| build(source).map(drop).map_err(|error| error.to_string());
    assert_mentions(message("\n\nkernel void wanted() { nonsense; }"), &[":3:", "nonsense"]);
    assert_mentions(message(""), &["`wanted`", "no kernels"]);
    assert_mentions(message("kernel void a() {} kernel void b() {}"), &["`wanted`", "`a`, `b`"]);
}

#[test]
fn memory_is_counted_returned_and_limited() {
    let rig = Rig::new();
    let buffer = rig.context.buffer::<f32>(1000).unwrap();
    rig.run(vec![Command::clear(&buffer)]);
    assert_eq!(rig.context.memory_in_use(), 4000);
    drop(buffer);
    assert_eq!(rig.context.memory_in_use(), 0);

    let (largest, total) = (rig.context.device().max_buffer_size(), rig.context.device().memory());
    let unused: Vec<_> =
        (0..=total / largest).map(|_| rig.context.buffer::<u8>(largest as usize)).collect();
    assert!(matches!(unused[..], [Ok(_), .., Err(Error::OutOfMemory { .. })]));
    drop(unused);

    assert!(matches!(rig.context.buffer::<Vec4>(usize::MAX), Err(Error::BufferTooLarge { .. })));
    let report = rig.run(vec![Command::clear(&Buffer::<Vec4>::zeroed(usize::MAX)).tagged(9)]);
    assert!(matches!(
        report.failures[..],
        [Failure { tag: Some(9), error: Error::BufferTooLarge { .. } }]
    ));
}

#[test]
fn a_buffer_stays_with_the_context_that_first_used_it() {
    let (first, second) = (Rig::new(), Rig::new());
    let buffer = Buffer::from_vec(vec![5_u8]);
    assert_eq!(first.read(&buffer), [5]);
    assert_eq!(second.run(vec![Command::clear(&buffer)]).failures[0].error, Error::ForeignContext);
}

#[test]
#[expect(unsafe_code, reason = "imports a buffer")]
fn a_failed_import_goes_to_the_notification_and_the_batch_runs_on() {
    let rig = Rig::new();
    // SAFETY: No memory is ever returned.
    let shared = unsafe { Buffer::<u32>::imported(4, |_| Err("out of handles".into())) };
    let plain = Buffer::<u32>::zeroed(1);
    let (sender, receiver) = mpsc::channel();
    let report = rig.run(vec![
        Command::clear(&shared),
        Command::notify(&shared, move |_, result| sender.send(result).unwrap()),
        Command::write(&plain, 0, vec![8]).unwrap(),
    ]);
    assert_eq!(receiver.recv().unwrap(), Err(Error::Sharing("out of handles".into())));
    assert_eq!(report.failures, []);
    assert_eq!(rig.read(&plain), [8]);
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
