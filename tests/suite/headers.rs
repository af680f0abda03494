//! The built-in OpenCL C headers.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use bytemuck::Pod;

use crate::support::*;

/// Runs `statement` for each element `v[i]`.
fn map<T: Pod + Send + Sync>(element: &str, statement: &str, values: Vec<T>) -> Vec<T> {
    let mut app = compute_app();
    let program = app.program(&format!(
        "#include <bevy_opencl/noise.clh>
         kernel void map(global {element}* v) {{ size_t i = get_global_id(0); {statement}; }}"
    ));
    let (size, buffer) = (WorkSize::d1(values.len()), ClBuffer::from_vec(values));
    app.queue()
        .launch(&ClKernel::new(program, "map"), &size, &KernelArgs::new().with(0, &buffer))
        .unwrap();
    let values = app.read(&buffer);
    assert_eq!(app.take_errors(), []);
    values
}

#[test]
fn philox_matches_the_vectors_published_with_random123() {
    let pi = [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0, 0];
    let outputs =
        map("uint8", "v[i].lo = philox(v[i].lo, v[i].s45)", vec![[0; 8], [u32::MAX; 8], pi]);
    assert_eq!(outputs[0][..4], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
    assert_eq!(outputs[1][..4], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
    assert_eq!(outputs[2][..4], [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]);
}

#[test]
fn curl_noise_is_smooth_free_of_divergence_and_about_one_long() {
    const STEP: f32 = 1.0 / 512.0;
    let scattered = (0..4000)
        .map(|i| (vec3(0.819_172_5, 0.671_043_6, 0.549_700_5) * i as f32).fract() * 24.0 - 12.0);
    let lattice = (0..64).map(|i| ivec3(i & 3, i >> 2 & 3, i >> 4).as_vec3() * 0.5);
    let stencil = |point: Vec3| {
        Vec3::AXES.into_iter().flat_map(move |axis| [point + axis * STEP, point - axis * STEP])
    };
    let points = scattered.chain(lattice).flat_map(stencil).map(Vec3A::from).collect();
    let field = map("float3", "v[i] = curl_noise(v[i])", points);

    for around in field.chunks(6) {
        let slopes = [0, 1, 2].map(|axis| (around[2 * axis] - around[2 * axis + 1]) / (2.0 * STEP));
        assert!(slopes.iter().all(|slope| slope.length() < 60.0), "a jump: {slopes:?}");
        assert!((slopes[0].x + slopes[1].y + slopes[2].z).abs() < 0.05, "divergence: {slopes:?}");
    }
    let rms = (field.iter().map(|vector| vector.length_squared()).sum::<f32>()
        / field.len() as f32)
        .sqrt();
    assert!((0.9..1.1).contains(&rms), "{rms}");
}
