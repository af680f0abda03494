//! Many small launches of a kernel, which the queue makes as few.

use std::time::{Duration, Instant};

use bevy_opencl_runtime::*;

use crate::rig::*;

/// It sets a kernel's `flag` if a bundle runs it.
const MARK: &str =
    "#ifdef BEVY_OPENCL_AXES\n#define MARK(flag) flag = 1\n#else\n#define MARK(flag)\n#endif\n";

/// Runs batches until one says that bundles have taken over, and some more. Returns how many.
fn until_bundled(mut batch: impl FnMut() -> bool) -> u32 {
    let (start, mut count) = (Instant::now(), 1);
    while !batch() {
        assert!(start.elapsed() < Duration::from_secs(120), "no bundle took over");
        std::thread::sleep(Duration::from_millis(10));
        count += 1;
    }
    (0..20).for_each(|_| _ = batch());
    count + 20
}

fn launch(kernel: &Kernel, range: NdRange, args: Args) -> Command {
    Command::launch(kernel.clone(), range, args)
}

#[test]
fn a_bundled_launch_sees_its_own_arguments_and_work_size() {
    let rig = Rig::new();
    let kernel = rig.kernel(&(MARK.to_owned() +
        "static uint sum(size_t a, size_t b, size_t c) { return (uint)(a + 100 * b + 10000 * c); }
        kernel void look(global uint* restrict seen, uint shift, uchar small, float3 wide) {
            seen += 8 * (get_global_id(0) - get_global_offset(0) +
                         get_global_size(0) * (get_global_id(1) - get_global_offset(1)));
            seen[0] = sum(get_global_id(0), get_global_id(1), get_global_id(2));
            seen[1] = sum(get_global_size(0), get_global_size(1), get_global_size(2));
            seen[2] = sum(get_work_dim(), get_group_id(2), get_num_groups(2));
            seen[3] = sum(get_local_id(2), get_local_size(2), get_global_offset(2));
            seen[4] = (uint)(2 * wide.z) + shift + small;
            seen[5] += 1;
            seen[6] = get_local_size(0);
            MARK(seen[7]);
        }"));
    let flat = NdRange { dimension: 2, global: [6, 5, 9], local: None, offset: [2, 3, 9] };
    for range in [NdRange::linear(37), NdRange::groups(3, 4), flat] {
        let [width, height] = [0, 1].map(|axis| range.global[axis] as u32);
        let [left, top] = [0, 1].map(|axis| range.offset[axis] as u32);
        let len = (8 * width * height) as usize;
        let buffers = Vec::from_iter((0..21).map(|_| Buffer::<u32>::zeroed(len)));
        let batches = until_bundled(|| {
            let report = rig.queue.run(buffers.iter().zip(0..).map(|(seen, nth): (_, u32)| {
                let args = Args::new().with("small", nth as u8).with("seen", seen);
                let args = args.with("shift", 1000 * nth);
                launch(&kernel, range, args.with("wide", [0.0, 0.0, nth as f32]))
            }));
            let timings = report.unwrap().timings;
            let own = timings.iter().filter(|it| it.activity == Activity::Kernel("look".into()));
            assert_eq!(own.map(|timing| timing.count).sum::<u32>(), 21);
            rig.read(&buffers[0])[7] == 1
        });
        for (buffer, nth) in buffers.iter().zip(0..) {
            for (seen, item) in rig.read(buffer).chunks(8).zip(0..) {
                let id = left + item % width + 100 * (top + item / width);
                let (size, axes) = (width + 100 * height + 10_000, range.dimension as u32);
                assert_eq!(seen[..6], [id, size, axes + 10_000, 100, 1003 * nth, batches]);
                assert!(range.local.is_none() || seen[6] == 4);
                assert_eq!(seen[7], 1);
            }
        }
    }
}

#[test]
fn any_mix_of_launches_and_transfers_keeps_its_order() {
    let rig = Rig::new();
    let source = "kernel void mix_in(global uint* to, global const uint* from, uint by) {
            to[get_global_id(0)] = to[get_global_id(0)] * by + from[get_global_id(0)];
            MARK(to[3]);
        }
        kernel void twist(global uint* to, uint by) { to[get_global_id(0)] ^= by; MARK(to[4]); }";
    let program = Program::build(&rig.context, &(MARK.to_owned() + source)).unwrap();
    let [mix_in, twist] = ["mix_in", "twist"].map(|name| program.kernel(name).unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    let mut model = Vec::from_iter(0..60_u32);
    let buffers = Vec::from_iter(
        model.iter().map(|first| Buffer::from_vec(vec![*first, *first, *first, 0, 0])),
    );
    until_bundled(|| {
        let mut command = || {
            let (to, by) = (random.usize(..60), random.u32(..) | 1);
            let from = (to + random.usize(1..60)) % 60;
            let args = Args::new().with("to", &buffers[to]).with("by", by);
            match random.u8(..20) {
                0 => {
                    model[to] = model[from];
                    Command::copy(&buffers[from], &buffers[to], 0).unwrap()
                }
                1 => {
                    model.swap(to, from);
                    Command::swap(&buffers[to], &buffers[from]).unwrap()
                }
                2..10 => {
                    model[to] ^= by;
                    launch(&twist, NdRange::linear(3), args)
                }
                _ => {
                    model[to] = model[to].wrapping_mul(by).wrapping_add(model[from]);
                    launch(&mix_in, NdRange::linear(3), args.with("from", &buffers[from]))
                }
            }
        };
        rig.queue.run(Vec::from_iter((0..100).map(|_| command()))).unwrap();
        buffers.iter().any(|buffer| rig.read(buffer)[3..] == [1, 1])
    });
    for (buffer, expected) in buffers.iter().zip(model) {
        assert_eq!(rig.read(buffer)[..3], [expected; 3]);
    }
}

#[test]
fn a_wrong_launch_among_many_fails_alone() {
    let rig = Rig::new();
    let kernel = rig.kernel(
        &(MARK.to_owned()
            + "kernel void add(global uint* to, uint by) { *to += by; MARK(to[1]); }"),
    );
    let len = |nth| if nth == 9 { usize::MAX / 8 } else { 2 };
    let buffers = Vec::from_iter((0..80).map(|nth| Buffer::<u32>::zeroed(len(nth))));
    let batches = until_bundled(|| {
        let report = rig.run(Vec::from_iter(buffers.iter().zip(0..).map(|(to, nth)| {
            let by = if nth == 40 { Arg::from(1.0_f32) } else { Arg::from(1_u32) };
            launch(&kernel, ONE, Args::new().with("to", to).with("by", by)).tagged(nth)
        })));
        assert_eq!(Vec::from_iter(report.failures.iter().map(|it| it.tag)), [Some(9), Some(40)]);
        rig.read(&buffers[79])[1] == 1
    });
    for (buffer, nth) in buffers.iter().zip(0..).filter(|(_, nth)| *nth != 9) {
        assert_eq!(rig.read(buffer)[0], if nth == 40 { 0 } else { batches });
    }
}

#[test]
fn kernels_that_cannot_be_bundled_still_run() {
    let rig = Rig::new();
    let sources = [
        "kernel void k(global uint* to) { local uint all[2]; all[get_local_id(0)] = 1;
            barrier(CLK_LOCAL_MEM_FENCE); to[get_global_id(0)] += all[1 - get_local_id(0)]; }",
        "#define bevy_opencl_layer ?\nkernel void k(global uint* to) { to[get_global_id(0)]++; }",
    ];
    for kernel in sources.map(|source| rig.kernel(source)) {
        let buffers = Vec::from_iter((0..9).map(|_| Buffer::<u32>::zeroed(2)));
        let each = |to| launch(&kernel, NdRange::groups(1, 2), Args::new().with("to", to));
        for _ in 0..50 {
            rig.queue.run(buffers.iter().map(each)).unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        buffers.iter().for_each(|buffer| assert_eq!(rig.read(buffer), [50; 2]));
    }
}

#[test]
fn launches_that_take_a_struct_stay_apart_from_those_that_are_bundled() {
    let rig = Rig::new();
    let source = "typedef struct { uint by; } Own;
        kernel void boxed(global uint* to, Own own) { *to += own.by; MARK(to[1]); }
        kernel void plain(global uint* to, uint own) { *to += own; MARK(to[2]); }";
    let program = Program::build(&rig.context, &(MARK.to_owned() + source)).unwrap();
    let kernels = ["boxed", "plain"].map(|name| program.kernel(name).unwrap());
    let buffers = Vec::from_iter((0..9).map(|_| Buffer::<u32>::zeroed(3)));
    let batches = until_bundled(|| {
        for kernel in &kernels {
            let each = |to| launch(kernel, ONE, Args::new().with("to", to).with("own", 1_u32));
            rig.queue.run(buffers.iter().map(each)).unwrap();
        }
        rig.read(&buffers[8])[2] == 1
    });
    assert_eq!(rig.read(&buffers[8]), [2 * batches, 0, 1]);
}
