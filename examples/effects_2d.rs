//! Confetti pours over pegs and a turning paddle, under a 2D camera. Click for a firework.

use bevy::{core_pipeline::tonemapping::Tonemapping, post_process::bloom::Bloom, prelude::*};
use bevy_opencl::prelude::*;

#[derive(Component)]
struct Paddle;

#[derive(Component)]
struct Pops;

fn main() -> AppExit {
    // `DefaultPlugins`, `OpenClPlugins` and the shared command-line flags.
    harness::example_app("effects_2d")
        .insert_resource(ClearColor(Color::srgb(0.04, 0.04, 0.08)))
        .add_systems(Startup, setup)
        .add_systems(Update, (turn, pop))
        .run()
}

fn setup(mut commands: Commands, assets: Res<AssetServer>) {
    commands.spawn((Camera2d, Bloom::NATURAL, Tonemapping::TonyMcMapface));
    let confetti = ParticleEmitter(assets.load("effects/confetti_2d.effect.ron"));
    commands.spawn((confetti, Transform::from_xyz(0.0, 190.0, 1.0)));
    commands.spawn((ParticleEmitter(assets.load("effects/pop_2d.effect.ron")), Pops));

    let slate = MeshMaterial2d(assets.add(ColorMaterial::from_color(Color::srgb(0.25, 0.28, 0.4))));
    let peg = Mesh2d(assets.add(Circle::new(26.0).into()));
    for (row, y) in [(0, 70.0), (1, -40.0)] {
        for column in 0..5 + row {
            let place =
                Transform::from_xyz((column as f32 - 2.0 - 0.5 * row as f32) * 130.0, y, 0.0);
            commands.spawn((
                SimCollider::from(Sphere::new(26.0)),
                peg.clone(),
                slate.clone(),
                place,
            ));
        }
    }
    // Colliders have three dimensions, so a flat one is given some depth.
    let bar = |width, y| {
        let mesh = Mesh2d(assets.add(Rectangle::new(width, 14.0).into()));
        let collider = SimCollider::from(Cuboid::new(width, 14.0, 100.0));
        (collider, mesh, slate.clone(), Transform::from_xyz(0.0, y, 0.0))
    };
    commands.spawn((bar(240.0, -200.0), Paddle));
    commands.spawn(bar(1100.0, -335.0));
}

fn turn(mut paddle: Single<&mut Transform, With<Paddle>>, time: Res<Time>) {
    paddle.rotate_z(1.5 * time.delta_secs());
}

/// At each click, and now and then by itself.
fn pop(
    mut pops: Single<&mut EmitterControl, With<Pops>>,
    camera: Single<(&Camera, &GlobalTransform)>,
    window: Option<Single<&Window>>,
    (buttons, time): (Res<ButtonInput<MouseButton>>, Res<Time>),
    mut last_beat: Local<f32>,
) {
    let pointer = window.and_then(|window| window.cursor_position());
    let clicked = pointer.filter(|_| buttons.just_pressed(MouseButton::Left));
    let clicked = clicked.and_then(|pointer| camera.0.viewport_to_world_2d(camera.1, pointer).ok());
    let beat = (time.elapsed_secs() / 0.45).floor();
    let unasked = (std::mem::replace(&mut *last_beat, beat) != beat)
        .then(|| vec2(450.0 * (beat % 2.0 * 2.0 - 1.0), 130.0 + 90.0 * beat.sin()));
    for place in clicked.into_iter().chain(unasked) {
        let color = Color::hsl(time.elapsed_secs() * 290.0 % 360.0, 1.0, 0.55).into();
        pops.emit(Emit { color, ..Emit::at(place.extend(0.0), 120) });
    }
}
