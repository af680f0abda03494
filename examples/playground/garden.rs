//! The evening light, the camera, the ground and the breeze.

use avian3d::prelude::*;
use bevy::{
    light::CascadeShadowConfigBuilder, post_process::bloom::Bloom, prelude::*,
    render::renderer::RenderAdapterInfo,
};
use bevy_opencl::prelude::*;

use crate::{
    player::Player,
    pool::POOL,
    states::Level,
    workshop::{Workshop, matte},
};

/// Where the player can walk, in X and Z.
pub const GARDEN: Rect = Rect { min: vec2(-12.0, -7.0), max: vec2(9.0, 6.0) };
/// From the player to the camera.
pub const EYE: Vec3 = vec3(4.2, 1.9, 4.4);

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, spawn_evening)
        .add_systems(OnEnter(Level), (spawn_ground, spawn_trees))
        .add_systems(Update, follow_player);
}

fn spawn_evening(
    mut commands: Commands,
    mut images: ResMut<Assets<Image>>,
    adapter: Res<RenderAdapterInfo>,
) {
    let haze = Color::srgb(0.2, 0.22, 0.38);
    let (top, horizon) = (Color::srgb(0.4, 0.55, 1.0), Color::srgb(0.8, 0.7, 0.85));
    let sky = EnvironmentMapLight::hemispherical_gradient(&mut images, top, horizon, Color::BLACK);
    let falloff = FogFalloff::Linear { start: 12.0, end: 40.0 };
    commands.spawn((
        (Camera3d::default(), Bloom::NATURAL, harness::affordable_msaa(&adapter)),
        EnvironmentMapLight { intensity: 450.0, ..sky },
        DistanceFog { color: haze, falloff, ..default() },
    ));
    let color = Color::srgb(1.0, 0.78, 0.55);
    commands.spawn((
        DirectionalLight { color, illuminance: 2600.0, shadow_maps_enabled: true, ..default() },
        CascadeShadowConfigBuilder { num_cascades: 1, maximum_distance: 22.0, ..default() }.build(),
        Transform::from_xyz(1.0, 3.2, 6.0).looking_at(vec3(2.5, 0.0, 0.0), Vec3::Y),
    ));
    commands.insert_resource(ClearColor(haze));
}

fn spawn_ground(mut shop: Workshop) {
    let land = GARDEN.inflate(50.0);
    for slab in around(POOL.inflate(0.1), land) {
        let (shape, place) = block(slab, -1.0, 0.0);
        shop.solid(shape, matte(Color::srgb(0.13, 0.22, 0.07)), place);
    }
    for (inward, place) in sides(GARDEN) {
        let only_for_avian = SimLayers::NONE;
        shop.spawn((RigidBody::Static, Collider::half_space(inward), place, only_for_avian));
    }
    shop.spawn(ForceField::Wind { velocity: vec3(-0.5, 0.0, -1.0), drag: 0.001 });
}

fn spawn_trees(mut shop: Workshop) {
    let hedge = matte(Color::srgb(0.08, 0.2, 0.09));
    for side in around(GARDEN, GARDEN.inflate(0.7)) {
        let (shape, place) = block(side, 0.0, 0.7);
        shop.spawn((shop.look(shape, hedge.clone()), place));
    }
    let (tier, mut random) =
        (shop.look(Cone::new(0.3, 0.5).mesh().resolution(10), hedge), fastrand::Rng::with_seed(1));
    for _ in 0..150 {
        let at = vec2(random.f32(), random.f32()) * 36.0 - 26.0;
        // None stands on the camera's side.
        if at.cmplt(GARDEN.min - 2.0).any() {
            let height = 3.0 + 3.0 * random.f32();
            for (up, width) in [(0.3, 1.0), (0.55, 0.8), (0.75, 0.55)] {
                let place = Transform::from_xyz(at.x, up * height, at.y);
                shop.spawn((tier.clone(), place.with_scale(height * vec3(width, 1.0, width))));
            }
        }
    }
}

fn follow_player(
    mut camera: Single<&mut Transform, (With<Camera>, Without<Player>)>,
    player: Single<&Transform, With<Player>>,
) {
    let target = player.translation.with_y(0.9) + Vec3::NEG_X;
    **camera = Transform::from_translation(target + EYE).looking_at(target, Vec3::Y);
}

/// A box over an area, between two heights.
pub fn block(area: Rect, bottom: f32, top: f32) -> (Cuboid, Transform) {
    let place = Transform::from_xyz(area.center().x, bottom.midpoint(top), area.center().y);
    (Cuboid::new(area.width(), top - bottom, area.height()), place)
}

/// The four areas that frame `hole`.
pub fn around(hole: Rect, outer: Rect) -> [Rect; 4] {
    [
        Rect::new(outer.min.x, outer.min.y, hole.min.x, outer.max.y),
        Rect::new(hole.max.x, outer.min.y, outer.max.x, outer.max.y),
        Rect::new(hole.min.x, outer.min.y, hole.max.x, hole.min.y),
        Rect::new(hole.min.x, hole.max.y, hole.max.x, outer.max.y),
    ]
}

/// The inward normal of each side of an area, and a place on it.
pub fn sides(area: Rect) -> [(Vec3, Transform); 4] {
    let [min, max] = [area.min, area.max].map(|at| Transform::from_xyz(at.x, 0.0, at.y));
    [(Vec3::X, min), (Vec3::Z, min), (Vec3::NEG_X, max), (Vec3::NEG_Z, max)]
}
