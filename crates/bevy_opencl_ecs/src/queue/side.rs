//! Queues beside the default one, and how a frame's commands are dealt out to them.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::{Access, BufferId, Device};

use super::{ClQueue, recorded::Recorded};
use crate::ClCommand;

/// A further command queue, on any device or sub-device. Clones are the same queue.
///
/// On an entity it takes that entity's kernel and readback, and [`ClQueue::on`] sends it commands by
/// hand. It opens in the background at its first use, and closes when its last clone is dropped.
///
/// Queues run at the same time, except that commands which share a buffer, one of them writing it,
/// keep their order. Buffers and programs are brought to the device that uses them.
#[derive(Component, Clone, Debug)]
pub struct ClSideQueue(pub(super) Arc<Device>);

impl ClSideQueue {
    /// A new queue on `device`, which may be the default one.
    pub fn new(device: Device) -> Self {
        Self(Arc::new(device))
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.0
    }
}

impl PartialEq for ClSideQueue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(crate) struct Aimed<'a> {
    queue: &'a mut ClQueue,
    outer: Option<ClSideQueue>,
}

impl ClQueue {
    pub(crate) fn aimed_at(&mut self, side: Option<&ClSideQueue>) -> Aimed<'_> {
        Aimed { outer: std::mem::replace(&mut self.side, side.cloned()), queue: self }
    }
}

impl Deref for Aimed<'_> {
    type Target = ClQueue;

    fn deref(&self) -> &ClQueue {
        self.queue
    }
}

impl DerefMut for Aimed<'_> {
    fn deref_mut(&mut self) -> &mut ClQueue {
        self.queue
    }
}

impl Drop for Aimed<'_> {
    fn drop(&mut self) {
        self.queue.side = self.outer.take();
    }
}

pub(super) type Batch = (Option<ClSideQueue>, Vec<ClCommand>);

/// How the batches of one round use a buffer.
struct Usage {
    /// `None` if there are several.
    batch: Option<usize>,
    access: Access,
}

/// The batches to submit, in order. Each round has one for each queue, and none of them depends on
/// another, so they run together.
pub(super) fn deal(Recorded { commands, aside, .. }: Recorded) -> Vec<Batch> {
    if aside.is_empty() {
        return Vec::from_iter((!commands.is_empty()).then_some((None, commands)));
    }
    let (mut batches, mut round) = (Vec::<Batch>::new(), 0);
    let (mut usages, mut aside) = (HashMap::<BufferId, Usage>::new(), aside.into_iter().peekable());
    for (position, command) in commands.into_iter().enumerate() {
        let side = aside.next_if(|(at, _)| *at == position).map(|(_, side)| side);
        let mut own = (round..batches.len()).find(|index| batches[*index].0 == side);
        let depends = command.uses().any(|(buffer, access)| {
            usages.get(&buffer.id()).is_some_and(|usage| {
                (own.is_none() || usage.batch != own) && usage.access.max(access) == Access::Write
            })
        });
        if depends {
            (round, own) = (batches.len(), None);
            usages.clear();
        }
        let own = own.unwrap_or_else(|| {
            batches.push((side, Vec::new()));
            batches.len() - 1
        });
        for (buffer, access) in command.uses() {
            let usage = usages.entry(buffer.id()).or_insert(Usage { batch: Some(own), access });
            usage.batch.take_if(|batch| *batch != own);
            usage.access = usage.access.max(access);
        }
        batches[own].1.push(command);
    }
    batches
}
