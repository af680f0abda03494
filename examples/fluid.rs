//! A dam breaks in a tiled pool. Move the pointer to stir it with the paddle, which glows under the
//! water's push. Space drops a ball of honey, and R starts again.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::Flags;

/// Half of the pool's length and width.
const POOL: Vec2 = vec2(4.0, 2.0);
const DAM: Vec3 = vec3(3.2, 1.6, 4.0);
const PADDLE_SPEED: f32 = 3.0;

fn main() -> AppExit {
    let eye = Transform::from_xyz(3.0, 3.3, 6.0).looking_at(vec3(0.2, 0.1, 0.0), Vec3::Y);
    harness::example_app("fluid")
        .add_systems(Startup, (harness::daylight(eye), spawn_pool, spawn_water))
        .add_systems(Update, (move_paddle, show_load, press_keys))
        .run()
}

fn spawn_water(mut commands: Commands, cl: Res<ClContext>, flags: Res<Flags>) {
    let count = flags.count_for(&cl, 500_000, 6000);
    let spacing = Some((DAM.element_product() / count as f32).cbrt());
    commands.insert_resource(MatterSettings { spacing, ..default() });
    commands.spawn((
        Fluid::water().filling(Cuboid::from_size(DAM)),
        Transform::from_xyz(DAM.x / 2.0 - POOL.x, DAM.y / 2.0, 0.0),
    ));
}

fn spawn_pool(mut commands: Commands, assets: Res<AssetServer>) {
    let paint = |color| MeshMaterial3d(assets.add(StandardMaterial::from_color(color)));
    let floor = Mesh3d(assets.add(Plane3d::new(Vec3::Y, POOL).into()));
    commands.spawn((
        floor,
        harness::tiles(&assets, 4.0 * POOL),
        SimCollider::from(InfinitePlane3d::default()),
    ));
    let ground = Mesh3d(assets.add(Plane3d::new(Vec3::Y, Vec2::splat(200.0)).into()));
    commands.spawn((
        ground,
        paint(Color::srgb(0.3, 0.31, 0.33)),
        Transform::from_xyz(0.0, -0.01, 0.0),
    ));
    // Only a rim is drawn, so that the water shows from the side.
    for inward in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
        let half = POOL.extend(0.0).xzy();
        commands.spawn((
            SimCollider::from(InfinitePlane3d::new(inward)),
            Transform::from_translation(-inward * half),
        ));
        let rim = Cuboid::from_size(
            (2.0 * half * (1.0 - inward.abs()) + 0.3).with_y(0.2) - inward.abs() * 0.15,
        );
        let place = Transform::from_translation(-inward * (half + 0.075));
        commands.spawn((
            Mesh3d(assets.add(rim.into())),
            paint(Color::srgb(0.85, 0.82, 0.76)),
            place,
        ));
    }
    let (pillar, ball) = (Cylinder::new(0.25, 2.0), Sphere::new(0.55));
    for z in [-1.0, 1.0] {
        let look = (Mesh3d(assets.add(pillar.into())), paint(Color::srgb(0.85, 0.82, 0.76)));
        commands.spawn((SimCollider::from(pillar), look, Transform::from_xyz(0.2, 1.0, z)));
    }
    let look = (Mesh3d(assets.add(ball.into())), paint(Color::srgb(0.95, 0.7, 0.1)));
    commands.spawn((SimCollider::from(ball), look, Transform::from_xyz(1.4, 0.4, -0.9)));
    let paddle = Cuboid::new(0.08, 1.6, 1.2);
    let look = (Mesh3d(assets.add(paddle.into())), paint(Color::srgb(0.8, 0.15, 0.1)));
    commands.spawn((
        SimCollider::from(paddle),
        ColliderLoad::default(),
        look,
        Transform::from_xyz(2.2, 0.8, 0.6),
    ));
}

/// To the pointer, or to and fro if there is none.
fn move_paddle(
    mut paddle: Single<&mut Transform, With<ColliderLoad>>,
    camera: Single<(&Camera, &GlobalTransform)>,
    window: Option<Single<&Window>>,
    time: Res<Time>,
) {
    let pointer = window.and_then(|window| window.cursor_position());
    let ray = pointer.and_then(|pointer| camera.0.viewport_to_world(camera.1, pointer).ok());
    let target =
        ray.and_then(|ray| ray.plane_intersection_point(Vec3::Y * 0.8, InfinitePlane3d::default()));
    let swing = vec2(2.2 + 1.1 * (1.5 * time.elapsed_secs()).sin(), 0.6);
    let target = target.map_or(swing, Vec3::xz).clamp(0.7 - POOL, POOL - 0.7);
    let reach = PADDLE_SPEED * time.delta_secs();
    paddle.translation = paddle.translation.move_towards(vec3(target.x, 0.8, target.y), reach);
}

fn show_load(
    paddle: Single<(&ColliderLoad, &MeshMaterial3d<StandardMaterial>)>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    if let Some(mut material) = materials.get_mut(paddle.1) {
        material.emissive = LinearRgba::rgb(1.0, 0.25, 0.0) * (paddle.0.force.length() / 5000.0);
    }
}

fn press_keys(
    mut commands: Commands,
    keys: Res<ButtonInput<KeyCode>>,
    fluids: Query<Entity, With<Fluid>>,
) {
    if keys.just_pressed(KeyCode::Space) {
        commands
            .spawn((Fluid::honey().filling(Sphere::new(0.5)), Transform::from_xyz(0.2, 3.0, 1.0)));
    }
    if keys.just_pressed(KeyCode::KeyR) {
        fluids.iter().for_each(|fluid| commands.entity(fluid).despawn());
        commands.run_system_cached(spawn_water);
    }
}
