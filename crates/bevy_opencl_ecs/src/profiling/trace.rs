use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use bevy::prelude::*;
use bevy_opencl_runtime::QueueId;
use serde_json::{Value, json};

use crate::{ClContext, ClErrorKind, ClFrameFinished, ClQueue};

const GAME_TRACK: u32 = 1;
const FIRST_QUEUE_TRACK: u32 = 2;

/// While this resource exists, every frame is written to a trace file that Perfetto and
/// `chrome://tracing` open. The file is complete once the resource or the app is dropped.
#[derive(Resource)]
pub struct ClTrace {
    path: PathBuf,
    file: BufWriter<File>,
    origin: Instant,
    frame_start: Instant,
    has_events: bool,
    queues: Vec<QueueId>,
    failure: Option<io::Error>,
}

impl ClTrace {
    /// Creates the file, replacing any that is there.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let (path, now) = (path.as_ref().to_owned(), Instant::now());
        let file = File::create(&path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display()))
        })?;
        let file = BufWriter::new(file);
        let (queues, failure) = default();
        let mut trace =
            Self { path, file, origin: now, frame_start: now, has_events: false, queues, failure };
        trace.name_track(GAME_TRACK, "Game");
        Ok(trace)
    }

    fn name_track(&mut self, track: u32, name: &str) {
        let event =
            json!({ "ph": "M", "name": "thread_name", "tid": track, "args": { "name": name } });
        self.write(self.origin, event);
    }

    fn track_of(&mut self, queue: QueueId) -> u32 {
        let known = self.queues.iter().position(|known| *known == queue);
        let index = known.unwrap_or(self.queues.len()) as u32;
        if known.is_none() {
            self.queues.push(queue);
            self.name_track(FIRST_QUEUE_TRACK + index, &format!("OpenCL queue {}", index + 1));
        }
        FIRST_QUEUE_TRACK + index
    }

    fn write(&mut self, time: Instant, mut event: Value) {
        event["pid"] = 1.into();
        event["ts"] = microseconds(time.saturating_duration_since(self.origin)).into();
        let separator = if std::mem::replace(&mut self.has_events, true) { ',' } else { '[' };
        self.failure = writeln!(self.file, "{separator}{event}").err().or(self.failure.take());
    }
}

impl Drop for ClTrace {
    fn drop(&mut self) {
        if let Err(error) = writeln!(self.file, "]").and_then(|()| self.file.flush()) {
            error!("cannot finish {}: {error}", self.path.display());
        }
    }
}

fn microseconds(time: std::time::Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

pub(super) fn write_game_frame(
    mut commands: Commands,
    mut trace: ResMut<ClTrace>,
    mut queue: ResMut<ClQueue>,
) {
    let now = Instant::now();
    let start = std::mem::replace(&mut trace.frame_start, now);
    let (duration, args) = (microseconds(now - start), json!({ "frame": queue.frame() }));
    trace.write(
        start,
        json!({ "ph": "X", "name": "frame", "tid": GAME_TRACK, "dur": duration, "args": args }),
    );
    if let Some(error) = trace.failure.take() {
        let problem = format!("stopped: cannot write {}: {error}", trace.path.display());
        queue.report(None, ClErrorKind::invalid("ClTrace", problem));
        commands.remove_resource::<ClTrace>();
    }
}

pub(super) fn write_device_frame(
    frame: On<ClFrameFinished>,
    trace: Option<ResMut<ClTrace>>,
    context: Res<ClContext>,
) {
    let Some(mut trace) = trace else { return };
    // Frames in flight overlap, which only asynchronous events can show.
    for (phase, time) in [("b", frame.submitted), ("e", frame.finished)] {
        trace.write(time, json!({ "ph": phase, "name": "in flight", "cat": "queue", "id": frame.number, "tid": GAME_TRACK }));
    }
    for timing in &frame.timings {
        let Some((start, duration)) = timing.span else { continue };
        let track = trace.track_of(timing.queue);
        trace.write(
            start,
            json!({
                "ph": "X",
                "name": timing.activity.to_string(),
                "cat": timing.activity.category(),
                "tid": track,
                "dur": microseconds(duration),
                "args": {
                    "frame": frame.number,
                    "count": timing.count,
                    "bytes": timing.bytes,
                    "estimate": timing.is_estimate,
                },
            }),
        );
    }
    trace.write(
        frame.finished,
        json!({ "ph": "C", "name": "device memory", "args": { "bytes": context.memory_in_use() } }),
    );
}
