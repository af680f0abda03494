//! All-pairs gravity, against known orbits and sums in `f64`.

use std::{f32::consts::TAU, time::Duration};

use bevy::{ecs::entity_disabling::Disabled, math::DVec3, prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::{physics::NBodyState, prelude::*, render::Rasterizer};
use harness::{FRAME, Stepping};

use crate::{devices::lose_device, stage::*, support::*};

struct Sky {
    app: App,
    entity: Entity,
    readings: Inbox<NBodyData>,
}

impl Sky {
    fn new(settings: NBodySettings, bodies: impl IntoIterator<Item = PointMass>) -> Self {
        let mut app = compute_app();
        let (readings, entity) = (app.inbox(), app.spawn(NBody::new(settings, bodies)));
        app.settle().unwrap();
        Self { app, entity, readings }
    }

    fn system(&mut self) -> Mut<'_, NBody> {
        self.app.component(self.entity)
    }

    fn after(&mut self, steps: usize) -> NBodyState {
        self.app.steps(steps);
        self.after_frame_of(Duration::ZERO)
    }

    fn after_frame_of(&mut self, length: Duration) -> NBodyState {
        self.system().read_back();
        self.app.insert_resource(TimeUpdateStrategy::ManualDuration(length)).step();
        self.app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
        self.readings.take().pop().unwrap().state
    }
}

fn unit_laws(softening: f32) -> NBodySettings {
    NBodySettings { gravitational_constant: 1.0, softening, ..default() }
}

/// At rest in a unit cube, with a total mass of about 1.
fn cluster(count: u32) -> Vec<PointMass> {
    let mut random = fastrand::Rng::with_seed(5);
    let body = |place| PointMass::new(place, Vec3::ZERO, 2.0 * random.f32() / count as f32);
    scattered(count).map(body).collect()
}

fn energy(NBodyState { settings, bodies, .. }: &NBodyState) -> f64 {
    let mut sum = 0.0;
    for (nth, (_, body)) in bodies.iter().enumerate() {
        let potential = bodies[..nth].iter().map(|(_, other)| {
            let distance = body.position.as_dvec3().distance(other.position.as_dvec3());
            f64::from(other.mass) / distance.hypot(settings.softening.into())
        });
        let potential = f64::from(settings.gravitational_constant) * potential.sum::<f64>();
        sum += f64::from(body.mass) * (0.5 * body.velocity.as_dvec3().length_squared() - potential);
    }
    sum
}

fn ids(state: &NBodyState) -> Vec<u32> {
    state.bodies.iter().map(|(id, _)| *id).collect()
}

#[test]
fn three_bodies_keep_the_period_and_the_energy_of_the_figure_of_eight() {
    let (place, speed) =
        (vec3(0.970_004_4, -0.243_087_53, 0.0), vec3(-0.932_407_4, -0.864_731_4, 0.0));
    let start = [(place, -0.5 * speed), (-place, -0.5 * speed), (Vec3::ZERO, speed)];
    // A period is 60 steps.
    let settings = NBodySettings { time_scale: 6.325_914, substeps: 20, ..unit_laws(1e-5) };
    let mut sky = Sky::new(settings, start.map(|(place, speed)| PointMass::new(place, speed, 1.0)));
    for third in 1..=6 {
        let state = sky.after(20);
        assert!((energy(&state) + 1.287_141_99).abs() < 5e-5, "{}", energy(&state));
        // In each third, every body takes the place of the one ahead of it.
        for (index, (_, body)) in state.bodies.iter().enumerate() {
            let (place, speed) = start[(index + 2 * third) % 3];
            let is_there =
                body.position.distance(place) < 2e-3 && body.velocity.distance(speed) < 2e-3;
            assert!(is_there, "after {third} thirds, {body:?} is not at {place}");
        }
    }
}

#[test]
fn an_ellipse_follows_keplers_laws_in_si_units_from_a_moon_to_a_galaxy() {
    let eccentricity = 0.5_f32;
    for (mass, axis) in [(6e24_f32, 3.8e8_f32), (2e30, 1.5e11), (3e38, 1e21)] {
        let speed = (6.6743e-11 * mass / axis).sqrt();
        let (time_scale, softening) = (TAU * axis / speed, 1e-7 * axis);
        let fastest = speed * ((1.0 + eccentricity) / (1.0 - eccentricity)).sqrt();
        let nearest = Vec3::X * (1.0 - eccentricity);
        let bodies = [
            PointMass::new(Vec3::ZERO, Vec3::ZERO, mass),
            PointMass::new(nearest * axis, Vec3::Y * fastest, 0.0),
        ];
        let mut sky =
            Sky::new(NBodySettings { time_scale, softening, substeps: 32, ..default() }, bodies);
        for expected in [Vec3::NEG_X * (1.0 + eccentricity), nearest] {
            let place = sky.after(30).get(1).unwrap().position / axis;
            assert!(place.distance(expected) < 2e-3, "{place} at an axis of {axis}");
        }
    }
}

/// Checks about 200 of the bodies after one step from rest.
fn assert_brute_force(count: u32) {
    let (softening, bodies) = (0.05, cluster(count + 4));
    let mut sky = Sky::new(unit_laws(softening), bodies.clone());
    sky.after(0);
    sky.system().remove([0, 1, 100, count + 3]);
    let state = sky.after(1);
    assert_eq!(state.bodies.len(), count as usize);
    for (id, body) in state.bodies.iter().rev().step_by(count.div_ceil(200) as usize) {
        let pull = |(other, _): &(u32, PointMass)| {
            let other = bodies[*other as usize];
            let offset = other.position.as_dvec3() - bodies[*id as usize].position.as_dvec3();
            offset * f64::from(other.mass) / offset.length().hypot(softening.into()).powi(3)
        };
        let expected: DVec3 = state.bodies.iter().map(pull).sum();
        let found = body.velocity.as_dvec3() / FRAME.as_secs_f64();
        assert!(found.distance(expected) < 1e-5, "body {id} has {found}, not {expected}");
    }
    assert_eq!(sky.app.take_errors(), []);
}

#[test]
fn one_step_of_an_odd_count_after_edits_equals_brute_force() {
    assert_brute_force(301);
}

#[test]
fn one_step_of_many_blocks_equals_brute_force() {
    // Even and odd numbers of blocks, and on a small device several launches.
    [1025, 2049, 4096, 23_001].into_iter().for_each(assert_brute_force);
}

#[test]
fn two_runs_and_a_restored_one_give_the_same_bits() {
    let [mut first, mut second] = [0, 1].map(|_| Sky::new(unit_laws(0.02), cluster(1201)));
    let halfway = first.after(10);
    assert_eq!(second.after(10), halfway);
    let mut restored = Sky::new(default(), cluster(7));
    restored.after(1);
    let saved = serde_json::to_string(&halfway).unwrap();
    restored.system().restore(&serde_json::from_str(&saved).unwrap());
    let end = first.after(10);
    assert_ne!(end, halfway);
    assert_eq!(restored.after(10), end);
}

#[test]
fn ids_stay_with_their_bodies_and_old_ones_remove_nothing_else() {
    let marked = |id: u32| PointMass::new(Vec3::X * id as f32, Vec3::ZERO, 0.0);
    let mut sky = Sky::new(default(), (0..5).map(marked));
    let old = sky.after(1);
    sky.system().remove([3, 1]);
    assert_eq!([5, 6, 7].map(|id| sky.system().add(marked(id))), [5, 6, 7]);
    sky.system().remove([6, 3, 99]);
    assert_eq!(sky.system().count(), 5);
    assert_eq!(sky.after(1).bodies, [0, 2, 4, 5, 7].map(|id| (id, marked(id))));
    sky.system().remove(ids(&old));
    assert_eq!(sky.after(1).bodies, [5, 7].map(|id| (id, marked(id))));
    sky.system().remove([5, 7]);
    assert_eq!(sky.after(1).bodies, []);
    sky.system().add(marked(8));
    sky.system().clear();
    sky.system().add(marked(9));
    assert_eq!(sky.after(1).bodies, [(9, marked(9))]);
    assert_eq!(sky.app.take_errors(), []);
}

#[test]
fn bad_bodies_settings_and_states_are_named_and_harm_nothing() {
    let mut sky = Sky::new(unit_laws(0.1), cluster(3));
    let (good, start) = (PointMass::default(), sky.after(0));
    for (body, field) in [
        (PointMass { position: Vec3::NAN, ..good }, "bodies[3].position"),
        (PointMass { velocity: Vec3::splat(1e31), ..good }, "bodies[4].velocity"),
        (PointMass { mass: -1.0, ..good }, "bodies[5].mass"),
        (PointMass { value: f32::INFINITY, ..good }, "bodies[6].value"),
    ] {
        sky.system().add(body);
        assert_eq!(sky.after(0).bodies, start.bodies);
        assert_eq!(sky.app.expect_error(&[field]).entity, Some(sky.entity));
    }
    let laws = start.settings;
    for (settings, field) in [
        (NBodySettings { gravitational_constant: f32::NAN, ..laws }, "gravitational_constant"),
        (NBodySettings { softening: 0.0, ..laws }, "softening"),
        (NBodySettings { time_scale: -1.0, ..laws }, "time_scale"),
        (NBodySettings { substeps: 0, ..laws }, "substeps"),
    ] {
        sky.system().settings = settings;
        assert_eq!(sky.after(1).bodies, start.bodies);
        sky.app.expect_error(&["NBody.settings", field]);
    }
    sky.system().settings = laws;
    let damages: [(fn(&mut NBodyState), _); 3] = [
        (|state| state.bodies[1].1.mass = f32::NAN, "state.bodies[1].mass"),
        (|state| state.bodies.reverse(), "state.bodies[2].id"),
        (|state| state.next_id = 0, "the next id, 0"),
    ];
    let running = sky.after(1);
    for (damage, words) in damages {
        let mut damaged = start.clone();
        damage(&mut damaged);
        sky.system().restore(&damaged);
        assert_eq!(sky.after(0), running);
        sky.app.expect_error(&[words]);
    }
    sky.system().restore(&NBodyState { version: 2, ..start });
    assert_eq!(sky.after(0), running);
    sky.app.expect_error(&["version", "2"]);
    let mut full = Sky::new(default(), std::iter::repeat_n(good, NBody::CAPACITY + 1));
    assert_eq!(full.system().count(), NBody::CAPACITY);
    full.system().clear();
    full.after(0);
    full.app.expect_error(&["NBody.count", "4194304"]);
}

#[test]
fn coincident_bodies_stay_put_and_extreme_ones_poison_nothing() {
    let piled = vec![PointMass::new(Vec3::splat(3.0), Vec3::ZERO, 1e6); 5000];
    let state = Sky::new(unit_laws(1e-3), piled.clone()).after(2);
    assert!(state.bodies.iter().map(|(_, body)| body).eq(&piled));

    let runaway = PointMass::new(Vec3::splat(1e30), Vec3::splat(1e30), 1.0);
    let expected = Sky::new(unit_laws(0.1), cluster(9)).after(5);
    let mut sky = Sky::new(unit_laws(0.1), cluster(9).into_iter().chain([runaway]));
    assert_eq!(sky.after(5).bodies[..9], expected.bodies);
    sky.system().add(PointMass::new(Vec3::ZERO, Vec3::ZERO, f32::MAX));
    sky.system().settings = NBodySettings {
        gravitational_constant: 1e20,
        softening: 1e-9,
        time_scale: 1e20,
        substeps: 1,
    };
    for (_, body) in sky.after(5).bodies {
        assert!(body.position.is_finite() && body.velocity.is_finite(), "{body:?}");
    }
}

#[test]
fn a_long_frame_takes_a_few_whole_steps_and_a_stopped_clock_none() {
    let [mut stalled, mut even] = [0, 1].map(|_| Sky::new(unit_laws(0.1), cluster(50)));
    let start = energy(&even.after(0));
    let state = stalled.after_frame_of(Duration::from_secs(5));
    assert_eq!(state, even.after((SimClock::MOST_IN_FLIGHT / 2) as usize));
    assert!((energy(&state) / start - 1.0).abs() < 1e-4);
    even.system().settings.time_scale = 0.0;
    assert_eq!(even.after(3).bodies, state.bodies);
    stalled.app.world_mut().resource_mut::<Time<Virtual>>().pause();
    assert_eq!(stalled.after(3), state);
}

#[test]
fn a_lost_device_empties_the_system_and_a_reading_brings_it_back() {
    let mut sky = Sky::new(unit_laws(0.1), cluster(20));
    let (saved, expected) = (sky.after(2), sky.after(3));
    lose_device(&mut sky.app);
    sky.app.settle().unwrap();
    assert_eq!((sky.after(1).bodies, sky.system().count()), (Vec::new(), 0));
    sky.system().restore(&saved);
    assert_eq!(sky.after(3), expected);

    sky.app.world_mut().entity_mut(sky.entity).insert(Disabled);
    lose_device(&mut sky.app);
    sky.app.world_mut().entity_mut(sky.entity).remove::<Disabled>();
    sky.app.settle().unwrap();
    assert_eq!(sky.after(1).bodies, []);
}

#[test]
fn bodies_are_drawn_between_their_steps_from_an_entity_far_from_the_origin() {
    let (mut stage, far) = (Stage::new(SIDE), Vec3::X * 10_000.0);
    stage.set_camera(Transform::from_translation(far.with_z(100.0)));
    // 16 pixels a step.
    let body = PointMass { value: 1.0, ..PointMass::new(at(8.0, 8.0).xyz(), Vec3::X * 960.0, 1.0) };
    let colors = vec![(0.0, LinearRgba::RED), (1.0, LinearRgba::GREEN)];
    let style = ParticleStyle { colors, ..square(4.0, Vec3::ONE) };
    let entity =
        stage.app.spawn((NBody::new(default(), [body]), style, Transform::from_translation(far)));
    stage.app.settle().unwrap();
    stage.app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME.mul_f64(2.25))).step();
    stage.app.world_mut().resource_mut::<Time<Virtual>>().pause();
    assert_picture(&stage.picture(), patch([6 + 20, 6], 4, Vec3::Y));
    stage.app.world_mut().despawn(entity);
    assert_picture(&stage.draw(Rasterizer::Auto), |_| Vec3::ZERO);
}
