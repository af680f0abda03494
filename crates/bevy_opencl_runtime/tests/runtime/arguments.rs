//! What a kernel takes, and how a mismatch is told.

use bevy_opencl_runtime::*;
use bytemuck::{Pod, Zeroable};
use glam::{Vec3, Vec3A};

use crate::rig::*;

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
fn local_memory_is_sized_by_group_or_by_item_within_the_devices_limit() {
    let rig = Rig::new();
    let reverse = rig.kernel(
        "kernel void reverse(global int* v, local int* tile) {
             int i = get_local_id(0); tile[i] = v[i]; barrier(CLK_LOCAL_MEM_FENCE); v[i] = tile[3 - i]; }",
    );
    let (values, range) = (Buffer::from_vec(vec![1, 2, 3, 4]), NdRange::groups(1, 4));
    let args = |memory: LocalMemory| Args::new().with("v", &values).with("tile", memory);
    rig.launch(&reverse, range, args(LocalMemory::PerGroup(16))).unwrap();
    assert_eq!(rig.read(&values), [4, 3, 2, 1]);
    rig.launch(&reverse, range, args(LocalMemory::PerItem(4))).unwrap();
    assert_eq!(rig.read(&values), [1, 2, 3, 4]);

    let refused = rig.launch(&reverse, range, args(LocalMemory::PerItem(1 << 28)));
    assert_mentions(refused, &["107374", "local memory", "the device has"]);
    let refused = rig.launch(&reverse, NdRange::linear(4), args(LocalMemory::PerItem(4)));
    assert_mentions(refused, &["reverse", "a local size"]);
}

#[test]
fn a_slice_is_a_sub_buffer_that_starts_where_the_device_allows() {
    let rig = Rig::new();
    let count = rig.kernel(
        "kernel void count(global uint* v) { v[get_global_id(0)] = 1 + get_global_id(0); }",
    );
    let first = rig.context.device().slice_alignment() / 4;
    let values = Buffer::<u32>::zeroed(first + 3);
    let args = |start| Args::new().with("v", values.slice(start..).unwrap());
    rig.launch(&count, NdRange::linear(2), args(first)).unwrap();
    assert_eq!(rig.read(values.slice(first - 1..).unwrap()), [0, 1, 2, 0]);
    assert_mentions(rig.launch(&count, ONE, args(1)), &["`v`", &(4 * first).to_string(), "byte 4"]);
}
