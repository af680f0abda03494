//! Commands that wait for a build.

use bevy::platform::collections::HashSet;
use bevy_opencl_runtime::{BufferId, UntypedBuffer};

use super::{ClSideQueue, launch::KeptLaunch};
use crate::ClCommand;

pub(super) enum Request {
    /// Not yet a command, since its kernel may not exist yet.
    Launch(Box<KeptLaunch>),
    Command(ClCommand),
}

impl Request {
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        let (launch, command) = match self {
            Self::Launch(launch) => (Some(launch.borrowed().buffers()), None),
            Self::Command(command) => (None, Some(command.buffers())),
        };
        launch.into_iter().flatten().chain(command.into_iter().flatten())
    }
}

#[derive(Default)]
pub(super) struct Held {
    requests: Vec<(Request, Option<ClSideQueue>)>,
    buffers: HashSet<BufferId>,
    /// The queues that have any request held.
    queues: Vec<Option<ClSideQueue>>,
    /// The queues on which an event's wait is held.
    waiting: Vec<Option<ClSideQueue>>,
    host_size: u64,
}

impl Held {
    pub fn push(&mut self, request: Request, side: Option<ClSideQueue>) {
        self.buffers.extend(request.buffers().map(UntypedBuffer::id));
        if let Request::Command(command) = &request {
            self.host_size += command.host_size() as u64;
            if command.is_wait() && !self.has_wait_for(&side) {
                self.waiting.push(side.clone());
            }
        }
        if !self.has_any_for(&side) {
            self.queues.push(side.clone());
        }
        self.requests.push((request, side));
    }

    pub fn take(&mut self) -> Vec<(Request, Option<ClSideQueue>)> {
        std::mem::take(self).requests
    }

    pub fn touches(&self, buffer: &UntypedBuffer) -> bool {
        self.buffers.contains(&buffer.id())
    }

    pub fn has_any_for(&self, queue: &Option<ClSideQueue>) -> bool {
        self.queues.contains(queue)
    }

    pub fn has_wait_for(&self, queue: &Option<ClSideQueue>) -> bool {
        self.waiting.contains(queue)
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn host_size(&self) -> u64 {
        self.host_size
    }
}
