//! A kernel of the game's own: `assets/kernels/grass.cl` bends each blade by the force fields that
//! the other simulations feel, and writes the vertices of one mesh.

use bevy::{
    light::NotShadowCaster,
    mesh::{Indices, PrimitiveTopology},
    prelude::*,
};
use bevy_opencl::prelude::*;

use crate::{
    effects::PAD,
    garden::GARDEN,
    pool::{POOL, RIM},
    states::Level,
    workshop::{GRASS_LAYER, Workshop, two_sided},
};

/// How far up a blade each of its vertices is, and their triangles.
const HEIGHTS: [f32; 5] = [0.0, 0.0, 0.55, 0.55, 1.0];
const TRIANGLES: [u32; 9] = [0, 1, 2, 2, 1, 3, 2, 3, 4];

/// `Blade` in the kernel.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Blade {
    root: Vec2,
    /// From the root to one edge.
    side: Vec2,
    lean: Vec2,
    height: f32,
    shade: f32,
}

#[derive(Component)]
struct Lawn;

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Level), spawn_lawn)
        .add_systems(ClUpdate, (harness::pass_time, pass_step));
}

fn spawn_lawn(mut shop: Workshop) -> Result {
    let count = shop.detail().clamp(1000.0, 500_000.0) + 10_000.0;
    let (width, mut random) = (4.5 / count.sqrt(), fastrand::Rng::with_seed(1));
    let blade = || Blade {
        root: GARDEN.min + GARDEN.size() * vec2(random.f32(), random.f32()),
        side: width * Vec2::from_angle(7.0 * random.f32()),
        lean: Vec2::ZERO,
        height: 0.18 + 0.24 * random.f32(),
        shade: random.f32(),
    };
    let is_on_soil =
        |blade: &Blade| !POOL.inflate(RIM).contains(blade.root) && blade.root.distance(PAD) > 0.6;
    let blades = Vec::from_iter(std::iter::repeat_with(blade).filter(is_on_soil).take(count as _));

    let mesh = shop.assets.add(lawn_mesh(&blades));
    let positions = shop.cl.buffer::<Vec3A>(blades.len() * HEIGHTS.len())?;
    let args = KernelArgs::new()
        .with("count", blades.len() as u32)
        .with("layers", (SimLayers::DEFAULT | GRASS_LAYER).0)
        .with("positions", &positions);
    let lawn = (
        ClKernel::new(shop.assets.load("kernels/grass.cl"), "sway"),
        WorkSize::covering(blades.len(), 64),
        args.with("blades", &shop.cl.buffer_from(blades)?),
        ClMesh::new(mesh.clone()).with(Mesh::ATTRIBUTE_POSITION, &positions),
        Mesh3d(mesh),
        MeshMaterial3d(shop.assets.add(StandardMaterial {
            // Both sides of a blade are lit as the ground is.
            double_sided: false,
            ..two_sided(Color::WHITE)
        })),
    );
    shop.spawn((Lawn, SimWorldArgs, NotShadowCaster, lawn));
    Ok(())
}

/// All but the positions, which the kernel gives.
fn lawn_mesh(blades: &[Blade]) -> Mesh {
    let vertices = blades.len() * HEIGHTS.len();
    let colors = blades.iter().flat_map(|blade| {
        let tip = vec3(0.1, 0.36, 0.05).lerp(vec3(0.42, 0.52, 0.08), blade.shade);
        HEIGHTS.map(|up| vec3(0.015, 0.05, 0.01).lerp(tip, up).extend(1.0))
    });
    let firsts = (0..vertices as u32).step_by(HEIGHTS.len());
    let indices = firsts.flat_map(|first| TRIANGLES.map(|corner| first + corner));
    Mesh::new(PrimitiveTopology::TriangleList, default())
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, vec![Vec3::ZERO; vertices])
        .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, vec![Vec3::Y; vertices])
        .with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, Vec::from_iter(colors))
        .with_inserted_indices(Indices::U32(indices.collect()))
}

/// The kernel runs in a pause too, but `dt` is then 0.
fn pass_step(mut args: Single<&mut KernelArgs, With<Lawn>>, time: Res<Time>) {
    args.set("dt", time.delta_secs());
}
