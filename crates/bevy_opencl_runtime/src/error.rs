use std::sync::Arc;

/// The result of an OpenCL operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const INSTALL_HINT: &str = if cfg!(target_os = "windows") {
    "Install the current driver for your graphics card from NVIDIA, AMD or Intel; it includes OpenCL."
} else if cfg!(target_os = "macos") {
    "OpenCL is part of macOS; update or reinstall the system."
} else {
    "Install ocl-icd-libopencl1 and a driver: nvidia-opencl-icd (NVIDIA), mesa-opencl-icd (AMD), \
     intel-opencl-icd (Intel) or pocl-opencl-icd (any CPU)."
};

/// Why an OpenCL operation failed.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error("the OpenCL library was not found. {INSTALL_HINT}")]
    NoLibrary,
    #[error("no OpenCL driver offers a device. {INSTALL_HINT}")]
    NoDevice,
    #[error("no OpenCL device matches {choice}. The devices are:\n{devices}")]
    NoSuchDevice { choice: String, devices: String },
    #[error("{call} failed with {} ({code})", cl3::error_codes::error_text(*code))]
    Driver { call: &'static str, code: i32 },
    #[error(transparent)]
    Fission(#[from] crate::FissionError),
    #[error("could not start a thread: {0}")]
    Thread(String),
    #[error("{log}")]
    Build { log: String },
    #[error("{}", describe_missing_kernel(name, available))]
    NoSuchKernel { name: String, available: Vec<String> },
    #[error("kernel `{kernel}`: {problem}")]
    Argument { kernel: Arc<str>, problem: ArgError },
    #[error("kernel `{kernel}`: {problem}")]
    WorkSize { kernel: Arc<str>, problem: String },
    #[error("a buffer of {bytes} bytes is over the device's limit of {limit} bytes for one buffer")]
    BufferTooLarge { bytes: u128, limit: u64 },
    #[error(
        "no room for a buffer of {bytes} bytes: {used} of the device's {total} bytes are in use"
    )]
    OutOfMemory { bytes: u64, used: u64, total: u64 },
    #[error("elements {start}..{end} are not within a buffer of {len}")]
    OutOfRange { start: usize, end: usize, len: usize },
    #[error("data of type `{held}` cannot be viewed as `{wanted}`")]
    WrongType { held: String, wanted: String },
    #[error("{0} cannot move to another OpenCL context")]
    Immovable(&'static str),
    #[error("the OpenCL device {0} was lost, to a driver reset or to a kernel's stray access")]
    DeviceLost(String),
    #[error("{device} does not support {feature}")]
    Unsupported { device: String, feature: String },
    #[error("{0}")]
    Invalid(String),
    #[error("the program binary {0}")]
    Binary(String),
    #[error("a closure panicked on the queue's thread")]
    Panicked,
    #[error("an earlier command on the buffer failed")]
    EarlierFailure,
    #[error("could not share memory with the renderer: {0}")]
    Sharing(String),
}

/// How a launch's arguments differ from the kernel's signature.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum ArgError {
    #[error("argument `{name}` ({expected}) was not given")]
    Missing { name: String, expected: String },
    #[error("there is no argument {key} to take {given}; the parameters are ({signature})")]
    Unknown { key: String, given: String, signature: String },
    #[error("argument `{name}` was given both by name and by position")]
    Repeated { name: String },
    #[error("argument `{name}` takes {expected}, but was given {given}")]
    Mismatch { name: String, expected: String, given: String },
    #[error(
        "one image was given for both `{read}` and `{written}`, but a kernel cannot read an image that it writes"
    )]
    ImageReadAndWritten { read: String, written: String },
    #[error("it needs {bytes} bytes of local memory, and the device has {limit}")]
    LocalMemory { bytes: u64, limit: u64 },
    #[error("local memory for each work item needs a work size that has a local size")]
    NoLocalSize,
    #[error(
        "a slice passed for `{name}` must start at a multiple of {alignment} bytes on this device, \
         not at byte {start}"
    )]
    Misaligned { name: String, start: usize, alignment: usize },
}

impl Error {
    /// Says that `device` lacks `feature`.
    pub fn unsupported(device: &crate::Device, feature: impl ToString) -> Self {
        Self::Unsupported { device: device.name().to_owned(), feature: feature.to_string() }
    }

    /// Passes if `holds`, and is otherwise [`Invalid`](Self::Invalid) with that message.
    pub fn require(holds: bool, message: std::fmt::Arguments) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::Invalid(message.to_string())) }
    }
}

fn describe_missing_kernel(name: &str, available: &[String]) -> String {
    let kernels = match available {
        [] => "it has no kernels".to_owned(),
        _ => format!("its kernels are `{}`", available.join("`, `")),
    };
    format!("the program has no kernel `{name}`; {kernels}")
}
