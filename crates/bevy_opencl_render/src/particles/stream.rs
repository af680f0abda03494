use bevy::prelude::*;

use crate::{
    HandoffSender, handoff,
    transport::{Receivers, Registry},
};

/// A hand-off whose frames are drawn as particles, for a simulation that writes them itself.
///
/// Each record is a position in `xyz` and a value in `w`; a position that is not finite is not
/// drawn. The clouds say, in order, whose the records are. Use it as a `Local`, in
/// [`ClPostUpdate`](bevy_opencl_ecs::ClPostUpdate).
#[derive(Deref, DerefMut)]
pub struct ParticleStream(HandoffSender<Vec4, Vec<ParticleCloud>>);

/// Consecutive records of a [`ParticleStream`]'s frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParticleCloud {
    /// The entity whose [`ParticleStyle`](crate::ParticleStyle), visibility and layers apply.
    pub entity: Entity,
    /// How many records.
    pub count: u32,
    /// Positions are relative to the entity's transform, and not in world space.
    pub is_local: bool,
    /// The bits of `w` are an sRGB colour, red in the lowest byte and alpha in the highest, which
    /// the style's first colour tints.
    pub has_colors: bool,
}

pub(super) type Streams = Receivers<Vec<ParticleCloud>>;

impl FromWorld for ParticleStream {
    fn from_world(world: &mut World) -> Self {
        Self(world.get_resource().map_or_else(|| handoff().0, Registry::open))
    }
}
