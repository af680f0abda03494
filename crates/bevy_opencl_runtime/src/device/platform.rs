use std::{fmt, sync::OnceLock};

use opencl3::{device::CL_DEVICE_TYPE_ALL, types::cl_platform_id};

use crate::{
    Device, DeviceKind, Error, Result,
    driver::{Raw, library},
};

/// One installed OpenCL driver. Two are equal if their ids are.
#[derive(Debug)]
pub struct Platform {
    id: Raw,
    name: String,
    devices: Result<Vec<Device>>,
}

impl Platform {
    /// Every platform, broken ones included. The list is made once for each process.
    pub fn all() -> Result<&'static [Platform]> {
        // Caching also keeps threads from racing through a loader's start-up.
        static PLATFORMS: OnceLock<Vec<Platform>> = OnceLock::new();
        library()?;
        let list = || opencl3::platform::get_platforms().unwrap_or_default();
        Ok(PLATFORMS.get_or_init(|| list().into_iter().map(Self::query).collect()))
    }

    /// The platform that has this id, if any does. The id is only compared, so any value is safe.
    pub fn from_raw(id: cl_platform_id) -> Option<&'static Platform> {
        Self::all().ok()?.iter().find(|platform| platform.id == Raw(id))
    }

    fn query(platform: opencl3::platform::Platform) -> Self {
        let name = platform.name().unwrap_or_else(|_| "an unnamed platform".to_owned());
        let usable = |id| {
            let device = opencl3::device::Device::new(id);
            let is_usable = device.available().ok()? && device.compiler_available().ok()?;
            is_usable.then(|| Device::query(device, Raw(platform.id()), &name, None).ok())?
        };
        let devices = (platform.get_devices(CL_DEVICE_TYPE_ALL))
            .map(|ids| ids.into_iter().filter_map(usable).collect())
            .map_err(|error| Error::Driver { call: "clGetDeviceIDs", code: error.0 });
        Self { id: Raw(platform.id()), name, devices }
    }

    /// The name that the driver gives itself.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its devices that are available and have a compiler, or why it could not list them.
    pub fn devices(&self) -> Result<&[Device]> {
        self.devices.as_deref().map_err(Clone::clone)
    }

    /// Those of its [devices](Self::devices) that are of one kind.
    pub fn devices_of(&self, kind: DeviceKind) -> Result<impl Iterator<Item = &Device>> {
        Ok(self.devices()?.iter().filter(move |device| device.kind() == kind))
    }

    /// Its raw id, and every other platform query.
    pub fn info(&self) -> opencl3::platform::Platform {
        opencl3::platform::Platform::new(self.id.0)
    }
}

impl PartialEq for Platform {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Platform {}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
