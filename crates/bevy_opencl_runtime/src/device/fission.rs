//! Splitting a device, through core OpenCL or `cl_ext_device_fission`.

use std::{collections::BTreeSet, ffi::c_void, ptr};

use cl3::ext::*;

use super::partition::{AffinityDomain, Api, Partition, PartitionKind};
use crate::{
    Device, Error, Result,
    driver::{Raw, extension_function, library},
};

/// Why a device could not be split.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum FissionError {
    #[error(
        "the device cannot be split in this way; it supports {kinds:?} and the domains {domains:?}"
    )]
    Unsupported { kinds: Vec<PartitionKind>, domains: Vec<AffinityDomain> },
    #[error("the driver supports this partition, but could not make it")]
    Failed,
    #[error(
        "there must be at least one count, each from 1 up, and together at most the device's {units} compute units"
    )]
    InvalidCount { units: u32 },
    #[error(
        "there must be at least one name, each different and below the device's {units} compute units"
    )]
    InvalidName { units: u32 },
}

/// A sub-device's reference to its driver object, and its parent.
#[derive(Debug)]
pub(crate) struct SubDevice {
    id: Raw,
    api: Api,
    parent: Device,
}

impl Drop for SubDevice {
    fn drop(&mut self) {
        type Release = unsafe extern "system" fn(*mut c_void) -> i32;
        // SAFETY: This holds the one reference that creating the sub-device gave, and the
        // extension's entry point has that signature.
        unsafe {
            if self.api == Api::Core {
                let _ = cl3::device::release_device(self.id.0);
            } else if let Some(address) = extension_function(&self.parent, c"clReleaseDeviceEXT") {
                std::mem::transmute::<*mut c_void, Release>(address)(self.id.0);
            }
        }
    }
}

impl Device {
    /// Splits the device. A sub-device is released once it, its contexts, and the buffers and
    /// programs of those are gone.
    pub fn partition(&self, partition: &Partition) -> Result<Vec<Device>> {
        let api =
            [Api::Core, Api::Extension].into_iter().find(|api| self.supports(*api, partition));
        let api = api.ok_or_else(|| self.unsupported())?;
        check(partition, self.compute_units())?;
        let properties = partition.properties(api);
        let mut count = 0;
        self.create_sub_devices(api, &properties, &mut [], &mut count)?;
        let mut ids = vec![ptr::null_mut(); count as usize];
        self.create_sub_devices(api, &properties, &mut ids, &mut count)?;

        // All are owned before any is queried, so that a failure releases every one.
        let own = |id| SubDevice { id: Raw(id), api, parent: self.clone() };
        let owned: Vec<_> = ids.into_iter().take(count as usize).map(own).collect();
        let query = |sub: SubDevice| {
            let device = opencl3::device::Device::new(sub.id.0);
            Device::query(device, self.0.platform, &self.0.platform_name, Some(sub))
                .map_err(|error| Error::Driver { call: "clGetDeviceInfo", code: error.0 })
        };
        owned.into_iter().map(query).collect()
    }

    /// The device that this one was split from.
    pub fn parent(&self) -> Option<&Device> {
        self.0.sub_device.as_ref().map(|sub| &sub.parent)
    }

    /// The ways in which it can be split. Most GPUs have none.
    pub fn partition_kinds(&self) -> Vec<PartitionKind> {
        let is_offered = |kind: &PartitionKind| {
            [Api::Core, Api::Extension].iter().any(|api| self.offers_kind(*api, *kind))
        };
        PartitionKind::ALL.into_iter().filter(is_offered).collect()
    }

    /// The domains along which it can be split.
    pub fn affinity_domains(&self) -> Vec<AffinityDomain> {
        let is_offered = |domain: &AffinityDomain| {
            [Api::Core, Api::Extension]
                .iter()
                .any(|api| self.supports(*api, &Partition::ByAffinityDomain(*domain)))
        };
        AffinityDomain::ALL.into_iter().filter(is_offered).collect()
    }

    /// The partition that made this sub-device, as the driver reports it.
    pub fn partition_style(&self) -> Option<Partition> {
        let api = self.0.sub_device.as_ref()?.api;
        let properties =
            self.properties(api, CL_DEVICE_PARTITION_TYPE, CL_DEVICE_PARTITION_STYLE_EXT);
        Partition::from_properties(&properties, api)
    }

    /// The driver's count of references to it, for debugging. It is 1 for a whole device.
    pub fn reference_count(&self) -> Option<u32> {
        let is_extension = self.0.sub_device.as_ref().is_some_and(|sub| sub.api == Api::Extension);
        self.list(if is_extension {
            CL_DEVICE_REFERENCE_COUNT_EXT
        } else {
            CL_DEVICE_REFERENCE_COUNT
        })
        .pop()
    }

    /// The whole device that it is a part of, or else itself.
    pub fn root(&self) -> &Device {
        self.parent().map_or(self, Device::root)
    }

    /// A property list, whose entries are pointer-sized in core OpenCL and 64 bits in the extension.
    fn properties(&self, api: Api, core: u32, extension: u32) -> Vec<i64> {
        match api {
            Api::Core => self.list::<isize>(core).into_iter().map(|value| value as i64).collect(),
            Api::Extension if self.has_extension("cl_ext_device_fission") => self.list(extension),
            Api::Extension => Vec::new(),
        }
    }

    fn offers_kind(&self, api: Api, kind: PartitionKind) -> bool {
        self.properties(api, CL_DEVICE_PARTITION_PROPERTIES, CL_DEVICE_PARTITION_TYPES_EXT)
            .contains(&kind.code(api))
    }

    fn supports(&self, api: Api, partition: &Partition) -> bool {
        self.offers_kind(api, partition.kind())
            && match (partition, api) {
                (Partition::ByAffinityDomain(domain), Api::Core) => self
                    .list::<i64>(CL_DEVICE_PARTITION_AFFINITY_DOMAIN)
                    .iter()
                    .any(|bits| bits & domain.code(api) != 0),
                (Partition::ByAffinityDomain(domain), Api::Extension) => {
                    self.list::<i64>(CL_DEVICE_AFFINITY_DOMAINS_EXT).contains(&domain.code(api))
                }
                _ => true,
            }
    }

    fn unsupported(&self) -> FissionError {
        FissionError::Unsupported {
            kinds: self.partition_kinds(),
            domains: self.affinity_domains(),
        }
    }

    /// Fills `ids`, or only counts if that is empty.
    fn create_sub_devices(
        &self,
        api: Api,
        properties: &[i64],
        ids: &mut [*mut c_void],
        count: &mut u32,
    ) -> Result<()> {
        type Create = unsafe extern "system" fn(
            *mut c_void,
            *const i64,
            u32,
            *mut *mut c_void,
            *mut u32,
        ) -> i32;
        let (device, room) = (self.info().id(), ids.len() as u32);
        let ids = if ids.is_empty() { ptr::null_mut() } else { ids.as_mut_ptr() };
        let code = if api == Api::Core {
            let properties: Vec<_> = properties.iter().map(|value| *value as isize).collect();
            library()?.clCreateSubDevices(device, properties.as_ptr(), room, ids, count)
        } else {
            // SAFETY: The entry point has this signature, the list is terminated, and `ids` has
            // `room` entries.
            extension_function(self, c"clCreateSubDevicesEXT").map(|address| unsafe {
                std::mem::transmute::<*mut c_void, Create>(address)(
                    device,
                    properties.as_ptr(),
                    room,
                    ids,
                    count,
                )
            })
        };
        match code {
            Some(0) => Ok(()),
            Some(code) => Err(explain(code, self.compute_units())),
            None => Err(self.unsupported().into()),
        }
    }
}

/// Drivers differ in what they refuse, and a zero would end the list early.
fn check(partition: &Partition, units: u32) -> Result<(), FissionError> {
    let counts = match partition {
        Partition::Equally(count) => std::slice::from_ref(count),
        Partition::ByCounts(counts) => counts,
        Partition::ByNames(names) => {
            let distinct = BTreeSet::from_iter(names);
            let is_valid =
                distinct.len() == names.len() && distinct.last().is_some_and(|last| **last < units);
            return if is_valid { Ok(()) } else { Err(FissionError::InvalidName { units }) };
        }
        Partition::ByAffinityDomain(_) => return Ok(()),
    };
    let total: u64 = counts.iter().map(|count| u64::from(*count)).sum();
    let is_valid = !counts.contains(&0) && (1..=units.into()).contains(&total);
    if is_valid { Ok(()) } else { Err(FissionError::InvalidCount { units }) }
}

fn explain(code: i32, units: u32) -> Error {
    match code {
        CL_DEVICE_PARTITION_FAILED | CL_DEVICE_PARTITION_FAILED_EXT => FissionError::Failed.into(),
        CL_INVALID_DEVICE_PARTITION_COUNT | CL_INVALID_PARTITION_COUNT_EXT => {
            FissionError::InvalidCount { units }.into()
        }
        CL_INVALID_PARTITION_NAME_EXT => FissionError::InvalidName { units }.into(),
        code => Error::Driver { call: "clCreateSubDevices", code },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_must_be_distinct_compute_units() {
        assert_eq!(check(&Partition::ByNames(vec![3, 0]), 4), Ok(()));
        for names in [vec![], vec![4], vec![1, 1]] {
            assert_eq!(
                check(&Partition::ByNames(names), 4),
                Err(FissionError::InvalidName { units: 4 })
            );
        }
    }

    #[test]
    fn both_apis_codes_become_distinct_errors() {
        for (codes, error) in [
            (&[-18, -1057][..], FissionError::Failed),
            (&[-68, -1058], FissionError::InvalidCount { units: 4 }),
            (&[-1059], FissionError::InvalidName { units: 4 }),
        ] {
            codes.iter().for_each(|code| assert_eq!(explain(*code, 4), error.clone().into()));
        }
    }
}
