//! Lists the knots that may touch each other.

use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue, KernelArgs, algorithms::GridCells,
};

use super::{
    ClothSimulation,
    program::Program,
    rows::Tables,
    store::{Store, UNITS_IN_METRE},
};
use crate::replies::Replies;

/// These match `contacts.clh`.
const LISTED_REACH: f32 = 1.6;
const MOST_CONTACTS: usize = 24;

#[derive(Clone)]
pub(super) struct Contacts {
    pub lists: ClBuffer<UVec2>,
    pub counts: ClBuffer<u32>,
    cells: GridCells,
    crowded: ClBuffer<u32>,
}

impl Contacts {
    pub fn new(context: &ClContext, len: usize) -> Result<Self, ClErrorKind> {
        Ok(Self {
            lists: context.buffer(len * MOST_CONTACTS)?,
            counts: context.buffer(len)?,
            cells: GridCells::new(len)?,
            crowded: context.buffer(1)?,
        })
    }
}

/// By where the knots should be in `lead` seconds. The next knots' buffers are scratch.
pub(super) fn list(
    (store, tables): (&Store, &Tables),
    (program, queue): (&Program, &mut ClQueue),
    largest_radius: f32,
    lead: f32,
) -> Result<(), ClErrorKind> {
    let (Contacts { lists, counts, cells, crowded }, count) = (&store.contacts, store.len());
    let (expected, sorted) = (&store.next.positions, &store.next.motions);
    let key_count = GridCells::key_count(count as usize);
    let side = 2 * (f64::from(LISTED_REACH * largest_radius) * UNITS_IN_METRE).ceil() as u32;
    let args = (tables.args(store))
        .with("homes", &store.homes)
        .with("side", side)
        .with("key_count", key_count)
        .with("order", &cells.order);
    let key = (args.clone())
        .with("count", count)
        .with("positions", &store.now.positions)
        .with("motions", &store.now.motions)
        .with("lead", lead)
        .with("expected", expected)
        .with("keys", &cells.keys);
    program.launch(queue, "key_cloth", count, &key)?;
    queue.enqueue(cells.sort(count as usize, key_count)?)?;
    let gather = KernelArgs::new()
        .with("starts", &cells.starts)
        .with("key_count", key_count)
        .with("order", &cells.order)
        .with("expected", expected)
        .with("sorted", sorted);
    program.launch(queue, "gather_cloth", count, &gather)?;
    let list = (args.with("starts", &cells.starts))
        .with("sorted", sorted)
        .with("largest_radius", largest_radius)
        .with("contacts", lists)
        .with("contact_counts", counts)
        .with("crowded", crowded);
    program.launch(queue, "list_cloth_contacts", count, &list)
}

pub(super) fn count_crowded(
    (mut simulation, mut tables): (ResMut<ClothSimulation>, ResMut<Tables>),
    (mut queue, replies): (ResMut<ClQueue>, Res<Replies>),
) -> Result<(), ClErrorKind> {
    let listings = std::mem::take(&mut tables.listings);
    if tables.largest_radius.is_none() {
        simulation.crowded = 0;
    }
    let Some(store) = simulation.store.as_ref().filter(|_| listings > 0) else { return Ok(()) };
    queue.enqueue(replies.read(&store.contacts.crowded, move |counts| {
        let crowded = counts.iter().sum::<u32>().div_ceil(listings);
        if crowded > 0 {
            warn_once!("some cloth is packed too tightly; see `ClothSimulation::crowded`");
        }
        move |world: &mut World| world.resource_mut::<ClothSimulation>().crowded = crowded
    }))?;
    Ok(queue.enqueue(ClCommand::clear(&store.contacts.crowded))?)
}
