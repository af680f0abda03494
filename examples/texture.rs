//! A texture that a kernel paints: the Julia set of `assets/kernels/julia.cl`, on two materials.

use bevy::{
    core_pipeline::tonemapping::Tonemapping,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_opencl::prelude::*;
use harness::Flags;

#[derive(Component)]
struct Spinning;

fn main() -> AppExit {
    harness::example_app("texture")
        .add_systems(Startup, setup)
        .add_systems(Update, spin)
        .add_systems(ClUpdate, harness::pass_time)
        .run()
}

fn setup(
    mut commands: Commands,
    assets: Res<AssetServer>,
    cl: Res<ClContext>,
    flags: Res<Flags>,
) -> Result {
    let side = flags.count_for(&cl, 2048 * 2048, 512 * 512).isqrt();
    let size = Extent3d { width: side, height: side, ..default() };
    let image = assets.add(Image::new_uninit(
        size,
        TextureDimension::D2,
        TextureFormat::Rgba8UnormSrgb,
        default(),
    ));
    let side = side as usize;
    let pixels = cl.image::<[u8; 4]>(ClImageShape::D2(side, side), ClImageFormat::RGBA8)?;
    commands.spawn((
        ClKernel::new(assets.load("kernels/julia.cl"), "julia"),
        WorkSize::d2(side, side),
        KernelArgs::new()
            .with("image", &pixels)
            .with("size", Vec2::splat(side as f32))
            .with("first_row", 0.0_f32),
        ClTexture::new(image.clone(), &pixels),
    ));

    commands.spawn((
        Mesh3d(assets.add(Rectangle::new(9.0, 9.0).into())),
        MeshMaterial3d(assets.add(StandardMaterial { unlit: true, ..image.clone().into() })),
    ));
    commands.spawn((
        Mesh3d(assets.add(Cuboid::from_length(0.7).into())),
        MeshMaterial3d(assets.add(StandardMaterial { perceptual_roughness: 0.3, ..image.into() })),
        Transform::from_xyz(1.9, -0.85, 2.0),
        Spinning,
    ));
    let eye = Transform::from_xyz(0.0, 0.0, 6.0);
    commands.spawn((Camera3d::default(), Tonemapping::Linear, eye));
    commands.spawn((DirectionalLight { illuminance: 5000.0, ..default() }, eye));
    commands.spawn(ClOverlay);
    Ok(())
}

fn spin(mut cube: Single<&mut Transform, With<Spinning>>, time: Res<Time>) {
    cube.rotate(Quat::from_scaled_axis(vec3(0.3, 0.5, 0.0) * time.delta_secs()));
}
