use std::time::{Duration, Instant};

use bevy::{
    app::PluginsState,
    prelude::*,
    render::{RenderApp, render_resource::PipelineCache, renderer::RenderDevice},
    time::TimeUpdateStrategy,
};
use bevy_opencl::{ClQueue, programs_built, render::ClTransport, wait_for_device};

/// The time that one stepped frame advances.
pub const FRAME: Duration = Duration::from_nanos(16_666_667);

/// Longer than any cold build.
const PATIENCE: Duration = Duration::from_secs(120);

/// Drives an app by hand, so that every run has the same frames.
pub trait Stepping {
    /// Finishes the plugins and [settles](Self::settle). From here each update advances [`FRAME`].
    fn start(&mut self) -> Result;

    /// Updates with time and the queue stopped until all programs and pipelines are built.
    fn settle(&mut self) -> Result;

    /// One frame: an update, then a wait for OpenCL and for the renderer's GPU.
    fn step(&mut self) {
        self.timed_step();
    }

    /// A [`step`](Self::step), with how long each of its three parts took.
    fn timed_step(&mut self) -> [Duration; 3];
}

impl Stepping for App {
    fn start(&mut self) -> Result {
        while self.plugins_state() == PluginsState::Adding {
            bevy::tasks::tick_global_task_pools_on_main_thread();
        }
        self.finish();
        self.cleanup();
        self.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME)).settle()
    }

    fn settle(&mut self) -> Result {
        let stopped = TimeUpdateStrategy::ManualDuration(Duration::ZERO);
        let strategy = std::mem::replace(&mut *self.world_mut().resource_mut(), stopped);
        set_paused(self, true);
        // Finishing one thing can start another, which shows only a frame or two later.
        let (started, mut quiet_frames) = (Instant::now(), 0);
        while quiet_frames < 4 {
            if started.elapsed() > PATIENCE {
                return Err("programs or pipelines are still not built".into());
            }
            self.step();
            if self.should_exit().is_some() {
                return Err("the app quit".into());
            }
            if is_built(self)? {
                quiet_frames += 1;
            } else {
                quiet_frames = 0;
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        set_paused(self, false);
        self.insert_resource(strategy);
        Ok(())
    }

    fn timed_step(&mut self) -> [Duration; 3] {
        let start = Instant::now();
        self.update();
        let updated = Instant::now();
        let world = self.world_mut();
        if world.contains_resource::<ClQueue>() {
            wait_for_device(world);
        }
        let simulated = Instant::now();
        if let Some(device) = world.get_resource::<RenderDevice>() {
            device.poll(wgpu::PollType::wait_indefinitely()).expect("the GPU finishes");
        }
        [updated - start, simulated - updated, simulated.elapsed()]
    }
}

fn set_paused(app: &mut App, paused: bool) {
    if let Some(mut queue) = app.world_mut().get_resource_mut::<ClQueue>() {
        queue.set_paused(paused);
    }
}

fn is_built(app: &mut App) -> Result<bool> {
    let cache = app
        .get_sub_app(RenderApp)
        .and_then(|render| render.world().get_resource::<PipelineCache>());
    let has_pipelines = cache.is_none_or(|cache| cache.waiting_pipelines().next().is_none());
    let world = app.world_mut();
    let is_testing = world.get_resource::<ClTransport>().is_some_and(ClTransport::is_testing);
    Ok(has_pipelines
        && !is_testing
        && (!world.contains_resource::<ClQueue>() || world.run_system_cached(programs_built)?))
}
