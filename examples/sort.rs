//! Sorts on the device in two ways: a host slice, waiting for it, and through the channel.

use std::time::{Duration, Instant};

use bevy::{app::ScheduleRunnerPlugin, prelude::*};
use bevy_opencl::{algorithms::Sorter, prelude::*};
use clap::Parser;

/// Sorts random numbers on an OpenCL device.
#[derive(Parser)]
struct Flags {
    /// How many numbers
    #[arg(long, default_value_t = 4_000_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    count: u32,
    /// The OpenCL device: gpu, cpu, an index or part of a name [default: the best]
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
}

fn main() -> AppExit {
    let flags = Flags::parse();
    let mut settings = ClSettings::default();
    settings.device = flags.device.as_deref().map_or(settings.device, DeviceChoice::from);
    if let Err(error) = sort_and_wait(settings.device.clone(), flags.count) {
        eprintln!("error: {error}");
        return AppExit::error();
    }
    let runner = ScheduleRunnerPlugin::run_loop(Duration::from_millis(16));
    App::new()
        .insert_resource(settings)
        .add_plugins((MinimalPlugins.set(runner), AssetPlugin::default(), OpenClPlugins))
        .add_systems(Startup, sort_through_the_channel)
        .add_observer(|error: On<ClError>, mut exit: MessageWriter<AppExit>| {
            eprintln!("error: {}", error.kind);
            exit.write(AppExit::error());
        })
        .run()
}

fn sort_and_wait(device: DeviceChoice, count: u32) -> Result<(), bevy_opencl::runtime::Error> {
    let mut sorter = Sorter::on(device)?;
    let numbers: Vec<_> = (0..count).map(|_| fastrand::f32() - 0.5).collect();
    let mut expected = numbers.clone();
    let start = Instant::now();
    expected.sort_unstable_by(f32::total_cmp);
    println!("The standard library sorts {count} floats in {:.1?}.", start.elapsed());
    for occasion in ["at first, which builds the kernels", "from then on"] {
        let mut sorted = numbers.clone();
        let start = Instant::now();
        sorter.sort(&mut sorted)?;
        println!("A `Sorter` takes {:.1?} {occasion}.", start.elapsed());
        assert!(sorted == expected);
    }

    let (mut depths, mut ids) = ([7.5_f32, -2.0, 7.5, 0.0], [0_u32, 1, 2, 3]);
    sorter.sort_pairs(&mut depths, &mut ids)?;
    println!("Pairs keep their order among equal keys: {depths:?} with {ids:?}");
    Ok(())
}

fn sort_through_the_channel(mut commands: Commands, mut queue: ResMut<ClQueue>) -> Result {
    let recipient = commands.spawn_empty().observe(print_result).id();
    Ok(queue.sort([3_i64, -1, 4, -1, 5, -9], recipient)?)
}

fn print_result(result: On<ClResult>, mut exit: MessageWriter<AppExit>) -> Result {
    println!("Through the channel, while the game ran on: {:?}", result.slice::<i64>()?);
    exit.write(AppExit::Success);
    Ok(())
}
