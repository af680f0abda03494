//! What a command does, and to which buffers.

use std::{ffi::c_void, sync::Arc};

use crate::{
    Args, Command, Context, HostData, Kernel, NdRange, Planner, Result, UntypedBuffer,
    memory::{HostBytes, Region},
};

/// Whether a command may change a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It does not.
    Read,
    /// It may.
    Write,
}

/// What [`Command::raw`] lends. The handles are valid until the batch has finished.
#[derive(Debug)]
pub struct RawHandles {
    /// The `cl_context`.
    pub context: *mut c_void,
    /// The `cl_command_queue`.
    pub queue: *mut c_void,
    /// A `cl_mem` for each of the command's buffers.
    pub memory: Vec<*mut c_void>,
}

pub(crate) type Plan = Box<dyn FnOnce(&mut Planner) -> Result<Vec<Command>> + Send + Sync>;
/// Taken when it is called.
pub(crate) type Deliver<T> = Option<Box<dyn FnOnce(u64, T) + Send + Sync>>;
pub(crate) type Visit = Box<dyn FnMut(&mut [u8]) -> Result<()> + Send + Sync>;
pub(crate) type RawCall = Box<dyn FnMut(RawHandles) -> Result<()> + Send + Sync>;

pub(crate) enum Action {
    Launch {
        kernel: Kernel,
        range: NdRange,
        args: Args,
    },
    Write {
        target: Box<Region>,
        data: Box<dyn HostBytes>,
    },
    Fill {
        target: Box<Region>,
        pattern: Box<[u8]>,
    },
    Copy(Box<[Region; 2]>),
    Read(Box<Read>),
    Map {
        target: Box<Region>,
        visit: Visit,
    },
    Swap([UntypedBuffer; 2]),
    Notify {
        buffer: UntypedBuffer,
        deliver: Deliver<Result<()>>,
    },
    /// Does nothing but take its place in the order of the buffer's users.
    Order(UntypedBuffer, Access),
    Evacuate {
        buffers: Vec<UntypedBuffer>,
        old: Context,
    },
    Raw {
        buffers: Vec<UntypedBuffer>,
        call: RawCall,
    },
    Planned(Box<Planned>),
}

pub(crate) struct Read {
    pub source: Region,
    /// A word that says how many of the source's elements to read.
    pub count: Option<Region>,
    pub deliver: Deliver<HostData>,
    /// What the device fills, once the read is enqueued.
    pub data: Option<HostData>,
}

pub(crate) struct Planned {
    pub name: Arc<str>,
    pub uses: Vec<(UntypedBuffer, Access)>,
    /// Taken by the queue, which fills in the steps.
    pub plan: Option<Plan>,
    pub steps: Vec<Command>,
}

impl Action {
    /// Its buffer at `index`, counting arguments that are not buffers as `Some(None)`.
    fn slot(&self, index: usize) -> Option<Option<&UntypedBuffer>> {
        let only = |buffer| (index == 0).then_some(buffer);
        let buffer = match self {
            Self::Launch { args, .. } => return Some(args.entries().get(index)?.1.0.buffer()),
            Self::Write { target, .. } | Self::Fill { target, .. } | Self::Map { target, .. } => {
                only(&target.buffer)
            }
            Self::Read(read) => {
                let mut regions = [&read.source].into_iter().chain(&read.count);
                regions.nth(index).map(|region| &region.buffer)
            }
            Self::Notify { buffer, .. } | Self::Order(buffer, _) => only(buffer),
            Self::Copy(regions) => regions.get(index).map(|region| &region.buffer),
            Self::Swap(buffers) => buffers.get(index),
            Self::Evacuate { buffers, .. } | Self::Raw { buffers, .. } => buffers.get(index),
            Self::Planned(planned) => planned.uses.get(index).map(|(buffer, _)| buffer),
        };
        buffer.map(Some)
    }

    /// Each buffer, with the index that [`Self::access`] takes.
    pub fn buffers(&self) -> impl Iterator<Item = (usize, &UntypedBuffer)> {
        let slots = (0..).map_while(|index| Some((index, self.slot(index)?)));
        slots.filter_map(|(index, buffer)| Some((index, buffer?)))
    }

    /// The name that its launches are timed under.
    pub fn kernel_name(&self) -> Option<&Arc<str>> {
        match self {
            Self::Launch { kernel, .. } => Some(kernel.shared_name()),
            Self::Planned(planned) => Some(&planned.name),
            _ => None,
        }
    }

    /// Whether it can matter to commands that share no buffer with it.
    pub fn orders_all_work(&self) -> bool {
        match self {
            Self::Order(..) | Self::Evacuate { .. } | Self::Raw { .. } | Self::Map { .. } => true,
            Self::Planned(planned) => {
                planned.plan.is_some() || planned.steps.iter().any(|it| it.action.orders_all_work())
            }
            _ => false,
        }
    }

    pub fn access(&self, index: usize) -> Access {
        match self {
            Self::Launch { kernel, args, .. } => kernel.access(&args.entries()[index].0),
            Self::Read(_) | Self::Notify { .. } => Access::Read,
            Self::Copy(_) if index == 0 => Access::Read,
            Self::Order(_, access) => *access,
            Self::Planned(planned) => planned.uses[index].1,
            _ => Access::Write,
        }
    }
}
