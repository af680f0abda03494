//! Asks the device about a program's own types, of which queries report only the name.

use std::{collections::BTreeSet, fmt::Write};

use super::{BuildOptions, KernelInner, compile};
use crate::{
    Args, Buffer, Command, Context, Error, NdRange, Profiling, Queue, Result, data_type::Vector,
};

const PROBE: &str = "bevy_opencl_type_sizes";

/// Fills in the size of each struct or typedef among the kernels' parameters, and the built-in type
/// that a typedef stands for. If one has no size, as an incomplete struct does, the others are
/// measured one by one. Returns false if the device failed, so that another try could learn more.
/// That is an error if it leaves a value with no size, since no launch could pass one.
pub(super) fn measure(
    context: &Context,
    source: &str,
    options: &BuildOptions,
    kernels: &mut [KernelInner],
) -> Result<bool> {
    let parameters = kernels.iter_mut().flat_map(|kernel| &mut kernel.signature.parameters);
    let parameters: Vec<_> = parameters.filter(|parameter| parameter.needs_measuring()).collect();
    let names: BTreeSet<_> =
        parameters.iter().map(|parameter| parameter.type_name.clone()).collect();
    let names = Vec::from_iter(names);
    if names.is_empty() {
        return Ok(true);
    }
    let mut failure = None;
    let mut sizes_of = |names: &[String]| {
        run_probe(context, source, options, names).unwrap_or_else(|error| {
            if !matches!(error, Error::Build { .. }) {
                failure = Some(error);
            }
            None
        })
    };
    let sizes: Vec<_> = match sizes_of(&names) {
        Some(sizes) => sizes.into_iter().map(Some).collect(),
        None => names.chunks(1).map(|name| sizes_of(name)?.pop()).collect(),
    };
    for parameter in parameters {
        let position = names.binary_search(&parameter.type_name).ok();
        let Some([size, built_in]) = position.and_then(|position| sizes[position]) else {
            failure.clone().filter(|_| parameter.is_value()).map_or(Ok(()), Err)?;
            continue;
        };
        let built_in =
            (built_in as usize).checked_sub(1).and_then(|index| Vector::names().nth(index));
        parameter.vector = built_in.and_then(|name| Some(Vector::parse(&name)?.0));
        parameter.size = Some(size as usize);
    }
    Ok(failure.is_none())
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

fn run_probe(
    context: &Context,
    source: &str,
    options: &BuildOptions,
    names: &[String],
) -> Result<Option<Vec<[u32; 2]>>> {
    let source = format!("{source}\n{}", probe_source(context, names));
    let kernels = compile::create_kernels(&compile::from_source(context, &source, options)?)?;
    let kernels = kernels.into_iter().map(|kernel| KernelInner::from_source(context, kernel));
    let mut kernels = kernels.collect::<Result<Vec<_>>>()?.into_iter();
    let Some(probe) = kernels.find(|kernel| &*kernel.name == PROBE) else { return Ok(None) };

    let sizes = Buffer::<[u32; 2]>::zeroed(names.len());
    let queue = Queue::new(context, Profiling::Off)?;
    queue.run([Command::launch(
        probe.share(None),
        NdRange::linear(1),
        Args::new().with(0, &sizes),
    )])?;
    Ok(Some(queue.read(&sizes)?.slice()?.to_vec()))
}
