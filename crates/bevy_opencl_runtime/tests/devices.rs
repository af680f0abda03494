//! Platforms, devices and fission, against a real driver. Fission needs a CPU device of two cores.

use bevy_opencl_runtime::*;

fn cpu() -> Device {
    DeviceChoice::Kind(DeviceKind::Cpu).resolve(None).unwrap()
}

#[test]
fn platforms_are_found_by_id_and_hold_every_device() {
    let platforms = Platform::all().unwrap();
    for platform in platforms {
        assert_eq!(Platform::from_raw(platform.info().id()), Some(platform));
        assert_eq!(platform.info().name().unwrap(), platform.name());
    }
    assert_eq!(Platform::from_raw(std::ptr::dangling_mut()), None);
    let listed = platforms.iter().flat_map(|platform| platform.devices().unwrap());
    assert!(listed.eq(Device::all().unwrap()));

    let cpu = cpu();
    assert!(cpu.platform().devices_of(DeviceKind::Cpu).unwrap().any(|device| *device == cpu));
    assert!(cpu.platform().devices_of(DeviceKind::Gpu).unwrap().all(|device| *device != cpu));
    assert_eq!(cpu.info().max_compute_units().unwrap(), cpu.compute_units());
}

#[test]
fn an_estimate_of_free_memory_counts_every_context_and_sub_device() {
    let cpu = cpu();
    let part = cpu.partition(&Partition::ByCounts(vec![1])).unwrap().remove(0);
    let buffers = [cpu.clone(), part]
        .map(|device| Context::new(device).unwrap().buffer::<u8>(1 << 26).unwrap());
    // Other tests hold a few bytes too.
    let used = || match cpu.free_memory() {
        FreeMemory::Estimated(free) => (cpu.memory() - free) >> 20,
        measured => panic!("{measured:?} on a CPU"),
    };
    assert_eq!(used(), 128);
    drop(buffers);
    assert_eq!(used(), 0);
}

#[test]
#[ignore = "needs an NVIDIA or AMD GPU, and no other test running"]
fn a_gpus_free_memory_is_measured() {
    let context = Context::new(DeviceChoice::Kind(DeviceKind::Gpu).resolve(None).unwrap()).unwrap();
    let queue = Queue::new(&context, Profiling::Off).unwrap();
    let FreeMemory::Measured(before) = context.device().free_memory() else {
        panic!("an estimate")
    };
    let buffer = context.buffer::<u8>(1 << 30).unwrap();
    queue.submit(0, vec![Command::clear(&buffer)]);
    assert_eq!(queue.reports().recv().unwrap().failures, []);
    let taken = before - context.device().free_memory().bytes();
    assert!(taken.abs_diff(1 << 30) < 1 << 27, "{taken}");
}

#[test]
fn sub_devices_know_their_size_parent_and_partition() {
    let cpu = cpu();
    assert!(cpu.partition_kinds().starts_with(&[PartitionKind::Equally, PartitionKind::ByCounts]));
    assert_eq!((cpu.parent(), cpu.partition_style(), cpu.reference_count()), (None, None, Some(1)));
    let units = cpu.compute_units();
    for (partition, expected) in [
        (Partition::Equally(1), vec![1; units as usize]),
        (Partition::ByCounts(vec![units - 1, 1]), vec![units - 1, 1]),
    ] {
        let parts = cpu.partition(&partition).unwrap();
        assert_eq!(Vec::from_iter(parts.iter().map(Device::compute_units)), expected);
        assert_ne!(parts[0], parts[1]);
        for part in parts {
            assert_eq!(
                (part.parent(), part.partition_style()),
                (Some(&cpu), Some(partition.clone()))
            );
            assert_eq!(part.reference_count(), Some(1));
        }
    }
}

#[test]
fn bad_counts_and_unsupported_partitions_are_distinct_errors() {
    let cpu = cpu();
    let units = cpu.compute_units();
    let counts =
        [vec![], vec![1, 0, 1], vec![units, 1], vec![u32::MAX, 2]].map(Partition::ByCounts);
    for partition in counts.into_iter().chain([0, units + 1].map(Partition::Equally)) {
        assert_eq!(
            cpu.partition(&partition),
            Err(FissionError::InvalidCount { units }.into()),
            "{partition:?}"
        );
    }
    let (kinds, domains) = (cpu.partition_kinds(), cpu.affinity_domains());
    let unsupported = Err(FissionError::Unsupported { kinds, domains }.into());
    assert_eq!(cpu.partition(&Partition::ByAffinityDomain(AffinityDomain::L4Cache)), unsupported);
}

#[test]
fn a_sub_device_outlives_its_handle_while_work_on_it_remains() {
    let context = Context::new(cpu().partition(&Partition::Equally(1)).unwrap().remove(0)).unwrap();
    let kernel = Program::build(
        &context,
        "kernel void ids(global uint* v) { v[get_global_id(0)] = get_global_id(0); }",
    );
    let (buffer, queue) =
        (context.buffer::<u32>(3).unwrap(), Queue::new(&context, Profiling::On).unwrap());
    drop(context);
    let (sender, result) = std::sync::mpsc::channel();
    queue.submit(
        0,
        vec![
            Command::launch(
                kernel.unwrap().kernel("ids").unwrap(),
                NdRange::linear(3),
                Args::new().with(0, &buffer),
            ),
            Command::read(&buffer, move |_, data| sender.send(data).unwrap()),
        ],
    );
    drop((queue, buffer));
    assert_eq!(result.recv().unwrap().slice::<u32>().unwrap(), [0, 1, 2]);
}
