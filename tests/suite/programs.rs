//! Loading, includes, build errors and hot reload.

use std::fs;

use bevy::prelude::*;
use bevy_opencl::{BuildStatus, prelude::*};
use harness::Stepping;
use tempfile::TempDir;

use crate::support::*;

const STORE: &str = "kernel void store(global int* out) { *out = VALUE; }\n";

/// An asset folder whose `main.cl` runs every frame and stores one number.
struct Project {
    app: App,
    folder: TempDir,
    out: ClBuffer<i32>,
}

impl Project {
    fn new(main: &str, files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::Builder::new().prefix("mes données ").tempdir().unwrap();
        for (path, contents) in files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        let (mut app, out) = (watching_app(folder.path()), ClBuffer::zeroed(1));
        let kernel = ClKernel::new(app.world().load_asset(main.to_owned()), "store");
        app.spawn((kernel, KernelArgs::new().with("out", &out)));
        app.settle().unwrap();
        app.step();
        Self { app, folder, out }
    }

    fn with_main(before_kernel: &str, headers: &[(&str, &str)]) -> Self {
        let main = format!("{before_kernel}\n{STORE}");
        let files = headers.iter().copied().chain([("main.cl", main.as_str())]);
        Self::new("main.cl", &files.map(|(path, text)| (path, text.as_bytes())).collect::<Vec<_>>())
    }

    fn value(&mut self) -> i32 {
        assert_eq!(self.app.take_errors(), []);
        self.app.read(&self.out)[0]
    }

    fn save(&self, path: &str, text: &str) {
        fs::write(self.folder.path().join(path), text).unwrap();
    }

    #[track_caller]
    fn await_value(&mut self, value: i32) {
        self.app.step_until(|app| app.read(&self.out) == [value]);
        self.app.take_errors();
    }

    #[track_caller]
    fn await_error(&mut self, place: &str) {
        self.app.step_until(|app| {
            app.take_errors().iter().any(|error| error.to_string().contains(place))
        });
    }
}

#[test]
fn includes_are_relative_to_the_including_file() {
    let mut project = Project::with_main(
        "  #  include \"lib/a.clh\" // note\n#include <bevy_opencl/random.clh>",
        &[
            ("lib/a.clh", "#include \"../b.h\"\n#include \"b.h\""),
            ("b.h", "#define B 40"),
            ("lib/b.h", "#define VALUE B + 2"),
        ],
    );
    assert_eq!(project.value(), 42);
}

#[test]
fn headers_may_include_each_other_behind_any_kind_of_guard() {
    let mut project = Project::with_main(
        "#if 0\n#include \"a.clh\"\n#endif\n#include \"a.clh\"\n#include \"b.clh\"\n#include \"c.clh\"\n#define VALUE a + b + c",
        &[
            ("a.clh", "#pragma once\n#include \"b.clh\"\nconstant int a = 1;"),
            ("b.clh", "#ifndef B\n#define B\n#include \"c.clh\"\nconstant int b = 20;\n#endif"),
            (
                "c.clh",
                "#if !defined(C)\n#define C\n#include \"a.clh\"\n#include \"c.clh\"\nconstant int c = 300;\n#endif",
            ),
        ],
    );
    assert_eq!(project.value(), 321);
}

#[test]
fn densely_connected_headers_do_not_explode() {
    let includes =
        |count| (0..count).map(|index| format!("#include \"{index}.clh\"\n")).collect::<String>();
    let headers: Vec<_> = (0..40)
        .map(|index| (format!("{index}.clh"), format!("#pragma once\n{}", includes(index))))
        .collect();
    let headers: Vec<_> =
        headers.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    assert_eq!(Project::with_main(&(includes(40) + "#define VALUE 8"), &headers).value(), 8);
}

#[test]
fn an_unguarded_cycle_is_an_error() {
    Project::with_main("#include \"a.clh\"", &[("a.clh", "#include \"a.clh\"")])
        .app
        .expect_error(&["a.clh:1", "include guard"]);
}

#[test]
fn includes_in_comments_and_skipped_blocks_are_ignored() {
    let main = "/*\n#include \"no.clh\"\n*/ // \\\n#include \"no.clh\"\n#ifdef NEVER\n#include \"no.clh\"\n#endif\n\
                constant char text[] = \"\\\"/*\";\n#include \"yes.clh\" /* runs\n on */";
    assert_eq!(Project::with_main(main, &[("yes.clh", "#define VALUE 3")]).value(), 3);
}

#[test]
fn a_compile_error_gives_the_users_file_and_line() {
    let long = "// one\n// two\n// three\n";
    let mut in_header = Project::with_main(
        "\n#include \"bad.clh\"",
        &[("bad.clh", "#pragma once\n\nmistake here;")],
    );
    in_header.app.expect_error(&["bad.clh:3:", "mistake"]);

    let main = "#include \"long.clh\"\n#if 0\n#include \"long.clh\"\n#else\n#define VALUE 1\n#endif\nmistake here;";
    Project::with_main(main, &[("long.clh", long)]).app.expect_error(&["main.cl:7:", "mistake"]);
}

#[test]
fn files_work_as_people_save_them() {
    let main = format!("\u{feff}#include \"en tête.clh\"\n#define VALUE \\\n A + B // é\n{STORE}")
        .replace('\n', "\r\n");
    let utf16: Vec<u8> = "\u{feff}#include \"latin.clh\"\r\n#define A 5"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [(_, &[u8]); 3] = [
        ("l'été \"1\"/ça.cl", main.as_bytes()),
        ("l'été \"1\"/en tête.clh", &utf16),
        ("l'été \"1\"/latin.clh", b"// caf\xe9\r\n#define B 6"),
    ];
    assert_eq!(Project::new(files[0].0, &files).value(), 11);
}

#[test]
fn hot_reload_follows_headers_and_survives_broken_saves() {
    let mut project =
        Project::with_main("#include \"value.clh\"", &[("value.clh", "#define VALUE 1")]);
    assert_eq!(project.value(), 1);
    project.save("value.clh", "#define VALUE 2");
    project.await_value(2);

    for (broken, place) in [("\n\nkernel void store( {", "main.cl:3:"), ("", "no kernels")] {
        project.save("main.cl", broken);
        project.await_error(place);
        project.app.queue().write(&project.out, 0, [0]).unwrap();
        project.await_value(2);
    }
    project.save("main.cl", &STORE.replace("VALUE", "3"));
    project.await_value(3);
}

#[test]
fn a_missing_header_is_named_and_picked_up_once_it_exists() {
    let mut project = Project::with_main("\n#include \"later.clh\"", &[]);
    project.app.expect_error(&["main.cl:2:", "later.clh"]);
    project.save("later.clh", "#define VALUE 9");
    project.await_value(9);
}

#[test]
fn a_launch_of_a_missing_program_is_reported_and_releases_its_buffers() {
    let mut app = compute_app();
    let log = ClBuffer::from_vec(vec![5]);
    let (kernel, args) = append(&app.world().load_asset("absent.cl"), &log, 1);
    app.queue().launch(&kernel, &WorkSize::default(), &args).unwrap();
    app.step_until(App::has_errors);
    let errors: Vec<_> = app.take_errors().iter().map(ToString::to_string).collect();
    assert!(
        errors[0].contains("absent.cl") && errors[1].contains("`append` was not launched"),
        "{errors:?}"
    );
    assert_eq!(app.read(&log), [5]);
}

#[test]
fn one_file_builds_with_several_options_and_again_when_they_change() {
    let mut project = Project::with_main("#ifndef VALUE\n#define VALUE 1\n#endif", &[]);
    let options = |value| ClBuildOptions::new().define("VALUE", value);
    let variant =
        project.app.world_mut().add_asset(ClProgram::from_file("main.cl").with_options(options(2)));
    let out = ClBuffer::<i32>::zeroed(1);
    project
        .app
        .spawn((ClKernel::new(variant.clone(), "store"), KernelArgs::new().with("out", &out)));
    assert_eq!(project.app.queue().build_status(&variant), BuildStatus::Building);
    project.app.step_until(|app| app.read(&out) == [2]);
    assert_eq!(project.value(), 1);

    let set = |app: &mut App, options| {
        *app.world_mut()
            .resource_mut::<Assets<ClProgram>>()
            .get_mut(&variant)
            .unwrap()
            .options_mut() = options;
        app.settle().unwrap();
        app.step();
    };
    set(&mut project.app, options(3));
    assert_eq!(project.app.read(&out), [3]);
    set(&mut project.app, ClBuildOptions::new().define("VALUE", "nonsense"));
    assert!(
        matches!(project.app.queue().build_status(&variant), BuildStatus::Failed(log) if log.contains("main.cl:4"))
    );
    assert_eq!(project.app.read(&out), [3]);

    set(&mut project.app, options(4));
    project.save("main.cl", &STORE.replace("VALUE", "10 * VALUE"));
    project.app.step_until(|app| app.read(&out) == [40]);
}

#[test]
fn a_binary_is_an_asset_and_a_damaged_one_is_named() {
    let mut app = compute_app();
    let program = app.program(&STORE.replace("VALUE", "6"));
    let binary = app.queue().program(&program).unwrap().binary().unwrap();
    assert_eq!(Project::new("main.clbin", &[("main.clbin", &binary)]).value(), 6);
    let mut damaged = Project::new("main.clbin", &[("main.clbin", &binary[..binary.len() / 2])]);
    damaged.app.expect_error(&["main.clbin", "damaged"]);
}
