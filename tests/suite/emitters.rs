//! Emitters: their control, their memory and their errors.

use bevy::{diagnostic::DiagnosticsStore, prelude::*};
use bevy_opencl::{ClPostUpdate, ClSystems, particles::ParticleDiagnostics, prelude::*};
use harness::Stepping;

use crate::{lab::*, support::*};

#[test]
fn a_burst_before_the_kernel_is_built_appears_exactly() {
    let mut app = unstarted_app(default());
    let effect = app.world_mut().add_asset(ParticleEffect { burst: 100, ..still() });
    let (emitter, results) = (app.spawn(ParticleEmitter(effect)), app.inbox::<ParticleData>());
    let mut control = app.component::<EmitterControl>(emitter);
    control.burst(11);
    control.read_back();
    app.step_until(|_| {
        let count = results.take().pop().map(|result| result.particles.len());
        count.inspect(|count| assert_eq!(*count, 111)).is_some()
    });
}

#[test]
fn a_seed_gives_the_same_bits_whatever_else_shares_the_pool_and_a_pause_keeps_them() {
    let lively = || ParticleEffect {
        rate: 5000.0,
        lifetime: 0.2..=0.9,
        forces: vec![eddies(1.0, 1.0)],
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
        let effect =
            lab.app.world_mut().add_asset(ParticleEffect { burst: index % 300 + 1, ..still() });
        lab.app.spawn((ParticleEmitter(effect), Transform::from_xyz(index as f32, 0.0, 0.0)))
    };
    let emitters: Vec<_> = (0..3000).map(spawn).collect();
    lab.app.settle().unwrap();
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

/// The device runs out after the host has planned a step, as when another program takes its memory.
fn run_out_of_memory(lab: &mut Lab, steps: usize) {
    #[derive(Resource)]
    struct IsShort;
    let limit = |context: Res<ClContext>| context.runtime().unwrap().set_memory_limit(0);
    let limit = limit.run_if(resource_exists::<IsShort>).after(ClSystems::Simulate);
    lab.app.add_systems(ClPostUpdate, limit).insert_resource(IsShort);
    for _ in 0..steps {
        lab.app.step();
        crate::devices::context(&lab.app).set_memory_limit(u64::MAX);
    }
    lab.app.world_mut().remove_resource::<IsShort>();
}

#[test]
fn a_growth_that_the_device_refuses_drops_the_births_and_keeps_the_living() {
    let mut lab = Lab::at(10);
    let effect = ParticleEffect { burst: 300, shape: EmitterShape::Sphere(5.0), ..still() };
    let emitter = lab.emitter(effect, ());
    let places = |lab: &mut Lab| Vec::from_iter(lab.after(3, emitter).iter().map(|it| it.position));
    let before = places(&mut lab);
    lab.control(emitter).burst(50_000);
    run_out_of_memory(&mut lab, 1);
    assert_eq!(places(&mut lab), before);
    assert!(lab.app.take_errors().iter().any(|error| error.to_string().contains("no room")));
    let store = lab.app.world().resource::<DiagnosticsStore>();
    assert_eq!(store.get(&ParticleDiagnostics::DROPPED).unwrap().value(), Some(50_000.0));

    lab.control(emitter).burst(20);
    assert_eq!(places(&mut lab).len(), 320);
    lab.app.steps(600);
    lab.control(emitter).burst(50_000);
    let after = places(&mut lab);
    assert_eq!((after.len(), &after[..300]), (50_320, &before[..]));
}

#[test]
fn a_smaller_pool_that_the_device_refuses_loses_no_particle() {
    let mut lab = Lab::at(10);
    lab.emitter(ParticleEffect { burst: 70_000, lifetime: 0.5..=0.5, ..still() }, ());
    lab.app.step();
    let survivor = lab.emitter(ParticleEffect { burst: 300, velocity: Vec3::X, ..still() }, ());
    lab.app.steps(2);
    run_out_of_memory(&mut lab, 6);
    assert!(lab.app.has_errors());
    let particles = lab.after(2, survivor);
    assert_eq!(particles.len(), 300);
    particles.iter().for_each(|particle| assert_near(particle.position, Vec3::X, 1e-5));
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
    assert_eq!(lab.app.expect_error(&["`ParticleEffect.drag`", "NaN"]).entity, Some(emitter));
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
        (ParticleEffect { rate: -1.0, ..still() }, "`ParticleEffect.rate`"),
        (ParticleEffect { lifetime: 2.0..=1.0, ..still() }, "`ParticleEffect.lifetime`"),
        (ParticleEffect { gravity: Vec3::INFINITY, ..still() }, "`ParticleEffect.gravity`"),
        (ParticleEffect { shape: EmitterShape::Sphere(-1.0), ..still() }, "`ParticleEffect.shape`"),
        (
            ParticleEffect { forces: vec![eddies(1.0, 0.0)], ..still() },
            "`ParticleEffect.forces[0].size`",
        ),
        (
            ParticleEffect { style: ParticleStyle { size: f32::NAN, ..default() }, ..still() },
            "`ParticleEffect.style.size`",
        ),
        (ParticleEffect { prewarm: 1e9, ..still() }, "`ParticleEffect.prewarm`"),
        (
            ParticleEffect { attributes: [("x; }".into(), 0.0.into())].into(), ..still() },
            "`ParticleEffect.attributes`",
        ),
        (
            ParticleEffect { properties: [("float3".into(), 0.0.into())].into(), ..still() },
            "`ParticleEffect.properties`",
        ),
        (with_child(still(), EmitOn::Collision, still()), "`ParticleEffect.sub_emitters[0].on`"),
        (
            with_child(still(), EmitOn::Death, ParticleEffect { rate: 1.0, ..still() }),
            "sub_emitters[0].effect.rate`",
        ),
        (ParticleEffect { burst: u32::MAX, ..still() }, "134 million"),
    ] {
        lab.emitter(effect, ());
        lab.app.step();
        lab.app.expect_error(&[word]);
    }
    lab.app.spawn(ForceField::Attractor { strength: 1.0, radius: 0.0 });
    assert!(lab.after(1, bystander).iter().all(|particle| particle.position == Vec3::ZERO));
    lab.app.expect_error(&["`ForceField.radius`"]);

    lab.control(bystander).emit(Emit::at(Vec3::NAN, 1));
    assert_eq!(lab.after(1, bystander).len(), 5);
    lab.app.expect_error(&["`Emit.transform`"]);

    lab.app.component::<Transform>(bystander).translation.x = f32::NAN;
    lab.app.component::<EmitterControl>(bystander).burst(3);
    let positions: Vec<_> =
        lab.after(1, bystander).iter().map(|particle| particle.position).collect();
    assert_eq!(positions, [Vec3::ZERO; 8]);
    lab.app.expect_error(&["`Transform`"]);
}

#[test]
fn a_paused_emitter_keeps_its_bits_and_one_at_half_speed_ages_half_as_fast() {
    let mut lab = Lab::at(50);
    let effect =
        ParticleEffect { burst: 300, rate: 100.0, forces: vec![eddies(1.0, 1.0)], ..still() };
    let paused = lab.emitter(effect.clone(), ());
    let slow = lab.emitter(effect, EmitterControl { speed: 0.5, ..default() });
    let before = lab.after(10, paused);
    lab.control(paused).paused = true;
    assert_eq!(lab.after(39, paused), before);
    let particles = lab.after(2, slow);
    assert!((particles[0].age - 0.51).abs() < 1e-5 && particles.len().abs_diff(351) <= 1);
}

#[test]
fn a_stopped_emitter_drains_and_finishes_once_and_a_cleared_one_is_empty() {
    let mut lab = Lab::at(10);
    let finished = lab.app.inbox::<EffectFinished>();
    let effect = ParticleEffect { rate: 100.0, lifetime: 1.0..=1.0, ..default() };
    let [stopped, cleared] = [(); 2].map(|()| lab.emitter(effect.clone(), ()));
    lab.app.steps(20);
    lab.control(stopped).emitting = false;
    assert!(lab.after(5, stopped).len().abs_diff(50) <= 1 && finished.take().is_empty());
    lab.app.steps(30);
    assert_eq!(Vec::from_iter(finished.take().iter().map(|event| event.entity)), [stopped]);

    lab.control(cleared).clear();
    assert!(lab.after(1, cleared).iter().all(|particle| particle.age < 0.101));
    lab.control(cleared).emitting = false;
    lab.control(cleared).clear();
    assert_eq!(lab.after(1, cleared), []);
    assert_eq!(finished.take().len(), 1);
}

#[test]
fn a_one_shot_goes_when_its_last_child_has_died_and_an_idle_emitter_stays() {
    let mut lab = Lab::at(10);
    let brief = ParticleEffect { burst: 3, lifetime: 1.0..=1.0, ..still() };
    let shot =
        lab.emitter(with_child(brief.clone(), EmitOn::Death, brief), EmitterControl::one_shot());
    let idle = lab.emitter(still(), EmitterControl::one_shot());
    lab.app.steps(19);
    assert!(lab.app.world().get_entity(shot).is_ok());
    lab.app.steps(5);
    assert!(lab.app.world().get_entity(shot).is_err() && lab.app.world().get_entity(idle).is_ok());
}

#[test]
fn stats_count_the_living_and_bound_them_in_world_space() {
    let mut lab = Lab::at(10);
    let shape = EmitterShape::Box(vec3(2.0, 4.0, 6.0));
    let effect = ParticleEffect { burst: 3000, shape, lifetime: 0.0..=1.0, ..still() };
    for space in [EffectSpace::World, EffectSpace::Local] {
        let extra = (ParticleStats::default(), Transform::from_xyz(-10.0, 1.0, 20.0));
        let emitter = lab.emitter(ParticleEffect { space, ..effect.clone() }, extra);
        let places = Vec::from_iter(lab.after(5, emitter).iter().map(|particle| particle.position));
        let stats = *lab.app.component::<ParticleStats>(emitter);
        assert!(stats.alive as usize == places.len() && places.len().abs_diff(1500) < 100);
        let bounds = stats.bounds.unwrap();
        assert_near(bounds.min.into(), places.iter().copied().reduce(Vec3::min).unwrap(), 1e-5);
        assert_near(bounds.max.into(), places.iter().copied().reduce(Vec3::max).unwrap(), 1e-5);
        lab.app.steps(10);
        assert_eq!(*lab.app.component::<ParticleStats>(emitter), default());
    }
}

#[test]
fn a_full_emitter_is_reported_once_and_its_dropped_births_are_counted() {
    let mut lab = Lab::at(10);
    let emitter = lab.emitter(ParticleEffect { rate: 1000.0, capacity: Some(250), ..still() }, ());
    assert_eq!(lab.after(200, emitter).len(), 250);
    assert_eq!(lab.app.expect_error(&["is full", "`capacity`"]).entity, Some(emitter));
    let store = lab.app.world().resource::<DiagnosticsStore>();
    let value = |path| store.get(&path).unwrap().value().unwrap();
    assert!((value(ParticleDiagnostics::DROPPED) - 19_750.0).abs() <= 100.0);
    assert_eq!(value(ParticleDiagnostics::HELD), 250.0);
}

#[test]
fn overrides_change_one_emitter_with_no_build_and_a_bad_one_keeps_the_last() {
    let mut lab = Lab::at(10);
    let plain = lab.emitter(ParticleEffect { burst: 1, ..still() }, ());
    let effect = lab.app.component::<ParticleEmitter>(plain).clone();
    let programs = lab.app.world().resource::<Assets<ClProgram>>().len();
    let own = lab
        .app
        .spawn((effect, EffectOverrides { gravity: Some(Vec3::X), burst: Some(4), ..default() }));
    let particles = lab.after(10, own);
    assert_eq!(particles.len(), 4);
    assert_near(particles[0].velocity, Vec3::X, 1e-5);
    lab.app.component::<EffectOverrides>(own).drag = Some(-1.0);
    assert_near(lab.after(10, own)[0].velocity, Vec3::X * 2.0, 1e-5);
    lab.app.expect_error(&["`EffectOverrides.drag`"]);
    lab.app.world_mut().entity_mut(own).remove::<EffectOverrides>();
    assert_near(lab.after(10, own)[0].velocity, Vec3::X * 2.0, 1e-5);
    assert_eq!(lab.after(1, plain)[0].velocity, Vec3::ZERO);
    assert_eq!(lab.app.world().resource::<Assets<ClProgram>>().len(), programs);
}

#[test]
fn a_one_shot_goes_also_if_it_is_briefer_than_a_step_stopped_early_or_broken() {
    let mut lab = Lab::at(10);
    let flash = ParticleEffect { burst: 5, lifetime: 0.03..=0.03, ..still() };
    let missing = lab.app.world().resource::<AssetServer>().load("none.effect.ron");
    let unbuilt = lab.app.world_mut().add_asset(ParticleEffect {
        rate: 9.0,
        on_spawn: Some("p->age += 0;".into()),
        ..still()
    });
    let stopped = lab.app.spawn((ParticleEmitter(unbuilt), EmitterControl::one_shot()));
    lab.app.step();
    lab.control(stopped).emitting = false;
    for effect in [missing, default()] {
        lab.app.spawn((ParticleEmitter(effect), EmitterControl::one_shot()));
    }
    for effect in [
        ParticleEffect { drag: -1.0, ..still() },
        ParticleEffect { shape: EmitterShape::Mesh("none.glb".into()), ..still() },
        ParticleEffect { on_spawn: Some("?".into()), ..still() },
        flash,
    ] {
        lab.emitter(effect, EmitterControl::one_shot());
    }
    lab.app.step_until(|app| {
        let world = app.world_mut();
        world.query::<&ParticleEmitter>().iter(world).next().is_none()
    });
}

#[test]
fn a_capacity_just_above_the_live_count_drops_nothing_after_a_prewarm() {
    let mut lab = Lab::at(60);
    let effect = ParticleEffect {
        rate: 100.0,
        lifetime: 2.0..=2.0,
        prewarm: 2.0,
        capacity: Some(205),
        ..still()
    };
    let emitter = lab.emitter(effect, ());
    assert!(lab.after(100, emitter).len().abs_diff(200) <= 1);
    assert_eq!(lab.app.take_errors(), []);
}

#[test]
fn a_burst_is_kept_while_the_emitter_waits_for_a_mesh() {
    let mut lab = Lab::at(10);
    let emitter = lab.emitter(still(), EffectOverrides::default());
    lab.app.step();
    let mesh = lab.app.world().resource::<Assets<Mesh>>().reserve_handle();
    lab.app.component::<EffectOverrides>(emitter).shape =
        Some(EmitterShape::Mesh(mesh.clone().into()));
    lab.control(emitter).burst(10);
    assert_eq!(lab.after(2, emitter).len(), 10);
    lab.app
        .world_mut()
        .resource_mut::<Assets<Mesh>>()
        .insert(&mesh, Sphere::new(2.0).into())
        .unwrap();
    lab.control(emitter).burst(1);
    assert!((lab.after(1, emitter)[10].position.length() - 2.0).abs() < 0.03);
}

#[test]
fn a_restart_fires_from_the_new_place_and_aim() {
    let mut lab = Lab::at(10);
    let effect = ParticleEffect { burst: 1, velocity: Vec3::Y, inherit_velocity: 1.0, ..still() };
    let emitter = lab.emitter(effect, ());
    lab.app.step();
    *lab.app.component(emitter) = Transform::from_xyz(50.0, 0.0, 0.0).looking_to(Dir3::Y, Dir3::Z);
    lab.control(emitter).restart();
    assert_near(lab.after(10, emitter)[1].position, vec3(50.0, 0.0, 1.0), 1e-4);
}
