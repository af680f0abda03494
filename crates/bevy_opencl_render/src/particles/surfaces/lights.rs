//! The ties to Bevy's PBR renderer: its lights, its shadow maps and its passes.

pub(super) use bevy::pbr::MeshViewBindGroup as ViewLights;
use bevy::{
    camera::visibility::RenderLayers,
    core_pipeline::{Core3d, Core3dSystems},
    ecs::system::SystemParam,
    pbr::{
        LATE_SHADOW_PASS, MeshPipeline, MeshPipelineKey, ShadowView, ViewKeyCache,
        ViewLightEntities, main_transmissive_pass_3d, per_view_shadow_pass, shared_shadow_pass,
    },
    prelude::*,
    render::{
        RenderApp,
        render_phase::TrackedRenderPass,
        render_resource::*,
        renderer::{RenderContext, ViewQuery},
        view::{ExtractedView, ViewUniformOffset},
    },
    shader::ShaderDefVal,
};

use super::{DepthIsFinal, draw, prepare::Prepared};

/// The bind groups of a view's lights come before ours.
const GROUPS: usize = 2;

pub(super) fn plugin(app: &mut App) {
    let cast = (cast_shadows.run_if(draw::has_solids))
        .after(per_view_shadow_pass::<LATE_SHADOW_PASS>)
        .after(shared_shadow_pass::<LATE_SHADOW_PASS>);
    // Transmissive meshes show what is solid behind them, and write depth.
    let around_glass = (
        draw::Solids.before(main_transmissive_pass_3d),
        DepthIsFinal.after(main_transmissive_pass_3d),
    );
    app.sub_app_mut(RenderApp)
        .configure_sets(Core3d, around_glass)
        .add_systems(Core3d, cast.before(Core3dSystems::MainPass));
}

/// The resources are missing in an app without `PbrPlugin`.
#[derive(SystemParam)]
pub(super) struct Lights<'w, 's> {
    pipeline: Option<Res<'w, MeshPipeline>>,
    keys: Option<Res<'w, ViewKeyCache>>,
    shadow_views: Query<'w, 's, (Entity, Option<&'static RenderLayers>), With<ShadowView>>,
}

impl Lights<'_, '_> {
    pub fn key_of(&self, view: &ExtractedView) -> Option<u64> {
        Some(self.keys.as_ref()?.get(&view.retained_view_entity)?.bits())
    }

    /// The bind groups and the definitions that Bevy's lighting code needs in such a view.
    pub fn layout(&self, key: u64) -> Result<(Vec<BindGroupLayoutDescriptor>, Vec<ShaderDefVal>)> {
        let vertices =
            Mesh::from(Triangle3d::default()).get_mesh_vertex_buffer_layout(&mut default());
        let pipeline = self.pipeline.as_ref().ok_or("there is no PBR renderer")?;
        let mut descriptor =
            pipeline.specialize(MeshPipelineKey::from_bits_retain(key), &vertices)?;
        descriptor.layout.truncate(GROUPS);
        Ok((descriptor.layout, descriptor.vertex.shader_defs))
    }

    pub fn shadow_views(&self) -> impl Iterator<Item = (Entity, RenderLayers)> {
        self.shadow_views.iter().map(|(view, layers)| (view, layers.cloned().unwrap_or_default()))
    }
}

/// Returns how many groups that took.
pub(super) fn bind<'w>(pass: &mut TrackedRenderPass<'w>, lights: &'w ViewLights) -> usize {
    pass.set_bind_group(0, &lights.main, &lights.main_offsets);
    pass.set_bind_group(1, &lights.binding_array, &[]);
    GROUPS
}

/// The current view is a camera, with its sun's shadow maps, or else a lamp's shadow map.
fn cast_shadows(
    view: ViewQuery<Option<&ViewLightEntities>>,
    maps: Query<(&ShadowView, &ViewUniformOffset)>,
    (prepared, cache): (Res<Prepared>, Res<PipelineCache>),
    mut context: RenderContext,
) {
    let own = view.entity();
    for &view in view.into_inner().into_iter().flat_map(|it| &it.lights).chain([&own]) {
        let Some(((map, offset), calls)) = maps.get(view).ok().zip(prepared.solids(view)) else {
            continue;
        };
        let mut pass = context.begin_tracked_render_pass(RenderPassDescriptor {
            label: Some("opencl_particles_shadows"),
            depth_stencil_attachment: Some(map.depth_attachment.get_attachment(StoreOp::Store)),
            ..default()
        });
        draw::record(&mut pass, calls, &cache, (offset, None));
    }
}
