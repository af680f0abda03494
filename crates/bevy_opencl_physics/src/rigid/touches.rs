//! Tells bodies what they touch.

use std::collections::BTreeMap;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClQueue, ClTable, KernelArgs};
use bytemuck::{Pod, Zeroable};

use super::{BodySimulation, design::NONE, tally::TALLY_TOUCHES};
use crate::replies::Replies;

/// Add it to a [`SimBody`](super::SimBody), or to a set, for [`BodyContactStarted`] and
/// [`BodyContactEnded`]. It lists what touched in the latest step whose results have come.
#[derive(Component, Clone, Debug, Default, Deref)]
pub struct BodyContacts(Vec<BodyContact>);

/// A body's contact with another, or with a collider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BodyContact {
    /// The body's own id, if it is in a set.
    pub member: Option<u32>,
    /// A body, a set or a collider.
    pub other: Entity,
    /// The other's id, if it is in a set.
    pub other_member: Option<u32>,
    /// Where they press hardest, in world space.
    pub point: Vec3,
    /// From the other towards the body.
    pub normal: Vec3,
    /// Along that over the step, in N·s.
    pub impulse: f32,
}

/// Triggered on a body with [`BodyContacts`] that has begun to touch something.
#[derive(EntityEvent, Clone, Debug)]
pub struct BodyContactStarted {
    /// The body, or its set.
    pub entity: Entity,
    /// In its first step.
    pub contact: BodyContact,
}

/// Triggered when it no longer does.
#[derive(EntityEvent, Clone, Debug)]
pub struct BodyContactEnded {
    /// The body, or its set.
    pub entity: Entity,
    /// In its last step.
    pub contact: BodyContact,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceTouch {
    point_and_impulse: Vec4,
    /// From the first to the second.
    normal: Vec4,
    entities: [u64; 2],
    ids: [u32; 2],
    /// They put the list in the same order on every run.
    parts: [u32; 2],
}

#[derive(Resource, Default)]
pub(super) struct Touches {
    table: ClTable<DeviceTouch>,
    /// The parts that report, and the roster's changes when they were counted.
    reporting: Option<(u64, usize)>,
    /// How many there lately were.
    latest: usize,
    is_wanted: bool,
    /// Some list may not be empty.
    has_delivered: bool,
}

type Key = (Option<u32>, Entity, Option<u32>);

impl BodyContact {
    fn key(&self) -> Key {
        (self.member, self.other, self.other_member)
    }
}

impl Touches {
    pub fn open(&mut self, simulation: &BodySimulation, queue: &ClQueue, args: &mut KernelArgs) {
        let roster = &simulation.roster;
        let known = self.reporting.filter(|(at, _)| *at == roster.changes).map(|(_, parts)| parts);
        let parts = known.unwrap_or_else(|| {
            let owners = roster.owners.values().filter(|owner| owner.recipe.reports_contacts);
            owners.map(|it| it.members.len() * it.recipe.body.shape.parts().len()).sum()
        });
        (self.reporting, self.is_wanted) = (Some((roster.changes, parts)), parts > 0);
        self.has_delivered |= parts > 0;
        let room = (16 * parts + 1024).max(2 * self.latest).min(simulation.capacity as usize);
        let buffer = self.table.fit(queue, if parts > 0 { room } else { 0 });
        args.set("touches", buffer);
        args.set("touch_capacity", buffer.len() as u32);
    }

    pub fn send(
        &self,
        tally: &ClBuffer<u32>,
        replies: &Replies,
        queue: &mut ClQueue,
    ) -> Result<(), ClErrorKind> {
        if !self.is_wanted {
            return Ok(());
        }
        let (buffer, room) = (self.table.buffer(), self.table.buffer().len());
        let count = tally.slice(TALLY_TOUCHES..=TALLY_TOUCHES)?;
        Ok(queue.enqueue(replies.read_counted(
            buffer,
            count,
            move |touches: &[DeviceTouch]| {
                let (count, found) = (touches.len(), by_entity(touches.to_vec()));
                move |world: &mut World| {
                    world.resource_mut::<Touches>().latest = count;
                    // A list that is cut short would end contacts that go on.
                    if count < room {
                        return deliver(world, found);
                    }
                    let problem = "has more to report than room, and is late until that has grown";
                    world
                        .resource_mut::<ClQueue>()
                        .report(None, ClErrorKind::invalid("BodyContacts", problem));
                }
            },
        )?)?)
    }
}

/// Ends the last contacts, once no part reports any.
pub(super) fn close(
    mut touches: ResMut<Touches>,
    (simulation, replies, mut queue): (Res<BodySimulation>, Res<Replies>, ResMut<ClQueue>),
) -> Result<(), ClErrorKind> {
    if !touches.has_delivered || touches.is_wanted && simulation.store.is_some() {
        return Ok(());
    }
    *touches = default();
    // Through the queue, so that it follows the lists that are on their way.
    let nothing = ClBuffer::<u32>::zeroed(1);
    Ok(queue.enqueue(replies.keep(&nothing, |world, _| deliver(world, default())))?)
}

fn by_entity(mut touches: Vec<DeviceTouch>) -> EntityHashMap<BTreeMap<Key, BodyContact>> {
    let strength = |touch: &DeviceTouch| std::cmp::Reverse(touch.point_and_impulse.w.to_bits());
    touches.sort_unstable_by_key(|touch| (strength(touch), touch.parts));
    let mut found = EntityHashMap::<BTreeMap<Key, BodyContact>>::new();
    for (touch, own) in touches.iter().flat_map(|touch| [(touch, 0), (touch, 1)]) {
        let [entity, other] = [own, 1 - own].map(|end| Entity::from_bits(touch.entities[end]));
        let [member, other_member] =
            [own, 1 - own].map(|end| Some(touch.ids[end]).filter(|id| *id != NONE));
        let (point, impulse) = (touch.point_and_impulse.xyz(), touch.point_and_impulse.w);
        let normal = touch.normal.xyz() * [-1.0, 1.0][own];
        let contact = BodyContact { member, other, other_member, point, normal, impulse: 0.0 };
        found.entry(entity).or_default().entry(contact.key()).or_insert(contact).impulse += impulse;
    }
    found
}

fn deliver(world: &mut World, mut found: EntityHashMap<BTreeMap<Key, BodyContact>>) {
    let (mut started, mut ended) = (Vec::new(), Vec::new());
    for (entity, mut contacts) in world.query::<(Entity, &mut BodyContacts)>().iter_mut(world) {
        let now = found.remove(&entity).unwrap_or_default();
        if now.is_empty() && contacts.is_empty() {
            continue;
        }
        let is_new =
            |it: &&BodyContact| contacts.binary_search_by_key(&it.key(), BodyContact::key).is_err();
        started.extend(
            now.values().filter(is_new).map(|&contact| BodyContactStarted { entity, contact }),
        );
        let over = contacts.iter().filter(|it| !now.contains_key(&it.key()));
        ended.extend(over.map(|&contact| BodyContactEnded { entity, contact }));
        contacts.0 = now.into_values().collect();
    }
    ended.into_iter().for_each(|event| world.trigger(event));
    started.into_iter().for_each(|event| world.trigger(event));
}
