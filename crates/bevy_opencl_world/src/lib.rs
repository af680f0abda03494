//! What all simulations share. Force fields are entities, gathered into one buffer for each step.
#![forbid(unsafe_code)]

mod forces;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClHeaders, ClPostUpdate, ClSystems};
pub use forces::{Attractor, ForceFields};

/// The names that most users need.
pub mod prelude {
    pub use crate::Attractor;
}

/// Gathers force fields for the simulations. Add it after `ClPlugin`.
#[derive(Default)]
pub struct ClWorldPlugin;

impl Plugin for ClWorldPlugin {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<TransformPlugin>() {
            app.add_plugins(TransformPlugin);
        }
        app.world_mut()
            .resource_mut::<ClHeaders>()
            .add("bevy_opencl/forces.clh", include_str!("forces.clh"));
        app.init_resource::<ForceFields>()
            .add_observer(forces::upload_again_if_reset)
            .add_systems(ClPostUpdate, forces::gather.in_set(ClSystems::Prepare))
            // Again, in case a launch that waits for its build has since taken hold of the buffer.
            .add_systems(
                ClPostUpdate,
                forces::gather.after(ClSystems::Kernels).before(ClSystems::Simulate),
            );
    }
}
