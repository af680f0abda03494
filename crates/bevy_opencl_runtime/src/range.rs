/// The work items of one launch. Entries past `dimension` are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NdRange {
    /// 1, 2 or 3.
    pub dimension: usize,
    /// Work items along each axis. A zero makes the launch do nothing.
    pub global: [usize; 3],
    /// The work-group size, or `None` for the driver's choice.
    pub local: Option<[usize; 3]>,
    /// The first global id along each axis.
    pub offset: [usize; 3],
}

impl NdRange {
    /// `count` work items in one dimension.
    pub fn linear(count: usize) -> Self {
        Self { dimension: 1, global: [count, 1, 1], local: None, offset: [0; 3] }
    }

    /// `groups` work-groups of `items` each, in one dimension.
    pub fn groups(groups: usize, items: usize) -> Self {
        Self { local: Some([items, 1, 1]), ..Self::linear(groups.saturating_mul(items)) }
    }

    /// Its work items, unless they overflow.
    pub(crate) fn items(&self) -> Option<usize> {
        product(self.global.get(..self.dimension)?)
    }

    /// The work items in a group, unless the driver chooses.
    pub(crate) fn group_items(&self) -> Option<usize> {
        product(self.local?.get(..self.dimension)?)
    }

    /// Checks the range against a kernel's limits, and fills in a group size that it requires.
    pub(crate) fn fitted(mut self, limits: &GroupLimits) -> Result<Self, String> {
        let dimension = self.dimension;
        if !(1..=3).contains(&dimension) {
            return Err(format!("a work size has 1, 2 or 3 dimensions, not {dimension}"));
        }
        let (global, offset) = (&self.global[..dimension], &self.offset[..dimension]);
        let wraps =
            global.iter().zip(offset).any(|(size, first)| size.checked_add(*first).is_none());
        if wraps || product(global).is_none() {
            return Err(format!("the work size {global:?} at offset {offset:?} overflows"));
        }
        self.local = self.local.or(limits.required);
        let Some(local) = self.local.as_ref().map(|local| &local[..dimension]) else {
            return Ok(self);
        };
        if let Some(required) = limits.required
            && (local != &required[..dimension] || product(&required) != product(local))
        {
            return Err(format!("it requires the local size {required:?}, not {local:?}"));
        }
        if global.iter().zip(local).any(|(size, group)| size.checked_rem(*group) != Some(0)) {
            return Err(format!(
                "the local size {local:?} does not divide the work size {global:?}"
            ));
        }
        let GroupLimits { items, axes, .. } = limits;
        if product(local).is_none_or(|total| total > *items)
            || local.iter().zip(axes).any(|(group, limit)| group > limit)
        {
            return Err(format!(
                "the local size {local:?} exceeds the limit of {items} work items, {axes:?} by axis"
            ));
        }
        Ok(self)
    }

    /// Whether it has no work items.
    pub fn is_empty(&self) -> bool {
        self.global.iter().take(self.dimension).any(|size| *size == 0)
    }
}

fn product(sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(1_usize, |total, size| total.checked_mul(*size))
}

/// The work-groups that a kernel can run in.
pub(crate) struct GroupLimits {
    pub items: usize,
    pub axes: Vec<usize>,
    pub required: Option<[usize; 3]>,
}
