//! Buffers that drive meshes, images and storage buffers, judged by what is drawn.

use bevy::{
    asset::{RenderAssetUsages, uuid_handle},
    image::ImageSampler,
    prelude::*,
    render::{
        render_resource::{AsBindGroup, Extent3d, TextureDimension, TextureFormat},
        storage::ShaderBuffer,
    },
    shader::ShaderRef,
};
use bevy_opencl::{prelude::*, render::Rasterizer};
use harness::offscreen_plugins;

use crate::{devices::lose_device, stage::*, support::*};

/// Runs each check on both transports.
macro_rules! on_both_transports {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            #[test]
            fn staged() {
                $check(Transport::Staged);
            }

            #[test]
            #[ignore = "needs a GPU that shares memory between Vulkan and OpenCL"]
            fn shared() {
                $check(Transport::Shared);
            }
        }
    )*};
}

on_both_transports!(
    a_kernel_moves_a_mesh,
    texels_come_from_buffers_and_images,
    a_shader_reads_a_buffer
);

#[track_caller]
fn assert_draws(stage: &mut Stage, expected: impl Fn(UVec2) -> Vec3) {
    assert_picture(&stage.draw(Rasterizer::Auto), expected);
    assert_eq!(stage.app.take_errors(), []);
}

fn a_kernel_moves_a_mesh(transport: Transport) {
    let mut stage = Stage::on(transport, false);
    // These share a slab with the driven mesh, whose own vertices are out of sight.
    let colored = |corner: Vec3, color: [f32; 4]| {
        let mesh = Mesh::from(Rectangle::new(2.0, 2.0)).translated_by(corner);
        mesh.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, vec![color; 4])
    };
    stage.unlit(colored(vec3(1.0, -1.0, 0.0), [0.0, 0.0, 1.0, 1.0]), default(), ());
    stage.draw(Rasterizer::Auto);
    let (entity, mesh) = stage.unlit(colored(Vec3::X * 1e4, [0.0, 1.0, 0.0, 1.0]), default(), ());
    let program = stage.app.program(
        "kernel void place(global float4* corners, float2 at) {
             uint i = get_global_id(0); corners[i] = (float4)(at.x + 5 * (i % 3 == 0), -at.y - 5 * (i / 2), 0, 9); }",
    );
    let corners = ClBuffer::<Vec4>::zeroed(4);
    let driver = ClMesh::new(mesh.clone()).with(Mesh::ATTRIBUTE_POSITION, &corners);
    let args = KernelArgs::new().with("corners", &corners).with("at", vec2(10.0, 20.0));
    let kernel = (ClKernel::new(program, "place"), WorkSize::d1(4), args);
    stage.app.world_mut().entity_mut(entity).insert((kernel, driver.clone()));
    let beside_the_other =
        |at, color| move |place| patch([0, 0], 2, Vec3::Z)(place) + patch(at, 5, color)(place);
    assert_draws(&mut stage, beside_the_other([10, 20], Vec3::Y));

    stage.app.component::<KernelArgs>(entity).set("at", vec2(30.0, 7.0));
    let mut meshes = stage.app.world_mut().resource_mut::<Assets<Mesh>>();
    meshes.get_mut(&mesh).unwrap().insert_attribute(Mesh::ATTRIBUTE_COLOR, vec![[1.0; 4]; 4]);
    assert_draws(&mut stage, beside_the_other([30, 7], Vec3::ONE));

    lose_device(&mut stage.app);
    assert_draws(&mut stage, beside_the_other([30, 7], Vec3::ONE));

    let red = ClBuffer::from_vec(vec![vec4(1.0, 0.0, 0.0, 1.0); 4]);
    stage.app.world_mut().entity_mut(entity).insert(driver.with(Mesh::ATTRIBUTE_COLOR, &red));
    assert_draws(&mut stage, beside_the_other([30, 7], Vec3::X));
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), transport);
}

fn blank(size: UVec2, format: TextureFormat) -> Image {
    let extent = Extent3d { width: size.x, height: size.y, ..default() };
    let mut image = Image::new_uninit(extent, TextureDimension::D2, format, default());
    image.sampler = ImageSampler::nearest();
    image
}

/// A rectangle over the picture's first pixels.
fn screen(size: UVec2) -> Mesh {
    Mesh::from(Rectangle::from_size(size.as_vec2()))
        .translated_by(size.as_vec2().extend(0.0) * vec3(0.5, -0.5, 0.0))
}

fn texels_come_from_buffers_and_images(transport: Transport) {
    let mut stage = Stage::on(transport, false);
    let texel = |at: UVec2| [at.x as u8 * 4, at.y as u8 * 9, 77, 255];
    // Rows of 256 bytes need no padding, and those of 7 are not whole words.
    for (size, channels, is_image) in [
        (uvec2(64, 3), 4, false),
        (uvec2(64, 3), 4, true),
        (uvec2(5, 9), 4, false),
        (uvec2(5, 9), 4, true),
        (uvec2(7, 3), 1, false),
    ] {
        let format = if channels == 1 { TextureFormat::R8Unorm } else { TextureFormat::Rgba8Unorm };
        let texels: Vec<_> =
            (0..size.y).flat_map(|y| (0..size.x).map(move |x| texel(uvec2(x, y)))).collect();
        let image = stage.app.world_mut().add_asset(blank(size, format));
        let driver = if is_image {
            let shape = ClImageShape::D2(size.x as usize, size.y as usize);
            ClTexture::new(
                image.clone(),
                &ClImage::from_vec(shape, ClImageFormat::RGBA8, texels).unwrap(),
            )
        } else {
            let bytes = texels.iter().flat_map(|texel| texel[..channels].to_vec());
            ClTexture::new(image.clone(), &ClBuffer::from_vec(bytes.collect()))
        };
        let (entity, _) = stage.unlit(screen(size), image.into(), driver);
        let mask = if channels == 1 { Vec3::X } else { Vec3::ONE };
        let color = |at| Vec4::from_array(texel(at).map(f32::from)).xyz() / 255.0 * mask;
        assert_draws(&mut stage, |at| if at.cmplt(size).all() { color(at) } else { Vec3::ZERO });
        stage.app.world_mut().despawn(entity);
    }
    stage.app.steps(4);
    // What is left is the queue's scratch memory.
    assert!(stage.app.world().resource::<ClContext>().memory_in_use() < 1000);
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), transport);
}

const STRIPES: Handle<Shader> = uuid_handle!("5b0f6a52-30c1-4f0e-9d55-0c8a1f6b7e11");

#[derive(Asset, TypePath, AsBindGroup, Clone)]
struct Stripes {
    #[storage(0, read_only)]
    colors: Handle<ShaderBuffer>,
}

impl Material for Stripes {
    fn fragment_shader() -> ShaderRef {
        STRIPES.into()
    }
}

fn a_shader_reads_a_buffer(transport: Transport) {
    let plugins = offscreen_plugins().add(MaterialPlugin::<Stripes>::default());
    let mut stage = Stage::with(SIDE, plugins, ClRenderSettings { transport, ..default() });
    let source = "@group(constants::MATERIAL_BIND_GROUP) @binding(0) var<storage, read> colors: array<vec4f>;
        @fragment fn fragment(@builtin(position) at: vec4f) -> @location(0) vec4f { return colors[u32(at.x)]; }";
    let world = stage.app.world_mut();
    world
        .resource_mut::<Assets<Shader>>()
        .insert(&STRIPES, Shader::from_wesl(source, "stripes.wesl"))
        .unwrap();
    let color = |x| vec4(x as f32, 0.5, 0.0, 1.0);
    let colors = ClBuffer::from_vec((0..SIDE).map(color).collect());
    let storage = world.add_asset(ShaderBuffer::with_size(16 * u64::from(SIDE), default()));
    let material = world.add_asset::<Stripes>(Stripes { colors: storage.clone() });
    let mesh = world.add_asset::<Mesh>(screen(UVec2::splat(SIDE)));
    world.spawn((Mesh3d(mesh), MeshMaterial3d(material), ClStorage::new(storage, &colors)));
    assert_draws(&mut stage, |at| color(at.x).xyz());
    stage.app.queue().write(&colors, 3, [color(100)]).unwrap();
    assert_draws(&mut stage, |at| color(if at.x == 3 { 100 } else { at.x }).xyz());
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), transport);
}

#[test]
fn an_output_that_does_not_fit_its_asset_is_reported_for_its_entity() {
    fn check(stage: &mut Stage, output: impl Bundle, words: &[&str]) {
        let entity = stage.app.spawn(output);
        stage.app.steps(4);
        assert_eq!(stage.app.expect_error(words).entity, Some(entity));
        stage.app.world_mut().despawn(entity);
    }
    let stage = &mut Stage::new(8);
    let world = stage.app.world_mut();
    let mesh = world.add_asset::<Mesh>(screen(UVec2::ONE));
    let mut unreadable = screen(UVec2::ONE);
    unreadable.asset_usage = RenderAssetUsages::RENDER_WORLD;
    let unreadable = world.add_asset::<Mesh>(unreadable);
    let image = world.add_asset::<Image>(blank(uvec2(2, 2), TextureFormat::Rgba8Unorm));
    let storage = world.add_asset::<ShaderBuffer>(ShaderBuffer::with_size(8, default()));
    let empty = world.add_asset::<ShaderBuffer>(ShaderBuffer::default());
    let [taken, short] = [64, 60].map(|size| {
        world.add_asset::<ShaderBuffer>(ShaderBuffer::new(
            vec![0_u8; size],
            RenderAssetUsages::RENDER_WORLD,
        ))
    });
    stage.app.steps(2);

    let (three, four) = (ClBuffer::<Vec4>::zeroed(3), ClBuffer::<Vec4>::zeroed(4));
    let drive =
        |mesh: &Handle<Mesh>, attribute, buffer| ClMesh::new(mesh.clone()).with(attribute, buffer);
    check(stage, drive(&mesh, Mesh::ATTRIBUTE_POSITION, &three), &["4 values", "Position", "[3]"]);
    check(stage, drive(&mesh, Mesh::ATTRIBUTE_COLOR, &four), &["Color", "does not have"]);
    check(stage, drive(&unreadable, Mesh::ATTRIBUTE_POSITION, &four), &["MAIN_WORLD"]);
    check(stage, ClTexture::new(image, &four), &["4 bytes", "Rgba8Unorm", "Buffer<Vec4>[4]"]);
    check(stage, ClStorage::new(storage, &four), &["64 bytes", "is 8"]);
    check(stage, ClStorage::new(empty, &four), &["64 bytes", "is 0"]);
    check(stage, ClStorage::new(short, &four), &["64 bytes", "is 60"]);
    let integers = ClMesh::new(mesh).with(Mesh::ATTRIBUTE_POSITION, &ClBuffer::<IVec3>::zeroed(4));
    check(stage, integers, &["Float32x3", "Position", "IVec3"]);
    stage.app.spawn(ClStorage::new(taken, &four));
    stage.app.steps(4);
    assert_eq!(stage.app.take_errors(), []);
}
