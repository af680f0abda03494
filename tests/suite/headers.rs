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
         #include <bevy_opencl/quaternion.clh>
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

/// Each of the manual's code blocks in `language`, with the name of its page.
pub fn manual_snippets(language: &str) -> Vec<(String, String)> {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path());
    let mut snippets = Vec::new();
    for page in pages.filter(|path| path.extension() == Some("md".as_ref())) {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
        let wanted = blocks.filter(|(label, _)| label.trim() == language);
        snippets.extend(wanted.map(|(_, code)| (page.display().to_string(), code.to_owned())));
    }
    snippets
}

#[test]
fn the_manuals_kernels_build() {
    let mut app = compute_app();
    let mut snippets = manual_snippets("c");
    snippets.retain(|(_, code)| code.contains("kernel void"));
    assert!(snippets.len() >= 3);
    for (page, code) in snippets {
        let program = app.program(&code);
        assert_eq!(app.take_errors(), [], "{page}");
        assert!(app.queue().program(&program).is_some(), "{page}");
    }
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

const SAMPLES: usize = 40_000;

/// `expression` for many random `uint4 words`.
fn draw(expression: &str) -> Vec<Vec4> {
    let statement =
        format!("uint4 words = philox((uint4)(i, 0, 0, 0), (uint2)(1, 2)); v[i] = {expression}");
    map("float4", &statement, vec![Vec4::ZERO; SAMPLES])
}

/// The Kolmogorov-Smirnov test, at a level of 0.001.
#[track_caller]
fn assert_distributed(samples: impl Iterator<Item = f32>, cumulative: impl Fn(f32) -> f32) {
    let mut shares: Vec<_> = samples.map(cumulative).collect();
    shares.sort_by(f32::total_cmp);
    let limit = 1.95 / (SAMPLES as f32).sqrt();
    for (rank, share) in shares.into_iter().enumerate() {
        assert!((share - rank as f32 / SAMPLES as f32).abs() < limit, "{share} at rank {rank}");
    }
}

#[test]
fn random_numbers_have_their_distributions() {
    let numbers = draw(
        "(float4)(random_between(words.x, -2, 6), random_below(words.y, 1000), random_normals(words.zw))",
    );
    assert_distributed(numbers.iter().map(|sample| sample.x), |x| (x + 2.0) / 8.0);
    assert_distributed(numbers.iter().map(|sample| sample.y), |y| (y + 0.5) / 1000.0);
    assert!(numbers.iter().all(|sample| sample.y < 1000.0));
    // Within 0.0002 of the normal distribution (Page, 1977).
    let normal = |x: f32| 0.5 + 0.5 * (0.797_884_6 * (x + 0.044_715 * x.powi(3))).tanh();
    assert_distributed(numbers.iter().map(|sample| sample.z), normal);
    assert_distributed(numbers.iter().map(|sample| (sample.z + sample.w) / 2_f32.sqrt()), normal);

    let points = draw("(float4)(random_direction(words.xy), length(random_in_ball(words.xyz)))");
    assert!(points.iter().all(|point| point.xyz().is_normalized()));
    assert_distributed(points.iter().map(|point| point.w), |radius| radius.powi(3));
    for axis in [Vec3::X, Vec3::Y, Vec3::ONE.normalize()] {
        assert_distributed(points.iter().map(|point| point.xyz().dot(axis)), |x| (x + 1.0) / 2.0);
    }
}

#[test]
fn simplex_noise_uses_its_range_and_has_the_gradient_that_it_gives() {
    let at =
        "float3 p = convert_float3(words.xyz >> 8) * 0x1p-19f - 16, d = (float3)(1, -2, 2) / 1536";
    let samples = draw(&format!(
        "0; {at}; v[i] = (float4)(simplex_noise(p), fractal_noise(p, 5),
             dot(simplex_noise_and_gradient(p).xyz, d) * 512, (simplex_noise(p + d) - simplex_noise(p - d)) * 256)"
    ));
    let most = samples.iter().fold(Vec4::ZERO, |most, sample| most.max(sample.abs()));
    assert!((0.7..=1.0).contains(&most.x) && (0.4..=1.0).contains(&most.y), "{most}");
    assert!(samples.iter().sum::<Vec4>().x.abs() / (SAMPLES as f32) < 0.01);
    samples.iter().for_each(|sample| assert!((sample.z - sample.w).abs() < 0.02, "{sample}"));
}

#[test]
fn matrices_and_quaternions_agree_with_bevys() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut vector = || Vec4::from_array([(); 4].map(|()| rng.f32() * 2.0 - 1.0));
    let mut matrix =
        || Mat4::from_cols(vector(), vector(), vector(), vector()) + Mat4::IDENTITY * 3.0;
    let (a, b, v) = (matrix(), matrix(), vec3(0.3, -0.7, 0.2));
    let (c, d) = (Mat3::from_mat4(a), Mat3::from_mat4(b));
    // Each of the four components is the largest in one of them.
    let [p, q, r, s] = [0, 1, 2, 3].map(|axis| Quat::from_vec4(a.col(axis).normalize()));
    let m4 = |matrix: Mat4| ("mat4", matrix.to_cols_array().to_vec());
    let m3 = |matrix: Mat3| ("mat3", Mat4::from_mat3(matrix).to_cols_array()[..12].to_vec());
    let v4 = |vector: Vec4| ("float4", vector.to_array().to_vec());
    let v3 = |vector: Vec3| ("float3", vector.to_array().to_vec());
    let cases = [
        ("mat3_identity()", m3(Mat3::IDENTITY)),
        ("mat3_from_diagonal(v)", m3(Mat3::from_diagonal(v))),
        ("mat3_add(c, mat3_scale(d, 2))", m3(c + d * 2.0)),
        ("mat3_mul(c, mat3_transpose(d))", m3(c * d.transpose())),
        ("mat3_inverse(c)", m3(c.inverse())),
        ("mat3_apply(c, v) * mat3_determinant(d)", v3(c * v * d.determinant())),
        ("mat4_identity()", m4(Mat4::IDENTITY)),
        ("mat4_from_affine(c, v)", m4(Mat4::from_mat3_translation(c, v))),
        ("mat4_add(a, mat4_scale(b, 2))", m4(a + b * 2.0)),
        ("mat4_mul(a, mat4_transpose(b))", m4(a * b.transpose())),
        ("mat4_inverse(a)", m4(a.inverse())),
        ("mat4_apply(a, p) * mat4_determinant(b)", v4(a * Vec4::from(p) * b.determinant())),
        ("mat4_transform_point(a, v)", v3((a * v.extend(1.0)).xyz())),
        ("mat4_transform_vector(a, v)", v3((a * v.extend(0.0)).xyz())),
        ("mat4_project_point(a, v)", v3(a.project_point3(v))),
        ("quat_from_scaled_axis(v)", v4(Quat::from_scaled_axis(v).into())),
        ("quat_from_scaled_axis(0 * v)", v4(Vec4::W)),
        ("quat_mul(p, quat_inverse(q))", v4((p * q.inverse()).into())),
        ("quat_rotate(p, v)", v3(p * v)),
        ("quat_slerp(p, q, 0.3f)", v4(p.slerp(q, 0.3).into())),
        ("quat_slerp(p, -q, 0.3f)", v4(p.slerp(q, 0.3).into())),
        ("quat_slerp(p, p, 0.3f)", v4(p.into())),
        ("mat3_from_quat(p)", m3(Mat3::from_quat(p))),
        ("quat_from_mat3(mat3_from_quat(p))", v4(p.into())),
        ("quat_from_mat3(mat3_from_quat(q))", v4(q.into())),
        ("quat_from_mat3(mat3_from_quat(r))", v4(r.into())),
        ("quat_from_mat3(mat3_from_quat(s))", v4(s.into())),
    ];
    let statements = cases.iter().enumerate().map(|(index, (expression, (kind, _)))| {
        format!("*(global {kind}*)(out + {index}) = {expression};\n")
    });
    let mut app = compute_app();
    let program = app.program(&format!(
        "#include <bevy_opencl/quaternion.clh>
         kernel void each(global mat4* out, mat4 a, mat4 b, mat3 c, mat3 d, float3 v, quat p, quat q, quat r, quat s) {{ {} }}",
        String::from_iter(statements)
    ));
    let out = ClBuffer::<Mat4>::zeroed(cases.len());
    let args = KernelArgs::new().with("out", &out).with("a", a).with("b", b).with("v", v);
    let args = args
        .with("c", c)
        .with("d", Mat3A::from(d))
        .with("p", p)
        .with("q", q)
        .with("r", r)
        .with("s", s);
    app.queue().launch(&ClKernel::new(program, "each"), &WorkSize::default(), &args).unwrap();
    let results = app.read(&out);
    assert_eq!(app.take_errors(), []);
    for ((expression, (kind, expected)), got) in cases.iter().zip(results) {
        let pairs = expected.iter().zip(got.to_cols_array()).enumerate();
        for (_, (expected, got)) in pairs.filter(|(lane, _)| *kind != "mat3" || lane % 4 != 3) {
            assert!(
                (got - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{expression}: {got}, not {expected}"
            );
        }
    }
}
