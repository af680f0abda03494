//! Ways to split a device, and how each of the two fission APIs spells them.

use cl3::ext::*;

/// How to split a device into sub-devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Partition {
    /// As many sub-devices as fit, each with this many compute units.
    Equally(u32),
    /// One sub-device for each count of compute units.
    ByCounts(Vec<u32>),
    /// One sub-device, of exactly the compute units with these numbers.
    ByNames(Vec<u32>),
    /// One sub-device for each cache or memory node of a level.
    ByAffinityDomain(AffinityDomain),
}

/// A [`Partition`] without its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`Partition` documents them")]
pub enum PartitionKind {
    Equally,
    ByCounts,
    ByNames,
    ByAffinityDomain,
}

/// What the compute units of a sub-device share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the caches need no explaining")]
pub enum AffinityDomain {
    L1Cache,
    L2Cache,
    L3Cache,
    L4Cache,
    /// A memory node.
    Numa,
    /// The first level that can be split, from NUMA down to L1.
    NextPartitionable,
}

impl Partition {
    /// Which kind it is.
    pub fn kind(&self) -> PartitionKind {
        match self {
            Self::Equally(_) => PartitionKind::Equally,
            Self::ByCounts(_) => PartitionKind::ByCounts,
            Self::ByNames(_) => PartitionKind::ByNames,
            Self::ByAffinityDomain(_) => PartitionKind::ByAffinityDomain,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Api {
    /// OpenCL 1.2, where names come from `cl_intel_device_partition_by_names`.
    Core,
    /// `cl_ext_device_fission`.
    Extension,
}

/// The Khronos headers have all bits set, where `opencl-sys` has only 32.
const NAMES_END: i64 = -1;

impl PartitionKind {
    pub(super) const ALL: [Self; 4] =
        [Self::Equally, Self::ByCounts, Self::ByNames, Self::ByAffinityDomain];

    pub(super) fn code(self, api: Api) -> i64 {
        let (core, extension) = match self {
            Self::Equally => (CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_EQUALLY_EXT),
            Self::ByCounts => (CL_DEVICE_PARTITION_BY_COUNTS, CL_DEVICE_PARTITION_BY_COUNTS_EXT),
            Self::ByNames => {
                (CL_DEVICE_PARTITION_BY_NAMES_INTEL as isize, CL_DEVICE_PARTITION_BY_NAMES_EXT)
            }
            Self::ByAffinityDomain => {
                (CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN_EXT)
            }
        };
        if api == Api::Core { core as i64 } else { extension as i64 }
    }
}

impl AffinityDomain {
    pub(super) const ALL: [Self; 6] = [
        Self::L1Cache,
        Self::L2Cache,
        Self::L3Cache,
        Self::L4Cache,
        Self::Numa,
        Self::NextPartitionable,
    ];

    pub(super) fn code(self, api: Api) -> i64 {
        let (core, extension) = match self {
            Self::L1Cache => (CL_DEVICE_AFFINITY_DOMAIN_L1_CACHE, CL_AFFINITY_DOMAIN_L1_CACHE_EXT),
            Self::L2Cache => (CL_DEVICE_AFFINITY_DOMAIN_L2_CACHE, CL_AFFINITY_DOMAIN_L2_CACHE_EXT),
            Self::L3Cache => (CL_DEVICE_AFFINITY_DOMAIN_L3_CACHE, CL_AFFINITY_DOMAIN_L3_CACHE_EXT),
            Self::L4Cache => (CL_DEVICE_AFFINITY_DOMAIN_L4_CACHE, CL_AFFINITY_DOMAIN_L4_CACHE_EXT),
            Self::Numa => (CL_DEVICE_AFFINITY_DOMAIN_NUMA, CL_AFFINITY_DOMAIN_NUMA_EXT),
            Self::NextPartitionable => (
                CL_DEVICE_AFFINITY_DOMAIN_NEXT_PARTITIONABLE,
                CL_AFFINITY_DOMAIN_NEXT_FISSIONABLE_EXT,
            ),
        };
        if api == Api::Core { core as i64 } else { extension.into() }
    }
}

impl Partition {
    /// The terminated property list that the driver takes.
    pub(super) fn properties(&self, api: Api) -> Vec<i64> {
        let list = |values: &[u32], end| {
            values.iter().map(|value| i64::from(*value)).chain([end]).collect()
        };
        let body = match self {
            Self::Equally(units) => vec![i64::from(*units)],
            Self::ByCounts(counts) => list(counts, 0),
            Self::ByNames(names) => list(names, NAMES_END),
            Self::ByAffinityDomain(domain) => vec![domain.code(api)],
        };
        [vec![self.kind().code(api)], body, vec![0]].concat()
    }

    /// Reads a property list that the driver reports.
    pub(super) fn from_properties(properties: &[i64], api: Api) -> Option<Self> {
        let (code, body) = properties.split_first()?;
        let list = |end| {
            body.iter().take_while(move |value| **value != end).map(|value| *value as u32).collect()
        };
        Some(match PartitionKind::ALL.into_iter().find(|kind| kind.code(api) == *code)? {
            PartitionKind::Equally => Self::Equally(*body.first()? as u32),
            PartitionKind::ByCounts => Self::ByCounts(list(0)),
            PartitionKind::ByNames => Self::ByNames(list(NAMES_END)),
            PartitionKind::ByAffinityDomain => {
                let is_meant = |domain: &AffinityDomain| body.first() == Some(&domain.code(api));
                Self::ByAffinityDomain(AffinityDomain::ALL.into_iter().find(is_meant)?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{AffinityDomain::*, Partition::*, *};

    /// The numbers are those of the Khronos headers.
    #[test]
    fn each_partition_is_passed_and_read_as_the_specifications_spell_it() {
        let cases: [(Partition, &[i64], &[i64]); 9] = [
            (Equally(8), &[0x1086, 8, 0], &[0x4050, 8, 0]),
            (ByCounts(vec![3, 1]), &[0x1087, 3, 1, 0, 0], &[0x4051, 3, 1, 0, 0]),
            (ByNames(vec![0, 1, 3]), &[0x4052, 0, 1, 3, -1, 0], &[0x4052, 0, 1, 3, -1, 0]),
            (ByAffinityDomain(L1Cache), &[0x1088, 16, 0], &[0x4053, 1, 0]),
            (ByAffinityDomain(L2Cache), &[0x1088, 8, 0], &[0x4053, 2, 0]),
            (ByAffinityDomain(L3Cache), &[0x1088, 4, 0], &[0x4053, 3, 0]),
            (ByAffinityDomain(L4Cache), &[0x1088, 2, 0], &[0x4053, 4, 0]),
            (ByAffinityDomain(Numa), &[0x1088, 1, 0], &[0x4053, 0x10, 0]),
            (ByAffinityDomain(NextPartitionable), &[0x1088, 32, 0], &[0x4053, 0x100, 0]),
        ];
        for (partition, core, extension) in cases {
            for (api, expected) in [(Api::Core, core), (Api::Extension, extension)] {
                assert_eq!(partition.properties(api), expected);
                assert_eq!(Partition::from_properties(expected, api).as_ref(), Some(&partition));
            }
        }
        assert_eq!(Partition::from_properties(&[0], Api::Core), None);
    }
}
