use std::sync::mpsc;

use bevy::prelude::*;
use bevy_opencl::prelude::*;

use crate::Stepping;

/// Sets up cloth in a [started](Stepping::start) app, and looks at it.
pub trait ClothLab {
    /// Waits for the kernels to be built.
    fn build_cloth_kernels(&mut self);

    /// Runs a frame, and returns the entities' vertices after it.
    fn step_and_read_cloths(&mut self, entities: &[Entity]) -> Vec<ClothData>;
}

impl ClothLab for App {
    fn build_cloth_kernels(&mut self) {
        let rope = self.world_mut().spawn(Rope::new([Vec3::ZERO, Vec3::X], 0.5)).id();
        self.settle().expect("the kernels build");
        self.world_mut().despawn(rope);
    }

    fn step_and_read_cloths(&mut self, entities: &[Entity]) -> Vec<ClothData> {
        let (sender, receiver) = mpsc::channel();
        let keep = move |data: On<ClothData>| drop(sender.send(data.clone()));
        let observer = self.world_mut().add_observer(keep).id();
        for entity in entities {
            self.world_mut().get_mut::<ClothControl>(*entity).expect("it is cloth").read_back();
        }
        self.step();
        self.world_mut().despawn(observer);
        let mut all = Vec::from_iter(receiver.try_iter());
        assert_eq!(all.len(), entities.len(), "the vertices arrive");
        all.sort_by_key(|data| entities.iter().position(|entity| *entity == data.entity));
        all
    }
}

/// The mean share by which the rows' and columns' edges of a square [`Cloth::grid`] are off their
/// lengths.
pub fn grid_stretch(positions: &[Vec3], size: f32) -> f32 {
    let side = positions.len().isqrt();
    let edge = size / (side - 1) as f32;
    let strain =
        |from: usize, to: usize| (positions[from].distance(positions[to]) / edge - 1.0).abs();
    let pairs = (0..side).flat_map(|line| (1..side).map(move |at| (line, at)));
    let both = |(line, at): (usize, usize)| {
        strain(line * side + at - 1, line * side + at)
            + strain((at - 1) * side + line, at * side + line)
    };
    pairs.map(both).sum::<f32>() / (2 * side * (side - 1)) as f32
}
