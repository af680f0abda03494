//! Follows joint entities, and keeps the device's table of them.

use std::collections::BTreeMap;

use bevy::{
    ecs::{
        entity::{EntityHashMap, EntityHashSet},
        entity_disabling::Disabled,
    },
    prelude::*,
};
use bevy_opencl_ecs::{ClErrorKind, ClQueue, ClTable};
use bevy_opencl_world::{Placements, pose_of};
use bytemuck::Zeroable;

use super::{
    BodyControl, BodySimulation, SimBody, SimJoint, SimJointBroken,
    design::NONE,
    joint::{Anchored, DeviceJoint, Frames},
    roster::Roster,
};

#[derive(Default)]
pub(super) struct Joints {
    pub slots: Vec<Option<Joined>>,
    pub index_of: EntityHashMap<usize>,
    free: Vec<usize>,
    /// Each with whether the joint is a new one.
    pub edits: BTreeMap<usize, (DeviceJoint, bool)>,
    /// Those that are to be looked at again, though they have not changed.
    waiting: EntityHashSet,
    /// The roster's changes when their bodies were last looked for.
    checked_at: u64,
    /// As `list_pairs` takes them, and their number.
    pub links: (ClTable<UVec4>, u32),
}

#[derive(Clone, Copy)]
pub(super) struct Joined {
    pub entity: Entity,
    pub frames: Frames,
    pub bodies: [u32; 2],
    pub collides: bool,
    /// The step before which it was made.
    pub made_at: u64,
}

impl Joints {
    pub fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    /// For when there are no bodies, and so no joints.
    pub fn release(&mut self) {
        *self = Self { waiting: std::mem::take(&mut self.waiting), ..default() };
    }

    pub fn look_again_at(&mut self, entity: Entity) {
        self.waiting.insert(entity);
    }

    pub fn set(&mut self, joined: Joined, on_device: DeviceJoint) {
        let known = self.index_of.get(&joined.entity).copied();
        let index = known.or_else(|| self.free.pop()).unwrap_or(self.slots.len());
        self.slots.resize(self.slots.len().max(index + 1), None);
        self.slots[index] = Some(joined);
        self.index_of.insert(joined.entity, index);
        let is_new = known.is_none() || self.edits.get(&index).is_some_and(|(_, is_new)| *is_new);
        self.edits.insert(index, (on_device, is_new));
    }

    pub fn remove(&mut self, entity: Entity) {
        if let Some(index) = self.index_of.remove(&entity) {
            self.slots[index] = None;
            self.free.push(index);
            self.edits.insert(index, (DeviceJoint::zeroed(), true));
        }
    }

    /// Drops the joints of bodies that have gone, before their slots are given to others.
    pub fn drop_loose(&mut self, roster: &Roster) {
        if std::mem::replace(&mut self.checked_at, roster.changes) == roster.changes {
            return;
        }
        let is_gone = |slot: &u32| {
            *slot != NONE && roster.slots.get(*slot as usize).is_none_or(|it| it.body.is_none())
        };
        let loose = self.slots.iter().flatten().filter(|joined| joined.bodies.iter().any(is_gone));
        for entity in Vec::from_iter(loose.map(|joined| joined.entity)) {
            self.remove(entity);
            self.waiting.insert(entity);
        }
    }

    pub fn upload_links(&mut self, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        let mut links = Vec::new();
        for (joined, index) in self.slots.iter().zip(0..) {
            if let Some(Joined { bodies: [a, b], collides: false, .. }) = *joined {
                links.extend([uvec4(a, b, index, 0), uvec4(b, a, index, 0)]);
            }
        }
        links.sort_unstable_by_key(|link| link.x);
        self.links.1 = links.len() as u32;
        Ok(self.links.0.upload(queue, links)?)
    }
}

pub(super) fn follow_joints(
    (mut simulation, mut queue): (ResMut<BodySimulation>, ResMut<ClQueue>),
    changed: Query<Entity, Changed<SimJoint>>,
    mut joints: Query<(&SimJoint, &mut Anchored, Has<SimJointBroken>)>,
    mut commands: Commands,
    bodies: Query<&GlobalTransform, (With<SimBody>, Allow<Disabled>)>,
    (placements, placed): (Placements, Query<&GlobalTransform, Allow<Disabled>>),
) {
    let BodySimulation { joints: table, roster, steps, restored, .. } = &mut *simulation;
    let waiting = std::mem::take(&mut table.waiting);
    let restored = std::mem::take(restored);
    for entity in changed.iter().chain(waiting).filter(|it| !restored.contains(it)) {
        let Ok((joint, mut anchored, is_broken)) = joints.get_mut(entity) else { continue };
        if anchored.0.take_if(|(geometry, _)| *geometry != joint.geometry()).is_some() {
            table.remove(entity);
            commands.entity(entity).try_remove::<SimJointBroken>();
        } else if is_broken && anchored.0.is_some() && !table.index_of.contains_key(&entity) {
            continue;
        }
        let isometry = |entity, global| {
            let pose = pose_of(&placements.of(entity, global, true))?;
            Ok::<_, ClErrorKind>(Isometry3d::new(pose.translation, pose.rotation))
        };
        let space = |space: Entity| {
            let fault = format!("is within {space}, which is gone or has no `Transform`");
            isometry(space, placed.get(space).map_err(|_| ClErrorKind::invalid("SimJoint", fault))?)
        };
        let end = |body: Entity| {
            let fault =
                |what| ClErrorKind::invalid("SimJoint", format!("holds {body}, which {what}"));
            let global = bodies.get(body).map_err(|_| fault("is gone, or has no `SimBody`"))?;
            let slot =
                roster.lone_slot(body).ok_or_else(|| fault("is a set, or is not simulated"))?;
            Ok::<_, ClErrorKind>((slot, isometry(body, global)?))
        };
        let world = Ok((NONE, Isometry3d::IDENTITY));
        let ends = joint.validate().and_then(|()| {
            let space = joint.space.filter(|_| anchored.0.is_none()).map(space).transpose()?;
            let ends = [end(joint.first)?, joint.second.map_or(world, end)?];
            Ok(ends.map(|(slot, pose)| (slot, space.map_or(pose, |it| it.inverse_mul(pose)))))
        });
        let ends = match ends {
            Ok(ends) => ends,
            Err(error) => {
                queue.report(Some(entity), error);
                // A body that is there may yet be put right.
                let may_come = |body| bodies.contains(body) && roster.lone_slot(body).is_none();
                if may_come(joint.first) || joint.second.is_some_and(may_come) {
                    table.waiting.insert(entity);
                }
                continue;
            }
        };
        let (bodies, collides) = (ends.map(|(slot, _)| slot), joint.collides);
        let known = table.index_of.get(&entity).and_then(|index| table.slots[*index]);
        let made_at = known.map_or(*steps, |known| known.made_at);
        let anchor = || (joint.geometry(), joint.frames(ends.map(|(_, pose)| pose)));
        let (_, frames) = *anchored.0.get_or_insert_with(anchor);
        let on_device = joint.on_device(frames, bodies);
        let joined = Joined { entity, frames, bodies, collides, made_at };
        table.set(joined, on_device);
        for slot in bodies.into_iter().filter(|slot| *slot != NONE) {
            if !roster.orders.contains_key(&slot) {
                let mut control = BodyControl::default();
                control.wake();
                roster.command(slot, &mut control);
            }
        }
    }
}

pub(super) fn forget(
    gone: On<Discard<SimJoint>>,
    mut simulation: ResMut<BodySimulation>,
    mut anchors: Query<&mut Anchored, Allow<Disabled>>,
    mut commands: Commands,
) {
    anchors.get_mut(gone.entity).into_iter().for_each(|mut anchored| anchored.0 = None);
    simulation.joints.remove(gone.entity);
    commands.entity(gone.entity).try_remove::<SimJointBroken>();
}

/// A disabled joint holds nothing.
pub(super) fn switch<E: EventPattern<Event: EntityEvent>>(
    event: On<E>,
    mut simulation: ResMut<BodySimulation>,
    joints: Query<(), (With<SimJoint>, Allow<Disabled>)>,
) {
    if joints.contains(event.event_target()) {
        simulation.joints.remove(event.event_target());
        simulation.joints.look_again_at(event.event_target());
    }
}

/// `indices` were broken after a `step`.
pub(super) fn mark_broken(world: &mut World, indices: &[u32], (epoch, step): (u32, u64)) {
    if world.resource::<BodySimulation>().epoch != epoch {
        return;
    }
    for index in indices {
        let joined = world.resource::<BodySimulation>().joints.slots.get(*index as usize).copied();
        let joined = joined.flatten().filter(|joined| joined.made_at <= step);
        if let Some(mut entity) = joined.and_then(|it| world.get_entity_mut(it.entity).ok()) {
            entity.insert_if_new(SimJointBroken);
        }
    }
}
