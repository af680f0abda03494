//! Receives each stream's frame, and decides what every view draws and how.

use bevy::{
    camera::visibility::RenderLayers,
    core_pipeline::{core_2d::Transparent2d, core_3d::Transparent3d},
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{
        camera::ExtractedCamera,
        render_phase::ViewSortedRenderPhases,
        render_resource::TextureUsages,
        renderer::{RenderDevice, RenderQueue},
        sync_world::MainEntity,
        view::{ExtractedView, ResolvedCompositingSpace},
    },
};

use super::{
    errand::Errand,
    extract::Entities,
    splats,
    stream::Streams,
    styles::Styles,
    surfaces,
    tables::{self, Shown},
};
use crate::{DrawableFrame, transport::Takeover};

#[derive(Resource, Default)]
pub(super) struct Plans {
    /// By view.
    pub splats: EntityHashMap<splats::Plan>,
    pub surfaces: Vec<surfaces::Plan>,
    /// The buffers of the styles and their keys, if anything is drawn.
    pub styles: Option<[wgpu::Buffer; 2]>,
    pub window: u32,
    /// No entity is left, so the renderer's buffers can go.
    pub is_idle: bool,
    /// In the frame before, which leaves one frame for tidying up.
    was_idle: bool,
    style_tables: Styles,
}

/// The submission that takes over this frame's records.
#[derive(Resource, Default)]
pub(super) struct Receiving(Option<Errand<()>>);

/// A camera's view.
pub(super) struct Camera<'a> {
    pub entity: Entity,
    pub main_entity: MainEntity,
    pub camera: &'a ExtractedCamera,
    pub view: &'a ExtractedView,
    pub msaa: Msaa,
    pub space: Option<&'a ResolvedCompositingSpace>,
}

/// Skipping a system spares the thread pool a task, which is most of what an idle plugin costs.
pub(super) fn has_work(entities: Res<Entities>, plans: Res<Plans>) -> bool {
    !entities.visible.is_empty() || has_plans(plans)
}

pub(super) fn has_plans(plans: Res<Plans>) -> bool {
    !(plans.is_idle && plans.was_idle)
}

pub(super) fn have_news(streams: Res<Streams>, receiving: Res<Receiving>) -> bool {
    streams.have_news() || receiving.0.is_some()
}

pub(super) fn receive(
    (mut streams, mut receiving): (ResMut<Streams>, ResMut<Receiving>),
    drawable: Res<DrawableFrame>,
) {
    let takeovers = streams.advance(*drawable);
    receiving.0 = (!takeovers.is_empty())
        .then(|| Errand::start(move || takeovers.into_iter().for_each(Takeover::submit)));
}

pub(super) fn finish_receiving(mut receiving: ResMut<Receiving>) {
    receiving.0 = None;
}

pub(super) fn queue_views(
    (mut plans, streams): (ResMut<Plans>, Res<Streams>),
    (mut splat_queue, mut surface_queue): (splats::Queue, surfaces::Queue),
    mut phases_3d: ResMut<ViewSortedRenderPhases<Transparent3d>>,
    mut phases_2d: ResMut<ViewSortedRenderPhases<Transparent2d>>,
    mut views: Query<(
        (Entity, &MainEntity, &ExtractedCamera, &ExtractedView, &Msaa),
        Option<&mut Camera3d>,
        Option<&RenderLayers>,
        Option<&ResolvedCompositingSpace>,
    )>,
    (device, queue): (Res<RenderDevice>, Res<RenderQueue>),
    entities: Res<Entities>,
) {
    let (plans, limits) = (&mut *plans, device.limits());
    plans.was_idle = std::mem::replace(&mut plans.is_idle, entities.visible.is_empty());
    plans.window = tables::window(&limits);
    plans.splats.clear();
    plans.surfaces.clear();
    plans.style_tables.clear();
    plans.styles = None;
    if plans.is_idle {
        return;
    }

    let mut shown = Vec::new();
    for (records, frame) in streams.open.iter().filter_map(|stream| stream.current()) {
        shown.extend(frame.clouds.iter().filter_map(|placed| {
            let (transform, layers) = entities.visible.get(&placed.cloud.entity)?;
            let style = plans.style_tables.index_of(&placed.cloud.style);
            Some(Shown { records, frame, placed, transform, layers, style })
        }));
    }
    plans.styles = (!shown.is_empty()).then(|| plans.style_tables.upload(&device, &queue));
    for ((entity, &main_entity, camera, view, &msaa), camera_3d, layers, space) in &mut views {
        let camera = Camera { entity, main_entity, camera, view, msaa, space };
        let seen = shown.iter().filter(|shown| shown.layers.intersects(layers.unwrap_or_default()));
        if let Some(phase) = phases_2d.get_mut(&view.retained_view_entity) {
            plans.surfaces.extend(surface_queue.in_2d(
                &camera,
                seen.collect(),
                phase,
                plans.window,
            ));
        } else if let Some((phase, mut camera_3d)) =
            phases_3d.get_mut(&view.retained_view_entity).zip(camera_3d)
        {
            let usages = TextureUsages::from(camera_3d.depth_texture_usages);
            let read = TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC;
            camera_3d.depth_texture_usages = (usages | read).into();
            let (plain, others) = splats::choose(seen, view, phase);
            let plan = splat_queue.plan(&camera, plain, phase, entities.rasterizer, &limits);
            plans.splats.extend(plan.map(|plan| (entity, plan)));
            plans.surfaces.extend(surface_queue.in_3d(&camera, others, phase, plans.window));
        }
    }
    plans.surfaces.extend(surface_queue.in_shadow_maps(&shown, plans.window));
}
