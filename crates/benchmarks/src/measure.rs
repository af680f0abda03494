//! Times one scene in one engine, interleaved with the empty app.

use std::time::Duration;

use bevy::{
    app::PluginGroupBuilder,
    camera::Hdr,
    core_pipeline::tonemapping::{DebandDither, Tonemapping},
    diagnostic::DiagnosticsStore,
    log::{Level, LogPlugin},
    prelude::*,
    render::{render_resource::TextureFormat, renderer::RenderAdapterInfo},
    time::TimeUpdateStrategy,
};
use bevy_opencl::{ClDiagnostics, prelude::*};
use harness::{Canvas, Picture, Stepping, offscreen_plugins};
use serde::{Deserialize, Serialize};

use crate::{
    cloud::{CAMERA_DISTANCE, Cloud, CloudEmitter},
    hanabi, ours,
};

const SIZE: UVec2 = uvec2(1920, 1080);
const WARM_UP_FRAMES: u32 = 20;
/// The two apps take turns of this many timed frames, so that drift in the machine hits both.
const TURN: usize = 25;
/// Untimed frames at the start of a turn, while caches and the GPU change over.
const TURN_LEAD_IN: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Hanabi,
    Ours,
    OursStaged,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub engine: Engine,
    pub cloud: Option<Cloud>,
    pub frames: u32,
    pub all_plugins: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    pub engine: String,
    pub renderer: String,
    pub has_gpu: bool,
    pub opencl: Option<String>,
    pub transport: Option<String>,
    pub particles: u32,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub empty_ms: f64,
    /// The medians of the update, the wait for OpenCL, and the wait for the renderer's GPU.
    pub parts_ms: [f64; 3],
    pub empty_parts_ms: [f64; 3],
    pub device_ms: Option<f64>,
    /// The sum of a last frame drawn without clipping, which is in proportion to the live count.
    pub light: f32,
    pub live_count: Option<u64>,
    /// Measured while hidden, so with no hand-off slots.
    pub bytes_per_particle: Option<f64>,
}

pub fn measure(job: &Job) -> Result<Measurement> {
    let mut app = camera_app(plugins(job).set(LogPlugin { level: Level::ERROR, ..default() }));
    match job.engine {
        Engine::Hanabi => app.add_plugins(bevy_hanabi::HanabiPlugin),
        Engine::Ours => app.add_plugins(OpenClPlugins),
        Engine::OursStaged => app
            .insert_resource(ClRenderSettings { transport: Transport::Staged, ..default() })
            .add_plugins(OpenClPlugins),
    };
    if let Some(cloud) = job.cloud {
        let spawn = if job.engine == Engine::Hanabi { hanabi::spawn } else { ours::spawn };
        spawn(app.world_mut(), cloud);
    }
    app.start()?;
    if let Some(ClStatus::Unavailable(error)) = app.world().get_resource() {
        return Err(error.clone().into());
    }
    hanabi::emit(app.world_mut());
    let mut empty = camera_app(plugins(job).disable::<LogPlugin>());
    empty.start()?;

    let [times, empty_times] = time_in_turns([&mut app, &mut empty], job.frames as usize);
    if app.should_exit().is_some() {
        return Err("the app quit".into());
    }
    let total = |frame: &Frame| frame.iter().sum();
    let parts = |frames| [0, 1, 2].map(|part| percentile(frames, 50, |frame| frame[part]));
    let world = app.world();
    let adapter = world.resource::<RenderAdapterInfo>();
    let mut measurement = Measurement {
        engine: if job.engine == Engine::Hanabi { "Hanabi 0.19" } else { "bevy_opencl" }.to_owned(),
        renderer: format!(
            "{} ({}, {} {})",
            adapter.name, adapter.backend, adapter.driver, adapter.driver_info
        ),
        has_gpu: adapter.device_type != wgpu::DeviceType::Cpu,
        opencl: world
            .get_resource::<ClContext>()
            .and_then(ClContext::device)
            .map(ToString::to_string),
        transport: world
            .get_resource::<ClTransport>()
            .map(|transport| transport.kind().to_string()),
        median_ms: percentile(&times, 50, total),
        p99_ms: percentile(&times, 99, total),
        empty_ms: percentile(&empty_times, 50, total),
        parts_ms: parts(&times),
        empty_parts_ms: parts(&empty_times),
        device_ms: world
            .resource::<DiagnosticsStore>()
            .get(&ClDiagnostics::DEVICE_TIME)
            .and_then(|time| time.average()),
        ..default()
    };
    if let Some(cloud) = job.cloud {
        measurement.particles = cloud.count;
        check(&mut app, cloud, &mut measurement)?;
    }
    Ok(measurement)
}

/// The scenes have no meshes, sprites or text, and those plugins take most of an empty frame.
fn plugins(job: &Job) -> PluginGroupBuilder {
    if job.all_plugins {
        return offscreen_plugins();
    }
    offscreen_plugins()
        .disable::<bevy::pbr::PbrPlugin>()
        .disable::<bevy::light::LightPlugin>()
        .disable::<bevy::post_process::PostProcessPlugin>()
        .disable::<bevy::sprite::SpritePlugin>()
        .disable::<bevy::sprite_render::SpriteRenderPlugin>()
        .disable::<bevy::text::TextPlugin>()
        .disable::<bevy::ui::UiPlugin>()
        .disable::<bevy::ui_render::UiRenderPlugin>()
}

fn camera_app(plugins: impl PluginGroup) -> App {
    let mut app = App::new();
    app.add_plugins(plugins).insert_resource(ClearColor(Color::BLACK));
    let world = app.world_mut();
    let canvas = Canvas::new(world, SIZE, TextureFormat::Rgba8UnormSrgb);
    world.spawn((
        Camera3d::default(),
        Msaa::Off,
        canvas.target(),
        Transform::from_xyz(0.0, 0.0, CAMERA_DISTANCE),
    ));
    app
}

/// The parts of [`Stepping::timed_step`].
type Frame = [Duration; 3];

fn time_in_turns(mut apps: [&mut App; 2], frames: usize) -> [Vec<Frame>; 2] {
    let mut times = [Vec::new(), Vec::new()];
    while times[1].len() < frames {
        for (app, times) in apps.iter_mut().zip(&mut times) {
            (0..if times.is_empty() { WARM_UP_FRAMES } else { TURN_LEAD_IN })
                .for_each(|_| app.step());
            for _ in 0..TURN.min(frames - times.len()) {
                times.push(app.timed_step());
            }
        }
    }
    times
}

/// In milliseconds.
fn percentile(frames: &[Frame], percent: usize, time: impl Fn(&Frame) -> Duration) -> f64 {
    let mut times: Vec<_> = frames.iter().map(time).collect();
    times.sort_unstable();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}

/// Stops time, and gathers the evidence that the scene was really simulated.
fn check(app: &mut App, cloud: Cloud, measurement: &mut Measurement) -> Result {
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
    let is_ours = app.world().contains_resource::<ClContext>();
    if is_ours {
        show(app, Visibility::Hidden)?;
        let bytes = app.world().resource::<ClContext>().memory_in_use();
        measurement.bytes_per_particle = Some(bytes as f64 / f64::from(cloud.count));
        measurement.live_count = Some(ours::live_count(app));
    }
    let world = app.world_mut();
    let canvas = Canvas::new(world, SIZE, TextureFormat::Rgba16Float);
    let camera = world.query_filtered::<Entity, With<Camera>>().single(world)?;
    world.entity_mut(camera).insert((
        canvas.target(),
        Hdr,
        Tonemapping::None,
        DebandDither::Disabled,
    ));
    show(app, Visibility::Visible)?;
    measurement.light = Picture::capture(app, &canvas)?.total_light().element_sum();
    Ok(())
}

fn show(app: &mut App, visibility: Visibility) -> Result {
    let world = app.world_mut();
    for mut current in world.query_filtered::<&mut Visibility, With<CloudEmitter>>().iter_mut(world)
    {
        *current = visibility;
    }
    app.settle()?;
    (0..3).for_each(|_| app.step());
    Ok(())
}
