//! A machine whose OpenCL is missing or broken. The loader's answer is cached for a process, so
//! each case gets its own.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::Stepping;

#[cfg(target_os = "linux")]
use crate::child::{compile_library, in_child};
use crate::support::*;

/// Runs the README's kind of game, and returns what the player is told.
fn run_game(settings: ClSettings) -> String {
    fn setup(
        mut commands: Commands,
        assets: Res<AssetServer>,
        cl: Res<ClContext>,
        mut queue: ResMut<ClQueue>,
    ) -> Result {
        let log = cl.buffer(1)?;
        queue.write(&log, 0, [1])?;
        commands.spawn((
            append(&assets.add(ClProgram::new("test.cl", APPEND)), &log, 1),
            ClReadback::every_frame(&log),
        ));
        commands.spawn(ParticleEmitter(assets.add(ParticleEffect { rate: 100.0, ..default() })));
        commands.spawn((Fluid::water().filling(Sphere::new(1.0)), MatterProbe::Sphere(default())));
        Ok(())
    }
    let mut app = unstarted_app(default());
    let must_not_run = || -> () { panic!("this needs OpenCL") };
    app.insert_resource(settings).add_systems(Startup, setup);
    app.add_systems(Update, must_not_run.run_if(opencl_available))
        .add_systems(ClUpdate, must_not_run);
    app.start().unwrap();
    app.steps(10);
    let ClStatus::Unavailable(reason) = app.world().resource::<ClStatus>().clone() else {
        panic!("OpenCL was found")
    };
    app.expect_error(&[&reason.to_string()]).to_string()
}

#[test]
fn a_bad_device_choice_lists_the_devices_and_the_game_runs_on() {
    let message = run_game(ClSettings { device: "Voodoo2".into(), ..default() });
    let real = DeviceChoice::Best.resolve(None).unwrap();
    assert!(message.contains("Voodoo2") && message.contains(real.name()), "{message}");
}

/// Checks what the player is told, in a process that has `variables` set.
#[cfg(target_os = "linux")]
fn check_in_child(variables: &[(&str, &std::ffi::OsStr)], words: &[&str]) {
    in_child(variables, || {
        let message = run_game(default());
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_driver_the_game_runs_on_and_is_told_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    check_in_child(
        &[("OCL_ICD_VENDORS", empty.path().as_os_str())],
        &["no OpenCL driver", "pocl-opencl-icd"],
    );
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_library_the_game_runs_on_and_is_told_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libOpenCL.so.1"), "").unwrap();
    check_in_child(
        &[("LD_LIBRARY_PATH", folder.path().as_os_str())],
        &["library was not found", "ocl-icd-libopencl1"],
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_environment_chooses_the_device() {
    check_in_child(&[("BEVY_OPENCL_DEVICE", "Voodoo3".as_ref())], &["Voodoo3"]);
}

#[test]
#[cfg(target_os = "linux")]
fn broken_platforms_do_not_hide_a_working_one() {
    use bevy_opencl::runtime::{Device, Platform};

    let vendors = tempfile::tempdir().unwrap();
    let library = compile_library(include_str!("broken_driver.c"), vendors.path());
    let listing = vendors.path().join("0-broken.icd");
    std::fs::write(listing, format!("{}\n", library.display())).unwrap();
    for installed in std::fs::read_dir("/etc/OpenCL/vendors").unwrap().flatten() {
        std::fs::copy(installed.path(), vendors.path().join(installed.file_name())).unwrap();
    }
    in_child(&[("OCL_ICD_VENDORS", vendors.path().as_os_str())], || {
        let named = |name| Platform::all().unwrap().iter().find(|it| it.name() == name).unwrap();
        let error = named("Broken list").devices().unwrap_err().to_string();
        assert!(
            error.contains("clGetDeviceIDs") && error.contains("CL_OUT_OF_RESOURCES"),
            "{error}"
        );
        assert_eq!(named("Broken device").devices().unwrap(), []);
        assert!(
            Device::all().unwrap().iter().all(|it| !it.platform().name().starts_with("Broken"))
        );
        let mut app = compute_app();
        let count = counter(&mut app, ClRun::EveryFrame);
        app.steps(2);
        assert_eq!(app.read(&count), [2]);
    });
}
