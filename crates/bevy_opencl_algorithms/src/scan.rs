//! The launches of scan, reduce and compact.

use bevy_opencl_runtime::{
    Access, Args, BufferSlice, BuildOptions, Command, Error, NdRange, Planner, Program, Result,
};
use bytemuck::Pod;

use crate::{Number, form::*};

static SOURCE: &str = program_source!("scan.clh");

/// How two numbers make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    /// Integers wrap. Floats are added in a fixed order, so a device always gives the same bits.
    Sum,
    /// It ignores NaNs. Of no numbers it is the type's greatest, or infinity.
    Min,
    /// It ignores NaNs. Of no numbers it is the type's least, or minus infinity.
    Max,
}

impl Combine {
    pub(crate) fn define<T: Number>(self, options: BuildOptions) -> BuildOptions {
        let is_float = T::INFINITY_BITS.is_some();
        let (term, identity, combine) = match self {
            Self::Sum => (T::WRAPPING_TYPE, "0", "((a) + (b))"),
            Self::Min => (T::TYPE, T::RANGE[1], if is_float { "fmin(a, b)" } else { "min(a, b)" }),
            Self::Max => (T::TYPE, T::RANGE[0], if is_float { "fmax(a, b)" } else { "max(a, b)" }),
        };
        let options = options.define("TERM", term).define("COMBINE(a, b)", combine);
        options.define("IDENTITY", format!("((TERM){identity})"))
    }
}

/// Sets each element of `output` to those before it in `input`, combined. The two are equally long,
/// and may be the same.
pub fn scan<T: Number>(
    input: impl Into<BufferSlice<T>>,
    combine: Combine,
    output: impl Into<BufferSlice<T>>,
) -> Result<Command> {
    scan_command(input.into(), combine, output.into(), false)
}

/// A [`scan()`] that includes each element itself.
pub fn inclusive_scan<T: Number>(
    input: impl Into<BufferSlice<T>>,
    combine: Combine,
    output: impl Into<BufferSlice<T>>,
) -> Result<Command> {
    scan_command(input.into(), combine, output.into(), true)
}

fn scan_command<T: Number>(
    input: BufferSlice<T>,
    combine: Combine,
    output: BufferSlice<T>,
    is_inclusive: bool,
) -> Result<Command> {
    checked_count(input.len())?;
    check_lengths(("inputs", input.len()), ("outputs", output.len()))?;
    if input.first() != output.first() {
        check_apart(("input", &input), ("output", &output))?;
    }
    let uses = vec![reads(&input), writes(&output)];
    Ok(Command::planned("scan", uses, move |planner| {
        let args = Args::new().with("is_inclusive", u32::from(is_inclusive));
        Runs::new(planner, input, combine, None)?.scan(&output, args)
    }))
}

/// Combines all of `input` into `result`, which is one element long.
pub fn reduce<T: Number>(
    input: impl Into<BufferSlice<T>>,
    combine: Combine,
    result: impl Into<BufferSlice<T>>,
) -> Result<Command> {
    let (input, result) = (input.into(), result.into());
    checked_count(input.len())?;
    check_single("result", &result)?;
    let uses = vec![reads(&input), writes(&result)];
    Ok(Command::planned("reduce", uses, move |planner| {
        let runs = Runs::new(planner, input, combine, None)?;
        let all = runs.total(&runs.totals, runs.totals.len(), &result)?;
        Ok(vec![runs.total(&runs.input, runs.length, &runs.totals)?, all])
    }))
}

/// Copies the elements whose flag is not zero to the start of `output`, in order, and sets `kept`,
/// which is one element long, to their number. The rest of `output` is left alone.
///
/// `flags` and `output` are as long as `elements`, whose size is a multiple of 4 bytes.
pub fn compact<T: Pod>(
    elements: impl Into<BufferSlice<T>>,
    flags: impl Into<BufferSlice<u32>>,
    output: impl Into<BufferSlice<T>>,
    kept: impl Into<BufferSlice<u32>>,
) -> Result<Command> {
    let (elements, flags, output, kept) =
        (elements.into(), flags.into(), output.into(), kept.into());
    let words = words_in::<T>()?;
    checked_count(elements.len())?;
    check_lengths(("elements", elements.len()), ("flags", flags.len()))?;
    check_lengths(("elements", elements.len()), ("outputs", output.len()))?;
    check_single("count", &kept)?;
    check_apart(("elements", &elements), ("output", &output))?;
    check_apart(("flags", &flags), ("output", &output))?;
    check_apart(("elements", &elements), ("count", &kept))?;
    check_apart(("flags", &flags), ("count", &kept))?;
    check_apart(("output", &output), ("count", &kept))?;
    let uses = vec![reads(&elements), reads(&flags), writes(&output), writes(&kept)];
    Ok(Command::planned("compact", uses, move |planner| {
        let args = Args::new()
            .with_slice(["elements", "first_element"], &elements)
            .with_slice(["kept", "first_kept"], &kept);
        Runs::new(planner, flags, Combine::Sum, Some(words))?.scan(&output, args)
    }))
}

fn check_single<T>(name: &str, slice: &BufferSlice<T>) -> Result<()> {
    let len = slice.len();
    Error::require(len == 1, format_args!("the {name} takes one element, and not {len}"))
}

pub(crate) type Use = (bevy_opencl_runtime::UntypedBuffer, Access);

fn reads<T>(slice: &BufferSlice<T>) -> Use {
    (slice.buffer().clone(), Access::Read)
}

fn writes<T>(slice: &BufferSlice<T>) -> Use {
    (slice.buffer().clone(), Access::Write)
}

/// An input cut into runs, one for each work-group.
struct Runs<T> {
    program: Program,
    group: usize,
    input: BufferSlice<T>,
    length: usize,
    totals: BufferSlice<T>,
}

impl<T: Number> Runs<T> {
    fn new(
        planner: &mut Planner,
        input: BufferSlice<T>,
        combine: Combine,
        element_words: Option<usize>,
    ) -> Result<Self> {
        Self::in_form(planner, Form::of(planner.context()), input, combine, element_words)
    }

    fn in_form(
        planner: &mut Planner,
        form: Form,
        input: BufferSlice<T>,
        combine: Combine,
        element_words: Option<usize>,
    ) -> Result<Self> {
        let device = &planner.context().device().clone();
        if T::TYPE == "double" && !device.has_extension("cl_khr_fp64") {
            return Err(Error::unsupported(device, "arithmetic on `f64`"));
        }
        // Each run adds up the totals of those before it, so their number is limited.
        let (group, items, most_runs) = match form {
            Form::Nvidia | Form::Portable => (PORTABLE_GROUP, 15, 8192),
            Form::Serial if loop_limit(device).is_some() => (1, 127, 8192),
            Form::Serial => (1, 1023, 256),
        };
        let mut options = combine.define::<T>(form.options(group, items));
        if let Some(words) = element_words {
            options = options.define("ELEMENT_WORDS", words);
        }
        let program = planner.program(SOURCE, options)?;
        if form.overflows(&program, "scan_runs", device)? {
            return Self::in_form(planner, Form::Serial, input, combine, element_words);
        }
        let length = input.len().div_ceil(most_runs).max(1).next_multiple_of(group * items);
        let runs = input.len().div_ceil(length).max(1);
        // Four loops pass over each tile, and one over each element that is kept.
        let turns = (runs + length * (5 + element_words.unwrap_or(0))) / group;
        if loop_limit(device).is_some_and(|limit| turns > limit) {
            return Err(Error::unsupported(device, "the loops of so long a scan"));
        }
        let totals = planner.scratch(runs).slice(..runs)?;
        Ok(Self { program, group, input, length, totals })
    }

    /// Fills `totals` from runs of `input` of this `length`.
    fn total(
        &self,
        input: &BufferSlice<T>,
        length: usize,
        totals: &BufferSlice<T>,
    ) -> Result<Command> {
        let args = Args::new().with_slice(["totals", "first_total"], totals);
        self.launch("total_runs", totals.len(), input, length, args)
    }

    fn scan<U>(&self, output: &BufferSlice<U>, args: Args) -> Result<Vec<Command>> {
        let Self { input, length, totals, .. } = self;
        let args =
            args.with("totals", totals.buffer()).with_slice(["output", "first_output"], output);
        let total = (totals.len() > 1).then(|| self.total(input, *length, totals));
        total
            .into_iter()
            .chain([self.launch("scan_runs", totals.len(), input, *length, args)])
            .collect()
    }

    fn launch(
        &self,
        kernel: &str,
        runs: usize,
        input: &BufferSlice<T>,
        length: usize,
        args: Args,
    ) -> Result<Command> {
        let args = args.with_slice(["input", "first"], input);
        let args = args.with("count", input.len() as u32).with("run_length", length as u32);
        Ok(Command::launch(self.program.kernel(kernel)?, NdRange::groups(runs, self.group), args))
    }
}
