//! Records the passes.

use std::slice;

use bevy::{
    prelude::*,
    render::{
        render_resource::*,
        renderer::{RenderContext, ViewQuery},
    },
};

use super::{
    super::{
        draw::{MainPass, record},
        prepare::Prepared,
    },
    pipelines::Step,
    prepare::Pass,
};

pub(super) fn has_liquid(prepared: Res<Prepared>) -> bool {
    prepared.views.values().any(|calls| calls.liquid.is_some())
}

pub(super) fn liquid(
    view: ViewQuery<MainPass>,
    (prepared, cache): (Res<Prepared>, Res<PipelineCache>),
    mut context: RenderContext,
) {
    let Some(liquid) = prepared.views.get(&view.entity()).and_then(|it| it.liquid.as_ref()) else {
        return;
    };
    // The passes feed each other, so none runs until all are compiled.
    let calls = liquid.passes.iter().flat_map(|pass| &pass.calls);
    let mut calls = calls.chain([&liquid.copy_scene, &liquid.shade]);
    if calls.any(|call| cache.get_render_pipeline(call.pipeline).is_none()) {
        return;
    }
    let view = view.into_inner();
    let layout = Step::CopyScene.layout(view.depth.texture().sample_count());
    let scene = (view.target.main_texture_view(), &view.depth.attachment.texture.default_view);
    let mut copy = liquid.copy_scene.clone();
    copy.groups[1] = context.render_device().create_bind_group(
        "opencl_liquid",
        &cache.get_bind_group_layout(&layout),
        &BindGroupEntries::sequential(scene),
    );
    let copy =
        Pass { colors: liquid.scene.to_vec(), depth: None, first_depth: None, calls: vec![copy] };

    for Pass { colors, depth, first_depth, calls } in [&copy].into_iter().chain(&liquid.passes) {
        let colors = Vec::from_iter(colors.iter().map(|view| {
            let (depth_slice, resolve_target) = (None, None);
            Some(RenderPassColorAttachment { view, depth_slice, resolve_target, ops: default() })
        }));
        let load = first_depth.map_or(LoadOp::Load, |depth| LoadOp::Clear(depth.into()));
        let depth = depth.as_ref().map(|view| RenderPassDepthStencilAttachment {
            view,
            depth_ops: Some(Operations { load, store: StoreOp::Store }),
            stencil_ops: None,
        });
        let mut pass = context.begin_tracked_render_pass(RenderPassDescriptor {
            label: Some("opencl_liquid"),
            color_attachments: &colors,
            depth_stencil_attachment: depth,
            ..default()
        });
        record(&mut pass, calls, &cache, (view.offset, None));
    }
    view.draw(&mut context, slice::from_ref(&liquid.shade), &cache);
}
