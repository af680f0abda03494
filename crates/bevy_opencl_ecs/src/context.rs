use bevy::prelude::*;
use bevy_opencl_runtime::{Context, Device, Error, ImageFormat, ImageShape};
use bytemuck::Pod;

use crate::{ClBuffer, ClImage};

/// The default device, and the maker of buffers and images.
///
/// It exists without OpenCL too. Its buffers are then never allocated, so set-up code needs no
/// special case.
#[derive(Resource, Clone, Default)]
pub struct ClContext(pub(crate) Option<Context>);

impl ClContext {
    /// A buffer of `len` zeroed elements, refused if the device has no room for it.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<ClBuffer<T>, Error> {
        match &self.0 {
            Some(context) => context.buffer(len),
            None => Ok(ClBuffer::zeroed(len)),
        }
    }

    /// A buffer that starts as `data`, refused if the device has no room for it.
    pub fn buffer_from<T: Pod + Send + Sync>(
        &self,
        data: impl Into<Vec<T>>,
    ) -> Result<ClBuffer<T>, Error> {
        match &self.0 {
            Some(context) => context.buffer_from(data.into()),
            None => Ok(ClBuffer::from_vec(data.into())),
        }
    }

    /// An image of zeroed pixels, refused if the device lacks the format, the size or the room.
    pub fn image<T: Pod>(
        &self,
        shape: ImageShape,
        format: ImageFormat,
    ) -> Result<ClImage<T>, Error> {
        match &self.0 {
            Some(context) => context.image(shape, format),
            None => ClImage::zeroed(shape, format),
        }
    }

    /// The runtime's context, if a device is open.
    pub fn runtime(&self) -> Option<&Context> {
        self.0.as_ref()
    }

    /// The device, if one is open.
    pub fn device(&self) -> Option<&Device> {
        self.0.as_ref().map(Context::device)
    }

    /// Bytes of device memory that buffers hold or have reserved.
    pub fn memory_in_use(&self) -> u64 {
        self.0.as_ref().map_or(0, Context::memory_in_use)
    }
}

/// Whether OpenCL works. It is settled before `Startup` runs.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub enum ClStatus {
    /// The app has not started.
    #[default]
    Starting,
    /// A device is open.
    Available,
    /// The device was [lost](crate::ClDeviceLost), and one is being opened in its place.
    Recovering,
    /// No device could be opened. The error says why and what to install.
    Unavailable(Error),
}

/// A run condition: true if a device is open.
pub fn opencl_available(status: Res<ClStatus>) -> bool {
    *status == ClStatus::Available
}

/// A run condition: true if there is no device, and none is being opened.
pub fn opencl_unavailable(status: Res<ClStatus>) -> bool {
    matches!(*status, ClStatus::Unavailable(_))
}
