use std::{fmt, sync::Arc};

/// What the device spent time on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Activity {
    /// Running the kernel, or the [planned command](super::Command::planned), of this name.
    Kernel(Arc<str>),
    /// Host to device.
    Upload,
    /// Device to host.
    Download,
    /// Device to device.
    Copy,
    /// Zeroing or filling memory.
    Clear,
}

impl Activity {
    /// `"kernel"` or `"transfer"`.
    pub fn category(&self) -> &'static str {
        if matches!(self, Self::Kernel(_)) { "kernel" } else { "transfer" }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel(name) => name,
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Copy => "copy",
            Self::Clear => "clear",
        })
    }
}
