//! Your own kernel: `assets/kernels/waves.cl` moves a sheet of points, which is drawn as particles.
//! One point is read back each frame, and a buoy floats on it.

use bevy::{post_process::bloom::Bloom, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

fn main() -> AppExit {
    // `DefaultPlugins`, `OpenClPlugins` and the shared command-line flags.
    harness::example_app("custom_kernel")
        .add_systems(Startup, setup)
        .add_systems(ClUpdate, harness::pass_time)
        .run()
}

fn setup(
    mut commands: Commands,
    assets: Res<AssetServer>,
    cl: Res<ClContext>,
    flags: Res<Flags>,
) -> Result {
    let side = flags.count.map_or(384, |count| count.isqrt() as usize);
    let points = cl.buffer::<Vec4>(side * side)?;
    commands.spawn((
        ClKernel::new(assets.load("kernels/waves.cl"), "ripple"),
        WorkSize::d2(side, side),
        KernelArgs::new().with("points", &points),
        ClParticles::new(&points).with_value_at(12),
        ParticleStyle {
            size: 16.0 / side as f32,
            colors: vec![
                (-0.4, LinearRgba::rgb(0.02, 0.01, 0.2)),
                (0.1, LinearRgba::rgb(0.0, 0.25, 0.6)),
                (0.6, LinearRgba::rgb(3.0, 2.0, 0.8)),
            ],
            ..default()
        },
    ));

    let middle = side * (side / 2) + side / 2;
    commands
        .spawn((
            Mesh3d(assets.add(Sphere::new(0.3).into())),
            MeshMaterial3d(assets.add(StandardMaterial::from_color(Color::srgb(1.0, 0.3, 0.1)))),
            ClReadback::every_frame(points.slice(middle..=middle)?),
        ))
        .observe(float_buoy);

    let eye = Transform::from_xyz(7.0, 6.0, 9.0).looking_at(Vec3::NEG_Y, Vec3::Y);
    commands.spawn((Camera3d::default(), Bloom::NATURAL, eye));
    commands.spawn((DirectionalLight::default(), eye));
    commands.insert_resource(ClearColor(Color::BLACK));
    commands.spawn(ClOverlay);
    Ok(())
}

fn float_buoy(result: On<ClResult>, mut transforms: Query<&mut Transform>) -> Result {
    transforms.get_mut(result.entity)?.translation = result.slice::<Vec4>()?[0].xyz();
    Ok(())
}
