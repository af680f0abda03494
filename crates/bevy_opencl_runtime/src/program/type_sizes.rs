//! Asks the device for the sizes of a program's own types, which no query reports.

use std::{collections::BTreeSet, fmt::Write, sync::mpsc};

use super::{KernelInner, compile, create_kernels};
use crate::{Args, Buffer, Command, Context, Kernel, NdRange, Profiling, Queue, Result};

const PROBE: &str = "bevy_opencl_type_sizes";

/// Fills in the size of each struct or typedef among the kernels' parameters. If one has no size,
/// as an incomplete struct does, the others are measured one by one.
pub(super) fn measure(context: &Context, source: &str, kernels: &mut [KernelInner]) {
    let parameters = kernels.iter_mut().flat_map(|kernel| &mut kernel.signature.parameters);
    let parameters: Vec<_> = parameters.filter(|parameter| parameter.needs_measuring()).collect();
    let names: BTreeSet<_> =
        parameters.iter().map(|parameter| parameter.type_name.clone()).collect();
    let names = Vec::from_iter(names);
    if names.is_empty() {
        return;
    }
    let sizes_of = |names: &[String]| run_probe(context, source, names).ok().flatten();
    let sizes: Vec<_> = match sizes_of(&names) {
        Some(sizes) => sizes.into_iter().map(Some).collect(),
        None => names.chunks(1).map(|name| sizes_of(name)?.pop()).collect(),
    };
    for parameter in parameters {
        let position = names.binary_search(&parameter.type_name).ok();
        parameter.size = position.and_then(|position| sizes[position]).map(|size| size as usize);
    }
}

fn run_probe(context: &Context, source: &str, names: &[String]) -> Result<Option<Vec<u32>>> {
    let mut source = format!("{source}\nkernel void {PROBE}(global uint* {PROBE}_out) {{\n");
    for (index, name) in names.iter().enumerate() {
        let _ = writeln!(source, "{PROBE}_out[{index}] = sizeof({name});");
    }
    let kernels = create_kernels(&compile(context, &(source + "}"))?)?.into_iter();
    let mut kernels = kernels.filter_map(|kernel| KernelInner::new(context, kernel).ok());
    let Some(probe) = kernels.find(|kernel| &*kernel.name == PROBE) else { return Ok(None) };

    let sizes = Buffer::<u32>::zeroed(names.len());
    let (sender, receiver) = mpsc::channel();
    let queue = Queue::new(context, Profiling::Off)?;
    let commands = vec![
        Command::launch(Kernel::from(probe), NdRange::linear(1), Args::new().with(0, &sizes)),
        Command::read(&sizes, move |_, data| drop(sender.send(data.slice().map(<[u32]>::to_vec)))),
    ];
    queue.submit(0, commands);
    match queue.reports().recv().ok().and_then(|report| report.failures.into_iter().next()) {
        Some(failure) => Err(failure.error),
        None => receiver.recv().ok().transpose(),
    }
}
