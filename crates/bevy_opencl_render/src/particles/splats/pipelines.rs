use bevy::{
    asset::load_embedded_asset,
    core_pipeline::core_3d::CORE_3D_DEPTH_FORMAT,
    platform::collections::HashMap,
    prelude::*,
    render::{
        render_resource::{binding_types::*, *},
        renderer::RenderDevice,
        view::ViewUniform,
    },
    shader::ShaderDefVal,
};

#[derive(Resource)]
pub(in crate::particles) struct Pipelines {
    /// Group 0 of every pipeline: the view, the records and their tables.
    pub particles_layout: BindGroupLayoutDescriptor,
    pub draw_layout: BindGroupLayoutDescriptor,
    splat_layouts: [BindGroupLayoutDescriptor; 2],
    splat_shader: Handle<Shader>,
    draw_shader: Handle<Shader>,
    has_wide_atomics: bool,
    by_target: HashMap<(TextureFormat, Msaa), ViewPipelines>,
}

#[derive(Clone, Copy)]
pub(in crate::particles) struct ViewPipelines {
    pub is_multisampled: bool,
    pub begin_tiles: CachedComputePipelineId,
    pub splat: CachedComputePipelineId,
    pub light: CachedRenderPipelineId,
    pub quads: CachedRenderPipelineId,
}

impl FromWorld for Pipelines {
    fn from_world(world: &mut World) -> Self {
        let (read, write) =
            (storage_buffer_read_only_sized(false, None), storage_buffer_sized(false, None));
        let (compute, graphics) = (ShaderStages::COMPUTE, ShaderStages::VERTEX_FRAGMENT);
        let view = uniform_buffer::<ViewUniform>(true);
        let particles =
            BindGroupLayoutEntries::sequential(compute | graphics, (view, read, read, read, read));
        let draw = BindGroupLayoutEntries::sequential(graphics, (read, read, read));
        let wide_atomics = WgpuFeatures::SHADER_INT64 | WgpuFeatures::SHADER_INT64_ATOMIC_ALL_OPS;
        Self {
            particles_layout: BindGroupLayoutDescriptor::new("opencl_particles", &particles),
            draw_layout: BindGroupLayoutDescriptor::new("opencl_particles_draw", &draw),
            splat_layouts: [texture_depth_2d(), texture_depth_2d_multisampled()].map(|depth| {
                let entries = BindGroupLayoutEntries::sequential(
                    compute,
                    (write, write, write, write, depth),
                );
                BindGroupLayoutDescriptor::new("opencl_particles_splat", &entries)
            }),
            splat_shader: load_embedded_asset!(world, "splat.wesl"),
            draw_shader: load_embedded_asset!(world, "draw.wesl"),
            has_wide_atomics: world.resource::<RenderDevice>().features().contains(wide_atomics),
            by_target: HashMap::new(),
        }
    }
}

impl Pipelines {
    pub fn splat_layout(&self, is_multisampled: bool) -> &BindGroupLayoutDescriptor {
        &self.splat_layouts[usize::from(is_multisampled)]
    }

    pub fn for_view(
        &mut self,
        cache: &PipelineCache,
        format: TextureFormat,
        msaa: Msaa,
    ) -> ViewPipelines {
        if let Some(pipelines) = self.by_target.get(&(format, msaa)) {
            return *pipelines;
        }
        let pipelines = self.queue(cache, format, msaa.samples());
        self.by_target.insert((format, msaa), pipelines);
        pipelines
    }

    fn queue(&self, cache: &PipelineCache, format: TextureFormat, samples: u32) -> ViewPipelines {
        let is_multisampled = samples > 1;
        let mut shader_defs = vec![
            ShaderDefVal::UInt("SAMPLES".into(), samples),
            ShaderDefVal::Bool("MANY_SAMPLES".into(), is_multisampled),
            ShaderDefVal::UInt("PARTICLE_GROUP".into(), 0),
        ];
        shader_defs.extend(self.has_wide_atomics.then(|| "WIDE_ATOMICS".into()));
        let label = |name: &str| Some(format!("opencl_particles_{name}").into());
        let compute = |entry_point: &'static str| {
            cache.queue_compute_pipeline(ComputePipelineDescriptor {
                label: label(entry_point),
                layout: vec![
                    self.particles_layout.clone(),
                    self.splat_layout(is_multisampled).clone(),
                ],
                shader: self.splat_shader.clone(),
                shader_defs: shader_defs.clone(),
                entry_point: Some(entry_point.into()),
                zero_initialize_workgroup_memory: entry_point == "begin_tiles",
                ..default()
            })
        };
        let add = BlendComponent {
            src_factor: BlendFactor::One,
            dst_factor: BlendFactor::One,
            operation: BlendOperation::Add,
        };
        let render = |name: &str, depth_compare| {
            cache.queue_render_pipeline(RenderPipelineDescriptor {
                label: label(name),
                layout: vec![self.particles_layout.clone(), self.draw_layout.clone()],
                vertex: VertexState {
                    shader: self.draw_shader.clone(),
                    shader_defs: shader_defs.clone(),
                    entry_point: Some(format!("{name}_vertex").into()),
                    ..default()
                },
                fragment: Some(FragmentState {
                    shader: self.draw_shader.clone(),
                    shader_defs: shader_defs.clone(),
                    entry_point: Some(format!("{name}_fragment").into()),
                    targets: vec![Some(ColorTargetState {
                        format,
                        blend: Some(BlendState { color: add, alpha: add }),
                        write_mask: ColorWrites::ALL,
                    })],
                    ..default()
                }),
                depth_stencil: Some(DepthStencilState {
                    format: CORE_3D_DEPTH_FORMAT,
                    depth_write_enabled: Some(false),
                    depth_compare: Some(depth_compare),
                    stencil: default(),
                    bias: default(),
                }),
                multisample: MultisampleState { count: samples, ..default() },
                ..default()
            })
        };
        ViewPipelines {
            is_multisampled,
            begin_tiles: compute("begin_tiles"),
            splat: compute("splat"),
            light: render("light", CompareFunction::Always),
            quads: render("quad", CompareFunction::GreaterEqual),
        }
    }
}
