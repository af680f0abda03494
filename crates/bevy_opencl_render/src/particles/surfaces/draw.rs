//! Records the calls.

use bevy::{
    camera::{MainPassResolutionOverride, Viewport},
    ecs::{
        query::{QueryData, ROQueryItem},
        system::{SystemParamItem, lifetimeless::SRes},
    },
    prelude::*,
    render::{
        camera::ExtractedCamera,
        render_phase::{PhaseItem, RenderCommand, RenderCommandResult, TrackedRenderPass},
        render_resource::{PipelineCache, RenderPassDescriptor, StoreOp},
        renderer::{RenderContext, ViewQuery},
        view::{ViewDepthStencilTexture, ViewTarget, ViewUniformOffset},
    },
};

use super::{
    lights::{self, ViewLights},
    prepare::{Prepared, ReadyCall},
};

/// The passes of [`solids`] and of liquids.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Solids;

pub(super) fn record<'w>(
    pass: &mut TrackedRenderPass<'w>,
    calls: &'w [ReadyCall],
    cache: &'w PipelineCache,
    (offset, view_lights): (&ViewUniformOffset, Option<&'w ViewLights>),
) {
    for ReadyCall { pipeline, is_lit, groups, geometry, instances } in calls {
        let Some(pipeline) = cache.get_render_pipeline(*pipeline) else { continue };
        pass.set_render_pipeline(pipeline);
        let first_group = match (is_lit, view_lights) {
            (true, Some(view_lights)) => lights::bind(pass, view_lights),
            (true, None) => continue,
            (false, _) => 0,
        };
        pass.set_bind_group(first_group, &groups[0], &[offset.offset]);
        pass.set_bind_group(first_group + 1, &groups[1], &[]);
        if let Some(vertices) = &geometry.vertices {
            pass.set_vertex_buffer(0, vertices.slice(..));
        }
        match &geometry.indices {
            Some((indices, format, first_vertex)) => {
                pass.set_index_buffer(indices.slice(..), *format);
                pass.draw_indexed(geometry.range.clone(), *first_vertex, instances.clone());
            }
            None => pass.draw(geometry.range.clone(), instances.clone()),
        }
    }
}

impl Prepared {
    /// What a view draws in a pass of its own, if anything.
    pub(super) fn solids(&self, view: Entity) -> Option<&[ReadyCall]> {
        self.views.get(&view)?.runs.first().map(Vec::as_slice).filter(|calls| !calls.is_empty())
    }
}

pub(super) fn has_solids(prepared: Res<Prepared>) -> bool {
    prepared.views.keys().any(|view| prepared.solids(*view).is_some())
}

/// What a pass over a camera's own colour and depth needs.
#[derive(QueryData)]
pub(super) struct MainPass {
    camera: &'static ExtractedCamera,
    resolution: Option<&'static MainPassResolutionOverride>,
    lights: Option<&'static ViewLights>,
    pub target: &'static ViewTarget,
    pub depth: &'static ViewDepthStencilTexture,
    pub offset: &'static ViewUniformOffset,
}

impl MainPassItem<'_, '_> {
    pub fn draw(&self, context: &mut RenderContext, calls: &[ReadyCall], cache: &PipelineCache) {
        let mut pass = context.begin_tracked_render_pass(RenderPassDescriptor {
            label: Some("opencl_particles_solid"),
            color_attachments: &[Some(self.target.get_color_attachment())],
            depth_stencil_attachment: Some(self.depth.get_attachment(StoreOp::Store)),
            ..default()
        });
        if let Some(viewport) =
            Viewport::from_viewport_and_override(self.camera.viewport.as_ref(), self.resolution)
        {
            pass.set_camera_viewport(&viewport);
        }
        record(&mut pass, calls, cache, (self.offset, self.lights));
    }
}

pub(super) fn solids(
    view: ViewQuery<MainPass>,
    (prepared, cache): (Res<Prepared>, Res<PipelineCache>),
    mut context: RenderContext,
) {
    if let Some(calls) = prepared.solids(view.entity()) {
        view.into_inner().draw(&mut context, calls, &cache);
    }
}

pub(super) fn has_soft(prepared: Res<Prepared>) -> bool {
    prepared.views.values().any(|calls| calls.depth_copy.is_some())
}

pub(super) fn copy_depth(
    view: ViewQuery<&ViewDepthStencilTexture>,
    prepared: Res<Prepared>,
    mut context: RenderContext,
) {
    if let Some(copy) = prepared.views.get(&view.entity()).and_then(|it| it.depth_copy.as_ref()) {
        let (from, to) = (view.into_inner().texture(), &copy.texture);
        let encoder = context.command_encoder();
        encoder.copy_texture_to_texture(from.as_image_copy(), to.as_image_copy(), to.size());
    }
}

pub(super) struct DrawRun;

impl<P: PhaseItem> RenderCommand<P> for DrawRun {
    type Param = (SRes<Prepared>, SRes<PipelineCache>);
    type ViewQuery = (Entity, (&'static ViewUniformOffset, Option<&'static ViewLights>));
    type ItemQuery = ();

    fn render<'w>(
        item: &P,
        (view, bindings): ROQueryItem<'w, '_, Self::ViewQuery>,
        _: Option<()>,
        (prepared, cache): SystemParamItem<'w, '_, Self::Param>,
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let runs = prepared.into_inner().views.get(&view).map(|calls| &calls.runs);
        if let Some(calls) = runs.and_then(|runs| runs.get(item.entity().index_u32() as usize)) {
            record(pass, calls, cache.into_inner(), bindings);
        }
        RenderCommandResult::Success
    }
}
