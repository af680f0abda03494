use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};

use crate::{
    Error, Result,
    driver::{Raw, library},
};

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

/// An OpenCL device. Clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device(pub(crate) Arc<DeviceInfo>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DeviceInfo {
    pub id: Raw,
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
    pub max_local_sizes: Vec<usize>,
}

impl Device {
    /// The usable devices of every platform. A platform or device that fails to answer is left out.
    ///
    /// Having none is an error that says what to install.
    pub fn all() -> Result<&'static [Device]> {
        // Cached, which also keeps threads from racing through a loader's start-up.
        static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
        library()?;
        let devices = DEVICES.get_or_init(|| {
            let platforms = opencl3::platform::get_platforms().unwrap_or_default();
            let on_platform = |platform| Self::on_platform(platform).unwrap_or_default();
            platforms.iter().flat_map(on_platform).collect()
        });
        if devices.is_empty() { Err(Error::NoDevice) } else { Ok(devices) }
    }

    fn on_platform(platform: &opencl3::platform::Platform) -> opencl3::Result<Vec<Self>> {
        let devices = platform.get_devices(CL_DEVICE_TYPE_ALL)?.into_iter();
        Ok(devices
            .map(opencl3::device::Device::new)
            .filter(|device| device.available().unwrap_or(false))
            .filter(|device| device.compiler_available().unwrap_or(false))
            .filter_map(|device| Self::query(platform, device).ok())
            .collect())
    }

    fn query(
        platform: &opencl3::platform::Platform,
        device: opencl3::device::Device,
    ) -> opencl3::Result<Self> {
        let extensions = device.extensions()?;
        let has_uuid = extensions.contains("cl_khr_device_uuid");
        Ok(Self(Arc::new(DeviceInfo {
            id: Raw(device.id()),
            platform: Raw(platform.id()),
            platform_name: platform.name()?,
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
            max_local_sizes: device.max_work_item_sizes()?,
        })))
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

    /// Whether the driver offers an extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.0.extensions.split_whitespace().any(|offered| offered == name)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, kind, platform_name, driver, .. } = &*self.0;
        write!(f, "{name} ({kind}, {platform_name} {driver})")
    }
}
