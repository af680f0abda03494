//! Splits the CPU in two, and runs a kernel on both halves at once. It needs no Bevy.

use bevy_opencl::runtime::*;

const SOURCE: &str = "
kernel void longest_collatz(global uint *longest, uint first) {
    uint steps = 0;
    for (ulong n = first + get_global_id(0); n > 1; steps++) {
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    atomic_max(longest, steps);
}";
const NUMBERS: u32 = 500_000;

fn main() -> std::process::ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(1, |()| 0).into()
}

fn run() -> Result<()> {
    let cpu = DeviceChoice::Kind(DeviceKind::Cpu).resolve(None)?;
    let half = cpu.compute_units() / 2;
    println!("{cpu} splits {:?}", cpu.partition_kinds());

    let mut halves = Vec::new();
    for (device, first) in
        cpu.partition(&Partition::ByCounts(vec![half, half]))?.into_iter().zip([0, NUMBERS])
    {
        let context = Context::new(device)?;
        let kernel = Program::build(&context, SOURCE)?.kernel("longest_collatz")?;
        let (queue, longest) = (Queue::new(&context, Profiling::Off)?, context.buffer::<u32>(1)?);
        let args = Args::new().with("longest", &longest).with("first", first);
        queue.submit(0, vec![Command::launch(kernel, NdRange::linear(NUMBERS as usize), args)]);
        halves.push((queue, longest, first));
    }
    for (queue, longest, first) in halves {
        let steps = queue.read(&longest)?.slice::<u32>()?[0];
        println!("On {half} units: the longest chain from {first} up has {steps} steps");
    }
    Ok(())
}
