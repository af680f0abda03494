//! Recording commands, in an order that survives unfinished builds and a busy device.

mod held;
mod link;
mod recorded;

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_opencl_runtime::{BufferId, BufferSlice, Kernel, Program, Queue, UntypedBuffer};
use bytemuck::Pod;
use held::{Held, Request};
pub(crate) use link::Arrival;
use link::Link;
use recorded::Recorded;

use crate::{
    ClBuffer, ClCommand, ClError, ClErrorKind, ClKernel, ClProgram, KernelArgs, Refused, WorkSize,
    program::Programs,
};

/// Fixed steps that may wait for a busy device before later ones are skipped.
const MAX_WAITING_STEPS: u32 = 4;

/// The command queue. Commands run in the order given, and are submitted at the end of the frame.
///
/// No method waits for the device. A command that cannot run yet is kept: until the device has
/// room, or, along with later commands on the same buffers, until its program is built. Errors that
/// show only when a command runs, such as a wrong argument, arrive as [`ClError`] events. Without
/// OpenCL, commands do nothing.
#[derive(Resource, Default)]
pub struct ClQueue {
    pub(crate) programs: Programs,
    /// One-off entities whose launch waited for a build, and then could not be made.
    pub(crate) unlaunched: Vec<Entity>,
    recorded: Recorded,
    held: Held,
    /// Buffers of the launches that [`Self::try_launch`] turned down in this frame.
    skipped: HashSet<BufferId>,
    errors: Vec<ClError>,
    frame: u64,
    max_in_flight: usize,
    paused: bool,
    link: Option<Link>,
    results: link::Results,
}

impl ClQueue {
    /// Launches a kernel once, as soon as the latest version of its program is built.
    pub fn launch(
        &mut self,
        kernel: &ClKernel,
        size: &WorkSize,
        args: &KernelArgs,
    ) -> Result<(), Refused> {
        self.admit(Request::Launch(kernel.clone(), *size, args.clone(), None))
    }

    /// Uploads `data` to `target`, starting at element `first`.
    pub fn write<T: Pod + Send + Sync>(
        &mut self,
        target: &ClBuffer<T>,
        first: usize,
        data: impl Into<Vec<T>>,
    ) -> Result<(), Refused> {
        let command = ClCommand::write(target, first, data.into());
        let command = command.map_err(|error| self.refuse(error.into()))?;
        self.enqueue(command)
    }

    /// Downloads a buffer, or a slice of one, and triggers [`ClResult`](crate::ClResult) on
    /// `recipient` if that still exists.
    pub fn read<T: Pod>(
        &mut self,
        source: impl Into<BufferSlice<T>>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        self.enqueue(self.read_command(source.into(), recipient))
    }

    /// Enqueues any command, such as [`ClCommand::copy`] or [`ClCommand::clear`].
    pub fn enqueue(&mut self, command: ClCommand) -> Result<(), Refused> {
        self.admit(Request::Command(command))
    }

    /// Launches a kernel if it can run in this frame, for work that is pointless late. Errors are
    /// reported for `owner`.
    ///
    /// If it returns false, later `try_launch` calls in this frame that share a buffer with it are
    /// turned down too, so that no step runs without the one before it.
    pub fn try_launch(
        &mut self,
        kernel: &ClKernel,
        size: &WorkSize,
        args: &KernelArgs,
        owner: Option<Entity>,
    ) -> bool {
        let is_free = !args.buffers().any(|buffer| self.is_waiting(buffer));
        match self.programs.find(kernel) {
            Some(Ok(kernel)) if is_free => {
                let command = ClCommand::launch(kernel, (*size).into(), args.0.clone());
                self.record(owned_by(command, owner));
                return true;
            }
            Some(Err(error)) => self.report(owner, error),
            _ => {}
        }
        self.skip(args);
        false
    }

    /// The built kernel, or `None` while its program loads, builds or lacks it.
    pub fn kernel(&self, kernel: &ClKernel) -> Option<Kernel> {
        self.programs.find(kernel)?.ok()
    }

    /// The last good build of a program, with all its kernels.
    pub fn program(&self, program: impl Into<AssetId<ClProgram>>) -> Option<&Program> {
        self.programs.last_good(program.into())
    }

    /// Whether earlier work on `buffer` waits for a build, so that its contents are not final.
    pub fn is_waiting(&self, buffer: &UntypedBuffer) -> bool {
        self.held.touches(buffer) || self.skipped.contains(&buffer.id())
    }

    /// Whether the device can take this frame's work.
    pub fn is_ready(&self) -> bool {
        !self.paused
            && self.link.as_ref().is_some_and(|link| link.unfinished() < self.max_in_flight)
    }

    /// Stops or resumes submitting, as for a loading screen. Programs still build, commands are
    /// kept, and [`Time<Simulated>`](crate::Simulated) stands still.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
    }

    /// The number of the frame being recorded. It counts app updates from 1.
    pub fn frame(&self) -> u64 {
        self.frame
    }

    /// Reports a [`ClError`] from a system built on this queue.
    pub fn report(&mut self, entity: Option<Entity>, error: impl Into<ClErrorKind>) {
        self.errors.push(ClError { entity, kind: error.into() });
    }

    fn admit(&mut self, request: Request) -> Result<(), Refused> {
        if self.link.is_none() {
            return Ok(());
        }
        let is_full = self.recorded.is_full_with(&self.held);
        if is_full && (!self.is_ready() || self.must_hold(&request)) {
            return Err(self.refuse(ClErrorKind::Backlog));
        }
        self.route(request);
        Ok(())
    }

    fn refuse(&mut self, reason: ClErrorKind) -> Refused {
        if self.errors.last().is_none_or(|last| last.kind != reason) {
            self.report(None, reason.clone());
        }
        Refused(reason)
    }

    fn must_hold(&self, request: &Request) -> bool {
        let is_building = match request {
            Request::Launch(kernel, ..) => self.programs.is_building(kernel.program.id()),
            Request::Command(_) => false,
        };
        is_building || request.buffers().any(|buffer| self.held.touches(buffer))
    }

    /// Turns down later launches of this frame that share a buffer with `args`.
    pub(crate) fn skip(&mut self, args: &KernelArgs) {
        self.skipped.extend(args.buffers().map(UntypedBuffer::id));
    }

    /// Runs `pass`, and then forgets what it skipped.
    pub(crate) fn with_own_skips(&mut self, pass: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.skipped);
        pass(self);
        self.skipped = outer;
    }

    fn route(&mut self, request: Request) {
        match request {
            _ if self.must_hold(&request) => self.held.push(request),
            Request::Command(command) => self.record(command),
            Request::Launch(kernel, size, args, owner) => {
                match self.launch_command(&kernel, size, args, owner) {
                    Ok(command) => self.record(command),
                    Err(error) => {
                        // The build's own error has been reported, and an entity will try again.
                        if owner.is_none() || !matches!(error, ClErrorKind::NotBuilt { .. }) {
                            self.report(owner, error);
                        }
                        self.unlaunched.extend(owner);
                    }
                }
            }
        }
    }

    fn launch_command(
        &self,
        kernel: &ClKernel,
        size: WorkSize,
        args: KernelArgs,
        owner: Option<Entity>,
    ) -> Result<ClCommand, ClErrorKind> {
        let not_built = || ClErrorKind::NotBuilt { kernel: kernel.name.to_string() };
        let kernel = self.programs.find(kernel).ok_or_else(not_built)??;
        // The submit thread checks every launch. Only an entity must know now, to stay armed.
        if owner.is_some() {
            kernel.check(size.into(), &args)?;
        }
        Ok(owned_by(ClCommand::launch(kernel, size.into(), args.0), owner))
    }

    /// Launches a [`ClRun::Once`](crate::ClRun::Once) entity, in order with commands by hand. It
    /// returns false, or the entity is later among [`Self::unlaunched`], if that cannot be done.
    pub(crate) fn launch_once(
        &mut self,
        kernel: &ClKernel,
        size: &WorkSize,
        args: &KernelArgs,
        entity: Entity,
    ) -> bool {
        let is_free = !args.buffers().any(|buffer| self.skipped.contains(&buffer.id()));
        if is_free {
            self.route(Request::Launch(kernel.clone(), *size, args.clone(), Some(entity)));
        }
        is_free && self.unlaunched.pop_if(|last| *last == entity).is_none()
    }

    pub(crate) fn record(&mut self, command: ClCommand) {
        if self.link.is_some() {
            self.recorded.push(command);
        }
    }

    pub(crate) fn read_command<T: Pod>(
        &self,
        source: BufferSlice<T>,
        recipient: Entity,
    ) -> ClCommand {
        owned_by(ClCommand::read(source, self.results.sender_for(recipient)), Some(recipient))
    }

    pub(crate) fn attach(&mut self, queue: Queue) {
        self.link = Some(Link::new(queue));
        self.max_in_flight = 1;
    }

    pub(crate) fn begin_frame(&mut self, max_in_flight: usize) {
        self.frame += 1;
        self.max_in_flight = max_in_flight.max(1);
        self.skipped.clear();
        self.recorded.carry_over(self.paused);
    }

    /// Call after a build has ended.
    pub(crate) fn retry_held(&mut self) {
        for request in self.held.take() {
            self.route(request);
        }
    }

    pub(crate) fn has_held(&self) -> bool {
        self.held.len() > 0
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.paused
    }

    pub(crate) fn admit_fixed_step(&mut self) -> bool {
        let may_wait =
            !self.paused && self.link.is_some() && self.recorded.fixed_steps < MAX_WAITING_STEPS;
        let admitted = may_wait || self.is_ready();
        self.recorded.fixed_steps += u32::from(admitted);
        admitted
    }

    pub(crate) fn submit(&mut self) {
        let commands = std::mem::take(&mut self.recorded).commands;
        if let Some(link) = self.link.as_mut().filter(|_| !commands.is_empty()) {
            link.submit(self.frame, commands);
        }
    }

    /// The oldest finished frame. With `wait`, `None` means that nothing is in flight.
    pub(crate) fn receive(&mut self, wait: bool) -> Option<Arrival> {
        let report = self.link.as_mut()?.receive(wait)?;
        Some(Arrival { results: self.results.take_through(report.number), report })
    }

    pub(crate) fn take_errors(&mut self) -> Vec<ClError> {
        std::mem::take(&mut self.errors)
    }
}

fn owned_by(command: ClCommand, owner: Option<Entity>) -> ClCommand {
    match owner {
        Some(entity) => command.tagged(entity.to_bits()),
        None => command,
    }
}
