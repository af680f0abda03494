use bevy::prelude::*;
use bevy_opencl_runtime::{
    Compiler, Context, Device, DeviceKind, Error, Partition, Queue, RendererGpu,
};
use bytemuck::Pod;

use crate::{ClBuffer, ClQueue, ClSettings, program::Builds};

/// The open device, and the maker of buffers.
///
/// It exists without OpenCL too. Its buffers are then never allocated, so set-up code needs no
/// special case.
#[derive(Resource, Clone, Default)]
pub struct ClContext(Option<Context>);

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
    /// No device could be opened. The error says why and what to install.
    Unavailable(Error),
}

/// A run condition: true if a device is open.
pub fn opencl_available(status: Res<ClStatus>) -> bool {
    *status == ClStatus::Available
}

/// The GPU to rank first. The render plugin inserts it.
#[derive(Resource, Clone, Debug)]
pub struct PreferredGpu(pub RendererGpu);

pub(crate) fn open(world: &mut World) {
    if *world.resource::<ClStatus>() != ClStatus::Starting {
        return;
    }
    let status = match try_open(world) {
        Ok(()) => ClStatus::Available,
        Err(error) => {
            world.resource_mut::<ClQueue>().report(None, error.clone());
            ClStatus::Unavailable(error)
        }
    };
    world.insert_resource(status);
}

fn try_open(world: &mut World) -> Result<(), Error> {
    let settings = world.resource::<ClSettings>().clone();
    let renderer = world.get_resource::<PreferredGpu>().map(|gpu| &gpu.0);
    let context =
        Context::new(leave_cores(settings.device.resolve(renderer)?, settings.cores_left_to_game))?;
    let (queue, compiler) = (Queue::new(&context, settings.profiling)?, Compiler::new(&context)?);
    info!("OpenCL device: {}", context.device());
    world.resource_mut::<ClQueue>().attach(queue);
    world.resource_mut::<Builds>().attach(compiler);
    world.insert_resource(ClContext(Some(context)));
    Ok(())
}

fn leave_cores(device: Device, cores: u32) -> Device {
    if cores == 0 || device.kind() != DeviceKind::Cpu {
        return device;
    }
    let kept = Partition::ByCounts(vec![device.compute_units().saturating_sub(cores).max(1)]);
    let parts =
        device.partition(&kept).inspect_err(|error| warn!("OpenCL uses every core: {error}"));
    parts.unwrap_or_default().pop().unwrap_or(device)
}
