//! Simulated particles against closed forms.

use std::{f32::consts::FRAC_PI_2, time::Duration};

use bevy::{math::DVec3, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{ClPostUpdate, ClSystems, particles::Particle, prelude::*, world::ForceFields};
use harness::Stepping;

use crate::support::*;

struct Lab {
    app: App,
    results: Inbox<ClResult>,
}

/// Particles that stay put for as long as any test runs.
fn still() -> ParticleEffect {
    ParticleEffect { speed: 0.0..=0.0, lifetime: 1000.0..=1000.0, ..default() }
}

impl Lab {
    fn at(frames_per_second: u32) -> Self {
        let mut app = compute_app();
        app.insert_resource(TimeUpdateStrategy::ManualDuration(
            Duration::from_secs(1) / frames_per_second,
        ));
        Self { results: app.inbox(), app }
    }

    fn emitter(&mut self, effect: ParticleEffect, extra: impl Bundle) -> Entity {
        let effect = self.app.world_mut().add_asset(effect);
        self.app.spawn((ParticleEmitter(effect), extra))
    }

    fn edit(&mut self, emitter: Entity, edit: impl FnOnce(&mut ParticleEffect)) {
        let handle = self.app.component::<ParticleEmitter>(emitter).0.clone();
        edit(
            &mut self
                .app
                .world_mut()
                .resource_mut::<Assets<ParticleEffect>>()
                .get_mut(&handle)
                .unwrap(),
        );
    }

    /// The living after `steps` more steps.
    fn after(&mut self, steps: usize, emitter: Entity) -> Vec<Particle> {
        self.app.steps(steps - 1);
        self.app.component::<EmitterControl>(emitter).read_back();
        self.app.step();
        let result =
            self.results.take().pop().unwrap_or_else(|| panic!("{:?}", self.app.take_errors()));
        result.slice::<Particle>().unwrap().iter().copied().filter(Particle::is_alive).collect()
    }

    fn memory(&self) -> u64 {
        self.app.world().resource::<ClContext>().memory_in_use()
    }
}

#[track_caller]
fn assert_near(actual: Vec3, expected: Vec3, tolerance: f32) {
    assert!(actual.distance(expected) <= tolerance, "{actual} is not {expected}");
}

#[test]
fn a_burst_before_the_kernel_is_built_appears_exactly() {
    let mut app = unstarted_app(default());
    let effect = app.world_mut().add_asset(ParticleEffect { burst: 100, ..still() });
    let (emitter, results) = (app.spawn(ParticleEmitter(effect)), app.inbox::<ClResult>());
    let mut control = app.component::<EmitterControl>(emitter);
    control.burst(11);
    control.read_back();
    app.step_until(|_| {
        let count = results.take().pop().map(|result| result.slice::<Particle>().unwrap().len());
        count.inspect(|count| assert_eq!(*count, 111)).is_some()
    });
}

#[test]
fn gravity_and_drag_follow_the_exact_solution_at_any_frame_rate() {
    let (start, gravity, time) = (DVec3::new(3.0, 8.0, -1.0), DVec3::new(0.0, -9.8, 1.0), 2.0);
    for frame_rate in [10, 240] {
        let mut lab = Lab::at(frame_rate);
        for drag in [0.0, 0.1, 2.4, 300.0] {
            let effect = ParticleEffect {
                burst: 1,
                velocity: start.as_vec3(),
                gravity: gravity.as_vec3(),
                drag: drag as f32,
                ..still()
            };
            let emitter = lab.emitter(effect, Transform::from_xyz(1.0, 2.0, 3.0));
            let particle = lab.after(2 * frame_rate as usize, emitter)[0];
            let (travel, velocity) = if drag == 0.0 {
                (start * time + gravity * time * time / 2.0, start + gravity * time)
            } else {
                let (terminal, decay) = (gravity / drag, f64::exp(-drag * time));
                (
                    terminal * time + (start - terminal) * (1.0 - decay) / drag,
                    terminal + (start - terminal) * decay,
                )
            };
            assert_near(particle.position, vec3(1.0, 2.0, 3.0) + travel.as_vec3(), 1e-3);
            assert_near(particle.velocity, velocity.as_vec3(), 1e-3);
            assert!((particle.age - 2.0).abs() < 1e-4);
        }
    }
}

#[test]
fn a_moving_emitter_leaves_an_even_trail_at_any_frame_rate() {
    for frame_rate in [10, 240] {
        let mut lab = Lab::at(frame_rate);
        let emitter = lab.emitter(ParticleEffect { rate: 333.5, ..still() }, ());
        lab.app.component::<EmitterControl>(emitter).emitting = false;
        lab.app.step();
        lab.app.component::<EmitterControl>(emitter).emitting = true;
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
    assert_eq!(lab.after(6, emitter), []);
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
fn an_attractor_holds_a_circular_orbit_for_ten_turns() {
    let mut lab = Lab::at(100);
    // With this strength, an orbit of radius 2 takes exactly 2 s.
    let speed = 2.0 * std::f32::consts::PI;
    let strength = speed * speed / 4.0 * (4.0_f32 + 0.25).powf(1.5);
    lab.app.spawn((Attractor { strength, radius: 0.5 }, Transform::from_xyz(0.0, 5.0, 0.0)));
    let effect =
        |attraction| ParticleEffect { burst: 1, velocity: Vec3::Z * speed, attraction, ..still() };
    let [held, free] = [1.0, 0.0]
        .map(|attraction| lab.emitter(effect(attraction), Transform::from_xyz(2.0, 5.0, 0.0)));
    assert_near(lab.after(50, held)[0].position, vec3(0.0, 5.0, 2.0), 0.005);
    assert_near(lab.after(50, free)[0].position, vec3(2.0, 5.0, speed), 0.005);
    assert_near(lab.after(1900, held)[0].position, vec3(2.0, 5.0, 0.0), 0.05);
}

#[test]
fn curl_noise_accelerates_by_its_strength() {
    let mut lab = Lab::at(1000);
    let curl_noise = Some(CurlNoise { strength: 3.0, size: 0.5, ..default() });
    let emitter = lab.emitter(
        ParticleEffect { burst: 20_000, shape: EmitterShape::Sphere(10.0), curl_noise, ..still() },
        (),
    );
    let squares: f32 = lab
        .after(1, emitter)
        .iter()
        .map(|particle| (particle.velocity * 1000.0).length_squared())
        .sum();
    assert!(((squares / 20_000.0).sqrt() - 3.0).abs() < 0.3);
}

#[test]
fn a_seed_gives_the_same_bits_whatever_else_shares_the_pool_and_a_pause_keeps_them() {
    let lively = || ParticleEffect {
        rate: 5000.0,
        lifetime: 0.2..=0.9,
        curl_noise: Some(default()),
        drag: 0.5,
        ..default()
    };
    let mut alone = Lab::at(60);
    let [emitter, reseeded] =
        [7, 8].map(|seed| alone.emitter(lively(), EmitterControl::seeded(seed)));
    let expected = alone.after(90, emitter);

    // Neighbours come and go, so the pool grows, shrinks and reuses pages around it.
    let mut crowded = Lab::at(60);
    let mut neighbour = crowded.emitter(ParticleEffect { burst: 3000, ..lively() }, ());
    let emitter = crowded.emitter(lively(), EmitterControl::seeded(7));
    for burst in [90_000, 1, 255, 200_000, 257, 0, 40_000, 9] {
        crowded.app.steps(10);
        crowded.app.world_mut().despawn(neighbour);
        neighbour = crowded.emitter(ParticleEffect { burst, ..default() }, ());
    }
    assert_eq!(crowded.after(10, emitter), expected);

    for lab in [&mut alone, &mut crowded] {
        lab.app.world_mut().resource_mut::<Time<Virtual>>().pause();
    }
    assert_eq!(crowded.after(5, emitter), expected);
    assert_ne!(alone.after(1, reseeded)[0], expected[0]);
}

#[test]
fn thousands_of_emitters_take_one_launch_and_give_all_memory_back() {
    let mut lab = Lab::at(60);
    let frames = lab.app.inbox::<bevy_opencl::ClFrameFinished>();
    let spawn = |index: u32| {
        lab.emitter(
            ParticleEffect { burst: index % 300 + 1, ..still() },
            Transform::from_xyz(index as f32, 0.0, 0.0),
        )
    };
    let emitters: Vec<_> = (0..3000).map(spawn).collect();
    lab.app.steps(2);
    let timings = frames.take().pop().unwrap().0.timings;
    assert_eq!(
        timings
            .iter()
            .filter(|timing| timing.activity.category() == "kernel")
            .map(|timing| timing.count)
            .sum::<u32>(),
        1
    );
    for index in [0, 255, 256, 2999] {
        let positions: Vec<_> =
            lab.after(1, emitters[index]).iter().map(|particle| particle.position).collect();
        assert_eq!(positions, vec![Vec3::X * index as f32; index % 300 + 1]);
    }
    emitters.into_iter().for_each(|emitter| _ = lab.app.world_mut().despawn(emitter));
    lab.app.steps(2);
    assert_eq!(lab.memory(), 0);
}

#[test]
fn a_survivor_of_a_huge_burst_does_not_keep_its_memory() {
    let mut lab = Lab::at(10);
    lab.emitter(ParticleEffect { burst: 70_000, lifetime: 0.5..=0.5, ..still() }, ());
    lab.app.step();
    let survivor = lab.emitter(ParticleEffect { burst: 300, velocity: Vec3::X, ..still() }, ());
    let particles = lab.after(10, survivor);
    assert_eq!(particles.len(), 300);
    particles.iter().for_each(|particle| assert_near(particle.position, Vec3::X, 1e-5));
    assert!(lab.memory() < 500_000);
}

#[test]
fn an_emitter_spawned_after_transforms_propagate_starts_in_its_place() {
    let mut lab = Lab::at(10);
    let effect = lab.app.world_mut().add_asset(ParticleEffect { burst: 1, rate: 50.0, ..still() });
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
fn a_kernel_that_feels_the_forces_holds_up_no_emitter_while_it_builds() {
    let mut lab = Lab::at(10);
    lab.app.spawn((Attractor { strength: 125.0, radius: 4.0 }, Transform::from_xyz(3.0, 0.0, 0.0)));
    let emitter = lab.emitter(ParticleEffect { burst: 1, ..still() }, ());
    let program = lab.app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let (kernel, pull) = (ClKernel::new(program.clone(), "feel"), ClBuffer::<Vec3A>::zeroed(1));
    let mut args = KernelArgs::new().with("pull", &pull);
    let launch = move |mut queue: ResMut<ClQueue>, forces: Res<ForceFields>| {
        forces.add_to(&mut args);
        queue.launch(&kernel, &WorkSize::default(), &args).unwrap();
    };
    lab.app.add_systems(ClPostUpdate, launch.run_if(run_once).in_set(ClSystems::Kernels));
    assert_near(lab.after(1, emitter)[0].velocity, Vec3::X * 0.3, 1e-5);

    let source = "#include <bevy_opencl/forces.clh>
        kernel void feel(global float3* pull, global const Attractor* attractors, uint attractor_count) {
            *pull = attraction(attractors, attractor_count, (float3)(0.0f)); }";
    lab.app
        .world_mut()
        .resource_mut::<Assets<ClProgram>>()
        .insert(&program, ClProgram::new("feel.cl", source))
        .unwrap();
    lab.app.settle().unwrap();
    assert_near(lab.app.read(&pull)[0].into(), Vec3::X * 3.0, 1e-5);
}

#[test]
fn a_particle_takes_at_most_32_bytes() {
    let mut lab = Lab::at(60);
    lab.emitter(ParticleEffect { burst: 300_000, ..still() }, ());
    lab.app.step();
    assert!((1..=32 * 300_000).contains(&lab.memory()));
}

#[test]
fn an_edit_changes_live_particles_and_a_bad_one_leaves_them_running() {
    let mut lab = Lab::at(10);
    let emitter = lab.emitter(ParticleEffect { burst: 1, ..still() }, ());
    lab.app.step();
    lab.edit(emitter, |effect| effect.gravity = Vec3::X);
    assert_near(lab.after(10, emitter)[0].velocity, Vec3::X, 1e-5);
    lab.edit(emitter, |effect| effect.drag = f32::NAN);
    assert_near(lab.after(10, emitter)[0].velocity, Vec3::X * 2.0, 1e-5);
    assert_eq!(lab.app.expect_error(&["`ParticleEffect::drag`", "NaN"]).entity, Some(emitter));
}

#[test]
fn another_effect_starts_afresh_and_a_default_handle_is_an_error() {
    let mut lab = Lab::at(10);
    let emitter = lab.emitter(ParticleEffect { burst: 100, ..still() }, ());
    lab.app.step();
    lab.app.component::<ParticleEmitter>(emitter).0 =
        lab.app.world_mut().add_asset(ParticleEffect { burst: 7, ..still() });
    assert_eq!(lab.after(1, emitter).len(), 7);
    *lab.app.component(emitter) = ParticleEmitter::default();
    lab.app.step();
    lab.app.expect_error(&["`ParticleEmitter`", "Handle::default()"]);
}

#[test]
fn bad_values_are_refused_by_name_and_harm_no_other_emitter() {
    let mut lab = Lab::at(10);
    let bystander = lab.emitter(ParticleEffect { burst: 5, ..still() }, ());
    for (effect, word) in [
        (ParticleEffect { rate: -1.0, ..still() }, "`ParticleEffect::rate`"),
        (ParticleEffect { lifetime: 2.0..=1.0, ..still() }, "`ParticleEffect::lifetime`"),
        (ParticleEffect { gravity: Vec3::INFINITY, ..still() }, "`ParticleEffect::gravity`"),
        (
            ParticleEffect { shape: EmitterShape::Sphere(-1.0), ..still() },
            "`ParticleEffect::shape`",
        ),
        (
            ParticleEffect { curl_noise: Some(CurlNoise { size: 0.0, ..default() }), ..still() },
            "`CurlNoise::size`",
        ),
        (ParticleEffect { burst: u32::MAX, ..still() }, "134 million"),
    ] {
        lab.emitter(effect, ());
        lab.app.step();
        lab.app.expect_error(&[word]);
    }
    lab.app.spawn(Attractor { radius: 0.0, ..default() });
    assert!(lab.after(1, bystander).iter().all(|particle| particle.position == Vec3::ZERO));
    lab.app.expect_error(&["`Attractor::radius`"]);

    lab.app.component::<Transform>(bystander).translation.x = f32::NAN;
    lab.app.component::<EmitterControl>(bystander).burst(3);
    let positions: Vec<_> =
        lab.after(1, bystander).iter().map(|particle| particle.position).collect();
    assert_eq!(positions, [Vec3::ZERO; 8]);
    lab.app.expect_error(&["`Transform`"]);
}
