//! An emitter's particles, on request.

use std::collections::BTreeMap;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, ClContext, ClErrorKind, ClQueue, KernelArgs, runtime::HostData};

use crate::{
    feedback::{Arrival, Feedback},
    launch::Buffers,
    pages::over_pages,
    simulation::Simulation,
};

/// The vectors that `gather_particles` writes ahead of a particle's attributes.
const BUILT_IN_VECTORS: usize = 4;

/// What [`EmitterControl::read_back`](crate::EmitterControl::read_back) delivers.
#[derive(EntityEvent, Clone, Debug)]
pub struct ParticleData {
    /// The emitter.
    pub entity: Entity,
    /// 0 for the effect itself. Its sub-emitters follow, each before its own.
    pub part: usize,
    /// The living, in the order of their births.
    pub particles: Vec<Particle>,
    /// Each of the effect's attributes, for each of those, padded with zeros.
    pub attributes: BTreeMap<String, Vec<Vec4>>,
}

/// One particle of a [`ParticleData`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Particle {
    /// In world space.
    pub position: Vec3,
    /// Along the world's axes.
    pub velocity: Vec3,
    /// Seconds since its birth.
    pub age: f32,
    /// The age at which it dies.
    pub lifetime: f32,
    /// Multiplies the style's colours.
    pub color: LinearRgba,
    /// Multiplies the style's size.
    pub size: f32,
    /// Is added to the style's rotations.
    pub rotation: f32,
    /// Counts the births of its part of the emitter.
    pub id: u32,
}

pub(crate) fn download_requested(
    (mut simulation, mut queue): (ResMut<Simulation>, ResMut<ClQueue>),
    (buffers, feedback, context): (Res<Buffers>, Res<Feedback>, Res<ClContext>),
) {
    for entity in std::mem::take(&mut simulation.downloads) {
        let Some(instance) = simulation.instances.get(&entity) else { continue };
        for (index, (emission, part)) in
            instance.emissions.iter().zip(&instance.blueprint.parts).enumerate()
        {
            let Some(pages) = simulation.pools.by_variant.get(&emission.pool) else { continue };
            let names = Vec::from_iter(part.effect.attributes.keys().cloned());
            let len = emission.count() as usize * (BUILT_IN_VECTORS + names.len());
            let sender = feedback.sender.clone();
            let deliver = move |_, data| {
                drop(sender.send(Arrival::Data(unpack(entity, index, names, &data))))
            };
            let download = || -> Result<(), ClErrorKind> {
                let particles = context.buffer::<Vec4>(len)?;
                let args = KernelArgs::new()
                    .with("state", pages.state())
                    .with("pages", &context.buffer_from(emission.pages.clone())?)
                    .with("emitters", buffers.emitters.buffer())
                    .with("row", emission.slot)
                    .with("particles", &particles);
                let size = over_pages(&queue, &part.variant.gather, emission.pages.len());
                queue.launch(&part.variant.gather, &size, &args)?;
                Ok(queue
                    .enqueue(ClCommand::read(&particles, deliver).unless_earlier_work_failed())?)
            };
            if let Err(error) = download() {
                queue.report(Some(entity), error);
            }
        }
    }
}

fn unpack(entity: Entity, part: usize, names: Vec<String>, data: &HostData) -> ParticleData {
    let all = data.slice::<Vec4>().unwrap_or_default().chunks(BUILT_IN_VECTORS + names.len());
    let living = all.filter(|vectors| vectors[0].w.is_finite());
    let particles = living.clone().map(|vectors| Particle {
        position: vectors[0].xyz(),
        velocity: vectors[1].xyz(),
        age: vectors[0].w,
        lifetime: vectors[1].w,
        color: LinearRgba::from_vec4(vectors[2]),
        size: vectors[3].x,
        rotation: vectors[3].y,
        id: vectors[3].z.to_bits(),
    });
    let column =
        |(name, at): (_, usize)| (name, living.clone().map(|vectors| vectors[at]).collect());
    let attributes = names.into_iter().zip(BUILT_IN_VECTORS..).map(column).collect();
    ParticleData { entity, part, particles: particles.collect(), attributes }
}
