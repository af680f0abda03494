//! The launches of a step.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::{
    ClCommand, ClContext, ClErrorKind, ClQueue, KernelArgs,
    algorithms::{Combine, scan},
};
use bevy_opencl_world::{SimClock, SimGravity, SimWorld};

use super::{
    BodySettings, BodySimulation,
    coupling::Coupled,
    design::NONE,
    joints::mark_broken,
    program::Program,
    store::{Contacts, RUN, Store, usual_pairs},
    tally::{TALLY_WORDS, Tally, set_bits},
    touches::Touches,
    tree::Span,
};
use crate::replies::Replies;

/// For bodies the size of a unit cube. Smaller ones take up to twice as many.
const SUBSTEPS_A_SECOND: f32 = 1200.0;
const UNIT_RADIUS: f32 = 0.866;
/// These match `impulses.clh` and `state.clh`.
const MOVER_ROWS: usize = 5;
const SHEET_MANIFOLDS: u32 = 4;
const SUM_WORDS: usize = 16;
pub(super) const MOST_PAIRS: u32 = 100_000_000;

#[derive(SystemParam)]
pub(super) struct Stepper<'w, 's> {
    pub simulation: ResMut<'w, BodySimulation>,
    pub queue: ResMut<'w, ClQueue>,
    pub context: Res<'w, ClContext>,
    pub program: Res<'w, Program>,
    pub world: ResMut<'w, SimWorld>,
    pub clock: Res<'w, SimClock>,
    pub replies: Res<'w, Replies>,
    gravity: Res<'w, SimGravity>,
    pub commands: Commands<'w, 's>,
}

/// What the launches of one step share.
struct Plan {
    store: Store,
    count: u32,
    mover_count: u32,
    joint_count: u32,
    /// The work items that share the pairs.
    items: u32,
    length: f32,
    substep: f32,
    /// This substep over the last step's.
    carry: f32,
    /// The words of the tally before the joints' bits.
    before_joints: usize,
}

pub(super) fn step(
    mut stepper: Stepper,
    mut touches: ResMut<Touches>,
    others: Query<(), Coupled>,
) -> Result<(), ClErrorKind> {
    let Some(earlier) = stepper.simulation.tallies.take() else { return Ok(()) };
    stepper.remove_killed(&earlier)?;
    let Some(plan) = stepper.plan(&earlier, !others.is_empty())? else { return Ok(()) };
    let simulation = &mut *stepper.simulation;
    if let Some(latest) = simulation.latest().filter(|_| simulation.is_at_rest()).cloned() {
        simulation.tallies.expect().keep(Tally { step: simulation.steps, ..latest });
    } else {
        stepper.find_contacts(&plan)?;
        stepper.solve(&plan)?;
        stepper.finish(&plan, &mut touches)?;
    }
    let Stepper { simulation, world, program, queue, .. } = &mut stepper;
    simulation.steps += 1;
    simulation.expected_now = std::mem::take(&mut simulation.expects);
    if !others.is_empty() {
        simulation.place_parts(Span::LastStep, world, (program, queue))?;
    }
    Ok(())
}

impl Stepper<'_, '_> {
    fn remove_killed(&mut self, tally: &Tally) -> Result<(), ClErrorKind> {
        let BodySimulation { roster, joints, .. } = &mut *self.simulation;
        let slots = tally.killed.iter().filter_map(|slot| roster.slots.get(*slot as usize));
        let killed = slots.filter(|slot| slot.taken_at <= tally.step).filter_map(|slot| slot.body);
        let mut killed = Vec::from_iter(killed.map(|(entity, id, _)| (entity, id)));
        killed.sort_unstable();
        for members in killed.chunk_by(|a, b| a.0 == b.0) {
            let (entity, id) = members[0];
            roster.remove_members(entity, |it| members.binary_search(&(entity, it.id)).is_ok());
            if id == NONE {
                self.commands.entity(entity).try_despawn();
            }
        }
        joints.drop_loose(roster);
        self.send_edits(true)
    }

    fn plan(&mut self, earlier: &Tally, is_coupled: bool) -> Result<Option<Plan>, ClErrorKind> {
        let (simulation, length) = (&mut *self.simulation, self.clock.step().as_secs_f32());
        let (count, radius) = (simulation.roster.len(), simulation.roster.mean_radius());
        let fitting = SUBSTEPS_A_SECOND * length * (UNIT_RADIUS / radius).sqrt().clamp(1.0, 2.0);
        let substeps = simulation.settings.substeps.unwrap_or(fitting.round() as u32);
        let substeps = substeps.clamp(1, *BodySettings::SUBSTEPS.end());
        let substep = length / substeps as f32;
        let (_, old_substep) = std::mem::replace(&mut simulation.substeps, (substeps, substep));

        let wanted =
            usual_pairs(count).max(earlier.pairs.saturating_add(earlier.pairs / 2)).min(MOST_PAIRS);
        let is_resized = !(wanted..=4 * wanted).contains(&simulation.capacity);
        let surroundings = (self.world.edits(), self.gravity.get(), substep);
        let before = std::mem::replace(&mut simulation.rest.surroundings, surroundings);
        // The first step without another simulation's force must run too.
        let was_pushed = simulation.expects | simulation.expected_now != 0;
        if is_coupled || is_resized || was_pushed || before != surroundings {
            simulation.disturb();
        }
        let Some(store) = &mut simulation.store else { return Ok(None) };
        let capacity = if is_resized {
            (wanted + wanted / 8).next_multiple_of(RUN)
        } else {
            simulation.capacity
        };
        if store.contacts[1].pairs.len() != capacity as usize {
            match Contacts::new(&self.context, capacity as usize) {
                Ok(contacts) => store.contacts[1] = contacts,
                Err(error) if store.contacts[1].pairs.is_empty() => return Err(error),
                Err(error) => self.queue.report(None, error),
            }
        }
        simulation.capacity = store.contacts[1].pairs.len() as u32;
        let store = store.clone();
        let likely =
            simulation.latest().map_or(u32::MAX, |it| it.pairs.saturating_add(it.pairs / 16));
        Ok(Some(Plan {
            store,
            count,
            mover_count: count + 1 + self.world.fixed_colliders().len() as u32,
            joint_count: simulation.joints.len(),
            items: likely.max(count).min(simulation.capacity),
            length,
            substep,
            carry: if old_substep > 0.0 { substep / old_substep } else { 1.0 },
            before_joints: TALLY_WORDS + count.div_ceil(32) as usize,
        }))
    }

    fn launch(
        &mut self,
        name: &'static str,
        count: u32,
        args: &KernelArgs,
    ) -> Result<(), ClErrorKind> {
        self.program.launch(&mut self.queue, name, count, args)
    }

    fn launch_in_world(
        &mut self,
        name: &'static str,
        count: u32,
        mut args: KernelArgs,
    ) -> Result<(), ClErrorKind> {
        self.world.add_step_to(&mut args);
        self.launch(name, count, &args)
    }

    fn with_movers(&self, args: KernelArgs) -> KernelArgs {
        let scratch = &self.simulation.scratch;
        args.with("movers", scratch.movers.buffer()).with("sums", scratch.sums.buffer())
    }

    fn with_manifolds(&self, args: KernelArgs, store: &Store) -> KernelArgs {
        args.with("capacity", self.simulation.capacity)
            .with("tally", self.simulation.scratch.tally.buffer())
            .with("manifolds", &store.contacts[1].manifolds)
    }

    fn joint_args(plan: &Plan) -> KernelArgs {
        (plan.store.args().with("count", plan.count))
            .with("joint_count", plan.joint_count)
            .with("joints", &plan.store.joints)
            .with("joint_states", &plan.store.joint_states)
    }

    fn find_contacts(&mut self, plan: &Plan) -> Result<(), ClErrorKind> {
        let Plan { ref store, count, length, .. } = *plan;
        let Self { simulation, world, program, queue, gravity, .. } = self;
        let BodySimulation { scratch, capacity, .. } = &mut **simulation;
        scratch.movers.fit(queue, MOVER_ROWS * plan.mover_count.next_multiple_of(RUN) as usize);
        let sheet_count = if world.has_sheets() { *capacity / SHEET_MANIFOLDS + 1 } else { 0 };
        let sheet_pairs = scratch.sheet_pairs.fit(queue, sheet_count as usize).clone();
        scratch.sums.fit(queue, SUM_WORDS * plan.mover_count as usize);
        let words = plan.before_joints + plan.joint_count.div_ceil(32) as usize;
        let clear = ClCommand::clear(scratch.tally.fit(queue, words));
        queue.enqueue(clear)?;
        let sag = gravity.get().length() * length * length;
        simulation.place_parts(Span::Coming { length, sag }, world, (program, queue))?;

        let begin = (self.with_movers(store.args()).with("count", count))
            .with("mover_count", plan.mover_count)
            .with("expected", &store.expected)
            .with("expects", self.simulation.expects)
            .with("gravity", self.gravity.get())
            .with("step_length", length)
            .with("substep", plan.substep);
        self.launch_in_world("begin_step", plan.mover_count, begin)?;

        let (links, link_count) = &self.simulation.joints.links;
        let list = KernelArgs::new()
            .with("count", count)
            .with("capacity", self.simulation.capacity)
            .with("tally", self.simulation.scratch.tally.buffer())
            .with("pairs", &store.contacts[1].pairs)
            .with("sheet_pairs", &sheet_pairs)
            .with("notes", &store.notes)
            .with("tree_height", self.simulation.tree_height())
            .with("order", &store.order)
            .with("links", links.buffer())
            .with("link_count", *link_count)
            .with("joint_states", &store.joint_states)
            .with("starts", &store.starts)
            .with("ranges", &store.ranges[1]);
        self.launch_in_world("list_pairs", count, list.clone().with("capacity", 0_u32))?;
        let starts = store.starts.slice(..count as usize)?;
        self.queue.enqueue(scan(starts.clone(), Combine::Sum, starts)?)?;
        self.launch_in_world("list_pairs", count, list)?;

        let collide = (self.with_manifolds(self.with_movers(store.args()), store))
            .with("count", count)
            .with("old_ranges", &store.ranges[0])
            .with("old_pairs", &store.contacts[0].pairs)
            .with("old_manifolds", &store.contacts[0].manifolds)
            .with("pairs", &store.contacts[1].pairs)
            .with("step_length", length)
            .with("sag", sag)
            .with("carry", plan.carry);
        let sheets = collide.clone().with("sheet_pairs", &sheet_pairs);
        self.launch_in_world("collide_sheets", sheet_count.min(count), sheets)?;
        self.launch_in_world("collide_solids", plan.items, collide)
    }

    fn solve(&mut self, plan: &Plan) -> Result<(), ClErrorKind> {
        let per_substep = plan.substep.recip();
        let contacts = (self.with_manifolds(self.with_movers(KernelArgs::new()), &plan.store))
            .with("per_substep", per_substep);
        let contacts = [0_u32, 1].map(|way| contacts.clone().with("is_reversed", way));
        let joints = (self.with_movers(Self::joint_args(plan)).with("carry", plan.carry))
            .with("per_substep", per_substep);
        let motion = (self.with_movers(KernelArgs::new()).with("mover_count", plan.mover_count))
            .with("substep", plan.substep)
            .with("only_looking", 0_u32);
        self.launch(
            "solve_joints",
            plan.joint_count,
            &joints.clone().with("per_substep", 0.0_f32),
        )?;
        self.launch("move_bodies", plan.mover_count, &motion.clone().with("only_looking", 1_u32))?;
        (0..self.simulation.substeps.0).try_for_each(|nth| {
            self.launch("solve_contacts", plan.items, &contacts[nth as usize % 2])?;
            self.launch("solve_joints", plan.joint_count, &joints)?;
            self.launch("move_bodies", plan.mover_count, &motion)
        })
    }

    fn finish(&mut self, plan: &Plan, touches: &mut Touches) -> Result<(), ClErrorKind> {
        let Plan { ref store, count, length, before_joints, .. } = *plan;
        let scratch = &self.simulation.scratch;
        let (tally, movers) = (scratch.tally.buffer().clone(), scratch.movers.buffer().clone());
        let per_weight =
            (plan.substep * self.gravity.get().length().max(SimGravity::STANDARD)).recip();
        let bodies = store.args().with("count", count).with("movers", &movers);
        let mut contacts = self
            .with_manifolds(bodies.clone(), store)
            .with("per_weight", per_weight)
            .with("substeps", self.simulation.substeps.0);
        touches.open(&self.simulation, &self.queue, &mut contacts);
        self.launch_in_world("finish_contacts", plan.items, contacts)?;
        let joints = (Self::joint_args(plan).with("step_length", length))
            .with("per_weight", per_weight)
            .with("tally", &tally)
            .with("first_bit", 32 * before_joints as u32);
        self.launch("finish_joints", plan.joint_count, &joints)?;
        let end =
            bodies.with("step_length", length).with("substep", plan.substep).with("tally", &tally);
        self.launch_in_world("end_step", count, end)?;
        if let Some(store) = &mut self.simulation.store {
            store.contacts.reverse();
            store.ranges.reverse();
        }

        let simulation = &mut *self.simulation;
        let (step, capacity, pending) =
            (simulation.steps, simulation.capacity, simulation.tallies.expect());
        let epoch = simulation.epoch;
        let words = tally.slice(..before_joints + plan.joint_count.div_ceil(32) as usize)?;
        self.queue.enqueue(self.replies.read(words, move |words: &[u32]| {
            let killed = set_bits(&words[TALLY_WORDS..before_joints]);
            let (pairs, crowded, awake) = (words[0], words[1], words[7]);
            let stirring = awake + words[2];
            let tally = Tally { step, pairs, capacity, crowded, stirring, awake, killed };
            let (faults, broken) = (tally.faults(), set_bits(&words[before_joints..]));
            pending.keep(tally);
            move |world: &mut World| {
                faults.for_each(|fault| world.resource_mut::<ClQueue>().report(None, fault));
                mark_broken(world, &broken, (epoch, step));
            }
        }))?;
        touches.send(&tally, &self.replies, &mut self.queue)
    }
}
