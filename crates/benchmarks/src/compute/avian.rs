//! The pile of boxes in Avian. It needs a process of its own, to give Bevy's one pool every core.

use avian3d::prelude::*;
use bevy::{
    prelude::*,
    tasks::{ComputeTaskPool, TaskPool},
};
use harness::{FRAME, Stepping};

use super::pile::{FRICTION, Pile};

pub fn print_avian_boxes(count: u32, frames: u32) -> Result {
    ComputeTaskPool::get_or_init(TaskPool::new);
    let (pile, mut app) = (Pile::of_about(count), App::new());
    app.add_plugins((MinimalPlugins, TransformPlugin, PhysicsPlugins::default()));
    app.insert_resource(Time::<Fixed>::from_duration(FRAME)).start()?;
    let (world, friction) = (app.world_mut(), Friction::new(FRICTION));
    let ground = Collider::cuboid(pile.ground_width(), 2.0, pile.ground_width());
    world.spawn((RigidBody::Static, ground, friction, Transform::from_xyz(0.0, -1.0, 0.0)));
    let unit = (RigidBody::Dynamic, Collider::cuboid(1.0, 1.0, 1.0), friction, SleepingDisabled);
    let boxes =
        Vec::from_iter(pile.places().map(|place| {
            world.spawn((unit.clone(), Transform::from_translation(place.into()))).id()
        }));
    pile.print_frames(frames, app, App::update, |app| super::boxes::centers_of(app, &boxes));
    Ok(())
}
