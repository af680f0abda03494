//! The overlay's text.

use bevy::{
    diagnostic::{Diagnostic, DiagnosticsStore},
    platform::time::Instant,
};
use bevy_opencl_ecs::{ClContext, ClDiagnostics};

use super::graph::Graph;
use crate::ClTransport;

const MEAN_FRAMES: usize = 30;
const MAX_ACTIVITIES: usize = 10;

pub(super) fn heading(
    context: &ClContext,
    transport: Option<&ClTransport>,
    graph: &Graph,
) -> String {
    let device = context.device().map_or("No OpenCL device", |device| device.name());
    let transport =
        transport.map(|transport| format!(", {}", transport.kind())).unwrap_or_default();
    format!(
        "{device}{transport}\nframe {:.2} ms (graph to {} ms)",
        graph.frame_time(),
        graph.ceiling()
    )
}

pub(super) fn figures(store: &DiagnosticsStore, is_fresh: impl Fn(Instant) -> bool) -> String {
    // Means over the same frames, so that the parts add up though some ran in only a few.
    let finished =
        store.get(&ClDiagnostics::LATENCY).into_iter().flat_map(Diagnostic::measurements);
    let mut frames: Vec<_> =
        finished.map(|frame| frame.time).filter(|time| is_fresh(*time)).collect();
    frames.drain(..frames.len().saturating_sub(MEAN_FRAMES));
    let current = |diagnostic: &Diagnostic| {
        let since = *frames.first()?;
        let recent = diagnostic.measurements().filter(|measurement| measurement.time >= since);
        Some(
            recent.map(|measurement| measurement.value).reduce(|a, b| a + b)? / frames.len() as f64,
        )
    };
    let row = |label: &str, value: f64, unit: &str| format!("{label:<23.23}{value:>10.3} {unit}");
    let total =
        |label, path, scale: f64, unit| Some(row(label, current(store.get(&path)?)? * scale, unit));

    let mut activities: Vec<_> = (store.iter())
        .filter_map(|diagnostic| match diagnostic.path().components().collect::<Vec<_>>()[..] {
            ["opencl", "kernel" | "transfer", name] => Some((name, current(diagnostic)?)),
            _ => None,
        })
        .collect();
    activities.sort_by(|a, b| b.1.total_cmp(&a.1));
    let activities = activities
        .iter()
        .take(MAX_ACTIVITIES)
        .map(|(name, time)| row(&format!("  {name}"), *time, "ms"));
    let others = [
        total("queue wait", ClDiagnostics::QUEUE_WAIT, 1.0, "ms"),
        total("result latency", ClDiagnostics::LATENCY, 1.0, "ms"),
        total("uploaded", ClDiagnostics::BYTES_UPLOADED, 1e-3, "kB"),
        total("downloaded", ClDiagnostics::BYTES_DOWNLOADED, 1e-3, "kB"),
        total("device memory", ClDiagnostics::MEMORY, 1e-6, "MB"),
    ];
    let device = total("device time", ClDiagnostics::DEVICE_TIME, 1.0, "ms");
    let rows: Vec<_> =
        device.into_iter().chain(activities).chain(others.into_iter().flatten()).collect();
    rows.join("\n")
}
