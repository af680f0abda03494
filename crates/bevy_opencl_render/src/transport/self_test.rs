//! Finds out whether the renderer really sees what OpenCL writes to shared memory.

use std::sync::Arc;

use bevy::{prelude::*, render::Extract};
use bevy_opencl_ecs::{
    ClBuffer, ClCommand,
    runtime::{self, Context, Profiling, Queue, Worker},
};
use crossbeam_channel::{Receiver, Sender, select};

use super::{ClTransport, staged, vulkan};

/// Several pages of any size, and not a whole number of them.
const WORDS: u32 = 50_001;
/// The second finds a driver that copies the memory once, or a cache that goes stale.
const ROUNDS: u32 = 2;

/// The takeover and the copy, which wgpu allows in no single encoder.
type Submission = [wgpu::CommandBuffer; 2];

/// A test on a thread of its own, which ends by settling the transport. Dropping it calls it off.
#[derive(Resource)]
pub(crate) struct SelfTest {
    // Fields drop in order: the thread is stopped and joined while the devices are still held.
    _stop: Sender<()>,
    _thread: Worker,
    submissions: Receiver<Submission>,
    transport: ClTransport,
}

struct Tester {
    transport: ClTransport,
    submissions: Sender<Submission>,
    stopped: Receiver<()>,
}

type Failure = Box<dyn std::error::Error>;

impl SelfTest {
    pub(super) fn start(transport: &ClTransport, context: &Context) -> runtime::Result<Self> {
        let ((_stop, stopped), (sender, submissions)) =
            (crossbeam_channel::bounded(0), crossbeam_channel::unbounded());
        let tester = Tester { transport: transport.clone(), submissions: sender, stopped };
        let context = context.clone();
        let _thread = Worker::spawn("OpenCL self-test", move || match tester.run(&context) {
            Ok(Some(())) => tester.transport.trust_sharing(),
            Ok(None) => (),
            Err(error) => tester.transport.fall_back(format_args!("in the self-test, {error}")),
        })?;
        Ok(Self { _stop, _thread, submissions, transport: transport.clone() })
    }

    /// Submits for the test while the renderer rests. A submission from another thread would be an
    /// error if a window's surface were being configured.
    pub(crate) fn serve(test: Extract<Option<Res<Self>>>) {
        if let Some(test) = test.as_ref().filter(|test| test.transport.is_testing()) {
            test.transport.queue.submit(test.submissions.try_iter().flatten());
        }
    }
}

impl Tester {
    /// `None` if it was called off.
    fn run(&self, context: &Context) -> Result<Option<()>, Failure> {
        let (queue, view) = (Queue::new(context, Profiling::Off)?, Arc::default());
        let shared = vulkan::shared_buffer(&self.transport.device, WORDS as usize, &view);
        for round in 0..ROUNDS {
            // Through another buffer, so that it is the device that writes.
            let source = ClBuffer::from_vec(pattern(round).collect());
            queue.run([ClCommand::copy(&source, &shared, 0)?])?;
            let view = view.get().ok_or("no memory was exported")?;
            let Some(seen) = self.read_in_renderer(view)? else { return Ok(None) };
            check(round, &seen)?;
        }
        Ok(Some(()))
    }

    fn read_in_renderer(&self, view: &vulkan::View) -> Result<Option<Vec<u32>>, Failure> {
        let (device, size) = (&self.transport.device, view.buffer.size());
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let readable = staged::create_buffer(device, "opencl_self_test", size, usage)?;
        let [mut takeover, mut copy] = [(); 2].map(|()| device.create_command_encoder(&default()));
        vulkan::record_acquire(device, &mut takeover, view);
        copy.copy_buffer_to_buffer(&view.buffer, 0, &readable, 0, size);
        let (sender, mapped) = crossbeam_channel::bounded(1);
        copy.map_buffer_on_submit(&readable, wgpu::MapMode::Read, .., move |outcome| {
            let _ = sender.send(outcome);
        });
        let _ = self.submissions.send([takeover.finish(), copy.finish()]);
        select! {
            recv(mapped) -> outcome => outcome.map_err(|_| "the renderer dropped the read")??,
            recv(self.stopped) -> _ => return Ok(None),
        }
        Ok(Some(bytemuck::pod_collect_to_vec(&readable.get_mapped_range(..)?)))
    }
}

/// No word is zero, or is found at another place or in another round.
fn pattern(round: u32) -> impl Iterator<Item = u32> {
    const ODD: u32 = 0x9e37_79b9;
    (1..=WORDS).map(move |place| (round * WORDS + place).wrapping_mul(ODD))
}

fn check(round: u32, seen: &[u32]) -> Result<(), String> {
    let right = pattern(round).zip(seen).filter(|(written, seen)| written == *seen).count();
    if right == WORDS as usize {
        return Ok(());
    }
    let write = round + 1;
    Err(format!("the renderer saw {right} of the {WORDS} words of OpenCL's write number {write}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_pattern_of_the_round_passes() {
        let [first, second] = [0, 1].map(|round| pattern(round).collect::<Vec<_>>());
        assert_eq!((check(0, &first), check(1, &second)), (Ok(()), Ok(())));
        let mut flipped = second.clone();
        flipped[50_000] ^= 1;
        let cases = [
            (&vec![0; 50_001][..], 0),
            (&first, 0),
            (&second[16..], 0),
            (&second[..1024], 1024),
            (&flipped, 50_000),
        ];
        for (seen, right) in cases {
            let message = check(1, seen).unwrap_err();
            assert!(message.contains(&format!("saw {right} of the 50001")), "{message}");
        }
    }
}
