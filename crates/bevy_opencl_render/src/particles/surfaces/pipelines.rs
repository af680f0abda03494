use bevy::{
    asset::load_embedded_asset,
    camera::CompositingSpace,
    core_pipeline::core_3d::CORE_3D_DEPTH_FORMAT,
    platform::collections::HashMap,
    prelude::*,
    render::{
        mesh::{MeshVertexBufferLayoutRef, RenderMesh},
        render_resource::{binding_types::*, *},
        view::ViewUniform,
    },
    shader::ShaderDefVal,
};

use super::{
    lights::Lights,
    material::{Blend, Shading, Shape},
};

/// What a view's pipelines have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Target {
    /// `None` for a shadow map.
    pub format: Option<TextureFormat>,
    pub samples: u32,
    /// In 2D, whether colours blend in sRGB, and whether in Oklab.
    pub spaces: [bool; 2],
    /// The key of the view's lighting, if it has any.
    pub lighting: Option<u64>,
}

impl Target {
    pub const SHADOW_MAP: Self =
        Self { format: None, samples: 1, spaces: [false; 2], lighting: None };

    pub fn spaces_of(space: Option<CompositingSpace>) -> [bool; 2] {
        [CompositingSpace::Srgb, CompositingSpace::Oklab].map(|other| space == Some(other))
    }
}

type MeshKey = (MeshVertexBufferLayoutRef, PrimitiveTopology, Option<IndexFormat>);

#[derive(Resource)]
pub(in crate::particles) struct Pipelines {
    /// The view, the records, their tables and their order.
    pub(super) particles_layout: BindGroupLayoutDescriptor,
    shader: Handle<Shader>,
    lit_shader: Handle<Shader>,
    queued: HashMap<(Target, Shading, Option<MeshKey>), Option<CachedRenderPipelineId>>,
}

impl FromWorld for Pipelines {
    fn from_world(world: &mut World) -> Self {
        let read = storage_buffer_read_only_sized(false, None);
        let view = uniform_buffer::<ViewUniform>(true).visibility(ShaderStages::VERTEX_FRAGMENT);
        let entries = (view, read, read, read, read, read);
        let entries = BindGroupLayoutEntries::sequential(ShaderStages::VERTEX, entries);
        Self {
            particles_layout: BindGroupLayoutDescriptor::new("opencl_surfaces", &entries),
            shader: load_embedded_asset!(world, "surface.wesl"),
            lit_shader: load_embedded_asset!(world, "lit.wesl"),
            queued: HashMap::new(),
        }
    }
}

pub(super) fn scene_depth(samples: u32) -> BindGroupLayoutEntryBuilder {
    if samples > 1 { texture_depth_2d_multisampled() } else { texture_depth_2d() }
}

/// Of the texture, its sampler and the scene's depth, those that the shading needs.
pub(super) fn material_layout(shading: Shading, samples: u32) -> BindGroupLayoutDescriptor {
    let entries = [
        (shading.is_textured, texture_2d(TextureSampleType::Float { filterable: true })),
        (shading.is_textured, sampler(SamplerBindingType::Filtering)),
        (shading.is_soft, scene_depth(samples)),
    ];
    let entries = entries.into_iter().zip(0..).filter(|((is_needed, _), _)| *is_needed);
    let entries = entries.map(|((_, entry), binding)| entry.build(binding, ShaderStages::FRAGMENT));
    BindGroupLayoutDescriptor::new("opencl_surfaces_material", &Vec::from_iter(entries))
}

impl Pipelines {
    pub(super) fn get(
        &mut self,
        (cache, lights): (&PipelineCache, &Lights),
        target: Target,
        shading: Shading,
        mesh: Option<&RenderMesh>,
    ) -> Option<CachedRenderPipelineId> {
        let mesh =
            mesh.map(|mesh| (mesh.layout.clone(), mesh.primitive_topology(), mesh.index_format()));
        let key = (target, shading, mesh);
        if !self.queued.contains_key(&key) {
            let descriptor = self.describe(&key, lights);
            let descriptor =
                descriptor.inspect_err(|error| error!("particles are not drawn: {error}"));
            self.queued
                .insert(key.clone(), descriptor.ok().map(|it| cache.queue_render_pipeline(it)));
        }
        self.queued[&key]
    }

    /// The bind groups of the lights, of the particles and `own`, and the definitions that place them.
    pub(super) fn bindings(
        &self,
        lights: &Lights,
        lighting: Option<u64>,
        samples: u32,
        own: BindGroupLayoutDescriptor,
    ) -> Result<(Vec<BindGroupLayoutDescriptor>, Vec<ShaderDefVal>)> {
        let (mut layout, mut defs) =
            lighting.map(|key| lights.layout(key)).transpose()?.unwrap_or_default();
        let numbers = [
            ("PARTICLE_GROUP", layout.len() as u32),
            ("MATERIAL_BIND_GROUP", layout.len() as u32 + 1),
            ("SAMPLES", samples),
        ];
        defs.extend(numbers.map(|(name, value)| ShaderDefVal::UInt(name.into(), value)));
        defs.push(ShaderDefVal::Bool("MANY_SAMPLES".into(), samples > 1));
        layout.extend([self.particles_layout.clone(), own]);
        Ok((layout, defs))
    }

    fn describe(
        &self,
        &(target, shading, ref mesh): &(Target, Shading, Option<MeshKey>),
        lights: &Lights,
    ) -> Result<RenderPipelineDescriptor> {
        let lighting = target.lighting.filter(|_| shading.is_lit);
        let own = material_layout(shading, target.samples);
        let (layout, mut defs) = self.bindings(lights, lighting, target.samples, own)?;
        let flags = [
            ("ROUND", shading.is_round),
            ("USES_OFFSET", shading.is_round || shading.shape == Shape::Band),
            ("TEXTURED", shading.is_textured),
            ("SOFT", shading.is_soft),
            ("LIT", shading.is_lit),
            ("POSED", shading.is_posed),
            ("WHOLE", shading.is_whole),
            ("SHADOW_MAP", target.format.is_none()),
            ("SRGB_OUTPUT", target.spaces[0]),
            ("OKLAB_OUTPUT", target.spaces[1]),
        ];
        defs.extend(flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.into()));
        let choices = [format!("AS_{:?}", shading.shape), format!("IS_{:?}", shading.blend)];
        defs.extend(choices.map(|name| name.to_uppercase().into()));

        let (mut buffers, mut primitive) = (Vec::new(), PrimitiveState::default());
        if let Some((vertices, topology, index_format)) = mesh {
            let mut wanted = vec![Mesh::ATTRIBUTE_POSITION.at_shader_location(0)];
            let optional = [
                (Mesh::ATTRIBUTE_NORMAL, "MESH_NORMALS"),
                (Mesh::ATTRIBUTE_UV_0, "MESH_UVS"),
                (Mesh::ATTRIBUTE_COLOR, "MESH_COLORS"),
            ];
            for ((attribute, name), location) in optional.into_iter().zip(1..) {
                if vertices.0.contains(attribute.id) {
                    wanted.push(attribute.at_shader_location(location));
                    defs.push(name.into());
                }
            }
            buffers.push(vertices.0.get_layout(&wanted)?);
            primitive.topology = *topology;
            primitive.strip_index_format = index_format.filter(|_| topology.is_strip());
            // A flat flake casts a shadow from either side.
            primitive.cull_mode =
                (target.format.is_some() || shading.is_posed).then_some(Face::Back);
        }
        let color = |format| {
            Some(ColorTargetState {
                format,
                blend: blend_state(shading.blend),
                write_mask: ColorWrites::ALL,
            })
        };
        Ok(RenderPipelineDescriptor {
            label: Some("opencl_surfaces".into()),
            layout,
            vertex: VertexState {
                shader: self.shader.clone(),
                shader_defs: defs.clone(),
                buffers,
                ..default()
            },
            fragment: (target.format.is_some() || !shading.is_whole).then(|| FragmentState {
                shader: if shading.is_lit { &self.lit_shader } else { &self.shader }.clone(),
                shader_defs: defs,
                targets: target.format.into_iter().map(color).collect(),
                ..default()
            }),
            primitive,
            depth_stencil: Some(DepthStencilState {
                // That of 2D and of shadow maps too.
                format: CORE_3D_DEPTH_FORMAT,
                depth_write_enabled: Some(shading.blend == Blend::Solid || target.format.is_none()),
                depth_compare: Some(CompareFunction::GreaterEqual),
                stencil: default(),
                bias: default(),
            }),
            multisample: MultisampleState { count: target.samples, ..default() },
            ..default()
        })
    }
}

/// The shader's colours are premultiplied.
fn blend_state(blend: Blend) -> Option<BlendState> {
    let over = BlendState::PREMULTIPLIED_ALPHA_BLENDING;
    let times = BlendComponent { src_factor: BlendFactor::Dst, ..over.color };
    match blend {
        Blend::Add | Blend::Alpha | Blend::Premultiplied => Some(over),
        Blend::Multiply => Some(BlendState { color: times, ..over }),
        Blend::Solid => None,
    }
}
