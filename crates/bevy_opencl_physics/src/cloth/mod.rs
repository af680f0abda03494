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
use bevy_opencl_ecs::{ClDeviceLost, ClPostUpdate, ClQueue};
pub use control::{ClothControl, ClothSettings};
pub use download::ClothData;
pub use materials::{Cloth, Rope, SimSoftBody};
pub use pins::{ClothPin, ClothPins, PinnedPart};
pub use saving::ClothSaved;
pub use simulation::ClothSimulation;
pub use snapshot::ClothSnapshot;

use crate::schedule::{Domain, PhysicsStep, Stage, Turn, report};

pub(crate) fn plugin(app: &mut App) {
    program::plugin(app);
    let turn = |stage| Turn(stage, Domain::Cloth);
    let begin = (
        simulation::follow_entities,
        store::repack,
        saving::restore.pipe(report),
        pins::follow,
        rows::upload.pipe(report),
    );
    let end = (contacts::count_crowded.pipe(report), download::send, saving::save.pipe(report));
    let end = end.chain_ignore_deferred().run_if(is_in_use);
    let is_restored = |simulation: Res<ClothSimulation>| simulation.to_restore.is_none();
    app.configure_sets(ClPostUpdate, crate::schedule::Steps.run_if(is_restored));
    app.init_resource::<ClothSettings>()
        .init_resource::<ClothSimulation>()
        .init_resource::<rows::Tables>()
        .add_observer(simulation::restart_if_reset)
        .add_observer(|_: On<ClDeviceLost>, mut tables: ResMut<rows::Tables>| *tables = default())
        .add_observer(|_: On<Add, Cloth>, mut commands: Commands| {
            commands.run_system_cached(program::load)
        })
        .add_systems(
            ClPostUpdate,
            (
                begin.chain_ignore_deferred().run_if(is_in_use).in_set(turn(Stage::Begin)),
                end.in_set(turn(Stage::End)),
            ),
        )
        .add_systems(
            PhysicsStep,
            step::step.pipe(report).run_if(is_running).in_set(turn(Stage::Step)),
        );
    #[cfg(feature = "render")]
    draw::plugin(app);
}

fn is_in_use(entities: Query<(), With<Cloth>>, simulation: Res<ClothSimulation>) -> bool {
    let has_errand = simulation.wants_saving || simulation.to_restore.is_some();
    !entities.is_empty() || simulation.knows_any() || has_errand
}

fn is_running(
    tables: Res<rows::Tables>,
    program: Res<program::Program>,
    queue: Res<ClQueue>,
) -> bool {
    tables.are_current && program.is_built(&queue)
}
