//! A wrecking ball swings through a city of bricks. Click to throw a ball, and press R to build the
//! city again.

mod city;
mod crane;

use bevy::{input::common_conditions::*, light::CascadeShadowConfigBuilder, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

fn main() -> AppExit {
    let spawn = (spawn_ground, city::spawn, crane::spawn, spawn_dust);
    harness::example_app("rigid_bodies")
        .add_systems(Startup, (set_scene, spawn).chain())
        .add_systems(Update, crane::slew)
        .add_systems(Update, throw_ball.run_if(input_just_pressed(MouseButton::Left)))
        .add_systems(Update, city::spawn.run_if(input_just_pressed(KeyCode::KeyR)))
        .add_observer(raise_dust)
        .run()
}

#[derive(Resource, Clone, Copy)]
struct Site {
    bricks: u32,
    /// The chain's length, which grows with the city. All else is in proportion to it.
    reach: f32,
}

fn set_scene(world: &mut World) -> Result {
    let bricks = world.resource::<Flags>().count_for(world.resource(), 100_000, 800);
    let reach = 4.0 + (bricks as f32).cbrt();
    world.insert_resource(Site { bricks, reach });
    let eye = Transform::from_translation(vec3(-0.5, 0.85, 1.15) * reach)
        .looking_at(vec3(0.05, 0.3, -0.15) * reach, Vec3::Y);
    let daylight = world.register_system(harness::daylight(eye));
    world.run_system(daylight)?;
    // Every cascade draws every brick.
    let cascades = CascadeShadowConfigBuilder {
        num_cascades: 2,
        first_cascade_far_bound: 1.9 * reach,
        maximum_distance: 4.5 * reach,
        ..default()
    };
    let sun = world.query_filtered::<Entity, With<DirectionalLight>>().single(world)?;
    world.entity_mut(sun).insert(cascades.build());
    Ok(())
}

fn spawn_ground(mut commands: Commands, assets: Res<AssetServer>, site: Res<Site>) {
    let earth =
        StandardMaterial { perceptual_roughness: 0.9, ..Color::srgb(0.45, 0.43, 0.38).into() };
    commands.spawn((
        SimCollider::from(InfinitePlane3d::default()),
        Mesh3d(assets.add(Plane3d::new(Vec3::Y, Vec2::splat(20.0 * site.reach)).into())),
        MeshMaterial3d(assets.add(earth)),
    ));
}

fn spawn_dust(mut commands: Commands, assets: Res<AssetServer>) {
    commands.spawn(ParticleEmitter(assets.load("effects/dust.effect.ron")));
}

/// Of the bodies that have `BodyContacts`, which are the balls.
fn raise_dust(touch: On<BodyContactStarted>, mut dust: Single<&mut EmitterControl>) {
    let BodyContact { point, impulse, other_member, .. } = touch.contact;
    if other_member.is_some() && impulse > 1000.0 {
        dust.emit(Emit::at(point, 1));
    }
}

fn throw_ball(
    mut commands: Commands,
    (window, camera): (Single<&Window>, Single<(&Camera, &GlobalTransform)>),
    (assets, site): (Res<AssetServer>, Res<Site>),
) {
    let pointer = window.cursor_position();
    let ray = pointer.and_then(|pointer| camera.0.viewport_to_world(camera.1, pointer).ok());
    let Some(ray) = ray else { return };
    let ball = Sphere::new(0.04 * site.reach);
    commands.spawn((
        SimBody::new(ball).with_density(7800.0),
        BodyControl::moving_at(ray.direction * 12.0 * site.reach.sqrt()),
        BodyContacts::default(),
        Transform::from_translation(ray.get_point(4.0 * ball.radius)),
        Mesh3d(assets.add(ball.into())),
        MeshMaterial3d(assets.add(crane::steel())),
    ));
}
