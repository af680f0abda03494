//! Getting a frame of data from an OpenCL buffer into a wgpu buffer, never torn.

mod receiver;
mod registry;
mod self_test;
mod sender;
mod slots;
mod staged;
mod starts;
#[cfg_attr(not(any(target_os = "linux", windows)), path = "no_vulkan.rs")]
mod vulkan;

use std::{
    fmt,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bevy::{
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
};
use bevy_opencl_ecs::ClContext;
use bytemuck::Pod;
pub(crate) use receiver::Takeover;
pub use receiver::{DrawableFrame, HandoffReceiver};
pub(crate) use registry::{Receivers, Registry};
pub(crate) use self_test::SelfTest;
pub use sender::{HandoffSender, OpenFrame};
use slots::Lease;
pub(crate) use starts::RendererStarts;
pub(crate) use vulkan::device_uuid;

use crate::ClRenderSettings;

/// A way for results to reach the renderer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    /// Kernels write to memory that Vulkan allocated. Nothing is copied.
    Shared,
    /// Through pinned host memory. It works on every driver.
    Staged,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shared => "shared",
            Self::Staged => "staged",
        })
    }
}

impl FromStr for Transport {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |transport: &Self| transport.to_string().eq_ignore_ascii_case(text.trim());
        let found = [Self::Shared, Self::Staged].into_iter().find(is_named);
        found.ok_or_else(|| format!("the transport is `shared` or `staged`, not {text:?}"))
    }
}

/// The transport in use. It exists from `Startup` on, if there is both OpenCL and a renderer.
#[derive(Resource, Clone)]
pub struct ClTransport {
    device: wgpu::Device,
    queue: RenderQueue,
    /// Their count, when this was made.
    start: u64,
    starts: RendererStarts,
    context: ClContext,
    sharing: Arc<Sharing>,
}

struct Sharing {
    is_possible: AtomicBool,
    has_passed_test: AtomicBool,
}

impl ClTransport {
    /// Which it is now. A failure to share memory, in the [self-test](Self::is_testing) or later,
    /// changes it to [`Transport::Staged`] for good.
    pub fn kind(&self) -> Transport {
        let is_shared = self.sharing.is_possible.load(Ordering::Relaxed);
        if is_shared { Transport::Shared } else { Transport::Staged }
    }

    /// Whether shared memory is still being tested, which takes a few frames. Those are staged.
    pub fn is_testing(&self) -> bool {
        self.kind() == Transport::Shared && !self.sharing.has_passed_test.load(Ordering::Relaxed)
    }

    /// The way that a new frame takes.
    fn route(&self) -> Transport {
        let is_trusted = self.sharing.has_passed_test.load(Ordering::Relaxed);
        if is_trusted { self.kind() } else { Transport::Staged }
    }

    pub(crate) fn limits(&self) -> wgpu::Limits {
        self.device.limits()
    }

    /// False once the renderer has recovered from an error, which gives it a new device.
    fn serves_renderer(&self) -> bool {
        self.starts.count() == self.start
    }

    /// False once either device has been replaced.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.sharing, &other.sharing)
    }

    fn trust_sharing(&self) {
        info!("OpenCL transport: shared");
        self.sharing.has_passed_test.store(true, Ordering::Relaxed);
    }

    fn fall_back(&self, reason: impl fmt::Display) {
        if self.sharing.is_possible.swap(false, Ordering::Relaxed) {
            warn!("OpenCL transport: staged from now on, because sharing failed: {reason}");
        }
    }
}

pub(crate) fn choose(
    mut commands: Commands,
    settings: Res<ClRenderSettings>,
    context: Res<ClContext>,
    renderer: Res<RenderDevice>,
    (queue, starts): (Res<RenderQueue>, Res<RendererStarts>),
    current: Option<Res<ClTransport>>,
) {
    let is_chosen = current.is_some_and(|current| {
        current.serves_renderer() && current.context.runtime() == context.runtime()
    });
    let Some(runtime) = context.runtime().filter(|_| !is_chosen) else { return };
    let (opencl, device) = (runtime.device(), renderer.wgpu_device().clone());
    // Otherwise an OpenCL thread could drop the last wgpu object and so unload the graphics driver.
    // NVIDIA's then crashes the app's own thread as that ends.
    runtime.keep_alive(device.clone());
    let sharing = if settings.transport == Transport::Staged {
        Err("the settings ask for it".to_owned())
    } else if !opencl.imports_memory() {
        Err(format!("{} cannot import Vulkan memory", opencl.name()))
    } else {
        vulkan::check_sharing(&device, opencl.uuid())
    };
    let state = Sharing { is_possible: sharing.is_ok().into(), has_passed_test: false.into() };
    let transport = ClTransport {
        device,
        queue: queue.clone(),
        start: starts.count(),
        starts: starts.clone(),
        context: context.clone(),
        sharing: state.into(),
    };
    commands.remove_resource::<SelfTest>();
    match sharing.map(|()| SelfTest::start(&transport, runtime)) {
        Ok(Ok(test)) => commands.insert_resource(test),
        Ok(Err(error)) => transport.fall_back(error),
        Err(reason) => info!("OpenCL transport: staged, because {reason}"),
    }
    commands.insert_resource(transport);
}

/// A channel of frames from the main world to the render world. Each frame is an array of `T` on
/// the device and a description `M` on the host.
pub fn handoff<T: Pod, M: Send + Sync + 'static>() -> (HandoffSender<T, M>, HandoffReceiver<M>) {
    let (sender, receiver) = crossbeam_channel::unbounded();
    (HandoffSender::new(sender), HandoffReceiver::new(receiver))
}

/// A finished frame on its way to the renderer.
struct Delivery<M> {
    frame: u64,
    /// Counts what the sender has opened. A frame can be submitted after a later one has cleared
    /// it.
    sequence: u64,
    /// `None` says that there is nothing to draw.
    content: Option<(ClTransport, Payload, M)>,
}

enum Payload {
    /// OpenCL leaves the buffer alone until `lease` is dropped.
    Shared { view: vulkan::View, lease: Box<dyn Send + Sync> },
    /// The first `size` bytes of `upload` are still to be copied to `target`.
    Staged { upload: Lease<staged::Upload>, target: wgpu::Buffer, size: u64 },
}

/// What the renderer may do with a handed-off buffer.
const READ_USAGES: wgpu::BufferUsages = wgpu::BufferUsages::STORAGE
    .union(wgpu::BufferUsages::VERTEX)
    .union(wgpu::BufferUsages::COPY_SRC);
