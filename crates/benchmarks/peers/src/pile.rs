//! The scene `boxes` and its check, for every engine. The benchmarks include this file too.

use std::time::Instant;

pub const FRICTION: f32 = 0.5;
const PITCH: f32 = 1.01;
/// Of each odd layer, along X and Z, so that a box rests on four.
const SHIFT: f32 = 0.4;
const MOST_LAYERS: usize = 10;

/// Unit boxes, laid like bricks on the plane y = 0.
#[derive(Clone, Copy)]
pub struct Pile {
    side: usize,
    layers: usize,
}

impl Pile {
    pub fn of_about(count: u32) -> Self {
        let layers = (f64::from(count).cbrt().round() as usize).clamp(1, MOST_LAYERS);
        Self { side: ((f64::from(count) / layers as f64).sqrt().round() as usize).max(1), layers }
    }

    /// That of a square around the origin with room for the pile to fall on.
    pub fn ground_width(self) -> f32 {
        (self.side + 4 * self.layers) as f32 * PITCH
    }

    /// The centres, layer by layer.
    pub fn places(self) -> impl ExactSizeIterator<Item = [f32; 3]> {
        let Self { side, layers } = self;
        (0..side * side * layers).map(move |index| {
            let layer = index / (side * side);
            let along = |nth| (nth as f32 - side as f32 / 2.0) * PITCH + SHIFT * (layer % 2) as f32;
            [along(index % side), layer as f32 + 0.5, along(index / side % side)]
        })
    }

    /// From the centres as they are now: the mean vertical overlap with the layer below, and the
    /// farthest that a box has moved.
    pub fn penetration_and_drift(self, centers: &[[f32; 3]]) -> [f32; 2] {
        let (mut overlaps, mut drift) = (0.0, 0.0_f32);
        for (index, (now, start)) in centers.iter().zip(self.places()).enumerate() {
            let below = index.checked_sub(self.side * self.side).map_or(-0.5, |at| centers[at][1]);
            overlaps += f64::from((below + 1.0 - now[1]).max(0.0));
            let moved = (0..3).map(|axis| (now[axis] - start[axis]).powi(2)).sum::<f32>().sqrt();
            drift = drift.max(if moved.is_nan() { f32::INFINITY } else { moved });
        }
        [(overlaps / centers.len() as f64) as f32, drift]
    }

    /// A peer's run. For each frame it prints the seconds, the penetration and the drift.
    pub fn print_frames<Engine>(
        self,
        frames: u32,
        mut engine: Engine,
        step: impl Fn(&mut Engine),
        centers: impl Fn(&Engine) -> Vec<[f32; 3]>,
    ) {
        for _ in 0..frames {
            let start = Instant::now();
            step(&mut engine);
            let seconds = start.elapsed().as_secs_f64();
            let [penetration, drift] = self.penetration_and_drift(&centers(&engine));
            println!("{seconds} {penetration} {drift}");
        }
    }
}
