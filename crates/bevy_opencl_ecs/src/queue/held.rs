//! Commands that wait for a build.

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_opencl_runtime::{BufferId, UntypedBuffer};

use crate::{ClCommand, ClKernel, KernelArgs, WorkSize};

pub(super) enum Request {
    /// Not yet a command, since its kernel may not exist yet. The entity is one that runs once.
    Launch(ClKernel, WorkSize, KernelArgs, Option<Entity>),
    Command(ClCommand),
}

impl Request {
    pub fn buffers(&self) -> impl Iterator<Item = &UntypedBuffer> {
        let (args, command) = match self {
            Self::Launch(_, _, args, _) => (Some(args.buffers()), None),
            Self::Command(command) => (None, Some(command.buffers())),
        };
        args.into_iter().flatten().chain(command.into_iter().flatten())
    }
}

#[derive(Default)]
pub(super) struct Held {
    requests: Vec<Request>,
    buffers: HashSet<BufferId>,
    host_size: u64,
}

impl Held {
    pub fn push(&mut self, request: Request) {
        self.buffers.extend(request.buffers().map(UntypedBuffer::id));
        if let Request::Command(command) = &request {
            self.host_size += command.host_size() as u64;
        }
        self.requests.push(request);
    }

    pub fn take(&mut self) -> Vec<Request> {
        std::mem::take(self).requests
    }

    pub fn touches(&self, buffer: &UntypedBuffer) -> bool {
        self.buffers.contains(&buffer.id())
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn host_size(&self) -> u64 {
        self.host_size
    }
}
