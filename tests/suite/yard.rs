//! What the tests of rigid bodies share.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{MatterLab, Stepping};

use crate::support::*;

pub const G: f32 = SimGravity::STANDARD;

/// With the kernels built, and nothing in it.
pub fn body_app() -> App {
    prepared(compute_app())
}

pub fn prepared(mut app: App) -> App {
    let ray = app.spawn(SimRay::new(1.0));
    app.settle().unwrap();
    app.world_mut().despawn(ray);
    app
}

pub fn floored_app() -> App {
    let mut app = body_app();
    app.floor();
    app
}

pub fn space_app() -> App {
    let mut app = body_app();
    app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    app
}

pub fn at(x: f32, y: f32, z: f32) -> Transform {
    Transform::from_xyz(x, y, z)
}

pub fn cube() -> SimBody {
    SimBody::new(Cuboid::from_length(1.0))
}

pub fn ball(radius: f32) -> SimBody {
    SimBody { angular_damping: 0.0, ..SimBody::new(Sphere::new(radius)) }
}

pub fn bouncy(restitution: f32) -> SimSurface {
    SimSurface { restitution, ..default() }
}

/// A cube of side one, as a hull.
pub fn cube_hull() -> SimHull {
    SimHull::from_mesh(&Cuboid::from_length(1.0).into())
}

/// One of each kind, a metre high.
pub fn shapes() -> [(&'static str, BodyShape); 6] {
    let halves = [-0.3, 0.3].map(|x| (Cuboid::new(0.4, 1.0, 1.0), at(x, 0.0, 0.0)));
    let lying = Transform::from_rotation(Quat::from_rotation_x(std::f32::consts::FRAC_PI_2));
    [
        ("sphere", Sphere::new(0.5).into()),
        ("box", Cuboid::from_length(1.0).into()),
        ("capsule", BodyShape::compound([(Capsule3d::new(0.5, 0.6), lying)])),
        ("cylinder", Cylinder::new(0.5, 1.0).into()),
        ("hull", cube_hull().into()),
        ("compound", BodyShape::compound(halves)),
    ]
}

pub trait Yard: TestApp {
    fn state(&mut self, body: Entity) -> BodyState {
        *self.component(body)
    }

    fn control(&mut self, body: Entity) -> Mut<'_, BodyControl> {
        self.component(body)
    }

    fn bodies(&mut self) -> Mut<'_, BodySimulation> {
        self.app().world_mut().resource_mut()
    }

    /// The state after each of this many more frames, with no error on the way.
    #[track_caller]
    fn track(&mut self, body: Entity, frames: usize) -> Vec<BodyState> {
        let states = Vec::from_iter((0..frames).map(|_| {
            self.app().step();
            self.state(body)
        }));
        assert_eq!(self.take_errors(), []);
        states
    }

    #[track_caller]
    fn after(&mut self, body: Entity, frames: usize) -> BodyState {
        self.track(body, frames)[frames - 1]
    }

    /// Runs a frame, and returns the state after it.
    fn saved(&mut self) -> BodySnapshot {
        let inbox = self.inbox::<BodiesSaved>();
        self.bodies().save();
        self.app().step();
        inbox.take().remove(0).0
    }

    /// Runs a frame, and returns a set's members after it.
    fn members(&mut self, set: Entity) -> Vec<(u32, BodyState)> {
        let inbox = self.inbox::<BodySetData>();
        self.component::<BodySet>(set).read_back();
        self.app().step();
        inbox.take().remove(0).members
    }
}

impl Yard for App {}

#[track_caller]
pub fn assert_at(got: Vec3, expected: Vec3, within: f32) {
    assert!(got.distance(expected) <= within, "{got} is not within {within} of {expected}");
}
