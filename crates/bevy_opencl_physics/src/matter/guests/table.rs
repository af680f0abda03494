//! The guests on the device.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, ClErrorKind, ClQueue, ClTable, KernelArgs};
use bevy_opencl_world::{ColliderMotion, ColliderRow, SimClock, SimGravity, SimWorld};
use bytemuck::{Pod, Zeroable};

use super::{GuestBody, GuestPart, Twist, body::Ticket, stand_in::StandIn};
use crate::{MatterSimulation, matter::program::Program, program::PUSH_WORDS, replies::Replies};

/// It matches `guests.clh`.
const IS_RESTORED: u32 = u32::MAX - 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Guest {
    velocity: [Vec4; 2],
    /// The acceleration that its engine has given it for matter's sake.
    expected: [Vec4; 2],
    /// Its changes of velocity since it was last sent: the kicks, all the rest, and the sudden part
    /// of that.
    changes: [[Vec4; 2]; 3],
    nimbleness: [Vec4; 3],
    /// 1 for each axis that it moves along, and one over its mass.
    freedom: Vec4,
    parts: [u32; 2],
    /// Among the last frame's stand-ins, if any, or else [`IS_RESTORED`].
    old_index: u32,
    /// As `GuestBody` has them.
    held: f32,
    weight: Vec2,
    volume: f32,
    padding: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    center: Vec3,
    row: u32,
}

#[derive(Resource, Default)]
pub(crate) struct Guests {
    /// Counts the frames that have steps.
    frame: u64,
    /// This frame's.
    tickets: Vec<(Entity, Ticket)>,
    /// The seconds that they have been stepped for.
    duration: f32,
    guests: ClTable<Guest>,
    parts: ClTable<Part>,
    /// This frame's and the last one's.
    stand_ins: [ClTable<StandIn>; 2],
    pushes: ClTable<u32>,
    /// The world's, with the stand-ins in place of their bodies.
    rows: ClTable<ColliderRow>,
}

pub(crate) fn widen_bounds(
    parts: Query<(&GuestPart, &mut ColliderMotion)>,
    bodies: Query<&GuestBody>,
) {
    for (part, motion) in parts {
        let leeway = bodies.get(part.body).map(GuestBody::leeway).unwrap_or_default();
        motion.map_unchanged(|motion| &mut motion.leeway).set_if_neq(leeway);
    }
}

pub(crate) fn open(
    (mut table, mut queue): (ResMut<Guests>, ResMut<ClQueue>),
    (world, simulation, gravity): (Res<SimWorld>, Res<MatterSimulation>, Res<SimGravity>),
    (mut bodies, parts): (Query<&mut GuestBody>, Query<&GuestPart>),
) -> Result<(), ClErrorKind> {
    table.frame += 1;
    let rows = if simulation.spacing().is_some() { world.fixed_parts() } else { &[] };
    let part_at = |(entity, row): (&Entity, u32)| {
        let &GuestPart { body, center } = parts.get(*entity).ok()?;
        let is_sound = center.is_finite() && bodies.get(body).ok()?.can_yield();
        is_sound.then_some((body, Part { center, row }))
    };
    let mut parts = Vec::from_iter(rows.iter().zip(0..).filter_map(part_at));
    parts.sort_by_key(|(body, _)| *body);
    let (mut guests, mut tickets, mut end) = (Vec::new(), Vec::new(), 0);
    let mut restored = Vec::new();
    for (own, index) in parts.chunk_by(|a, b| a.0 == b.0).zip(0..) {
        let Ok(mut body) = bodies.get_mut(own[0].0) else { continue };
        let old = body.sent.filter(|sent| sent.frames[1] == table.frame - 1);
        let mut old_index = old.map_or(u32::MAX, |old| old.index);
        if let Some(stand_in) = body.restored_stand_in() {
            restored.resize(index as usize + 1, StandIn::zeroed());
            (restored[index as usize], old_index) = (stand_in, IS_RESTORED);
        }
        let (ticket, changes) = body.send(table.frame, index, gravity.get());
        let (nimbleness, inverse_mass) = (body.nimbleness(), body.inverse_mass.max_element());
        end += own.len() as u32;
        tickets.push((own[0].0, ticket));
        guests.push(Guest {
            velocity: ticket.velocity.on_device(),
            expected: body.expected.on_device(),
            changes: changes.map(Twist::on_device),
            nimbleness: [0, 1, 2].map(|axis| nimbleness.col(axis).extend(0.0)),
            freedom: (body.inverse_mass / inverse_mass).extend(inverse_mass),
            parts: [end - own.len() as u32, end],
            old_index,
            held: body.held,
            weight: body.weight(),
            volume: body.volume,
            padding: 0.0,
        });
    }
    let is_left_out =
        |body: &Mut<GuestBody>| body.sent.is_some_and(|it| it.frames[1] < table.frame);
    bodies.iter_mut().filter(is_left_out).for_each(|mut body| body.forget());
    if tickets.is_empty() {
        return Ok(());
    }
    table.guests.upload(&mut queue, guests)?;
    table.parts.upload(&mut queue, parts.into_iter().map(|(_, part)| part).collect())?;
    table.stand_ins.reverse();
    let stand_ins = table.stand_ins[0].fit(&queue, tickets.len());
    if !restored.is_empty() {
        queue.write(stand_ins, 0, restored)?;
    }
    let clear = ClCommand::clear(table.pushes.fit(&queue, tickets.len() * PUSH_WORDS));
    queue.enqueue(clear)?;
    table.tickets = tickets;
    Ok(())
}

impl Guests {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    /// Puts the stand-ins among the colliders that `SimWorld` has added.
    pub fn stand_in(&self, args: &mut KernelArgs) {
        if !self.is_empty() {
            args.set("world_colliders", self.rows.buffer());
        }
    }

    pub fn add_to(&self, args: &mut KernelArgs) {
        args.set("guest_pushes", self.pushes.buffer());
    }

    pub fn open_step(
        &mut self,
        (program, queue): (&Program, &mut ClQueue),
        (world, clock): (&SimWorld, &SimClock),
    ) -> Result<(), ClErrorKind> {
        if self.is_empty() {
            return Ok(());
        }
        let rows = world.step_colliders().slice(..world.fixed_parts().len())?;
        let copy = ClCommand::copy(rows.clone(), self.rows.fit(queue, rows.len()), 0)?;
        queue.enqueue(copy)?;
        let duration = clock.step().as_secs_f32();
        let steps = if self.duration == 0.0 { clock.steps_due() } else { 0 };
        let args = (self.args(duration).with("old_stand_ins", self.stand_ins[1].buffer()))
            .with("frame_duration", duration * steps as f32);
        self.duration += duration;
        program.launch(queue, "open_guests", self.tickets.len() as u32, &args)
    }

    /// After the substep between the `phases` of a step that has this `duration`.
    pub fn give_way(
        &self,
        (program, queue): (&Program, &mut ClQueue),
        phases: Vec2,
        duration: f32,
    ) -> Result<(), ClErrorKind> {
        if self.is_empty() {
            return Ok(());
        }
        let mut args = self.args(duration).with("phases", phases);
        self.add_to(&mut args);
        program.launch(queue, "yield_guests", self.tickets.len() as u32, &args)
    }

    fn args(&self, duration: f32) -> KernelArgs {
        KernelArgs::new()
            .with("count", self.tickets.len() as u32)
            .with("all_guests", self.guests.buffer())
            .with("all_parts", self.parts.buffer())
            .with("stand_ins", self.stand_ins[0].buffer())
            .with("duration", duration)
            .with("all_rows", self.rows.buffer())
    }
}

pub(crate) fn send(
    (mut table, mut queue): (ResMut<Guests>, ResMut<ClQueue>),
    (mut bodies, replies): (Query<&mut GuestBody>, Res<Replies>),
) -> Result<(), ClErrorKind> {
    let tickets = std::mem::take(&mut table.tickets);
    let duration = std::mem::take(&mut table.duration);
    if duration == 0.0 {
        for (entity, _) in tickets {
            bodies.get_mut(entity).into_iter().for_each(|mut body| body.forget());
        }
        return Ok(());
    }
    let stand_ins = table.stand_ins[0].buffer().slice(..tickets.len())?;
    Ok(queue.enqueue(replies.read(stand_ins, move |stand_ins| {
        let news = Vec::from_iter(stand_ins.iter().map(|it| it.news(duration)));
        move |world: &mut World| {
            for ((entity, ticket), news) in tickets.into_iter().zip(news) {
                if let Some(mut body) = world.get_mut::<GuestBody>(entity) {
                    body.hear(ticket, news);
                }
            }
        }
    }))?)
}
