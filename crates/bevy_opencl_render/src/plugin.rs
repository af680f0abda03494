use bevy::{
    prelude::*,
    render::{
        RenderApp,
        renderer::{RenderAdapterInfo, RenderDevice},
    },
};
use bevy_opencl_ecs::{ClPostUpdate, ClSystems, PreferredGpu, runtime::RendererGpu};

use crate::{DrawableFrame, Rasterizer, Transport, output, particles, transport};

/// Connects OpenCL to the renderer. Add it after `ClPlugin`; without a renderer it does nothing.
#[derive(Default)]
pub struct ClRenderPlugin;

/// How [`ClRenderPlugin`] moves and draws results.
#[derive(Resource, Clone, Debug)]
pub struct ClRenderSettings {
    /// The transport to try at start-up; [`ClTransport`](crate::ClTransport) has the one in use.
    /// The default reads `BEVY_OPENCL_TRANSPORT`, and is otherwise [`Transport::Shared`].
    pub transport: Transport,
    /// How small particles are drawn.
    pub rasterizer: Rasterizer,
}

impl Default for ClRenderSettings {
    fn default() -> Self {
        let text = std::env::var_os("BEVY_OPENCL_TRANSPORT").filter(|text| !text.is_empty());
        let transport = text.and_then(|text| {
            let parsed = text.to_string_lossy().parse();
            parsed.inspect_err(|error| error!("BEVY_OPENCL_TRANSPORT is ignored: {error}")).ok()
        });
        Self { transport: transport.unwrap_or(Transport::Shared), rasterizer: Rasterizer::Auto }
    }
}

impl Plugin for ClRenderPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<ClRenderSettings>();
        if app.get_sub_app(RenderApp).is_some() {
            app.add_systems(PreStartup, transport::choose)
                .add_systems(ClPostUpdate, transport::choose.in_set(ClSystems::Prepare))
                .add_plugins((
                    transport::RendererStarts::plugin,
                    output::plugin,
                    particles::plugin,
                ));
            // One system, since each costs an idle game a task.
            let extract = transport::SelfTest::serve
                .pipe(DrawableFrame::extract)
                .pipe(particles::extract_entities);
            app.sub_app_mut(RenderApp)
                .init_resource::<DrawableFrame>()
                .add_systems(ExtractSchedule, extract);
        }
    }

    fn finish(&self, app: &mut App) {
        let world = app.world_mut();
        if let (Some(info), Some(device)) =
            (world.get_resource::<RenderAdapterInfo>(), world.get_resource::<RenderDevice>())
        {
            let uuid = transport::device_uuid(device.wgpu_device());
            let gpu = RendererGpu { uuid, name: info.name.clone(), vendor_id: info.vendor };
            world.insert_resource(PreferredGpu(gpu));
        }
    }
}
