//! How a simulation hands its particles to the renderer.

use std::sync::Arc;

use bevy::{
    camera::{primitives::Frustum, visibility::RenderLayers},
    ecs::system::SystemParam,
    prelude::*,
};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClQueue};
use bevy_opencl_style::ParticleStyle;

use super::{
    Kernels,
    sort::{Sort, SortBuffers},
    splats, tables,
    views::{ParticleViews, View},
};
use crate::{
    ClTransport, HandoffSender, OpenFrame, handoff,
    transport::{Receivers, Registry},
};

/// Particles of one entity and one style.
#[derive(Clone, Debug)]
pub struct ParticleCloud {
    /// The [`DrawsParticles`](crate::DrawsParticles) entity whose visibility and layers apply.
    pub entity: Entity,
    /// A valid, loaded style. Clouds that share the `Arc` share its tables.
    pub style: Arc<ParticleStyle>,
    /// How many particles.
    pub count: u32,
    /// What each one's records hold.
    pub layout: RecordLayout,
    /// They are relative to the entity's transform, and not in world space.
    pub is_local: bool,
}

/// A particle is a run of `Vec4` records, in the order of these fields.
///
/// The first has the position and the value for the style's curves; a position that is not finite is
/// not drawn. The points of a trail come last, newest first, each with how far along the trail it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordLayout {
    /// The value's bits are an sRGB colour, with red in the lowest byte. The curves are read at 0.
    pub has_colors: bool,
    /// A record has the velocity and the rotation.
    pub has_motion: bool,
    /// A record has a colour as four 16-bit floats, a size, and 32 random bits.
    pub has_look: bool,
    /// One record has a unit quaternion, and the next a positive scale on three axes. A mesh takes
    /// them in place of the style's facing and rotations; other geometry ignores them.
    pub has_pose: bool,
}

impl ParticleCloud {
    /// The records of each particle.
    pub fn stride(&self) -> u32 {
        let RecordLayout { has_motion, has_look, has_pose, .. } = self.layout;
        let extras = u32::from(has_motion) + u32::from(has_look) + 2 * u32::from(has_pose);
        1 + extras + self.style.trail_points()
    }
}

/// What the records of a hand-off frame are.
#[derive(Default)]
pub(super) struct Frame {
    pub clouds: Vec<Placed>,
    /// Each camera, and the record at which its order of the sorted particles starts.
    pub orders: Vec<(Entity, u32)>,
    pub sorted_count: u32,
}

pub(super) struct Placed {
    pub cloud: ParticleCloud,
    pub first_record: u32,
    /// Where its part of each order starts, if it is sorted.
    pub first_in_order: Option<u32>,
}

pub(super) type Streams = Receivers<Frame>;

struct Stream(HandoffSender<Vec4, Frame>, SortBuffers);

impl FromWorld for Stream {
    fn from_world(world: &mut World) -> Self {
        Self(world.get_resource().map_or_else(|| handoff().0, Registry::open), default())
    }
}

/// Draws the particles of a simulation that writes their records itself. Use it in
/// [`ClPostUpdate`](bevy_opencl_ecs::ClPostUpdate), if there is a [`ClTransport`].
#[derive(SystemParam)]
pub struct ParticleWriter<'w, 's> {
    stream: Local<'s, Stream>,
    transport: Res<'w, ClTransport>,
    kernels: Res<'w, Kernels>,
    cameras:
        Query<'w, 's, (Entity, &'static Camera, &'static Frustum, Option<&'static RenderLayers>)>,
    transforms: Query<'w, 's, &'static GlobalTransform>,
}

impl ParticleWriter<'_, '_> {
    /// Starts the builds that drawing in `style` needs, so that its first frame holds up nothing.
    pub fn warm_up(queue: &mut ClQueue, style: &ParticleStyle) {
        Sort::warm_up(queue, style);
    }

    /// The cameras of this frame.
    pub fn views(&self) -> ParticleViews {
        let active = self.cameras.iter().filter(|(_, camera, ..)| camera.is_active);
        let view = |(camera, _, frustum, layers): (_, _, &Frustum, Option<&RenderLayers>)| View {
            camera,
            layers: layers.cloned().unwrap_or_default(),
            frustum: *frustum,
            transform: self.transforms.get(camera).copied().unwrap_or_default(),
        };
        ParticleViews(active.map(view).collect())
    }

    /// Opens a frame for `clouds`, in every step, even with none. `None` means that there is nothing
    /// to write. Errors are reported.
    pub fn open(
        &mut self,
        queue: &mut ClQueue,
        views: &ParticleViews,
        clouds: Vec<ParticleCloud>,
    ) -> Option<OpenParticles> {
        let most =
            if clouds.is_empty() { 0 } else { tables::longest_run(&self.transport.limits()) };
        let (mut frame, mut first_records, mut len) = (Frame::default(), Vec::new(), 0_u64);
        for cloud in clouds {
            let records = u64::from(cloud.count) * u64::from(cloud.stride());
            let rule = format_args!("at most {} in this style on this GPU", most / cloud.stride());
            let fits = records <= most.into() || splats::can_draw(&cloud);
            let checked = ClErrorKind::require(fits, "the count to draw", rule, cloud.count);
            let placed = checked.map_err(|error| queue.report(Some(cloud.entity), error)).ok();
            let first_record = len as u32;
            first_records.push(placed.map(|()| first_record));
            if placed.is_some() {
                frame.clouds.push(Placed { cloud, first_record, first_in_order: None });
                len += records;
            }
        }
        let Stream(sender, buffers) = &mut *self.stream;
        let sort = Sort::plan(
            &mut frame,
            &mut len,
            views,
            &self.transforms,
            (buffers, &self.kernels, queue),
        );
        let opened = sender.open(queue, &self.transport, len as usize);
        let open = opened.map_err(|error| queue.report(None, error)).ok()??;
        Some(OpenParticles { open, frame, first_records, sort })
    }
}

/// A frame whose records kernels can write. Dropping it sends nothing.
pub struct OpenParticles {
    open: OpenFrame<Vec4, Frame>,
    frame: Frame,
    first_records: Vec<Option<u32>>,
    sort: Option<Sort>,
}

impl OpenParticles {
    /// The buffer to write. It holds leftovers of other frames.
    pub fn buffer(&self) -> &ClBuffer<Vec4> {
        self.open.buffer()
    }

    /// Where each cloud's records start, unless it cannot be drawn.
    pub fn first_records(&self) -> impl Iterator<Item = Option<u32>> {
        self.first_records.iter().copied()
    }

    /// Sorts what needs it, and sends the frame, once the commands enqueued so far have run.
    pub fn send(self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        if let Some(sort) = self.sort {
            sort.enqueue(queue, self.open.buffer(), &self.frame)?;
        }
        self.open.send(queue, self.frame)
    }
}
