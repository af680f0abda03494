//! A user's own OpenCL C, attributes and properties in an effect.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::Stepping;

use crate::{lab::*, support::*};

#[test]
fn snippets_keep_attributes_read_each_emitters_properties_and_can_kill() {
    let mut lab = Lab::at(50);
    let effect = ParticleEffect {
        burst: 3000,
        attributes: [("heat".into(), 5.0.into()), ("dice".into(), Vec2::ZERO.into())].into(),
        properties: [("cooling".into(), 1.0.into()), ("home".into(), Vec3::X.into())].into(),
        on_spawn: Some(
            "p->dice.x = random(p); p->dice.y = random(p); p->size = p->id;
            if (p->id % 3 == 1) p->lifetime = 0.5f;"
                .into(),
        ),
        on_update: Some(
            "p->heat -= effect.cooling * dt;
            p->position = effect.emitter + effect.home * effect.time;
            if (p->id % 3 == 2) p->alive = false;"
                .into(),
        ),
        ..still()
    };
    let plain = lab.emitter(effect.clone(), ());
    let mut overrides = EffectOverrides::default();
    overrides.set("cooling", 3.0);
    overrides.set("home", Vec3::Z);
    let own = lab.emitter(effect, (overrides, Transform::from_xyz(0.0, 7.0, 0.0)));
    for (emitter, heat, place) in [(plain, 4.0, Vec3::X), (own, -1.0, vec3(0.0, 7.0, 2.0))] {
        let data = lab.parts_after(50, emitter).remove(0);
        assert!(data.particles.iter().map(|it| it.size as u32).eq((0..3000).step_by(3)));
        data.particles.iter().for_each(|it| assert_near(it.position, place, 1e-4));
        assert!(data.attributes["heat"].iter().all(|value| (value.x - heat).abs() < 1e-4));
        let low = data.attributes["dice"].iter().filter(|dice| dice.x < 0.5 && dice.y < 0.5);
        assert!(low.count().abs_diff(250) < 45);
    }
    lab.app.component::<EffectOverrides>(own).set("colling", 1.0);
    lab.app.step();
    lab.app.expect_error(&["`EffectOverrides.properties`", "colling"]);
}

#[test]
fn an_edit_that_needs_a_new_program_keeps_the_particles_and_a_broken_one_names_its_line() {
    let mut lab = Lab::at(10);
    let emitter = lab.emitter(ParticleEffect { burst: 700, speed: 1.0..=1.0, ..still() }, ());
    let before = lab.after(10, emitter);
    lab.edit(emitter, |effect| {
        effect.attributes.insert("steps".into(), 100.0.into());
        effect.on_update = Some("p->steps += dt; p->velocity *= 1.0;".into());
    });
    lab.app.steps(5);
    lab.edit(emitter, |effect| effect.on_update = Some("#if 1\n#endif\np->stpes = 1;".into()));
    lab.app.expect_error(&["on_update:3:", "stpes"]);
    lab.edit(emitter, |effect| effect.on_update = Some("p->velocity = (1, 0, 0);".into()));
    lab.app.expect_error(&["on_update:1:"]);
    let data = lab.parts_after(5, emitter).remove(0);
    assert!(data.attributes["steps"].iter().all(|steps| (steps.x - 101.0).abs() < 1e-3));
    assert_eq!(data.particles.len(), 700);
    data.particles
        .iter()
        .zip(before)
        .for_each(|(it, old)| assert_near(it.position, old.position * 2.0, 1e-4));
}

#[test]
fn wild_values_from_a_snippet_end_only_their_own_particles() {
    let mut lab = Lab::at(10);
    let wild = "if (p->id == 0) p->age = INFINITY; if (p->id == 1) p->age = NAN;
        if (p->id == 2) p->velocity = NAN; if (p->id == 3) p->lifetime = -1;";
    let geometry = ParticleGeometry::Trail { seconds: 0.001, points: 9 };
    let style = ParticleStyle { geometry, ..default() };
    let effect = ParticleEffect {
        burst: 5,
        on_update: Some(wild.into()),
        style,
        lifetime: 1e5..=1e5,
        ..still()
    };
    let emitter =
        lab.emitter(with_child(effect, EmitOn::Life, ParticleEffect { rate: 10.0, ..still() }), ());
    let parts = lab.parts_after(5, emitter);
    assert_eq!(Vec::from_iter(parts[0].particles.iter().map(|it| it.id)), [4]);
    assert!(parts[1].particles.len() < 12);
}
