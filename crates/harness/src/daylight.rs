use bevy::{camera::Hdr, prelude::*, render::renderer::RenderAdapterInfo};
use bevy_opencl::prelude::*;

use crate::affordable_msaa;

/// A system that spawns a sun, a sky, the overlay and a camera at `eye`.
pub fn daylight(
    eye: Transform,
) -> impl Fn(Commands, ResMut<Assets<Image>>, Res<RenderAdapterInfo>) {
    move |mut commands, mut images, adapter| {
        let haze = Color::srgb(0.62, 0.72, 0.85);
        let (top, ground) = (Color::srgb(0.3, 0.5, 0.95), Color::srgb(0.35, 0.3, 0.26));
        let sky =
            EnvironmentMapLight::hemispherical_gradient(&mut images, top, Color::WHITE, ground);
        let falloff = FogFalloff::Linear {
            start: 2.0 * eye.translation.length(),
            end: 6.0 * eye.translation.length(),
        };
        commands.spawn((
            (Camera3d::default(), Hdr, affordable_msaa(&adapter), eye),
            EnvironmentMapLight { intensity: 700.0, ..sky },
            DistanceFog { color: haze, falloff, ..default() },
        ));
        commands.spawn((
            DirectionalLight { illuminance: 6000.0, shadow_maps_enabled: true, ..default() },
            Transform::from_xyz(-4.0, 6.0, 2.5).looking_at(Vec3::ZERO, Vec3::Y),
        ));
        commands.insert_resource(ClearColor(haze));
        commands.spawn(ClOverlay);
    }
}
