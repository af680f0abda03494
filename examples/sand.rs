//! An hourglass, whose glass is a mesh collider. It turns over when a probe finds its top empty, or
//! when you press Space.

use std::f32::consts::{PI, TAU};

use bevy::{
    asset::RenderAssetUsages,
    light::NotShadowCaster,
    mesh::{Indices, PrimitiveTopology},
    prelude::*,
};
use bevy_opencl::prelude::*;
use harness::Flags;

/// From the neck to either end.
const HEIGHT: f32 = 2.0;
const NECK: f32 = 0.14;
const TURN_SECONDS: f32 = 2.5;

fn main() -> AppExit {
    let eye = Transform::from_xyz(1.5, 1.0, 6.6).looking_at(vec3(0.0, -0.1, 0.0), Vec3::Y);
    harness::example_app("sand")
        .add_systems(Startup, (harness::daylight(eye), spawn_hourglass, spawn_sand))
        .add_systems(Update, turn_over)
        .run()
}

/// Counts half turns.
#[derive(Component, Default)]
struct Turns {
    made: f32,
    wanted: f32,
}

fn radius_at(height: f32) -> f32 {
    let along = height.abs() / HEIGHT;
    NECK + 0.95 * (0.5 - 0.5 * (PI * (1.3 * along).powf(0.85)).cos())
}

/// The closed shape within the glass between two heights.
fn lathe(low: f32, high: f32, rings: u32) -> Mesh {
    const AROUND: u32 = 32;
    let side = (0..=rings).map(|ring| low.lerp(high, ring as f32 / rings as f32));
    let outline = [vec2(0.0, low)]
        .into_iter()
        .chain(side.map(|y| vec2(radius_at(y), y)))
        .chain([vec2(0.0, high)]);
    let ring = |at: Vec2| {
        (0..AROUND).map(move |turn| {
            Quat::from_rotation_y(TAU * turn as f32 / AROUND as f32) * at.extend(0.0)
        })
    };
    let quad = |first: u32| {
        let next = first - first % AROUND + (first + 1) % AROUND;
        [first, next, first + AROUND, next, next + AROUND, first + AROUND]
    };
    Mesh::new(PrimitiveTopology::TriangleList, RenderAssetUsages::default())
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, Vec::from_iter(outline.flat_map(ring)))
        .with_inserted_indices(Indices::U32((0..(rings + 2) * AROUND).flat_map(quad).collect()))
        .with_computed_normals()
}

fn spawn_sand(mut commands: Commands, cl: Res<ClContext>, flags: Res<Flags>) {
    let spacing = Some((2.6 / flags.count_for(&cl, 400_000, 12_000) as f32).cbrt());
    commands.insert_resource(MatterSettings { spacing, ..default() });
    let pale = Grains::sand();
    let rust = Grains { color: LinearRgba::rgb(0.6, 0.13, 0.04), ..pale };
    let teal = Grains { color: LinearRgba::rgb(0.03, 0.3, 0.36), ..pale };
    for (layer, grains) in [rust, pale, teal, pale, rust, pale].into_iter().enumerate() {
        let low = 0.1 + 0.25 * layer as f32;
        commands.spawn(grains.filling(lathe(low, low + 0.24, 4)));
    }
    let top = Cuboid::new(3.0, HEIGHT, 3.0);
    commands.spawn((MatterProbe::Box(top), Transform::from_xyz(0.0, HEIGHT / 2.0, 0.0)));
}

fn spawn_hourglass(mut commands: Commands, assets: Res<AssetServer>) {
    let glass = assets.add(lathe(-HEIGHT, HEIGHT, 40));
    let clear = StandardMaterial {
        base_color: Color::srgba(0.1, 0.12, 0.13, 0.12),
        alpha_mode: AlphaMode::Premultiplied,
        perceptual_roughness: 0.08,
        ..default()
    };
    let wood =
        MeshMaterial3d(assets.add(StandardMaterial::from_color(Color::srgb(0.3, 0.16, 0.08))));
    let (lid, post) = (
        assets.add(Cylinder::new(1.35, 0.14).mesh().resolution(64).build()),
        assets.add(Mesh::from(Cylinder::new(0.045, 2.0 * HEIGHT))),
    );
    let look = (Mesh3d(glass.clone()), MeshMaterial3d(assets.add(clear)), NotShadowCaster);
    commands.spawn((SimCollider::from(glass), look, Turns::default())).with_children(|frame| {
        for y in [-HEIGHT - 0.071, HEIGHT + 0.071] {
            frame.spawn((Mesh3d(lid.clone()), wood.clone(), Transform::from_xyz(0.0, y, 0.0)));
        }
        for turn in [0.0, 1.0, 2.0] {
            let place = Quat::from_rotation_y(0.2 + turn * TAU / 3.0) * Vec3::NEG_Z * 1.24;
            frame.spawn((Mesh3d(post.clone()), wood.clone(), Transform::from_translation(place)));
        }
    });
    commands.spawn((
        Mesh3d(assets.add(Plane3d::new(Vec3::Y, Vec2::splat(200.0)).into())),
        MeshMaterial3d(assets.add(StandardMaterial::from_color(Color::srgb(0.3, 0.31, 0.33)))),
        Transform::from_xyz(0.0, -HEIGHT - 0.6, 0.0),
    ));
}

fn turn_over(
    hourglass: Single<(&mut Transform, &mut Turns)>,
    top: Single<&MatterReading>,
    keys: Res<ButtonInput<KeyCode>>,
    time: Res<Time>,
    mut was_full: Local<bool>,
) {
    let (mut transform, mut turns) = hourglass.into_inner();
    let has_run_out = std::mem::replace(&mut *was_full, top.volume > 0.005) && !*was_full;
    if turns.made == turns.wanted && (has_run_out || keys.just_pressed(KeyCode::Space)) {
        turns.wanted += 1.0;
    }
    turns.made = (turns.made + time.delta_secs() / TURN_SECONDS).min(turns.wanted);
    let part = turns.made.fract();
    let eased = turns.made.floor() + part * part * (3.0 - 2.0 * part);
    transform.set_if_neq(Transform::from_rotation(Quat::from_rotation_z(PI * eased)));
}
