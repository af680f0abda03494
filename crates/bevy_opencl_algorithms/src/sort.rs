//! The launches of the radix sort.

use bevy_opencl_runtime::{
    Access, Args, Buffer, BufferSlice, Command, NdRange, Planner, Program, Result,
};
use bytemuck::Pod;

use crate::{Combine, Number, form::*};

static SOURCE: &str =
    program_source!("sort_digits.clh", "sort_counted.clh", "sort_chained.clh", "sort_move.clh");
/// These match the kernels.
const DIGITS: usize = 256;
const ROWS_BEFORE_LINKS: usize = 9;

/// Sorts a buffer, or a slice of one, ascending. Among floats, -0.0 comes before 0.0, and NaNs come
/// last in the order that they had. No bits change.
pub fn sort<K: Number>(keys: impl Into<BufferSlice<K>>) -> Result<Command> {
    command::<K, u32>(keys.into(), None)
}

/// [Sorts](sort()) the keys, and moves each value with its key. Equal keys keep their order.
///
/// A value's size is a multiple of 4 bytes. Large ones are faster left in place, with their
/// indices as the values.
pub fn sort_pairs<K: Number, V: Pod>(
    keys: impl Into<BufferSlice<K>>,
    values: impl Into<BufferSlice<V>>,
) -> Result<Command> {
    let (keys, values) = (keys.into(), values.into());
    check_pairs::<V>(keys.len(), values.len())?;
    check_apart(("keys", &keys), ("values", &values))?;
    command(keys, Some(values))
}

pub(crate) fn check_pairs<V>(keys: usize, values: usize) -> Result<()> {
    check_lengths(("keys", keys), ("values", values)).and(words_in::<V>().map(drop))
}

fn command<K: Number, V: Pod>(
    keys: BufferSlice<K>,
    values: Option<BufferSlice<V>>,
) -> Result<Command> {
    checked_count(keys.len())?;
    let buffers = [keys.buffer()].into_iter().chain(values.as_ref().map(|values| values.buffer()));
    let uses = buffers.map(|buffer| (buffer.clone(), Access::Write)).collect();
    Ok(Command::planned("sort", uses, move |planner| match keys.len() {
        0 | 1 => Ok(Vec::new()),
        _ => plan(planner, keys, values),
    }))
}

struct Passes {
    form: Form,
    program: Program,
    count: u32,
    group: usize,
    tiles: usize,
    counts: Buffer<u32>,
}

fn plan<K: Number, V: Pod>(
    planner: &mut Planner,
    keys: BufferSlice<K>,
    values: Option<BufferSlice<V>>,
) -> Result<Vec<Command>> {
    let value_words = values.as_ref().map_or(0, |_| size_of::<V>() / 4);
    let passes = Passes::new::<K>(planner, Form::of(planner.context()), keys.len(), value_words)?;
    let spare_values = planner.scratch::<V>(values.as_ref().map_or(0, |values| values.len()));
    let mut values = [values.unwrap_or((&spare_values).into()), (&spare_values).into()];
    let mut keys = [keys.clone(), (&planner.scratch::<K>(keys.len())).into()];

    let mut steps = passes.prepare(&keys[0], planner.context().device().compute_units())?;
    // An even number of passes ends in the caller's buffers.
    for shift in (0..8 * size_of::<K>() as u32).step_by(8) {
        let args = passes.args().with("shift", shift);
        if passes.form != Form::Nvidia {
            let count = args.clone().with_slice(["key_buffer", "first_key"], &keys[0]);
            let scan =
                Args::new().with("counts", &passes.counts).with("tiles", passes.tiles as u32);
            steps.push(passes.launch("count_digits", passes.tiles, count)?);
            steps.push(passes.launch("scan_counts", DIGITS, scan)?);
        }
        let args = args
            .with_slice(["keys", "first_key"], &keys[0])
            .with_slice(["values", "first_value"], &values[0])
            .with_slice(["moved_keys", "first_moved_key"], &keys[1])
            .with_slice(["moved_values", "first_moved_value"], &values[1]);
        steps.push(passes.launch("move_keys", passes.tiles, args)?);
        keys.reverse();
        values.reverse();
    }
    Ok(steps)
}

impl Passes {
    fn new<K: Number>(
        planner: &mut Planner,
        form: Form,
        len: usize,
        value_words: usize,
    ) -> Result<Self> {
        let (device, is_wide) = (planner.context().device().clone(), size_of::<K>() == 8);
        // As many keys as local memory holds: the longer each digit's run, the faster the writes.
        let (group, items) = match form {
            Form::Nvidia => (512, if is_wide { 11 } else { 16 }),
            Form::Portable => (PORTABLE_GROUP, if is_wide { 14 } else { 24 }),
            Form::Serial => (1, loop_limit(&device).map_or(1 << 16, |it| it / (2 + value_words))),
        };
        let mut options = (Combine::Sum.define::<u32>(form.options(group, items)))
            .define("KEY", if is_wide { "ulong" } else { "uint" })
            .define("IS_SIGNED", K::IS_SIGNED)
            .define("VALUE_WORDS", value_words);
        if let Some(bits) = K::INFINITY_BITS {
            options = options.define("INFINITY_BITS", format!("(KEY){bits}ul"));
        }
        let program = planner.program(SOURCE, options)?;
        if form.overflows(&program, "move_keys", &device)? {
            return Self::new::<K>(planner, Form::Serial, len, value_words);
        }
        let tiles = len.div_ceil(group * items);
        let rows = if form == Form::Nvidia { ROWS_BEFORE_LINKS + 2 * tiles } else { tiles + 1 };
        let counts = planner.scratch(rows * DIGITS);
        Ok(Self { form, program, count: len as u32, group, tiles, counts })
    }

    /// What comes before the first pass.
    fn prepare<K>(&self, keys: &BufferSlice<K>, compute_units: u32) -> Result<Vec<Command>> {
        if self.form != Form::Nvidia {
            return Ok(Vec::new());
        }
        let args = self.args().with_slice(["key_buffer", "first_key"], keys);
        Ok(vec![
            Command::clear(self.counts.slice(..(ROWS_BEFORE_LINKS + self.tiles) * DIGITS)?),
            self.launch("count_all_digits", self.tiles.min(4 * compute_units as usize), args)?,
        ])
    }

    fn args(&self) -> Args {
        Args::new().with("count", self.count).with("counts", &self.counts)
    }

    fn launch(&self, kernel: &str, groups: usize, args: Args) -> Result<Command> {
        Ok(Command::launch(self.program.kernel(kernel)?, NdRange::groups(groups, self.group), args))
    }
}
