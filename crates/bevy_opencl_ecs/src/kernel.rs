//! The components of a kernel entity.

use std::{
    borrow::Cow,
    sync::atomic::{AtomicU64, Ordering},
};

use bevy::prelude::*;
use bevy_opencl_runtime::{Arg, ArgKey, Args, Error, UntypedBuffer};

use crate::{ClCommand, ClProgram, WorkSize};

/// A kernel function in a program. An entity that has one launches it as its [`ClRun`] says, over
/// its [`WorkSize`] (one work item, if it is given none), with its [`KernelArgs`].
#[derive(Component, Reflect, Clone, Debug, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(WorkSize, KernelArgs, ClRun, ClOrder, SpawnOrder)]
pub struct ClKernel {
    /// The program that holds it.
    pub program: Handle<ClProgram>,
    /// The function's name.
    pub name: Cow<'static, str>,
}

impl ClKernel {
    /// The kernel called `name` in `program`, which need not have loaded yet.
    pub fn new(program: Handle<ClProgram>, name: impl Into<Cow<'static, str>>) -> Self {
        Self { program, name: name.into() }
    }
}

/// A kernel's arguments, by parameter name or by position from 0.
///
/// A value is any `Pod` type, a reference to a [`ClBuffer`](crate::ClBuffer) or a
/// [`ClImage`](crate::ClImage), a slice of a buffer, a [`ClSampler`](crate::ClSampler) or
/// [`LocalMemory`](crate::LocalMemory). One that does not fit its parameter is a
/// [`ClError`](crate::ClError) that names it, and the kernel does not run.
#[derive(Component, Clone, Debug, Default, Deref, DerefMut)]
pub struct KernelArgs(pub Args);

impl KernelArgs {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces an argument.
    #[must_use]
    pub fn with(self, key: impl Into<ArgKey>, value: impl Into<Arg>) -> Self {
        Self(self.0.with(key, value))
    }
}

/// When a kernel entity launches.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub enum ClRun {
    /// In every frame that the device can take.
    #[default]
    EveryFrame,
    /// Once, ahead of later work on its buffers. This becomes [`Stopped`](Self::Stopped) when the
    /// launch is enqueued, and `Once` again if its build or its arguments then prove wrong.
    Once,
    /// At the end of every fixed step that the device can take.
    FixedStep,
    /// Not at all, as for a kernel that is only launched by hand.
    Stopped,
}

/// Exchanges the contents of two buffers or images after each launch of this entity's kernel.
///
/// A kernel reads `current` and writes `next`, so everything else finds the latest in `current`.
#[derive(Component, Clone, Debug)]
pub struct ClPingPong(pub(crate) [UntypedBuffer; 2]);

impl ClPingPong {
    /// For two that have the same size and type. No data is copied.
    pub fn new<M: AsRef<UntypedBuffer>>(current: &M, next: &M) -> Result<Self, Error> {
        let pair = Self([current, next].map(|buffer| buffer.as_ref().clone()));
        pair.command().map(|_| pair)
    }

    pub(crate) fn command(&self) -> Result<ClCommand, Error> {
        ClCommand::swap(&self.0[0], &self.0[1])
    }
}

/// Where a kernel entity comes among the others: lowest first, and equal ones in spawn order.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct ClOrder(pub i32);

/// Tells which entity came first, as ids cannot, since they are reused. Require it of a component.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[component(clone_behavior = Ignore)]
pub struct SpawnOrder(u64);

impl Default for SpawnOrder {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
