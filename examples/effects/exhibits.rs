//! The effects, and the things that they light and strike.

use std::f32::consts::{FRAC_PI_2, TAU};

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

pub const NIGHT: Color = Color::linear_rgb(0.001, 0.0015, 0.004);
pub const FIRE: Vec3 = vec3(-1.2, 0.0, 3.0);
pub const HUT: Vec3 = vec3(-8.0, 0.0, -2.0);
pub const GRINDER: Vec3 = vec3(3.0, 0.0, 3.0);
pub const RIBBONS: Vec3 = vec3(8.5, 3.0, -4.0);
pub const FIREWORKS: Vec3 = vec3(-5.0, 0.0, -22.0);
pub const GALAXY: Vec3 = vec3(17.0, 15.0, -28.0);

pub fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(NIGHT))
        .insert_resource(GlobalAmbientLight { brightness: 12.0, ..default() })
        .add_systems(Startup, (land, campfire, hut, grinder, sky))
        .add_systems(Update, (weave, give_debris_a_mesh.run_if(resource_exists::<Debris>)));
}

#[derive(SystemParam)]
struct Builder<'w, 's> {
    commands: Commands<'w, 's>,
    assets: Res<'w, AssetServer>,
}

impl Builder<'_, '_> {
    fn effect(&mut self, name: &str, transform: Transform) -> EntityCommands<'_> {
        let effect = self.assets.load(format!("effects/{name}.effect.ron"));
        self.commands.spawn((ParticleEmitter(effect), transform))
    }

    /// Something that is both drawn and collided with.
    fn solid(&mut self, mesh: impl Into<Mesh>, color: [f32; 3], transform: Transform) {
        let mesh = self.assets.add(mesh.into());
        let base_color = LinearRgba::from_f32_array_no_alpha(color).into();
        let material = StandardMaterial { base_color, perceptual_roughness: 0.6, ..default() };
        let material = MeshMaterial3d(self.assets.add(material));
        self.commands.spawn((SimCollider::from(mesh.clone()), Mesh3d(mesh), material, transform));
    }

    fn lamp(&mut self, color: Color, intensity: f32, place: Vec3) {
        let light = PointLight { color, intensity, ..default() };
        self.commands.spawn((light, Transform::from_translation(place)));
    }
}

fn at(place: Vec3) -> Transform {
    Transform::from_translation(place)
}

fn land(mut build: Builder) {
    build.solid(Plane3d::new(Vec3::Y, Vec2::splat(200.0)), [0.09, 0.1, 0.11], default());
    let color = Color::srgb(0.65, 0.75, 1.0);
    let moon =
        DirectionalLight { color, illuminance: 450.0, shadow_maps_enabled: true, ..default() };
    build.commands.spawn((moon, Transform::default().looking_to(vec3(-0.6, -0.8, -0.5), Vec3::Y)));
}

fn campfire(mut build: Builder) {
    build.effect("fire", at(FIRE + Vec3::Y * 0.3));
    build.effect("smoke", at(FIRE + vec3(0.0, 1.1, -0.1)));
    build.lamp(Color::srgb(1.0, 0.5, 0.18), 1.6e5, FIRE + vec3(0.0, 1.0, 0.2));
    for turn in (0..12).map(|index| Quat::from_rotation_y(index as f32 * TAU / 12.0)) {
        let stone = at(FIRE + turn * vec3(0.85, 0.05, 0.0)).with_rotation(turn);
        build.solid(Sphere::new(0.2), [0.12; 3], stone.with_scale(vec3(0.8, 0.7, 1.05)));
    }
    for turn in (0..5).map(|index| Quat::from_rotation_y(index as f32 * TAU / 5.0)) {
        let log =
            at(FIRE + turn * vec3(0.3, 0.2, 0.0)).with_rotation(turn * Quat::from_rotation_z(1.05));
        build.solid(Cylinder::new(0.07, 0.85), [0.02, 0.012, 0.008], log);
    }
}

fn hut(mut build: Builder) {
    build.effect("rain", at(HUT + vec3(-0.6, 8.0, 0.5)));
    build.lamp(Color::srgb(1.0, 0.75, 0.4), 7e4, HUT + Vec3::Y * 1.9);
    for side in [-1.0, 1.0] {
        let slope =
            at(HUT + vec3(side * 0.95, 2.6, 0.0)).with_rotation(Quat::from_rotation_z(side * -0.5));
        build.solid(Cuboid::new(2.2, 0.03, 3.2), [0.3, 0.07, 0.04], slope);
        for end in [-1.3, 1.3] {
            let post = at(HUT + vec3(side * 1.5, 1.13, end));
            build.solid(Cylinder::new(0.07, 2.26), [0.3, 0.18, 0.09], post);
        }
    }
    build.solid(Cuboid::new(1.4, 0.5, 0.6), [0.3, 0.18, 0.09], at(HUT + Vec3::Y * 0.25));
}

/// Waits for its file, which cannot name a mesh that is made in code.
#[derive(Resource)]
struct Debris(Handle<ParticleEffect>);

fn grinder(mut build: Builder) {
    let nozzle = GRINDER + vec3(-0.4, 1.15, 0.0);
    build.effect("sparks", at(nozzle).with_rotation(Quat::from_rotation_z(-1.35)));
    build.lamp(Color::srgb(1.0, 0.6, 0.25), 4e4, nozzle + vec3(1.0, 0.2, 0.4));
    let wheel = at(nozzle - Vec3::Y * 0.36).with_rotation(Quat::from_rotation_x(FRAC_PI_2));
    build.solid(Cylinder::new(0.33, 0.1), [0.3; 3], wheel);
    build.solid(Cuboid::new(0.2, 0.8, 0.06), [0.1; 3], at(nozzle - vec3(0.0, 0.75, 0.09)));
    build.solid(Sphere::new(0.55), [0.2; 3], at(GRINDER + vec3(2.6, 0.55, 0.0)));
    build.effect("debris", at(GRINDER + vec3(-0.6, 0.1, -3.0)));
    build.commands.insert_resource(Debris(build.assets.load("effects/debris.effect.ron")));
}

fn give_debris_a_mesh(
    debris: Res<Debris>,
    mut effects: ResMut<Assets<ParticleEffect>>,
    assets: Res<AssetServer>,
) {
    let effect = effects.get_mut(&debris.0);
    if let Some(mut effect) = effect.filter(|it| it.style.geometry == ParticleGeometry::Quad) {
        effect.style.geometry = ParticleGeometry::Mesh(assets.add(Cuboid::default().into()).into());
    }
}

/// The phase of a ribbon's head.
#[derive(Component)]
struct Weaver(f32);

fn sky(mut build: Builder, flags: Res<Flags>) {
    build.effect("fireworks", at(FIREWORKS));
    let tilt = Quat::from_rotation_z(0.35) * Quat::from_rotation_x(1.0);
    let stars = EffectOverrides { burst: flags.count, ..default() };
    build.effect("galaxy", at(GALAXY).with_rotation(tilt)).insert(stars);
    for share in (0..9).map(|index| index as f32 / 9.0) {
        let tint = Some(Color::hsl(165.0 + 170.0 * share, 1.0, 0.55).into());
        let weaver = (Weaver(share * TAU), EffectOverrides { tint, ..default() });
        build.effect("ribbon", default()).insert(weaver);
    }
}

fn weave(heads: Query<(&Weaver, &mut Transform)>, time: Res<Time>) {
    for (Weaver(phase), mut transform) in heads {
        let angle = 1.7 * time.elapsed_secs() + phase;
        let around = Vec2::from_angle(1.5 * angle + phase);
        let on_torus = vec3(1.6 + 0.7 * around.x, 1.7 * around.y, 0.0);
        transform.translation = RIBBONS + Quat::from_rotation_y(angle) * on_torus;
    }
}
