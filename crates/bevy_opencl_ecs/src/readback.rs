use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_runtime::{Area, Error, HostData, UntypedBuffer};
use bytemuck::Pod;

use crate::{ClCommand, ClQueue, ClSideQueue};

/// Downloads a buffer after the frame's kernels, and triggers [`ClResult`] on this entity.
#[derive(Component, Clone)]
pub struct ClReadback {
    buffer: UntypedBuffer,
    /// Hides the element type.
    command: Arc<dyn Fn(&ClQueue, Entity) -> ClCommand + Send + Sync>,
    repeats: bool,
}

impl ClReadback {
    /// Reads a buffer or an image, or part of one, in every frame that the device can take.
    pub fn every_frame<T: Pod>(source: impl Into<Area<T>>) -> Self {
        let source = source.into();
        Self {
            buffer: source.buffer().clone(),
            command: Arc::new(move |queue, entity| queue.read_command(source.clone(), entity)),
            repeats: true,
        }
    }

    /// Reads once, in the first frame in which no kernel on the buffer waits for its build. The
    /// component is then removed.
    pub fn once<T: Pod>(source: impl Into<Area<T>>) -> Self {
        Self { repeats: false, ..Self::every_frame(source) }
    }
}

/// Downloaded data, triggered on the entity that asked for it. Clones share the data.
#[derive(EntityEvent, Clone, Debug)]
pub struct ClResult {
    /// The entity that asked.
    pub entity: Entity,
    /// The [frame](ClQueue::frame) in which the download was submitted.
    pub frame: u64,
    pub(crate) data: Arc<HostData>,
    pub(crate) values: Option<Arc<HostData>>,
}

impl ClResult {
    /// The elements. `T` is the buffer's element type, its scalar (`f32` for `Vec4`), or `u8`.
    pub fn slice<T: Pod>(&self) -> Result<&[T], Error> {
        self.data.slice()
    }

    /// After a [sort of pairs](ClQueue::sort_pairs), the values. [`slice`](Self::slice) has the keys.
    pub fn values<V: Pod>(&self) -> Result<&[V], Error> {
        let no_values = || Error::Invalid("only a sort of pairs gives values".to_owned());
        self.values.as_ref().ok_or_else(no_values)?.slice()
    }

    /// Whether this came from `buffer`, for an entity that reads several.
    pub fn is_from(&self, buffer: &impl AsRef<UntypedBuffer>) -> bool {
        self.data.source() == buffer.as_ref().id()
    }
}

pub(crate) fn download(
    mut commands: Commands,
    mut queue: ResMut<ClQueue>,
    readbacks: Query<(Entity, &ClReadback, Option<&ClSideQueue>)>,
) {
    for (entity, readback, side) in &readbacks {
        if queue.is_waiting(&readback.buffer) {
            continue;
        }
        let command = (readback.command)(&queue, entity);
        queue.aimed_at(side).record(command);
        if !readback.repeats {
            commands.entity(entity).try_remove::<ClReadback>();
        }
    }
}
