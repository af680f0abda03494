//! Effects as `.effect.ron` files.

use std::fs;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::Stepping;

use crate::{headers::manual_snippets, lab::*, support::*};

/// A file whose fields start on line 4.
fn file(fields: &str) -> String {
    format!("// Étincelles\n(\n  version: 1, effect: (\n{fields}\n  ),\n)\n")
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_field() {
    for (fields, line, words) in [
        ("rate: 1,\nrte: 2,\ndrag: 1,", 5, "rte"),
        ("rate: 1,\n\nstyle: (\n  sise: 2,\n),", 7, "sise"),
        ("drag: 1,\nrate: \"many\",\nburst: 1,", 5, "`rate`"),
        ("burst: -3,\ndrag: 1,", 4, "`burst`"),
        ("shape: Spere(1.0),\ndrag: 1,", 4, "Spere"),
        ("/* drag: 1, */ rate: 1,\n// drag: 2\ndrag: NaN,\nburst: 1,", 6, "`drag` must be from 0"),
        ("speed: 1.0..=2.0,\nlifetime: 2.0..=1.0,", 5, "`lifetime` must be a range from low"),
        ("shape: Cone(\nradius: 1,\nangle: 90,\n),", 6, "`shape.angle`"),
        ("forces: [\nRadial(1),\nVortex(swirl: 1,\nradius: 0),\n],", 7, "`forces[1].radius`"),
        ("forces: [KillInside(Sphere(\nradius: -1))],", 5, "`forces[0].radius`"),
        ("collision: Some((\nbounce: 2)),", 5, "`collision.bounce`"),
        ("properties: {\n\"a\": 1,\n\"b\": (1, inf),\n},", 6, "`properties.b`"),
        ("style: (\ntexture: \"../x.png\"),", 5, "`style.texture`"),
        (
            "sub_emitters: [(on: Death, effect: (\nstyle: (\nsize: 1e30)))],",
            6,
            "`sub_emitters[0].effect.style.size`",
        ),
        ("speed: 2,\nlifetime: \"long\",", 5, "a range such as `1..=2`"),
        ("style: (\nsizes: [(0, 1), (100, 2)]),", 5, "`style.sizes` must be from 0 to 1"),
        ("rate: 1\ndrag: 1,", 5, "comma"),
    ] {
        for text in [file(fields), format!("\u{feff}{}", file(fields).replace('\n', "\r\n"))] {
            let error = ParticleEffect::from_ron("my é.effect.ron", text).unwrap_err().to_string();
            let place = format!("my é.effect.ron:{line}: ");
            assert!(error.starts_with(&place) && error.contains(words), "{fields}\n{error}");
        }
    }
    let error = |text: &str| ParticleEffect::from_ron("f", text).unwrap_err().to_string();
    assert!(error("(\nversion: 2, effect: (novel: 1))").starts_with("f:2: `version` is 2"));
    assert!(error("(effect: ())").contains("version"));
    assert!(error(&" ".repeat(17 << 20)).contains("16 MiB"));
    assert!(
        error(&file(&"sub_emitters: [(on: Death, effect: (".repeat(9999))).contains("recursion")
    );
}

#[test]
fn the_gallerys_files_survive_saving_in_every_form() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/effects")).unwrap();
    let texts =
        Vec::from_iter(folder.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()));
    assert!(texts.len() >= 6);
    for text in texts {
        let effect = ParticleEffect::from_ron("file", &text).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for saved in [effect.to_ron().unwrap().into_bytes(), windows.into_bytes(), utf16] {
            assert_eq!(ParticleEffect::from_ron("file", saved).as_ref(), Ok(&effect));
        }
    }
}

#[test]
fn the_manuals_effects_load_and_build() {
    let mut app = compute_app();
    let snippets = manual_snippets("ron");
    assert!(snippets.len() >= 2);
    for (page, code) in snippets {
        let text = if code.contains("version:") { code } else { file(&code) };
        let effect = app.world_mut().add_asset(ParticleEffect::from_ron(&page, text).unwrap());
        app.spawn(ParticleEmitter(effect));
        app.settle().unwrap();
        app.steps(2);
        assert_eq!(app.take_errors(), [], "{page}");
    }
}

#[test]
fn a_saved_file_changes_live_particles_and_a_broken_one_leaves_them_running() {
    let folder = tempfile::tempdir().unwrap();
    let save = |more: &str| {
        let fields = format!("burst: 1, speed: 0, lifetime: 1e4..=1e4,\n{more}");
        fs::write(folder.path().join("a b.effect.ron"), file(&fields)).unwrap()
    };
    save("style: (texture: \"needs a renderer.png\"),");
    let mut lab = Lab::in_app(watching_app(folder.path()), 10);
    let failures =
        lab.app.world().resource::<Messages<bevy::asset::UntypedAssetLoadFailedEvent>>().len();
    let effect = lab.app.world().resource::<AssetServer>().load("a b.effect.ron");
    let emitter = lab.app.spawn((ParticleEmitter(effect), ParticleStats::default()));
    let height = |app: &mut App| app.component::<ParticleStats>(emitter).bounds.map(|it| it.min.y);
    lab.app.step_until(|app| height(app) == Some(0.0));
    save("gravity: (0, 1, 0),");
    lab.app.step_until(|app| height(app) > Some(0.0));

    save("gravity: (0, -1),");
    lab.app.step_until(|app| {
        app.world().resource::<Messages<bevy::asset::UntypedAssetLoadFailedEvent>>().len()
            > failures
    });
    save("shape: Mesh(\"typo.glb\"),");
    lab.app.step_until(|app| app.has_errors());
    lab.app.expect_error(&["`a b.effect.ron.shape` cannot be loaded", "typo.glb"]);
    save("on_update: r#\"\n  p->age += 0;\n  p->nope = 1;\n\"#,");
    lab.app.step_until(|app| app.has_errors());
    lab.app.settle().unwrap();
    let errors = format!("{:?}", lab.app.take_errors());
    assert!(errors.contains("a b.effect.ron:7:") && errors.contains("nope"), "{errors}");
    let [early, late] = [1, 10].map(|steps| lab.after(steps, emitter)[0]);
    assert_near(late.velocity - early.velocity, Vec3::Y, 1e-3);
}
