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
    timing::{in_turns, parts, percentile, totals},
};

/// How the particle scenes are seen.
#[derive(clap::Args, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The height in pixels of a picture that is 16 to 9
    #[arg(long, default_value_t = Self::USUAL.lines, value_parser = clap::value_parser!(u32).range(9..=4320))]
    lines: u32,
    /// Draw with four samples a pixel
    #[arg(long)]
    msaa: bool,
    /// From the camera to the middle of the Cloud, whose radius is 10
    #[arg(long, default_value_t = Self::USUAL.distance)]
    distance: u16,
}

impl View {
    pub const USUAL: Self = Self { lines: 1080, msaa: false, distance: CAMERA_DISTANCE };

    fn canvas(self, world: &mut World, format: TextureFormat) -> Canvas {
        Canvas::new(world, uvec2(self.lines * 16 / 9, self.lines), format)
    }
}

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
    pub view: View,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    pub engine: String,
    pub renderer: Option<String>,
    pub has_gpu: bool,
    pub opencl: Option<String>,
    pub transport: Option<String>,
    /// Of particles, keys, words or entities.
    pub count: u32,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub empty_ms: f64,
    /// The medians of the update, the wait for OpenCL, and the wait for the renderer's GPU.
    pub parts_ms: [f64; 3],
    pub empty_parts_ms: [f64; 3],
    pub device_ms: Option<f64>,
    /// Its mean parts, by kernel, for physics.
    pub profile_ms: std::collections::BTreeMap<String, f64>,
    /// Why the timing does not count.
    pub failed_check: Option<String>,
    /// The sum of a last frame drawn without clipping, which is in proportion to the live count.
    pub light: f32,
    pub live_count: Option<u64>,
    /// Measured while hidden, so with no hand-off slots.
    pub bytes_per_particle: Option<f64>,
}

pub fn measure(job: &Job) -> Result<Measurement> {
    let mut app = camera_app(
        plugins(job.all_plugins).set(LogPlugin { level: Level::ERROR, ..default() }),
        job.view,
    );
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
    let mut empty = camera_app(plugins(job.all_plugins).disable::<LogPlugin>(), job.view);
    empty.start()?;

    let [times, empty_times] =
        in_turns([&mut || app.timed_step(), &mut || empty.timed_step()], job.frames);
    if app.should_exit().is_some() {
        return Err("the app quit".into());
    }
    let world = app.world();
    let adapter = world.resource::<RenderAdapterInfo>();
    let mut measurement = Measurement {
        engine: if job.engine == Engine::Hanabi { "Hanabi 0.20" } else { "bevy_opencl" }.to_owned(),
        renderer: Some(describe(adapter)),
        has_gpu: adapter.device_type != wgpu::DeviceType::Cpu,
        opencl: world
            .get_resource::<ClContext>()
            .and_then(ClContext::device)
            .map(ToString::to_string),
        transport: world
            .get_resource::<ClTransport>()
            .map(|transport| transport.kind().to_string()),
        median_ms: percentile(&totals(&times), 50),
        p99_ms: percentile(&totals(&times), 99),
        empty_ms: percentile(&totals(&empty_times), 50),
        parts_ms: parts(&times),
        empty_parts_ms: parts(&empty_times),
        device_ms: world
            .resource::<DiagnosticsStore>()
            .get(&ClDiagnostics::DEVICE_TIME)
            .and_then(|time| time.average()),
        ..default()
    };
    if let Some(cloud) = job.cloud {
        measurement.count = cloud.count;
        check(&mut app, (cloud, job.view), &mut measurement)?;
    }
    Ok(measurement)
}

pub fn describe(adapter: &RenderAdapterInfo) -> String {
    format!("{} ({}, {} {})", adapter.name, adapter.backend, adapter.driver, adapter.driver_info)
}

/// The scenes have no meshes, sprites or text, and those plugins take most of an empty frame.
pub fn plugins(all: bool) -> PluginGroupBuilder {
    if all {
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

pub fn camera_app(plugins: impl PluginGroup, view: View) -> App {
    let mut app = App::new();
    app.add_plugins(plugins).insert_resource(ClearColor(Color::BLACK));
    let world = app.world_mut();
    let canvas = view.canvas(world, TextureFormat::Rgba8UnormSrgb);
    world.spawn((
        Camera3d::default(),
        if view.msaa { Msaa::Sample4 } else { Msaa::Off },
        canvas.target(),
        Transform::from_xyz(0.0, 0.0, view.distance.into()),
    ));
    app
}

/// Stops time, and gathers the evidence that the scene was really simulated.
fn check(app: &mut App, (cloud, view): (Cloud, View), measurement: &mut Measurement) -> Result {
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
    let is_ours = app.world().contains_resource::<ClContext>();
    if is_ours {
        show(app, Visibility::Hidden)?;
        let bytes = app.world().resource::<ClContext>().memory_in_use();
        measurement.bytes_per_particle = Some(bytes as f64 / f64::from(cloud.count));
        measurement.live_count = Some(ours::live_count(app));
    }
    let world = app.world_mut();
    let canvas = view.canvas(world, TextureFormat::Rgba16Float);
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
