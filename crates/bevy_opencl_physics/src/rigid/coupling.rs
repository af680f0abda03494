//! Lets the other simulations push bodies. `coupling.clh` says how they give way.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue, KernelArgs};
use bevy_opencl_world::{SimClock, SimWorld};

use super::{BodySimulation, program::Program, store::Store, tree::Span};
use crate::schedule::Domain;

/// It matches `state.clh`.
pub(super) const COUPLED_SIMULATIONS: usize = 2;

/// The entities of those.
pub(super) type Coupled = Or<(With<crate::Cloth>, With<crate::Matter>)>;

/// For a simulation's system in `PhysicsStep`. It does nothing while there are no bodies.
#[derive(SystemParam)]
pub(crate) struct Coupling<'w> {
    simulation: ResMut<'w, BodySimulation>,
    program: Res<'w, Program>,
    world: Res<'w, SimWorld>,
    clock: Res<'w, SimClock>,
}

impl Coupling<'_> {
    pub fn has_bodies(&self) -> bool {
        self.simulation.store.is_some()
    }

    /// Whether some bodies are waiting for their kernels, and so are not yet colliders.
    pub fn is_building(&self, queue: &ClQueue) -> bool {
        self.program.is_loaded() && !self.program.is_built(queue)
    }

    /// Sets `body_pushes`, for `push_body` in `pushes.clh`.
    pub fn add_to(&self, args: &mut KernelArgs) {
        match &self.simulation.store {
            Some(store) => args.set("body_pushes", &store.pushes),
            None => args.set("body_pushes", self.simulation.scratch.tally.buffer()),
        }
    }

    /// A body's row among the world's `bodies`, and what takes its entity's frame to that row's,
    /// scale aside.
    pub fn row_of(&self, entity: Entity) -> Option<(u32, Isometry3d)> {
        let owner =
            self.simulation.roster.owners.get(&entity).filter(|it| !it.recipe.is_disabled)?;
        self.store()?;
        Some((self.simulation.roster.lone_slot(entity)?, owner.frame))
    }

    /// Applies the pushes of the substep between these `phases` to the bodies' colliders.
    pub fn give_way(
        &self,
        queue: &mut ClQueue,
        domain: Domain,
        phases: Vec2,
    ) -> Result<(), ClErrorKind> {
        let Some(store) = self.store() else { return Ok(()) };
        let args = (self.args(store, domain).with("body_pushes", &store.pushes))
            .with("rows", &self.world.step_bodies.rows)
            .with("phases", phases);
        self.program.launch(queue, "give_way", self.simulation.roster.len(), &args)
    }

    /// Hands the bodies what the step's pushes have done.
    pub fn settle(&mut self, queue: &mut ClQueue, domain: Domain) -> Result<(), ClErrorKind> {
        let Some(store) = self.store() else { return Ok(()) };
        let mut args = self.args(store, domain);
        self.world.add_step_to(&mut args);
        self.program.launch(queue, "settle_yields", self.simulation.roster.len(), &args)?;
        self.simulation.expects |= 1 << index_of(domain);
        Ok(())
    }

    /// Only once a step has made the colliders of all its slots.
    fn store(&self) -> Option<&Store> {
        let rows = self.world.step_bodies.rows.len();
        self.simulation.store.as_ref().filter(|store| store.bodies.len() == rows)
    }

    fn args(&self, store: &Store, domain: Domain) -> KernelArgs {
        (store.args().with("count", self.simulation.roster.len()))
            .with("expected", &store.expected)
            .with("is_expected", self.simulation.expected_now >> index_of(domain) & 1)
            .with("simulation", index_of(domain))
            .with("yields", &store.yields)
            .with("step_length", self.clock.step().as_secs_f32())
    }
}

fn index_of(domain: Domain) -> u32 {
    u32::from(domain != Domain::Cloth)
}

pub(super) fn note_velocities(
    (simulation, program): (Res<BodySimulation>, Res<Program>),
    mut queue: ResMut<ClQueue>,
    others: Query<(), Coupled>,
) -> Result<(), ClErrorKind> {
    let Some(store) = simulation.store.as_ref().filter(|_| !others.is_empty()) else {
        return Ok(());
    };
    let count = simulation.roster.len();
    let args = KernelArgs::new().with("count", count).with("bodies", &store.bodies);
    program.launch(&mut queue, "note_velocities", count, &args.with("yields", &store.yields))
}

/// Giving way bends the colliders' paths, so the next simulation needs them made again.
pub(super) fn straighten_paths(
    (mut simulation, mut world): (ResMut<BodySimulation>, ResMut<SimWorld>),
    (program, mut queue): (Res<Program>, ResMut<ClQueue>),
    matter: Query<(), With<crate::Matter>>,
) -> Result<(), ClErrorKind> {
    if simulation.expects == 0 || matter.is_empty() {
        return Ok(());
    }
    simulation.place_parts(Span::LastStep, &mut world, (&program, &mut queue))
}

/// A fill leaves out the bodies where they are now, this frame's new ones included.
pub(super) fn show_to_fills(
    (mut simulation, mut world): (ResMut<BodySimulation>, ResMut<SimWorld>),
    (program, mut queue): (Res<Program>, ResMut<ClQueue>),
) -> Result<(), ClErrorKind> {
    simulation.place_parts(Span::Frame(Vec2::ONE), &mut world, (&program, &mut queue))
}
