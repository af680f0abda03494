//! The scenes and their targets.

use crate::{
    cloud::{Cloud, Form},
    measure::Engine,
};

pub struct Scene {
    pub name: &'static str,
    pub cloud: Option<Cloud>,
    /// Whether the targets are for a machine with a GPU, or for one without.
    pub is_for_gpu: bool,
    pub targets: &'static [(Engine, Target)],
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At most this many milliseconds over the empty app.
    Overhead(f64),
    /// The peer's frame is at least this many times as long.
    Frame(f64),
    /// The peer's time over the empty app is at least this many times as long.
    Simulation(f64),
    /// There is no peer.
    None,
}

const MILLION: u32 = 1_000_000;

const fn cloud(count: u32, emitters: u32, drawn: bool) -> Option<Cloud> {
    Some(Cloud { form: Form::Plain, count, emitters, drawn, seed: 0 })
}

const fn drawn(form: Form, count: u32, emitters: u32) -> Option<Cloud> {
    Some(Cloud { form, count, emitters, drawn: true, seed: 0 })
}

use Engine::{Ours, OursStaged};
use Target::{Frame, Overhead, Simulation};

pub const SCENES: [Scene; 12] = [
    Scene { name: "empty", is_for_gpu: true, cloud: None, targets: &[(Ours, Overhead(0.05))] },
    Scene {
        name: "cloud-65k",
        is_for_gpu: true,
        cloud: cloud(65_536, 1, true),
        targets: &[(Ours, Frame(1.0))],
    },
    Scene {
        name: "cloud-1m",
        is_for_gpu: true,
        cloud: cloud(MILLION, 1, true),
        targets: &[(Ours, Frame(3.0)), (OursStaged, Frame(2.0))],
    },
    Scene {
        name: "cloud-16m",
        is_for_gpu: true,
        cloud: cloud(16 * MILLION, 1, true),
        targets: &[(Ours, Frame(20.0)), (OursStaged, Frame(3.0))],
    },
    Scene {
        name: "cloud-16m-hidden",
        is_for_gpu: true,
        cloud: cloud(16 * MILLION, 1, false),
        targets: &[(Ours, Simulation(2.0))],
    },
    Scene {
        name: "cloud-1m-hidden",
        is_for_gpu: false,
        cloud: cloud(MILLION, 1, false),
        targets: &[(Ours, Simulation(10.0))],
    },
    Scene {
        name: "emitters-1000",
        is_for_gpu: true,
        cloud: cloud(MILLION, 1000, true),
        targets: &[(Ours, Frame(8.0))],
    },
    Scene {
        name: "effects-50",
        is_for_gpu: true,
        cloud: drawn(Form::Varied(50), MILLION, 1000),
        targets: &[(Ours, Frame(8.0))],
    },
    Scene {
        name: "sprites-100k",
        is_for_gpu: true,
        cloud: drawn(Form::Sprites, 100_000, 1),
        targets: &[(Ours, Frame(1.0))],
    },
    Scene {
        name: "ribbons-1000",
        is_for_gpu: true,
        cloud: drawn(Form::Ribbons, 256_000, 1000),
        targets: &[(Ours, Frame(4.0))],
    },
    Scene {
        name: "colliders-5",
        is_for_gpu: true,
        cloud: drawn(Form::Colliding(5), MILLION, 1),
        targets: &[(Ours, Target::None)],
    },
    Scene {
        name: "colliders-5000",
        is_for_gpu: true,
        cloud: drawn(Form::Colliding(5000), MILLION, 1),
        targets: &[(Ours, Target::None)],
    },
];
