use bevy::{diagnostic::DiagnosticsStore, prelude::*};
use bevy_opencl::{ClDiagnostics, Profiling, prelude::*, runtime::Activity};
use harness::Stepping;
use serde_json::Value;

use crate::support::*;

/// One frame that uploads 40 bytes, launches a kernel twice and downloads 8 bytes.
fn run_known_frame(app: &mut App) {
    let (program, log) = (app.program(APPEND), ClBuffer::zeroed(100));
    app.spawn(append(&program, &log, 1));
    app.spawn((append(&program, &log, 2), ClReadback::every_frame(log.slice(..1).unwrap())));
    app.queue().write(&log, 0, [0; 5]).unwrap();
    app.step();
}

#[test]
fn diagnostics_describe_the_frame() {
    let mut app = compute_app();
    run_known_frame(&mut app);
    let value =
        |path| app.world().resource::<DiagnosticsStore>().get_measurement(&path).unwrap().value;
    assert_eq!(value(ClDiagnostics::BYTES_UPLOADED), 40.0);
    assert_eq!(value(ClDiagnostics::BYTES_DOWNLOADED), 8.0);
    assert_eq!(value(ClDiagnostics::MEMORY), 800.0);
    assert_eq!(value(ClDiagnostics::LATENCY_FRAMES), 0.0);

    let transfers = [Activity::Upload, Activity::Download, Activity::Clear]
        .map(|kind| value(ClDiagnostics::activity(&kind)));
    let (kernel, total) =
        (value(ClDiagnostics::kernel("append")), value(ClDiagnostics::DEVICE_TIME));
    assert!(kernel > 0.0 && (kernel + transfers.iter().sum::<f64>() - total).abs() < 1e-6);
    assert!(value(ClDiagnostics::QUEUE_WAIT) > 0.0 && total < value(ClDiagnostics::LATENCY));
}

#[test]
fn with_profiling_off_only_bytes_and_latency_are_measured() {
    let mut app = unstarted_app(default());
    app.insert_resource(ClSettings { profiling: Profiling::Off, ..default() });
    let mut app = started(app);
    run_known_frame(&mut app);
    let store = app.world().resource::<DiagnosticsStore>();
    assert_eq!(store.get_measurement(&ClDiagnostics::BYTES_UPLOADED).unwrap().value, 40.0);
    assert!(store.get(&ClDiagnostics::DEVICE_TIME).is_none());
}

#[test]
fn the_trace_is_json_with_the_kernel_inside_its_frame_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("une trace.json");
    let mut app = compute_app();
    app.insert_resource(ClTrace::create(&path).unwrap());
    run_known_frame(&mut app);
    drop(app);

    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let find = |key: &str, value: &str| events.iter().rfind(|event| event[key] == value).unwrap();
    let time = |event: &Value| event["ts"].as_f64().unwrap();
    let kernel = find("name", "append");
    assert_eq!((&kernel["ph"], &kernel["args"]["count"]), (&"X".into(), &2.into()));
    assert_eq!(kernel["args"]["frame"], find("name", "frame")["args"]["frame"]);
    assert_eq!(find("name", "upload")["args"]["bytes"], 40);
    assert!(time(find("ph", "b")) <= time(kernel) && time(kernel) <= time(find("ph", "e")));

    let error = ClTrace::create(folder.path().join("absent/trace.json")).err().unwrap();
    assert!(error.to_string().contains("absent"), "{error}");
}
