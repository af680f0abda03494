//! An app that draws off screen, where one world unit is one pixel and colours are not remapped.

use bevy::{
    app::PluginGroupBuilder,
    camera::{Hdr, ScalingMode},
    core_pipeline::tonemapping::{DebandDither, Tonemapping},
    log::LogPlugin,
    prelude::*,
    render::{
        RenderPlugin, error_handler::RenderErrorHandler,
        pipelined_rendering::PipelinedRenderingPlugin, render_resource::TextureFormat,
        settings::WgpuSettings,
    },
};
use bevy_opencl::{prelude::*, render::Rasterizer};
use harness::{Canvas, Picture, Stepping, offscreen_plugins};

use crate::support::*;

pub const SIDE: u32 = 64;

pub struct Stage {
    pub app: App,
    pub camera: Entity,
    pub canvas: Canvas,
}

impl Stage {
    pub fn new(side: u32) -> Self {
        Self::with(side, offscreen_plugins(), default())
    }

    /// Of [`SIDE`] pixels.
    pub fn on(transport: Transport, is_pipelined: bool) -> Self {
        let plugins = if is_pipelined {
            offscreen_plugins().enable::<PipelinedRenderingPlugin>()
        } else {
            offscreen_plugins()
        };
        let stage = Self::with(
            SIDE,
            plugins,
            ClRenderSettings { transport, rasterizer: Rasterizer::Splats },
        );
        assert_eq!(stage.app.world().resource::<ClTransport>().kind(), transport);
        stage
    }

    pub fn on_gpu_limited_by(side: u32, gpu: WgpuSettings) -> Self {
        let render = RenderPlugin {
            render_creation: gpu.into(),
            synchronous_pipeline_compilation: true,
            ..default()
        };
        Self::with(side, offscreen_plugins().set(render), default())
    }

    pub fn with(side: u32, plugins: PluginGroupBuilder, settings: ClRenderSettings) -> Self {
        let mut app = App::new();
        app.add_plugins((plugins.disable::<LogPlugin>(), OpenClPlugins, watch_errors));
        app.insert_resource(RenderErrorHandler(|error, _, _| panic!("{}", error.description)));
        app.insert_resource(settings).insert_resource(ClearColor(Color::BLACK));
        let canvas = Canvas::new(app.world_mut(), UVec2::splat(side), TextureFormat::Rgba16Float);
        let camera = app.spawn(camera(&canvas));
        Self { app: started(app), camera, canvas }
    }

    pub fn set_camera(&mut self, bundle: impl Bundle) {
        self.app.world_mut().entity_mut(self.camera).insert(bundle);
    }

    pub fn points(
        &mut self,
        points: impl IntoIterator<Item = Vec4>,
        style: ParticleStyle,
        extra: impl Bundle,
    ) -> Entity {
        let buffer = ClBuffer::from_vec(points.into_iter().collect());
        self.app.spawn((ClParticles::new(&buffer).with_value_at(12), style, extra))
    }

    /// An unlit rectangle with its lower left corner at `corner`.
    pub fn wall(&mut self, corner: Vec3, size: Vec2, color: Color) {
        let mesh = Mesh::from(Rectangle::from_size(size)).translated_by(size.extend(0.0) / 2.0);
        self.unlit(mesh, color.into(), Transform::from_translation(corner));
    }

    pub fn unlit(
        &mut self,
        mesh: Mesh,
        material: StandardMaterial,
        extra: impl Bundle,
    ) -> (Entity, Handle<Mesh>) {
        let world = self.app.world_mut();
        let mesh = world.add_asset::<Mesh>(mesh);
        let material =
            world.add_asset::<StandardMaterial>(StandardMaterial { unlit: true, ..material });
        (world.spawn((Mesh3d(mesh.clone()), MeshMaterial3d(material), extra)).id(), mesh)
    }

    pub fn draw(&mut self, rasterizer: Rasterizer) -> Picture {
        self.app.world_mut().resource_mut::<ClRenderSettings>().rasterizer = rasterizer;
        self.app.settle().unwrap();
        self.app.steps(2);
        self.capture()
    }

    pub fn capture(&self) -> Picture {
        Picture::capture(&self.app, &self.canvas).unwrap()
    }

    /// The picture by splats and by quads.
    pub fn draw_both_ways(&mut self) -> [Picture; 2] {
        [Rasterizer::Splats, Rasterizer::Quads].map(|rasterizer| self.draw(rasterizer))
    }
}

/// Pixel (x, y) covers the world from (x, -y - 1) to (x + 1, -y).
pub fn camera(canvas: &Canvas) -> impl Bundle {
    let projection = OrthographicProjection {
        scaling_mode: ScalingMode::WindowSize,
        viewport_origin: Vec2::Y,
        ..OrthographicProjection::default_3d()
    };
    let exact = (Hdr, Tonemapping::None, DebandDither::Disabled, Msaa::Off);
    (
        Camera3d::default(),
        canvas.target(),
        Projection::from(projection),
        exact,
        Transform::from_xyz(0.0, 0.0, 100.0),
    )
}

/// A particle at a place in the picture, with the value 0.
pub fn at(x: f32, y: f32) -> Vec4 {
    vec4(x, -y, 0.0, 0.0)
}

pub fn square(size: f32, color: Vec3) -> ParticleStyle {
    ParticleStyle {
        size,
        round: false,
        colors: vec![(0.0, LinearRgba::from_vec3(color))],
        ..default()
    }
}

/// Compares every pixel, allowing for 16-bit floats and the light buffer's fixed point.
#[track_caller]
pub fn assert_picture(picture: &Picture, expected: impl Fn(UVec2) -> Vec3) {
    for (place, color) in picture.pixels() {
        let expected = expected(place);
        let is_close = (color - expected).abs().cmple(expected * 0.01 + 0.002).all();
        assert!(is_close, "pixel {place} is {color}, not {expected}");
    }
}

/// How many pixels are farther apart than `tolerance`.
pub fn differing(picture: &Picture, other: &Picture, tolerance: f32) -> usize {
    picture.pixels().filter(|(at, color)| color.distance(other.at(at.x, at.y)) > tolerance).count()
}

/// `color` within the rectangle of pixels, and black elsewhere.
pub fn patch(low: [u32; 2], size: u32, color: Vec3) -> impl Fn(UVec2) -> Vec3 {
    let low = UVec2::from(low);
    move |place| {
        if place.cmpge(low).all() && place.cmplt(low + size).all() { color } else { Vec3::ZERO }
    }
}

/// Evenly scattered points of the unit cube.
pub fn scattered(count: u32) -> impl Iterator<Item = Vec3> {
    let steps = bevy::math::dvec3(0.819_172_513_4, 0.671_043_606_7, 0.549_700_477_9);
    (1..=count).map(move |index| (steps * f64::from(index)).fract().as_vec3())
}
