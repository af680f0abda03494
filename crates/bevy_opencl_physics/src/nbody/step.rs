//! A frame's work on the device: edits, steps and a read-back.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClContext, ClErrorKind, ClQueue, ClTable, KernelArgs, WorkSize};
use bevy_opencl_world::SimClock;
use bytemuck::{Pod, Zeroable};

use super::{
    NBody, NBodyData, NBodySettings, NBodyState, PointMass,
    program::{BLOCK, GROUP, Program},
};
use crate::replies::Replies;

/// For one launch. With fewer, much of the device idles as the last ones finish; more take memory.
const GROUPS_PER_COMPUTE_UNIT: usize = 32;
/// Pulls are worked out in units of about 2^28 softenings, so that any scale fits a float.
const UNIT_EXPONENT: i32 = 28;

/// `Body` in `nbody.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Row {
    position: Vec3,
    mass: f32,
    velocity: Vec3,
    value: f32,
    /// The position before the clock's last step.
    before: Vec3,
    pub id: u32,
}

impl Row {
    pub fn new(id: u32, PointMass { position, velocity, mass, value }: PointMass) -> Self {
        Self { position, mass, velocity, value, before: position, id }
    }

    fn body(&self) -> (u32, PointMass) {
        let Self { position, mass, velocity, value, id, .. } = *self;
        (id, PointMass { position, velocity, mass, value })
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub count: usize,
    /// The bodies, and where an edit puts them next.
    pub rows: [ClTable<Row>; 2],
    gaps: ClTable<u32>,
    sources: ClTable<Vec4>,
    pulls: ClTable<Vec4>,
    accelerations: ClTable<Vec4>,
}

pub(super) fn step(
    systems: Query<(Entity, &mut NBody)>,
    (mut queue, context): (ResMut<ClQueue>, Res<ClContext>),
    (program, clock, replies): (Res<Program>, Res<SimClock>, Res<Replies>),
) {
    let Some(device) = context.device().filter(|_| program.is_built(&queue)) else { return };
    let compute_units = device.compute_units() as usize;
    for (entity, mut system) in systems {
        let (system, queue) = (system.bypass_change_detection(), &mut *queue);
        let mut errors = Vec::from_iter(system.refusal.take());
        let stepped = edit(system, queue, &program).and_then(|()| {
            let NBody { settings, store, .. } = system;
            let advanced = store.advance(queue, &program, settings, &clock, compute_units);
            errors.extend(advanced.err());
            read_back(entity, system, queue, &replies)
        });
        for error in errors.into_iter().chain(stepped.err()) {
            queue.report(Some(entity), error.within("NBody"));
        }
    }
}

fn edit(system: &mut NBody, queue: &mut ClQueue, program: &Program) -> Result<(), ClErrorKind> {
    let Some((dropped, added)) = system.edits() else { return Ok(()) };
    let Store { count, rows: [now, next], gaps, .. } = &mut system.store;
    let kept = *count - dropped.len();
    let len = kept + added.len();
    let places = dropped.iter().enumerate().map(|(nth, index)| (index - nth) as u32);
    gaps.upload(queue, [0].into_iter().chain(places).collect())?;
    let args = KernelArgs::new()
        .with("from", now.buffer())
        .with("gaps", gaps.buffer())
        .with("gap_count", dropped.len() as u32)
        .with("to", next.fit(queue, len));
    program.for_each(queue, "keep_bodies", kept, args)?;
    queue.write(next.buffer(), kept, added)?;
    std::mem::swap(now, next);
    *count = len;
    system.forget_edits();
    Ok(())
}

fn read_back(
    entity: Entity,
    system: &mut NBody,
    queue: &mut ClQueue,
    replies: &Replies,
) -> Result<(), ClErrorKind> {
    if !std::mem::take(&mut system.wants_reading) {
        return Ok(());
    }
    let NBody { settings, next_id, ref store, .. } = *system;
    let answer = move |rows: &[Row]| {
        let state = NBodyState {
            version: NBodyState::VERSION,
            settings,
            bodies: rows.iter().map(Row::body).collect(),
            next_id,
        };
        move |world: &mut World| {
            if world.get_entity(entity).is_ok() {
                world.trigger(NBodyData { entity, state });
            }
        }
    };
    Ok(queue.enqueue(replies.read(store.rows[0].buffer().slice(..store.count)?, answer))?)
}

impl Store {
    /// Takes the steps that are due, each substep as a half drift, a kick and a half drift.
    fn advance(
        &mut self,
        queue: &mut ClQueue,
        program: &Program,
        settings: &NBodySettings,
        clock: &SimClock,
        compute_units: usize,
    ) -> Result<(), ClErrorKind> {
        let checked = settings.validate();
        let (count, bodies) = (self.count, self.rows[0].buffer());
        if count == 0 || clock.steps_due() == 0 {
            return checked;
        }
        let own = || KernelArgs::new().with("bodies", bodies);
        if checked.is_err() || settings.time_scale == 0.0 {
            program.for_each(queue, "hold_bodies", count, own())?;
            return checked;
        }
        let NBodySettings { gravitational_constant, softening, time_scale, substeps } = *settings;
        let dt = clock.step().as_secs_f32() * time_scale / substeps as f32;
        let unit_exponent = softening.log2().round() as i32 + UNIT_EXPONENT;
        let softening = softening * 2.0_f32.powi(-unit_exponent);
        // Going half way round the ring of blocks meets every pair.
        let blocks = count.div_ceil(BLOCK);
        let shifts = blocks / 2 + 1;
        let launches = (blocks * shifts).div_ceil(GROUPS_PER_COMPUTE_UNIT * compute_units);
        let shifts_per_launch = shifts.div_ceil(launches);
        let sources = self.sources.fit(queue, count);
        let pulls = self.pulls.fit(queue, 2 * shifts_per_launch * blocks * BLOCK);
        let accelerations = self.accelerations.fit(queue, count);

        for substep in (0..clock.steps_due()).flat_map(|_| 0..substeps) {
            let drift = (own().with("dt", dt).with("sources", sources))
                .with("starts_step", u32::from(substep == 0))
                .with("constant_g", gravitational_constant)
                .with("unit_exponent", unit_exponent);
            program.for_each(queue, "drift_bodies", count, drift)?;
            for first_shift in (0..shifts).step_by(shifts_per_launch) {
                let rows = shifts_per_launch.min(shifts - first_shift);
                let items = WorkSize::d2(blocks * GROUP, rows).with_local(&[GROUP, 1]);
                let items = items.expect("the group has two sizes, as the items do");
                let pull = KernelArgs::new()
                    .with("sources", sources)
                    .with("count", count as u32)
                    .with("first_shift", first_shift as u32)
                    .with("softening_squared", softening * softening)
                    .with("pulls", pulls);
                queue.launch(&program.kernel("pull_bodies"), &items, &pull)?;
                let add = KernelArgs::new()
                    .with("pulls", pulls)
                    .with("rows", 2 * rows as u32)
                    .with("stride", (blocks * BLOCK) as u32)
                    .with("is_first", u32::from(first_shift == 0))
                    .with("accelerations", accelerations);
                program.for_each(queue, "add_pulls", count, add)?;
            }
            let kick = own().with("dt", dt).with("accelerations", accelerations);
            program.for_each(queue, "kick_bodies", count, kick)?;
        }
        Ok(())
    }
}
