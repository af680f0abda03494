//! The launches of a round: substeps that share their lists of neighbours.

use std::ops::Range;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, KernelArgs, algorithms::GridCells};
use bevy_opencl_world::SimGravity;

use super::{loads::Loads, materials::DeviceMaterial, step::Stepper, store::Store};
use crate::program::busy_items;
use crate::schedule::Domain;

/// Compression relaxes over this many times the speed of a spacing a substep, over gravity, which
/// is about the period of sound in the depth that the substeps suit.
const RELAXATION_TIME: f32 = 0.012;

impl Stepper<'_, '_> {
    /// Takes these `substeps` of a step. The first round also removes what is doomed.
    pub(super) fn round(
        &mut self,
        substeps: Range<u32>,
        doomed_count: Option<u32>,
        loads: &Loads,
    ) -> Result<(), ClErrorKind> {
        let (simulation, len) = (&*self.simulation, substeps.end - substeps.start);
        let all = simulation.pace.substeps;
        let has_tension = self.used_rows().any(|row| row.tension > 0.0);
        let between = |from: u32, to: u32| vec2(from as f32, to as f32) / all as f32;
        self.list_neighbors(len, doomed_count)?;
        if has_tension {
            self.pull_surface(len)?;
        }
        self.find_room(len, between(substeps.start, substeps.end))?;
        for substep in substeps.clone() {
            self.press(substep == 0)?;
            self.push(substep - substeps.start, has_tension)?;
            self.meet_world(between(substep, substep + 1), loads)?;
        }
        Ok(())
    }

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
        world.add_step_to(&mut key);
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
        store.is_by_material = false;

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

    fn used_rows(&self) -> impl Iterator<Item = DeviceMaterial> {
        let slots = self.simulation.slots.iter().zip(&self.tables.rows);
        slots.filter(|(slot, _)| slot.count > 0 && slot.material.is_some()).map(|(_, row)| *row)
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
            .with("weight", self.gravity.get().length() * self.substep())
            .with("substeps_taken", u32::from(self.simulation.pace.stirred));
        self.program.launch(&mut self.queue, "find_lacks", count, &find)?;
        let args = args.with("pulls", &store.spare.origins);
        let stirred = &mut self.simulation.pace.stirred;
        *stirred = stirred.wrapping_add(substeps as u16);
        self.program.launch(&mut self.queue, "pull_surface", count, &args)
    }

    fn find_room(&mut self, substeps: u32, phases: Vec2) -> Result<(), ClErrorKind> {
        let (simulation, count) = (&*self.simulation, self.simulation.len());
        let Some(store) = &simulation.store else { return Ok(()) };
        let mut args = (store.now.args(count))
            .with("materials", &self.tables.materials)
            .with("spacing", simulation.spacing)
            .with("has_fluids", u32::from(simulation.kinds().fluids))
            .with("round", substeps as f32 * self.substep() / simulation.spacing)
            .with("phases", phases)
            .with("field_layers", self.world.pushing_layers().0)
            .with("rooms", &store.spare.strains)
            .with("near", &store.cells.keys)
            .with("tally", &self.tables.tally);
        self.add_world_to(&mut args);
        self.program.launch(&mut self.queue, "find_room", count, &args)
    }

    /// Leaves the positions in the spare buffer, with the pressures of any fluid.
    fn press(&mut self, starts_step: bool) -> Result<(), ClErrorKind> {
        let (kinds, dt) = (self.simulation.kinds(), self.substep());
        let (count, pace) = (self.simulation.len(), self.simulation.spacing / dt);
        match &mut self.simulation.store {
            Some(Store { now, spare, .. }) if !kinds.fluids => {
                std::mem::swap(&mut now.positions, &mut spare.positions)
            }
            _ => {}
        }
        let Some(store) = self.simulation.store.as_ref().filter(|_| kinds.fluids) else {
            return Ok(());
        };
        let args = (self.list_args(store).with("pressed", &store.spare.positions))
            .with("pace", pace)
            .with("strains", &store.now.strains)
            .with("is_varied", u32::from(kinds.grains || starts_step))
            .with("relaxation", (dt * SimGravity::STANDARD / (RELAXATION_TIME * pace)).min(0.25));
        self.program.launch(&mut self.queue, "press_fluid", count, &args)
    }

    /// For the round's `nth` substep.
    fn push(&mut self, nth: u32, has_pulls: bool) -> Result<(), ClErrorKind> {
        let (simulation, scale, dt) = (&*self.simulation, self.scale(), self.substep());
        let mut rows = self.used_rows().peekable();
        let first = rows.peek().copied().unwrap_or_default();
        let name = match (simulation.kinds().fluids, rows.all(|row| row.behaves_as(first))) {
            (false, _) => "push_grains",
            (true, true) => "push_fluid",
            (true, false) => "push_mixture",
        };
        drop(rows);
        let Some(store) = &simulation.store else { return Ok(()) };
        let args = (self.list_args(store).with("positions", &store.spare.positions))
            .with("motions", &store.now.motions)
            .with("materials", &self.tables.materials)
            .with("order", &store.cells.order)
            .with("order_applies", u32::from(nth == 0))
            .with("old_contacts", &store.contacts[0])
            .with("contacts", &store.contacts[1])
            .with("touched", &store.expected)
            .with("is_reversed", u32::from(simulation.kinds().fluids || nth.is_multiple_of(2)))
            .with("pulls", &store.spare.origins)
            .with("has_pulls", u32::from(has_pulls))
            .with("fall", self.gravity.get() * dt)
            .with("pace", scale.spacing / dt)
            .with("gentle_speed", 2.0 * scale.unit_speed())
            .with("strains", &store.now.strains)
            .with("rooms", &store.spare.strains)
            .with("near", &store.cells.keys)
            .with("tally", &self.tables.tally)
            .with("moved", &store.now.positions)
            .with("pushed", &store.spare.motions);
        self.program.launch(&mut self.queue, name, simulation.len(), &args)?;
        if let Some(Store { now, spare, contacts, .. }) = &mut self.simulation.store {
            std::mem::swap(&mut now.motions, &mut spare.motions);
            contacts.reverse();
        }
        Ok(())
    }

    fn meet_world(&mut self, phases: Vec2, loads: &Loads) -> Result<(), ClErrorKind> {
        let Some(store) = &self.simulation.store else { return Ok(()) };
        let mut args = KernelArgs::new()
            .with("near", &store.cells.keys)
            .with("tally", &self.tables.tally)
            .with("positions", &store.spare.positions)
            .with("homes", &store.now.homes)
            .with("materials", &self.tables.materials)
            .with("dt", self.substep())
            .with("spacing", self.simulation.spacing)
            .with("phases", phases)
            .with("moved", &store.now.positions)
            .with("pushed", &store.now.motions);
        loads.add_to(&mut args);
        self.add_world_to(&mut args);
        let items = self.simulation.len().min(busy_items(&self.context));
        if self.guests.is_empty() && !self.bodies.has_bodies() {
            return self.program.launch(&mut self.queue, "meet_world", items, &args);
        }
        args.set("fall", self.gravity.get() * self.substep());
        self.guests.add_to(&mut args);
        self.bodies.add_to(&mut args);
        self.program.launch(&mut self.queue, "meet_bodies", items, &args)?;
        self.bodies.give_way(&mut self.queue, Domain::Matter, phases)?;
        let duration = self.scale().step;
        self.guests.give_way((&self.program, &mut self.queue), phases, duration)
    }

    fn add_world_to(&self, args: &mut KernelArgs) {
        self.world.add_step_to(args);
        self.guests.stand_in(args);
    }
}
