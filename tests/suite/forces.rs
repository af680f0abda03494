//! Motion against closed forms.

use std::f32::consts::FRAC_PI_2;

use bevy::{math::DVec3, prelude::*};
use bevy_opencl::{ClPostUpdate, ClSystems, prelude::*, world::SimWorld};
use harness::Stepping;

use crate::{lab::*, support::*};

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
fn an_attractor_holds_a_circular_orbit_for_ten_turns() {
    let mut lab = Lab::at(100);
    // With this strength, an orbit of radius 2 takes exactly 2 s.
    let speed = 2.0 * std::f32::consts::PI;
    let strength = speed * speed / 4.0 * (4.0_f32 + 0.25).powf(1.5);
    lab.app.spawn((
        ForceField::Attractor { strength, radius: 0.5 },
        Transform::from_xyz(0.0, 5.0, 0.0),
    ));
    let effect = |field_layers| ParticleEffect {
        burst: 1,
        velocity: Vec3::Z * speed,
        field_layers,
        ..still()
    };
    let [held, free] = [SimLayers(3), SimLayers(2)]
        .map(|layers| lab.emitter(effect(layers), Transform::from_xyz(2.0, 5.0, 0.0)));
    assert_near(lab.after(50, held)[0].position, vec3(0.0, 5.0, 2.0), 0.005);
    assert_near(lab.after(50, free)[0].position, vec3(2.0, 5.0, speed), 0.005);
    assert_near(lab.after(1900, held)[0].position, vec3(2.0, 5.0, 0.0), 0.05);
}

#[test]
fn curl_noise_accelerates_by_its_strength() {
    let mut lab = Lab::at(1000);
    let forces = vec![eddies(3.0, 0.5)];
    let emitter = lab.emitter(
        ParticleEffect { burst: 20_000, shape: EmitterShape::Sphere(10.0), forces, ..still() },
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
fn a_kernel_that_feels_the_forces_holds_up_no_emitter_while_it_builds() {
    let mut lab = Lab::at(10);
    lab.app.spawn((
        ForceField::Attractor { strength: 125.0, radius: 4.0 },
        Transform::from_xyz(3.0, 0.0, 0.0),
    ));
    let emitter = lab.emitter(ParticleEffect { burst: 1, ..still() }, ());
    let program = lab.app.world().resource::<Assets<ClProgram>>().reserve_handle();
    let (kernel, pull) = (ClKernel::new(program.clone(), "feel"), ClBuffer::<Vec3A>::zeroed(1));
    let mut args = KernelArgs::new().with("pull", &pull);
    let launch = move |mut queue: ResMut<ClQueue>, forces: Res<SimWorld>| {
        forces.add_to(&mut args);
        queue.launch(&kernel, &WorkSize::default(), &args).unwrap();
    };
    lab.app.add_systems(ClPostUpdate, launch.run_if(run_once).in_set(ClSystems::Kernels));
    assert_near(lab.after(1, emitter)[0].velocity, Vec3::X * 0.3, 1e-4);

    let source = "#include <bevy_opencl/forces.clh>
        kernel void feel(global float3* pull, SIM_WORLD_PARAMETERS) {
            const SimWorld world = SIM_WORLD;
            *pull = world_push(&world, 1, (float3)(0.0f)).acceleration; }";
    lab.app
        .world_mut()
        .resource_mut::<Assets<ClProgram>>()
        .insert(&program, ClProgram::new("feel.cl", source))
        .unwrap();
    lab.app.settle().unwrap();
    assert_near(lab.app.read(&pull)[0].into(), Vec3::X * 3.0, 1e-5);
}

#[test]
fn each_field_accelerates_as_its_formula_says_as_an_entity_and_as_an_effects_own() {
    let mut lab = Lab::at(1000);
    let pose = Transform::from_xyz(1.0, 2.0, 3.0).with_rotation(Quat::from_rotation_x(FRAC_PI_2));
    // A linear field, which the grid holds exactly.
    let grid = VectorGrid::from_fn(uvec3(2, 3, 5), |at| at.zxy() + 1.0).unwrap();
    type Formula = fn(Vec3) -> Vec3;
    let cases: [(_, Formula); 6] = [
        (ForceField::Shell { radius: 2.0, stiffness: 3.0 }, |at| 3.0 * (2.0 * at.normalize() - at)),
        (ForceField::Radial(2.0), |at| 2.0 * at.normalize()),
        (ForceField::Tangential(2.0), |at| 2.0 * Vec3::Y.cross(at).normalize()),
        (ForceField::Wind { velocity: Vec3::Y * 4.0, drag: 0.5 }, |_| Vec3::Y * 2.0),
        (ForceField::Vortex { radius: 2.0, swirl: 3.0, pull: 1.0, lift: 5.0 }, |at| {
            let (out, d) = (at.with_y(0.0).normalize(), at.xz().length());
            ((3.0 * Vec3::Y.cross(out) - out) * 4.0 * d + Vec3::Y * 5.0 * 4.0) / (d * d + 4.0)
        }),
        (ForceField::Vectors { grid, size: vec3(2.0, 4.0, 8.0), strength: 3.0 }, |at| {
            let place = at / vec3(2.0, 4.0, 8.0);
            if place.abs().max_element() > 0.5 { Vec3::ZERO } else { 3.0 * (place.zxy() + 1.0) }
        }),
    ];
    for (field, formula) in cases {
        let entity = lab.app.spawn((field.clone(), pose));
        let felt =
            ParticleEffect { burst: 200, shape: EmitterShape::Box(Vec3::splat(5.0)), ..still() };
        let own =
            ParticleEffect { forces: vec![field], field_layers: SimLayers::NONE, ..felt.clone() };
        for effect in [felt, own] {
            let emitter = lab.emitter(effect, (pose, EmitterControl::seeded(1)));
            for particle in lab.after(1, emitter) {
                let at = pose.rotation.inverse() * (particle.position - pose.translation);
                assert_near(particle.velocity * 1000.0, pose.rotation * formula(at), 2e-3);
            }
        }
        lab.app.world_mut().despawn(entity);
    }
}

#[test]
fn a_field_fades_out_at_its_reach() {
    let mut lab = Lab::at(1000);
    lab.app.spawn((ForceField::Radial(1.0), FieldReach(8.0)));
    for (x, share) in [(5.0, 1.0), (7.0, 0.5), (9.0, 0.0)] {
        let emitter =
            lab.emitter(ParticleEffect { burst: 1, ..still() }, Transform::from_xyz(x, 0.0, 0.0));
        assert_near(lab.after(1, emitter)[0].velocity * 1000.0, Vec3::X * share, 1e-4);
    }
}

#[test]
fn kill_regions_leave_exactly_the_particles_on_their_other_side() {
    let mut lab = Lab::at(10);
    let effect =
        ParticleEffect { burst: 2000, shape: EmitterShape::Box(Vec3::splat(8.0)), ..still() };
    let emitter = lab.emitter(effect.clone(), EmitterControl::seeded(1));
    let all = lab.after(1, emitter);
    let pose = Transform::from_rotation(Quat::from_rotation_z(0.5)).with_scale(vec3(2.0, 1.0, 1.0));
    type Holds = fn(Vec3) -> bool;
    let regions: [(_, Holds); 3] = [
        (KillRegion::Sphere { center: Vec3::Y, radius: 2.0 }, |at| at.distance(Vec3::Y) < 2.0),
        (KillRegion::Box { center: Vec3::X, size: Vec3::splat(3.0) }, |at| {
            (at - Vec3::X).abs().max_element() < 1.5
        }),
        (KillRegion::Below(-1.0), |at| at.y < -1.0),
    ];
    for (region, holds) in regions {
        for (field, inside_lives) in
            [(ForceField::KillInside(region), false), (ForceField::KillOutside(region), true)]
        {
            let entity = lab.app.spawn((field, pose));
            let emitter = lab.emitter(effect.clone(), EmitterControl::seeded(1));
            let local = |at| pose.compute_affine().inverse().transform_point3(at);
            let expected = all.iter().filter(|it| holds(local(it.position)) == inside_lives);
            assert!(lab.after(1, emitter).iter().eq(expected), "{region:?}");
            lab.app.world_mut().despawn(entity);
        }
    }
}

#[test]
fn a_kernel_entity_with_world_args_feels_the_fields_of_its_layers() {
    let mut lab = Lab::at(10);
    let program = lab.app.program(
        "#include <bevy_opencl/forces.clh>
        kernel void feel(global float3* pull, uint layers, SIM_WORLD_PARAMETERS) {
            const SimWorld world = SIM_WORLD;
            *pull = world_push(&world, layers, (float3)(1.0f, 0.0f, 0.0f)).acceleration; }",
    );
    let (pull, layers) = (ClBuffer::<Vec3A>::zeroed(1), SimLayers::layer(1) | SimLayers::layer(31));
    let args = KernelArgs::new().with("pull", &pull).with("layers", layers);
    lab.app.spawn((ClKernel::new(program, "feel"), args, SimWorldArgs));
    for (strength, layer) in [(1.0, 0), (2.0, 1), (4.0, 31)] {
        lab.app.spawn((ForceField::Radial(strength), SimLayers::layer(layer)));
    }
    lab.app.settle().unwrap();
    lab.app.steps(1);
    assert_near(lab.app.read(&pull)[0].into(), Vec3::X * 6.0, 1e-5);
}

#[test]
fn an_effect_feels_the_default_layer_alone_until_its_emitter_and_all_parts_are_moved() {
    let mut lab = Lab::at(10);
    let private = SimLayers::layer(3);
    lab.app.spawn((ForceField::KillInside(KillRegion::Below(9.0)), private));
    let effect = ParticleEffect { burst: 5, ..still() };
    let stock = lab.emitter(effect.clone(), ());
    let overrides = EffectOverrides { field_layers: Some(private), ..default() };
    let moved = lab.emitter(with_child(effect.clone(), EmitOn::Death, effect), overrides);
    assert_eq!(lab.after(6, stock).len(), 5);
    assert!(lab.parts_after(1, moved).iter().all(|part| part.particles.is_empty()));
}

#[test]
fn a_brief_field_gives_particles_and_bodies_its_whole_impulse_at_any_frame_rate() {
    for (rate, seconds) in [(10, 0.13), (60, 0.001), (144, 0.05)] {
        let mut lab = Lab::at(rate);
        lab.app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
        let place = Transform::from_xyz(2.0, 0.0, 0.0);
        let body = lab.app.spawn((SimBody::new(Sphere::new(0.5)), place));
        let emitter = lab.emitter(ParticleEffect { burst: 1, ..still() }, place);
        lab.app.steps(rate as usize);
        assert!(lab.app.component::<BodyState>(body).is_asleep);
        let blast = (ForceField::Radial(3.0 / seconds), FieldDuration::seconds(seconds));
        let blast = lab.app.spawn(blast);
        assert_near(lab.after(12, emitter)[0].velocity, Vec3::X * 3.0, 1e-3);
        assert_near(lab.app.component::<BodyState>(body).velocity, Vec3::X * 3.0, 1e-3);
        assert!(lab.app.world().get_entity(blast).is_err());
    }
}
