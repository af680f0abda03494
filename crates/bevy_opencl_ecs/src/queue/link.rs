//! The channels between the main world and the queue's threads.

use std::{collections::VecDeque, sync::Arc};

use bevy::prelude::*;
use bevy_opencl_runtime::{BatchReport, HostData, Queue};
use crossbeam_channel::{Receiver, Sender};

use crate::{ClCommand, ClResult};

/// A finished frame.
pub(crate) struct Arrival {
    pub report: BatchReport,
    pub results: Vec<ClResult>,
}

pub(super) struct Link {
    queue: Queue,
    unreceived: usize,
}

impl Link {
    pub fn new(queue: Queue) -> Self {
        Self { queue, unreceived: 0 }
    }

    pub fn unfinished(&self) -> usize {
        self.unreceived - self.queue.reports().len()
    }

    pub fn submit(&mut self, frame: u64, commands: Vec<ClCommand>) {
        self.unreceived += 1;
        self.queue.submit(frame, commands);
    }

    pub fn receive(&mut self, wait: bool) -> Option<BatchReport> {
        let reports = self.queue.reports();
        let report = if wait && self.unreceived > 0 {
            reports.recv().ok()
        } else {
            reports.try_recv().ok()
        }?;
        self.unreceived -= 1;
        Some(report)
    }
}

pub(super) struct Results {
    sender: Sender<ClResult>,
    receiver: Receiver<ClResult>,
    /// Results that came ahead of their frame's report, kept so that a frame arrives whole.
    early: VecDeque<ClResult>,
}

impl Default for Results {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, early: VecDeque::new() }
    }
}

impl Results {
    pub fn sender_for(&self, entity: Entity) -> impl FnOnce(u64, HostData) + Send + Sync + use<> {
        let sender = self.sender.clone();
        move |frame, data| drop(sender.send(ClResult { entity, frame, data: Arc::new(data) }))
    }

    pub fn take_through(&mut self, frame: u64) -> Vec<ClResult> {
        self.early.extend(self.receiver.try_iter());
        let count = self.early.partition_point(|result| result.frame <= frame);
        self.early.drain(..count).collect()
    }
}
