//! OpenCL has no query for free memory, so each vendor is asked in its own way.

use std::sync::{LazyLock, atomic::Ordering};

use nvml_wrapper::Nvml;

use crate::Device;

const NVIDIA: u32 = 0x10de;

/// How many bytes of a device's memory are free, and how that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeMemory {
    /// The driver's own figure, which counts the renderer and other programs.
    Measured(u64),
    /// The device's memory less this process's OpenCL buffers.
    Estimated(u64),
}

impl FreeMemory {
    /// The figure, however it is known.
    pub fn bytes(self) -> u64 {
        let (Self::Measured(bytes) | Self::Estimated(bytes)) = self;
        bytes
    }
}

impl Device {
    /// The memory that is free now: measured on NVIDIA and AMD GPUs, and estimated elsewhere.
    /// The first call on NVIDIA loads a library, so keep it out of a frame.
    pub fn free_memory(&self) -> FreeMemory {
        let root = self.root();
        let estimate =
            || root.memory().saturating_sub(root.0.memory_in_use.load(Ordering::Relaxed));
        let measured = root.free_by_amd().or_else(|| root.free_by_nvml());
        measured.map_or_else(|| FreeMemory::Estimated(estimate()), FreeMemory::Measured)
    }

    fn free_by_amd(&self) -> Option<u64> {
        let query = cl3::ext::CL_DEVICE_GLOBAL_FREE_MEMORY_AMD;
        let kibibytes = self
            .has_extension("cl_amd_device_attribute_query")
            .then(|| self.list::<usize>(query))?;
        Some(*kibibytes.first()? as u64 * 1024)
    }

    fn free_by_nvml(&self) -> Option<u64> {
        static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| {
            // Only development packages have the unversioned name that `init` looks for.
            let versioned = || Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init();
            Nvml::init().or_else(|_| versioned()).ok()
        });
        let uuid = self.uuid().filter(|_| self.0.vendor_id == NVIDIA)?;
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let name =
            ["GPU", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        Some(NVML.as_ref()?.device_by_uuid(name).ok()?.memory_info().ok()?.free)
    }
}
