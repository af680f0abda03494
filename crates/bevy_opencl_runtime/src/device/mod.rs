//! Platforms and their devices: listing, choosing and splitting them.

mod choice;
mod fission;
mod free_memory;
mod partition;
mod platform;

use std::{
    fmt,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

pub use choice::{DeviceChoice, DeviceScore, RendererGpu};
pub use fission::FissionError;
use fission::SubDevice;
pub use free_memory::FreeMemory;
use opencl3::device::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
pub use partition::{AffinityDomain, Partition, PartitionKind};
pub use platform::Platform;

use crate::{Error, Result, driver::Raw};

/// What sort of processor a [`Device`] is, best for simulation first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's processor.
    Cpu,
    /// An accelerator card or a custom device.
    Other,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
            Self::Other => "accelerator",
        })
    }
}

/// An OpenCL device or sub-device. Clones are cheap, and two are equal if their ids are.
#[derive(Clone, Debug)]
pub struct Device(pub(crate) Arc<DeviceInfo>);

#[derive(Debug)]
pub(crate) struct DeviceInfo {
    pub info: opencl3::device::Device,
    pub platform: Raw,
    pub platform_name: String,
    pub name: String,
    pub driver: String,
    pub kind: DeviceKind,
    pub vendor_id: u32,
    pub uuid: Option<[u8; 16]>,
    pub extensions: String,
    pub compute_units: u32,
    pub shares_host_memory: bool,
    pub memory: u64,
    pub max_buffer_size: u64,
    pub local_memory: u64,
    /// In bytes, for the start of a sub-buffer.
    pub alignment: usize,
    pub max_local_sizes: Vec<usize>,
    /// By the buffers of every context on the device and its sub-devices.
    pub memory_in_use: AtomicU64,
    pub sub_device: Option<SubDevice>,
}

impl Device {
    /// The usable devices of every platform. A platform or device that fails to answer is left out.
    ///
    /// Having none is an error that says what to install.
    pub fn all() -> Result<&'static [Device]> {
        static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
        let working = Platform::all()?.iter().flat_map(Platform::devices);
        let devices = DEVICES.get_or_init(|| working.flatten().cloned().collect());
        if devices.is_empty() { Err(Error::NoDevice) } else { Ok(devices) }
    }

    fn query(
        device: opencl3::device::Device,
        platform: Raw,
        platform_name: &str,
        sub_device: Option<SubDevice>,
    ) -> opencl3::Result<Self> {
        let extensions = device.extensions()?;
        let has_uuid = extensions.contains("cl_khr_device_uuid");
        Ok(Self(Arc::new(DeviceInfo {
            info: device,
            platform,
            platform_name: platform_name.to_owned(),
            name: device.name()?.trim().to_owned(),
            driver: device.driver_version()?,
            kind: match device.dev_type()? {
                bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
                bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
                _ => DeviceKind::Other,
            },
            vendor_id: device.vendor_id()?,
            uuid: has_uuid.then(|| device.uuid_khr().ok()).flatten(),
            extensions,
            compute_units: device.max_compute_units()?,
            shares_host_memory: device.host_unified_memory().unwrap_or(false),
            memory: device.global_mem_size()?,
            max_buffer_size: device.max_mem_alloc_size()?,
            local_memory: device.local_mem_size()?,
            alignment: (device.mem_base_addr_align()? as usize / 8).max(1),
            max_local_sizes: device.max_work_item_sizes()?,
            memory_in_use: AtomicU64::new(0),
            sub_device,
        })))
    }

    /// A query's answer as an array; empty if the driver does not know the query.
    fn list<T: bytemuck::Pod>(&self, query: u32) -> Vec<T> {
        bytemuck::pod_collect_to_vec(
            &cl3::device::get_device_data(self.info().id(), query).unwrap_or_default(),
        )
    }

    /// The platform that it belongs to.
    pub fn platform(&self) -> &'static Platform {
        Platform::from_raw(self.0.platform.0).expect("every device comes from a listed platform")
    }

    /// Its raw id, and every other device query. A sub-device's id is valid while this lives.
    pub fn info(&self) -> &opencl3::device::Device {
        &self.0.info
    }

    /// The name that the driver gives the device.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it is a GPU or a CPU.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind
    }

    /// The UUID that Vulkan also reports for it, if the driver tells.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.0.uuid
    }

    /// The number of cores or multiprocessors.
    pub fn compute_units(&self) -> u32 {
        self.0.compute_units
    }

    /// Global memory in bytes.
    pub fn memory(&self) -> u64 {
        self.0.memory
    }

    /// The largest single buffer in bytes.
    pub fn max_buffer_size(&self) -> u64 {
        self.0.max_buffer_size
    }

    /// The most work items in a work-group along the first axis.
    pub fn max_group_width(&self) -> usize {
        self.0.max_local_sizes.first().copied().unwrap_or(1)
    }

    /// Local memory for one work-group, in bytes.
    pub fn local_memory(&self) -> u64 {
        self.0.local_memory
    }

    /// A slice that is passed to a kernel starts at a multiple of this many bytes.
    pub fn slice_alignment(&self) -> usize {
        self.0.alignment
    }

    /// Whether the driver offers an extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.0.extensions.split_whitespace().any(|offered| offered == name)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.info().id() == other.info().id()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, kind, platform_name, driver, .. } = &*self.0;
        write!(f, "{name} ({kind}, {platform_name} {driver})")
    }
}
