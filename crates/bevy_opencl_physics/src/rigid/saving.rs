//! Takes snapshots of the running state, and puts them in its place.

use std::sync::Arc;

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, SpawnOrder, runtime::UntypedBuffer};
use bytemuck::pod_collect_to_vec;

use super::{
    BodySet, BodySimulation, BodySnapshot, SimJoint, SimJointBroken,
    design::NONE,
    follow::{Followed, Follower, Tracked},
    joint::Anchored,
    joints::Joined,
    snapshot::{Header, Saved, SavedJoint, SavedOwner},
    step::Stepper,
    store::{Contacts, JointState, RUN, Store},
};
use crate::packing::pack;

/// What [`BodySimulation::save`] delivers.
#[derive(Event, Clone, Debug)]
pub struct BodiesSaved(pub BodySnapshot);

impl BodySimulation {
    /// Triggers [`BodiesSaved`], with the state after this frame's steps. It waits for the kernels
    /// to be built.
    pub fn save(&mut self) {
        self.wants_saving = true;
    }

    /// Gives the bodies, sets and joints the state that they had in a snapshot, ahead of the next
    /// steps. That drops their orders and their sets' additions that are still waiting.
    ///
    /// What was saved goes to the same entity, or else to one with the same `Name`, or with none if
    /// it had none, in the order in which they were spawned.
    pub fn restore(&mut self, snapshot: BodySnapshot) {
        self.to_restore = Some(snapshot);
    }
}

type Identities<'w, 's> =
    Query<'w, 's, (&'static SpawnOrder, Option<&'static Name>), Allow<Disabled>>;

fn in_order<T>(items: impl Iterator<Item = (Entity, T)>, identities: &Identities) -> Vec<Saved<T>> {
    let mut items = Vec::from_iter(
        items.filter_map(|(entity, own)| Some((identities.get(entity).ok()?, entity, own))),
    );
    items.sort_unstable_by_key(|((serial, _), ..)| **serial);
    let saved = |((_, name), entity, own): ((_, Option<&Name>), _, _)| Saved {
        name: name.map(Name::to_string),
        entity: Some(entity),
        own,
    };
    items.into_iter().map(saved).collect()
}

pub(super) fn save(
    mut stepper: Stepper,
    identities: Identities,
    sets: Query<&BodySet, Allow<Disabled>>,
) -> Result<(), ClErrorKind> {
    let Stepper { simulation, queue, replies, context, .. } = &mut stepper;
    if simulation.parked.is_some() {
        return Ok(());
    }
    simulation.wants_saving = false;
    // The next step then sorts the parts, as it will after a restore.
    simulation.disturb();
    let BodySimulation { roster, joints, steps, substeps, capacity, expects, .. } = &**simulation;
    let owners = roster.owners.iter().map(|(entity, owner)| {
        let next_id = sets.get(*entity).ok().map(|set| set.next_id);
        (*entity, SavedOwner { next_id, members: owner.members.clone() })
    });
    let saved_joints = joints.slots.iter().zip(0..).filter_map(|(joined, index)| {
        joined.map(|Joined { entity, frames, made_at, .. }| {
            (entity, SavedJoint { index, frames, made_at })
        })
    });
    let mut header = Header {
        steps: *steps,
        substeps: *substeps,
        capacity: *capacity,
        expects: *expects,
        tallies: simulation.tallies.clone(),
        slots: roster.slots.clone(),
        owners: in_order(owners, &identities),
        joints: in_order(saved_joints, &identities),
        joint_slots: joints.len(),
        pairs: 0,
    };
    let room = simulation.store.as_ref().map_or(0, |store| store.contacts[0].pairs.len() as u32);
    let lengths = Header { pairs: room, ..header.clone() }.lengths();
    let words = context.buffer(lengths.iter().sum())?;
    pack(queue, simulation.store.iter().flat_map(saved_arrays).zip(lengths), &words)?;
    Ok(queue.enqueue(replies.read(&words, move |mut words: &[u32]| {
        let mut arrays = lengths.map(|len| words.split_off(..len).unwrap_or_default());
        header.pairs = pairs_in_use(arrays[1], arrays[4]);
        arrays.iter_mut().zip(header.lengths()).for_each(|(array, len)| *array = &array[..len]);
        let snapshot = BodySnapshot { header: Arc::new(header), words: arrays.concat().into() };
        move |world: &mut World| world.trigger(BodiesSaved(snapshot))
    }))?)
}

fn saved_arrays(store: &Store) -> [&UntypedBuffer; 6] {
    [
        store.bodies.untyped(),
        store.ranges[0].untyped(),
        store.expected.untyped(),
        store.joint_states.untyped(),
        store.contacts[0].pairs.untyped(),
        store.contacts[0].manifolds.untyped(),
    ]
}

/// Enough for every range, and for the manifold of every pair up to there.
fn pairs_in_use(ranges: &[u32], pairs: &[u32]) -> u32 {
    let mut count = ranges.iter().copied().max().unwrap_or(0);
    for (pair, index) in pairs.chunks(4).zip(0..) {
        if index < count && pair[3] != NONE {
            count = count.max(pair[3] + 1);
        }
    }
    count
}

fn heirs<T>(saved: &[Saved<T>], present: Vec<Saved<()>>) -> Vec<Option<Entity>> {
    let saved = Vec::from_iter(saved.iter().map(|it| (it.entity, &it.name)));
    let present = Vec::from_iter(present.iter().filter_map(|it| Some((it.entity?, &it.name))));
    crate::heirs::heirs(&saved, &present)
}

/// Gives the snapshot's slots to entities, and returns it for [`restore_state`].
pub(super) fn restore_roster(
    mut follower: Follower,
    mut bodies: Query<Followed, Allow<Disabled>>,
    mut joints: Query<(Entity, &SimJoint, &mut Anchored)>,
    identities: Identities,
    mut commands: Commands,
) -> Option<(BodySnapshot, Vec<u32>)> {
    let snapshot = follower.simulation.to_restore.take()?;
    let Header { owners, slots, .. } = &*snapshot.header;
    follower.simulation.reset(&mut follower.world);
    let present = in_order(bodies.iter().map(|it| (it.entity, ())), &identities);
    let members = owners.iter().flat_map(|owner| &owner.own.members);
    follower.simulation.roster.adopt(slots.clone(), members);
    for mut item in &mut bodies {
        *item.tracked =
            Tracked { transform: None, placed_in: [follower.queue.frame(); 4], slot: NONE };
        // Those that are not in the snapshot start again.
        item.control.set_changed();
    }
    let mut lost = Vec::new();
    for (Saved { name, own, .. }, heir) in owners.iter().zip(heirs(owners, present)) {
        let item = heir.and_then(|entity| bodies.get_mut(entity).ok());
        let rebuilt =
            item.filter(|it| it.set.is_some() == own.next_id.is_some()).and_then(|mut item| {
                let rebuilt = follower.rebuild(item.recipe(), own.members.clone());
                follower.checked(item.entity, rebuilt)?;
                (item.tracked.transform, item.control.0) = (Some(*item.transform), None);
                item.tracked.slot =
                    follower.simulation.roster.lone_slot(item.entity).unwrap_or(NONE);
                if let Some((set, next_id)) = item.set.as_mut().zip(own.next_id) {
                    **set = BodySet { next_id, wants_reading: set.wants_reading, ..default() };
                }
                follower.simulation.restored.insert(item.entity);
                Some(())
            });
        if rebuilt.is_none() {
            own.members
                .iter()
                .for_each(|member| follower.simulation.roster.release_body(member.slot));
            lost.push(name);
        }
    }

    let (saved, mut indices) = (&snapshot.header.joints, Vec::new());
    let present = in_order(joints.iter().map(|(entity, ..)| (entity, ())), &identities);
    let BodySimulation { roster, joints: table, restored, .. } = &mut *follower.simulation;
    for (Saved { name, own, .. }, heir) in saved.iter().zip(heirs(saved, present)) {
        let joined = heir.and_then(|entity| joints.get_mut(entity).ok()).and_then(
            |(entity, joint, mut anchored)| {
                joint.validate().ok()?;
                let second = joint.second.map_or(Some(NONE), |body| roster.lone_slot(body));
                let bodies = [roster.lone_slot(joint.first)?, second?];
                let SavedJoint { frames, made_at, .. } = *own;
                table.set(
                    Joined { entity, frames, bodies, collides: joint.collides, made_at },
                    joint.on_device(frames, bodies),
                );
                anchored.0 = Some((joint.geometry(), frames));
                indices.push(own.index);
                restored.insert(entity);
                Some(())
            },
        );
        lost.extend(joined.is_none().then_some(name));
    }
    for (entity, ..) in &joints {
        table.look_again_at(entity);
        // The next step marks those again that were saved broken.
        commands.entity(entity).try_remove::<SimJointBroken>();
    }
    if let Some(first) = lost.first() {
        let (count, name) = (lost.len(), first.as_deref().unwrap_or("unnamed"));
        let problem =
            format!("has {count} bodies, sets or joints that no entity takes; the first is {name}");
        follower.queue.report(None, ClErrorKind::invalid("BodySnapshot", problem));
    }
    Some((snapshot, indices))
}

/// `joints` has the saved index of each joint.
pub(super) fn restore_state(
    In(restored): In<Option<(BodySnapshot, Vec<u32>)>>,
    mut stepper: Stepper,
) -> Result<(), ClErrorKind> {
    let Some((BodySnapshot { header, words }, joints)) = restored else { return Ok(()) };
    let Stepper { simulation, queue, context, .. } = &mut stepper;
    let mut rest = &*words;
    let [bodies, ranges, expected, states, pairs, manifolds] =
        header.lengths().map(|len| rest.split_off(..len).unwrap_or_default());
    let counts = [simulation.roster.len(), simulation.joints.len()];
    if counts[0] == 0 {
        return Ok(());
    }
    let store = Store::fit(&mut simulation.store, counts, (context, queue))?;
    let states = pod_collect_to_vec::<_, JointState>(states);
    queue.write(&store.bodies, 0, pod_collect_to_vec(bodies))?;
    queue.write(&store.ranges[0], 0, pod_collect_to_vec(ranges))?;
    queue.write(&store.expected, 0, pod_collect_to_vec(expected))?;
    queue.write(
        &store.joint_states,
        0,
        Vec::from_iter(joints.iter().map(|it| states[*it as usize])),
    )?;
    store.contacts[0] = Contacts::new(context, header.pairs.next_multiple_of(RUN) as usize)?;
    queue.write(&store.contacts[0].pairs, 0, pod_collect_to_vec(pairs))?;
    queue.write(&store.contacts[0].manifolds, 0, pod_collect_to_vec(manifolds))?;
    (simulation.steps, simulation.substeps) = (header.steps, header.substeps);
    (simulation.capacity, simulation.expects) = (header.capacity, header.expects);
    simulation.tallies = header.tallies.clone();
    stepper.send_edits(false)
}
