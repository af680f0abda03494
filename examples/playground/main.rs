//! A small game: walk a robot through a curtain, long grass, a wall of bricks and a pool. It walks by
//! itself until you press a key. docs/playground.md says which file shows what.

mod bricks;
mod cloth;
mod effects;
mod garden;
mod grass;
mod hud;
mod player;
mod pool;
mod states;
mod steering;
mod workshop;

use avian3d::PhysicsPlugins;
use bevy::prelude::*;

fn main() -> AppExit {
    harness::example_app("playground")
        .add_plugins(PhysicsPlugins::default())
        .add_plugins((states::plugin, hud::plugin, steering::plugin, player::plugin))
        .add_plugins((garden::plugin, grass::plugin, pool::plugin))
        .add_plugins((bricks::plugin, cloth::plugin, effects::plugin))
        .run()
}
