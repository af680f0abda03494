//! Sorts of host data, whose results come back through the channel.

use std::ops::RangeBounds;

use bevy::prelude::*;
use bevy_opencl_algorithms::{Number, sort, sort_pairs};
use bevy_opencl_runtime::{Error, range_within};
use bytemuck::Pod;

use super::{ClQueue, owned_by};
use crate::{ClBuffer, ClCommand, Refused};

impl ClQueue {
    /// [Sorts](sort()) `keys` on the device, and triggers [`ClResult`](crate::ClResult) with them on
    /// `recipient`.
    pub fn sort<K: Number>(
        &mut self,
        keys: impl Into<Vec<K>>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        self.sort_range(keys, .., recipient)
    }

    /// [Sorts](Self::sort) a range of `keys`. The result has all of them.
    pub fn sort_range<K: Number>(
        &mut self,
        keys: impl Into<Vec<K>>,
        range: impl RangeBounds<usize>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        let keys = ClBuffer::from_vec(keys.into());
        let sort = self.accept(keys.slice(range).and_then(sort))?;
        let read = self.read_command((&keys).into(), recipient);
        self.enqueue(owned_by(sort.then(read), Some(recipient)))
    }

    /// [Sorts](Self::sort) `keys` and moves each value with its key. One result has the keys and
    /// the [values](crate::ClResult::values).
    pub fn sort_pairs<K: Number, V: Pod + Send + Sync>(
        &mut self,
        keys: impl Into<Vec<K>>,
        values: impl Into<Vec<V>>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        self.sort_pairs_range(keys, values, .., recipient)
    }

    /// [Sorts](Self::sort_pairs) the same range of `keys` and of `values`. The result has all of both.
    pub fn sort_pairs_range<K: Number, V: Pod + Send + Sync>(
        &mut self,
        keys: impl Into<Vec<K>>,
        values: impl Into<Vec<V>>,
        range: impl RangeBounds<usize>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        let (keys, values) = (ClBuffer::from_vec(keys.into()), ClBuffer::from_vec(values.into()));
        let sort = self.accept(sort_part(&keys, &values, range))?;
        // The reads are delivered in order, and neither is if the command fails.
        let (keep, kept) = crossbeam_channel::bounded(1);
        let deliver = self.results.sender_for(recipient);
        let read_values = ClCommand::read(&values, move |_, values| drop(keep.send(values)));
        let read_keys =
            ClCommand::read(&keys, move |frame, keys| deliver(frame, keys, kept.try_recv().ok()));
        self.enqueue(owned_by(sort.then(read_values).then(read_keys), Some(recipient)))
    }
}

fn sort_part<K: Number, V: Pod>(
    keys: &ClBuffer<K>,
    values: &ClBuffer<V>,
    range: impl RangeBounds<usize>,
) -> Result<ClCommand, Error> {
    // Made only for its checks, which a range would hide unequal lengths from.
    let _ = sort_pairs(keys, values)?;
    let range = range_within(range, keys.len())?;
    sort_pairs(keys.slice(range.clone())?, values.slice(range)?)
}
