//! Fluids and grains: one set of particles, with one spacing, grid and clock.

mod births;
mod control;
mod download;
#[cfg(feature = "render")]
mod draw;
mod guests;
mod lattice;
mod loads;
mod materials;
mod orders;
mod pace;
mod probe;
mod program;
mod round;
mod saving;
mod simulation;
mod snapshot;
mod step;
mod store;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClDeviceLost, ClFallback};
use bevy_opencl_world::SimClock;
pub use control::{
    Matter, MatterData, MatterFill, MatterFull, MatterNozzle, MatterParticle, MatterSettings,
};
pub use guests::{GuestBody, GuestPart, GuestResponse, GuestSnapshot, SavedGuest, Twist};
pub use loads::ColliderLoad;
pub use materials::{Fluid, Grains};
pub use probe::{MatterProbe, MatterReading};
pub(crate) use program::Kernels;
pub use saving::MatterSaved;
pub use simulation::MatterSimulation;
pub use snapshot::MatterSnapshot;

use crate::{
    program::{load, load_for},
    schedule::{Domain, Stage, report},
};

pub(crate) fn plugin(app: &mut App) {
    program::plugin(app);
    let has_steps = |clock: Res<SimClock>| clock.steps_due() > 0;
    let wants_restoring = |simulation: Res<MatterSimulation>| simulation.is_restoring();
    let entities = (
        load::<Kernels>,
        simulation::follow_entities,
        guests::widen_bounds,
        (saving::restore.pipe(report), ApplyDeferred).chain().run_if(wants_restoring),
    );
    let is_running = |orders: Res<orders::Orders>| orders.0.is_some();
    let begin = (loads::open.run_if(has_steps), step::begin);
    // Even with no matter, so that the bodies which it held up are let go.
    let open_guests = (guests::open.pipe(report))
        .run_if(any_with_component::<GuestBody>.and_then(has_steps))
        .after_ignore_deferred(step::begin);
    let end = (
        step::end,
        guests::send.pipe(report),
        loads::send.pipe(report).run_if(has_steps),
        probe::send.pipe(report),
        download::send.pipe(report),
        saving::save.pipe(report),
        simulation::publish_counts,
    );
    app.init_resource::<MatterSettings>()
        .init_resource::<MatterSimulation>()
        .init_resource::<guests::Guests>()
        .init_resource::<loads::Loads>()
        .init_resource::<orders::Orders>()
        .init_resource::<program::Program>()
        .init_resource::<step::Tables>()
        .add_observer(simulation::empty_if_reset)
        .add_observer(|_: On<ClDeviceLost>, mut tables: ResMut<step::Tables>| *tables = default())
        .add_observer(load_for::<Kernels, (Matter, MatterProbe, ColliderLoad)>)
        .add_systems(ClFallback, orders::drop_requests)
        .add_systems(
            Stage::Follow,
            entities.chain_ignore_deferred().run_if(is_in_use).in_set(Domain::Matter),
        )
        .add_systems(
            Stage::Begin,
            (begin.chain_ignore_deferred().run_if(is_in_use), open_guests).in_set(Domain::Matter),
        )
        .add_systems(Stage::Step, step::step.run_if(is_running).in_set(Domain::Matter))
        .add_systems(
            Stage::End,
            end.chain_ignore_deferred().run_if(is_in_use).in_set(Domain::Matter),
        );
    #[cfg(feature = "render")]
    {
        use bevy_opencl_render::{ClTransport, DrawsParticles, LoadedStyle};
        let is_drawn =
            bevy_opencl_ecs::any_or_just_gone::<Matter>.and_then(resource_exists::<ClTransport>);
        app.register_required_components::<Matter, DrawsParticles>()
            .register_required_components::<Matter, LoadedStyle>()
            .add_systems(
                Stage::Draw,
                draw::send.pipe(report).run_if(is_drawn).in_set(Domain::Matter),
            );
    }
}

fn is_in_use(
    entities: Query<(), Or<(With<Matter>, With<MatterProbe>, With<ColliderLoad>)>>,
    simulation: Res<MatterSimulation>,
) -> bool {
    !entities.is_empty() || !simulation.slot_of.is_empty() || simulation.has_errand()
}
