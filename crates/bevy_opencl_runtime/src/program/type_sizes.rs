//! Asks the device about a program's own types, of which queries report only the name.

use std::{collections::BTreeSet, fmt::Write, sync::mpsc};

use super::{KernelInner, compile, create_kernels};
use crate::{
    Args, Buffer, Command, Context, Kernel, NdRange, Profiling, Queue, Result, data_type::Vector,
};

const PROBE: &str = "bevy_opencl_type_sizes";

/// Fills in the size of each struct or typedef among the kernels' parameters, and the built-in type
/// that a typedef stands for. If one has no size, as an incomplete struct does, the others are
/// measured one by one.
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
        let Some([size, built_in]) = position.and_then(|position| sizes[position]) else {
            continue;
        };
        let built_in =
            (built_in as usize).checked_sub(1).and_then(|index| Vector::names().nth(index));
        parameter.vector = built_in.and_then(|name| Some(Vector::parse(&name)?.0));
        parameter.size = Some(size as usize);
    }
}

/// A kernel that writes each type's size, and its place in [`Vector::names`] from 1, or 0.
fn probe_source(context: &Context, names: &[String]) -> String {
    let has_doubles = context.device().has_extension("cl_khr_fp64");
    let candidates =
        (1..).zip(Vector::names()).filter(|(_, name)| has_doubles || !name.starts_with("double"));
    let terms: String = candidates
        .map(|(place, name)| format!("{place} * __builtin_types_compatible_p(type, {name}) + "))
        .collect();
    let mut source = format!(
        "#if defined(__clang__) || defined(__has_builtin)\n#define {PROBE}_place(type) ({terms}0)\n\
         #else\n#define {PROBE}_place(type) 0\n#endif\n\
         kernel void {PROBE}(global uint2* {PROBE}_out) {{\n"
    );
    for (index, name) in names.iter().enumerate() {
        let _ = writeln!(
            source,
            "{PROBE}_out[{index}] = (uint2)((uint)sizeof({name}), (uint){PROBE}_place({name}));"
        );
    }
    source + "}"
}

fn run_probe(context: &Context, source: &str, names: &[String]) -> Result<Option<Vec<[u32; 2]>>> {
    let source = format!("{source}\n{}", probe_source(context, names));
    let kernels = create_kernels(&compile(context, &source)?)?.into_iter();
    let mut kernels = kernels.filter_map(|kernel| KernelInner::new(context, kernel).ok());
    let Some(probe) = kernels.find(|kernel| &*kernel.name == PROBE) else { return Ok(None) };

    let sizes = Buffer::<[u32; 2]>::zeroed(names.len());
    let (sender, receiver) = mpsc::channel();
    let queue = Queue::new(context, Profiling::Off)?;
    let commands = vec![
        Command::launch(Kernel::from(probe), NdRange::linear(1), Args::new().with(0, &sizes)),
        Command::read(&sizes, move |_, data| drop(sender.send(data.slice().map(<[_]>::to_vec)))),
    ];
    queue.submit(0, commands);
    match queue.reports().recv().ok().and_then(|report| report.failures.into_iter().next()) {
        Some(failure) => Err(failure.error),
        None => receiver.recv().ok().transpose(),
    }
}
