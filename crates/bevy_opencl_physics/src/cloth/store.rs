//! The device's buffers. `state.clh` says what they hold.

use std::ops::Range;

use bevy::{math::DVec3, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClContext, ClErrorKind, ClQueue};
use bytemuck::{Pod, Zeroable};

use super::{ClothSimulation, contacts::Contacts, simulation::Member};

/// These match `state.clh`.
pub(super) const BLOCK: usize = 32;
pub(super) const UNITS_IN_METRE: f64 = (1 << 22) as f64;
const FRACTION_BITS: u32 = 20;
/// Of all cloths together. A contact has 24 bits for a knot.
const MOST_IN_ALL: usize = 1 << 24;

pub(super) const MOST_SUBSTEPS: u32 = 512;

/// Any vector of four, so that all the arrays can be moved alike.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Words(pub UVec4);

/// What a substep reads, and writes anew.
#[derive(Clone)]
pub(super) struct Knots {
    pub positions: ClBuffer<Words>,
    pub motions: ClBuffer<Words>,
    pub bends: ClBuffer<Words>,
}

#[derive(Clone)]
pub(super) struct Store {
    pub now: Knots,
    pub next: Knots,
    pub homes: ClBuffer<Words>,
    /// The positions at the start of the last step.
    pub origins: ClBuffer<Words>,
    /// A direction across a rope, for drawing.
    pub sides: ClBuffer<Words>,
    pub owners: ClBuffer<u32>,
    pub weathers: ClBuffer<[Vec4; 2]>,
    pub outlooks: ClBuffer<[Vec4; 2]>,
    pub planes: ClBuffer<[Vec4; 6]>,
    /// The knots that a substep leaves to a second launch, and their number in each substep.
    pub errands: ClBuffer<UVec4>,
    pub errand_counts: ClBuffer<u32>,
    pub contacts: Contacts,
}

impl Store {
    fn new(context: &ClContext, members: &[Member]) -> Result<Self, ClErrorKind> {
        let len: usize = members.iter().map(|member| member.shape.len()).sum();
        let rule = format_args!("at most {MOST_IN_ALL}");
        ClErrorKind::require(len <= MOST_IN_ALL, "the vertices of all cloths", rule, len)?;
        let array = || context.buffer(len);
        let knots = || {
            Ok::<_, ClErrorKind>(Knots { positions: array()?, motions: array()?, bends: array()? })
        };
        let blocks = |(member, row): (&Member, u32)| vec![row; member.shape.len() / BLOCK];
        Ok(Self {
            now: knots()?,
            next: knots()?,
            homes: array()?,
            origins: array()?,
            sides: array()?,
            owners: context
                .buffer_from(Vec::from_iter(members.iter().zip(0..).flat_map(blocks)))?,
            weathers: context.buffer(len)?,
            outlooks: context.buffer(len)?,
            planes: context.buffer(len)?,
            errands: context.buffer(len)?,
            errand_counts: context.buffer(MOST_SUBSTEPS as usize)?,
            contacts: Contacts::new(context, len)?,
        })
    }

    pub fn len(&self) -> u32 {
        self.homes.len() as u32
    }

    /// All that decides what the knots do next.
    pub fn state(&self) -> [&ClBuffer<Words>; 4] {
        [&self.now.positions, &self.homes, &self.now.motions, &self.now.bends]
    }

    /// What outlasts a step.
    pub fn carried(&self) -> [&ClBuffer<Words>; 6] {
        let [a, b, c, d] = self.state();
        [a, b, c, d, &self.origins, &self.sides]
    }

    /// Takes the members' knots from `old`, and puts those that it lacks at their transforms.
    fn fill(
        &self,
        old: Option<&Self>,
        members: &mut [Member],
        queue: &mut ClQueue,
    ) -> Result<(), ClErrorKind> {
        let (mut runs, mut first) = (Vec::<(Range<usize>, usize)>::new(), 0);
        for member in &*members {
            let len = member.shape.len();
            match (member.first, runs.last_mut()) {
                (Some(from), Some((run, to))) if (run.end, *to + run.len()) == (from, first) => {
                    run.end += len;
                }
                (Some(from), _) => runs.push((from..from + len, first)),
                (None, _) => self.bear(member, first, queue)?,
            }
            first += len;
        }
        for (source, target) in old.iter().flat_map(|old| old.carried()).zip(self.carried()) {
            for (run, to) in &runs {
                queue.enqueue(ClCommand::copy(source.slice(run.clone())?, target, *to)?)?;
            }
        }
        members
            .iter_mut()
            .fold(0, |first, member| *member.first.insert(first) + member.shape.len());
        Ok(())
    }

    fn bear(&self, member: &Member, first: usize, queue: &mut ClQueue) -> Result<(), ClErrorKind> {
        let Isometry3d { rotation, translation } = member.track.now;
        let encode = |point: &Vec3| {
            let place = translation.as_dvec3() + (rotation * *point).as_dvec3();
            let units = (place * UNITS_IN_METRE).round().as_i64vec3();
            let home = (units >> FRACTION_BITS).as_uvec3().extend(0);
            (Words(units.as_uvec3().extend(1.0_f32.to_bits())), Words(home))
        };
        let (positions, homes): (Vec<_>, Vec<_>) =
            member.shape.net.points.iter().map(encode).unzip();
        queue.write(&self.origins, first, positions.clone())?;
        queue.write(&self.now.positions, first, positions)?;
        Ok(queue.write(&self.homes, first, homes)?)
    }
}

/// In metres.
pub(super) fn place_of(position: UVec4, home: UVec4) -> DVec3 {
    let within = position.wrapping_sub(home << FRACTION_BITS).xyz().as_ivec3();
    ((home.xyz().as_ivec3().as_i64vec3() << FRACTION_BITS) + within.as_i64vec3()).as_dvec3()
        / UNITS_IN_METRE
}

impl ClothSimulation {
    /// Makes the store hold the members in their order. On an error it stays as it was.
    pub(super) fn pack(
        &mut self,
        context: &ClContext,
        queue: &mut ClQueue,
    ) -> Result<(), ClErrorKind> {
        let next = |first, it: &Member| (it.first == Some(first)).then(|| first + it.shape.len());
        if self.members.is_empty() {
            self.store = None;
        } else if self.store.is_none()
            || self.members.iter().try_fold(0, next) != self.store.as_ref().map(|it| it.homes.len())
        {
            let store = Store::new(context, &self.members)?;
            store.fill(self.store.as_ref(), &mut self.members, queue)?;
            self.store = Some(store);
        }
        Ok(())
    }
}

/// Newcomers that do not fit are refused. Afterwards, every member is in the store.
pub(super) fn repack(
    mut simulation: ResMut<ClothSimulation>,
    mut queue: ResMut<ClQueue>,
    context: Res<ClContext>,
) {
    while let Err(error) = simulation.pack(&context, &mut queue) {
        let newcomers = simulation.members.iter().filter(|member| member.first.is_none()).count();
        let kept = simulation.members.len() - newcomers.max(1);
        for member in simulation.members.drain(kept..) {
            queue.report(Some(member.entity), error.clone());
        }
    }
}
