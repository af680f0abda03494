//! Many meshes in one hand-off, for a kernel that writes whole vertices.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClQueue};

use super::Target;
use crate::{ClTransport, HandoffSender, OpenFrame, transport::Registry};

/// A mesh's part of a frame. If the mesh no longer has this form, the part is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MeshSpan {
    /// Whose vertices it replaces.
    pub mesh: AssetId<Mesh>,
    /// How many the mesh has.
    pub vertices: u32,
    /// The words of each, laid out as by [`Mesh::create_packed_vertex_buffer_data`].
    pub stride: u32,
}

impl MeshSpan {
    pub(super) fn words(&self) -> usize {
        self.vertices as usize * self.stride as usize
    }
}

/// Replaces the vertices of any number of meshes, at the cost of one hand-off. Use it in
/// `ClSystems::Handoff`, if there is a [`ClTransport`].
#[derive(SystemParam)]
pub struct MeshWriter<'w, 's> {
    transport: Res<'w, ClTransport>,
    registry: Res<'w, Registry<(Entity, Target)>>,
    sender: Local<'s, Option<HandoffSender<u32, (Entity, Target)>>>,
}

/// A frame of meshes that kernels can write. Dropping it sends nothing.
pub struct OpenMeshes(OpenFrame<u32, (Entity, Target)>, Target);

impl MeshWriter<'_, '_> {
    /// Opens a frame with each span's vertices in turn. `None` means that there is nothing to write.
    pub fn open(
        &mut self,
        queue: &ClQueue,
        spans: Vec<MeshSpan>,
    ) -> Result<Option<OpenMeshes>, ClErrorKind> {
        let Self { transport, registry, sender } = self;
        let words = spans.iter().map(MeshSpan::words).sum();
        let frame = sender.get_or_insert_with(|| registry.open()).open(queue, transport, words)?;
        Ok(frame.map(|frame| OpenMeshes(frame, Target::Meshes(spans.into()))))
    }
}

impl OpenMeshes {
    /// The words to write.
    pub fn buffer(&self) -> &ClBuffer<u32> {
        self.0.buffer()
    }

    /// Sends the frame once the commands enqueued so far have run.
    pub fn send(self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        self.0.send(queue, (Entity::PLACEHOLDER, self.1))
    }
}
