//! Takes snapshots of the running state, and puts them in its place.

use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClContext, ClErrorKind, ClQueue};

use super::{
    ClothSimulation, ClothSnapshot,
    program::Program,
    simulation::Member,
    snapshot::{Header, SavedCloth},
    store::{Store, Words},
};
use crate::{heirs::heirs, packing::pack, replies::Replies};

/// What [`ClothSimulation::save`] delivers.
#[derive(Event, Clone, Debug)]
pub struct ClothSaved(pub ClothSnapshot);

impl ClothSimulation {
    /// Triggers [`ClothSaved`], with the state after this frame's steps.
    pub fn save(&mut self) {
        self.wants_saving = true;
    }

    /// Puts the cloths as they were in a snapshot, ahead of the next steps. It waits for their
    /// meshes to load.
    ///
    /// Each saved cloth goes to its own entity, or else to one with as many vertices and the same `Name`, or with none if
    /// it had none, in the order of their first frames. Other entities go on as they are.
    pub fn restore(&mut self, snapshot: ClothSnapshot) {
        self.to_restore = Some(snapshot);
    }
}

pub(super) fn save(
    mut simulation: ResMut<ClothSimulation>,
    names: Query<&Name>,
    (context, mut queue, replies): (Res<ClContext>, ResMut<ClQueue>, Res<Replies>),
) -> Result<(), ClErrorKind> {
    if !std::mem::take(&mut simulation.wants_saving) {
        return Ok(());
    }
    let saved = |member: &Member| SavedCloth {
        name: names.get(member.entity).ok().map(Name::to_string),
        entity: Some(member.entity),
        knots: member.shape.count() as u32,
        grips: member
            .grips
            .iter()
            .map(|grip| grip.as_ref().map(|it| (it.hold, it.track)))
            .collect(),
    };
    let header = Arc::new(Header { cloths: simulation.members.iter().map(saved).collect() });
    let len = header.cloths.iter().map(SavedCloth::len).sum::<usize>();
    let (arrays, words) =
        (simulation.store.iter().flat_map(Store::state), context.buffer(16 * len)?);
    pack(&mut queue, arrays.map(|array| (array.untyped(), 4 * len)), &words)?;
    Ok(queue.enqueue(replies.read(&words, move |words| {
        let words = words.into();
        move |world: &mut World| world.trigger(ClothSaved(ClothSnapshot { header, words }))
    }))?)
}

pub(super) fn restore(
    mut simulation: ResMut<ClothSimulation>,
    names: Query<&Name>,
    (context, mut queue, program): (Res<ClContext>, ResMut<ClQueue>, Res<Program>),
) -> Result<(), ClErrorKind> {
    let is_ready = simulation.members.is_empty() || program.is_built(&queue);
    let is_ready = is_ready && !simulation.is_loading;
    let Some(ClothSnapshot { header, words }) = simulation.to_restore.take_if(|_| is_ready) else {
        return Ok(());
    };
    // Contacts are summed in the order of the knots, so the members take their saved order.
    let (mut starts, mut start) = (Vec::new(), 0);
    let keys = header.cloths.iter().map(|it| (it.entity, (it.name.as_deref(), it.knots as usize)));
    let present = simulation
        .members
        .iter()
        .map(|it| (it.entity, (names.get(it.entity).ok().map(Name::as_str), it.shape.count())));
    for (saved, heir) in
        header.cloths.iter().zip(heirs(&Vec::from_iter(keys), &Vec::from_iter(present)))
    {
        let free = &mut simulation.members[starts.len()..];
        if let Some(found) = free.iter().position(|member| Some(member.entity) == heir) {
            free[..=found].rotate_right(1);
            free[0].restored.clone_from(&saved.grips);
            starts.push(start);
        } else {
            let (name, knots) =
                (saved.name.as_deref().unwrap_or("a cloth with no name"), saved.knots);
            let problem = format!("has {name} with {knots} welded vertices, but no entity does");
            queue.report(None, ClErrorKind::invalid("ClothSnapshot", problem));
        }
        start += saved.len();
    }
    if let Err(error) = simulation.pack(&context, &mut queue) {
        simulation.members.sort_by_key(|member| member.first);
        return Err(error);
    }
    let Some(store) = &simulation.store else { return Ok(()) };
    for (member, from) in simulation.members.iter().zip(starts) {
        for (array, nth) in store.state().into_iter().zip(0..).chain([(&store.origins, 0)]) {
            let words = &words[4 * (nth * start + from)..][..4 * member.shape.len()];
            let values = bytemuck::pod_collect_to_vec::<_, Words>(words);
            queue.write(array, member.first.unwrap_or(0), values)?;
        }
    }
    Ok(())
}
