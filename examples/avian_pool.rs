//! Avian's crates, barrels and balls in a wave pool of our water. Everything here is an ordinary
//! Avian collider or body, and only `spawn_water` knows of OpenCL. Click to drop a crate, and press
//! Space for a block of steel.

use std::f32::consts::{FRAC_PI_2, TAU};

use avian3d::prelude::*;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

/// The water's length, depth and width.
const WATER: Vec3 = vec3(7.0, 0.9, 4.0);
/// In metres.
const CLARITY: f32 = 1.0;
const WALL_HEIGHT: f32 = 1.45;
const WAVE_PERIOD: f32 = 1.7;
const WAVE_STROKE: f32 = 0.6;

const STONE: Color = Color::srgb(0.85, 0.82, 0.76);
const PINE: Color = Color::srgb(0.8, 0.58, 0.3);
const OAK: Color = Color::srgb(0.42, 0.25, 0.12);
const RED: Color = Color::srgb(0.85, 0.15, 0.1);
const YELLOW: Color = Color::srgb(0.9, 0.68, 0.12);
const STEEL: Color = Color::srgb(0.2, 0.21, 0.24);

#[derive(Component)]
struct WaveMaker;

fn main() -> AppExit {
    let eye = Transform::from_xyz(3.5, 3.0, 5.1).looking_at(vec3(0.35, 0.55, 0.0), Vec3::Y);
    harness::example_app("avian_pool")
        .add_plugins(PhysicsPlugins::default())
        .add_systems(Startup, (harness::daylight(eye), spawn_water, spawn_pool, spawn_cargo))
        .add_systems(FixedUpdate, make_waves)
        .add_systems(Update, drop_things)
        .run()
}

fn spawn_water(mut commands: Commands, cl: Res<ClContext>, flags: Res<Flags>) {
    let count = flags.count_for(&cl, 400_000, 6000);
    let spacing = (WATER.element_product() / count as f32).cbrt();
    commands.insert_resource(MatterSettings { spacing: Some(spacing), ..default() });
    commands.spawn((
        Fluid { clarity: CLARITY, ..Fluid::water() }.filling(Cuboid::from_size(WATER)),
        Transform::from_xyz(0.0, WATER.y / 2.0, 0.0),
    ));
}

#[derive(SystemParam)]
struct Workshop<'w, 's> {
    commands: Commands<'w, 's>,
    assets: Res<'w, AssetServer>,
}

impl Workshop<'_, '_> {
    fn look(
        &self,
        shape: impl Into<Mesh>,
        color: Color,
    ) -> (Mesh3d, MeshMaterial3d<StandardMaterial>) {
        let material = self.assets.add(StandardMaterial::from_color(color));
        (Mesh3d(self.assets.add(shape.into())), MeshMaterial3d(material))
    }

    fn solid<S: Into<Mesh> + IntoCollider<Collider>>(
        &self,
        shape: S,
        color: Color,
    ) -> impl Bundle + use<S> {
        (shape.collider(), self.look(shape, color))
    }

    fn body(&mut self, parts: impl Bundle, density: f32, place: Transform) -> EntityCommands<'_> {
        let body = (RigidBody::Dynamic, ColliderDensity(density), TransformInterpolation);
        self.commands.spawn((body, parts, place))
    }

    fn wooden_crate(&mut self, side: f32, density: f32, place: Transform) -> EntityCommands<'_> {
        let beam = |axis: Vec3| Cuboid::from_size((0.14 + 0.87 * axis) * side);
        let edges = Vec3::AXES.into_iter().flat_map(|axis| {
            [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)].map(|(a, b)| {
                let middle = (axis.yzx() * a + axis.zxy() * b) * 0.445 * side;
                Mesh::from(beam(axis)).translated_by(middle)
            })
        });
        let frame = edges.reduce(|mut frame, edge| {
            frame.merge(&edge).expect("boxes have the same attributes");
            frame
        });
        let frame = self.look(frame.expect("a box has edges"), OAK);
        let boards = self.solid(Cuboid::from_length(side), PINE);
        self.body((boards, children![frame]), density, place)
    }
}

fn spawn_pool(mut shop: Workshop) {
    let ground = shop.look(Plane3d::new(Vec3::Y, Vec2::splat(200.0)), Color::srgb(0.3, 0.31, 0.33));
    shop.commands.spawn((ground, Transform::from_xyz(0.0, -0.2, 0.0)));
    let slab = Cuboid::from_size(WATER.with_y(0.4));
    let tiles = harness::tiles(&shop.assets, 2.5 * WATER.xz());
    let floor = (slab.collider(), Mesh3d(shop.assets.add(slab.into())), tiles);
    shop.commands.spawn((RigidBody::Static, floor, Transform::from_xyz(0.0, -0.2, 0.0)));
    for outward in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
        // The walls go on up unseen, and all but the far one are cut away to show the water.
        let edge = outward * WATER / 2.0;
        let wall = (RigidBody::Static, Collider::half_space(-outward));
        shop.commands.spawn((wall, Transform::from_translation(edge)));
        let height = if outward == Vec3::NEG_Z { WALL_HEIGHT } else { 0.1 };
        let size = (WATER + 0.4) * (1.0 - outward.abs()) + 0.2 * outward.abs();
        let look = shop.look(Cuboid::from_size(size.with_y(height + 0.2)), STONE);
        let middle = (edge + 0.1 * outward).with_y(height / 2.0 - 0.1);
        shop.commands.spawn((look, Transform::from_translation(middle)));
    }
    let ram = shop.solid(Cuboid::new(0.8, WALL_HEIGHT, WATER.z), YELLOW);
    let place = Transform::from_xyz(-WATER.x / 2.0 - 0.3, WALL_HEIGHT / 2.0, 0.0);
    shop.commands.spawn((WaveMaker, RigidBody::Kinematic, TransformInterpolation, ram, place));
}

fn spawn_cargo(mut shop: Workshop) {
    let at = |x, height, z| {
        Transform::from_xyz(x, WATER.y + height, z).with_rotation(Quat::from_rotation_y(x + z))
    };
    for (side, density, place) in [
        (0.7, 200.0, at(-1.7, 0.4, 1.1)),
        (0.55, 450.0, at(0.2, 0.9, 1.3)),
        (0.6, 180.0, at(2.4, 1.6, -1.1)),
        (0.45, 800.0, at(-1.9, 0.5, -0.2)),
    ] {
        shop.wooden_crate(side, density, place);
    }

    // A raft of logs, with a crate on board.
    let logs = [-2.0, -1.0, 0.0, 1.0, 2.0].map(|nth| {
        let place = Transform::from_xyz(0.0, 0.0, 0.29 * nth);
        let log = shop.solid(Cylinder::new(0.15, 1.9), OAK);
        (log, ColliderDensity(250.0), place.with_rotation(Quat::from_rotation_z(FRAC_PI_2)))
    });
    shop.body(
        (Visibility::default(), Children::spawn(SpawnIter(logs.into_iter()))),
        250.0,
        at(0.4, 0.15, -0.6),
    );
    shop.wooden_crate(0.5, 200.0, at(0.5, 0.56, -0.55));

    for (color, place) in
        [(RED, at(1.7, 0.5, 0.9)), (Color::srgb(0.1, 0.5, 0.25), at(-1.4, 0.6, -1.4))]
    {
        let barrel = shop.solid(Cylinder::new(0.25, 0.75), color);
        shop.body(barrel, 400.0, place * Transform::from_rotation(Quat::from_rotation_x(1.2)));
    }
    for (hue, place) in
        [(48.0, at(2.7, 1.0, 0.4)), (330.0, at(-0.7, 1.4, 0.7)), (20.0, at(2.6, 0.6, 1.4))]
    {
        let ball = shop.solid(Sphere::new(0.26), Color::hsl(hue, 0.95, 0.55));
        shop.body(ball, 60.0, place);
    }
}

fn make_waves(mut velocity: Single<&mut LinearVelocity, With<WaveMaker>>, time: Res<Time>) {
    let rate = TAU / WAVE_PERIOD;
    velocity.x = WAVE_STROKE / 2.0 * rate * (rate * time.elapsed_secs_wrapped()).sin();
}

fn drop_things(
    mut shop: Workshop,
    (keys, buttons): (Res<ButtonInput<KeyCode>>, Res<ButtonInput<MouseButton>>),
    camera: Single<(&Camera, &GlobalTransform)>,
    window: Option<Single<&Window>>,
) {
    if keys.just_pressed(KeyCode::Space) {
        let block = shop.solid(Cuboid::from_length(0.5), STEEL);
        shop.body(block, 7800.0, Transform::from_xyz(fastrand::f32() * 4.0 - 2.0, 4.0, 0.0));
    }
    if buttons.just_pressed(MouseButton::Left)
        && let Some(pointer) = window.and_then(|window| window.cursor_position())
        && let Ok(ray) = camera.0.viewport_to_world(camera.1, pointer)
        && let Some(target) =
            ray.plane_intersection_point(Vec3::Y * WATER.y, InfinitePlane3d::default())
    {
        let inside = (WATER / 2.0 - 0.5).with_y(0.0);
        let start = target.clamp(0.6 * Vec3::X - inside, inside).with_y(3.0);
        let tumble = AngularVelocity(ray.direction * 4.0);
        shop.wooden_crate(0.55, 300.0, Transform::from_translation(start)).insert(tumble);
    }
}
