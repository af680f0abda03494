//! What the algorithms share: the form that suits a device, and the checks of their input.

use bevy_opencl_runtime::{
    Args, BufferSlice, BuildOptions, Context, Device, DeviceKind, Error, KernelStyle, Program,
    Result,
};

/// The most elements that one call takes. It keeps every count within 30 bits.
pub const MAX_ELEMENTS: usize = 1_000_000_000;

/// The least that a GPU must offer for the portable form.
pub(crate) const PORTABLE_GROUP: usize = 256;
const PORTABLE_LOCAL_MEMORY: u64 = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// With the warp instructions and memory ordering of compute capability 7.
    Nvidia,
    Portable,
    Serial,
}

impl Form {
    pub fn of(context: &Context) -> Self {
        let device = context.device();
        let has_groups = device.max_group_width() >= PORTABLE_GROUP
            && device.local_memory() >= PORTABLE_LOCAL_MEMORY;
        let has_warps = || {
            device.has_extension("cl_nv_device_attribute_query")
                && device.info().compute_capability_major_nv().is_ok_and(|major| major >= 7)
        };
        match context.kernel_style() {
            _ if !has_groups => Self::Serial,
            KernelStyle::Serial => Self::Serial,
            KernelStyle::Auto if device.kind() == DeviceKind::Cpu => Self::Serial,
            KernelStyle::Auto if has_warps() => Self::Nvidia,
            KernelStyle::Portable if moves_loads_past_barriers(device) => Self::Serial,
            KernelStyle::Auto | KernelStyle::Portable => Self::Portable,
        }
    }

    /// Whether the serial form must stand in, since the driver finds too little local memory for
    /// `kernel`. Mesa 22 counts it twice.
    pub fn overflows(self, program: &Program, kernel: &str, device: &Device) -> Result<bool> {
        Ok(self != Self::Serial && program.kernel(kernel)?.local_memory() > device.local_memory())
    }

    /// For work-groups of `group` that each take `items` elements for each work item.
    pub fn options(self, group: usize, items: usize) -> BuildOptions {
        let options = BuildOptions::new().define("NVIDIA_WARPS", self == Self::Nvidia);
        options.define("GROUP", group).define("ITEMS", items)
    }
}

/// PoCL 7 up to 7.1 does, which ruins the portable form.
fn moves_loads_past_barriers(device: &Device) -> bool {
    let is_affected = |version: String| ["7.0", "7.1"].iter().any(|it| version.starts_with(it));
    device.kind() == DeviceKind::Cpu
        && device.platform().name() == "Portable Computing Language"
        && device.info().driver_version().is_ok_and(is_affected)
}

/// The turns that all of a work item's loops may take together, if they are limited. Past that,
/// llvmpipe leaves each loop with no error.
pub(crate) fn loop_limit(device: &Device) -> Option<usize> {
    device.name().starts_with("llvmpipe").then_some(65_535)
}

/// A program of `group_scan.clh` and the given files.
macro_rules! program_source {
    ($($file:literal),*) => {
        concat!(
            include_str!("kernels/team.clh"),
            include_str!("kernels/group_scan.clh"),
            $(include_str!(concat!("kernels/", $file)),)*
        )
    };
}
pub(crate) use program_source;

pub(crate) fn checked_count(len: usize) -> Result<u32> {
    let message = format_args!("{len} elements are over the limit of {MAX_ELEMENTS}");
    Error::require(len <= MAX_ELEMENTS, message).map(|()| len as u32)
}

pub(crate) fn check_lengths(first: (&str, usize), second: (&str, usize)) -> Result<()> {
    let ((first, first_len), (second, second_len)) = (first, second);
    let message = format_args!("there are {first_len} {first}, but {second_len} {second}");
    Error::require(first_len == second_len, message)
}

pub(crate) fn check_apart<T, U>(
    (first_name, first): (&str, &BufferSlice<T>),
    (second_name, second): (&str, &BufferSlice<U>),
) -> Result<()> {
    let message = format_args!("the {first_name} and the {second_name} overlap");
    Error::require(!first.overlaps(second), message)
}

/// The size of `T` in words, which the kernels move one at a time.
pub(crate) fn words_in<T>() -> Result<usize> {
    let (name, size) = (std::any::type_name::<T>(), size_of::<T>());
    let message =
        format_args!("`{name}` has {size} bytes, which is not a multiple of 4 up to 1024");
    Error::require((4..=1024).contains(&size) && size % 4 == 0, message).map(|()| size / 4)
}

/// Kernels take a slice as a buffer and an offset, so that it may start anywhere.
pub(crate) trait WithSlice {
    fn with_slice<T>(self, names: [&'static str; 2], slice: &BufferSlice<T>) -> Self;
}

impl WithSlice for Args {
    fn with_slice<T>(self, [buffer, first]: [&'static str; 2], slice: &BufferSlice<T>) -> Self {
        self.with(buffer, slice.buffer()).with(first, slice.first() as u64)
    }
}
