use std::{collections::HashSet, ops::RangeBounds};

use bevy_opencl_runtime::{
    Buffer, BufferSlice, Context, DeviceChoice, DeviceKind, Profiling, Queue, Result,
    UntypedBuffer, range_within,
};
use bytemuck::Pod;

use crate::{Number, form::checked_count, sort, sort::check_pairs, sort_pairs};

/// Sorts host slices in the order of [`sort()`], and waits for the result.
///
/// Slices too short to repay the trip are sorted on the calling thread, with the same result. After
/// an error the data is as it was. A sorter keeps the device memory of its last sort.
///
/// ```
/// let mut numbers = [2.5, f32::NAN, -1.0];
/// bevy_opencl_algorithms::Sorter::new()?.sort(&mut numbers)?;
/// assert_eq!(numbers[..2], [-1.0, 2.5]);
/// # Ok::<(), bevy_opencl_runtime::Error>(())
/// ```
pub struct Sorter {
    queue: Queue,
    shortest_on_device: Shortest,
    keys: Option<UntypedBuffer>,
    values: Option<UntypedBuffer>,
}

/// The lengths from which the device is faster than the host, by the kind of key.
struct Shortest {
    narrow: usize,
    wide: usize,
    /// The host's time falls with the number of different keys.
    repetitive: usize,
}

impl Shortest {
    fn all(len: usize) -> Self {
        Self { narrow: len, wide: len, repetitive: len }
    }

    #[inline]
    fn favours_host<K: Number>(&self, keys: &[K]) -> bool {
        const SAMPLES: usize = 256;
        let is_repetitive = || {
            let samples = keys.iter().step_by(keys.len() / SAMPLES + 1).map(|key| key.rank());
            HashSet::<u64>::from_iter(samples).len() < SAMPLES * 3 / 4
        };
        keys.len() < if size_of::<K>() == 4 { self.narrow } else { self.wide }
            || keys.len() < self.repetitive && is_repetitive()
    }
}

impl Sorter {
    /// On the [default device](DeviceChoice::from_env).
    pub fn new() -> Result<Self> {
        Self::on(DeviceChoice::from_env())
    }

    /// On a device of your choice, such as `"gpu"`, part of a name, or a `Device`.
    pub fn on(device: impl Into<DeviceChoice>) -> Result<Self> {
        Self::within(&Context::new(device.into().resolve(None)?)?)
    }

    /// On a device that is open already, with a queue of its own.
    pub fn within(context: &Context) -> Result<Self> {
        let shortest_on_device = match (context.device().kind(), context.device().compute_units()) {
            (DeviceKind::Cpu, 1) => Shortest::all(usize::MAX),
            (DeviceKind::Cpu, _) => {
                Shortest { narrow: 500_000, wide: 6_000_000, repetitive: usize::MAX }
            }
            _ => Shortest { narrow: 60_000, wide: 60_000, repetitive: 1_500_000 },
        };
        let queue = Queue::new(context, Profiling::Off)?;
        Ok(Self { queue, shortest_on_device, keys: None, values: None })
    }

    /// Sends slices of at least `len` elements to the device, in place of the default for its kind.
    #[must_use]
    pub fn with_shortest_on_device(self, len: usize) -> Self {
        Self { shortest_on_device: Shortest::all(len), ..self }
    }

    /// Sorts all of `keys`.
    pub fn sort<K: Number>(&mut self, keys: &mut [K]) -> Result<()> {
        // The host needs only one pass over keys that are in order, or in reverse order.
        let is_run = || {
            keys.is_sorted_by_key(|key| key.rank()) || keys.is_sorted_by(|a, b| a.rank() > b.rank())
        };
        if self.shortest_on_device.favours_host(keys) || is_run() {
            K::sort_on_host(keys);
            return Ok(());
        }
        let on_device = room_for(&mut self.keys, keys.len())?;
        self.queue
            .run([self.queue.staged_write(on_device.clone(), keys)?, sort(on_device.clone())?])?;
        self.queue.read(on_device)?.copy_to(keys)
    }

    /// Sorts a range of `keys`. One that is not within them is an error, and not a panic.
    pub fn sort_range<K: Number>(
        &mut self,
        keys: &mut [K],
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        let range = range_within(range, keys.len())?;
        self.sort(&mut keys[range])
    }

    /// Sorts `keys` and moves each value with its key, as [`sort_pairs`] does.
    pub fn sort_pairs<K: Number, V: Pod>(
        &mut self,
        keys: &mut [K],
        values: &mut [V],
    ) -> Result<()> {
        check_pairs::<V>(keys.len(), values.len())?;
        if self.shortest_on_device.favours_host(keys) {
            let mut pairs: Vec<_> = keys.iter().copied().zip(values.iter().copied()).collect();
            pairs.sort_by_key(|(key, _)| key.rank());
            for ((key, value), pair) in keys.iter_mut().zip(values).zip(pairs) {
                (*key, *value) = pair;
            }
            return Ok(());
        }
        let device_keys = room_for(&mut self.keys, keys.len())?;
        let device_values = room_for(&mut self.values, values.len())?;
        self.queue.run([
            self.queue.staged_write(device_keys.clone(), keys)?,
            self.queue.staged_write(device_values.clone(), values)?,
            sort_pairs(device_keys.clone(), device_values.clone())?,
        ])?;
        let sorted = (self.queue.read(device_keys)?, self.queue.read(device_values)?);
        sorted.0.copy_to(keys).and(sorted.1.copy_to(values))
    }

    /// [Sorts](Self::sort_pairs) the same range of `keys` and of `values`.
    pub fn sort_pairs_range<K: Number, V: Pod>(
        &mut self,
        keys: &mut [K],
        values: &mut [V],
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        check_pairs::<V>(keys.len(), values.len())?;
        let range = range_within(range, keys.len())?;
        self.sort_pairs(&mut keys[range.clone()], &mut values[range])
    }
}

/// The start of the `kept` buffer, which is replaced unless it has the type and about the size.
fn room_for<T: Pod>(kept: &mut Option<UntypedBuffer>, len: usize) -> Result<BufferSlice<T>> {
    checked_count(len)?;
    let reused = kept.as_ref().and_then(UntypedBuffer::typed).filter(|buffer| buffer.suits(len));
    let buffer = reused.unwrap_or_else(|| Buffer::zeroed(len));
    *kept = Some(buffer.untyped().clone());
    buffer.slice(..len)
}
