//! The textures and calls of a view's liquid.

use bevy::{
    image::ToExtents,
    prelude::*,
    render::{render_resource::*, renderer::RenderDevice, texture::TextureCache},
};

use super::{
    super::{
        material::Shape,
        prepare::{Geometry, ReadyCall, Sources},
    },
    COARSENESS, Plan,
    pipelines::{COLOR, DEPTH, FLOAT, PAIR, Step, sum_formats},
};
use crate::particles::buffers::BindGroups;

/// As many as `smooth.wesl` has.
const SMOOTHING_ROUNDS: u32 = 6;

pub(in crate::particles::surfaces) struct Prepared {
    /// Its own bind group is left to the draw, when it is known which texture holds the scene.
    pub(super) copy_scene: ReadyCall,
    pub(super) scene: [TextureView; 2],
    pub(super) passes: Vec<Pass>,
    pub(super) shade: ReadyCall,
}

/// Its colours start cleared.
pub(super) struct Pass {
    pub colors: Vec<TextureView>,
    pub depth: Option<TextureView>,
    /// What the depth starts as, unless it is kept. As a `LoadOp`, optimised builds garbled it.
    pub first_depth: Option<u8>,
    pub calls: Vec<ReadyCall>,
}

impl Prepared {
    /// `batches` are the bind groups of the view's batches, and `sky` holds that of the plan.
    pub fn new(
        plan: &Plan,
        (batches, quads): (&[BindGroup], &Buffer),
        sky: &wgpu::Buffer,
        sources: &Sources,
        (textures, groups): (&mut TextureCache, &mut BindGroups),
    ) -> Self {
        let device = &*sources.device;
        let mut texture = |size, format| texture_of(device, textures, size, format);
        let [scene_color, scene_depths, ball_surfaces, ball_depth, odd, surface] =
            [COLOR, PAIR, COLOR, DEPTH, PAIR, PAIR].map(|it| texture(plan.size, it));
        let coarse = plan.size.map(|side| side.div_ceil(COARSENESS));
        let [nearest, clip] = [FLOAT, DEPTH].map(|format| texture(coarse, format));
        let sums = sum_formats(device).map(|format| texture(coarse, format));

        let mut screen = |step: Step, read: &[&TextureView], others: &[BindingResource]| {
            let resources = read.iter().map(|view| view.into_binding()).chain(others.to_vec());
            let entry = |(resource, binding)| BindGroupEntry { binding, resource };
            let entries = Vec::from_iter(resources.zip(0..).map(entry));
            let own = groups.get((device, &sources.cache), &step.layout(1), &entries);
            ReadyCall {
                pipeline: plan.passes.pipelines[step as usize],
                is_lit: false,
                groups: [batches[0].clone(), own],
                geometry: Geometry { vertices: None, indices: None, range: 0..3 },
                instances: 0..1,
            }
        };
        let for_particles = |call: ReadyCall| {
            Vec::from_iter(plan.instances.iter().map(|(batch, instances)| ReadyCall {
                groups: [batches[*batch].clone(), call.groups[1].clone()],
                geometry: Geometry::pulled(Shape::Quad, quads),
                instances: instances.clone(),
                ..call
            }))
        };

        let balls = screen(Step::Balls, &[], &[]);
        let pipeline = plan.passes.pipelines[Step::CopyScene as usize];
        let copy_scene = ReadyCall { pipeline, ..balls.clone() };
        let mut passes = vec![Pass {
            colors: vec![ball_surfaces.clone()],
            depth: Some(ball_depth.clone()),
            first_depth: Some(1),
            calls: for_particles(balls),
        }];
        let mut from = &ball_depth;
        for (round, to) in (0..SMOOTHING_ROUNDS).zip([&odd, &surface].into_iter().cycle()) {
            let call = screen(Step::Smooth, &[from, &ball_surfaces], &[]);
            let calls = vec![ReadyCall { instances: round..round + 1, ..call }];
            passes.push(Pass { colors: vec![to.clone()], depth: None, first_depth: None, calls });
            from = to;
        }
        passes.push(Pass {
            colors: vec![nearest.clone()],
            depth: Some(clip.clone()),
            first_depth: Some(0),
            calls: vec![screen(Step::Coarsen, &[&scene_depths, &surface], &[])],
        });
        passes.push(Pass {
            colors: sums.to_vec(),
            depth: Some(clip),
            first_depth: None,
            calls: for_particles(screen(Step::Volume, &[&nearest], &[])),
        });

        let [absorption, tint, thickness] = &sums;
        let read = [
            &scene_color,
            &scene_depths,
            &surface,
            &ball_surfaces,
            absorption,
            tint,
            thickness,
            &nearest,
        ];
        let shade = screen(Step::Shade, &read, &[sky.as_entire_binding()]);
        let shade = ReadyCall { is_lit: plan.passes.is_lit, ..shade };
        Self { copy_scene, scene: [scene_color, scene_depths], passes, shade }
    }
}

fn texture_of(
    device: &RenderDevice,
    textures: &mut TextureCache,
    size: UVec2,
    format: TextureFormat,
) -> TextureView {
    let descriptor = TextureDescriptor {
        label: Some("opencl_liquid"),
        size: size.to_extents(),
        mip_level_count: 1,
        sample_count: 1,
        dimension: TextureDimension::D2,
        format,
        usage: TextureUsages::TEXTURE_BINDING | TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
    };
    textures.get(device, descriptor).default_view
}
