//! An example's app: in a window or headless, as its flags say.

use std::{
    fmt::Display,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use bevy::{
    camera::ShadowLodOrigin,
    log::{
        Level, LogPlugin,
        tracing::{Event, Subscriber},
        tracing_subscriber::{Layer, layer::Context},
    },
    prelude::*,
    render::{
        render_resource::TextureFormat,
        renderer::RenderAdapterInfo,
        view::screenshot::{Screenshot, ScreenshotCaptured},
    },
};
use bevy_opencl::{prelude::*, programs_built};
use clap::Parser;

use crate::{Canvas, Flags, Picture, Stepping, offscreen_plugins};

const DEFAULT_FRAMES: u32 = 300;
const SIZE: UVec2 = uvec2(1280, 720);

/// Bevy's default plugins and ours, set up from the command line, with [`Flags`] as a resource.
///
/// It exits with a message if there is no OpenCL device or a flag is wrong.
pub fn example_app(name: &str) -> App {
    let mut flags = Flags::parse();
    let has_display = !cfg!(target_os = "linux")
        || std::env::var_os("DISPLAY").is_some_and(|name| !name.is_empty());
    if !flags.headless && !has_display {
        println!("There is no display, so the example runs headless.");
        flags.headless = true;
        flags.screenshot =
            flags.screenshot.or_else(|| std::path::absolute(format!("{name}.png")).ok());
    }
    if flags.headless || flags.screenshot.is_some() {
        flags.frames.get_or_insert(DEFAULT_FRAMES);
    }
    let mut settings = ClSettings::default();
    settings.device = flags.device.as_deref().map_or(settings.device, DeviceChoice::from);
    or_exit(settings.device.resolve(None));

    let mut app = App::new();
    if let Some(path) = &flags.trace {
        app.insert_resource(or_exit(ClTrace::create(path)));
    }
    let log = LogPlugin { custom_layer: |_| Some(Box::new(ErrorWatch)), ..default() };
    if flags.headless {
        app.add_plugins(offscreen_plugins().set(log)).set_runner(run_headless);
        let canvas = Canvas::new(app.world_mut(), SIZE, TextureFormat::Rgba8UnormSrgb);
        app.insert_resource(canvas).add_observer(draw_to_canvas);
    } else {
        let window =
            Window { title: format!("bevy_opencl: {name}"), resolution: SIZE.into(), ..default() };
        let windows = WindowPlugin { primary_window: Some(window), ..default() };
        let assets = AssetPlugin { watch_for_changes_override: Some(true), ..default() };
        app.add_plugins(DefaultPlugins.set(log).set(windows).set(assets));
        app.add_systems(Update, count_window_frames.run_if(programs_built));
    }
    app.insert_resource(settings).insert_resource(flags).add_plugins(OpenClPlugins);
    app
}

/// A software renderer takes several times as long with MSAA.
pub fn affordable_msaa(adapter: &RenderAdapterInfo) -> Msaa {
    if adapter.device_type == wgpu::DeviceType::Cpu { Msaa::Off } else { Msaa::Sample4 }
}

/// Sets the argument `time` of every kernel entity.
pub fn pass_time(kernels: Query<&mut KernelArgs>, time: Res<Time>) {
    for mut args in kernels {
        args.set("time", time.elapsed_secs_wrapped());
    }
}

fn or_exit<T>(result: Result<T, impl Display>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        std::process::exit(1)
    })
}

/// Notices every logged error, whether it is OpenCL's, the renderer's or an asset's.
struct ErrorWatch;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

impl<S: Subscriber> Layer<S> for ErrorWatch {
    fn on_event(&self, event: &Event, _: Context<S>) {
        HAS_FAILED.fetch_or(*event.metadata().level() == Level::ERROR, Ordering::Relaxed);
    }
}

fn exit_status() -> AppExit {
    if HAS_FAILED.load(Ordering::Relaxed) { AppExit::error() } else { AppExit::Success }
}

fn draw_to_canvas(camera: On<Add<Camera>>, mut commands: Commands, canvas: Res<Canvas>) {
    commands.entity(camera.entity).insert((canvas.target(), IsDefaultUiCamera, ShadowLodOrigin));
}

fn run_headless(mut app: App) -> AppExit {
    let mut run = || -> Result {
        app.start()?;
        let Flags { frames, screenshot, .. } = app.world().resource::<Flags>().clone();
        for _ in 0..frames.unwrap_or_default() {
            if exit_status().is_error() || app.should_exit().is_some() {
                return Ok(());
            }
            app.step();
        }
        screenshot
            .map_or(Ok(()), |path| save(Picture::capture(&app, app.world().resource())?, &path))
    };
    run().unwrap_or_else(|error| error!("{error}"));
    app.should_exit().filter(AppExit::is_error).unwrap_or_else(exit_status)
}

fn save(picture: Picture, path: &Path) -> Result {
    picture.save(path)?;
    println!("Saved {}", path.display());
    Ok(())
}

fn count_window_frames(mut commands: Commands, mut frames: Local<u32>, flags: Res<Flags>) {
    *frames = frames.saturating_add(1);
    if Some(*frames) != flags.frames {
        return;
    }
    let Some(path) = flags.screenshot.clone() else {
        commands.write_message(exit_status());
        return;
    };
    commands.spawn(Screenshot::primary_window()).observe(
        move |captured: On<ScreenshotCaptured>, mut commands: Commands| {
            save(Picture(captured.image.clone()), &path).unwrap_or_else(|error| error!("{error}"));
            commands.write_message(exit_status());
        },
    );
}
