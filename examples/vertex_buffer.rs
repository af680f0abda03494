//! A lit mesh whose vertices never leave the GPU: `assets/kernels/banner.cl` waves a banner.

use bevy::{camera::Hdr, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

fn main() -> AppExit {
    harness::example_app("vertex_buffer")
        .add_systems(Startup, (spawn_banner, spawn_scenery))
        .add_systems(ClUpdate, harness::pass_time)
        .run()
}

fn spawn_banner(
    mut commands: Commands,
    assets: Res<AssetServer>,
    cl: Res<ClContext>,
    flags: Res<Flags>,
) -> Result {
    let side = flags.count_for(&cl, 512 * 512, 64 * 64).isqrt().max(2);
    let count = (side * side) as usize;
    // The mesh gives the triangles, and says which attributes there are.
    let grid = Plane3d::default().mesh().subdivisions(side - 2).build();
    let mesh =
        assets.add(grid.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, vec![Vec4::ONE; count]));
    let (positions, normals) = (cl.buffer::<Vec3A>(count)?, cl.buffer::<Vec3A>(count)?);
    let colors = cl.buffer::<Vec4>(count)?;
    let satin = StandardMaterial {
        perceptual_roughness: 0.38,
        metallic: 0.3,
        double_sided: true,
        cull_mode: None,
        ..default()
    };
    commands.spawn((
        ClKernel::new(assets.load("kernels/banner.cl"), "wave"),
        WorkSize::d2(side as usize, side as usize),
        KernelArgs::new()
            .with("positions", &positions)
            .with("normals", &normals)
            .with("colors", &colors),
        ClMesh::new(mesh.clone())
            .with(Mesh::ATTRIBUTE_POSITION, &positions)
            .with(Mesh::ATTRIBUTE_NORMAL, &normals)
            .with(Mesh::ATTRIBUTE_COLOR, &colors),
        Mesh3d(mesh),
        MeshMaterial3d(assets.add(satin)),
        Transform::from_xyz(0.0, 1.4, 0.0),
    ));
    Ok(())
}

fn spawn_scenery(mut commands: Commands, assets: Res<AssetServer>) {
    let grey =
        |level| MeshMaterial3d(assets.add(StandardMaterial::from_color(LinearRgba::gray(level))));
    commands.spawn((Mesh3d(assets.add(Capsule3d::new(0.06, 10.0).into())), grey(0.8)));
    commands
        .spawn((Mesh3d(assets.add(Plane3d::new(Vec3::Y, Vec2::splat(200.0)).into())), grey(0.12)));
    commands.spawn((
        DirectionalLight { illuminance: 5000.0, shadow_maps_enabled: true, ..default() },
        Transform::from_xyz(-3.0, 5.0, 6.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
    let sky = Color::srgb(0.05, 0.07, 0.12);
    commands.spawn((
        Camera3d::default(),
        Hdr,
        DistanceFog {
            color: sky,
            falloff: FogFalloff::Linear { start: 10.0, end: 26.0 },
            ..default()
        },
        Transform::from_xyz(3.6, 3.4, 8.6).looking_at(vec3(2.0, 2.3, 0.0), Vec3::Y),
    ));
    commands.insert_resource(ClearColor(sky));
    commands.spawn(ClOverlay);
}
