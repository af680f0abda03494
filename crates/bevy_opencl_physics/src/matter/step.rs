//! The launches of a step.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, ClTable, KernelArgs,
    algorithms::GridCells, runtime::HostData,
};
use bevy_opencl_world::{Placements, SimClock, SimGravity, SimWorld};

use super::{
    MatterSimulation,
    guests::Guests,
    loads::Loads,
    materials::{DeviceMaterial, Material},
    orders::{Orders, Source},
    pace::{SAMPLES, Scale, Tally, WORDS_BEFORE_REMOVED},
    program::Program,
    simulation::SLOTS,
    store::Store,
};
use crate::{rigid::Coupling, schedule::Domain};

#[derive(Resource)]
pub(super) struct Tables {
    /// A row for every index that a particle can carry.
    pub materials: ClBuffer<DeviceMaterial>,
    pub rows: Vec<DeviceMaterial>,
    pub tally: ClBuffer<u32>,
    pub doomed: ClTable<u32>,
}

impl Default for Tables {
    fn default() -> Self {
        let tally = ClBuffer::zeroed(WORDS_BEFORE_REMOVED + SLOTS);
        Self { materials: ClBuffer::zeroed(SLOTS), rows: Vec::new(), tally, doomed: default() }
    }
}

#[derive(SystemParam)]
pub(super) struct Stepper<'w, 's> {
    pub simulation: ResMut<'w, MatterSimulation>,
    pub tables: ResMut<'w, Tables>,
    pub guests: ResMut<'w, Guests>,
    pub bodies: Coupling<'w>,
    pub queue: ResMut<'w, ClQueue>,
    pub context: Res<'w, ClContext>,
    pub program: Res<'w, Program>,
    pub world: Res<'w, SimWorld>,
    pub clock: Res<'w, SimClock>,
    pub gravity: Res<'w, SimGravity>,
    pub commands: Commands<'w, 's>,
}

pub(super) fn begin(
    mut stepper: Stepper,
    mut sources: Query<Source>,
    (placements, meshes, server): (Placements, Res<Assets<Mesh>>, Res<AssetServer>),
    mut kept: ResMut<Orders>,
) {
    // With every entity disabled, matter stands still.
    if !stepper.program.is_built(&stepper.queue) || sources.is_empty() {
        return;
    }
    let orders = kept.0.insert(stepper.take_orders(&mut sources, (&placements, &meshes, &server)));
    if stepper.simulation.store.is_none() {
        stepper.choose_spacing(orders);
    }
    stepper.bear_all(orders);
}

pub(super) fn step(mut stepper: Stepper, orders: Res<Orders>, loads: Res<Loads>) {
    let Some(tally) = stepper.simulation.pace.tallies.take() else { return };
    if let Err(error) = stepper.step(&tally, &loads) {
        stepper.queue.report(None, error);
    }
    // Only now are all the living at the front, those just born included.
    stepper.simulation.settle(&tally);
    for order in orders.0.iter().flatten() {
        let poured = stepper.pour(order);
        stepper.checked(order.entity, poured);
    }
}

pub(super) fn end(mut orders: ResMut<Orders>) {
    orders.0 = None;
}

impl Stepper<'_, '_> {
    pub fn checked<T>(&mut self, entity: Entity, result: Result<T, ClErrorKind>) -> Option<T> {
        result.map_err(|error| self.queue.report(Some(entity), error)).ok()
    }

    pub fn scale(&self) -> Scale {
        Scale { spacing: self.simulation.spacing, step: self.clock.step().as_secs_f32() }
    }

    pub fn substep(&self) -> f32 {
        self.scale().step / self.simulation.pace.substeps.max(1) as f32
    }

    pub fn upload_materials(&mut self) -> Result<(), ClErrorKind> {
        let (simulation, dt) = (&*self.simulation, self.substep());
        let lightest = simulation.materials().map(|it| it.density()).fold(f32::MAX, f32::min);
        let row = |slot: &super::simulation::Slot| {
            let on_device = |it: Material| {
                it.on_device(
                    slot.layers,
                    (lightest, self.gravity.get().length()),
                    simulation.spacing,
                    dt,
                )
            };
            slot.material.map(on_device).unwrap_or_default()
        };
        let rows = Vec::from_iter(simulation.slots.iter().map(row));
        if rows != self.tables.rows {
            self.queue.write(&self.tables.materials, 0, rows.clone())?;
            self.tables.rows = rows;
        }
        Ok(())
    }

    fn step(&mut self, earlier: &Tally, loads: &Loads) -> Result<(), ClErrorKind> {
        let (scale, simulation) = (self.scale(), &mut *self.simulation);
        let materials = Vec::from_iter(simulation.materials());
        if materials.is_empty() {
            return Ok(());
        }
        simulation.pace.choose(earlier, scale, &materials);
        let substeps = simulation.settings.substeps.unwrap_or(simulation.pace.substeps);
        simulation.pace.substeps = substeps;
        let (count, kinds) = (simulation.len(), simulation.kinds());
        Store::fit(&mut simulation.store, count, kinds, (&self.context, &mut self.queue))?;
        let mut doomed = std::mem::take(&mut simulation.doomed);
        doomed.sort_unstable();
        let doomed_count = doomed.len() as u32;
        self.tables.doomed.upload(&mut self.queue, doomed)?;
        self.upload_materials()?;
        self.queue.enqueue(ClCommand::clear(&self.tables.tally))?;
        self.guests.open_step((&self.program, &mut self.queue), (&self.world, &self.clock))?;

        let rounds = earlier.rounds_for(substeps, kinds.fluids);
        for round in 0..rounds {
            let span = round * substeps / rounds..(round + 1) * substeps / rounds;
            self.round(span, (round == 0).then_some(doomed_count), loads)?;
        }
        self.bodies.settle(&mut self.queue, Domain::Matter)?;
        self.tally(rounds)
    }

    fn tally(&mut self, rounds: u32) -> Result<(), ClErrorKind> {
        let scale = self.scale();
        let Self { simulation, tables, queue, program, .. } = self;
        let Some(store) = &simulation.store else { return Ok(()) };
        let args = KernelArgs::new()
            .with("starts", &store.cells.starts)
            .with("key_count", GridCells::key_count(simulation.len() as usize))
            .with("motions", &store.now.motions)
            .with("strains", &store.now.strains)
            .with("materials", &tables.materials)
            .with("top_speed", scale.top_speed())
            .with("tally", &tables.tally);
        program.launch(queue, "sample_matter", SAMPLES as u32, &args)?;
        let (pending, substeps) = (simulation.pace.tallies.expect(), simulation.pace.substeps);
        let deliver = move |_, data: HostData| {
            let tally = Tally::read(data.slice().unwrap_or_default(), substeps, scale);
            if tally.crowded > 0 {
                warn_once!("some matter is packed too tightly; see `MatterSimulation::crowded`");
            }
            pending.keep(Tally { crowded: tally.crowded.div_ceil(rounds), ..tally });
        };
        let words = tables.tally.slice(..WORDS_BEFORE_REMOVED + simulation.slots.len())?;
        Ok(queue.enqueue(ClCommand::read(words, deliver))?)
    }
}
