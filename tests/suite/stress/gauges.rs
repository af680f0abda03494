//! What a process holds.

use std::{
    collections::BTreeMap,
    fmt, fs,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use harness::Stepping;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use super::spy;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

pub const MIB: i64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Gauges {
    /// Rust's allocations.
    pub heap: i64,
    /// The drivers' too, after `malloc` has given back what it can.
    pub resident: i64,
    pub device: i64,
    /// Driver objects of each kind, threads, descriptors and entities.
    pub counts: BTreeMap<String, i64>,
}

impl Gauges {
    pub fn read(world: &World) -> Self {
        spy::trim_heap();
        let heap = ALLOCATOR.stats();
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
        let mut counts = spy::objects();
        let others = [
            ("threads", fs::read_dir("/proc/self/task").unwrap().count()),
            ("descriptors", fs::read_dir("/proc/self/fd").unwrap().count()),
            ("entities", world.entities().count_spawned() as usize),
        ];
        counts.extend(others.map(|(name, count)| (name.to_owned(), count as i64)));
        Self {
            heap: heap.bytes_allocated as i64 - heap.bytes_deallocated as i64,
            resident: resident.parse::<i64>().unwrap() * 1024,
            device: world.resource::<ClContext>().memory_in_use() as i64,
            counts,
        }
    }

    /// Objects are released on other threads, so this waits until the counts hold still.
    pub fn read_when_still(app: &mut App) -> Self {
        let mut last = Self::read(app.world());
        loop {
            std::thread::sleep(Duration::from_millis(600));
            app.step();
            let before = std::mem::replace(&mut last, Self::read(app.world()));
            if before.counts == last.counts {
                return last;
            }
        }
    }
}

impl fmt::Display for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [heap, resident, device] =
            [self.heap, self.resident, self.device].map(|bytes| bytes as f64 / MIB as f64);
        write!(f, "heap {heap:.2} MiB, resident {resident:.0} MiB, device {device:.3} MiB")?;
        self.counts.iter().try_for_each(|(name, count)| write!(f, ", {count} {name}"))
    }
}

/// Call when every app and runtime object has been dropped.
#[track_caller]
pub fn assert_all_released() {
    // Bevy's task pools drop what their tasks hold a little later.
    let started = Instant::now();
    while spy::objects().values().any(|count| *count != 0) {
        assert!(started.elapsed() < Duration::from_secs(20), "left: {:?}", spy::objects());
        std::thread::sleep(Duration::from_millis(10));
    }
}
