use bevy::{
    asset::load_embedded_asset,
    core_pipeline::core_3d::CORE_3D_DEPTH_FORMAT,
    platform::collections::HashMap,
    prelude::*,
    render::{
        render_resource::{binding_types::*, *},
        renderer::RenderDevice,
    },
    shader::ShaderDefVal,
};

use super::{
    super::{
        lights::Lights,
        pipelines::{self as surfaces, Target, scene_depth},
    },
    COARSENESS,
};

pub(super) const COLOR: TextureFormat = TextureFormat::Rgba16Float;
pub(super) const DEPTH: TextureFormat = CORE_3D_DEPTH_FORMAT;
pub(super) const FLOAT: TextureFormat = TextureFormat::R32Float;
pub(super) const PAIR: TextureFormat = TextureFormat::Rg32Float;

/// Those of `Sums` in `volume.wesl`. Hundreds of terms lose a few percent in 16 bits.
pub(super) fn sum_formats(device: &RenderDevice) -> [TextureFormat; 3] {
    if device.features().contains(WgpuFeatures::FLOAT32_BLENDABLE) {
        [TextureFormat::Rgba32Float, COLOR, FLOAT]
    } else {
        [COLOR, COLOR, TextureFormat::R16Float]
    }
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    CopyScene,
    Balls,
    Smooth,
    Coarsen,
    Volume,
    Shade,
}

/// The pipeline of each [`Step`].
#[derive(Clone, Copy)]
pub(in crate::particles::surfaces) struct Passes {
    pub(super) pipelines: [CachedRenderPipelineId; 6],
    pub(super) is_lit: bool,
}

#[derive(Resource)]
pub(in crate::particles) struct Pipelines {
    /// By [`Step`], and then that of lit shading.
    shaders: [Handle<Shader>; 7],
    sums: [TextureFormat; 3],
    queued: HashMap<Target, Option<Passes>>,
}

impl FromWorld for Pipelines {
    fn from_world(world: &mut World) -> Self {
        let shaders = [
            load_embedded_asset!(world, "scene.wesl"),
            load_embedded_asset!(world, "balls.wesl"),
            load_embedded_asset!(world, "smooth.wesl"),
            load_embedded_asset!(world, "coarse.wesl"),
            load_embedded_asset!(world, "volume.wesl"),
            load_embedded_asset!(world, "optics.wesl"),
            load_embedded_asset!(world, "lit.wesl"),
        ];
        Self { shaders, sums: sum_formats(world.resource()), queued: HashMap::new() }
    }
}

impl Pipelines {
    pub(in crate::particles::surfaces) fn get(
        &mut self,
        (cache, lights): (&PipelineCache, &Lights),
        common: &surfaces::Pipelines,
        target: Target,
    ) -> Option<Passes> {
        *self.queued.entry(target).or_insert_with(|| {
            let mut pipelines = [CachedRenderPipelineId::INVALID; 6];
            for (id, step) in pipelines.iter_mut().zip(Step::ALL) {
                let lighting = target.lighting.filter(|_| matches!(step, Step::Shade));
                let shader = &self.shaders[step as usize + usize::from(lighting.is_some())];
                let own = step.layout(target.samples);
                let bindings = common.bindings(lights, lighting, target.samples, own);
                let bindings = bindings.inspect_err(|error| error!("no liquid is drawn: {error}"));
                *id = cache.queue_render_pipeline(step.describe(
                    target,
                    self.sums,
                    shader,
                    bindings.ok()?,
                ));
            }
            Some(Passes { pipelines, is_lit: target.lighting.is_some() })
        })
    }
}

impl Step {
    const ALL: [Self; 6] =
        [Self::CopyScene, Self::Balls, Self::Smooth, Self::Coarsen, Self::Volume, Self::Shade];

    /// What its shader reads, apart from the particles and the view.
    pub fn layout(self, samples: u32) -> BindGroupLayoutDescriptor {
        let texture = texture_2d(TextureSampleType::Float { filterable: false });
        let entries = match self {
            Self::CopyScene => vec![texture, scene_depth(samples)],
            Self::Balls => Vec::new(),
            Self::Smooth | Self::Coarsen => vec![texture; 2],
            Self::Volume => vec![texture],
            Self::Shade => {
                [&[texture; 8][..], &[storage_buffer_read_only_sized(false, None)]].concat()
            }
        };
        let entries = entries.into_iter().zip(0..);
        let entries = entries.map(|(entry, binding)| entry.build(binding, ShaderStages::FRAGMENT));
        BindGroupLayoutDescriptor::new("opencl_liquid", &Vec::from_iter(entries))
    }

    fn describe(
        self,
        target: Target,
        sums: [TextureFormat; 3],
        shader: &Handle<Shader>,
        (layout, mut shader_defs): (Vec<BindGroupLayoutDescriptor>, Vec<ShaderDefVal>),
    ) -> RenderPipelineDescriptor {
        let sum = BlendComponent { dst_factor: BlendFactor::One, ..BlendComponent::REPLACE };
        let adding = |format| ColorTargetState {
            blend: Some(BlendState { color: sum, alpha: sum }),
            ..ColorTargetState::from(format)
        };
        let (targets, depth) = match self {
            Self::CopyScene => (vec![COLOR.into(), PAIR.into()], None),
            Self::Balls => (vec![COLOR.into()], Some((CompareFunction::Less, true))),
            Self::Smooth => (vec![PAIR.into()], None),
            Self::Coarsen => (vec![FLOAT.into()], Some((CompareFunction::Always, true))),
            Self::Volume => (sums.map(adding).into(), Some((CompareFunction::GreaterEqual, false))),
            Self::Shade => (
                target.format.into_iter().map(Into::into).collect(),
                Some((CompareFunction::GreaterEqual, true)),
            ),
        };
        shader_defs.push(ShaderDefVal::UInt("COARSENESS".into(), COARSENESS));
        let count = if matches!(self, Self::Shade) { target.samples } else { 1 };
        RenderPipelineDescriptor {
            label: Some("opencl_liquid".into()),
            layout,
            vertex: VertexState {
                shader: shader.clone(),
                shader_defs: shader_defs.clone(),
                ..default()
            },
            fragment: Some(FragmentState {
                shader: shader.clone(),
                shader_defs,
                targets: targets.into_iter().map(Some).collect(),
                ..default()
            }),
            depth_stencil: depth.map(|(compare, writes)| DepthStencilState {
                format: DEPTH,
                depth_write_enabled: Some(writes),
                depth_compare: Some(compare),
                stencil: default(),
                bias: default(),
            }),
            multisample: MultisampleState { count, ..default() },
            ..default()
        }
    }
}
