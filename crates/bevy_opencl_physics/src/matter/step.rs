//! The launches of a frame's steps.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, ClTable, KernelArgs,
    algorithms::GridCells, runtime::HostData,
};
use bevy_opencl_world::{Placements, SimClock, SimWorld};

use super::{
    MatterSimulation,
    births::Source,
    loads::Loads,
    materials::{DeviceMaterial, Material},
    pace::{PendingTally, SAMPLES, Scale, Tally, WORDS_BEFORE_REMOVED},
    program::Program,
    simulation::SLOTS,
    store::Store,
};

/// Neighbours are listed again after at most this many substeps, with fluids and without.
const LONGEST_ROUNDS: [u32; 2] = [5, 6];
/// Compression relaxes over this many times the speed of a spacing a substep, over gravity, which
/// is about the period of sound in the depth that the substeps suit.
const RELAXATION_TIME: f32 = 0.012;

#[derive(Resource)]
pub(super) struct Tables {
    /// A row for every index that a particle can carry.
    pub materials: ClBuffer<DeviceMaterial>,
    rows: Vec<DeviceMaterial>,
    tally: ClBuffer<u32>,
    doomed: ClTable<u32>,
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
    pub queue: ResMut<'w, ClQueue>,
    pub context: Res<'w, ClContext>,
    pub program: Res<'w, Program>,
    pub world: Res<'w, SimWorld>,
    pub clock: Res<'w, SimClock>,
    pub commands: Commands<'w, 's>,
}

pub(super) fn step(
    mut stepper: Stepper,
    mut sources: Query<Source>,
    (placements, meshes): (Placements, Res<Assets<Mesh>>),
    loads: Res<Loads>,
) {
    if !stepper.program.is_built(&stepper.queue) || stepper.simulation.to_restore.is_some() {
        return;
    }
    let mut orders = stepper.take_orders(&mut sources, (&placements, &meshes));
    if stepper.simulation.store.is_none() {
        stepper.choose_spacing(&orders);
    }
    orders.iter_mut().for_each(|order| stepper.bear_once(order));
    let due = stepper.clock.steps_due();
    for step in 0..due {
        let Some(tally) = stepper.simulation.pace.take_tally() else { break };
        let phases = vec2(step as f32, step as f32 + 1.0) / due as f32;
        if let Err(error) = stepper.step(&tally, phases, &loads) {
            stepper.queue.report(None, error);
        }
        // Only now are all the living at the front, those just born included.
        stepper.simulation.settle(&tally);
        for order in &orders {
            let poured = stepper.pour(order);
            stepper.checked(order.entity(), poured);
        }
    }
}

impl Stepper<'_, '_> {
    pub fn checked<T>(&mut self, entity: Entity, result: Result<T, ClErrorKind>) -> Option<T> {
        result.map_err(|error| self.queue.report(Some(entity), error)).ok()
    }

    pub fn scale(&self) -> Scale {
        Scale { spacing: self.simulation.spacing, step: self.clock.step().as_secs_f32() }
    }

    fn substep(&self) -> f32 {
        self.scale().step / self.simulation.pace.substeps.max(1) as f32
    }

    pub fn upload_materials(&mut self) -> Result<(), ClErrorKind> {
        let (simulation, dt) = (&*self.simulation, self.substep());
        let lightest = simulation.materials().map(|it| it.density()).fold(f32::MAX, f32::min);
        let row = |slot: &super::simulation::Slot| {
            let on_device =
                |it: Material| it.on_device(slot.layers, lightest, simulation.spacing, dt);
            slot.material.map(on_device).unwrap_or_default()
        };
        let rows = Vec::from_iter(simulation.slots.iter().map(row));
        if rows != self.tables.rows {
            self.queue.write(&self.tables.materials, 0, rows.clone())?;
            self.tables.rows = rows;
        }
        Ok(())
    }

    fn step(&mut self, earlier: &Tally, phases: Vec2, loads: &Loads) -> Result<(), ClErrorKind> {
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

        let gravity = self.simulation.settings.gravity;
        let has_tension = materials.iter().any(|it| it.has_tension(scale.spacing, gravity));
        let rounds = substeps.div_ceil(LONGEST_ROUNDS[usize::from(!kinds.fluids)]);
        let phase_at = |substep: u32| phases.x.lerp(phases.y, substep as f32 / substeps as f32);
        for round in 0..rounds {
            let (first, end) = (round * substeps / rounds, (round + 1) * substeps / rounds);
            self.list_neighbors(end - first, (round == 0).then_some(doomed_count))?;
            if has_tension {
                self.pull_surface(end - first)?;
            }
            for substep in first..end {
                self.push(substep == first, substep == 0)?;
                self.advance(vec2(phase_at(substep), phase_at(substep + 1)), has_tension, loads)?;
            }
        }
        self.tally(rounds)
    }

    /// For the next `substeps`. The first round of a step also removes what is doomed.
    fn list_neighbors(
        &mut self,
        substeps: u32,
        doomed_count: Option<u32>,
    ) -> Result<(), ClErrorKind> {
        let lead = (substeps - 1) as f32 / 2.0 * self.substep() / self.simulation.spacing;
        let Self { simulation, tables, queue, program, world, .. } = self;
        let (count, spacing) = (simulation.len(), simulation.spacing);
        let ((reach, rows), key_count) =
            (simulation.kinds().lists(), GridCells::key_count(count as usize));
        let Some(store) = &mut simulation.store else { return Ok(()) };
        let args = |args: KernelArgs| {
            args.with("lead", lead)
                .with("key_count", key_count)
                .with("keys", &store.cells.keys)
                .with("order", &store.cells.order)
                .with("starts_step", u32::from(doomed_count.is_some()))
        };
        let mut key = args(store.now.args(count))
            .with("materials", &tables.materials)
            .with("spacing", spacing)
            .with("doomed", tables.doomed.buffer())
            .with("doomed_count", doomed_count.unwrap_or(0))
            .with("tally", &tables.tally);
        world.add_fixed_to(&mut key);
        program.launch(queue, "key_matter", count, &key)?;
        queue.enqueue(store.cells.sort(count as usize, key_count)?)?;

        let mut reorder = args(store.spare.args(count))
            .with("origins", &store.spare.origins)
            .with("strains", &store.spare.strains)
            .with("expected", &store.expected);
        let olds = ["old_positions", "old_origins", "old_homes", "old_motions", "old_strains"];
        olds.into_iter().zip(store.now.all()).for_each(|(name, buffer)| reorder.set(name, buffer));
        program.launch(queue, "reorder_matter", count, &reorder)?;
        std::mem::swap(&mut store.now, &mut store.spare);

        let list = KernelArgs::new()
            .with("count", count)
            .with("expected", &store.expected)
            .with("homes", &store.now.homes)
            .with("starts", &store.cells.starts)
            .with("key_count", key_count)
            .with("reach", reach)
            .with("rows", rows as u32)
            .with("lists", &store.lists)
            .with("list_lengths", &store.list_lengths)
            .with("tally", &tables.tally);
        program.launch(queue, "list_neighbors", count, &list)
    }

    /// The arguments of a kernel that visits each particle's neighbours.
    fn list_args(&self, store: &Store) -> KernelArgs {
        KernelArgs::new()
            .with("count", self.simulation.len())
            .with("positions", &store.now.positions)
            .with("lists", &store.lists)
            .with("rows", self.simulation.kinds().lists().1 as u32)
            .with("list_lengths", &store.list_lengths)
    }

    fn pull_surface(&mut self, substeps: u32) -> Result<(), ClErrorKind> {
        let (count, Some(store)) = (self.simulation.len(), &self.simulation.store) else {
            return Ok(());
        };
        let args = (self
            .list_args(store)
            .with("lacks", &store.spare.strains)
            .with("positions", &store.expected))
        .with("motions", &store.now.motions)
        .with("materials", &self.tables.materials);
        let find = (args.clone().with("homes", &store.now.homes))
            .with("pace", self.simulation.spacing / self.substep())
            .with("weight", self.simulation.settings.gravity.length() * self.substep())
            .with("substeps_taken", u32::from(self.simulation.pace.stirred));
        self.program.launch(&mut self.queue, "find_lacks", count, &find)?;
        let args = args.with("pulls", &store.spare.origins);
        let stirred = &mut self.simulation.pace.stirred;
        *stirred = stirred.wrapping_add(substeps as u16);
        self.program.launch(&mut self.queue, "pull_surface", count, &args)
    }

    fn push(&mut self, follows_sort: bool, starts_step: bool) -> Result<(), ClErrorKind> {
        let (scale, dt) = (self.scale(), self.substep());
        let Some(args) = self.simulation.store.as_ref().map(|it| self.list_args(it)) else {
            return Ok(());
        };
        let Self { simulation, tables, queue, program, .. } = self;
        let (count, kinds, pace) = (simulation.len(), simulation.kinds(), scale.spacing / dt);
        let slots = simulation.slots.iter().zip(&tables.rows);
        let mut rows = slots
            .filter(|(slot, _)| slot.count > 0 && slot.material.is_some())
            .map(|(_, row)| *row)
            .peekable();
        let first = rows.peek().copied().unwrap_or_default();
        let name = match (kinds.fluids, rows.all(|row| row.behaves_as(first))) {
            (false, _) => "push_grains",
            (true, true) => "push_fluid",
            (true, false) => "push_mixture",
        };
        let Some(store) = &mut simulation.store else { return Ok(()) };
        let mut args = args.with("pace", pace).with("strains", &store.now.strains);
        if kinds.fluids {
            let relaxation = dt * super::pace::STANDARD_GRAVITY / (RELAXATION_TIME * pace);
            let press = (args.clone().with("pressed", &store.spare.positions))
                .with("is_varied", u32::from(kinds.grains || starts_step))
                .with("relaxation", relaxation.min(0.25));
            program.launch(queue, "press_fluid", count, &press)?;
            args.set("positions", &store.spare.positions);
        }
        let args = args
            .with("motions", &store.now.motions)
            .with("materials", &tables.materials)
            .with("order", &store.cells.order)
            .with("order_applies", u32::from(follows_sort))
            .with("old_contacts", &store.contacts[0])
            .with("contacts", &store.contacts[1])
            .with("gentle_speed", 2.0 * scale.unit_speed())
            .with("pushed", &store.spare.motions);
        store.contacts.reverse();
        program.launch(queue, name, count, &args)
    }

    fn advance(&mut self, phases: Vec2, has_pulls: bool, loads: &Loads) -> Result<(), ClErrorKind> {
        let (simulation, count) = (&*self.simulation, self.simulation.len());
        let Some(store) = &simulation.store else { return Ok(()) };
        let mut args = (store.now.args(count))
            .with("pushed", &store.spare.motions)
            .with("pressed", &store.spare.positions)
            .with("materials", &self.tables.materials)
            .with("pulls", &store.spare.origins)
            .with("has_pulls", u32::from(has_pulls))
            .with("gravity", simulation.settings.gravity)
            .with("dt", self.substep())
            .with("spacing", simulation.spacing)
            .with("phases", phases);
        loads.add_to(&mut args);
        self.world.add_fixed_to(&mut args);
        self.program.launch(&mut self.queue, "move_matter", count, &args)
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
        let (pending, substeps) = (PendingTally::default(), simulation.pace.substeps);
        simulation.pace.pending.push_back(pending.clone());
        let deliver = move |_, data: HostData| {
            let tally = Tally::read(data.slice().unwrap_or_default(), substeps, scale);
            if tally.crowded > 0 {
                warn_once!("some matter is packed too tightly; see `MatterSimulation::crowded`");
            }
            pending.get_or_init(|| Tally { crowded: tally.crowded.div_ceil(rounds), ..tally });
        };
        let words = tables.tally.slice(..WORDS_BEFORE_REMOVED + simulation.slots.len())?;
        Ok(queue.enqueue(ClCommand::read(words, deliver))?)
    }
}
