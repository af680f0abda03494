use std::sync::mpsc;

use bevy::prelude::*;
use bevy_opencl::{physics::MatterParticle, prelude::*};

use crate::Stepping;

/// Sets up fluids and grains in a [started](Stepping::start) app, and looks at them.
pub trait MatterLab {
    /// Sets the spacing, and waits for the kernels to be built.
    fn set_spacing(&mut self, spacing: f32);

    /// A plane at the height 0.
    fn floor(&mut self) -> Entity;

    /// A floor and four walls, which are planes, from the lowest `corner` of a box. The floor is first.
    fn tank(&mut self, corner: Vec3, size: Vec3) -> [Entity; 5];

    /// A box of a fluid or of grains, from its lowest `corner`.
    fn fill_box(&mut self, material: impl Bundle, corner: Vec3, size: Vec3) -> Entity;

    /// Runs a frame, and returns the entity's particles after it, by their ids.
    fn step_and_read(&mut self, entity: Entity) -> Vec<MatterParticle>;
}

impl MatterLab for App {
    fn set_spacing(&mut self, spacing: f32) {
        self.world_mut().resource_mut::<MatterSettings>().spacing = Some(spacing);
        let empty = self.world_mut().spawn(Fluid::water()).id();
        self.settle().expect("the kernels build");
        self.world_mut().despawn(empty);
    }

    fn floor(&mut self) -> Entity {
        self.world_mut().spawn(SimCollider::from(InfinitePlane3d::default())).id()
    }

    fn tank(&mut self, corner: Vec3, size: Vec3) -> [Entity; 5] {
        [Vec3::Y, Vec3::X, Vec3::Z, Vec3::NEG_X, Vec3::NEG_Z].map(|normal| {
            let place = Transform::from_translation(corner - size * normal.min(Vec3::ZERO));
            self.world_mut().spawn((SimCollider::from(InfinitePlane3d::new(normal)), place)).id()
        })
    }

    fn fill_box(&mut self, material: impl Bundle, corner: Vec3, size: Vec3) -> Entity {
        let place = Transform::from_translation(corner + size / 2.0);
        self.world_mut().spawn((material, MatterFill::new(Cuboid::from_size(size)), place)).id()
    }

    fn step_and_read(&mut self, entity: Entity) -> Vec<MatterParticle> {
        let (sender, receiver) = mpsc::channel();
        let keep = move |data: On<MatterData>| drop(sender.send(data.particles.clone()));
        let observer = self.world_mut().spawn(Observer::new(keep).with_entity(entity)).id();
        self.world_mut().get_mut::<Matter>(entity).expect("it is matter").read_back();
        self.step();
        self.world_mut().despawn(observer);
        let mut particles = receiver.try_recv().expect("the particles arrive");
        particles.sort_unstable_by_key(|particle| particle.id);
        particles
    }
}
