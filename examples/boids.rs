//! A murmuration of starlings. `assets/kernels/boids.cl` steers each bird by its neighbours, which it
//! finds in a `NeighborGrid`.

use bevy::{camera::Hdr, prelude::*};
use bevy_opencl::{algorithms::NeighborGrid, prelude::*};
use harness::Flags;

/// How far a bird sees, in metres.
const SIGHT: f32 = 2.5;
/// The flock's radius for one bird. It grows with the cube root of the count.
const ROOM: f32 = 1.3;

/// `Bird` in the kernel.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Bird {
    /// `w` is how much of its wings it shows.
    place: Vec4,
    velocity: Vec4,
}

#[derive(Component)]
struct Flock {
    grid: NeighborGrid,
    birds: ClBuffer<Bird>,
}

fn main() -> AppExit {
    harness::example_app("boids")
        .add_systems(Startup, setup)
        .add_systems(ClUpdate, (harness::pass_time, prepare_step))
        .run()
}

fn setup(
    mut commands: Commands,
    assets: Res<AssetServer>,
    cl: Res<ClContext>,
    flags: Res<Flags>,
) -> Result {
    let count = flags.count_for(&cl, 300_000, 8000) as usize;
    let (range, mut random) = (ROOM * (count as f32).cbrt(), fastrand::Rng::with_seed(1));
    let mut signed = || 2.0 * random.f32() - 1.0;
    let places = std::iter::repeat_with(|| vec3(signed(), signed(), signed()));
    let bird = |place: Vec3| Bird {
        place: (place * vec3(1.5, 0.4, 0.7) * range).extend(0.0),
        velocity: (range * (Vec3::Y.cross(place) + 0.4 * Vec3::X)).extend(0.0),
    };
    let birds = places.filter(|place| place.length() < 1.0).take(count).map(bird);
    let (birds, next) = (cl.buffer_from(Vec::from_iter(birds))?, cl.buffer::<Bird>(count)?);

    let grid = NeighborGrid::new(SIGHT, count)?;
    let mut args = KernelArgs::new()
        .with("birds", &birds)
        .with("next", &next)
        .with("count", count as u32)
        .with("range", range);
    grid.add_to(&mut args);
    commands.spawn((
        ClKernel::new(assets.load("kernels/boids.cl"), "fly"),
        WorkSize::covering(count, 64),
        args,
        ClPingPong::new(&birds, &next)?,
        ClParticles::new(&birds).with_value_at(12),
        ParticleStyle {
            size: 0.16 * range.powf(0.13),
            sizes: vec![(0.0, 0.8), (1.0, 1.35)],
            aspect: 0.6,
            round: false,
            colors: vec![(0.0, LinearRgba::new(0.01, 0.01, 0.02, 0.85))],
            blend: ParticleBlend::Multiply,
            ..default()
        },
        Flock { grid, birds },
    ));

    let sky = StandardMaterial { unlit: true, cull_mode: None, ..default() };
    let eye = vec3(0.0, -1.0, 3.3) * range;
    commands.spawn((
        Mesh3d(assets.add(dusk())),
        MeshMaterial3d(assets.add(sky)),
        Transform::from_translation(eye).with_scale(Vec3::splat(12.0 * range)),
    ));
    let camera = Transform::from_translation(eye).looking_at(Vec3::ZERO, Vec3::Y);
    commands.spawn((Camera3d::default(), Hdr, Msaa::Off, camera));
    commands.spawn(ClOverlay);
    Ok(())
}

/// `ClUpdate` comes before the frame's kernel entities.
fn prepare_step(
    flock: Single<(&Flock, &mut KernelArgs)>,
    mut queue: ResMut<ClQueue>,
    time: Res<Time>,
) -> Result {
    let (flock, mut args) = flock.into_inner();
    args.set("dt", time.delta_secs().min(1.0 / 30.0));
    Ok(queue.enqueue(flock.grid.build(&flock.birds)?)?)
}

/// A dome whose vertices have the colours of a sunset, over dark land.
fn dusk() -> Mesh {
    let dome =
        Sphere::new(1.0).mesh().uv(96, 192).rotated_by(Quat::from_rotation_arc(Vec3::Z, Vec3::Y));
    let sun = vec3(0.35, 0.02, -1.0).normalize();
    let color = |direction: &[f32; 3]| {
        let (direction, height) = (Vec3::from(*direction), direction[1].max(0.0));
        let low = vec3(1.6, 0.55, 0.18).lerp(vec3(0.95, 0.55, 0.5), (height * 5.0).min(1.0));
        let sky = low.lerp(vec3(0.16, 0.26, 0.6), (height * 1.5).min(1.0));
        let glow = vec3(3.0, 1.8, 0.6) * (-7.0 * direction.distance(sun)).exp();
        let color = if direction.y < -0.01 { vec3(0.012, 0.01, 0.018) } else { sky + glow };
        color.extend(1.0).to_array()
    };
    let directions = dome.attribute(Mesh::ATTRIBUTE_POSITION).and_then(|it| it.as_float3());
    let colors = Vec::from_iter(directions.unwrap_or_default().iter().map(color));
    dome.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colors)
}
