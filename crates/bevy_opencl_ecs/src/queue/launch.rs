//! Launches of kernels whose programs may not be built yet.

use bevy::prelude::*;
use bevy_opencl_runtime::{Kernel, NdRange, UntypedBuffer};

use super::{ClQueue, held::Request, owned_by};
use crate::{ClCommand, ClErrorKind, ClKernel, ClPingPong, KernelArgs, WorkSize};

#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub kernel: &'a ClKernel,
    pub size: &'a WorkSize,
    pub args: &'a KernelArgs,
    pub ping_pong: Option<&'a ClPingPong>,
    pub owner: Option<Entity>,
}

/// A [`Launch`] that can wait. Its owner is an entity that runs once.
pub(super) struct KeptLaunch(ClKernel, WorkSize, KernelArgs, Option<ClPingPong>, Option<Entity>);

impl<'a> Launch<'a> {
    pub fn buffers(self) -> impl Iterator<Item = &'a UntypedBuffer> {
        self.args.buffers().chain(self.ping_pong.into_iter().flat_map(|pair| &pair.0))
    }

    fn command(self, kernel: Kernel) -> Result<ClCommand, ClErrorKind> {
        let range = NdRange::from(*self.size);
        let launch = ClCommand::launch(kernel, range, self.args.0.clone());
        let launch = owned_by(launch, self.owner);
        Ok(match self.ping_pong.filter(|_| !range.is_empty()) {
            Some(pair) => launch.then(pair.command()?),
            None => launch,
        })
    }
}

impl From<Launch<'_>> for Request {
    fn from(Launch { kernel, size, args, ping_pong, owner }: Launch) -> Self {
        Self::Launch(Box::new(KeptLaunch(
            kernel.clone(),
            *size,
            args.clone(),
            ping_pong.cloned(),
            owner,
        )))
    }
}

impl KeptLaunch {
    pub fn borrowed(&self) -> Launch<'_> {
        let Self(kernel, size, args, ping_pong, owner) = self;
        Launch { kernel, size, args, ping_pong: ping_pong.as_ref(), owner: *owner }
    }
}

impl ClQueue {
    pub(crate) fn is_behind_a_build(&self, launch: Launch) -> bool {
        // Looking at the buffers would double the cost of a launch.
        (self.has_held() || !self.skipped.is_empty())
            && (self.held.has_wait_for(&self.side)
                || launch.buffers().any(|buffer| self.is_waiting(buffer)))
    }

    /// See [`Self::try_launch`].
    pub(crate) fn launch_if_free(&mut self, launch: Launch) -> bool {
        let is_free = !self.is_behind_a_build(launch);
        match self.programs.find(launch.kernel).map(|kernel| launch.command(kernel?)) {
            Some(Ok(command)) if is_free => {
                self.record(command);
                return true;
            }
            Some(Err(error)) => self.report(launch.owner, error),
            _ => {}
        }
        self.skip(launch);
        false
    }

    /// Launches a [`ClRun::Once`](crate::ClRun::Once) entity, in order with commands by hand. It
    /// returns false, or the entity is later among [`Self::unlaunched`], if that cannot be done.
    pub(crate) fn launch_once(&mut self, launch: Launch) -> bool {
        let request = launch.into();
        let is_free = !launch.buffers().any(|buffer| self.skipped.contains(&buffer.id()))
            && self.has_room_for(&request);
        if is_free {
            self.route(request);
        }
        is_free && self.unlaunched.pop_if(|last| Some(*last) == launch.owner).is_none()
    }

    /// Turns down later launches of this frame that share a buffer with this one.
    pub(crate) fn skip(&mut self, launch: Launch) {
        self.skipped.extend(launch.buffers().map(UntypedBuffer::id));
    }

    /// Runs `pass`, and then forgets what it skipped.
    pub(crate) fn with_own_skips(&mut self, pass: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.skipped);
        pass(self);
        self.skipped = outer;
    }

    /// Records a one-off launch whose build has ended.
    pub(super) fn record_built(&mut self, launch: Launch) {
        match self.checked_command(launch) {
            Ok(command) => self.record(command),
            Err(error) => {
                // The build's own error has been reported, and an entity will try again.
                if launch.owner.is_none() || !matches!(error, ClErrorKind::NotBuilt { .. }) {
                    self.report(launch.owner, error);
                }
                self.unlaunched.extend(launch.owner);
            }
        }
    }

    fn checked_command(&self, launch: Launch) -> Result<ClCommand, ClErrorKind> {
        let not_built = || ClErrorKind::NotBuilt { kernel: launch.kernel.name.to_string() };
        let kernel = self.programs.find(launch.kernel).ok_or_else(not_built)??;
        // The submit thread checks every launch. Only an entity must know now, to stay armed, and
        // this kernel has the limits of the default device alone.
        if launch.owner.is_some() && self.side.is_none() {
            kernel.check((*launch.size).into(), launch.args)?;
        } else if launch.owner.is_some() {
            kernel.check_types(launch.args)?;
        }
        launch.command(kernel)
    }
}
