//! Sorts of host slices, transfers included.

use bevy::prelude::*;
use bevy_opencl::algorithms::{Number, Sorter};
use rayon::slice::ParallelSliceMut;

use super::{OURS, Row, Run, beside, check};
use crate::{measure::Measurement, report::faster, timing::time};

/// Each timing sorts at least this many keys, as many slices if need be.
const KEYS_PER_TIMING: u32 = 200_000;
/// Below its threshold a sorter calls `sort_unstable`, so the two differ by noise.
const AS_FAST: f64 = 0.95;

pub(super) fn against_rayon(run: &Run) -> Result<Vec<Row>> {
    let [peer, ours] = race::<u32>(run, run.count, "rayon", ParallelSliceMut::par_sort_unstable)?;
    Ok(beside(Some(peer), ours, |ours, peer| faster(ours, peer, 3.0)))
}

/// One row for each size and width of key.
pub(super) fn against_std(run: &Run) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let sizes = [10, 1000].into_iter().chain((0..).map(|step| 10_000 << step));
    for count in sizes.take_while(|count| *count < run.count) {
        let narrow = race::<u32>(run, count, "", <[_]>::sort_unstable)?;
        let wide = race::<u64>(run, count, "", <[_]>::sort_unstable)?;
        for ([peer, ours], key) in [(narrow, "u32"), (wide, "u64")] {
            let (text, is_met) = faster(&ours, &peer, AS_FAST);
            rows.push((
                ours,
                Some((format!("{count} {key} against `sort_unstable`: {text}"), is_met)),
            ));
        }
    }
    Ok(rows)
}

fn race<K: Number + Ord>(
    run: &Run,
    count: u32,
    peer: &str,
    peer_sort: fn(&mut [K]),
) -> Result<[Measurement; 2]> {
    let slices = KEYS_PER_TIMING.div_ceil(count);
    let make = |slice| run.options.keys.make::<K>(count, run.options.seed.wrapping_add(slice));
    let input: Vec<_> = (0..slices).flat_map(make).collect();
    let (mut sorter, mut times) = (Sorter::within(&run.context()?)?, [Vec::new(), Vec::new()]);
    let (mut theirs, mut ours) = (input.clone(), input.clone());
    // The first round builds and allocates.
    for _ in 0..=run.options.frames.div_ceil(20) {
        theirs.copy_from_slice(&input);
        times[0].push(
            time(|| {
                theirs.chunks_mut(count as usize).for_each(peer_sort);
                Ok(())
            })? / slices,
        );
        ours.copy_from_slice(&input);
        times[1].push(
            time(|| Ok(ours.chunks_mut(count as usize).try_for_each(|keys| sorter.sort(keys))?))?
                / slices,
        );
        check(ours == theirs, "the output is wrong")?;
    }
    Ok([(peer, &times[0]), (OURS, &times[1])]
        .map(|(engine, times)| Measurement { count, ..run.measurement(engine, &times[1..]) }))
}
