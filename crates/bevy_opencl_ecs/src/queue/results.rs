//! The channel that brings downloads from the queues' threads to the main world.

use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_runtime::HostData;
use crossbeam_channel::{Receiver, Sender};

use crate::ClResult;

pub(super) struct Results {
    sender: Sender<ClResult>,
    receiver: Receiver<ClResult>,
    /// Results that came ahead of their frame's report, kept so that a frame arrives whole.
    early: Vec<ClResult>,
}

impl Default for Results {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, early: Vec::new() }
    }
}

impl Results {
    /// It takes the frame, the data, and the values that go with sorted keys.
    pub fn sender_for(
        &self,
        entity: Entity,
    ) -> impl FnOnce(u64, HostData, Option<HostData>) + Send + Sync + use<> {
        let sender = self.sender.clone();
        move |frame, data, values| {
            let (data, values) = (Arc::new(data), values.map(Arc::new));
            let _ = sender.send(ClResult { entity, frame, data, values });
        }
    }

    pub fn take_through(&mut self, frame: u64) -> Vec<ClResult> {
        self.early.extend(self.receiver.try_iter());
        self.early.extract_if(.., |result| result.frame <= frame).collect()
    }
}
