//! Frames reach the renderer whole, and leave nothing behind.

use bevy::{
    prelude::*,
    render::{
        error_handler::{RenderErrorHandler, RenderErrorPolicy},
        gpu_readback::{Readback, ReadbackComplete},
        renderer::{RenderAdapterInfo, RenderDevice},
    },
};
use bevy_opencl::{prelude::*, render::Rasterizer, runtime::DeviceKind};
use harness::{Picture, Stepping};

use crate::{
    devices::{sub_device, switch},
    stage::*,
    support::*,
};

/// A stage whose self-test is over, so that every frame takes `transport`.
fn stage_on(transport: Transport, is_pipelined: bool) -> Stage {
    let mut stage = Stage::on(transport, is_pipelined);
    assert_eq!(tested_transport(&mut stage), transport);
    stage
}

fn tested_transport(stage: &mut Stage) -> Transport {
    stage.app.step_until(|app| !app.world().resource::<ClTransport>().is_testing());
    stage.app.world().resource::<ClTransport>().kind()
}

/// Each frame paints the whole picture one shade, pixel after pixel, while nothing waits for
/// anything. A slot that was rewritten under its reader would show two shades.
fn check_no_frame_is_torn(transport: Transport) {
    let mut stage = stage_on(transport, true);
    let is_gpu =
        stage.app.world().resource::<ClContext>().device().unwrap().kind() == DeviceKind::Gpu;
    let (layers, pictures): (u32, _) = if is_gpu { (1024, 400) } else { (8, 60) };
    let program = stage.app.program(
        "kernel void paint(global float4* points, uint layers, float shade) {
             uint i = get_global_id(0), pixel = i / layers;
             points[i] = (float4)(pixel % 64 + 0.5f, -0.5f - pixel / 64, 0.0f, shade); }",
    );
    let points = ClBuffer::<Vec4>::zeroed((SIDE * SIDE * layers) as usize);
    let colors = vec![(0.0, LinearRgba::BLACK), (1.0, LinearRgba::RED)];
    stage.app.spawn((
        ClKernel::new(program, "paint"),
        WorkSize::d1(points.len()),
        KernelArgs::new().with("points", &points).with("layers", layers),
        ClParticles::new(&points).with_value_at(12),
        ParticleStyle { colors, ..square(1.0, Vec3::ONE) },
    ));
    stage.app.add_systems(ClUpdate, |mut args: Single<&mut KernelArgs>, mut step: Local<u32>| {
        *step += 1;
        args.set("shade", (*step % 13 + 1) as f32 / 16.0);
    });
    // Earlier cameras delay the one whose picture is kept, so the renderer lags the simulation.
    for order in -6..0 {
        stage.app.spawn((camera(&stage.canvas), Camera { order, ..default() }));
    }
    stage.app.spawn(Readback::texture(stage.canvas.0.clone()));
    let readbacks = stage.app.inbox_of(|readback: &ReadbackComplete| readback.data.clone());

    let mut image =
        stage.app.world().resource::<Assets<Image>>().get(&stage.canvas.0).unwrap().clone();
    let mut shades = Vec::new();
    for _ in 0..100 * pictures {
        stage.app.update();
        for readback in readbacks.take() {
            image.data = Some(readback);
            let picture = Picture(image.clone());
            let shade = picture.at(0, 0);
            assert_picture(&picture, |_| shade);
            shades.push((shade.x * 16.0 / layers as f32).round() as u32);
        }
        shades.dedup();
        if shades.len() > pictures {
            break;
        }
    }
    assert!(shades.len() > pictures, "the picture stopped changing: {shades:?}");
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), transport);
    assert_eq!(stage.app.take_errors(), []);
}

#[test]
fn no_staged_frame_is_torn() {
    check_no_frame_is_torn(Transport::Staged);
}

#[test]
#[ignore = "needs a GPU that shares memory between Vulkan and OpenCL"]
fn no_shared_frame_is_torn() {
    check_no_frame_is_torn(Transport::Shared);
}

fn swirl(transport: Transport) -> Picture {
    let mut stage = stage_on(transport, false);
    let effect = ParticleEffect {
        rate: 400_000.0,
        speed: 5.0..=30.0,
        lifetime: 0.3..=1.0,
        forces: vec![crate::lab::eddies(80.0, 20.0)],
        style: ParticleStyle { size: 1.5, ..default() },
        ..default()
    };
    let effect = stage.app.world_mut().add_asset(effect);
    stage.app.spawn((ParticleEmitter(effect), Transform::from_xyz(32.0, -32.0, 0.0)));
    stage.app.settle().unwrap();
    stage.app.steps(45);
    stage.draw(Rasterizer::Splats)
}

#[test]
#[ignore = "needs a GPU that shares memory between Vulkan and OpenCL"]
fn both_transports_give_the_same_picture() {
    let [shared, staged] = [Transport::Shared, Transport::Staged].map(swirl);
    assert!(shared.total_light().x > 10_000.0);
    assert!(shared.data == staged.data);
}

#[test]
fn two_runs_give_the_same_picture() {
    let [first, second] = [Transport::Staged; 2].map(swirl);
    assert!(first.total_light().x > 10_000.0);
    assert!(first.data == second.data);
}

#[test]
fn the_default_is_to_share_where_opencl_can_import_from_the_renderers_gpu() {
    let mut stage = Stage::new(8);
    let transport = tested_transport(&mut stage);
    let world = stage.app.world();
    let (opencl, renderer) =
        (world.resource::<ClContext>().device().unwrap(), world.resource::<RenderAdapterInfo>());
    let can_share = renderer.backend == wgpu::Backend::Vulkan
        && opencl.imports_memory()
        && opencl.name() == renderer.name;
    assert_eq!(transport == Transport::Shared, can_share);
}

#[test]
#[ignore = "needs a GPU that shares memory between Vulkan and OpenCL"]
fn a_failure_to_share_falls_back_to_staging() {
    let mut stage = stage_on(Transport::Shared, false);
    let context = stage.app.world().resource::<ClContext>().clone();
    let points = context.buffer_from([at(4.0, 4.0)]).unwrap();
    stage.app.spawn((ClParticles::new(&points), square(2.0, Vec3::X)));
    // These are never used, so they only reserve: no slot has room.
    let hoard = |bytes| std::iter::from_fn(|| context.buffer::<u8>(bytes).ok()).collect::<Vec<_>>();
    let hoarded = [1 << 30, 1 << 20, 1 << 12].map(hoard);
    stage.app.steps(1);
    drop(hoarded);
    assert_picture(&stage.draw(Rasterizer::Auto), patch([3, 3], 2, Vec3::X));
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), Transport::Staged);
    assert_eq!(stage.app.take_errors(), []);
}

#[test]
fn a_frame_whose_kernel_failed_is_not_drawn() {
    let mut stage = Stage::new(8);
    let entity = stage.points([at(4.0, 4.0)], square(2.0, Vec3::X), ());
    stage.draw(Rasterizer::Auto);
    stage.app.world_mut().despawn(entity);
    // Its one particle would be drawn where the last entity's was.
    let mut unallocatable = ClParticles::new(&ClBuffer::<Vec4>::zeroed(1 << 50));
    unallocatable.set_count(1);
    stage.app.spawn((unallocatable, square(2.0, Vec3::Y)));
    assert_picture(&stage.draw(Rasterizer::Auto), |_| Vec3::ZERO);
    stage.app.expect_error(&["limit"]);
}

#[test]
fn particles_are_drawn_again_after_the_renderer_recovers_on_a_new_device() {
    let mut stage = Stage::new(8);
    stage.points([at(4.0, 4.0)], square(2.0, Vec3::X), ());
    stage.draw(Rasterizer::Splats);
    stage.app.insert_resource(RenderErrorHandler(|_, _, _| RenderErrorPolicy::Recover(default())));
    let invalid = wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: wgpu::BufferUsages::empty(),
        mapped_at_creation: false,
    };
    stage.app.world().resource::<RenderDevice>().create_buffer(&invalid);
    stage.app.steps(3);

    stage.app.insert_resource(RenderErrorHandler(|error, _, _| panic!("{}", error.description)));
    assert_picture(&stage.draw(Rasterizer::Splats), patch([3, 3], 2, Vec3::X));
}

fn check_resizing_and_despawning(stage: &mut Stage, cycles: usize) {
    for count in [1, 70_000, 300, 20_000].into_iter().cycle().take(cycles) {
        let entity = stage.points(vec![at(4.5, 4.5); count], square(1.0, Vec3::ONE / 64.0), ());
        assert_picture(
            &stage.draw(Rasterizer::Splats),
            patch([4, 4], 1, Vec3::splat(count as f32 / 64.0)),
        );
        stage.app.world_mut().despawn(entity);
        stage.app.steps(1);
        assert_picture(&stage.capture(), |_| Vec3::ZERO);
    }
    stage.app.steps(4);
    assert_eq!(stage.app.world().resource::<ClContext>().memory_in_use(), 0);
}

#[test]
fn staged_slots_follow_the_count_and_are_freed() {
    check_resizing_and_despawning(&mut stage_on(Transport::Staged, false), 4);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a GPU that shares memory between Vulkan and OpenCL, and no other test running"]
fn shared_slots_follow_the_count_and_leak_no_descriptors() {
    let mut stage = stage_on(Transport::Shared, false);
    let [before, after] = [4, 40].map(|cycles| {
        check_resizing_and_despawning(&mut stage, cycles);
        std::fs::read_dir("/proc/self/fd").unwrap().count()
    });
    assert!(after < before + 10, "{before} descriptors became {after}");
    assert_eq!(stage.app.world().resource::<ClTransport>().kind(), Transport::Shared);
}

#[test]
fn particles_are_drawn_on_after_a_switch_of_device() {
    let mut stage = Stage::new(8);
    stage.points([at(4.0, 4.0)], square(2.0, Vec3::X), ());
    stage.draw(Rasterizer::Auto);
    let first = tested_transport(&mut stage);
    for (device, transport) in
        [(sub_device().into(), Transport::Staged), (DeviceChoice::Best, first)]
    {
        switch(&mut stage.app, device);
        for _ in 0..4 {
            assert_picture(&stage.capture(), patch([3, 3], 2, Vec3::X));
            stage.app.steps(1);
        }
        assert_eq!(tested_transport(&mut stage), transport);
    }
    assert_eq!(stage.app.take_errors(), []);
}

/// Sharing on any machine, through a loader that only claims to import or maps lavapipe's memory.
#[cfg(target_os = "linux")]
mod with_an_importing_loader {
    use std::process::Command;

    use bevy::log::LogPlugin;
    use bevy_opencl::PreferredGpu;

    use super::*;

    /// In the parent, runs the calling test again under the loader, and returns its log. In that
    /// child, draws during the self-test and after it.
    fn log_of_a_game(import: &str) -> Option<String> {
        if std::env::var_os("IMPORT").is_some() {
            App::new().add_plugins(LogPlugin::default());
            let mut stage = Stage::new(8);
            stage.points([at(4.0, 4.0)], square(2.0, Vec3::X), ());
            for _ in 0..2 {
                assert_picture(&stage.draw(Rasterizer::Auto), patch([3, 3], 2, Vec3::X));
                println!("the transport is {}", tested_transport(&mut stage));
            }
            assert_eq!(stage.app.take_errors(), []);
            return None;
        }
        Some(run_tests(import, &["--exact", std::thread::current().name().unwrap()]))
    }

    fn run_tests(import: &str, arguments: &[&str]) -> String {
        let uuid = Stage::new(8).app.world().resource::<PreferredGpu>().0.uuid.unwrap();
        let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
        let real = loaded.split_whitespace().find(|file| file.contains("/libOpenCL.so")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [source, loader] = ["loader.c", "loader.so"].map(|name| folder.path().join(name));
        std::fs::write(&source, include_str!("importing_loader.c")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-std=c11", "-shared", "-fPIC", "-o"]).args([&loader, &source]);
        // What it does not define is found in the real one.
        compiler.args(["-Wl,--no-as-needed", real]);
        assert!(compiler.status().unwrap().success());
        let output = Command::new(std::env::current_exe().unwrap())
            .args(arguments)
            .args(["--nocapture", "--test-threads=1"])
            .env("OPENCL_DYLIB_PATH", loader)
            .env("DEVICE_UUID", format!("{:032x}", u128::from_be_bytes(uuid)))
            .envs([("IMPORT", import), ("RUST_LOG", "info"), ("BEVY_OPENCL_TRANSPORT", "shared")])
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && !log.contains(" 0 passed"), "{log}");
        log
    }

    fn check_falls_back(import: &str, reason: &str) {
        let Some(log) = log_of_a_game(import) else { return };
        let words = ["in the self-test", reason, "the transport is staged"];
        assert!(words.iter().all(|word| log.contains(word)), "{log}");
        assert!(!log.contains("transport: shared"), "{log}");
    }

    #[test]
    fn a_driver_that_only_pretends_to_share_is_found_out() {
        check_falls_back("ignores", "of the 50001 words of OpenCL's write number 1");
    }

    #[test]
    fn a_driver_that_refuses_the_import_is_found_out() {
        check_falls_back("refuses", "clCreateBufferWithProperties");
    }

    #[test]
    fn frames_are_shared_where_the_loader_can_map_the_renderers_memory() {
        let Some(log) = log_of_a_game("maps") else { return };
        let stage = Stage::new(8);
        let world = stage.app.world();
        let can_map = world.resource::<RenderAdapterInfo>().name.starts_with("llvmpipe")
            && world
                .resource::<ClContext>()
                .device()
                .unwrap()
                .platform()
                .name()
                .starts_with("Portable");
        assert!(!can_map || log.contains("transport: shared"), "{log}");
        if can_map {
            run_tests("maps", &["--ignored", "transports::", "outputs::"]);
        }
    }
}
