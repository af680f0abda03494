//! Cloth, ropes and soft bodies: knots that are joined by springs, all in one set of buffers.

mod bending;
mod contacts;
mod control;
mod download;
#[cfg(feature = "render")]
mod draw;
mod materials;
mod net;
mod pins;
mod program;
mod rows;
mod saving;
mod shape;
mod simulation;
#[cfg(feature = "render")]
mod skin;
mod snapshot;
mod step;
mod store;
mod track;
mod weld;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClDeviceLost, ClQueue};
pub use control::{ClothControl, ClothSettings};
pub use download::ClothData;
pub use materials::{Cloth, Rope, SimSoftBody};
pub use pins::{ClothPin, ClothPins, PinnedPart};
pub(crate) use program::Kernels;
pub use saving::ClothSaved;
pub use simulation::ClothSimulation;
pub use snapshot::ClothSnapshot;

use crate::{
    program::load_for,
    schedule::{Domain, Stage, report},
};

pub(crate) fn plugin(app: &mut App) {
    program::plugin(app);
    let begin = (
        simulation::follow_entities,
        store::repack,
        saving::restore.pipe(report),
        pins::follow,
        rows::upload.pipe(report),
    );
    let end = (contacts::count_crowded.pipe(report), download::send, saving::save.pipe(report));
    app.init_resource::<ClothSettings>()
        .init_resource::<ClothSimulation>()
        .init_resource::<rows::Tables>()
        .add_observer(simulation::restart_if_reset)
        .add_observer(|_: On<ClDeviceLost>, mut tables: ResMut<rows::Tables>| *tables = default())
        .add_observer(load_for::<Kernels, Cloth>)
        .add_systems(
            Stage::Begin,
            begin.chain_ignore_deferred().run_if(is_in_use).in_set(Domain::Cloth),
        )
        .add_systems(Stage::Step, step::step.pipe(report).run_if(is_running).in_set(Domain::Cloth))
        .add_systems(
            Stage::End,
            end.chain_ignore_deferred().run_if(is_in_use).in_set(Domain::Cloth),
        );
    #[cfg(feature = "render")]
    draw::plugin(app);
}

fn is_in_use(entities: Query<(), With<Cloth>>, simulation: Res<ClothSimulation>) -> bool {
    !entities.is_empty() || simulation.knows_any() || simulation.has_errand()
}

fn is_running(
    tables: Res<rows::Tables>,
    program: Res<program::Program>,
    queue: Res<ClQueue>,
) -> bool {
    tables.are_current && program.is_built(&queue)
}
