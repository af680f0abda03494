use std::{collections::BTreeMap, time::Duration};

use bevy::{
    diagnostic::{Diagnostic, DiagnosticMeasurement, DiagnosticPath, DiagnosticsStore},
    prelude::*,
};
use bevy_opencl_runtime::Activity;

use crate::{ClContext, ClFrameFinished, ClQueue};

/// The paths of the diagnostics that are measured for each finished frame.
pub struct ClDiagnostics;

impl ClDiagnostics {
    /// Milliseconds that the device spent on the frame.
    pub const DEVICE_TIME: DiagnosticPath = DiagnosticPath::const_new("opencl/device_time");
    /// Milliseconds from submission until the device started.
    pub const QUEUE_WAIT: DiagnosticPath = DiagnosticPath::const_new("opencl/queue_wait");
    /// Milliseconds from submission until the results were ready.
    pub const LATENCY: DiagnosticPath = DiagnosticPath::const_new("opencl/latency");
    /// Frames from submission until the game received the results.
    pub const LATENCY_FRAMES: DiagnosticPath = DiagnosticPath::const_new("opencl/latency_frames");
    /// Bytes moved from the host to the device.
    pub const BYTES_UPLOADED: DiagnosticPath = DiagnosticPath::const_new("opencl/bytes_uploaded");
    /// Bytes moved from the device to the host.
    pub const BYTES_DOWNLOADED: DiagnosticPath =
        DiagnosticPath::const_new("opencl/bytes_downloaded");
    /// Bytes of device memory that buffers hold.
    pub const MEMORY: DiagnosticPath = DiagnosticPath::const_new("opencl/memory");

    /// Milliseconds of device time for all launches of the kernel called `name`.
    pub fn kernel(name: &str) -> DiagnosticPath {
        Self::activity(&Activity::Kernel(name.into()))
    }

    /// Milliseconds of device time for a kernel or a kind of transfer.
    pub fn activity(activity: &Activity) -> DiagnosticPath {
        DiagnosticPath::new(format!("opencl/{}/{activity}", activity.category()))
    }
}

pub(super) fn measure(
    frame: On<ClFrameFinished>,
    mut store: ResMut<DiagnosticsStore>,
    context: Res<ClContext>,
    queue: Res<ClQueue>,
) {
    let mut add = |path: DiagnosticPath, suffix: &'static str, value: f64| {
        if store.get(&path).is_none() {
            store.add(Diagnostic::new(path.clone()).with_suffix(suffix));
        }
        if let Some(diagnostic) = store.get_mut(&path).filter(|diagnostic| diagnostic.is_enabled) {
            diagnostic.add_measurement(DiagnosticMeasurement { time: frame.finished, value });
        }
    };
    add(ClDiagnostics::LATENCY_FRAMES, " frames", (queue.frame() - frame.number) as f64);
    add(ClDiagnostics::BYTES_UPLOADED, " B", frame.bytes(&Activity::Upload) as f64);
    add(ClDiagnostics::BYTES_DOWNLOADED, " B", frame.bytes(&Activity::Download) as f64);
    add(ClDiagnostics::MEMORY, " B", context.memory_in_use() as f64);

    let mut add_time = |path, time: Duration| add(path, " ms", time.as_secs_f64() * 1e3);
    add_time(ClDiagnostics::LATENCY, frame.finished - frame.submitted);
    let Some(wait) = frame.queue_wait() else { return };
    add_time(ClDiagnostics::QUEUE_WAIT, wait);
    add_time(ClDiagnostics::DEVICE_TIME, frame.device_time());
    let mut totals = BTreeMap::<_, Duration>::new();
    for timing in &frame.timings {
        *totals.entry(&timing.activity).or_default() +=
            timing.span.map(|(_, time)| time).unwrap_or_default();
    }
    for (activity, total) in totals {
        add_time(ClDiagnostics::activity(activity), total);
    }
}
