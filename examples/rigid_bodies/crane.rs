//! A tower crane, whose ball hangs on a chain of jointed links. Lengths are in the site's reach.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::Site;

pub const FOOT: Vec3 = vec3(0.65, 0.0, -0.1);
const BALL_RADIUS: f32 = 0.1;
const HEIGHT: f32 = 1.0 + 2.2 * BALL_RADIUS;
const LINKS: u32 = 24;
/// From the vertical, in radians.
const RELEASE_ANGLE: f32 = 1.3;
/// About Y, so that the ball swings into the city from the left.
const HEADING: f32 = 0.3;
const GIRDER: f32 = 0.05;

#[derive(Component)]
pub struct Jib;

pub fn steel() -> StandardMaterial {
    let iron = Color::srgb(0.22, 0.23, 0.26);
    StandardMaterial { metallic: 0.8, perceptual_roughness: 0.35, ..iron.into() }
}

pub fn spawn(mut commands: Commands, assets: Res<AssetServer>, site: Res<Site>) -> Result {
    let (reach, top) = (site.reach, FOOT.with_y(HEIGHT + GIRDER / 2.0));
    let at =
        |place: Vec3| Transform::from_translation(place * reach).with_scale(Vec3::splat(reach));
    let yellow = MeshMaterial3d(assets.add(StandardMaterial::from(Color::srgb(0.95, 0.68, 0.05))));
    commands.spawn((
        SimCollider::from(Cuboid::new(GIRDER, HEIGHT, GIRDER)),
        (Mesh3d(assets.add(girder(HEIGHT)?)), yellow.clone()),
        at(FOOT.with_y(HEIGHT / 2.0)),
    ));
    let arm =
        girder(1.5 * FOOT.length())?.rotated_by(Quat::from_rotation_arc(Vec3::Y, FOOT.normalize()));
    let look = (Mesh3d(assets.add(arm.translated_by(-0.3 * FOOT))), yellow);
    let mut above =
        commands.spawn((Jib, SimBody::kinematic(Cuboid::from_length(GIRDER)), look, at(top))).id();

    let (hook, down) =
        (Vec3::Y * HEIGHT, Quat::from_rotation_y(HEADING) * Quat::from_rotation_z(-RELEASE_ANGLE));
    let along = |length: f32| hook + down * Vec3::NEG_Y * length;
    let (steel, pitch) = (MeshMaterial3d(assets.add(steel())), 1.0 / LINKS as f32);
    let ring = Mesh::from(Torus::new(0.16 * pitch, 0.4 * pitch))
        .rotated_by(Quat::from_rotation_x(FRAC_PI_2))
        .scaled_by(vec3(1.0, 1.8, 1.0));
    let (ring, ball_mass) = (Mesh3d(assets.add(ring)), 20.0 * reach.powi(3));
    for nth in (0..LINKS).map(|nth| nth as f32) {
        let body =
            SimBody::new(Capsule3d::new(0.3 * pitch, 0.4 * pitch)).with_mass(ball_mass / 100.0);
        let turn = down * Quat::from_rotation_y(nth * FRAC_PI_2);
        let place = at(along((nth + 0.5) * pitch)).with_rotation(turn);
        let link = commands.spawn((body, ring.clone(), steel.clone(), place)).id();
        commands.spawn(SimJoint::ball(link, above, along(nth * pitch) * reach));
        above = link;
    }
    let sphere = Sphere::new(BALL_RADIUS);
    let ball = commands.spawn((
        (SimBody::new(sphere).with_mass(ball_mass), BodyContacts::default()),
        (Mesh3d(assets.add(sphere.mesh().uv(64, 32))), steel),
        at(along(1.0 + BALL_RADIUS)),
    ));
    let joint = SimJoint::ball(ball.id(), above, along(1.0) * reach);
    commands.spawn(joint);
    Ok(())
}

/// To and fro, so that each swing meets another street.
pub fn slew(mut jib: Single<&mut BodyControl, With<Jib>>, time: Res<Time>) {
    jib.set_spin(Vec3::NEG_Y * 0.07 * (0.2 * time.elapsed_secs()).sin());
}

/// A lattice along Y.
fn girder(length: f32) -> Result<Mesh> {
    let bar = |from: Vec3, to: Vec3, width: f32| {
        let turn = Quat::from_rotation_arc(Vec3::Y, (to - from).normalize());
        let mesh = Mesh::from(Cuboid::new(width, from.distance(to), width));
        mesh.rotated_by(turn).translated_by(from.midpoint(to))
    };
    let bays = (length / GIRDER) as u32;
    let joint = |post: u32, bay: u32| {
        let corner = vec3(GIRDER / 2.0, length * (bay as f32 / bays as f32 - 0.5), GIRDER / 2.0);
        Quat::from_rotation_y(post as f32 * FRAC_PI_2) * corner
    };
    let mut bars = (0..4).flat_map(|post| {
        let brace = move |bay| (joint(post + bay % 2, bay), joint(post + 1 - bay % 2, bay + 1));
        let braces = (0..bays).map(brace).map(|(from, to)| bar(from, to, 0.08 * GIRDER));
        braces.chain([bar(joint(post, 0), joint(post, bays), 0.14 * GIRDER)])
    });
    let mut lattice = bars.next().ok_or("a girder has bars")?;
    bars.try_for_each(|bar| lattice.merge(&bar))?;
    Ok(lattice)
}
