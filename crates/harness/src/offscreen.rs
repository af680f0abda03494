use bevy::{
    app::PluginGroupBuilder,
    camera::RenderTarget,
    prelude::*,
    render::{
        RenderPlugin,
        pipelined_rendering::PipelinedRenderingPlugin,
        render_resource::{TextureFormat, TextureUsages},
    },
    window::ExitCondition,
    winit::WinitPlugin,
};

/// Bevy's default plugins with no window, no pipelined rendering and no shader compiled late.
pub fn offscreen_plugins() -> PluginGroupBuilder {
    DefaultPlugins
        .set(WindowPlugin {
            primary_window: None,
            exit_condition: ExitCondition::DontExit,
            ..default()
        })
        .set(RenderPlugin { synchronous_pipeline_compilation: true, ..default() })
        .disable::<WinitPlugin>()
        .disable::<PipelinedRenderingPlugin>()
}

/// An image that cameras draw to and that [`Picture`](crate::Picture) can read.
#[derive(Resource, Clone)]
pub struct Canvas(pub Handle<Image>);

impl Canvas {
    /// Adds the image to `world`.
    pub fn new(world: &mut World, size: UVec2, format: TextureFormat) -> Self {
        let mut image = Image::new_target_texture(size.x, size.y, format, None);
        image.texture_descriptor.usage |= TextureUsages::COPY_SRC;
        Self(world.add_asset(image))
    }

    /// The component that points a camera at it.
    pub fn target(&self) -> RenderTarget {
        self.0.clone().into()
    }
}
