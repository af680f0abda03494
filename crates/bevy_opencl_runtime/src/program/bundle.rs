//! A kernel that makes several launches of another at once, since a driver takes longer to start a
//! small launch than a device takes to run it.

use std::fmt::Write;

use super::{Kernel, Parameter, Program, Recipe};
use crate::{Args, NdRange};

const ENTRY: &str = "bevy_opencl_bundle";
const MOST_LAUNCHES: usize = 32;
/// Of parameters: what every OpenCL device can take.
const MOST_BYTES: usize = 1024;
/// A launch with more work items keeps a device busy by itself.
const MOST_ITEMS: usize = 1 << 16;
const LARGEST_GROUP: usize = 256;

impl Kernel {
    /// How many of its launches over `range` one bundle holds. It is 1 if there can be no bundle.
    pub(crate) fn bundle_width(&self, range: NdRange) -> usize {
        let is_small = matches!(range.dimension, 1 | 2)
            && range.items().is_some_and(|items| (1..=MOST_ITEMS).contains(&items));
        // OpenCL does not say what becomes of local variables in a kernel that another calls.
        // NVIDIA reports a byte for a kernel that has none.
        let is_callable = self.local_memory() <= 1
            && self.recipe().is_some_and(|recipe| matches!(**recipe, Recipe::Source(..)));
        // Padding can double a parameter.
        let bytes = self.parameters().iter().map(Parameter::plain_size).sum::<Option<usize>>();
        let width = bytes.and_then(|bytes| MOST_BYTES.checked_div(2 * bytes));
        width.filter(|_| is_small && is_callable).unwrap_or(1).clamp(1, MOST_LAUNCHES)
    }

    /// What builds the bundle for launches like this one.
    pub(crate) fn bundle_recipe(&self, range: NdRange) -> Option<Recipe> {
        let Recipe::Source(source, options) = &**self.recipe()? else { return None };
        let (width, parameters) = (self.bundle_width(range), self.parameters());
        let name = |launch, index| format!("bevy_opencl_{launch}_{index}");
        let declared = Vec::from_iter((0..width).flat_map(|launch| {
            let declare =
                move |(index, it): (_, &Parameter)| it.declared_type() + " " + &name(launch, index);
            parameters.iter().enumerate().map(declare)
        }));
        let required = self
            .required_group_size()
            .map(|[x, y, z]| format!("__attribute__((reqd_work_group_size({x}, {y}, {z})))"));
        let mut text = format!(
            "#define BEVY_OPENCL_AXES {}\n{}\n{source}\n\nkernel {} void {ENTRY}({}) {{\n\
             switch (bevy_opencl_layer()) {{\n",
            range.dimension,
            include_str!("bundle.clh"),
            required.unwrap_or_default(),
            declared.join(", "),
        );
        let own = Vec::from_iter((0..parameters.len()).map(|index| name(0, index)));
        for launch in 1..width {
            let take = |(index, own)| format!("{own} = {}; ", name(launch, index));
            let taken: String = own.iter().enumerate().map(take).collect();
            let _ = writeln!(text, "case {launch}: {taken}break;");
        }
        let _ = writeln!(text, "}}\n{}({});\n}}", self.name(), own.join(", "));
        Some(Recipe::Source(text.into(), options.clone()))
    }

    /// The one launch of its `bundle` that stands for `launches`, unless any of them is wrong.
    pub(crate) fn bundled<'a>(
        &self,
        bundle: &Program,
        range: NdRange,
        launches: impl ExactSizeIterator<Item = &'a Args>,
    ) -> Option<(Kernel, NdRange, Args)> {
        let entry = bundle.kernel(ENTRY).ok()?;
        let mut layered = NdRange { dimension: 3, ..NdRange::linear(1) };
        let (mut local, mut room) = ([1; 3], entry.max_group_size().min(LARGEST_GROUP));
        for axis in 0..range.dimension {
            let size = range.global[axis];
            (layered.global[axis], layered.offset[axis]) = (size, range.offset[axis]);
            let largest = || (1..=room.min(size)).rfind(|it| size.is_multiple_of(*it)).unwrap_or(1);
            let asked = range.local.or(self.required_group_size());
            local[axis] = asked.map_or_else(largest, |asked| asked[axis]);
            room /= local[axis].max(1);
        }
        (layered.global[2], layered.local) = (launches.len(), Some(local));

        let mut values = Vec::with_capacity(entry.parameters().len());
        for args in launches {
            values.extend(self.signature().bind(args).ok()?.into_iter().flatten());
        }
        // Parameters that no layer takes must be set too.
        let values = values.into_iter().cycle().take(entry.parameters().len());
        Some((entry, layered, Args::in_order(values.cloned())))
    }
}
