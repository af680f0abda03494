//! What the tests of fluids and grains share.

use bevy::prelude::*;
use bevy_opencl::{physics::MatterParticle, prelude::*};
use harness::MatterLab;

use crate::support::*;

pub const GRAVITY: f32 = 9.81;

pub fn matter_app(spacing: f32) -> App {
    let mut app = compute_app();
    app.set_spacing(spacing);
    app
}

pub fn weightless_app(spacing: f32) -> App {
    let mut app = matter_app(spacing);
    set_gravity(&mut app, Vec3::ZERO);
    app
}

pub fn set_gravity(app: &mut App, gravity: Vec3) {
    app.world_mut().resource_mut::<SimGravity>().set(gravity).unwrap();
}

pub fn settings(app: &mut App) -> Mut<'_, MatterSettings> {
    app.world_mut().resource_mut()
}

pub fn simulation(app: &mut App) -> Mut<'_, MatterSimulation> {
    app.world_mut().resource_mut()
}

/// An entity with particles at these places and velocities.
pub fn scatter(
    app: &mut App,
    material: impl Bundle,
    particles: impl IntoIterator<Item = [Vec3; 2]>,
) -> Entity {
    let mut matter = Matter::default();
    particles.into_iter().for_each(|[position, velocity]| matter.add(position, velocity));
    app.spawn((material, matter))
}

/// The particles after this many more frames, with no error on the way.
pub fn after(app: &mut App, frames: usize, entity: Entity) -> Vec<MatterParticle> {
    app.steps(frames - 1);
    let particles = app.step_and_read(entity);
    assert_eq!(app.take_errors(), []);
    particles
}

pub fn mean(particles: &[MatterParticle], of: impl Fn(&MatterParticle) -> f32) -> f32 {
    (particles.iter().map(|it| f64::from(of(it))).sum::<f64>() / particles.len() as f64) as f32
}

pub fn most(particles: &[MatterParticle], of: impl Fn(&MatterParticle) -> f32) -> f32 {
    particles.iter().map(of).max_by(f32::total_cmp).unwrap()
}

pub fn speed(particle: &MatterParticle) -> f32 {
    particle.velocity.length()
}

pub fn height(particle: &MatterParticle) -> f32 {
    particle.position.y
}

#[track_caller]
pub fn assert_near(got: f32, expected: f32, share: f32) {
    assert!(
        (got - expected).abs() <= share * expected.abs(),
        "{got} is not within {share} of {expected}"
    );
}

#[track_caller]
pub fn assert_below(got: f32, limit: f32) {
    assert!(got < limit, "{got} is not below {limit}");
}
