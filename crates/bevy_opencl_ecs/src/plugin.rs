use bevy::{
    app::{FixedMainScheduleOrder, MainScheduleOrder},
    ecs::schedule::{ScheduleLabel, SingleThreadedExecutor},
    prelude::*,
};
use bevy_opencl_runtime::ProgramCache;

use crate::{
    ClContext, ClQueue, ClStatus, DeviceChoice, Profiling, Simulated, device, dispatch, frame,
    profiling, program, readback,
};

/// Opens an OpenCL device and runs kernels on it. Add it after `DefaultPlugins`, or after
/// `MinimalPlugins` and `AssetPlugin`.
///
/// Insert [`ClSettings`] before the app runs to configure it.
#[derive(Default)]
pub struct ClPlugin;

/// How [`ClPlugin`] sets up OpenCL.
#[derive(Resource, Clone, Debug)]
pub struct ClSettings {
    /// The default device. Changing it, or one of the next three, [switches](crate::ClDeviceChanged)
    /// while the game runs. The default reads `BEVY_OPENCL_DEVICE`, and otherwise picks the best.
    pub device: DeviceChoice,
    /// On a CPU device, the cores that kernels leave alone. They get at least one.
    pub cores_left_to_game: u32,
    /// Whether device time is measured.
    pub profiling: Profiling,
    /// Where built programs are kept. The default is [`ProgramCache::for_user`].
    pub cache: Option<ProgramCache>,
    /// When results arrive.
    pub results: ResultTiming,
    /// How many frames the device may have unfinished before per-frame work is skipped.
    pub max_frames_in_flight: usize,
}

impl Default for ClSettings {
    fn default() -> Self {
        Self {
            device: DeviceChoice::from_env(),
            cores_left_to_game: 0,
            profiling: Profiling::On,
            cache: ProgramCache::for_user(),
            results: ResultTiming::NextFrame,
            max_frames_in_flight: 2,
        }
    }
}

/// When a frame's results reach observers and the renderer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResultTiming {
    /// Once the device has them, normally in the next frame. The game never waits.
    #[default]
    NextFrame,
    /// At the end of the same frame. The game waits for the device.
    SameFrame,
}

/// The schedule for work that is enqueued every frame.
///
/// It runs after `Last`, in frames where the device can take more work, and never without OpenCL.
/// In it, `Res<Time>` is [`Time<Simulated>`](Simulated).
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClUpdate;

/// Runs right after [`ClUpdate`], and holds the [`ClSystems`].
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClPostUpdate;

/// Runs in place of [`ClUpdate`] while OpenCL is unavailable, as for a fallback on the CPU.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClFallback;

/// The stages of [`ClPostUpdate`], in order.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClSystems {
    /// Uploads what simulations share, such as force fields.
    Prepare,
    /// Launches kernel entities, except those that ran after `FixedLast`.
    Kernels,
    /// Steps rigid bodies, cloth, fluids, grains and n-body gravity.
    Physics,
    /// Steps particle effects.
    Simulate,
    /// Downloads for [`ClReadback`](crate::ClReadback).
    Readback,
    /// Hands buffers to the renderer.
    Handoff,
}

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FrameEdge {
    Begin,
    FixedStep,
    End,
}

impl Plugin for ClPlugin {
    fn build(&self, app: &mut App) {
        assert!(
            app.is_plugin_added::<AssetPlugin>(),
            "add the OpenCL plugins after `DefaultPlugins`, or after `MinimalPlugins` and `AssetPlugin`"
        );
        // These hold few systems, which a thread pool would only slow down.
        for label in [
            FrameEdge::Begin.intern(),
            FrameEdge::FixedStep.intern(),
            FrameEdge::End.intern(),
            ClUpdate.intern(),
            ClPostUpdate.intern(),
            ClFallback.intern(),
        ] {
            app.edit_schedule(label, |schedule| {
                schedule.set_executor(SingleThreadedExecutor::new());
            });
        }
        let mut order = app.world_mut().resource_mut::<MainScheduleOrder>();
        order.insert_after(First, FrameEdge::Begin);
        order.insert_after(Last, FrameEdge::End);
        app.world_mut()
            .resource_mut::<FixedMainScheduleOrder>()
            .insert_after(FixedLast, FrameEdge::FixedStep);

        use ClSystems::*;
        app.init_resource::<ClSettings>()
            .init_resource::<ClStatus>()
            .init_resource::<ClContext>()
            .init_resource::<ClQueue>()
            .init_resource::<device::Switch>()
            .init_resource::<Time<Simulated>>()
            .init_resource::<frame::RecentErrors>()
            .register_type::<crate::WorkSize>()
            .add_plugins((program::plugin, profiling::plugin))
            .configure_sets(
                ClPostUpdate,
                (Prepare, Kernels, Physics, Simulate, Readback, Handoff).chain(),
            )
            // For apps that are updated by hand and never run `cleanup`.
            .add_systems(PreStartup, device::open_first)
            .add_systems(FrameEdge::Begin, frame::begin)
            .add_systems(FrameEdge::FixedStep, dispatch::launch_fixed_step)
            .add_systems(ClPostUpdate, dispatch::launch_frame.in_set(Kernels))
            .add_systems(ClPostUpdate, readback::download.in_set(Readback))
            .add_systems(
                FrameEdge::End,
                (program::update_builds, dispatch::rearm_unlaunched, frame::end).chain(),
            );
    }

    // By now every plugin has finished, so the renderer has named its GPU.
    fn cleanup(&self, app: &mut App) {
        device::open_first(app.world_mut());
    }
}
