//! Brings bodies' states to their entities, and to sets that ask.

use std::sync::Arc;

use bevy::{
    ecs::{batching::BatchingStrategy, system::SystemState},
    prelude::*,
};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClTable};
use bytemuck::{Pod, Zeroable};

use super::{
    BodySet, BodySetData, SimBody,
    design::NONE,
    follow::{Tracked, changed_parts},
    step::Stepper,
    tree::Span,
};

/// A body after the latest step whose results have come, in world space. Its `Transform` is drawn
/// up to a step behind this.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct BodyState {
    /// Of its own origin.
    pub position: Vec3,
    /// About that.
    pub rotation: Quat,
    /// Of its centre of mass, in m/s.
    pub velocity: Vec3,
    /// Its axis, times radians a second.
    pub spin: Vec3,
    /// It stands still until it is disturbed.
    pub is_asleep: bool,
}

/// `Exported` in `reports.clh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Exported {
    rotation: Quat,
    drawn_rotation: Quat,
    position: Vec3,
    drawn_position: Vec3,
    velocity: Vec3,
    spin: Vec3,
}

impl Exported {
    /// `None` if it has been killed.
    fn state(&self) -> Option<BodyState> {
        let Self { rotation, position, velocity, spin, .. } = *self;
        let is_asleep = rotation.w.is_sign_negative();
        let rotation = if is_asleep { -rotation } else { rotation };
        (rotation.length_squared() > 0.0).then_some(BodyState {
            position,
            rotation,
            velocity,
            spin,
            is_asleep,
        })
    }
}

/// Fewer are not worth waking other threads for.
const BODIES_FOR_A_THREAD: usize = 4096;

#[derive(Default)]
struct Listing {
    entities: Vec<Entity>,
    /// For each slot, its place among those, or [`NONE`].
    places: Vec<u32>,
}

/// The bodies that are entities.
#[derive(Resource, Default)]
pub(super) struct Lone {
    listing: Arc<Listing>,
    slots: ClTable<u32>,
    exported: ClTable<Exported>,
    /// The roster's changes when they were listed.
    listed_at: Option<u64>,
}

impl Stepper<'_, '_> {
    fn export(
        &mut self,
        slots: &ClBuffer<u32>,
        count: usize,
        exported: &ClBuffer<Exported>,
    ) -> Result<(), ClErrorKind> {
        let Some(store) = &self.simulation.store else { return Ok(()) };
        let args = (store.args().with("slot_count", count as u32))
            .with("slots", slots)
            .with("share", self.clock.share_to_draw())
            .with("exported", exported);
        self.program.launch(&mut self.queue, "export_bodies", count as u32, &args)
    }
}

/// Shows the bodies to their entities, and to whatever collides over the frame.
pub(super) fn show(
    mut stepper: Stepper,
    mut lone: ResMut<Lone>,
    time: Res<Time>,
    carried: Query<(), (With<SimBody>, With<ChildOf>, Changed<GlobalTransform>)>,
) -> Result<(), ClErrorKind> {
    let Stepper { simulation, world, program, queue, clock, .. } = &mut stepper;
    if simulation.store.is_none() {
        *lone = default();
        return Ok(());
    }
    simulation.rest.frames =
        if simulation.is_at_rest() { simulation.rest.frames.saturating_add(1) } else { 0 };
    let is_held = queue.is_waiting(world.frame_bodies.rows.untyped());
    let generation = Some(world.samples.generation());
    let are_moved = std::mem::replace(&mut simulation.rest.samples, generation) != generation;
    if simulation.rest.frames > 1 && !is_held && !are_moved && carried.is_empty() {
        return Ok(());
    }
    let share = clock.share_to_draw();
    let shares = vec2(share - time.delta().div_duration_f32(clock.step()), share);
    simulation.place_parts(Span::Frame(shares), world, (program, queue))?;

    let roster = &simulation.roster;
    if lone.listed_at != Some(roster.lone_changes) {
        let bodies =
            roster.owners.iter().filter_map(|(entity, it)| Some((it.slot_of(NONE)?, *entity)));
        let mut bodies = Vec::from_iter(bodies);
        bodies.sort_unstable();
        let (slots, entities): (Vec<u32>, Vec<_>) = bodies.into_iter().unzip();
        let mut places = vec![NONE; slots.last().map_or(0, |last| *last as usize + 1)];
        slots.iter().zip(0..).for_each(|(slot, nth)| places[*slot as usize] = nth);
        lone.slots.upload(queue, slots)?;
        lone.listing = Arc::new(Listing { entities, places });
        lone.listed_at = Some(roster.lone_changes);
    }
    let (listing, count, frame) =
        (lone.listing.clone(), lone.listing.entities.len(), queue.frame());
    if count == 0 {
        return Ok(());
    }
    let exported = lone.exported.fit(queue, count).clone();
    stepper.export(lone.slots.buffer(), count, &exported)?;
    let read = stepper.replies.keep(exported.slice(..count)?, move |world, states: &[Exported]| {
        follow(world, &listing, states, frame)
    });
    Ok(stepper.queue.enqueue(read)?)
}

fn follow(world: &mut World, listing: &Listing, states: &[Exported], frame: u64) {
    let mut system = SystemState::<(
        Query<(Entity, &mut Transform, &mut BodyState, &mut Tracked, Option<&ChildOf>)>,
        Query<&GlobalTransform>,
    )>::new(world);
    let Ok((mut bodies, parents)) = system.get_mut(world) else { return };
    let batches = BatchingStrategy::new().min_batch_size(BODIES_FOR_A_THREAD);
    let update = |(entity, mut transform, mut state, mut tracked, parent): (
        _,
        Mut<Transform>,
        Mut<BodyState>,
        Mut<Tracked>,
        Option<&ChildOf>,
    )| {
        let place = listing.places.get(tracked.slot as usize).map(|place| *place as usize);
        let place = place.filter(|place| listing.entities.get(*place) == Some(&entity));
        let Some(exported) = place.and_then(|place| states.get(place)) else { return };
        let Some((now, written)) = exported.state().zip(tracked.transform) else { return };
        // What the game has set goes first, until the device has had it.
        let unnoticed = if written.is_finite() {
            changed_parts(&written, &transform, parent.is_some())
        } else {
            BVec4::FALSE
        };
        let is_set = |part: usize| unnoticed.test(part) || tracked.placed_in[part] > frame;
        let (is_moved, is_turned) = (BVec3::from([0, 1, 2].map(is_set)), is_set(3));
        if is_moved.all() && is_turned {
            return;
        }
        let position = Vec3::select(is_moved, state.position, now.position);
        let rotation = if is_turned { state.rotation } else { now.rotation };
        state.set_if_neq(BodyState { position, rotation, ..now });
        let mut drawn = Transform::from_translation(exported.drawn_position)
            .with_rotation(exported.drawn_rotation);
        if let Some(parent) = parent.and_then(|parent| parents.get(parent.parent()).ok()) {
            drawn = GlobalTransform::from(drawn).reparented_to(parent);
        }
        if transform.scale.min_element() < 0.0 {
            // The body has a mirroring along X alone, and a turn for the rest.
            drawn.rotation *= GlobalTransform::from_scale(transform.scale).rotation().inverse();
        }
        let is_moved = if parent.is_some() { BVec3::splat(is_moved.any()) } else { is_moved };
        let updated = |old: Transform| Transform {
            translation: Vec3::select(is_moved, old.translation, drawn.translation),
            rotation: if is_turned { old.rotation } else { drawn.rotation },
            scale: old.scale,
        };
        tracked.transform = Some(updated(written));
        transform.set_if_neq(updated(*transform));
    };
    if states.len() < 4 * BODIES_FOR_A_THREAD {
        bodies.iter_mut().for_each(update);
    } else {
        bodies.par_iter_mut().batching_strategy(batches).for_each(update);
    }
}

pub(super) fn answer_sets(
    mut stepper: Stepper,
    sets: Query<(Entity, &mut BodySet)>,
) -> Result<(), ClErrorKind> {
    for (entity, mut set) in sets {
        let set = set.bypass_change_detection();
        let owner = stepper.simulation.roster.owners.get(&entity);
        let members = owner.map_or(&[][..], |owner| &owner.members);
        set.count = members.len() as u32;
        if !std::mem::take(&mut set.wants_reading) {
            continue;
        }
        let (ids, slots): (Vec<u32>, Vec<u32>) = members.iter().map(|it| (it.id, it.slot)).unzip();
        let exported = stepper.context.buffer(ids.len())?;
        stepper.export(&ClBuffer::from_vec(slots), ids.len(), &exported)?;
        stepper.queue.enqueue(stepper.replies.read(&exported, move |states: &[Exported]| {
            let members = ids
                .into_iter()
                .zip(states)
                .filter_map(|(id, it)| Some((id, it.state()?)))
                .collect();
            move |world: &mut World| {
                if world.get_entity(entity).is_ok() {
                    world.trigger(BodySetData { entity, members });
                }
            }
        }))?;
    }
    Ok(())
}
