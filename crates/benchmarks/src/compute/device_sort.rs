//! Sorts and scans of data that is on the device, by the device's clock, beside CUB's.

use bevy::prelude::Result;
use bevy_opencl::{
    algorithms::{Combine, Number, scan, sort, sort_pairs},
    runtime::{Activity, BatchReport, Buffer, Command, Profiling, Queue},
};
use rayon::slice::ParallelSliceMut;

use super::{OURS, Row, Run, beside, check, cub};
use crate::report::within;

const WARM_UP_RUNS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Keys32,
    Pairs32,
    Keys64,
    Scan32,
}

impl Task {
    pub(super) fn measure(self, run: &Run) -> Result<Vec<Row>> {
        match self {
            Self::Keys64 => self.measure_with::<u64>(run, ParallelSliceMut::par_sort_unstable),
            Self::Scan32 => self.measure_with::<u32>(run, |terms| {
                terms
                    .iter_mut()
                    .fold(0_u32, |sum, term| sum.wrapping_add(std::mem::replace(term, sum)));
            }),
            _ => self.measure_with::<u32>(run, ParallelSliceMut::par_sort_unstable),
        }
    }

    fn measure_with<K: Number + Ord>(self, run: &Run, on_host: fn(&mut [K])) -> Result<Vec<Row>> {
        let input = run.options.keys.make::<K>(run.count, run.options.seed);
        let mut expected = input.clone();
        on_host(&mut expected);
        let runs = WARM_UP_RUNS as u32 + run.options.frames;

        let queue = Queue::new(&run.context()?, Profiling::On)?;
        let (original, indices) =
            (Buffer::from_vec(input.clone()), Buffer::from_vec((0..run.count).collect()));
        let (keys, values) = (Buffer::<K>::zeroed(input.len()), Buffer::<u32>::zeroed(input.len()));
        let mut times = Vec::new();
        for _ in 0..runs {
            let (refill, command) = match self {
                Self::Pairs32 => {
                    (Some(Command::copy(&indices, &values, 0)?), sort_pairs(&keys, &values)?)
                }
                Self::Scan32 => (None, scan(&keys, Combine::Sum, &keys)?),
                _ => (None, sort(&keys)?),
            };
            let commands = refill.into_iter().chain([Command::copy(&original, &keys, 0)?, command]);
            let mut report: BatchReport = queue.run(commands)?;
            report.timings.retain(|timing| matches!(timing.activity, Activity::Kernel(_)));
            times.push(report.device_time());
        }
        check(queue.read(&keys)?.slice::<K>()? == expected, "the output is wrong")?;
        if self == Self::Pairs32 {
            let values = queue.read(&values)?;
            let pairs = values.slice::<u32>()?.iter().map(|index| (input[*index as usize], index));
            check(pairs.is_sorted_by(|a, b| a < b), "the values are not in stable order")?;
        }

        let (task, input) = (format!("{self:?}").to_lowercase(), bytemuck::cast_slice(&input));
        let wants_peer =
            !run.options.no_peers && run.device.has_extension("cl_nv_device_attribute_query");
        let peer = if wants_peer { cub::run(&task, input, runs)? } else { None };
        let expected: &[u8] = bytemuck::cast_slice(&expected);
        check(peer.as_ref().is_none_or(|(_, output)| output == expected), "CUB's output is wrong")?;
        let peer = peer.map(|(times, _)| run.measurement("CUB", &times[WARM_UP_RUNS..]));
        Ok(beside(peer, run.measurement(OURS, &times[WARM_UP_RUNS..]), |ours, peer| {
            within(ours, peer, 1.25)
        }))
    }
}
