//! Many small launches of a kernel, which the queue makes as few.

use bevy_opencl_runtime::*;

use crate::rig::*;

/// Enough for a bundle to take over.
const BATCHES: usize = 32;

fn launch(kernel: &Kernel, range: NdRange, args: Args) -> Command {
    Command::launch(kernel.clone(), range, args)
}

#[test]
fn a_bundled_launch_sees_its_own_arguments_and_work_size() {
    let rig = Rig::new();
    let kernel = rig.kernel(
        "typedef struct { float scale; uint shift; } Own;
        static uint sum(size_t a, size_t b, size_t c) { return (uint)(a + 100 * b + 10000 * c); }
        kernel void look(global uint* restrict seen, Own own, uchar small, float3 wide) {
            seen += 8 * (get_global_id(0) - get_global_offset(0) +
                         get_global_size(0) * (get_global_id(1) - get_global_offset(1)));
            seen[0] = sum(get_global_id(0), get_global_id(1), get_global_id(2));
            seen[1] = sum(get_global_size(0), get_global_size(1), get_global_size(2));
            seen[2] = sum(get_work_dim(), get_group_id(2), get_num_groups(2));
            seen[3] = sum(get_local_id(2), get_local_size(2), get_global_offset(2));
            seen[4] = (uint)(own.scale * wide.z) + own.shift + small;
            seen[5] += 1;
            seen[6] = get_local_size(0);
            #ifdef BEVY_OPENCL_AXES
            seen[7] += 1;
            #endif
        }",
    );
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Own(f32, u32);
    let flat = NdRange { dimension: 2, global: [6, 5, 9], local: None, offset: [2, 3, 9] };
    for range in [NdRange::linear(37), NdRange::groups(3, 4), flat] {
        let [width, height] = [0, 1].map(|axis| range.global[axis] as u32);
        let [left, top] = [0, 1].map(|axis| range.offset[axis] as u32);
        let len = (8 * width * height) as usize;
        let buffers = Vec::from_iter((0..21).map(|_| Buffer::<u32>::zeroed(len)));
        for _ in 0..BATCHES {
            let report = rig.queue.run(buffers.iter().zip(0..).map(|(seen, nth): (_, u32)| {
                let args = Args::new().with("small", nth as u8).with("seen", seen);
                let args = args.with("own", Own(2.0, 1000 * nth));
                launch(&kernel, range, args.with("wide", [0.0, 0.0, nth as f32]))
            }));
            let timings = report.unwrap().timings;
            let own = timings.iter().filter(|it| it.activity == Activity::Kernel("look".into()));
            assert_eq!(own.map(|timing| timing.count).sum::<u32>(), 21);
        }
        for (buffer, nth) in buffers.iter().zip(0..) {
            for (seen, item) in rig.read(buffer).chunks(8).zip(0..) {
                let id = left + item % width + 100 * (top + item / width);
                let (size, axes) = (width + 100 * height + 10_000, range.dimension as u32);
                assert_eq!(seen[..6], [id, size, axes + 10_000, 100, 1003 * nth, BATCHES as u32]);
                assert!(range.local.is_none() || seen[6] == 4);
                // The bundle of one axis is built already when its second range comes.
                assert_eq!(seen[7], if range.local.is_some() { BATCHES as u32 } else { 2 });
            }
        }
    }
}

#[test]
fn any_mix_of_launches_and_transfers_keeps_its_order() {
    let rig = Rig::new();
    let source = "kernel void mix_in(global uint* to, global const uint* from, uint by) {
            to[get_global_id(0)] = to[get_global_id(0)] * by + from[get_global_id(0)];
        }
        kernel void twist(global uint* to, uint by) { to[get_global_id(0)] ^= by; }";
    let program = Program::build(&rig.context, source).unwrap();
    let [mix_in, twist] = ["mix_in", "twist"].map(|name| program.kernel(name).unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    let mut model = Vec::from_iter(0..60_u32);
    let buffers = Vec::from_iter(model.iter().map(|first| Buffer::from_vec(vec![*first; 3])));
    for _ in 0..2 * BATCHES {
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
    }
    for (buffer, expected) in buffers.iter().zip(model) {
        assert_eq!(rig.read(buffer), [expected; 3]);
    }
}

#[test]
fn a_wrong_launch_among_many_fails_alone() {
    let rig = Rig::new();
    let kernel = rig.kernel("kernel void add(global uint* to, uint by) { *to += by; }");
    let len = |nth| if nth == 9 { usize::MAX / 8 } else { 1 };
    let buffers = Vec::from_iter((0..50).map(|nth| Buffer::<u32>::zeroed(len(nth))));
    for _ in 0..BATCHES {
        let report = rig.run(Vec::from_iter(buffers.iter().zip(0..).map(|(to, nth)| {
            let by = if nth == 40 { Arg::from(1.0_f32) } else { Arg::from(1_u32) };
            launch(&kernel, ONE, Args::new().with("to", to).with("by", by)).tagged(nth)
        })));
        assert_eq!(Vec::from_iter(report.failures.iter().map(|it| it.tag)), [Some(9), Some(40)]);
    }
    for (buffer, nth) in buffers.iter().zip(0..).filter(|(_, nth)| *nth != 9) {
        assert_eq!(rig.read(buffer), [if nth == 40 { 0 } else { BATCHES as u32 }]);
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
        (0..BATCHES).for_each(|_| _ = rig.queue.run(buffers.iter().map(each)).unwrap());
        buffers.iter().for_each(|buffer| assert_eq!(rig.read(buffer), [BATCHES as u32; 2]));
    }
}
