//! Images of every kind, and samplers.

use bevy_opencl_runtime::{ImageShape::*, *};
use glam::Vec4;

use crate::rig::*;

const RGBA: ImageFormat = ImageFormat::RGBA32F;

fn numbered(shape: ImageShape) -> Image<Vec4> {
    let pixels = (0..shape.size().iter().product()).map(|index| Vec4::splat(index as f32));
    Image::from_vec(shape, RGBA, pixels.collect()).unwrap()
}

fn numbers(rig: &Rig, source: impl Into<Area<Vec4>>) -> Vec<u32> {
    rig.read(source).iter().map(|pixel| pixel.x as u32).collect()
}

#[test]
fn a_kernel_finds_each_kinds_pixels_where_the_host_put_them() {
    for rig in [Rig::new(), Rig::on_one_core()] {
        for (shape, place, expected) in [
            (D1(5), "3", 3),
            (D1Array(5, 3), "(int2)(3, 2)", 13),
            (D2(5, 3), "(int2)(3, 2)", 13),
            (D2Array(5, 3, 2), "(int4)(3, 2, 1, 0)", 28),
            (D3(5, 3, 2), "(int4)(3, 2, 1, 0)", 28),
        ] {
            assert!(rig.context.image_formats(shape.kind()).contains(&RGBA));
            let fetch = rig.kernel(&format!(
                "kernel void fetch(read_only {} image, sampler_t sampler, global float4* out) {{
                 *out = read_imagef(image, sampler, {place}); }}",
                shape.kind().type_name()
            ));
            let (image, out) = (numbered(shape), Buffer::<Vec4>::zeroed(1));
            rig.launch(
                &fetch,
                ONE,
                Args::new().with(0, &image).with(1, Sampler::default()).with(2, &out),
            )
            .unwrap();
            assert_eq!(numbers(&rig, &out), [expected], "{shape:?}");
            assert_eq!(
                numbers(&rig, &image),
                Vec::from_iter(0..image.untyped().len() as u32),
                "{shape:?}"
            );
        }
    }
}

#[test]
fn a_kernels_colours_are_stored_in_the_images_format() {
    for rig in [Rig::new(), Rig::on_one_core()] {
        let paint = rig.kernel(
            "kernel void paint(write_only image2d_t image) {
             write_imagef(image, (int2)(1, 0), (float4)(1.0f, 0.2f, 0.0f, 2.0f)); }",
        );
        let image = rig.context.image::<[u8; 4]>(D2(2, 1), ImageFormat::RGBA8).unwrap();
        rig.launch(&paint, ONE, Args::new().with("image", &image)).unwrap();
        assert_eq!(rig.read(&image), [[0; 4], [255, 51, 0, 255]]);
    }
}

#[test]
fn samplers_blend_and_wrap_as_they_are_told() {
    let rig = Rig::new();
    let sample = rig.kernel(
        "kernel void sample(read_only image2d_t image, sampler_t sampler, float x, global float* out) {
             *out = read_imagef(image, sampler, (float2)(x, 0.5f)).x; }",
    );
    let (image, out) = (numbered(D2(4, 1)), Buffer::<f32>::zeroed(1));
    let read = |x: f32, addressing, normalized, linear| {
        let sampler = Sampler { addressing, normalized, linear };
        let args = Args::new().with(0, &image).with(1, sampler).with(2, x).with(3, &out);
        rig.launch(&sample, ONE, args).map(|()| rig.read(&out)[0])
    };
    assert_eq!(read(1.75, Addressing::ClampToEdge, false, true), Ok(1.25));
    assert_eq!(read(9.0, Addressing::ClampToEdge, false, false), Ok(3.0));
    assert_eq!(read(9.0, Addressing::Border, false, false), Ok(0.0));
    assert_eq!(read(1.3, Addressing::Repeat, true, false), Ok(1.0));
    assert_eq!(read(1.3, Addressing::MirroredRepeat, true, false), Ok(2.0));
    assert_mentions(read(0.0, Addressing::Repeat, false, false), &["Repeat", "normalized"]);
}

#[test]
fn boxes_are_written_filled_and_copied_to_images_and_buffers() {
    for rig in [Rig::new(), Rig::on_one_core()] {
        let (source, target) =
            (numbered(D3(3, 2, 2)), Image::<Vec4>::zeroed(D2(3, 3), RGBA).unwrap());
        let row = |y, len| target.area([0, y, 0], [len, 1, 1]).unwrap();
        let buffer = Buffer::zeroed(3);
        let commands = [
            Command::copy_area(source.area([1, 1, 1], [2, 1, 1]).unwrap(), row(0, 2)),
            Command::write_area(row(1, 1), vec![Vec4::splat(50.0)]),
            Ok(Command::fill(target.area([2, 0, 0], [1, 2, 1]).unwrap(), Vec4::splat(70.0))),
            Command::copy(source.area([2, 0, 0], [1, 1, 2]).unwrap(), &buffer, 1),
            Command::copy_area(&buffer, row(2, 3)),
        ];
        rig.queue.run(commands.map(Result::unwrap)).unwrap();
        assert_eq!(numbers(&rig, &target), [10, 11, 70, 50, 0, 70, 0, 2, 8]);
        assert_eq!(numbers(&Rig::on_one_core(), row(0, 2)), [10, 11]);

        let shift = Command::copy_area(row(0, 2), target.area([1, 0, 0], [2, 1, 1]).unwrap());
        rig.queue.run([shift.unwrap()]).unwrap();
        assert_eq!(numbers(&rig, row(0, 3)), [10, 10, 11]);
    }
}

#[test]
fn mistakes_with_images_are_named() {
    let rig = Rig::new();
    assert_mentions(rig.context.image::<u32>(D1(4), RGBA), &["16 bytes", "`u32` has 4"]);
    assert_mentions(rig.context.image::<Vec4>(D2(4, 0), RGBA), &["D2(4, 0)", "none"]);
    assert_mentions(rig.context.image::<Vec4>(D2(1 << 30, 1), RGBA), &["1073741824", "limit"]);
    let odd = ImageFormat::new(ChannelOrder::Bgra, ChannelType::F32);
    if !rig.context.image_formats(ImageKind::D1).contains(&odd) {
        assert_mentions(rig.context.image::<Vec4>(D1(4), odd), &["does not support", "Bgra F32"]);
    }
    assert_mentions(Image::from_vec(D2(2, 2), RGBA, vec![Vec4::ONE]), &["4 pixels, not 1"]);
    let flat = numbered(D2(2, 2));
    assert_mentions(flat.area([1, 0, 0], [2, 1, 1]), &["not within D2(2, 2)"]);

    let idle = rig.kernel("kernel void idle(read_only image3d_t volume, global float4* out) {}");
    let (out, volume) = (Buffer::<Vec4>::zeroed(1), numbered(D3(2, 2, 2)));
    let good = Args::new().with("volume", &volume).with("out", &out);
    let launch = |args| rig.launch(&idle, ONE, args);
    assert_mentions(
        launch(good.clone().with("volume", &flat)),
        &["`volume`", "image3d_t", "image2d_t"],
    );
    assert_mentions(launch(good.clone().with("volume", &out)), &["`volume`", "a buffer"]);
    assert_mentions(launch(good.with("out", &volume)), &["`out`", "image3d_t"]);
}

#[test]
fn one_image_may_be_read_twice_but_not_read_and_written() {
    let rig = Rig::new();
    let add = rig.kernel(
        "kernel void add(read_only image2d_t a, read_only image2d_t b, write_only image2d_t sum) {
             int2 at = (int2)(1, 0); write_imagef(sum, at, read_imagef(a, at) + read_imagef(b, at)); }",
    );
    let (input, output) = (numbered(D2(2, 1)), numbered(D2(2, 1)));
    let args = Args::new().with("a", &input).with("b", &input).with("sum", &output);
    rig.launch(&add, ONE, args.clone()).unwrap();
    assert_mentions(rig.launch(&add, ONE, args.with("b", &output)), &["`add`", "`b` and `sum`"]);
    assert_eq!(numbers(&rig, &output), [0, 2]);
}
