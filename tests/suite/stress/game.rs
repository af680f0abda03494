//! An app with every feature, and a random player.

use avian3d::prelude::{Collider, PhysicsPlugins, RigidBody};
use bevy::{log::LogPlugin, prelude::*, render::pipelined_rendering::PipelinedRenderingPlugin};
use bevy_opencl::prelude::*;
use harness::{Stepping, offscreen_plugins};

use super::{
    ledger,
    player::{Player, add_player, set_substeps},
    props::Props,
};
use crate::{stage::Stage, support::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Renderer {
    None,
    InStep,
    Pipelined,
}

/// Nothing has been built yet, and the player is not playing.
pub fn game(renderer: Renderer, seed: u64) -> App {
    let (mut app, canvas) = if renderer == Renderer::None {
        let mut app = unstarted_app(default());
        app.add_plugins(PhysicsPlugins::default());
        (started(app), None)
    } else {
        let mut plugins = offscreen_plugins().disable::<LogPlugin>();
        if renderer == Renderer::Pipelined {
            plugins = plugins.enable::<PipelinedRenderingPlugin>();
        }
        let mut stage = Stage::with(32, plugins.add_group(PhysicsPlugins::default()), default());
        stage.set_camera(Transform::from_xyz(-16.0, 16.0, 100.0));
        (stage.app, Some(stage.canvas))
    };
    ledger::plugin(&mut app);
    super::vitals::plugin(&mut app);
    add_player(&mut app, seed);
    let world = app.world_mut();
    let props = Props::new(world, canvas);
    world.insert_resource(props);
    world.spawn((RigidBody::Static, Collider::half_space(Vec3::Y)));
    world.spawn(ForceField::KillOutside(KillRegion::Sphere { center: Vec3::ZERO, radius: 12.0 }));
    let mut matter = world.resource_mut::<MatterSettings>();
    (matter.spacing, matter.capacity) = (Some(0.2), 600);
    set_substeps(world, 2);
    app
}

/// With one actor of each kind, and their programs built.
pub fn busy_game(renderer: Renderer, seed: u64) -> App {
    let mut app = game(renderer, seed);
    Player::spawn_one_of_each(app.world_mut());
    app.settle().unwrap();
    app
}

pub fn player(app: &mut App) -> Mut<'_, Player> {
    app.world_mut().resource_mut()
}

/// Switches to the first device, with a new queue.
pub fn reopen(app: &mut App) {
    let home = DeviceChoice::from_env().resolve(None).unwrap();
    let choice = DeviceChoice::by_score(move |device| (*device == home).then_some(1));
    app.world_mut().resource_mut::<ClSettings>().device = choice;
    // A switch to the CPU can be ahead of it, with builds that outlast `step_until`.
    let switches = player(app).switches;
    while player(app).switches == switches {
        std::thread::sleep(std::time::Duration::from_millis(5));
        app.step();
    }
}

#[track_caller]
pub fn assert_no_fault(app: &mut App) {
    let faults = Vec::from_iter(app.take_errors().into_iter().filter(|it| !ledger::is_fair(it)));
    assert!(faults.is_empty(), "in frame {}: {faults:?}", app.queue().frame());
}
