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

    let mut queues = Vec::new();
    for (device, index) in
        cpu.partition(&Partition::ByCounts(vec![half, half]))?.into_iter().zip(0..)
    {
        let (first, units) = (index * NUMBERS, device.compute_units());
        let context = Context::new(device)?;
        let kernel = Program::build(&context, SOURCE)?.kernel("longest_collatz")?;
        let longest = context.buffer::<u32>(1)?;
        let args = Args::new().with("longest", &longest).with("first", first);
        let print = move |_, data: HostData| {
            let steps = data.slice::<u32>().unwrap_or_default();
            println!(
                "half {index}, of {units} units: the longest chain from {first} up has {steps:?} steps"
            );
        };
        let queue = Queue::new(&context, Profiling::Off)?;
        let launch = Command::launch(kernel, NdRange::linear(NUMBERS as usize), args);
        queue.submit(0, vec![launch, Command::read(&longest, print)]);
        queues.push(queue);
    }
    let reports = queues.iter().flat_map(|queue| queue.reports().recv());
    reports.flat_map(|report| report.failures).next().map_or(Ok(()), |failure| Err(failure.error))
}
