//! Drawing a user's own buffer.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClErrorKind, ClKernel, ClProgram, ClQueue, KernelArgs, WorkSize,
    runtime::UntypedBuffer,
};
use bytemuck::Pod;

use crate::{ClTransport, ParticleCloud, ParticleStream, ParticleStyle};

const WORD: usize = 4;

/// Draws each element of a buffer as a particle, in this entity's [`ParticleStyle`].
///
/// An element starts with three floats, its position relative to the entity's transform. One whose
/// position is NaN or infinite is not drawn.
#[derive(Component, Clone, Debug)]
#[require(ParticleStyle)]
pub struct ClParticles {
    buffer: UntypedBuffer,
    count: usize,
    position_offset: usize,
    value_offset: Option<usize>,
    has_colors: bool,
}

impl ClParticles {
    /// Draws all of `buffer`, with the value 0 for every particle.
    pub fn new<T: Pod>(buffer: &ClBuffer<T>) -> Self {
        let (count, buffer) = (buffer.len(), buffer.untyped().clone());
        Self { buffer, count, position_offset: 0, value_offset: None, has_colors: false }
    }

    /// Reads the position from this byte offset in each element.
    #[must_use]
    pub fn with_position_at(self, offset: usize) -> Self {
        Self { position_offset: offset, ..self }
    }

    /// Reads a float from this byte offset, 12 for a `Vec4`'s `w`, which picks among the style's
    /// colours.
    #[must_use]
    pub fn with_value_at(self, offset: usize) -> Self {
        Self { value_offset: Some(offset), has_colors: false, ..self }
    }

    /// Reads four bytes of sRGB and alpha (a `uchar4`) from this byte offset. The style's first
    /// colour tints them.
    #[must_use]
    pub fn with_color_at(self, offset: usize) -> Self {
        Self { value_offset: Some(offset), has_colors: true, ..self }
    }

    /// Draws at most the first `count` elements.
    pub fn set_count(&mut self, count: usize) {
        self.count = count.min(self.buffer.len());
    }

    fn validate(&self) -> Result<(), ClErrorKind> {
        let stride = self.buffer.element_size();
        let has_layout = stride >= 3 * WORD && stride.is_multiple_of(WORD);
        ClErrorKind::require(
            has_layout,
            "ClParticles::new",
            "given elements whose size in bytes is a multiple of 4 from 12 up",
            stride,
        )?;
        let value_field = if self.has_colors {
            "ClParticles::with_color_at"
        } else {
            "ClParticles::with_value_at"
        };
        let fields = [
            ("ClParticles::with_position_at", Some(self.position_offset), 3),
            (value_field, self.value_offset, 1),
        ];
        for (field, offset, words) in fields {
            let (offset, last) = (offset.unwrap_or(0), stride - words * WORD);
            let fits = offset <= last && offset.is_multiple_of(WORD);
            ClErrorKind::require(
                fits,
                field,
                format_args!(
                    "a multiple of 4 that leaves room for {} bytes in an element of {stride}",
                    words * WORD
                ),
                offset,
            )?;
        }
        Ok(())
    }
}

#[derive(Resource)]
pub(super) struct PackKernel(ClKernel);

impl FromWorld for PackKernel {
    fn from_world(world: &mut World) -> Self {
        let program =
            world.add_asset(ClProgram::new("bevy_opencl/pack.cl", include_str!("pack.cl")));
        Self(ClKernel::new(program, "pack_particles"))
    }
}

pub(super) fn send(
    mut stream: Local<ParticleStream>,
    mut queue: ResMut<ClQueue>,
    transport: Res<ClTransport>,
    pack: Res<PackKernel>,
    sources: Query<(Entity, &ClParticles, &InheritedVisibility)>,
) {
    let Some(kernel) = queue.kernel(&pack.0) else { return };
    let mut drawn = Vec::new();
    for (entity, source, visibility) in &sources {
        match source.validate() {
            Err(error) => queue.report(Some(entity), error),
            Ok(()) if visibility.get() && !queue.is_waiting(&source.buffer) => {
                drawn.push((entity, source))
            }
            Ok(()) => {}
        }
    }
    let total = drawn.iter().map(|(_, source)| source.count).fold(0, usize::saturating_add);
    let sent = stream.open(&queue, &transport, total).and_then(|frame| {
        let Some(frame) = frame else { return Ok(()) };
        let (mut clouds, mut first) = (Vec::new(), 0_u32);
        for (entity, source) in drawn {
            let count = source.count as u32;
            let args = KernelArgs::new()
                .with("source", &source.buffer)
                .with("stride", (source.buffer.element_size() / WORD) as u32)
                .with("position_offset", (source.position_offset / WORD) as u32)
                .with(
                    "value_offset",
                    source.value_offset.map_or(-1, |offset| (offset / WORD) as i32),
                )
                .with("count", count)
                .with("records", frame.buffer())
                .with("first", first);
            let size = WorkSize::covering(source.count, kernel.max_group_size().min(256));
            queue.try_launch(&pack.0, &size, &args, Some(entity));
            clouds.push(ParticleCloud {
                entity,
                count,
                is_local: true,
                has_colors: source.has_colors,
            });
            first += count;
        }
        frame.send(&mut queue, clouds)
    });
    if let Err(error) = sent {
        queue.report(None, error);
    }
}
