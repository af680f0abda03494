//! The device's buffers. `state.clh` and `impulses.clh` say what they hold.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, KernelArgs};
use bytemuck::{Pod, Zeroable};

use super::{coupling::COUPLED_SIMULATIONS, design::Design, joint::DeviceJoint};
use crate::program::PUSH_WORDS;

/// Of `Vec4`s, for each pair.
pub(super) const MANIFOLD_ROWS: usize = 10;
/// Manifolds are stored in runs of this many.
pub(super) const RUN: u32 = 32;

/// It matches `pairs.clh`.
const NOTED_PAIRS: usize = 16;

/// A struct that only kernels look into.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Opaque<const VECTORS: usize>([Vec4; VECTORS]);

pub(super) type Body = Opaque<10>;
pub(super) type JointState = Opaque<7>;

fn room(count: u32) -> usize {
    (count + count / 4).max(64) as usize
}

/// The pairs that there is room for before any have been counted.
pub(super) fn usual_pairs(parts: u32) -> u32 {
    12 * parts + (20 * parts).clamp(256, 65_536)
}

/// Fails if the device could not hold this many parts. Returns how many it then could.
pub(super) fn check_memory(context: &ClContext, parts: u32) -> Result<u32, ClErrorKind> {
    let pairs = room(usual_pairs(parts));
    let trial = (
        Store::new(context, room(parts))?,
        Contacts::new(context, pairs)?,
        Contacts::new(context, pairs)?,
    );
    drop(trial);
    Ok(parts + parts / 10)
}

#[derive(Clone)]
pub(super) struct Contacts {
    pub pairs: ClBuffer<UVec4>,
    pub manifolds: ClBuffer<Vec4>,
}

impl Contacts {
    pub fn new(context: &ClContext, pairs: usize) -> Result<Self, ClErrorKind> {
        Ok(Self {
            manifolds: context.buffer(pairs * MANIFOLD_ROWS)?,
            pairs: context.buffer(pairs)?,
        })
    }
}

#[derive(Clone)]
pub(super) struct Store {
    pub designs: ClBuffer<Design>,
    pub bodies: ClBuffer<Body>,
    /// Where each part's pairs are. Of each two, the first is the last step's.
    pub ranges: [ClBuffer<UVec2>; 2],
    pub contacts: [Contacts; 2],
    /// The force and the torque of each coupled simulation.
    pub expected: ClBuffer<Vec4>,
    pub joints: ClBuffer<DeviceJoint>,
    pub joint_states: ClBuffer<JointState>,
    /// The rest are scratch.
    pub keys: ClBuffer<u64>,
    pub order: ClBuffer<u32>,
    pub starts: ClBuffer<u32>,
    pub notes: ClBuffer<u32>,
    pub boxes: ClBuffer<[f32; 8]>,
    pub pushes: ClBuffer<u32>,
    pub yields: ClBuffer<Opaque<8>>,
    /// How many slots `order` has.
    pub sorted: u32,
}

impl Store {
    pub fn new(context: &ClContext, len: usize) -> Result<Self, ClErrorKind> {
        Ok(Self {
            designs: context.buffer(len)?,
            bodies: context.buffer(len)?,
            ranges: [context.buffer(len)?, context.buffer(len)?],
            contacts: [Contacts::new(context, 0)?, Contacts::new(context, 0)?],
            expected: context.buffer(2 * COUPLED_SIMULATIONS * len)?,
            joints: ClBuffer::zeroed(0),
            joint_states: ClBuffer::zeroed(0),
            keys: context.buffer(len)?,
            order: context.buffer(len)?,
            starts: context.buffer(len)?,
            notes: context.buffer(NOTED_PAIRS * len)?,
            boxes: context.buffer(len)?,
            pushes: context.buffer(PUSH_WORDS * len)?,
            yields: context.buffer(len)?,
            sorted: 0,
        })
    }

    /// Makes `store` suit `parts` and `joints`, and keeps as many. On an error it is still whole.
    pub fn fit<'a>(
        store: &'a mut Option<Self>,
        [parts, joints]: [u32; 2],
        (context, queue): (&ClContext, &mut ClQueue),
    ) -> Result<&'a mut Self, ClErrorKind> {
        let suits = |len: usize, count: u32| (count as usize..=4 * room(count)).contains(&len);
        let store = match store {
            Some(store) => store,
            None => store.insert(Self::new(context, room(parts))?),
        };
        if !suits(store.bodies.len(), parts) {
            let new = Self::new(context, room(parts))?;
            let copies = [
                ClCommand::copy_start(&store.designs, &new.designs)?,
                ClCommand::copy_start(&store.bodies, &new.bodies)?,
                ClCommand::copy_start(&store.ranges[0], &new.ranges[0])?,
                ClCommand::copy_start(&store.expected, &new.expected)?,
            ];
            copies.into_iter().try_for_each(|copy| queue.enqueue(copy))?;
            let Self { contacts, joints, joint_states, .. } = store.clone();
            *store = Self { contacts, joints, joint_states, ..new };
        }
        if !suits(store.joint_states.len(), joints) {
            queue.resize(&mut store.joints, room(joints))?;
            queue.resize(&mut store.joint_states, room(joints))?;
        }
        Ok(store)
    }

    /// The arguments of a kernel that looks at bodies.
    pub fn args(&self) -> KernelArgs {
        KernelArgs::new().with("designs", &self.designs).with("bodies", &self.bodies)
    }
}
