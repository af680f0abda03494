//! The camera and the meshes that the particles fly among.

use bevy::{
    core_pipeline::tonemapping::Tonemapping, post_process::bloom::Bloom, prelude::*,
    render::renderer::RenderAdapterInfo,
};
use bevy_opencl::prelude::*;

pub const PLANET_RADIUS: f32 = 1.4;
pub const CENTER: Vec3 = vec3(0.0, 3.4, 0.0);

pub fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(Color::BLACK))
        .insert_resource(GlobalAmbientLight::NONE)
        .add_systems(Startup, spawn);
}

fn spawn(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    adapter: Res<RenderAdapterInfo>,
) {
    let msaa = harness::affordable_msaa(&adapter);
    commands.spawn((Camera3d::default(), Tonemapping::TonyMcMapface, Bloom::NATURAL, msaa));
    commands.spawn(ClOverlay);

    let mut stone = |lightness, roughness| {
        MeshMaterial3d(materials.add(StandardMaterial {
            base_color: Color::linear_rgb(lightness, lightness, lightness),
            perceptual_roughness: roughness,
            ..default()
        }))
    };
    commands.spawn((
        Mesh3d(meshes.add(Sphere::new(PLANET_RADIUS).mesh().uv(96, 48))),
        stone(0.06, 0.4),
        Transform::from_translation(CENTER),
    ));
    commands
        .spawn((Mesh3d(meshes.add(Plane3d::new(Vec3::Y, Vec2::splat(60.0)))), stone(0.015, 0.35)));
}
