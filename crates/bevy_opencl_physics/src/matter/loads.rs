//! The forces of matter on colliders.

use bevy::{ecs::entity::EntityHashMap, math::DVec3, prelude::*};
use bevy_opencl_ecs::{ClCommand, ClErrorKind, ClQueue, ClTable, KernelArgs};
use bevy_opencl_world::{SimClock, SimWorld};

use super::MatterSimulation;
use crate::replies::{Replies, wide_sums};

/// These match `motion.clh`.
const SHARDS: usize = 16;
const SCALE: f64 = 4096.0;
const WORDS: usize = 12;

/// Add it to a `SimCollider` to learn how fluids and grains push it. It is the mean over a frame's
/// steps, in world space, and comes a frame late.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct ColliderLoad {
    /// In N.
    pub force: Vec3,
    /// In N·m, about the entity's origin.
    pub torque: Vec3,
}

#[derive(Resource, Default)]
pub(super) struct Loads {
    entities: Vec<Entity>,
    /// For each collider, its place among those, if any.
    slots: ClTable<u32>,
    sums: ClTable<u32>,
}

impl Loads {
    pub fn add_to(&self, args: &mut KernelArgs) {
        args.set("load_slots", self.slots.buffer());
        args.set("load_sums", self.sums.buffer());
        args.set("has_loads", u32::from(!self.entities.is_empty()));
    }
}

pub(super) fn open(
    (mut loads, mut queue): (ResMut<Loads>, ResMut<ClQueue>),
    wanted: Query<Entity, With<ColliderLoad>>,
    world: Res<SimWorld>,
) -> Result {
    loads.entities = wanted.iter().collect();
    if !wanted.is_empty() {
        let places = EntityHashMap::from_iter(wanted.iter().zip(0..));
        let slot = |entity| places.get(&entity).copied().unwrap_or(u32::MAX);
        loads.slots.upload(&mut queue, world.fixed_colliders().map(slot).collect())?;
        let sums = loads.sums.fit(&queue, places.len() * SHARDS * WORDS);
        queue.enqueue(ClCommand::clear(sums))?;
    }
    Ok(())
}

pub(super) fn send(
    (mut loads, mut queue): (ResMut<Loads>, ResMut<ClQueue>),
    (simulation, clock, replies): (Res<MatterSimulation>, Res<SimClock>, Res<Replies>),
) -> Result<(), ClErrorKind> {
    let entities = std::mem::take(&mut loads.entities);
    if entities.is_empty() {
        return Ok(());
    }
    let spacing = f64::from(simulation.spacing);
    let newtons = spacing.powi(3) / SCALE / (clock.step() * clock.steps_due()).as_secs_f64();
    let sums = loads.sums.buffer().slice(..entities.len() * SHARDS * WORDS)?;
    Ok(queue.enqueue(replies.read(sums, move |words| {
        let load = |shards: &[u32]| {
            let mut sums = [0.0; 6];
            wide_sums(shards).enumerate().for_each(|(at, sum)| sums[at % 6] += sum * newtons);
            let [force, torque] = [&sums[..3], &sums[3..]].map(DVec3::from_slice);
            ColliderLoad { force: force.as_vec3(), torque: (torque * spacing).as_vec3() }
        };
        let loads = Vec::from_iter(words.chunks(SHARDS * WORDS).map(load));
        move |world: &mut World| crate::replies::update(world, entities, loads)
    }))?)
}
