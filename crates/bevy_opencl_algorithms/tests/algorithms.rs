//! The algorithms in each of their forms, against the standard library.

use std::{cmp::Ordering, fmt::Debug};

use bevy_opencl_algorithms::*;
use bevy_opencl_runtime::*;
use bytemuck::Pod;
use fastrand::Rng;

/// Around the warp, the work-group and the tiles of every form.
const LENGTHS: [usize; 12] = [0, 1, 2, 33, 257, 1023, 3585, 3840, 5633, 8192, 20_011, 140_000];

fn context(style: KernelStyle) -> Context {
    let context = Context::new(DeviceChoice::from_env().resolve(None).unwrap()).unwrap();
    context.set_kernel_style(style);
    context
}

fn queue(style: KernelStyle) -> Queue {
    Queue::new(&context(style), Profiling::On).unwrap()
}

/// On a CPU these are the serial and the portable form, and on NVIDIA its own and the portable.
fn queues() -> [Queue; 2] {
    [KernelStyle::Auto, KernelStyle::Portable].map(queue)
}

fn read<T: Pod>(queue: &Queue, buffer: &Buffer<T>) -> Vec<T> {
    queue.read(buffer).unwrap().slice().unwrap().to_vec()
}

#[track_caller]
fn assert_same_bits<T: Pod + Debug>(got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len());
    let differs = |(a, b)| bytemuck::bytes_of(a) != bytemuck::bytes_of(b);
    if let Some(at) = got.iter().zip(expected).position(differs) {
        panic!("element {at} of {} is {:?}, not {:?}", got.len(), got[at], expected[at]);
    }
}

/// Random bits, which as floats include NaNs. Half of the time they come from only a few values.
fn random<T: Pod>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    rng.fill(bytemuck::cast_slice_mut(&mut values));
    if rng.bool() {
        let few = values[..rng.usize(1..20).min(len)].to_vec();
        values.iter_mut().for_each(|value| *value = few[rng.usize(..few.len())]);
    }
    values
}

trait Key: Number + Debug {
    fn order(&self, other: &Self) -> Ordering;
}

macro_rules! keys {
    ($($integer:ty),*; $($float:ty),*) => {
        $(impl Key for $integer {
            fn order(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }
        })*
        $(impl Key for $float {
            fn order(&self, other: &Self) -> Ordering {
                match (self.is_nan(), other.is_nan()) {
                    (false, false) => self.total_cmp(other),
                    (own, others) => own.cmp(&others),
                }
            }
        })*
    };
}

keys!(u32, i32, u64, i64; f32, f64);

fn stably_sorted<K: Key, V: Pod>(keys: &[K], values: &[V]) -> (Vec<K>, Vec<V>) {
    let mut pairs: Vec<_> = keys.iter().copied().zip(values.iter().copied()).collect();
    pairs.sort_by(|a, b| a.0.order(&b.0));
    pairs.into_iter().unzip()
}

/// Sorts all but the first three and the last two of `len + 5` keys.
fn check_sort<K: Key>(queue: &Queue, len: usize) {
    let mut keys = random::<K>(&mut Rng::with_seed(len as u64), len + 5);
    let buffer = Buffer::from_vec(keys.clone());
    queue.run([sort(buffer.slice(3..3 + len).unwrap()).unwrap()]).unwrap();
    keys[3..3 + len].sort_by(K::order);
    assert_same_bits(&read(queue, &buffer), &keys);
}

fn check_sort_pairs<K: Key, V: Pod + Send + Sync + Debug>(queue: &Queue, keys: Vec<K>) {
    let mut values = vec![V::zeroed(); keys.len() + 1];
    Rng::with_seed(7).fill(bytemuck::cast_slice_mut(&mut values));
    let (sorted_keys, sorted_values) = stably_sorted(&keys, &values[1..]);
    let (keys, values) = (Buffer::from_vec(keys), Buffer::from_vec(values));
    queue.run([sort_pairs(&keys, values.slice(1..).unwrap()).unwrap()]).unwrap();
    assert_same_bits(&read(queue, &keys), &sorted_keys);
    assert_same_bits(&read(queue, &values)[1..], &sorted_values);
}

fn check_scans(queue: &Queue, len: usize) {
    let numbers = random::<i32>(&mut Rng::with_seed(len as u64), len + 1);
    let mut sums = vec![0_i32];
    numbers[1..].iter().for_each(|number| sums.push(sums[sums.len() - 1].wrapping_add(*number)));
    let (buffer, before, total) =
        (Buffer::from_vec(numbers), Buffer::zeroed(len), Buffer::zeroed(2));
    let input = || buffer.slice(1..).unwrap();
    let commands = [
        reduce(input(), Combine::Sum, total.slice(1..).unwrap()),
        scan(input(), Combine::Sum, &before),
        inclusive_scan(input(), Combine::Sum, input()),
    ];
    queue.run(commands.map(Result::unwrap)).unwrap();
    assert_eq!(read(queue, &total), [0, sums[len]]);
    assert_same_bits(&read(queue, &before), &sums[..len]);
    assert_same_bits(&read(queue, &buffer)[1..], &sums[1..]);
}

fn check_compact(queue: &Queue, len: usize) {
    let mut rng = Rng::with_seed(len as u64);
    let (elements, share) = (random::<[u32; 3]>(&mut rng, len), rng.f32());
    let flags: Vec<_> =
        (0..len).map(|_| if rng.f32() < share { rng.u32(1..) } else { 0 }).collect();
    let flagged = elements.iter().zip(&flags).filter(|(_, flag)| **flag != 0);
    let mut expected: Vec<_> = flagged.map(|(element, _)| *element).collect();
    let (output, kept) = (Buffer::from_vec(vec![[9; 3]; len]), Buffer::from_vec(vec![77]));
    let (elements, flags) = (Buffer::from_vec(elements), Buffer::from_vec(flags));
    queue.run([compact(&elements, &flags, &output, &kept).unwrap()]).unwrap();
    assert_eq!(read(queue, &kept), [expected.len() as u32]);
    expected.resize(len, [9; 3]);
    assert_same_bits(&read(queue, &output), &expected);
}

#[test]
fn a_range_of_keys_is_sorted_and_the_rest_is_left_alone() {
    for queue in queues() {
        for len in LENGTHS {
            check_sort::<u32>(&queue, len);
            check_sort::<f64>(&queue, len);
        }
    }
}

#[test]
fn every_type_of_key_is_sorted_stably_with_its_values() {
    for queue in queues() {
        for (seed, len) in [(1, 1), (2, 9000), (3, 9001), (4, 70_000)] {
            let rng = &mut Rng::with_seed(seed);
            check_sort_pairs::<u32, u32>(&queue, random(rng, len));
            check_sort_pairs::<i32, [f32; 3]>(&queue, random(rng, len));
            check_sort_pairs::<f32, u32>(&queue, random(rng, len));
            check_sort_pairs::<u64, u32>(&queue, random(rng, len));
            check_sort_pairs::<i64, u64>(&queue, random(rng, len));
        }
        check_sort_pairs::<u32, u32>(&queue, (0..30_000).rev().collect());
        check_sort_pairs::<u32, u32>(&queue, vec![u32::MAX; 30_000]);
    }
}

#[test]
fn floats_sort_with_minus_zero_first_and_every_nan_last_on_the_host_and_the_device() {
    let [nan, minus_nan, signalling] = [0x7fc0_0001, 0xffc0_0002, 0x7f80_0003].map(f32::from_bits);
    let (infinity, tiny) = (f32::INFINITY, f32::from_bits(1));
    let given = [nan, 0.0, infinity, minus_nan, -0.0, 1.0, -infinity, signalling, -tiny, tiny];
    let sorted = [-infinity, -tiny, -0.0, 0.0, tiny, 1.0, infinity, nan, minus_nan, signalling];
    for shortest in [0, usize::MAX] {
        let sorter = Sorter::within(&context(KernelStyle::Auto)).unwrap();
        let mut sorter = sorter.with_shortest_on_device(shortest);
        let mut floats = given;
        sorter.sort(&mut floats).unwrap();
        assert_same_bits(&floats, &sorted);
        let mut doubles = given.map(f64::from);
        sorter.sort(&mut doubles).unwrap();
        assert_same_bits(&doubles, &sorted.map(f64::from));
        let mut zeros = [0.0_f32, -0.0, 0.0, -0.0];
        sorter.sort(&mut zeros).unwrap();
        assert_same_bits(&zeros, &[-0.0, -0.0, 0.0, 0.0]);
    }
}

#[test]
fn host_slices_sort_alike_on_either_side_of_the_threshold() {
    fn check<K: Key>(sorter: &mut Sorter, len: usize) {
        let mut keys = random::<K>(&mut Rng::with_seed(len as u64), len);
        let mut values: Vec<_> = (0..len as u32).collect();
        let (sorted_keys, sorted_values) = stably_sorted(&keys[1..], &values[1..]);
        let mut alone = keys.clone();
        sorter.sort_range(&mut alone, 1..).unwrap();
        sorter.sort_pairs_range(&mut keys, &mut values, 1..).unwrap();
        assert_same_bits(&alone, &keys);
        assert_same_bits(&keys[1..], &sorted_keys);
        assert_same_bits(&values[1..], &sorted_values);
    }
    let sorter = Sorter::within(&context(KernelStyle::Auto)).unwrap();
    let sorter = &mut sorter.with_shortest_on_device(1000);
    for len in [1, 1000, 1001, 1_200_000, 5000] {
        check::<u32>(sorter, len);
        check::<i64>(sorter, len);
        check::<f32>(sorter, len);
    }
}

#[test]
fn bad_input_is_named_and_leaves_the_data_untouched() {
    let mut sorter = Sorter::new().unwrap();
    let mut keys = [3_u32, 2, 1];
    assert_eq!(
        sorter.sort_range(&mut keys, 1..4),
        Err(Error::OutOfRange { start: 1, end: 4, len: 3 })
    );
    let backwards = std::ops::Range { start: 2, end: 1 };
    assert!(matches!(sorter.sort_range(&mut keys, backwards), Err(Error::OutOfRange { .. })));
    let message = sorter.sort_pairs(&mut keys, &mut [0_u32; 2]).unwrap_err().to_string();
    assert_eq!(message, "there are 3 keys, but 2 values");
    assert_eq!(keys, [3, 2, 1]);
    assert!(matches!(Sorter::on("no such device"), Err(Error::NoSuchDevice { .. })));

    let words = Buffer::<u32>::zeroed(8);
    let part = |range| words.slice(range).unwrap();
    for (command, cause) in [
        (sort(&Buffer::<u32>::zeroed(MAX_ELEMENTS + 1)), "over the limit of 1000000000"),
        (sort_pairs(&words, &Buffer::<u16>::zeroed(8)), "`u16` has 2 bytes"),
        (sort_pairs(part(0..4), part(3..7)), "the keys and the values overlap"),
        (scan(part(0..4), Combine::Sum, part(1..5)), "the input and the output overlap"),
        (scan(part(0..4), Combine::Sum, part(4..7)), "4 inputs, but 3 outputs"),
        (reduce(&words, Combine::Min, part(0..2)), "one element, and not 2"),
        (
            compact(part(0..2), part(2..4), part(0..2), part(7..8)),
            "elements and the output overlap",
        ),
    ] {
        let message = command.err().expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn sums_wrap_and_scan_in_place_or_apart() {
    for queue in queues() {
        LENGTHS.into_iter().chain([300_007]).for_each(|len| check_scans(&queue, len));
    }
}

#[test]
fn extremes_ignore_nans_and_float_sums_are_close_and_repeat() {
    for queue in queues() {
        let mut rng = Rng::with_seed(5);
        let mut floats: Vec<_> = (0..100_000).map(|_| rng.f32() - 0.25).collect();
        let exact: f64 = floats.iter().copied().map(f64::from).sum();
        let (finite, sums) = (Buffer::from_vec(floats.clone()), Buffer::zeroed(2));
        let sum = |at| reduce(&finite, Combine::Sum, sums.slice(at..=at).unwrap()).unwrap();
        queue.run([sum(0), sum(1)]).unwrap();
        let sums = read(&queue, &sums);
        assert!(sums[0] == sums[1] && (f64::from(sums[0]) / exact - 1.0).abs() < 1e-5, "{sums:?}");

        floats.iter_mut().step_by(7).for_each(|float| *float = f32::NAN);
        let least = floats
            .iter()
            .scan(f32::INFINITY, |least, float| Some(std::mem::replace(least, least.min(*float))));
        let (expected, floats) = (least.collect::<Vec<_>>(), Buffer::from_vec(floats.clone()));
        queue.run([scan(&floats, Combine::Min, &floats).unwrap()]).unwrap();
        assert_same_bits(&read(&queue, &floats), &expected);

        let longs: Vec<_> = (0..50_000).map(|_| rng.i64(..0)).collect();
        let (expected, most) = (*longs.iter().max().unwrap(), Buffer::zeroed(1));
        queue.run([reduce(&Buffer::from_vec(longs), Combine::Max, &most).unwrap()]).unwrap();
        assert_eq!(read(&queue, &most), [expected]);
    }
}

#[test]
fn compacting_keeps_the_flagged_elements_in_order() {
    for queue in queues() {
        LENGTHS.into_iter().chain([300_007]).for_each(|len| check_compact(&queue, len));
    }
}

/// Small enough for a simulator that looks for races.
#[test]
fn every_kernel_runs_over_more_than_one_tile() {
    for (style, len) in [(KernelStyle::Portable, 6200), (KernelStyle::Serial, 1100)] {
        let queue = queue(style);
        check_sort_pairs::<f32, u32>(&queue, random(&mut Rng::with_seed(1), len));
        check_sort::<f64>(&queue, 300);
        check_scans(&queue, len);
        check_compact(&queue, len);
    }
}

#[test]
#[ignore = "only a GPU runs enough work-groups at once to show a race between them"]
fn tens_of_millions_of_elements_come_out_right_time_after_time() {
    for queue in queues() {
        for len in [33_554_433, 5_000_001, 5_000_002, 5_000_003] {
            check_scans(&queue, len);
            check_compact(&queue, len);
            let len = len.min(9_000_000);
            check_sort_pairs::<u32, u32>(&queue, random(&mut Rng::with_seed(len as u64), len));
            check_sort::<f64>(&queue, len);
        }
    }
}

#[test]
fn the_headers_serve_a_program_without_bevy() {
    let source = "\u{feff}#include <bevy_opencl/random.clh>\r\n
        kernel void first(global uint* out) { *out = philox(0u, 0u).x; }";
    let context = context(KernelStyle::Auto);
    let program = Program::build(&context, &with_headers(source)).unwrap();
    let (queue, out) = (Queue::new(&context, Profiling::Off).unwrap(), Buffer::<u32>::zeroed(1));
    let (kernel, args) = (program.kernel("first").unwrap(), Args::new().with("out", &out));
    queue.run([Command::launch(kernel, NdRange::linear(1), args)]).unwrap();
    assert_eq!(queue.read(&out).unwrap().slice::<u32>().unwrap(), [0x6627_e8d5]);
}

/// For each point, how many neighbours the grid finds, and the sum of their indices.
fn neighbors_by_grid(queue: &Queue, points: &[[f32; 3]], radius: f32) -> Vec<[u32; 2]> {
    let source = "
        kernel void near(global const float *points, global uint2 *found, NEIGHBOR_GRID_PARAMETERS) {
            const uint own = nth_in_grid(NEIGHBOR_GRID, get_global_id(0));
            NeighborSearch search = neighbors_of(NEIGHBOR_GRID, vload3(own, points));
            for (Neighbor neighbor; next_neighbor(&search, &neighbor);) {
                found[own] += (uint2)(1, neighbor.index);
            }
        }";
    let kernel =
        Program::build(queue.context().unwrap(), &with_headers(source)).unwrap().kernel("near");
    let (on_device, found) = (Buffer::from_vec(points.to_vec()), Buffer::zeroed(points.len()));
    let grid = NeighborGrid::new(radius, points.len() + 7).unwrap();
    let mut args = Args::new().with("points", &on_device).with("found", &found);
    grid.add_to(&mut args);
    let search = Command::launch(kernel.unwrap(), NdRange::linear(points.len()), args);
    queue.run([grid.build(&on_device).unwrap(), search]).unwrap();
    read(queue, &found)
}

/// Coordinates have few bits, so distances are exact on every device.
fn check_grid(queue: &Queue, count: usize, center: f32, extent: [i32; 3]) {
    let (mut rng, radius) = (Rng::with_seed(count as u64), 0.75);
    let mut point = || extent.map(|half| center + rng.i32(-half..=half) as f32 / 16.0);
    let mut points = Vec::from_iter((0..count).map(|_| point()));
    points.extend([[f32::NAN, 0.0, 0.0], [0.0, f32::INFINITY, 0.0], [3e30; 3], [3e30; 3]]);
    let by_brute_force = |own: &[f32; 3]| {
        let square = |other: &[f32; 3]| (0..3).map(|at| (other[at] - own[at]).powi(2)).sum::<f32>();
        let near = points.iter().zip(0..).filter(|(other, _)| square(other) <= radius * radius);
        near.fold([0, 0], |[count, sum], (_, index)| [count + 1, sum + index])
    };
    let expected = Vec::from_iter(points.iter().map(by_brute_force));
    assert_same_bits(&neighbors_by_grid(queue, &points, radius), &expected);
}

#[test]
fn the_grid_finds_what_brute_force_does() {
    let queue = queue(KernelStyle::Auto);
    check_grid(&queue, 0, 0.0, [1; 3]);
    check_grid(&queue, 3001, 0.0, [60; 3]);
    check_grid(&queue, 5000, -3.0, [0; 3]);
    check_grid(&queue, 4000, 10_000.0, [900, 8, 30]);
    check_grid(&queue, 6000, 0.0, [600; 3]);
    check_grid(&queue, 2000, -786_430.0, [50; 3]);
}

#[test]
fn a_small_grid_is_right() {
    check_grid(&queue(KernelStyle::Auto), 100, 0.0, [20; 3]);
}

#[test]
fn a_grid_refuses_bad_input_by_name() {
    let error = |result: Result<Command>| result.err().unwrap().to_string();
    for radius in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert!(NeighborGrid::new(radius, 1).unwrap_err().to_string().contains("radius"));
    }
    assert!(NeighborGrid::new(1.0, usize::MAX).unwrap_err().to_string().contains("limit"));
    let grid = NeighborGrid::new(1.0, 10).unwrap();
    assert!(error(grid.build(&Buffer::<[f32; 4]>::zeroed(11))).contains("11 points"));
    assert!(error(grid.build(&Buffer::<[f32; 2]>::zeroed(1))).contains("position"));
}
