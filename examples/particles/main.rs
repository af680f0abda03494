//! Comets circle a burning planet. Drag to orbit, scroll to zoom, and move the pointer
//! to pull the dust.

mod comets;
mod controls;
mod stage;

use bevy::prelude::*;

fn main() -> AppExit {
    // `DefaultPlugins`, `OpenClPlugins` and the shared command-line flags.
    harness::example_app("particles")
        .add_plugins((stage::plugin, comets::plugin, controls::plugin))
        .run()
}
