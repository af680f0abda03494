//! Which births an effect's timeline has in each step.

use crate::ParticleEffect;

/// Longer than any game runs.
const NEVER: f64 = 1e15;

/// Births that are evenly spread over some time.
#[derive(Clone, Copy)]
pub(crate) struct Batch {
    pub count: u64,
    /// How long before the end of the step the first and the last are.
    pub ages: [f64; 2],
    /// The flow had stopped before these.
    pub follows_gap: bool,
}

#[derive(Default)]
pub(crate) struct Timeline {
    /// `None` before the first step, so that a burst at 0 is still to come.
    time: Option<f64>,
    /// The fraction of a particle that each rate has earned.
    earned: [f64; 2],
    /// When the rates last applied.
    flowed_until: Option<f64>,
    has_gap: bool,
}

impl Timeline {
    pub fn has_started(&self) -> bool {
        self.time.is_some()
    }

    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    pub fn is_over(&self, effect: &ParticleEffect) -> bool {
        let line = &effect.timeline;
        let flow =
            effect.has_rate().then(|| line.duration.or(line.period).unwrap_or(f32::INFINITY));
        let last = bursts(effect).map(|(at, _)| at).chain(flow).reduce(f32::max);
        let repeats = line.cycles.map_or(f64::INFINITY, |cycles| f64::from(cycles) - 1.0);
        let last_cycle = line.period.map_or(0.0, |period| f64::from(period) * repeats);
        let end = last.map(|last| f64::from(line.delay) + last_cycle + f64::from(last));
        self.time.is_some_and(|time| end.is_none_or(|end| time >= end))
    }

    /// Moves on by `length`, in which the emitter moves at `speed`. Births that are older than
    /// `lifespan` by then are left out.
    pub fn advance(
        &mut self,
        effect: &ParticleEffect,
        (length, speed, lifespan): (f64, f64, f64),
        mut bear: impl FnMut(Batch),
    ) {
        let (line, fired_until) = (&effect.timeline, self.time.unwrap_or(-1.0));
        let (start, end) = (fired_until.max(0.0), fired_until.max(0.0) + length);
        self.time = Some(end);
        let (delay, period) = (f64::from(line.delay), line.period.map_or(NEVER, f64::from));
        if end < delay || !effect.emits_by_itself() {
            return;
        }
        let cycle_at = |time: f64| ((time - delay) / period) as u64;
        let cycles = (cycle_at(end) + 1).min(line.cycles.map_or(u64::MAX, u64::from));
        for cycle in cycle_at(start.max(end - lifespan))..cycles {
            let cycle_start = delay + cycle as f64 * period;
            for (at, count) in bursts(effect) {
                let time = cycle_start + f64::from(at);
                if time > fired_until && (0.0..=lifespan).contains(&(end - time)) {
                    bear(Batch { count: count.into(), ages: [end - time; 2], follows_gap: false });
                }
            }
            let flow_end = (cycle_start + line.duration.map_or(period, f64::from)).min(end);
            let flow = [start.max(cycle_start), flow_end];
            if flow[0] < flow[1] {
                self.has_gap |=
                    self.flowed_until.replace(flow_end).is_none_or(|at| at + 1e-9 < flow[0]);
                let rates = [effect.rate.into(), f64::from(effect.rate_per_meter) * speed];
                for (rate, index) in rates.into_iter().zip(0..) {
                    self.flow(index, rate, flow.map(|time| end - time), lifespan).map(&mut bear);
                }
            }
        }
    }

    /// `ages` are those of the start and the end of the time in which the rate applies.
    fn flow(&mut self, index: usize, rate: f64, ages: [f64; 2], lifespan: f64) -> Option<Batch> {
        let before = self.earned[index];
        let earned = before + rate * (ages[0] - ages[1]);
        self.earned[index] = earned.fract();
        let first = (before + rate * (ages[0] - lifespan)).ceil().max(1.0);
        let age_of = |number: f64| (ages[0] - (number - before) / rate).max(0.0);
        (first <= earned.floor()).then(|| Batch {
            count: (earned.floor() - first + 1.0) as u64,
            ages: [first, earned.floor()].map(age_of),
            follows_gap: std::mem::take(&mut self.has_gap),
        })
    }
}

fn bursts(effect: &ParticleEffect) -> impl Iterator<Item = (f32, u32)> {
    let all = [(0.0, effect.burst)].into_iter().chain(effect.timeline.bursts.iter().copied());
    all.filter(|(_, count)| *count > 0)
}
