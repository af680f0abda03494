//! Prints every OpenCL platform and device, with free memory and the ways each can be split.

use std::process::ExitCode;

use bevy_opencl::runtime::{Device, FreeMemory, Platform};
use clap::Parser;
use serde_json::{Value, json};

/// Lists the OpenCL platforms and devices.
#[derive(Parser)]
struct Flags {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let platforms = Platform::all().unwrap_or_default();
    if flags.json {
        println!("{:#}", Value::from_iter(platforms.iter().map(platform_json)));
    } else {
        platforms.iter().for_each(print_platform);
    }
    match Device::all() {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The number that `--device` and `BEVY_OPENCL_DEVICE` take.
fn index_of(device: &Device) -> usize {
    Device::all().unwrap_or_default().iter().take_while(|other| *other != device).count()
}

fn free_memory(device: &Device) -> (u64, &'static str) {
    match device.free_memory() {
        FreeMemory::Measured(bytes) => (bytes, "measured"),
        FreeMemory::Estimated(bytes) => (bytes, "estimated"),
    }
}

fn names<T: std::fmt::Debug>(values: Vec<T>) -> Vec<String> {
    values.iter().map(|value| format!("{value:?}")).collect()
}

fn print_platform(platform: &Platform) {
    println!("{platform}");
    for device in platform.devices().inspect_err(|error| println!("  {error}")).unwrap_or_default()
    {
        let (free, how) = free_memory(device);
        let ways = [names(device.partition_kinds()), names(device.affinity_domains())].concat();
        println!("  {}: {device}", index_of(device));
        println!("     {} compute units", device.compute_units());
        println!("     {} of {} MiB free ({how})", free >> 20, device.memory() >> 20);
        println!(
            "     splits: {}",
            if ways.is_empty() { "no".to_owned() } else { ways.join(", ") }
        );
    }
}

fn platform_json(platform: &Platform) -> Value {
    let device_json = |device: &Device| {
        let (free, how) = free_memory(device);
        json!({
            "index": index_of(device),
            "name": device.name(),
            "kind": device.kind().to_string(),
            "compute_units": device.compute_units(),
            "memory": device.memory(),
            "free_memory": free,
            "free_memory_is": how,
            "partition_kinds": names(device.partition_kinds()),
            "affinity_domains": names(device.affinity_domains()),
        })
    };
    json!({
        "name": platform.name(),
        "error": platform.devices().err().map(|error| error.to_string()),
        "devices": Value::from_iter(platform.devices().unwrap_or_default().iter().map(device_json)),
    })
}
