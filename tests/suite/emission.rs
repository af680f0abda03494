//! Where and when particles are born.

use std::f32::consts::{FRAC_PI_2, PI};

use bevy::prelude::*;
use bevy_opencl::{particles::Particle, prelude::*};
use harness::Stepping;

use crate::{lab::*, support::*};

#[test]
fn a_moving_emitter_leaves_an_even_trail_at_any_frame_rate() {
    for frame_rate in [10, 240] {
        let mut lab = Lab::at(frame_rate);
        let emitter = lab.emitter(ParticleEffect { rate: 333.5, ..still() }, ());
        lab.control(emitter).paused = true;
        lab.app.step();
        lab.control(emitter).paused = false;
        lab.app.add_systems(Update, |mut transform: Single<&mut Transform>, time: Res<Time>| {
            transform.translation.x += 100.0 * time.delta_secs();
        });
        let trail = lab.after(frame_rate as usize, emitter);
        assert_eq!(trail.len(), 333);
        for (particle, number) in trail.iter().zip(1..) {
            let birth = number as f32 / 333.5;
            assert_near(particle.position, Vec3::X * 100.0 * birth, 1e-3);
            assert!((particle.age - (1.0 - birth)).abs() < 1e-4);
        }
    }
}

#[test]
fn a_steady_stream_holds_rate_times_lifetime_in_steady_memory() {
    let mut lab = Lab::at(50);
    let emitter =
        lab.emitter(ParticleEffect { rate: 100_000.0, lifetime: 0.2..=0.6, ..default() }, ());
    let (alive, memory) = (lab.after(50, emitter).len(), lab.memory());
    assert!(alive.abs_diff(40_000) < 400, "{alive}");
    assert!(lab.after(200, emitter).len().abs_diff(40_000) < 400);
    assert_eq!(lab.memory(), memory);

    lab.app.component::<EmitterControl>(emitter).emitting = false;
    assert!(!lab.after(25, emitter).is_empty());
    assert_eq!(lab.after(8, emitter), []);
    assert!(lab.memory() < memory / 3);
}

#[test]
fn spheres_are_filled_evenly_and_particles_leave_their_centre() {
    let mut lab = Lab::at(1_000_000);
    let effect = |shape| ParticleEffect { burst: 50_000, shape, speed: 1.0..=3.0, ..still() };
    let ball = lab.emitter(effect(EmitterShape::Sphere(2.0)), ());
    let particles = lab.after(1, ball);
    let share = |holds: &dyn Fn(&Particle) -> bool| {
        particles.iter().filter(|particle| holds(particle)).count() as f32 / 50_000.0
    };
    for (measured, expected) in [
        (share(&|particle| particle.position.length() < 2.001), 1.0),
        (share(&|particle| particle.position.length() < 1.0), 1.0 / 8.0),
        (share(&|particle| particle.position.cmpgt(Vec3::ZERO).all()), 1.0 / 8.0),
        // A cap of half the radius holds 5/32 of a ball.
        (share(&|particle| particle.position.y > 1.0), 5.0 / 32.0),
        (share(&|particle| particle.velocity.length() < 1.5), 1.0 / 4.0),
        (share(&|particle| particle.velocity.angle_between(particle.position) < 0.01), 1.0),
    ] {
        assert!((measured - expected).abs() < 0.007, "{measured} is not {expected}");
    }
    let shell = lab.emitter(effect(EmitterShape::SphereSurface(2.0)), ());
    assert!(
        lab.after(1, shell).iter().all(|particle| (particle.position.length() - 2.0).abs() < 1e-3)
    );
}

#[test]
fn a_parents_rotation_turns_the_velocity_once() {
    let mut lab = Lab::at(10);
    let parent = lab.app.spawn(Transform::from_rotation(Quat::from_rotation_z(FRAC_PI_2)));
    let effect = ParticleEffect { burst: 1, velocity: Vec3::X, ..still() };
    let emitter = lab.emitter(effect, (ChildOf(parent), Transform::from_xyz(2.0, 0.0, 0.0)));
    assert_near(lab.after(10, emitter)[0].position, Vec3::Y * 3.0, 1e-5);
}

#[test]
fn an_emitter_spawned_after_transforms_propagate_starts_in_its_place() {
    let mut lab = Lab::at(10);
    let effect = lab.app.world_mut().add_asset(ParticleEffect { burst: 1, rate: 50.0, ..still() });
    lab.app.settle().unwrap();
    let parent = lab.app.spawn(Transform::from_xyz(5.0, 0.0, 0.0));
    let emitter = lab.app.spawn(());
    let late = move |mut commands: Commands| {
        _ = commands.entity(emitter).insert((ParticleEmitter(effect.clone()), ChildOf(parent)))
    };
    lab.app.add_systems(Last, late.run_if(run_once)).step();
    let positions: Vec<_> =
        lab.after(1, emitter).iter().map(|particle| particle.position).collect();
    assert_eq!(positions, [Vec3::X * 5.0; 11]);
}

#[test]
fn the_other_shapes_are_filled_evenly_and_head_as_documented() {
    let mut lab = Lab::at(1_000_000);
    // One triangle has three times the area of the other, and they face opposite ways.
    let corners =
        [[0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0., 0., 5.], [0., 1., 5.], [3., 0., 5.]];
    let mesh = lab.app.world_mut().add_asset::<Mesh>(triangle_soup(corners.map(Vec3::from).into()));
    type Share = (fn(&Particle) -> bool, f32);
    let cases: [(_, _, &[Share]); 6] = [
        (
            EmitterShape::Circle(2.0),
            0.0,
            &[
                (|it| it.position.length() < 1.0, 0.25),
                (|it| it.position.y == 0.0 && it.velocity.angle_between(it.position) < 0.01, 1.0),
            ],
        ),
        (
            EmitterShape::CircleEdge(2.0),
            0.0,
            &[
                (|it| (it.position.length() - 2.0).abs() < 1e-3, 1.0),
                (|it| it.position.x > 1.0, 1.0 / 3.0),
            ],
        ),
        (
            EmitterShape::Box(vec3(2.0, 4.0, 6.0)),
            0.0,
            &[
                (|it| it.position.abs().cmplt(vec3(1.001, 2.001, 3.001)).all(), 1.0),
                (|it| it.position.cmpgt(vec3(0.5, 0.0, -1.5)).all(), 3.0 / 32.0),
            ],
        ),
        // A cap of half the height has half the area.
        (
            EmitterShape::Cone { angle: PI / 3.0, radius: 1.0 },
            0.0,
            &[
                (|it| it.velocity.y > 0.499, 1.0),
                (|it| it.velocity.y > 0.75, 0.5),
                (|it| it.position.length() < 0.5, 0.25),
            ],
        ),
        (
            EmitterShape::Box(Vec3::ZERO),
            PI / 3.0,
            &[
                (|it| it.velocity.y > 0.75, 0.5),
                (|it| it.velocity.x > 0.0 && it.velocity.z > 0.0, 0.25),
            ],
        ),
        (
            EmitterShape::Mesh(mesh.into()),
            0.0,
            &[
                (|it| it.position.z > 4.0 && it.velocity.z < -0.99, 0.75),
                (|it| it.position.y > 0.5, 0.25),
                (|it| it.position.x / 3.0 + it.position.y < 1.001, 1.0),
            ],
        ),
    ];
    for (shape, spread, shares) in cases {
        let effect = ParticleEffect {
            burst: 30_000,
            shape: shape.clone(),
            spread,
            speed: 1.0..=1.0,
            ..still()
        };
        let emitter = lab.emitter(effect, ());
        let particles = lab.after(1, emitter);
        assert!(particles.iter().all(|it| (it.velocity.length() - 1.0).abs() < 1e-4));
        for (holds, expected) in shares {
            let share = particles.iter().filter(|it| holds(it)).count() as f32 / 30_000.0;
            assert!((share - expected).abs() < 0.009, "{shape:?}: {share} is not {expected}");
        }
    }
}

#[test]
fn a_swirl_starts_particles_anticlockwise_around_the_emitter() {
    let mut lab = Lab::at(1_000_000);
    let emitter = lab.emitter(
        ParticleEffect { burst: 50, shape: EmitterShape::CircleEdge(2.0), swirl: 6.0, ..still() },
        (),
    );
    lab.after(1, emitter)
        .iter()
        .for_each(|it| assert_near(it.velocity, 3.0 * Vec3::Y.cross(it.position), 1e-3));
}

#[test]
fn a_planar_effect_stays_in_its_plane() {
    let mut lab = Lab::at(10);
    let effect = ParticleEffect {
        burst: 500,
        planar: true,
        gravity: Vec3::Z,
        forces: vec![eddies(1e-3, 1.0)],
        speed: 1.0..=1.0,
        ..still()
    };
    let emitter = lab.emitter(effect, Transform::from_xyz(0.0, 0.0, 3.0));
    let is_on_circle =
        |it: &Particle| it.position.z == 3.0 && (it.position.xy().length() - 1.0).abs() < 0.01;
    assert!(lab.after(10, emitter).iter().all(is_on_circle));
}

#[test]
fn a_timeline_gives_the_same_births_at_any_frame_rate() {
    let timeline = EffectTimeline {
        delay: 0.33,
        duration: Some(0.25),
        bursts: vec![(0.41, 2)],
        period: Some(0.5),
        cycles: Some(3),
    };
    let mut expected = Vec::new();
    for (cycle, start) in [0.33_f32, 0.83, 1.33].into_iter().enumerate() {
        // The rate earns 2.625 particles in each cycle, and keeps the fraction.
        let earned = 2.625 * cycle as f32;
        let numbers = earned as u32 + 1..=(earned + 2.625) as u32;
        expected.push(start);
        expected.extend(numbers.map(|number| start + (number as f32 - earned) / 10.5));
        expected.extend([start + 0.41; 2]);
    }
    for frame_rate in [4, 10, 240] {
        let mut lab = Lab::at(frame_rate);
        let emitter = lab.emitter(
            ParticleEffect { burst: 1, rate: 10.5, timeline: timeline.clone(), ..still() },
            (),
        );
        let mut births = Vec::from_iter(
            lab.after(3 * frame_rate as usize, emitter).iter().map(|it| 3.0 - it.age),
        );
        births.sort_by(f32::total_cmp);
        let agree = births.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3);
        assert!(agree && births.len() == expected.len(), "{births:?} is not {expected:?}");
        lab.control(emitter).restart();
        assert_eq!(lab.after(2 * frame_rate as usize, emitter).len(), 2 * expected.len());
    }
}

#[test]
fn births_by_distance_are_evenly_spaced_inherit_velocity_and_skip_a_teleport() {
    let mut lab = Lab::at(10);
    let effect = ParticleEffect { rate_per_meter: 2.0, inherit_velocity: 0.5, ..still() };
    let emitter = lab.emitter(effect, ());
    for x in [0.0, 0.3, 0.3, 2.2, 2.6, 5.2] {
        lab.app.component::<Transform>(emitter).translation.x = x;
        lab.app.step();
    }
    lab.app.component::<Transform>(emitter).translation.x = 100.0;
    lab.control(emitter).teleported();
    let particles = lab.after(1, emitter);
    assert_eq!(particles.len(), 10);
    for (particle, number) in particles.iter().zip(1..) {
        assert_near(
            particle.position - particle.velocity * particle.age,
            Vec3::X * 0.5 * number as f32,
            1e-3,
        );
    }
    assert_near(particles[9].velocity, Vec3::X * 13.0, 1e-3);
}

#[test]
fn a_turning_emitter_sprays_evenly_within_a_frame() {
    let mut lab = Lab::at(1);
    let emitter = lab.emitter(ParticleEffect { rate: 9.0, velocity: Vec3::X, ..still() }, ());
    lab.app.step();
    lab.app.component::<Transform>(emitter).rotate_z(FRAC_PI_2);
    for (particle, number) in lab.after(1, emitter)[9..].iter().zip(1..) {
        assert_near(
            particle.velocity,
            Vec2::from_angle(number as f32 * FRAC_PI_2 / 9.0).extend(0.0),
            1e-3,
        );
    }
}

#[test]
fn any_number_of_commands_in_a_frame_emit_where_they_say_in_either_space() {
    let mut lab = Lab::at(10);
    for space in [EffectSpace::World, EffectSpace::Local] {
        let effect = ParticleEffect {
            velocity: Vec3::Y,
            inherit_color: true,
            inherit_size: true,
            space,
            ..still()
        };
        let emitter = lab.emitter(
            effect,
            Transform::from_xyz(5.0, 0.0, 0.0).with_rotation(Quat::from_rotation_x(1.0)),
        );
        let place = |index: u32| vec3(index as f32 / 100.0, 1.0, 2.0);
        for index in 0..2000 {
            let emit = Emit::at(place(index), 2).towards(Dir3::Z);
            lab.control(emitter).emit(Emit {
                velocity: Vec3::X,
                color: LinearRgba::RED,
                size: index as f32,
                ..emit
            });
        }
        let particles = lab.after(10, emitter);
        assert_eq!(particles.len(), 4000);
        for (particle, index) in particles.iter().zip(0..) {
            assert_near(particle.position, place(index / 2) + vec3(1.0, 0.0, 1.0), 1e-3);
            assert_eq!((particle.color, particle.size), (LinearRgba::RED, (index / 2) as f32));
        }
    }
}

#[test]
fn local_particles_turn_once_with_a_parent_follow_it_and_still_fall_down() {
    let mut lab = Lab::at(10);
    let parent = lab.app.spawn(Transform::from_rotation(Quat::from_rotation_z(FRAC_PI_2)));
    let (shape, space) = (EmitterShape::Box(Vec3::X), EffectSpace::Local);
    let effect = ParticleEffect {
        burst: 50,
        shape,
        velocity: Vec3::X,
        gravity: Vec3::X * 2.0,
        space,
        ..still()
    };
    let emitter = lab.emitter(effect, (ChildOf(parent), Transform::from_xyz(2.0, 0.0, 0.0)));
    lab.app.steps(9);
    lab.app.component::<Transform>(parent).translation.z = 7.0;
    for particle in lab.after(1, emitter) {
        assert_near(particle.position.with_y(0.0), vec3(1.0, 0.0, 7.0), 1e-4);
        assert!((particle.position.y - 3.0).abs() <= 0.5);
        assert_near(particle.velocity, vec3(2.0, 1.0, 0.0), 1e-4);
    }
}

#[test]
fn a_prewarmed_emitter_starts_full_with_ages_spread_and_fields_applied() {
    let mut lab = Lab::at(60);
    let forces = vec![ForceField::Wind { velocity: Vec3::X, drag: 1.0 }];
    let effect =
        ParticleEffect { rate: 1000.0, lifetime: 2.0..=2.0, prewarm: 500.0, forces, ..still() };
    let emitter = lab.emitter(effect, ());
    let particles = lab.after(1, emitter);
    assert!(particles.len().abs_diff(2000) <= 1 && lab.memory() < 200_000);
    for (particle, index) in particles.iter().zip(0..) {
        assert!((particle.age - (2.0 - index as f32 / 1000.0)).abs() < 2.1e-3);
        assert_near(particle.velocity, Vec3::X * (1.0 - (-particle.age).exp()), 1e-3);
    }
}

#[test]
fn traits_are_drawn_evenly_and_independently_from_their_ranges() {
    let mut lab = Lab::at(1);
    let tints = vec![LinearRgba::RED, LinearRgba::BLUE];
    let effect = ParticleEffect {
        burst: 20_000,
        lifetime: 2.0..=4.0,
        scale: 1.0..=3.0,
        rotation: 1.0..=1.0,
        spin: -1.0..=1.0,
        tints,
        ..still()
    };
    let emitter = lab.emitter(effect, ());
    let mut counts = [0_u32; 16];
    for it in lab.after(1, emitter) {
        let halves =
            [it.lifetime > 3.0, it.size > 2.0, it.rotation > 1.0, it.color == LinearRgba::RED];
        counts[halves.into_iter().fold(0, |cell, half| 2 * cell + usize::from(half))] += 1;
    }
    assert!(counts.iter().all(|count| count.abs_diff(1250) < 130), "{counts:?}");
}
