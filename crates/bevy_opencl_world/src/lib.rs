//! What all simulations share. Force fields and colliders are entities, which are gathered into
//! device buffers for each step. Physics also shares a clock.
#![forbid(unsafe_code)]

mod clock;
mod collider;
mod collider_row;
mod collider_table;
mod field;
mod field_table;
mod gravity;
mod grid;
mod hierarchy;
mod hull;
mod layers;
mod mesh;
mod placement;
mod samples;
mod sim_world;
mod surface;

use bevy::prelude::*;
pub use bevy_opencl_ecs::MAX_MAGNITUDE;
use bevy_opencl_ecs::{ClFallback, ClHeaders, ClPostUpdate, ClSystems};
pub use clock::{FixedStepCollisions, SimClock};
pub use collider::{ColliderMotion, ColliderOwner, Heightfield, SimCollider};
pub use collider_row::ColliderRow;
pub use field::{FieldReach, ForceField, KillRegion, PlacedField};
pub use field_table::FieldDuration;
pub use gravity::SimGravity;
pub use grid::VectorGrid;
pub use hull::SimHull;
pub use layers::SimLayers;
pub use mesh::{MeshCache, triangles_of};
pub use placement::{Placements, pose_of};
pub use samples::Samples;
pub use sim_world::{BodyColliders, SimWorld, SimWorldArgs};
pub use surface::SimSurface;

/// The names that most users need.
pub mod prelude {
    pub use crate::{
        ColliderMotion, FieldDuration, FieldReach, ForceField, Heightfield, KillRegion, SimClock,
        SimCollider, SimGravity, SimHull, SimLayers, SimSurface, SimWorldArgs, VectorGrid,
    };
}

/// Gathers force fields and colliders for the simulations. Add it after `ClPlugin`.
#[derive(Default)]
pub struct ClWorldPlugin;

impl Plugin for ClWorldPlugin {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<TransformPlugin>() {
            // Its systems wake the thread pool, even when nothing has moved.
            let propagate = TransformSystems::Propagate.run_if(placement::has_anything_moved);
            app.add_plugins(TransformPlugin).configure_sets(PostUpdate, propagate);
        }
        // With no renderer, nothing else has added meshes.
        if !app.world().contains_resource::<Assets<Mesh>>() {
            app.init_asset::<Mesh>();
        }
        let mut headers = app.world_mut().resource_mut::<ClHeaders>();
        headers.add("bevy_opencl/world.clh", include_str!("headers/world.clh"));
        headers.add("bevy_opencl/forces.clh", include_str!("headers/forces.clh"));
        headers.add("bevy_opencl/hulls.clh", include_str!("headers/hulls.clh"));
        headers.add("bevy_opencl/triangles.clh", include_str!("headers/triangles.clh"));
        headers.add("bevy_opencl/walls.clh", include_str!("headers/walls.clh"));
        headers.add("bevy_opencl/shapes.clh", include_str!("headers/shapes.clh"));
        headers.add("bevy_opencl/colliders.clh", include_str!("headers/colliders.clh"));
        let colliders = (collider_table::gather::<false>, collider_table::gather::<true>).chain();
        let gather = (field_table::gather, colliders, sim_world::upload);
        app.init_resource::<SimWorld>()
            .init_resource::<SimClock>()
            .init_resource::<SimGravity>()
            .add_plugins(MeshCache::<mesh::MeshSurface>::plugin)
            .add_observer(sim_world::upload_again_if_reset)
            .add_systems(
                ClPostUpdate,
                (
                    clock::tick,
                    gather.chain().run_if(sim_world::is_in_use),
                    sim_world::pass_to_kernels,
                )
                    .chain()
                    .in_set(ClSystems::Prepare),
            )
            .add_systems(ClFallback, field_table::drop_brief)
            // Again, in case a launch that waits for its build has since taken hold of a buffer.
            .add_systems(
                ClPostUpdate,
                sim_world::upload.after(ClSystems::Kernels).before(ClSystems::Physics),
            );
    }
}
