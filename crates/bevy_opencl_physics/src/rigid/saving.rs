//! Takes snapshots of the running state, and puts them in its place.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use bevy::{
    ecs::{entity::EntityHashMap, entity_disabling::Disabled},
    platform::collections::HashMap,
    prelude::*,
};
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClErrorKind, ClQueue, runtime::HostData};
use bytemuck::{Pod, pod_collect_to_vec};

use super::{
    BodySet, BodySimulation, BodySnapshot, SimJoint, SimJointBroken,
    body::Serial,
    design::NONE,
    follow::{Followed, Follower, Tracked},
    joints::Joined,
    snapshot::{Header, Saved, SavedJoint, SavedOwner},
    step::Stepper,
    store::{Contacts, JointState, RUN, Store},
};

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
    /// steps.
    ///
    /// What was saved goes to the same entity, or else to one with the same `Name`, or with none if
    /// it had none, in the order in which they were spawned.
    pub fn restore(&mut self, snapshot: BodySnapshot) {
        self.to_restore = Some(snapshot);
    }
}

type Identities<'w, 's> = Query<'w, 's, (&'static Serial, Option<&'static Name>), Allow<Disabled>>;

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
    let Stepper { simulation, queue, replies, .. } = &mut stepper;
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
    let (words, lengths) = (Arc::new(Mutex::new(Vec::new())), header.lengths());
    let mut manifolds = ClBuffer::zeroed(0);
    if let Some(store) = &simulation.store {
        append(queue, &store.bodies, lengths[0], &words)?;
        append(queue, &store.ranges[0], lengths[1], &words)?;
        append(queue, &store.expected, lengths[2], &words)?;
        append(queue, &store.joint_states, lengths[3], &words)?;
        append(queue, &store.contacts[0].pairs, 4 * store.contacts[0].pairs.len(), &words)?;
        manifolds = store.contacts[0].manifolds.clone();
    }
    Ok(queue.enqueue(replies.read(&manifolds, move |manifolds: &[Vec4]| {
        let mut words = std::mem::take(&mut *words.lock().unwrap_or_else(|it| it.into_inner()));
        header.pairs = words.iter().skip(lengths[0]).take(lengths[1]).copied().max().unwrap_or(0);
        let [.., pairs, kept] = header.lengths();
        words.truncate(lengths.iter().sum::<usize>() + pairs);
        words.extend(bytemuck::cast_slice::<_, u32>(manifolds).iter().take(kept));
        let snapshot = BodySnapshot { header: Arc::new(header), words: words.into() };
        move |world: &mut World| world.trigger(BodiesSaved(snapshot))
    }))?)
}

/// Downloads the first `len` words of a buffer to the end of `words`.
fn append<T: Pod>(
    queue: &mut ClQueue,
    buffer: &ClBuffer<T>,
    len: usize,
    words: &Arc<Mutex<Vec<u32>>>,
) -> Result<(), ClErrorKind> {
    let words = words.clone();
    let deliver = move |_, data: HostData| {
        let data = bytemuck::cast_slice(data.slice::<T>().unwrap_or_default());
        words.lock().unwrap_or_else(|it| it.into_inner()).extend_from_slice(data);
    };
    Ok(queue.enqueue(ClCommand::read(buffer.slice(..4 * len / size_of::<T>())?, deliver))?)
}

/// The entity that each saved one goes to.
fn heirs<T>(saved: &[Saved<T>], present: Vec<Saved<()>>) -> Vec<Option<Entity>> {
    let mut names =
        EntityHashMap::from_iter(present.iter().filter_map(|it| Some((it.entity?, &it.name))));
    let same = |it: &Saved<T>| {
        it.entity.filter(|own| names.get(own) == Some(&&it.name) && names.remove(own).is_some())
    };
    let mut heirs = Vec::from_iter(saved.iter().map(same));
    let mut free = HashMap::<_, VecDeque<_>>::new();
    for Saved { name, entity, .. } in &present {
        free.entry(name).or_default().extend(entity.filter(|it| names.contains_key(it)));
    }
    for (heir, saved) in heirs.iter_mut().zip(saved).filter(|(heir, _)| heir.is_none()) {
        *heir = free.get_mut(&saved.name).and_then(VecDeque::pop_front);
    }
    heirs
}

/// Gives the snapshot's slots to entities, and returns it for [`restore_state`].
pub(super) fn restore_roster(
    mut follower: Follower,
    mut bodies: Query<Followed, Allow<Disabled>>,
    joints: Query<(Entity, &SimJoint)>,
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
        *item.tracked = Tracked { transform: None, placed_in: follower.queue.frame() };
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
    let present = in_order(joints.iter().map(|(entity, _)| (entity, ())), &identities);
    let BodySimulation { roster, joints: table, restored, .. } = &mut *follower.simulation;
    for (Saved { name, own, .. }, heir) in saved.iter().zip(heirs(saved, present)) {
        let joined = heir.and_then(|entity| joints.get(entity).ok()).and_then(|(entity, joint)| {
            joint.validate().ok()?;
            let second = joint.second.map_or(Some(NONE), |body| roster.lone_slot(body));
            let bodies = [roster.lone_slot(joint.first)?, second?];
            let SavedJoint { frames, made_at, .. } = *own;
            table.set(
                Joined { entity, frames, bodies, collides: joint.collides, made_at },
                joint.on_device(frames, bodies),
            );
            indices.push(own.index);
            restored.insert(entity);
            Some(())
        });
        lost.extend(joined.is_none().then_some(name));
    }
    for (entity, _) in &joints {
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
