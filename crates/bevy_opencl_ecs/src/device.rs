//! Opening the default device: at start-up, when the settings change, and after a loss.

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_opencl_runtime::{
    BufferId, Compiler, Context, Device, DeviceKind, Error, Partition, Program, Queue, RendererGpu,
    UntypedBuffer, Worker,
};

use crate::{ClContext, ClErrorKind, ClQueue, ClSettings, ClStatus, program::Builds};

/// A device that is lost this often, each time within so many frames of opening, is not opened again.
const MAX_LOSSES: u32 = 3;
const LOSS_MEMORY: u64 = 600;

/// The GPU to rank first. The render plugin inserts it.
#[derive(Resource, Clone, Debug)]
pub struct PreferredGpu(pub RendererGpu);

/// Triggered when the default device is ready after a change of [`ClSettings`] or after a loss.
///
/// For a switch, the old device works on while the new one opens and builds every program. If that
/// fails, or there is no room, a [`ClError`](crate::ClError) says why and the old device stays.
/// Buffers, images and simulations move over ahead of the next frame's commands.
#[derive(Event, Clone, Debug)]
pub struct ClDeviceChanged(pub Device);

/// Triggered when a device has stopped working. Commands that were in flight on it are gone.
///
/// Fill again what [was reset](Self::was_reset): commands wait until there is a device. Emitters
/// start afresh by themselves.
#[derive(Event, Clone, Debug)]
pub struct ClDeviceLost {
    /// The device.
    pub device: Device,
    /// The buffers and images whose contents were lost, and are now zeros.
    pub reset: HashSet<BufferId>,
}

impl ClDeviceLost {
    /// Whether this buffer or image lost its contents.
    pub fn was_reset(&self, buffer: &impl AsRef<UntypedBuffer>) -> bool {
        self.reset.contains(&buffer.as_ref().id())
    }
}

#[derive(Resource, Default)]
pub(crate) struct Switch {
    /// The settings of the last attempt.
    tried: Option<ClSettings>,
    /// Those of the last that succeeded.
    working: Option<ClSettings>,
    opening: Option<Worker<Result<Opened, Error>>>,
    losses: u32,
    /// The frame in which the device was opened.
    opened_in: u64,
}

struct Opened {
    context: Context,
    queue: Queue,
    compiler: Compiler,
    /// Each program of the old device, and its build for this one.
    programs: Vec<(Program, Program)>,
    settings: ClSettings,
}

/// What opening needs from the world.
struct Request {
    settings: ClSettings,
    renderer: Option<RendererGpu>,
    programs: Vec<Program>,
    /// The working device, whose contents must fit.
    current: Option<Context>,
}

pub(crate) fn open_first(world: &mut World) {
    if *world.resource::<ClStatus>() == ClStatus::Starting {
        let opened = Request::new(world).open_chosen();
        conclude(world, opened);
    }
}

/// Follows the settings, and replaces lost devices.
pub(crate) fn keep_up(world: &mut World) {
    if matches!(world.resource::<ClStatus>(), ClStatus::Unavailable(_)) {
        world.resource_mut::<ClQueue>().links.detach();
    }
    let links = &world.resource::<ClQueue>().links;
    // Work in flight could still put buffers on the lost device.
    if links.are_open() && !links.are_working() && links.unfinished() == 0 {
        reset_lost(world);
    }
    let (switch, settings) = (world.resource::<Switch>(), world.resource::<ClSettings>());
    let is_lost = world.resource::<ClContext>().runtime().is_some_and(Context::is_lost);
    match (&switch.opening, &switch.tried) {
        (Some(opening), _) if opening.is_finished() && !is_lost => finish_opening(world),
        (None, Some(tried)) if !opens_alike(tried, settings) => {
            let request = Request::new(world);
            start_opening(world, move || request.open_chosen());
        }
        _ => {}
    }
}

fn opens_alike(a: &ClSettings, b: &ClSettings) -> bool {
    (&a.device, a.cores_left_to_game, a.profiling, &a.cache)
        == (&b.device, b.cores_left_to_game, b.profiling, &b.cache)
}

fn start_opening(world: &mut World, open: impl FnOnce() -> Result<Opened, Error> + Send + 'static) {
    match Worker::spawn("OpenCL open", open) {
        Ok(worker) => {
            let overtaken = world.resource_mut::<Switch>().opening.replace(worker);
            overtaken.into_iter().for_each(|old| world.resource_mut::<ClQueue>().links.close(old));
        }
        Err(error) => conclude(world, Err(error)),
    }
}

fn finish_opening(world: &mut World) {
    let Some(opening) = world.resource_mut::<Switch>().opening.take() else { return };
    let opened = opening.join().flatten();
    let device = opened.as_ref().ok().map(|opened| opened.context.device().clone());
    conclude(world, opened);
    if let Some(device) = device {
        world.trigger(ClDeviceChanged(device));
        world.flush();
    }
}

fn conclude(world: &mut World, opened: Result<Opened, Error>) {
    let status = match opened {
        Ok(opened) => {
            install(world, opened);
            ClStatus::Available
        }
        Err(error) if world.resource::<ClContext>().runtime().is_some() => {
            world.resource_mut::<ClQueue>().report(None, ClErrorKind::SwitchRefused(error));
            restore_settings(world);
            ClStatus::Available
        }
        Err(error) => {
            world.resource_mut::<ClQueue>().report(None, error.clone());
            ClStatus::Unavailable(error)
        }
    };
    world.resource_mut::<ClStatus>().set_if_neq(status);
}

/// Makes the settings tell the truth again, unless the game has moved on to yet others.
fn restore_settings(world: &mut World) {
    world.resource_scope(|world, mut switch: Mut<Switch>| {
        let mut settings = world.resource_mut::<ClSettings>();
        let was_refused = switch.tried.as_ref().is_some_and(|tried| opens_alike(tried, &settings));
        if let Some(working) = switch.working.clone().filter(|_| was_refused) {
            let ClSettings { results, max_frames_in_flight, .. } = *settings;
            *settings = ClSettings { results, max_frames_in_flight, ..working };
            switch.tried = Some(settings.clone());
        }
    });
}

fn install(world: &mut World, Opened { context, queue, compiler, programs, settings }: Opened) {
    info!("OpenCL device: {}", context.device());
    let frame = world.resource::<ClQueue>().frame();
    let mut switch = world.resource_mut::<Switch>();
    (switch.working, switch.opened_in) = (Some(settings.clone()), frame);
    world.resource_scope(|world, mut commands: Mut<ClQueue>| {
        commands.programs.replace(&programs);
        let old_compiler =
            world.resource_mut::<Builds>().attach(compiler, &context, &commands.programs);
        let old_context = world.resource_mut::<ClContext>().0.replace(context);
        commands.links.attach(queue, settings.profiling, settings.cache);
        commands.links.close((programs, old_compiler, old_context));
    });
}

fn reset_lost(world: &mut World) {
    let default = world.resource_mut::<ClContext>().0.take_if(|context| context.is_lost());
    let mut lost = Vec::from_iter(default.clone());
    while let Some(side) = world.resource_mut::<ClQueue>().links.close_lost_other() {
        lost.extend(Some(side).filter(|side| Some(side) != default.as_ref()));
    }
    if let Some(default) = default {
        recover(world, default.device().clone());
    }
    for context in lost {
        let (device, reset) =
            (context.device().clone(), HashSet::from_iter(context.reset_buffers()));
        warn!("OpenCL lost {device}, and the contents of {} buffers", reset.len());
        world.resource_mut::<ClQueue>().links.close(context);
        world.trigger(ClDeviceLost { device, reset });
        world.flush();
    }
}

fn recover(world: &mut World, lost: Device) {
    let frame = world.resource::<ClQueue>().frame();
    let mut switch = world.resource_mut::<Switch>();
    let is_repeat = frame - switch.opened_in < LOSS_MEMORY;
    switch.losses = if is_repeat { switch.losses + 1 } else { 1 };
    if switch.losses >= MAX_LOSSES {
        return conclude(world, Err(Error::DeviceLost(lost.name().to_owned())));
    }
    *world.resource_mut::<ClStatus>() = ClStatus::Recovering;
    let request = Request::new(world);
    start_opening(world, move || request.open_replacement(lost));
}

impl Request {
    fn new(world: &mut World) -> Self {
        let settings = world.resource::<ClSettings>().clone();
        world.resource_mut::<Switch>().tried = Some(settings.clone());
        Self {
            settings,
            renderer: world.get_resource::<PreferredGpu>().map(|gpu| gpu.0.clone()),
            programs: world.resource::<ClQueue>().programs.all_good(),
            current: world.resource::<ClContext>().runtime().cloned(),
        }
    }

    fn open_chosen(&self) -> Result<Opened, Error> {
        self.open(self.settings.device.resolve(self.renderer.as_ref())?)
    }

    /// The chosen device, the lost one, or else another GPU. Never a CPU unasked: there, the stray access that
    /// lost the GPU would crash the game.
    fn open_replacement(&self, lost: Device) -> Result<Opened, Error> {
        let gpus = Device::all()?.iter().filter(|device| device.kind() == DeviceKind::Gpu);
        let others = [lost.root()].into_iter().chain(gpus.filter(|device| **device != lost));
        let mut others = others.map(|device| self.open(device.clone()));
        let opened = self.open_chosen().ok().or_else(|| others.find_map(Result::ok));
        opened.ok_or_else(|| Error::DeviceLost(lost.name().to_owned()))
    }

    fn open(&self, device: Device) -> Result<Opened, Error> {
        let settings = self.settings.clone();
        let device = leave_cores(device, settings.cores_left_to_game);
        let is_open = |current: &&Context| {
            *current.device() == device && current.cache() == settings.cache.as_ref()
        };
        let context = match self.current.as_ref().filter(is_open) {
            Some(current) => current.clone(),
            None => Context::with_cache(device, settings.cache.clone())?,
        };
        if let Some(current) = self.current.as_ref().filter(|current| **current != context) {
            current.check_fits_on(&context)?;
            context.set_kernel_style(current.kernel_style());
        }
        // With no device to fall back on, a program that does not build is no reason to refuse one.
        let rebuilt = self.programs.iter().map(|old| Ok((old.clone(), old.build_for(&context)?)));
        let programs = rebuilt
            .filter(|built| built.is_ok() || self.current.is_some())
            .collect::<Result<_, Error>>()?;
        let (queue, compiler) =
            (Queue::new(&context, settings.profiling)?, Compiler::new(&context)?);
        Ok(Opened { context, queue, compiler, programs, settings })
    }
}

fn leave_cores(device: Device, cores: u32) -> Device {
    if cores == 0 || device.kind() != DeviceKind::Cpu {
        return device;
    }
    let kept = Partition::ByCounts(vec![device.compute_units().saturating_sub(cores).max(1)]);
    let parts =
        device.partition(&kept).inspect_err(|error| warn!("OpenCL uses every core: {error}"));
    parts.unwrap_or_default().pop().unwrap_or(device)
}
