//! Timing rivals in turns.

use std::time::{Duration, Instant};

use bevy::prelude::Result;

const WARM_UP_FRAMES: u32 = 20;
/// A rival that is slower than this gets fewer.
const LONGEST_WARM_UP: Duration = Duration::from_secs(3);
/// Rivals take turns of this many timed frames, so that drift in the machine hits both.
const TURN: usize = 25;
/// Untimed frames at the start of a turn, while caches and the GPU change over.
const TURN_LEAD_IN: u32 = 3;

/// The parts of [`harness::Stepping::timed_step`].
pub type Frame = [Duration; 3];

/// For each of `rivals`, what `frames` of its calls return.
pub fn in_turns<T, const N: usize>(
    mut rivals: [&mut dyn FnMut() -> T; N],
    frames: u32,
) -> [Vec<T>; N] {
    let (frames, mut times) = (frames as usize, [const { Vec::new() }; N]);
    while times[N - 1].len() < frames {
        for (rival, times) in rivals.iter_mut().zip(&mut times) {
            let start = Instant::now();
            (0..if times.is_empty() { WARM_UP_FRAMES } else { TURN_LEAD_IN })
                .take_while(|_| start.elapsed() < LONGEST_WARM_UP)
                .for_each(|_| _ = rival());
            for _ in 0..TURN.min(frames - times.len()) {
                times.push(rival());
            }
        }
    }
    times
}

pub fn time(work: impl FnOnce() -> Result) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

pub fn totals(frames: &[Frame]) -> Vec<Duration> {
    frames.iter().map(|frame| frame.iter().sum()).collect()
}

/// The median of each part, in milliseconds.
pub fn parts(frames: &[Frame]) -> [f64; 3] {
    [0, 1, 2].map(|part| percentile(&Vec::from_iter(frames.iter().map(|frame| frame[part])), 50))
}

/// In milliseconds.
pub fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut times = times.to_vec();
    times.sort_unstable();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}
