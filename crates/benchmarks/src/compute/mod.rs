//! The scenes of the compute API and of physics. A failed check is an error.

mod avian;
mod bodies;
mod boxes;
mod cloth;
mod cub;
mod debris;
mod device_sort;
mod everything;
mod host_sort;
mod keys;
mod launches;
mod matter;
mod nbody;
mod peers;
mod physics;
#[path = "../../peers/src/pile.rs"]
mod pile;
mod profiling;
mod readback;
mod start_up;

use std::time::Duration;

pub use avian::print_avian_boxes;
use bevy::prelude::*;
use bevy_opencl::{
    prelude::*,
    runtime::{Context, Device, DeviceKind, KernelStyle},
};
pub use cloth::CLOTH_SIDE;
use device_sort::Task;
pub use keys::Keys;
pub use matter::matter_app;
pub use start_up::print_start_up;

use crate::{
    Options,
    measure::Measurement,
    report::{Report, Verdict},
    timing::percentile,
};

pub struct Scene {
    pub name: &'static str,
    count: u32,
    measure: fn(&Run) -> Result<Vec<Row>>,
}

type Row = (Measurement, Option<Verdict>);

const OURS: &str = "bevy_opencl";
/// Its target is for a machine with no GPU.
const CPU_SCENE: &str = "dam-break-8k";

pub const SCENES: &[Scene] = &[
    Scene { name: "sort-16m", count: 1 << 24, measure: |run| Task::Keys32.measure(run) },
    Scene { name: "sort-pairs-16m", count: 1 << 24, measure: |run| Task::Pairs32.measure(run) },
    Scene { name: "sort-u64-16m", count: 1 << 24, measure: |run| Task::Keys64.measure(run) },
    Scene { name: "sort-1m", count: 1 << 20, measure: |run| Task::Keys32.measure(run) },
    Scene { name: "sort-pairs-1m", count: 1 << 20, measure: |run| Task::Pairs32.measure(run) },
    Scene { name: "scan-16m", count: 1 << 24, measure: |run| Task::Scan32.measure(run) },
    Scene { name: "host-sort-16m", count: 1 << 24, measure: host_sort::against_rayon },
    Scene { name: "host-sort-sizes", count: 1 << 24, measure: host_sort::against_std },
    Scene { name: "readback-64mb", count: 1 << 24, measure: readback::measure },
    Scene { name: "kernels-1000", count: 1000, measure: launches::measure },
    Scene { name: "profiling-kernels", count: 1000, measure: profiling::of_kernels },
    Scene { name: "profiling-cloud", count: 1_000_000, measure: profiling::of_cloud },
    Scene { name: "nbody", count: 1 << 18, measure: nbody::measure },
    Scene { name: "dam-break-1m", count: 1_000_000, measure: matter::dam_break },
    Scene { name: "sand-1m", count: 1_000_000, measure: matter::sand_pile },
    Scene { name: CPU_SCENE, count: 7840, measure: matter::dam_break_on_cpu },
    Scene { name: "cloth", count: 100, measure: cloth::measure },
    Scene { name: "boxes", count: 100_000, measure: boxes::as_set },
    Scene { name: "boxes-entities", count: 10_000, measure: boxes::as_entities },
    Scene { name: "debris", count: 100_000, measure: debris::measure },
    Scene { name: "everything", count: 500_000, measure: everything::measure },
    Scene { name: "start-up", count: 50_000, measure: start_up::measure },
];

struct Run<'a> {
    options: &'a Options,
    count: u32,
    device: Device,
}

impl Scene {
    pub fn run(&self, options: &Options, report: &mut Report) -> Result {
        let device = ClSettings::default().device.resolve(None)?;
        let run = Run { options, count: options.count.unwrap_or(self.count), device };
        let is_standard = run.count == self.count
            && options.keys == Keys::Random
            && !options.portable
            && options.cloth_side == CLOTH_SIDE;
        for (result, verdict) in (self.measure)(&run)? {
            report.add(
                self.name,
                &result,
                result.failed_check.clone(),
                verdict,
                is_standard && result.has_gpu != (self.name == CPU_SCENE),
            )?;
        }
        Ok(())
    }
}

impl Run<'_> {
    fn context(&self) -> Result<Context> {
        let context = Context::new(self.device.clone())?;
        if self.options.portable {
            context.set_kernel_style(KernelStyle::Portable);
        }
        Ok(context)
    }

    fn measurement(&self, engine: &str, times: &[Duration]) -> Measurement {
        Measurement {
            engine: engine.to_owned(),
            has_gpu: self.device.kind() == DeviceKind::Gpu,
            opencl: Some(self.device.to_string()),
            count: self.count,
            median_ms: percentile(times, 50),
            p99_ms: percentile(times, 99),
            ..default()
        }
    }
}

/// The peer's row, if it ran, and ours with the verdict of `judge`.
fn beside(
    peer: Option<Measurement>,
    ours: Measurement,
    judge: impl Fn(&Measurement, &Measurement) -> Verdict,
) -> Vec<Row> {
    let verdict = peer.as_ref().map(|peer| judge(&ours, peer));
    peer.map(|peer| (peer, None)).into_iter().chain([(ours, verdict)]).collect()
}

fn check(holds: bool, otherwise: &str) -> Result {
    if holds { Ok(()) } else { Err(format!("VOID: {otherwise}").into()) }
}
