//! A gallery of the files in `assets/effects`. Edit one while it plays. Space moves the camera on.

mod exhibits;
mod tour;

use bevy::prelude::*;

fn main() -> AppExit {
    // `DefaultPlugins`, `OpenClPlugins` and the shared command-line flags.
    harness::example_app("effects").add_plugins((exhibits::plugin, tour::plugin)).run()
}
