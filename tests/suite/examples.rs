//! The examples as a user runs them. `cargo test` builds them, unless it is told `--test suite`.

use std::{fs, path::Path, process::Command};

use bevy::{asset::RenderAssetUsages, image::ImageType, prelude::*};
use harness::Picture;

fn example(name: &str, folder: &Path) -> Command {
    let tests = std::env::current_exe().unwrap();
    let mut folders = tests.ancestors().map(|folder| folder.join("examples"));
    let mut command = Command::new(folders.find(|it| it.is_dir()).unwrap().join(name));
    command.current_dir(folder);
    if matches!(name, "particles" | "effects" | "custom_kernel" | "vertex_buffer" | "texture") {
        command.args(["--count", "10000"]);
    }
    command
}

/// Whether it succeeded, and everything that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().expect("the example is built");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        matches!(output.status.code(), Some(0..=2)) && !printed.contains("panicked"),
        "{printed}"
    );
    (output.status.success(), printed)
}

fn picture(path: &Path) -> Picture {
    let (png, usage) = (ImageType::Extension("png"), RenderAssetUsages::MAIN_WORLD);
    let image =
        Image::from_buffer(&fs::read(path).unwrap(), png, default(), true, default(), usage);
    Picture(image.unwrap())
}

/// Coloured pixels to the right of the overlay.
fn lit_pixels(path: &Path) -> usize {
    let is_lit = |(place, color): &(UVec2, Vec3)| {
        place.x > 400 && color.max_element() - color.min_element() > 0.1
    };
    picture(path).pixels().filter(is_lit).count()
}

#[test]
fn custom_kernel_writes_its_picture_and_a_trace_of_the_asked_frames() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--headless", "--frames", "3", "--screenshot", "à voir.png", "--trace", "t.json"];
    let (succeeded, printed) = run(example("custom_kernel", folder.path()).args(flags));
    assert!(succeeded, "{printed}");
    assert!(lit_pixels(&folder.path().join("à voir.png")) > 20_000);
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(folder.path().join("t.json")).unwrap()).unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "ripple").count(), 3);
}

#[test]
fn a_broken_kernel_fails_a_headless_run_with_its_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("assets/kernels")).unwrap();
    fs::write(folder.path().join("assets/kernels/waves.cl"), "\nbroken").unwrap();
    let (succeeded, printed) = run(example("custom_kernel", folder.path())
        .arg("--headless")
        .env("BEVY_ASSET_ROOT", folder.path()));
    assert!(!succeeded && printed.contains("kernels/waves.cl:2:"), "{printed}");
}

#[test]
fn bad_flags_are_named_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    for [flag, value] in [
        ["--device", "Voodoo2"],
        ["--screenshot", "absent/a.png"],
        ["--trace", "absent/a.json"],
        ["--frames", "0"],
    ] {
        let (succeeded, printed) =
            run(example("particles", folder.path()).args(["--headless", flag, value]));
        assert!(!succeeded && printed.contains(value), "{printed}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_display_the_demo_writes_a_picture_and_says_where() {
    let folder = tempfile::tempdir().unwrap();
    let (succeeded, printed) =
        run(example("particles", folder.path()).args(["--frames", "30"]).env_remove("DISPLAY"));
    let path = folder.path().canonicalize().unwrap().join("particles.png");
    assert!(succeeded && printed.contains(path.to_str().unwrap()), "{printed}");
    assert!(lit_pixels(&path) > 500);
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_driver_the_demo_says_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = example("particles", folder.path());
    let (succeeded, printed) =
        run(demo.env("OCL_ICD_VENDORS", folder.path()).env_remove("OCL_ICD_FILENAMES"));
    assert!(!succeeded && printed.contains("pocl-opencl-icd"), "{printed}");
}

#[test]
fn devices_lists_every_device_as_json() {
    let output = example("devices", Path::new(".")).arg("--json").output().unwrap();
    let platforms: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let listed = platforms.iter().flat_map(|platform| platform["devices"].as_array().unwrap());
    let expected = bevy_opencl::runtime::Device::all().unwrap().iter().map(|device| device.name());
    assert!(listed.map(|device| device["name"].as_str().unwrap()).eq(expected));
}

#[test]
fn fission_finds_the_longest_collatz_chain_under_a_million() {
    let (succeeded, printed) = run(&mut example("fission", Path::new(".")));
    // 837,799 takes 524 steps.
    assert!(succeeded && printed.contains("from 500000 up has 524 steps"), "{printed}");
}

#[test]
fn inspect_program_prints_signatures_or_the_build_log() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(folder.path().join("types.clh"), "typedef struct { int n; } Cell;").unwrap();
    let good = "#include \"../types.clh\"\r\nkernel void grow(global Cell* cells, float2 by) {}";
    fs::write(folder.path().join("src/mon noyau #1.cl"), good).unwrap();
    fs::write(folder.path().join("bad.cl"), "\n\nwrong").unwrap();
    for (file, succeeds, text) in [
        ("src/mon noyau #1.cl", true, "grow(global Cell* cells, float2 by)"),
        ("bad.cl", false, "bad.cl:3:"),
        ("absent.cl", false, "absent.cl"),
    ] {
        let (succeeded, printed) = run(example("inspect_program", folder.path()).arg(file));
        assert!(succeeded == succeeds && printed.contains(text), "{printed}");
    }
}

#[test]
fn the_mesh_texture_and_device_examples_draw_their_kernels_output() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["vertex_buffer", "texture", "multi_device"] {
        let flags = ["--headless", "--frames", "3", "--screenshot", "shot.png"];
        let (succeeded, printed) = run(example(name, folder.path()).args(flags));
        assert!(succeeded, "{printed}");
        assert!(lit_pixels(&folder.path().join("shot.png")) > 50_000, "{name}");
    }
}

#[test]
fn sort_prints_its_sorted_numbers() {
    let (succeeded, printed) = run(example("sort", Path::new(".")).args(["--count", "500000"]));
    assert!(
        succeeded && printed.contains("[1, 3, 0, 2]") && printed.contains("[-9, -1, -1, 3, 4, 5]"),
        "{printed}"
    );
}

#[test]
fn the_galleries_play_their_files_with_no_error() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["effects", "effects_2d"] {
        let flags = ["--headless", "--frames", "5", "--screenshot", "gallery.png"];
        let (succeeded, printed) = run(example(name, folder.path()).args(flags));
        assert!(succeeded, "{printed}");
        assert!(lit_pixels(&folder.path().join("gallery.png")) > 3000, "{name}");
    }
}

#[test]
fn rigid_bodies_draws_its_bricks() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--headless", "--frames", "3", "--screenshot", "shot.png", "--count", "300"];
    let (succeeded, printed) = run(example("rigid_bodies", folder.path()).args(flags));
    assert!(succeeded, "{printed}");
    let picture = picture(&folder.path().join("shot.png"));
    let bricks = picture.pixels().filter(|(at, color)| at.x > 330 && color.x > 3.0 * color.y);
    assert!(bricks.count() > 20_000);
}

#[test]
fn nbody_draws_its_galaxies_and_boids_its_flock() {
    let folder = tempfile::tempdir().unwrap();
    let [galaxies, flock, one_bird] =
        [("nbody", "2000"), ("boids", "5000"), ("boids", "1")].map(|(name, count)| {
            let flags =
                ["--headless", "--frames", "4", "--screenshot", "shot.png", "--count", count];
            let (succeeded, printed) = run(example(name, folder.path()).args(flags));
            assert!(succeeded, "{printed}");
            (lit_pixels(&folder.path().join("shot.png")), picture(&folder.path().join("shot.png")))
        });
    assert!(galaxies.0 > 3000);
    // The sky is the same in both, and birds darken it.
    let pairs = flock.1.pixels().zip(one_bird.1.pixels());
    let birds =
        pairs.filter(|((place, with), (_, without))| place.x > 400 && with.x < 0.7 * without.x);
    assert!(birds.count() > 3000);
}

#[test]
fn fluid_and_sand_draw_their_matter() {
    let folder = tempfile::tempdir().unwrap();
    let is_water: fn(Vec3) -> bool = |color| color.z > 2.5 * color.x;
    let is_rust: fn(Vec3) -> bool = |color| color.x > 2.5 * color.y;
    for (name, is_matter) in [("fluid", is_water), ("avian_pool", is_water), ("sand", is_rust)] {
        let flags = ["--headless", "--frames", "3", "--screenshot", "shot.png", "--count", "3000"];
        let (succeeded, printed) = run(example(name, folder.path()).args(flags));
        assert!(succeeded, "{printed}");
        let picture = picture(&folder.path().join("shot.png"));
        let matter =
            picture.pixels().filter(|(at, color)| at.x > 330 && at.y > 100 && is_matter(*color));
        assert!(matter.count() > 5000, "{name}");
    }
}

#[test]
fn cloth_draws_its_curtain() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--headless", "--frames", "4", "--screenshot", "shot.png", "--count", "50"];
    let (succeeded, printed) = run(example("cloth", folder.path()).args(flags));
    assert!(succeeded, "{printed}");
    let picture = picture(&folder.path().join("shot.png"));
    let red = picture.pixels().filter(|(at, color)| at.x > 800 && color.x > 2.5 * color.y);
    assert!(red.count() > 20_000);
}

#[test]
fn the_playground_loads_and_draws_its_grass_and_cape() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--headless", "--frames", "3", "--screenshot", "shot.png", "--count", "300"];
    let (succeeded, printed) = run(example("playground", folder.path()).args(flags));
    assert!(succeeded, "{printed}");
    let picture = picture(&folder.path().join("shot.png"));
    let count = |is_it: fn(Vec3) -> bool| picture.pixels().filter(|(_, it)| is_it(*it)).count();
    // The bare ground is darker than any blade's tip.
    let grass = count(|color| color.y > 0.12 && color.y > color.x.max(2.0 * color.z));
    let cape = count(|color| color.x > 2.0 * color.y && color.x > 10.0 * color.z);
    assert!(grass > 20_000 && cape > 700, "{grass} and {cape}");
}
