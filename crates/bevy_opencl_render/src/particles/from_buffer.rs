//! Drawing a user's own buffer.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClErrorKind, ClQueue, KernelArgs, WorkSize, runtime::UntypedBuffer,
};
use bevy_opencl_style::ParticleStyle;
use bytemuck::Pod;

use super::Kernels;
use crate::{DrawsParticles, LoadedStyle, ParticleCloud, ParticleWriter, RecordLayout};

const WORD: usize = 4;

/// Draws each element of a buffer as a particle, in this entity's [`ParticleStyle`].
///
/// An element starts with three floats, its position relative to the entity's transform. One whose
/// position is NaN or infinite is not drawn.
#[derive(Component, Clone, Debug)]
#[require(ParticleStyle, DrawsParticles, LoadedStyle)]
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

pub(super) fn send(
    mut writer: ParticleWriter,
    mut queue: ResMut<ClQueue>,
    (kernels, server): (Res<Kernels>, Res<AssetServer>),
    mut sources: Query<(
        Entity,
        &ClParticles,
        &InheritedVisibility,
        &ParticleStyle,
        &mut LoadedStyle,
    )>,
) {
    let (mut clouds, mut drawn) = (Vec::new(), Vec::new());
    let kernel = queue.kernel(&kernels.pack);
    for (entity, source, visibility, style, mut loaded) in &mut sources {
        let style = loaded.get(entity, style, &server, &mut queue);
        let report = |error| queue.report(Some(entity), error);
        let is_shown = source.validate().map_err(report).is_ok() && visibility.get();
        let is_ready = kernel.is_some() && !queue.is_waiting(&source.buffer);
        if let Some(style) = style.filter(|_| is_shown && is_ready) {
            let count = source.count.try_into().unwrap_or(u32::MAX);
            let layout = RecordLayout { has_colors: source.has_colors, ..default() };
            clouds.push(ParticleCloud { entity, style, count, layout, is_local: true });
            drawn.push((entity, source));
        }
    }
    let views = writer.views();
    let Some((frame, kernel)) = writer.open(&mut queue, &views, clouds).zip(kernel) else { return };
    for ((entity, source), first) in drawn.into_iter().zip(frame.first_records()) {
        let Some(first) = first else { continue };
        let args = KernelArgs::new()
            .with("source", &source.buffer)
            .with("stride", (source.buffer.element_size() / WORD) as u32)
            .with("position_offset", (source.position_offset / WORD) as u32)
            .with("value_offset", source.value_offset.map_or(-1, |offset| (offset / WORD) as i32))
            .with("count", source.count as u32)
            .with("records", frame.buffer())
            .with("first", first);
        let size = WorkSize::covering(source.count, kernel.max_group_size().min(256));
        queue.try_launch(&kernels.pack, &size, &args, Some(entity));
    }
    if let Err(error) = frame.send(&mut queue) {
        queue.report(None, error);
    }
}
