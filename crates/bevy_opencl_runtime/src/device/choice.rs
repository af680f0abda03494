use std::{cmp::Reverse, fmt, sync::Arc};

use crate::{Device, DeviceKind, Error, Result};

/// Which device to use. Where several match, the best one wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    /// The renderer's own GPU, then any GPU, then a CPU.
    #[default]
    Best,
    /// A device of this kind.
    Kind(DeviceKind),
    /// The device at this position in [`Device::all`].
    Index(usize),
    /// A device whose name or platform name contains this text, in any case.
    Name(String),
    /// The device with the most [free memory](Device::free_memory).
    MostFreeMemory,
    /// See [`DeviceChoice::by_score`].
    Score(DeviceScore),
    /// This device or sub-device.
    Exactly(Device),
}

/// The closure of [`DeviceChoice::by_score`].
#[derive(Clone)]
pub struct DeviceScore(Arc<dyn Fn(&Device) -> Option<u64> + Send + Sync>);

impl PartialEq for DeviceScore {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for DeviceScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DeviceScore")
    }
}

/// What identifies the GPU that draws, so that simulation can run on the same one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RendererGpu {
    /// Vulkan's device UUID.
    pub uuid: Option<[u8; 16]>,
    /// The adapter's name.
    pub name: String,
    /// The PCI vendor id.
    pub vendor_id: u32,
}

impl DeviceChoice {
    /// What `BEVY_OPENCL_DEVICE` says, or else the best.
    pub fn from_env() -> Self {
        Self::from(&*std::env::var_os("BEVY_OPENCL_DEVICE").unwrap_or_default().to_string_lossy())
    }

    /// The device that `score` rates highest. `None` rules a device out.
    pub fn by_score(score: impl Fn(&Device) -> Option<u64> + Send + Sync + 'static) -> Self {
        Self::Score(DeviceScore(Arc::new(score)))
    }

    /// Finds the device across all platforms. If none matches, the error lists those that exist.
    pub fn resolve(&self, renderer: Option<&RendererGpu>) -> Result<Device> {
        match self {
            Self::Exactly(device) => Ok(device.clone()),
            _ => self.among(Device::all()?, renderer),
        }
    }

    fn among(&self, devices: &[Device], renderer: Option<&RendererGpu>) -> Result<Device> {
        let best = (devices.iter().enumerate())
            .filter_map(|(index, device)| Some((self.score(index, device)?, device)))
            .min_by_key(|(score, device)| (Reverse(*score), rank(device, renderer)));
        best.map(|(_, device)| device.clone()).ok_or_else(|| {
            let line = |(index, device)| format!("  {index}: {device}");
            let lines: Vec<_> = devices.iter().enumerate().map(line).collect();
            Error::NoSuchDevice { choice: self.to_string(), devices: lines.join("\n") }
        })
    }

    fn score(&self, position: usize, device: &Device) -> Option<u64> {
        let is_match = match self {
            Self::MostFreeMemory => return Some(device.free_memory().bytes()),
            Self::Score(DeviceScore(score)) => return score(device),
            Self::Best => true,
            Self::Exactly(wanted) => device == wanted,
            Self::Kind(kind) => device.kind() == *kind,
            Self::Index(index) => *index == position,
            Self::Name(text) => [device.name(), &device.0.platform_name]
                .iter()
                .any(|name| name.to_lowercase().contains(&text.to_lowercase())),
        };
        is_match.then_some(0)
    }
}

/// Lower is better.
fn rank(device: &Device, renderer: Option<&RendererGpu>) -> impl Ord + use<> {
    let info = &device.0;
    let likeness = renderer.map(|gpu| {
        (
            gpu.uuid.is_some() && gpu.uuid == info.uuid,
            gpu.name == info.name,
            gpu.vendor_id == info.vendor_id,
        )
    });
    (info.kind, Reverse(likeness), info.shares_host_memory, Reverse(info.compute_units))
}

impl From<Device> for DeviceChoice {
    fn from(device: Device) -> Self {
        Self::Exactly(device)
    }
}

/// Reads `best`, `gpu`, `cpu`, `most-memory`, an index below 100, or else part of a name, such as
/// `4090`.
impl From<&str> for DeviceChoice {
    fn from(text: &str) -> Self {
        let text = text.trim();
        match (text.to_lowercase().as_str(), text.parse()) {
            ("" | "best", _) => Self::Best,
            ("most-memory", _) => Self::MostFreeMemory,
            ("gpu", _) => Self::Kind(DeviceKind::Gpu),
            ("cpu", _) => Self::Kind(DeviceKind::Cpu),
            (_, Ok(index @ ..100)) => Self::Index(index),
            _ => Self::Name(text.to_owned()),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Best => f.write_str("\"best\""),
            Self::MostFreeMemory => f.write_str("\"most-memory\""),
            Self::Score(_) => f.write_str("the game's requirements"),
            Self::Exactly(device) => device.fmt(f),
            Self::Kind(kind) => write!(f, "the kind {kind}"),
            Self::Index(index) => write!(f, "the index {index}"),
            Self::Name(text) => write!(f, "the name {text:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{device::DeviceInfo, driver::Raw};

    fn device(name: &str, kind: DeviceKind, vendor_id: u32, uuid: u8, integrated: bool) -> Device {
        Device(Arc::new(DeviceInfo {
            info: opencl3::device::Device::new(std::ptr::without_provenance_mut(uuid.into())),
            memory_in_use: 0.into(),
            sub_device: None,
            platform: Raw(std::ptr::null_mut()),
            platform_name: "Platform".into(),
            name: name.into(),
            driver: "1.0".into(),
            kind,
            vendor_id,
            uuid: Some([uuid; 16]),
            extensions: String::new(),
            compute_units: if integrated { 96 } else { 20 },
            shares_host_memory: integrated,
            memory: if kind == DeviceKind::Cpu { 64 } else { 24 },
            max_buffer_size: 0,
            local_memory: 0,
            alignment: 1,
            max_local_sizes: Vec::new(),
        }))
    }

    fn machine() -> [Device; 4] {
        [
            device("Core i7", DeviceKind::Cpu, 0x8086, 0, true),
            device("Iris Xe", DeviceKind::Gpu, 0x8086, 1, true),
            device("RTX 4090", DeviceKind::Gpu, 0x10de, 2, false),
            device("RTX 4090", DeviceKind::Gpu, 0x10de, 3, false),
        ]
    }

    fn pick(choice: &str, renderer: Option<RendererGpu>) -> usize {
        let picked = DeviceChoice::from(choice).among(&machine(), renderer.as_ref()).unwrap();
        machine().iter().position(|device| *device == picked).unwrap()
    }

    #[test]
    fn the_renderers_gpu_comes_first_then_a_discrete_one() {
        let gpu =
            |uuid, name: &str, vendor_id| Some(RendererGpu { uuid, name: name.into(), vendor_id });
        assert_eq!(pick("", None), 2);
        assert_eq!(pick("", gpu(Some([3; 16]), "RTX 4090", 0x10de)), 3);
        assert_eq!(pick("", gpu(None, "Intel(R) Graphics (TGL GT2)", 0x8086)), 1);
        assert_eq!(pick("", gpu(Some([0; 16]), "llvmpipe", 0x10005)), 2);
    }

    #[test]
    fn text_overrides_the_ranking() {
        assert_eq!(pick("CPU", None), 0);
        assert_eq!(pick(" iris ", None), 1);
        assert_eq!(pick("3", None), 3);
        assert_eq!(pick("most-memory", None), 0);
        assert_eq!(pick("4090", None), 2);
    }

    #[test]
    fn the_highest_score_wins_and_ties_go_to_the_better_device() {
        let widest = DeviceChoice::by_score(|device| Some(device.compute_units().into()));
        assert_eq!(widest.among(&machine(), None).unwrap().name(), "Iris Xe");
        assert!(matches!(
            DeviceChoice::by_score(|_| None).among(&machine(), None),
            Err(Error::NoSuchDevice { .. })
        ));
    }

    #[test]
    fn a_bad_choice_lists_the_devices() {
        let error = DeviceChoice::from("Radeon").among(&machine(), None).unwrap_err().to_string();
        assert!(error.contains("\"Radeon\"") && error.contains("1: Iris Xe (GPU"), "{error}");
    }
}
