use std::fmt;

use bevy::prelude::*;
use bevy_opencl_runtime::NdRange;

/// How many work items a kernel runs, in 1, 2 or 3 dimensions. The default is one work item.
///
/// ```
/// # use bevy_opencl_ecs::WorkSize;
/// let tiles = WorkSize::d2(512, 256).with_local(&[16, 16])?;
/// assert_eq!(tiles.sizes(), [512, 256]);
/// assert_eq!(tiles.to_string(), "WorkSize[512, 256] local [16, 16]");
/// # Ok::<(), bevy_opencl_ecs::WorkSizeError>(())
/// ```
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[reflect(Component, Default, Clone, Debug, PartialEq, Hash)]
pub struct WorkSize {
    dimension: usize,
    sizes: [usize; 3],
    local: Option<[usize; 3]>,
    offset: [usize; 3],
}

/// Why a [`WorkSize`] could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum WorkSizeError {
    #[error("a work size has 1, 2 or 3 dimensions, not {0}")]
    Dimension(usize),
    #[error("a work size of {dimension} dimensions takes {dimension} values, not {given}")]
    Mismatch { dimension: usize, given: usize },
}

impl Default for WorkSize {
    fn default() -> Self {
        Self::d1(1)
    }
}

impl WorkSize {
    /// `x` work items.
    pub const fn d1(x: usize) -> Self {
        Self { dimension: 1, ..Self::d3(x, 1, 1) }
    }

    /// `x` by `y` work items.
    pub const fn d2(x: usize, y: usize) -> Self {
        Self { dimension: 2, ..Self::d3(x, y, 1) }
    }

    /// `x` by `y` by `z` work items.
    pub const fn d3(x: usize, y: usize, z: usize) -> Self {
        Self { dimension: 3, sizes: [x, y, z], local: None, offset: [0; 3] }
    }

    /// The fewest whole work-groups of `group` items that cover `count`. The kernel must ignore
    /// ids from `count` up.
    pub fn covering(count: usize, group: usize) -> Self {
        let rounded = count.checked_next_multiple_of(group).unwrap_or(count);
        Self { local: Some([group, 1, 1]), ..Self::d1(rounded) }
    }

    /// From a dimension and exactly that many sizes.
    pub fn new(dimension: usize, sizes: &[usize]) -> Result<Self, WorkSizeError> {
        Ok(Self { dimension, sizes: padded(dimension, sizes, 1)?, ..default() })
    }

    /// Replaces the dimension and the sizes. The local size and the offset stay if the dimension
    /// does. On an error nothing changes.
    pub fn set(&mut self, dimension: usize, sizes: &[usize]) -> Result<(), WorkSizeError> {
        let new = Self::new(dimension, sizes)?;
        *self = if dimension == self.dimension { Self { sizes: new.sizes, ..*self } } else { new };
        Ok(())
    }

    /// Sets the work-group size, one value for each dimension. Each must divide its size by the
    /// time the kernel is launched.
    pub fn with_local(self, local: &[usize]) -> Result<Self, WorkSizeError> {
        Ok(Self { local: Some(padded(self.dimension, local, 1)?), ..self })
    }

    /// Sets the first global id, one value for each dimension.
    pub fn with_offset(self, offset: &[usize]) -> Result<Self, WorkSizeError> {
        Ok(Self { offset: padded(self.dimension, offset, 0)?, ..self })
    }

    /// 1, 2 or 3.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The number of work items along each dimension.
    pub fn sizes(&self) -> &[usize] {
        self.used(&self.sizes)
    }

    /// The work-group size, unless the driver chooses it.
    pub fn local(&self) -> Option<&[usize]> {
        self.local.as_ref().map(|local| self.used(local))
    }

    /// The first global id along each dimension.
    pub fn offset(&self) -> &[usize] {
        self.used(&self.offset)
    }

    // Reflection can set any dimension; a launch reports a bad one.
    fn used<'a>(&self, values: &'a [usize; 3]) -> &'a [usize] {
        &values[..self.dimension.min(3)]
    }
}

fn padded(dimension: usize, values: &[usize], filler: usize) -> Result<[usize; 3], WorkSizeError> {
    if !(1..=3).contains(&dimension) {
        return Err(WorkSizeError::Dimension(dimension));
    }
    if values.len() != dimension {
        return Err(WorkSizeError::Mismatch { dimension, given: values.len() });
    }
    Ok(std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(filler)))
}

impl From<WorkSize> for NdRange {
    fn from(WorkSize { dimension, sizes, local, offset }: WorkSize) -> Self {
        Self { dimension, global: sizes, local, offset }
    }
}

impl fmt::Display for WorkSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkSize{:?}", self.sizes())?;
        if let Some(local) = self.local() {
            write!(f, " local {local:?}")?;
        }
        if self.offset != [0; 3] {
            write!(f, " offset {:?}", self.offset())?;
        }
        Ok(())
    }
}
