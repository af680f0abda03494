//! Cloths' vertices, on request.

use std::ops::Range;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue};

use super::{
    ClothControl, ClothSimulation,
    store::{Store, Words, place_of},
};
use crate::replies::Replies;

/// What [`ClothControl::read_back`] delivers: a value for each of the mesh's vertices, or for each
/// end of a rope's segments.
#[derive(EntityEvent, Clone, Debug, PartialEq)]
pub struct ClothData {
    /// The cloth.
    pub entity: Entity,
    /// In world space.
    pub positions: Vec<Vec3>,
    /// In m/s.
    pub velocities: Vec<Vec3>,
}

/// A buffer with this part of the positions, the homes and the motions in turn.
fn joined(
    store: &Store,
    part: Range<usize>,
    (context, queue): (&ClContext, &mut ClQueue),
) -> Result<ClBuffer<Words>, ClErrorKind> {
    let all = context.buffer(3 * part.len())?;
    for (nth, array) in store.state()[..3].iter().enumerate() {
        queue.enqueue(ClCommand::copy(array.slice(part.clone())?, &all, nth * part.len())?)?;
    }
    Ok(all)
}

pub(super) fn send(
    simulation: Res<ClothSimulation>,
    mut controls: Query<&mut ClothControl>,
    (context, mut queue, replies): (Res<ClContext>, ResMut<ClQueue>, Res<Replies>),
) {
    let Some(store) = &simulation.store else { return };
    for member in &simulation.members {
        let (Ok(mut control), Some(first)) = (controls.get_mut(member.entity), member.first) else {
            continue;
        };
        if !std::mem::take(&mut control.bypass_change_detection().wants_reading) {
            continue;
        }
        let (entity, shape, count) = (member.entity, member.shape.clone(), member.shape.count());
        let answer = move |all: &[Words]| {
            let vertex = |knot: &u32| {
                let [position, home, motion] =
                    [0, 1, 2].map(|nth| all[nth * count + *knot as usize].0);
                (place_of(position, home).as_vec3(), bytemuck::cast::<_, Vec3>(motion.xyz()))
            };
            let (positions, velocities) = shape.net.knot_of.iter().map(vertex).unzip();
            move |world: &mut World| {
                if world.get_entity(entity).is_ok() {
                    world.trigger(ClothData { entity, positions, velocities });
                }
            }
        };
        let sent = joined(store, first..first + count, (&context, &mut queue))
            .and_then(|all| Ok(queue.enqueue(replies.read(&all, answer))?));
        if let Err(error) = sent {
            queue.report(Some(entity), error);
        }
    }
}
