//! Every simulation in one tank, where they all push each other.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{MatterLab, Stepping};

use super::{Row, Run, bodies, check, physics::physics_app};

const SPACING: f32 = 0.05;
const DEPTH: f32 = 1.0;
/// Of water, for each body and for each cloth.
const PARTICLES_A_BODY: u32 = 50;
const PARTICLES_A_CLOTH: u32 = 25_000;
/// All have landed by then.
const UNTIMED_FRAMES: u32 = 60;

/// `count` particles of water, as many of rain, and bodies and cloths above them.
pub(super) fn spawn(app: &mut App, count: u32) -> Result<Entity> {
    let side = (count as f32 * SPACING.powi(3) / DEPTH).sqrt();
    let size = vec3(side, DEPTH, side);
    app.insert_resource(MatterSettings { spacing: Some(SPACING), ..default() });
    app.tank(Vec3::ZERO, size);
    app.fill_box(Fluid::water(), Vec3::ZERO, size);

    let spread = |nth: u32, across: u32, pitch: f32| {
        let cell = uvec3(nth % across, nth / (across * across), nth / across % across);
        (cell.as_vec3() + 0.5) * pitch + Vec3::Y * DEPTH
    };
    let across = ((side / 0.2) as u32).max(1);
    let places = (0..count / PARTICLES_A_BODY).map(|nth| spread(nth, across, 0.2));
    let crates = BodySet::from_iter(places.map(Transform::from_translation));
    let wood = SimBody::new(Cuboid::from_length(0.15)).with_density(500.0);
    let set = app.world_mut().spawn((wood, crates)).id();

    let mesh = app.world_mut().add_asset::<Mesh>(Cloth::grid(Vec2::ONE, UVec2::splat(32))?);
    for nth in 0..count / PARTICLES_A_CLOTH {
        let place = spread(nth, ((side / 1.5) as u32).max(1), 1.5) + Vec3::Y * 0.5;
        let flat =
            Transform::from_translation(place).with_rotation(Quat::from_rotation_x(FRAC_PI_2));
        app.world_mut().spawn((Cloth::default(), Mesh3d(mesh.clone()), flat));
    }

    let rain = app.world_mut().add_asset::<ParticleEffect>(ParticleEffect {
        rate: count as f32,
        lifetime: 1.0..=1.0,
        shape: EmitterShape::Box(size),
        gravity: Vec3::NEG_Y * SimGravity::STANDARD,
        collision: Some(default()),
        ..default()
    });
    let above = Transform::from_translation((size / 2.0).with_y(4.0));
    app.world_mut().spawn((ParticleEmitter(rain), above));
    Ok(set)
}

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let mut app = physics_app()?;
    let set = spawn(&mut app, run.count)?;
    for kernels in [PhysicsKernels::Bodies, PhysicsKernels::Cloth, PhysicsKernels::Matter] {
        app.world_mut().commands().queue(kernels);
    }
    app.settle()?;
    (0..UNTIMED_FRAMES).for_each(|_| app.step());
    let result = bodies::time(run, &mut app, run.count as usize)?;
    let members = bodies::step_and_read(&mut app, set)?;
    let afloat = members.iter().filter(|state| state.position.y > DEPTH / 2.0).count();
    check(afloat == (run.count / PARTICLES_A_BODY) as usize, "wood has sunk")?;
    Ok(vec![(result, Some((format!("{afloat} bodies afloat"), true)))])
}
