//! Particles that give birth to others.

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::{lab::*, support::*};

#[test]
fn ten_thousand_deaths_at_once_give_all_their_children_at_the_right_place_and_age() {
    let mut lab = Lab::at(10);
    let child = ParticleEffect { burst: 7, inherit_velocity: 0.5, ..still() };
    let parent =
        ParticleEffect { burst: 10_000, speed: 4.0..=4.0, lifetime: 0.25..=0.25, ..still() };
    let emitter = lab.emitter(with_child(parent, EmitOn::Death, child), ());
    let parts = lab.parts_after(10, emitter);
    assert_eq!([0, 1].map(|part| parts[part].particles.len()), [0, 70_000]);
    for child in &parts[1].particles {
        assert!((child.age - 0.75).abs() < 1e-5);
        assert_near(child.position, child.velocity.normalize() * (1.0 + 2.0 * 0.75), 1e-4);
    }
    assert_eq!(lab.app.take_errors(), []);
}

#[test]
fn children_take_their_parents_colour_and_size_down_to_grandchildren() {
    let mut lab = Lab::at(10);
    let heir = ParticleEffect {
        burst: 2,
        inherit_color: true,
        inherit_size: true,
        scale: 2.0..=2.0,
        ..still()
    };
    let child =
        with_child(ParticleEffect { lifetime: 0.1..=0.3, ..heir.clone() }, EmitOn::Death, heir);
    let tints = vec![LinearRgba::rgb(8.0, 0.5, 0.25)];
    let parent = ParticleEffect {
        burst: 3,
        lifetime: 0.1..=0.3,
        scale: 3.0..=3.0,
        tints: tints.clone(),
        ..still()
    };
    let emitter = lab.emitter(with_child(parent, EmitOn::Death, child), ());
    let looks =
        lab.parts_after(12, emitter).remove(2).particles.into_iter().map(|it| (it.color, it.size));
    assert_eq!(Vec::from_iter(looks), [(tints[0], 12.0); 12]);
}

#[test]
fn a_splash_leaves_along_the_normal_and_dead_rain_gives_its_memory_back_early() {
    let mut lab = Lab::at(20);
    let normal = vec3(0.6, 0.8, 0.0);
    lab.app.spawn(SimCollider::from(InfinitePlane3d::new(normal)));
    let collision = Some(ParticleCollision { kills: true, ..default() });
    let rain =
        ParticleEffect { rate: 20_000.0, velocity: Vec3::NEG_Y * 10.0, collision, ..still() };
    let splash = ParticleEffect { burst: 1, velocity: Vec3::Y, lifetime: 0.5..=0.5, ..still() };
    let emitter = lab
        .emitter(with_child(rain, EmitOn::Collision, splash), Transform::from_xyz(0.0, 2.0, 0.0));
    lab.app.steps(20);
    let memory = lab.memory();
    let splashes = lab.parts_after(60, emitter).remove(1).particles;
    // Those of the last step are still on their way.
    assert!(splashes.len().abs_diff(9000) <= 2, "{}", splashes.len());
    splashes.iter().for_each(|it| assert_near(it.position, normal * it.age, 1e-3));
    assert!(lab.memory() <= memory);
}

#[test]
fn a_particle_sheds_children_evenly_along_its_arc_at_any_frame_rate_and_in_a_prewarm() {
    for (frame_rate, prewarm, steps) in [(10, 0.0, 20), (240, 0.0, 480), (10, 1.5, 5)] {
        let mut lab = Lab::at(frame_rate);
        let (velocity, gravity) = (vec3(3.0, 9.0, 0.0), Vec3::NEG_Y * 9.0);
        let parent = ParticleEffect {
            burst: 1,
            velocity,
            gravity,
            prewarm,
            lifetime: 1.01..=1.01,
            ..still()
        };
        let effect = with_child(parent, EmitOn::Life, ParticleEffect { rate: 70.0, ..still() });
        let emitter = lab.emitter(effect, ());
        let children = lab.parts_after(steps, emitter).remove(1).particles;
        assert_eq!(children.len(), 70);
        for (child, number) in children.iter().zip(1..) {
            let time = number as f32 / 70.0;
            assert_near(child.position, velocity * time + gravity * time * time / 2.0, 2e-3);
            assert!((child.age - (2.0 - time)).abs() < 1e-3);
        }
    }
}

#[test]
fn a_seed_gives_the_same_children_whether_or_not_the_device_lags() {
    let child = ParticleEffect { burst: 3, drag: 0.7, speed: 1.0..=2.0, ..still() };
    let parent = ParticleEffect { burst: 2000, speed: 1.0..=1.0, lifetime: 0.1..=1.0, ..still() };
    let run = |lags: bool| {
        let mut lab = Lab::at(10);
        let effect = with_child(parent.clone(), EmitOn::Death, child.clone());
        let emitter = lab.emitter(effect, EmitterControl::seeded(5));
        for _ in 0..7 {
            let stall = lags.then(|| lab.app.stall());
            lab.app.update();
            lab.app.update();
            drop(stall);
            bevy_opencl::wait_for_device(lab.app.world_mut());
        }
        lab.parts_after(1, emitter).remove(1).particles
    };
    let prompt = run(false);
    assert!(prompt.len() == 6000 && prompt == run(true));
}

#[test]
fn clearing_forgets_the_children_that_were_on_their_way() {
    let mut lab = Lab::at(10);
    let parent = ParticleEffect { burst: 5, lifetime: 0.05..=0.05, ..still() };
    let emitter =
        lab.emitter(with_child(parent, EmitOn::Death, ParticleEffect { burst: 1, ..still() }), ());
    lab.app.steps(1);
    lab.control(emitter).clear();
    assert!(lab.parts_after(5, emitter).iter().all(|part| part.particles.is_empty()));
}
