//! Puts a view's clouds in order, among its other translucent things, and joins them into calls.

use std::ops::Range;

use bevy::{
    camera::{MainPassResolutionOverride, visibility::RenderLayers},
    core_pipeline::{
        core_2d::Transparent2d,
        core_3d::{Transparent3d, TransparentSortingInfo3d},
    },
    ecs::system::SystemParam,
    math::FloatOrd,
    prelude::*,
    render::{
        mesh::RenderMesh,
        render_asset::RenderAssets,
        render_phase::{DrawFunctions, PhaseItemExtraIndex, SortedRenderPhase},
        render_resource::{CachedRenderPipelineId, PipelineCache},
        sync_world::MainEntity,
    },
};
use bevy_opencl_style::ParticleBlend;

use super::{
    draw::DrawRun,
    lights::Lights,
    liquid,
    material::{Blend, Material, instances_for},
    pipelines::{Pipelines, Target},
};
use crate::particles::{
    queue::Camera,
    tables::{Batches, Shown},
};

pub(in crate::particles) struct Plan {
    /// A camera's view, or all the shadow maps that have the same layers.
    pub(super) views: Vec<Entity>,
    pub(super) target: Target,
    pub(super) batches: Batches,
    /// The first is drawn in a pass of its own. Each of the others is an item of a sorted phase.
    pub(super) runs: Vec<Vec<Call>>,
    pub(super) liquid: Option<liquid::Plan>,
}

pub(super) struct Call {
    pub pipeline: CachedRenderPipelineId,
    pub material: Material,
    pub batch: usize,
    pub instances: Range<u32>,
}

/// Greater distances are drawn later.
struct Entry<'a> {
    shown: &'a Shown<'a>,
    material: Material,
    distance: f32,
}

#[derive(SystemParam)]
pub(in crate::particles) struct Queue<'w, 's> {
    pipelines: ResMut<'w, Pipelines>,
    liquid_pipelines: ResMut<'w, liquid::Pipelines>,
    cache: Res<'w, PipelineCache>,
    clear_color: Res<'w, ClearColor>,
    resolutions: Query<'w, 's, &'static MainPassResolutionOverride>,
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    lights: Lights<'w, 's>,
    functions_3d: Res<'w, DrawFunctions<Transparent3d>>,
    functions_2d: Res<'w, DrawFunctions<Transparent2d>>,
}

/// A phase's items are keyed by entity. This one stands for the run's index.
fn key_of_run(index: usize) -> (Entity, MainEntity) {
    (Entity::from_raw_u32(index as u32).unwrap_or(Entity::PLACEHOLDER), Entity::PLACEHOLDER.into())
}

impl Queue<'_, '_> {
    pub fn in_3d(
        &mut self,
        camera: &Camera,
        clouds: Vec<&Shown>,
        phase: &mut SortedRenderPhase<Transparent3d>,
        window: u32,
    ) -> Option<Plan> {
        clouds.first()?;
        let (lighting, ranges) = (self.lights.key_of(camera.view), camera.view.rangefinder3d());
        let (liquids, clouds): (Vec<_>, Vec<_>) = clouds.into_iter().partition(|shown| {
            matches!(shown.placed.cloud.style.blend, ParticleBlend::Liquid { .. })
        });
        let entries = clouds.into_iter().map(|shown| Entry {
            shown,
            material: Material::of(&shown.placed.cloud, true, lighting.is_some()),
            distance: ranges.distance(&shown.transform.translation.into()),
        });
        let (mut solids, entries): (Vec<_>, _) =
            entries.partition(|entry| entry.material.shading.blend == Blend::Solid);
        let others = phase.items.values().map(|item| item.sorting_info.sort_distance(&ranges));
        let mut plan = Plan::for_camera(camera, [false; 2], lighting, window);
        self.add_run(&mut plan, &mut solids);
        plan.liquid = self.liquid(camera, &mut plan, &liquids);
        for (run, first) in self.add_sorted_runs(&mut plan, entries, others.collect()) {
            let mesh_center = first.shown.transform.translation.into();
            phase.add_transient(Transparent3d {
                sorting_info: TransparentSortingInfo3d::Sorted { mesh_center, depth_bias: 0.0 },
                distance: first.distance,
                pipeline: CachedRenderPipelineId::INVALID,
                entity: key_of_run(run),
                draw_function: self.functions_3d.read().id::<DrawRun>(),
                batch_range: 0..1,
                extra_index: PhaseItemExtraIndex::None,
                indexed: true,
            });
        }
        Some(plan)
    }

    pub fn in_2d(
        &mut self,
        camera: &Camera,
        clouds: Vec<&Shown>,
        phase: &mut SortedRenderPhase<Transparent2d>,
        window: u32,
    ) -> Option<Plan> {
        clouds.first()?;
        let entries = clouds.into_iter().map(|shown| Entry {
            shown,
            material: Material::of(&shown.placed.cloud, false, false),
            distance: shown.transform.translation.z,
        });
        let others = phase.items.values().map(|item| item.sort_key.0);
        let spaces = Target::spaces_of(camera.space.and_then(|space| space.0));
        let mut plan = Plan::for_camera(camera, spaces, None, window);
        plan.runs.push(Vec::new());
        for (run, first) in self.add_sorted_runs(&mut plan, entries.collect(), others.collect()) {
            phase.add_transient(Transparent2d {
                sort_key: FloatOrd(first.distance),
                pipeline: CachedRenderPipelineId::INVALID,
                entity: key_of_run(run),
                draw_function: self.functions_2d.read().id::<DrawRun>(),
                batch_range: 0..1,
                extracted_index: usize::MAX,
                extra_index: PhaseItemExtraIndex::None,
                indexed: true,
            });
        }
        Some(plan)
    }

    pub fn in_shadow_maps(&mut self, clouds: &[Shown], window: u32) -> Vec<Plan> {
        let casters = clouds.iter().filter(|shown| shown.placed.cloud.style.casts_shadows);
        let mut groups: Vec<(RenderLayers, Vec<Entity>)> = Vec::new();
        for (view, layers) in
            casters.clone().next().into_iter().flat_map(|_| self.lights.shadow_views())
        {
            match groups.iter_mut().find(|(known, _)| *known == layers) {
                Some((_, views)) => views.push(view),
                None => groups.push((layers, vec![view])),
            }
        }
        let plan_for = |(layers, views): (RenderLayers, _)| {
            let batches = Batches::new(window, None);
            let mut plan =
                Plan { views, target: Target::SHADOW_MAP, batches, runs: Vec::new(), liquid: None };
            let entries =
                casters.clone().filter(|shown| shown.layers.intersects(&layers)).map(|shown| {
                    let mut material = Material::of(&shown.placed.cloud, false, false);
                    material.shading.blend = Blend::Solid;
                    Entry { shown, material, distance: 0.0 }
                });
            self.add_run(&mut plan, &mut Vec::from_iter(entries));
            plan
        };
        groups.into_iter().map(plan_for).collect()
    }

    fn liquid(
        &mut self,
        camera: &Camera,
        plan: &mut Plan,
        clouds: &[&Shown],
    ) -> Option<liquid::Plan> {
        let mut instances: Vec<(usize, Range<u32>)> = Vec::new();
        for shown in clouds {
            let instances_for = |count| instances_for(&shown.placed.cloud.style, count);
            plan.batches.add(shown, instances_for, |batch, added| match instances.last_mut() {
                Some((last, range)) if *last == batch => range.end = added.end,
                _ => instances.push((batch, added)),
            });
        }
        instances.first()?;
        let is_lit = clouds.iter().any(|shown| shown.placed.cloud.style.lighting.is_some());
        let target = Target { lighting: plan.target.lighting.filter(|_| is_lit), ..plan.target };
        let passes =
            self.liquid_pipelines.get((&self.cache, &self.lights), &self.pipelines, target)?;
        let size = self.resolutions.get(camera.entity).map_or(camera.view.viewport.zw(), |it| it.0);
        let sky = match camera.camera.clear_color {
            ClearColorConfig::Custom(color) => color,
            ClearColorConfig::Default | ClearColorConfig::None => self.clear_color.0,
        };
        Some(liquid::Plan { passes, instances, size, sky: sky.into() })
    }

    /// Starts a run wherever one of `others` lies between two clouds. Returns each one's index and
    /// its first cloud.
    fn add_sorted_runs<'a>(
        &mut self,
        plan: &mut Plan,
        mut entries: Vec<Entry<'a>>,
        mut others: Vec<f32>,
    ) -> Vec<(usize, Entry<'a>)> {
        entries.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        others.sort_unstable_by(f32::total_cmp);
        let behind = |entry: &Entry| others.partition_point(|other| *other <= entry.distance);
        let add = |run: &mut [Entry<'a>]| {
            let first = Entry { ..run[0] };
            self.add_run(plan, run);
            (plan.runs.len() - 1, first)
        };
        entries.chunk_by_mut(|a, b| behind(a) == behind(b)).map(add).collect()
    }

    fn add_run(&mut self, plan: &mut Plan, entries: &mut [Entry]) {
        // Neighbours whose order makes no difference are grouped by material.
        let commute = |a: &Entry, b: &Entry| {
            let blend = a.material.shading.blend;
            blend == b.material.shading.blend
                && !matches!(blend, Blend::Alpha | Blend::Premultiplied)
        };
        entries.chunk_by_mut(commute).for_each(|chunk| chunk.sort_by_key(|entry| entry.material));
        let mut calls: Vec<Call> = Vec::new();
        for alike in entries.chunk_by(|a, b| a.material == b.material) {
            let material = alike[0].material;
            let Some(pipeline) = self.pipeline_for(plan.target, material) else { continue };
            for Entry { shown, .. } in alike {
                let instances_for = |count| instances_for(&shown.placed.cloud.style, count);
                plan.batches.add(shown, instances_for, |batch, instances| match calls.last_mut() {
                    Some(last) if last.material == material && last.batch == batch => {
                        last.instances.end = instances.end
                    }
                    _ => calls.push(Call { pipeline, material, batch, instances }),
                });
            }
        }
        plan.runs.push(calls);
    }

    /// `None` while its mesh loads.
    fn pipeline_for(
        &mut self,
        target: Target,
        material: Material,
    ) -> Option<CachedRenderPipelineId> {
        let mesh = material.mesh.map_or(Some(None), |mesh| self.meshes.get(mesh).map(Some))?;
        self.pipelines.get((&self.cache, &self.lights), target, material.shading, mesh)
    }
}

impl Plan {
    fn for_camera(camera: &Camera, spaces: [bool; 2], lighting: Option<u64>, window: u32) -> Self {
        let (format, samples) = (Some(camera.view.target_format), camera.msaa.samples());
        Self {
            views: vec![camera.entity],
            target: Target { format, samples, spaces, lighting },
            batches: Batches::new(window, Some(camera.main_entity.id())),
            runs: Vec::new(),
            liquid: None,
        }
    }
}
