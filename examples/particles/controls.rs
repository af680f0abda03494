//! The orbit camera, and the attractor that follows the pointer.

use bevy::{
    input::mouse::{AccumulatedMouseMotion, AccumulatedMouseScroll, MouseScrollUnit},
    prelude::*,
};
use bevy_opencl::prelude::*;

use crate::stage::CENTER;

const POINTER_PULL: f32 = 45.0;

pub fn plugin(app: &mut App) {
    app.insert_resource(Viewpoint { yaw: 0.4, pitch: 0.3, distance: 13.0 })
        .add_systems(Startup, spawn_attractor)
        .add_systems(Update, (orbit_camera, follow_pointer).chain());
}

#[derive(Resource)]
struct Viewpoint {
    yaw: f32,
    pitch: f32,
    distance: f32,
}

fn spawn_attractor(mut commands: Commands) {
    commands.spawn(attractor(0.0));
}

fn attractor(strength: f32) -> ForceField {
    ForceField::Attractor { strength, radius: 1.2 }
}

fn orbit_camera(
    mut camera: Single<&mut Transform, With<Camera>>,
    mut view: ResMut<Viewpoint>,
    buttons: Res<ButtonInput<MouseButton>>,
    motion: Res<AccumulatedMouseMotion>,
    scroll: Res<AccumulatedMouseScroll>,
    time: Res<Time>,
) {
    if buttons.pressed(MouseButton::Left) {
        view.yaw -= motion.delta.x * 0.005;
        view.pitch = (view.pitch + motion.delta.y * 0.005).clamp(-0.08, 1.5);
    } else {
        view.yaw += time.delta_secs() * 0.06;
    }
    let zoom = scroll.delta.y * if scroll.unit == MouseScrollUnit::Line { 0.1 } else { 0.002 };
    view.distance = (view.distance * (-zoom).exp()).clamp(2.0, 40.0);
    camera.rotation = Quat::from_euler(EulerRot::YXZ, view.yaw, -view.pitch, 0.0);
    camera.translation = CENTER + camera.back() * view.distance;
}

/// Puts the attractor under the pointer, as far from the camera as the planet is.
fn follow_pointer(
    field: Single<(&mut ForceField, &mut Transform)>,
    camera: Single<(&Camera, &GlobalTransform)>,
    window: Option<Single<&Window>>,
) {
    let ((mut field, mut transform), (camera, eye)) = (field.into_inner(), *camera);
    let pointer = window.and_then(|window| window.cursor_position());
    let ray = pointer.and_then(|pointer| camera.viewport_to_world(eye, pointer).ok());
    let target =
        ray.and_then(|ray| ray.plane_intersection_point(CENTER, InfinitePlane3d::new(eye.back())));
    *field = attractor(target.map_or(0.0, |_| POINTER_PULL));
    transform.translation = target.unwrap_or(CENTER);
}
