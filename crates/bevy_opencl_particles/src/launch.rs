//! Uploads a step's tables, and launches each pool's kernels.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, ClTable, KernelArgs, WorkSize,
};
use bevy_opencl_world::{PlacedField, SimWorld};

use crate::{
    feedback::{Feedback, Measure},
    pages::{PageKernels, over_pages},
    simulation::Simulation,
    tables::{Birth, Event, Tables, joined},
};

/// It matches `pages.cl`.
const MEASURE_TEAM: usize = 32;

#[derive(Resource, Default)]
pub(crate) struct Buffers {
    pub emitters: ClTable<Vec4>,
    births: ClTable<Birth>,
    fields: ClTable<PlacedField>,
    events: ClTable<Event>,
    event_count: ClTable<u32>,
    measures: ClTable<u32>,
    no_records: ClTable<Vec4>,
    /// Where this step's particles are written for drawing.
    pub records: Option<ClBuffer<Vec4>>,
}

pub(crate) fn launch_step(
    (mut simulation, mut buffers): (ResMut<Simulation>, ResMut<Buffers>),
    (mut queue, mut feedback): (ResMut<ClQueue>, ResMut<Feedback>),
    (world, kernels, context): (Res<SimWorld>, Res<PageKernels>, Res<ClContext>),
) {
    let (mut tables, step) = (std::mem::take(&mut simulation.tables), simulation.step);
    if tables.emitters.is_empty() {
        if !buffers.emitters.buffer().is_empty() {
            *buffers = default();
        }
        return;
    }
    let most_bytes = context.device().map_or(0, |it| it.max_buffer_size().min(it.memory() / 8));
    let limit = most_bytes as usize / size_of::<Event>() / 2;
    feedback.event_limit = (tables.event_room > limit).then_some(limit);
    tables.event_room = tables.event_room.min(limit);
    let (event_room, has_events) = (tables.event_room, tables.event_room > 0);
    // Made first, so that the step counts as answered even if it cannot be launched.
    let deliver_events = has_events.then(|| feedback.event_receiver(step));
    let (measured, deliver_measures) = feedback.measure_receiver(step);
    let launch = || -> Result<(), ClErrorKind> {
        let mut args = buffers.upload(tables, &mut queue)?;
        let count = has_events.then(|| buffers.event_count.fit(&queue, 1).clone());
        count.iter().try_for_each(|count| queue.enqueue(ClCommand::clear(count)))?;
        args.set("event_count", buffers.event_count.buffer());
        args.set("event_room", event_room as u32);
        world.add_to(&mut args);
        for pages in simulation.pools.by_variant.values().filter(|pages| pages.extent() > 0) {
            let args = args.clone().with("state", pages.state()).with("owners", pages.owners());
            let size = over_pages(&queue, &pages.variant.step, pages.extent());
            queue.launch(&pages.variant.step, &size, &args)?;
        }

        if measured > 0 {
            let words = measured * size_of::<Measure>() / 4;
            let measures = buffers.measures.fit(&queue, words).clone();
            queue.enqueue(ClCommand::clear(&measures))?;
            for pages in simulation.pools.by_variant.values_mut().filter(|it| it.is_measured) {
                pages.is_measured = false;
                let args = KernelArgs::new()
                    .with("state", pages.state())
                    .with("arrays", pages.variant.features.arrays() as u32)
                    .with("owners", pages.owners())
                    .with("emitters", buffers.emitters.buffer())
                    .with("measures", &measures);
                let size = WorkSize::covering(pages.extent() * MEASURE_TEAM, MEASURE_TEAM);
                queue.launch(&kernels.measure, &size, &args)?;
            }
            let read = ClCommand::read(measures.slice(..words)?, deliver_measures);
            queue.enqueue(read.unless_earlier_work_failed())?;
        }
        if let Some((count, deliver)) = count.zip(deliver_events) {
            queue.enqueue(ClCommand::read_counted(
                buffers.events.buffer().slice(..event_room)?,
                count.slice(..1)?,
                deliver,
            )?)?;
        }
        Ok(())
    };
    if let Err(error) = launch() {
        queue.report(None, error);
    }
}

impl Buffers {
    fn upload(&mut self, tables: Tables, queue: &mut ClQueue) -> Result<KernelArgs, ClErrorKind> {
        let records = self.records.take();
        self.emitters.upload(queue, joined(tables.emitters, &tables.extras))?;
        self.births.upload(queue, tables.births)?;
        self.fields.upload(queue, tables.fields)?;
        Ok(KernelArgs::new()
            .with("emitters", self.emitters.buffer())
            .with("births", self.births.buffer())
            .with("fields", self.fields.buffer())
            .with("events", self.events.fit(queue, tables.event_room))
            // With nothing to draw, no kernel writes there.
            .with("records", records.as_ref().unwrap_or(self.no_records.buffer())))
    }
}
