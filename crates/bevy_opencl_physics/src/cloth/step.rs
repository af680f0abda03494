//! The launches of a step.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, ClContext, ClErrorKind, ClQueue, WorkSize};
use bevy_opencl_world::{SimClock, SimGravity, SimWorld};

use super::{ClothSimulation, contacts, pins, program::Program, rows::Tables, store::Store};
use crate::{
    program::busy_items,
    rigid::Coupling,
    schedule::{Domain, NthStep},
};

/// Contacts are listed about this many seconds apart.
const LISTING_PERIOD: f32 = 1.0 / 120.0;
/// It matches `solids.clh`.
const LARGEST_SOLID_GROUP: usize = 256;

pub(super) fn step(
    (mut simulation, mut tables): (ResMut<ClothSimulation>, ResMut<Tables>),
    (mut queue, program): (ResMut<ClQueue>, Res<Program>),
    (world, gravity, context): (Res<SimWorld>, Res<SimGravity>, Res<ClContext>),
    (clock, nth): (Res<SimClock>, Res<NthStep>),
    mut coupling: Coupling,
) -> Result<(), ClErrorKind> {
    let ClothSimulation { members, store: Some(store), substeps, .. } = &mut *simulation else {
        return Ok(());
    };
    let (queue, substeps, step) = (&mut *queue, *substeps, clock.step().as_secs_f32());
    let dt = step / substeps as f32;
    tables.pins.upload(queue, pins::rows(members, nth.0, &coupling))?;

    let mut shared = tables.args(store).with("outlooks", &store.outlooks);
    world.add_step_to(&mut shared);
    let begin = (shared.clone())
        .with("count", store.len())
        .with("positions", &store.now.positions)
        .with("motions", &store.now.motions)
        .with("homes", &store.homes)
        .with("weathers", &store.weathers)
        .with("origins", &store.origins)
        .with("duration", step)
        .with("takes_kicks", u32::from(nth.0 == 0));
    program.launch(queue, "begin_cloth_step", store.len(), &begin)?;
    queue.enqueue(ClCommand::clear(&store.errand_counts))?;

    let shared = (shared.with("pins", tables.pins.buffer()))
        .with("planes", &store.planes)
        .with("errands", &store.errands)
        .with("errand_counts", &store.errand_counts)
        .with("dt", dt);
    let mut guide = shared.clone().with("homes", &store.homes);
    coupling.add_to(&mut guide);
    let mut args = (shared.with("count", store.len()))
        .with("weathers", &store.weathers)
        .with("contacts", &store.contacts.lists)
        .with("contact_counts", &store.contacts.counts)
        .with("solids", tables.solids.buffer())
        .with("gravity", gravity.get());
    let guides = store.len().min(busy_items(&context));
    let rounds = ((step / LISTING_PERIOD).round() as u32).clamp(1, substeps);
    for round in 0..rounds {
        let span = round * substeps / rounds..(round + 1) * substeps / rounds;
        if let Some(radius) = tables.largest_radius {
            contacts::list(
                (store, &tables),
                (&program, queue),
                radius,
                0.5 * dt * span.len() as f32,
            )?;
            tables.listings += 1;
        }
        for substep in span {
            measure_solids((store, &tables), (&program, queue), dt)?;
            let phases = uvec2(substep, substep + 1).as_vec2() / substeps as f32;
            for args in [&mut args, &mut guide] {
                args.set("phases", phases);
                args.set("substep", substep);
                args.set("motions", &store.now.motions);
                args.set("next_positions", &store.next.positions);
                args.set("next_motions", &store.next.motions);
            }
            args.set("positions", &store.now.positions);
            args.set("bends", &store.now.bends);
            args.set("next_bends", &store.next.bends);
            program.launch(queue, "move_cloth", store.len(), &args)?;
            program.launch(queue, "guide_cloth", guides, &guide)?;
            std::mem::swap(&mut store.now, &mut store.next);
            coupling.give_way(queue, Domain::Cloth, phases)?;
        }
    }
    coupling.settle(queue, Domain::Cloth)
}

fn measure_solids(
    (store, tables): (&Store, &Tables),
    (program, queue): (&Program, &mut ClQueue),
    dt: f32,
) -> Result<(), ClErrorKind> {
    if tables.solid_count == 0 {
        return Ok(());
    }
    let args = (tables.row_args())
        .with("solid_rows", tables.solid_rows.buffer())
        .with("positions", &store.now.positions)
        .with("motions", &store.now.motions)
        .with("dt", dt)
        .with("solids", tables.solids.buffer());
    let kernel = program.kernel("measure_solids");
    let group = queue.kernel(&kernel).map_or(1, |it| it.max_group_size().min(LARGEST_SOLID_GROUP));
    Ok(queue.launch(&kernel, &WorkSize::covering(tables.solid_count * group, group), &args)?)
}
