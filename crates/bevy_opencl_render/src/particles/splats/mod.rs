//! Plain additive particles in 3D.
//!
//! A compute pass projects every particle. It adds the small ones to a light buffer with atomics,
//! and lists the large ones. One item in the transparent phase then draws the light buffer and a
//! quad for each listed particle.

mod draw;
mod pipelines;
mod prepare;

use bevy::{
    asset::embedded_asset,
    core_pipeline::{
        Core3d,
        core_3d::{Transparent3d, TransparentSortingInfo3d},
    },
    ecs::system::SystemParam,
    prelude::*,
    render::{
        GpuResourceAppExt, RenderApp,
        render_phase::{AddRenderCommand, DrawFunctions, PhaseItemExtraIndex, SortedRenderPhase},
        render_resource::PipelineCache,
        view::ExtractedView,
    },
    shader::load_shader_library,
};
use bevy_opencl_style::{ParticleBlend, ParticleFacing, ParticleGeometry};
use pipelines::{Pipelines, ViewPipelines};
pub(super) use prepare::prepare;

use super::{
    ParticleCloud,
    queue::Camera,
    surfaces::DepthIsFinal,
    tables::{self, Batch, Batches, Shown},
};

/// With fewer particles than one to this many pixels, quads cost less than a light buffer's
/// clearing and drawing.
const PIXELS_PER_PARTICLE: u64 = 64;

/// A larger one is splatted even where that puts it out of order.
const SMALL_CLOUD: u32 = 100_000;

/// How plain additive particles up to 8 pixels wide are drawn. Larger ones are always quads. Both
/// ways light the same pixels, so this is a matter of speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rasterizer {
    /// Splats, except in an HDR view that has few particles.
    #[default]
    Auto,
    /// A compute shader adds them up.
    Splats,
    /// The GPU's rasteriser draws them.
    Quads,
}

pub(super) fn plugin(app: &mut App) {
    load_shader_library!(app, "footprint.wesl");
    load_shader_library!(app, "light.wesl");
    embedded_asset!(app, "splat.wesl");
    embedded_asset!(app, "draw.wesl");
    app.sub_app_mut(RenderApp)
        .init_gpu_resource::<prepare::Scratch>()
        .init_gpu_resource::<Pipelines>()
        .add_render_command::<Transparent3d, draw::DrawParticles>()
        .add_systems(Core3d, draw::splat.run_if(prepare::has_work).in_set(DepthIsFinal));
}

pub(super) fn can_draw(ParticleCloud { style, layout, .. }: &ParticleCloud) -> bool {
    let is_upright = style.round || !layout.has_motion && style.rotations.is_empty();
    (style.blend, style.facing) == (ParticleBlend::Add, ParticleFacing::Camera)
        && style.geometry == ParticleGeometry::Quad
        && (style.aspect, style.softness) == (1.0, 0.0)
        && style.texture.is_none()
        && style.lighting.is_none()
        && is_upright
}

/// Parts a view's clouds into those to splat, the one that places them all coming first, and the rest.
///
/// Splats are one item of the phase. Where translucent things lie between small clouds, only the
/// clouds in the fullest gap are splatted, so that the others sort as they should.
pub(super) fn choose<'a>(
    seen: impl Iterator<Item = &'a Shown<'a>>,
    view: &ExtractedView,
    phase: &SortedRenderPhase<Transparent3d>,
) -> (Vec<&'a Shown<'a>>, Vec<&'a Shown<'a>>) {
    let (mut plain, mut others): (Vec<_>, Vec<_>) = seen.partition(|it| can_draw(&it.placed.cloud));
    let ranges = view.rangefinder3d();
    let distance = |shown: &Shown| ranges.distance(&shown.transform.translation.into());
    let covers = |shown: &&&Shown| {
        let blend = shown.placed.cloud.style.blend;
        blend != ParticleBlend::Add && !blend.is_solid()
    };
    let items = phase.items.values().map(|item| item.sorting_info.sort_distance(&ranges));
    let mut dividers =
        Vec::from_iter(items.chain(others.iter().filter(covers).map(|it| distance(it))));
    if !dividers.is_empty() && plain.len() > 1 {
        dividers.sort_unstable_by(f32::total_cmp);
        let gap_of =
            |shown: &Shown| dividers.partition_point(|divider| *divider <= distance(shown));
        let mut counts = vec![0; dividers.len() + 1];
        plain.iter().for_each(|shown| counts[gap_of(shown)] += u64::from(shown.placed.cloud.count));
        let fullest = (0..counts.len()).max_by_key(|gap| counts[*gap]);
        let is_apart = |shown: &Shown| Some(gap_of(shown)) != fullest;
        others.extend(
            plain.extract_if(.., |it| is_apart(it) && it.placed.cloud.count <= SMALL_CLOUD),
        );
        plain.sort_by_key(|shown| is_apart(shown));
    }
    (plain, others)
}

pub(super) struct Plan {
    batches: Vec<Batch>,
    pipelines: ViewPipelines,
    size: UVec2,
    splats: bool,
}

#[derive(SystemParam)]
pub(super) struct Queue<'w> {
    pipelines: ResMut<'w, Pipelines>,
    cache: Res<'w, PipelineCache>,
    draw_functions: Res<'w, DrawFunctions<Transparent3d>>,
}

impl Queue<'_> {
    pub fn plan(
        &mut self,
        camera: &Camera,
        clouds: Vec<&Shown>,
        phase: &mut SortedRenderPhase<Transparent3d>,
        rasterizer: Rasterizer,
        limits: &wgpu::Limits,
    ) -> Option<Plan> {
        // Before there is a frame, so that the first one is drawn on time.
        let pipelines =
            self.pipelines.for_view(&self.cache, camera.view.target_format, camera.msaa);
        let mut batches = Batches::new(tables::window(limits), None);
        clouds.iter().for_each(|shown| batches.add(shown, |count| count, |_, _| {}));
        let particles: u64 = batches.list.iter().map(|batch| u64::from(batch.instances)).sum();
        if particles == 0 {
            return None;
        }
        phase.add_transient(Transparent3d {
            sorting_info: TransparentSortingInfo3d::Sorted {
                mesh_center: clouds[0].transform.translation.into(),
                depth_bias: 0.0,
            },
            distance: 0.0,
            pipeline: pipelines.quads,
            entity: (camera.entity, camera.main_entity),
            draw_function: self.draw_functions.read().id::<draw::DrawParticles>(),
            batch_range: 0..1,
            extra_index: PhaseItemExtraIndex::None,
            indexed: false,
        });
        let size = camera.view.viewport.zw();
        let pixels = size.as_u64vec2().element_product();
        let wants_splats = match rasterizer {
            // An 8-bit target rounds after each quad, so faint particles would change with the way.
            Rasterizer::Auto => !camera.camera.hdr || particles * PIXELS_PER_PARTICLE >= pixels,
            rasterizer => rasterizer == Rasterizer::Splats,
        };
        let has_room =
            pixels * prepare::LIGHT_BYTES_PER_PIXEL <= limits.max_storage_buffer_binding_size;
        Some(Plan { batches: batches.list, pipelines, size, splats: wants_splats && has_room })
    }
}
