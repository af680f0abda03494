//! The pile of boxes in Rapier. Takes the count and a number of frames of 1/60 s.

mod pile;

use pile::{FRICTION, Pile};
use rapier3d::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Result<Vec<u32>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let [count, frames] = numbers?[..] else {
        return Err("give the count of boxes and the frames".into());
    };
    let (pile, mut world) = (Pile::of_about(count), PhysicsWorld::new());
    let half_width = pile.ground_width() / 2.0;
    world.insert(
        RigidBodyBuilder::fixed().translation(Vector::NEG_Y),
        ColliderBuilder::cuboid(half_width, 1.0, half_width).friction(FRICTION),
    );
    let boxes = Vec::from_iter(pile.places().map(|place| {
        let body = RigidBodyBuilder::dynamic().translation(place.into()).can_sleep(false);
        world.insert(body, ColliderBuilder::cuboid(0.5, 0.5, 0.5).friction(FRICTION)).0
    }));
    pile.print_frames(frames, world, PhysicsWorld::step, |world| {
        boxes.iter().map(|body| world.bodies[*body].translation().into()).collect()
    });
    Ok(())
}
