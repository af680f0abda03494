//! Many small kernel entities, beside the same launches made straight on the driver.
#![expect(unsafe_code, reason = "the peer is the bare driver")]

use std::{
    ptr,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_opencl::{
    Profiling,
    prelude::*,
    runtime::{Command, Kernel, Program, Queue},
};
use harness::Stepping;

use super::{OURS, Row, Run, beside, check};
use crate::{
    measure::Measurement,
    report::within,
    timing::{in_turns, parts, percentile, time, totals},
};

/// Neighbouring entities have different kernels, which is the worst case for profiling.
const KERNELS: usize = 10;
/// Meanwhile the queue builds the bundles for like launches.
const WARM_UP: Duration = Duration::from_secs(2);
const ITEMS: usize = 256;
const MAIN_THREAD_TARGET_MS: f64 = 0.3;

fn source() -> String {
    let kernel = |index| {
        format!(
            "kernel void add{index}(global uint* v, uint by) {{ v[get_global_id(0)] += by; }}\n"
        )
    };
    (0..KERNELS).map(kernel).collect()
}

fn bare_app() -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, AssetPlugin::default()));
    app
}

pub(super) struct Entities {
    pub app: App,
    buffers: Vec<ClBuffer<u32>>,
    frames: u32,
}

impl Entities {
    pub fn new(run: &Run, profiling: Profiling) -> Result<Self> {
        let mut app = bare_app();
        app.insert_resource(ClSettings { profiling, ..default() }).add_plugins(OpenClPlugins);
        let program = app.world_mut().add_asset(ClProgram::new("add.cl", source()));
        let buffers: Vec<_> = (0..run.count).map(|_| ClBuffer::zeroed(ITEMS)).collect();
        for (index, buffer) in buffers.iter().enumerate() {
            app.world_mut().spawn((
                ClKernel::new(program.clone(), format!("add{}", index % KERNELS)),
                WorkSize::d1(ITEMS),
                KernelArgs::new().with("v", buffer).with("by", 1_u32),
            ));
        }
        app.start()?;
        let mut entities = Self { app, buffers, frames: 0 };
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            entities.step();
        }
        Ok(entities)
    }

    pub fn step(&mut self) -> [Duration; 3] {
        self.frames += 1;
        self.app.timed_step()
    }

    pub fn check(&self) -> Result {
        let context =
            self.app.world().resource::<ClContext>().runtime().ok_or("there is no device")?;
        check_counts(&Queue::new(context, Profiling::Off)?, &self.buffers, self.frames)
    }
}

fn check_counts(queue: &Queue, buffers: &[ClBuffer<u32>], frames: u32) -> Result {
    buffers.iter().try_for_each(|buffer| {
        check(queue.read(buffer)?.slice::<u32>()? == [frames; ITEMS], "a launch was left out")
    })
}

/// Sets the arguments, launches with no event, and waits, with nothing in between.
fn time_raw_frame(
    queue: &Queue,
    kernels: &[Kernel],
    buffers: &[ClBuffer<u32>],
) -> Result<Duration> {
    let (kernels, (sender, elapsed)) = (kernels.to_vec(), std::sync::mpsc::channel());
    let buffers = buffers.iter().map(|buffer| buffer.untyped().clone()).collect();
    queue.run([Command::raw(buffers, move |raw| {
        let kernels: Vec<_> = kernels.iter().map(Kernel::raw).collect();
        let frame = || {
            let driver = cl3::load_library().as_ref().map_err(|_| "there is no OpenCL")?;
            for (memory, kernel) in raw.memory.iter().zip(kernels.iter().cycle()) {
                // SAFETY: The handles are live and this thread's alone, and the types are the kernel's.
                unsafe {
                    let _ = cl3::kernel::set_kernel_arg(
                        *kernel,
                        0,
                        size_of_val(memory),
                        ptr::from_ref(memory).cast(),
                    );
                    let _ =
                        cl3::kernel::set_kernel_arg(*kernel, 1, 4, ptr::from_ref(&1_u32).cast());
                }
                driver.clEnqueueNDRangeKernel(
                    raw.queue,
                    *kernel,
                    1,
                    ptr::null(),
                    &ITEMS,
                    ptr::null(),
                    0,
                    ptr::null(),
                    ptr::null_mut(),
                );
            }
            check(cl3::command_queue::finish(raw.queue).is_ok(), "the raw launches failed")
        };
        let _ = sender.send(time(frame));
        Ok(())
    })])?;
    elapsed.recv()?
}

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let (mut entities, mut empty) = (Entities::new(run, Profiling::On)?, bare_app());
    empty.start()?;
    let warm_up_frames = entities.frames;
    let context = run.context()?;
    let (queue, program) =
        (Queue::new(&context, Profiling::Off)?, Program::build(&context, &source())?);
    let buffers: Vec<_> = (0..run.count).map(|_| ClBuffer::zeroed(ITEMS)).collect();
    // The empty app updates after a wait too, since that leaves caches and threads cold.
    let mut raw_and_empty = || {
        Ok([
            time_raw_frame(&queue, program.kernels(), &buffers)?,
            empty.timed_step()[0],
            Duration::ZERO,
        ])
    };
    let frames = in_turns::<Result<_>, 2>(
        [&mut raw_and_empty, &mut || Ok(entities.step())],
        run.options.frames,
    );
    let [baseline, ours] = frames.map(Result::<Vec<_>>::from_iter);
    let ((raw, empty), ours): ((Vec<_>, Vec<_>), _) =
        (baseline?.into_iter().map(|[raw, empty, _]| (raw, empty)).unzip(), ours?);
    entities.check()?;
    check_counts(&queue, &buffers, entities.frames - warm_up_frames)?;

    let ours = Measurement {
        parts_ms: parts(&ours),
        empty_ms: percentile(&empty, 50),
        ..run.measurement(OURS, &totals(&ours))
    };
    Ok(beside(Some(run.measurement("raw launches", &raw)), ours, |ours, peer| {
        let ((text, is_met), main) = (within(ours, peer, 1.2), ours.parts_ms[0] - ours.empty_ms);
        let text = format!("{text}; main thread {main:.3} ms, target {MAIN_THREAD_TARGET_MS}");
        (text, is_met && main <= MAIN_THREAD_TARGET_MS)
    }))
}
