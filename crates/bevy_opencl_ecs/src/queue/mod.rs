//! Recording commands, in an order that survives unfinished builds and a busy device.

mod held;
mod launch;
mod links;
mod recorded;
mod results;
mod side;
mod sorts;

use std::{
    ops::DerefMut,
    sync::atomic::{AtomicU64, Ordering},
};

use bevy::{
    asset::{LoadState, UntypedAssetId},
    platform::collections::HashSet,
    prelude::*,
};
use bevy_opencl_runtime::{Area, BatchReport, BufferId, Error, Kernel, Program, UntypedBuffer};
use bytemuck::Pod;
use held::{Held, Request};
pub(crate) use launch::Launch;
use links::Links;
use recorded::Recorded;
pub use side::ClSideQueue;

use crate::{
    BuildStatus, ClBuffer, ClCommand, ClError, ClErrorKind, ClKernel, ClProgram, ClResult,
    KernelArgs, Refused, WorkSize, program::Programs,
};

/// A finished frame.
pub(crate) struct Arrival {
    pub report: BatchReport,
    pub results: Vec<ClResult>,
}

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
    /// How many frames have been.
    pub(crate) submitted: u64,
    /// What `submitted` was when a simulation last waited for an asset.
    pub(crate) loading_at: AtomicU64,
    recorded: Recorded,
    held: Held,
    /// Buffers of the launches that [`Self::try_launch`] turned down in this frame.
    skipped: HashSet<BufferId>,
    errors: Vec<ClError>,
    frame: u64,
    max_in_flight: usize,
    paused: bool,
    /// Where commands go while [`Self::on`] lends the queue.
    side: Option<ClSideQueue>,
    pub(crate) links: Links,
    results: results::Results,
}

impl ClQueue {
    /// Launches a kernel once, as soon as the latest version of its program is built.
    pub fn launch(
        &mut self,
        kernel: &ClKernel,
        size: &WorkSize,
        args: &KernelArgs,
    ) -> Result<(), Refused> {
        self.admit(Launch { kernel, size, args, ping_pong: None, owner: None }.into())
    }

    /// Uploads `data` to `target`, starting at element `first`.
    pub fn write<T: Pod + Send + Sync>(
        &mut self,
        target: &ClBuffer<T>,
        first: usize,
        data: impl Into<Vec<T>>,
    ) -> Result<(), Refused> {
        let command = self.accept(ClCommand::write(target, first, data.into()))?;
        self.enqueue(command)
    }

    /// Downloads a buffer or an image, or part of one, and triggers [`ClResult`] on
    /// `recipient` if that still exists.
    pub fn read<T: Pod>(
        &mut self,
        source: impl Into<Area<T>>,
        recipient: Entity,
    ) -> Result<(), Refused> {
        self.enqueue(self.read_command(source.into(), recipient))
    }

    /// Replaces `buffer` with one of `len` elements that starts with as much of its contents as
    /// fits. Clones of it, such as those in [`KernelArgs`], still refer to the old one.
    pub fn resize<T: Pod>(&mut self, buffer: &mut ClBuffer<T>, len: usize) -> Result<(), Refused> {
        let resized = match (self.links.context_for(self.side.as_ref()), &self.side) {
            (Some(context), _) => context.buffer(len),
            (None, side) => {
                let resized = ClBuffer::zeroed(len);
                let mut device = side.iter().map(ClSideQueue::device);
                device.try_for_each(|device| resized.untyped().check_size(device)).map(|()| resized)
            }
        };
        let resized = self.accept(resized)?;
        let copy = self.accept(ClCommand::copy_start(buffer, &resized))?;
        self.enqueue(copy).map(|()| *buffer = resized)
    }

    /// This queue, with its commands going to `side`: `queue.on(&side).launch(..)`.
    pub fn on(&mut self, side: &ClSideQueue) -> impl DerefMut<Target = Self> + use<'_> {
        self.aimed_at(Some(side))
    }

    /// Enqueues any command, such as [`ClCommand::copy`] or a [sort](bevy_opencl_algorithms::sort).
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
        self.launch_if_free(Launch { kernel, size, args, ping_pong: None, owner })
    }

    /// The built kernel, or `None` while its program loads, builds or lacks it.
    pub fn kernel(&self, kernel: &ClKernel) -> Option<Kernel> {
        self.programs.find(kernel)?.ok()
    }

    /// The last good build of a program, with all its kernels.
    pub fn program(&self, program: impl Into<AssetId<ClProgram>>) -> Option<&Program> {
        self.programs.last_good(program.into())
    }

    /// How the latest version of a program fares on the default device.
    pub fn build_status(&self, program: impl Into<AssetId<ClProgram>>) -> BuildStatus<'_> {
        self.programs.status(program.into())
    }

    /// How it fares on a side queue's device, with that build's own options and log. The first call
    /// starts the build in the background.
    ///
    /// A program that has not built on the default device has the status that it has there.
    pub fn build_status_on(
        &mut self,
        side: &ClSideQueue,
        program: impl Into<AssetId<ClProgram>>,
    ) -> BuildStatus<'_> {
        let id = program.into();
        match (self.programs.status(id), self.links.builds_of(side)) {
            (BuildStatus::Built(original), Some((queue, builds))) => {
                builds.status(id, original, queue)
            }
            (BuildStatus::Built(_), None) => BuildStatus::Building,
            (unbuilt, _) => unbuilt,
        }
    }

    /// Builds the kernels of an [algorithm](bevy_opencl_algorithms) in the background, so that its
    /// first use does not hold up the queue. The command does not run.
    pub fn warm_up(&mut self, command: ClCommand) {
        if let Some(queue) = self.links.queue_for(self.side.as_ref()) {
            queue.warm_up(command);
        }
    }

    /// Whether earlier work on `buffer` waits for a build, so that its contents are not final.
    pub fn is_waiting(&self, buffer: &UntypedBuffer) -> bool {
        self.held.touches(buffer) || self.skipped.contains(&buffer.id())
    }

    /// Whether the device can take this frame's work.
    pub fn is_ready(&self) -> bool {
        !self.paused
            && self.links.are_working()
            && self.links.unfinished() < self.max_in_flight.max(1)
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

    /// Whether an asset that a simulation needs for `field` is still loading, which holds off
    /// [`simulations_ready`](crate::simulations_ready). It is an error if that has failed.
    pub fn awaits(
        &self,
        server: &AssetServer,
        field: &'static str,
        asset: impl Into<UntypedAssetId>,
    ) -> Result<bool, ClErrorKind> {
        let state = server.load_state(asset);
        if let LoadState::Failed(error) = state {
            return Err(ClErrorKind::invalid(field, format!("cannot be loaded: {error}")));
        }
        if state.is_loading() {
            self.note_loading();
        }
        Ok(state.is_loading())
    }

    /// Holds off [`simulations_ready`](crate::simulations_ready) for work in the background.
    pub fn note_loading(&self) {
        self.loading_at.store(self.submitted, Ordering::Relaxed);
    }

    fn admit(&mut self, request: Request) -> Result<(), Refused> {
        if !self.links.are_open() {
            return Ok(());
        }
        if !self.has_room_for(&request) {
            return Err(self.refuse(ClErrorKind::Backlog));
        }
        self.route(request);
        Ok(())
    }

    fn has_room_for(&self, request: &Request) -> bool {
        !self.recorded.is_full_with(&self.held) || self.is_ready() && !self.must_hold(request)
    }

    fn accept<T>(&mut self, made: Result<T, Error>) -> Result<T, Refused> {
        made.map_err(|error| self.refuse(error.into()))
    }

    fn refuse(&mut self, reason: ClErrorKind) -> Refused {
        if self.errors.last().is_none_or(|last| last.kind != reason) {
            self.report(None, reason.clone());
        }
        Refused(reason)
    }

    fn must_hold(&self, request: &Request) -> bool {
        let is_building = match request {
            Request::Launch(launch) => {
                self.programs.is_building(launch.borrowed().kernel.program.id())
            }
            Request::Command(command) => command.is_signal() && self.held.has_any_for(&self.side),
        };
        is_building
            || self.held.has_wait_for(&self.side)
            || request.buffers().any(|buffer| self.held.touches(buffer))
    }

    fn route(&mut self, request: Request) {
        match request {
            _ if self.must_hold(&request) => self.held.push(request, self.side.clone()),
            Request::Command(command) => self.record(command),
            Request::Launch(launch) => self.record_built(launch.borrowed()),
        }
    }

    pub(crate) fn reserve(&mut self, commands: usize) {
        self.recorded.commands.reserve(commands);
    }

    pub(crate) fn record(&mut self, command: ClCommand) {
        if self.links.are_open() {
            self.recorded.push(command, self.side.clone());
        }
    }

    pub(crate) fn read_command<T: Pod>(&self, source: Area<T>, recipient: Entity) -> ClCommand {
        let deliver = self.results.sender_for(recipient);
        owned_by(
            ClCommand::read(source, move |frame, data| deliver(frame, data, None)),
            Some(recipient),
        )
    }

    pub(crate) fn begin_frame(&mut self, max_in_flight: usize) {
        self.frame += 1;
        self.max_in_flight = max_in_flight;
        self.skipped.clear();
        self.recorded.carry_over(self.paused);
        self.links.side_builds().for_each(|builds| builds.forget_outdated(&self.programs));
        self.links.close_unused();
    }

    /// Call after a build has ended.
    pub(crate) fn retry_held(&mut self) {
        for (request, side) in self.held.take() {
            self.aimed_at(side.as_ref()).route(request);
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
            !self.paused && self.links.are_open() && self.recorded.fixed_steps < MAX_WAITING_STEPS;
        let admitted = may_wait || self.is_ready();
        self.recorded.fixed_steps += u32::from(admitted);
        admitted
    }

    pub(crate) fn submit(&mut self) {
        self.submitted += 1;
        if let Err(error) = self.links.submit(self.frame, std::mem::take(&mut self.recorded)) {
            self.report(None, error);
        }
    }

    /// The oldest finished frame. With `wait`, `None` means that nothing is in flight.
    pub(crate) fn receive(&mut self, wait: bool) -> Option<Arrival> {
        let report = self.links.receive(wait)?;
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
