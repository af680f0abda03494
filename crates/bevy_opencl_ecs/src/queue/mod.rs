//! Recording commands, in an order that survives unfinished builds and a busy device.

mod held;
mod link;

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_opencl_runtime::{BufferId, BufferSlice, Kernel, Queue, UntypedBuffer};
use bytemuck::Pod;
use held::{Held, Request};
pub(crate) use link::Arrival;
use link::Link;

use crate::{
    ClBuffer, ClCommand, ClError, ClErrorKind, ClKernel, KernelArgs, WorkSize,
    program::{Lookup, Programs},
};

/// Past either of these, commands that would have to wait are refused.
const MAX_WAITING_COMMANDS: usize = 65_536;
const MAX_WAITING_BYTES: u64 = 4 << 30;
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
    recorded: Vec<ClCommand>,
    recorded_bytes: u64,
    recorded_steps: u32,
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
    /// Launches a kernel once, as soon as its program is built.
    pub fn launch(
        &mut self,
        kernel: &ClKernel,
        size: &WorkSize,
        args: &KernelArgs,
    ) -> Result<(), ClErrorKind> {
        self.admit(Request::Launch(kernel.clone(), *size, args.clone()))
    }

    /// Uploads `data` to `target`, starting at element `first`.
    pub fn write<T: Pod + Send + Sync>(
        &mut self,
        target: &ClBuffer<T>,
        first: usize,
        data: impl Into<Vec<T>>,
    ) -> Result<(), ClErrorKind> {
        self.enqueue(ClCommand::write(target, first, data.into())?)
    }

    /// Downloads a buffer, or a slice of one, and triggers [`ClResult`](crate::ClResult) on
    /// `recipient` if that still exists.
    pub fn read<T: Pod>(
        &mut self,
        source: impl Into<BufferSlice<T>>,
        recipient: Entity,
    ) -> Result<(), ClErrorKind> {
        self.enqueue(self.read_command(source.into(), recipient))
    }

    /// Enqueues any command, such as [`ClCommand::copy`] or [`ClCommand::clear`].
    pub fn enqueue(&mut self, command: ClCommand) -> Result<(), ClErrorKind> {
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
            Lookup::Built(Ok(kernel)) if is_free => {
                let command = ClCommand::launch(kernel, (*size).into(), args.0.clone());
                self.record(owned_by(command, owner));
                return true;
            }
            Lookup::Built(Err(error)) => self.report(owner, error),
            _ => {}
        }
        self.skipped.extend(args.buffers().map(UntypedBuffer::id));
        false
    }

    /// The built kernel, or `None` while its program loads, builds or lacks it.
    pub fn kernel(&self, kernel: &ClKernel) -> Option<Kernel> {
        match self.programs.find(kernel) {
            Lookup::Built(kernel) => kernel.ok(),
            Lookup::Pending | Lookup::Failed => None,
        }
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

    fn admit(&mut self, request: Request) -> Result<(), ClErrorKind> {
        if self.link.is_none() {
            return Ok(());
        }
        let commands = self.recorded.len() + self.held.len();
        let bytes = self.recorded_bytes + self.held.upload_size();
        let is_full = commands >= MAX_WAITING_COMMANDS || bytes >= MAX_WAITING_BYTES;
        if is_full && (!self.is_ready() || self.must_hold(&request)) {
            return Err(ClErrorKind::Backlog { commands, bytes });
        }
        self.route(request);
        Ok(())
    }

    fn must_hold(&self, request: &Request) -> bool {
        let is_building = matches!(request, Request::Launch(kernel, ..) if self.programs.is_pending(kernel.program.id()));
        is_building || request.buffers().any(|buffer| self.held.touches(buffer))
    }

    fn route(&mut self, request: Request) {
        match request {
            _ if self.must_hold(&request) => self.held.push(request),
            Request::Command(command) => self.record(command),
            Request::Launch(kernel, size, args) => match self.programs.find(&kernel) {
                Lookup::Built(Ok(kernel)) => {
                    self.record(ClCommand::launch(kernel, size.into(), args.0))
                }
                Lookup::Built(Err(error)) => self.report(None, error),
                Lookup::Pending | Lookup::Failed => {
                    self.report(None, ClErrorKind::NotBuilt { kernel: kernel.name.into() });
                }
            },
        }
    }

    pub(crate) fn record(&mut self, command: ClCommand) {
        if self.link.is_some() {
            self.recorded_bytes += command.upload_size() as u64;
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
            !self.paused && self.link.is_some() && self.recorded_steps < MAX_WAITING_STEPS;
        let admitted = may_wait || self.is_ready();
        self.recorded_steps += u32::from(admitted);
        admitted
    }

    pub(crate) fn submit(&mut self) {
        (self.recorded_bytes, self.recorded_steps) = (0, 0);
        if let Some(link) = self.link.as_mut().filter(|_| !self.recorded.is_empty()) {
            let next = Vec::with_capacity(self.recorded.len());
            link.submit(self.frame, std::mem::replace(&mut self.recorded, next));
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
