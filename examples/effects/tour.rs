//! The camera, and its places.

use bevy::{
    core_pipeline::tonemapping::Tonemapping, input::common_conditions::input_just_pressed,
    post_process::bloom::Bloom, prelude::*, render::renderer::RenderAdapterInfo,
};
use harness::Flags;

use crate::exhibits::*;

/// Each one's name, what the camera looks at, and from how far away.
fn views() -> [(&'static str, Vec3, Vec3); 7] {
    [
        ("all", vec3(0.0, 4.2, 0.0), vec3(0.0, -1.4, 17.0)),
        ("fire", FIRE + Vec3::Y * 1.7, vec3(-0.5, 0.4, 5.2)),
        ("fireworks", FIREWORKS + Vec3::Y * 11.0, vec3(2.0, -4.0, 17.0)),
        ("rain", HUT + Vec3::Y * 1.6, vec3(-3.8, 2.2, 6.0)),
        ("sparks", GRINDER + vec3(1.7, 0.7, -0.5), vec3(0.6, 1.6, 5.2)),
        ("ribbons", RIBBONS, vec3(6.0, 1.0, 4.0)),
        ("galaxy", GALAXY, vec3(0.0, -5.0, 14.0)),
    ]
}

#[derive(Component)]
struct View(usize);

pub fn plugin(app: &mut App) {
    let next =
        (|mut view: Single<&mut View>| view.0 += 1).run_if(input_just_pressed(KeyCode::Space));
    app.add_systems(Startup, spawn).add_systems(Update, (next, glide));
}

fn pose(view: usize) -> Transform {
    let (_, target, offset) = views()[view % views().len()];
    Transform::from_translation(target + offset).looking_at(target, Vec3::Y)
}

fn spawn(mut commands: Commands, flags: Res<Flags>, adapter: Res<RenderAdapterInfo>) {
    let names = views().map(|(name, ..)| name);
    let wanted = flags.view.as_deref().unwrap_or(names[0]);
    let view = names.iter().position(|name| *name == wanted).unwrap_or_else(|| {
        error!("--view is one of {}, and not {wanted:?}", names.join(", "));
        0
    });
    let haze = DistanceFog {
        color: NIGHT,
        falloff: FogFalloff::ExponentialSquared { density: 0.03 },
        ..default()
    };
    let look =
        (Tonemapping::TonyMcMapface, Bloom::NATURAL, haze, harness::affordable_msaa(&adapter));
    commands.spawn((Camera3d::default(), look, pose(view), View(view)));
    if !flags.headless {
        commands.spawn((Text::new("space: next effect"), TextFont::from_font_size(13.0)));
    }
}

fn glide(camera: Single<(&View, &mut Transform)>, time: Res<Time>) {
    let (view, mut transform) = camera.into_inner();
    let goal = pose(view.0);
    transform.translation.smooth_nudge(&goal.translation, 3.0, time.delta_secs());
    transform.rotation.smooth_nudge(&goal.rotation, 3.0, time.delta_secs());
}
