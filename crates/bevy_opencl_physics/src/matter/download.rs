//! An entity's particles, on request.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

use super::{Matter, MatterData, MatterParticle, step::Stepper};
use crate::replies::Replies;

pub(super) fn send(
    mut stepper: Stepper,
    entities: Query<(Entity, &mut Matter)>,
    replies: Res<Replies>,
) -> Result<(), ClErrorKind> {
    let Stepper { simulation, queue, program, context, .. } = &mut stepper;
    if !program.is_built(queue) {
        return Ok(());
    }
    let mut readers = Vec::new();
    for (entity, mut matter) in entities {
        if std::mem::take(&mut matter.bypass_change_detection().wants_reading) {
            readers.push((entity, simulation.slot_of.get(&entity).copied()));
        }
    }
    if readers.is_empty() {
        return Ok(());
    }
    let count = simulation.len();
    let exported = context.buffer::<Vec4>(2 * count as usize)?;
    if let Some(store) = &simulation.store {
        let args = store.now.args(count).with("spacing", simulation.spacing);
        program.launch(queue, "export_matter", count, &args.with("exported", &exported))?;
    }
    Ok(queue.enqueue(replies.read(&exported, move |vectors| {
        let data = |(entity, slot): (Entity, Option<usize>)| {
            let own = vectors.as_chunks().0.iter().filter(|[_, it]| Some(it.w as usize) == slot);
            let particles = own.map(|[place, motion]| MatterParticle {
                position: place.xyz(),
                velocity: motion.xyz(),
                id: place.w.to_bits(),
            });
            MatterData { entity, particles: particles.collect() }
        };
        let mut all = Vec::from_iter(readers.into_iter().map(data));
        move |world: &mut World| {
            all.retain(|data| world.get_entity(data.entity).is_ok());
            all.into_iter().for_each(|data| world.trigger(data));
        }
    }))?)
}
