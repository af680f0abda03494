//! What comes back from the device: events, measurements and particles.

use std::ops::Range;

use bevy::{ecs::entity::EntityHashMap, math::Affine3A, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClFrameFinished, ClQueue, runtime::HostData};
use bytemuck::{Pod, Zeroable};
use crossbeam_channel::{Receiver, Sender};

use crate::{
    EmitOn, ParticleData, ParticleStats, extents::Extent, simulation::Simulation, tables::Event,
};

/// Triggered on an emitter once it has no particles left and will bear no more by itself. After new
/// births, it comes again.
#[derive(EntityEvent, Clone, Copy, Debug)]
pub struct EffectFinished {
    /// The emitter.
    pub entity: Entity,
}

/// One step's collisions of an emitter whose effect `reports` them, triggered on the emitter. A
/// particle has at most one in a step.
#[derive(EntityEvent, Clone, Debug)]
pub struct ParticleHits {
    /// The emitter.
    pub entity: Entity,
    /// In the order of the particles' births.
    pub hits: Vec<ParticleHit>,
}

/// A collision, in world space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParticleHit {
    /// The collider's entity, which may have been despawned since.
    pub collider: Entity,
    /// The particle's centre.
    pub position: Vec3,
    /// The surface's normal.
    pub normal: Vec3,
    /// How fast the particle met the surface, along the normal.
    pub speed: f32,
    /// Its velocity afterwards.
    pub velocity: Vec3,
    /// As [`ParticleData::part`].
    pub part: usize,
    /// As [`Particle::id`](crate::Particle::id).
    pub id: u32,
}

/// Whose measurement a row of `measure_particles` is.
pub(crate) struct MeasureTag {
    pub entity: Entity,
    pub part: usize,
    pub id: u32,
    pub serials: Range<u64>,
    pub clock: f64,
    pub to_world: Affine3A,
    /// Whether finding particles dead frees their room.
    pub frees_room: bool,
}

/// `measure_particles` documents the words.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Measure {
    alive: u32,
    inverted_oldest: u32,
    corners: [[u32; 3]; 2],
    speed_squared: f32,
}

impl Measure {
    fn bounds(&self) -> Option<Aabb3d> {
        let number =
            |bits: u32| f32::from_bits(if bits >> 31 == 1 { bits ^ 1 << 31 } else { !bits });
        let [negated_min, max] = self.corners.map(|corner| Vec3A::from(corner.map(number)));
        (self.alive > 0).then_some(Aabb3d { min: -negated_min, max })
    }
}

pub(crate) enum Arrival {
    Events(u64, Vec<Event>),
    Measures(u64, Vec<(MeasureTag, Measure)>),
    Data(ParticleData),
}

#[derive(Resource)]
pub(crate) struct Feedback {
    pub sender: Sender<Arrival>,
    receiver: Receiver<Arrival>,
    /// The last step whose events have come.
    pub arrived_step: u64,
    tags: Vec<MeasureTag>,
    /// The room for events, if it is less than a step could need.
    pub event_limit: Option<usize>,
}

impl Default for Feedback {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, arrived_step: 0, tags: Vec::new(), event_limit: None }
    }
}

/// Sends a step's events when it is dropped, so that a failed read leaves no emitter waiting.
struct Reply(Sender<Arrival>, u64, Vec<Event>);

impl Drop for Reply {
    fn drop(&mut self) {
        let _ = self.0.send(Arrival::Events(self.1, std::mem::take(&mut self.2)));
    }
}

impl Feedback {
    /// Returns the row for the measurement.
    pub fn measure(&mut self, tag: MeasureTag) -> u32 {
        self.tags.push(tag);
        self.tags.len() as u32 - 1
    }

    /// Also how many rows there are.
    pub fn measure_receiver(&mut self, step: u64) -> (usize, impl FnOnce(u64, HostData) + use<>) {
        let (tags, sender) = (std::mem::take(&mut self.tags), self.sender.clone());
        (tags.len(), move |_, data: HostData| {
            let measures = bytemuck::pod_collect_to_vec(data.bytes());
            let _ = sender.send(Arrival::Measures(step, tags.into_iter().zip(measures).collect()));
        })
    }

    pub fn event_receiver(&self, step: u64) -> impl FnOnce(u64, HostData) + use<> {
        let reply = Reply(self.sender.clone(), step, Vec::new());
        move |_, data| {
            let mut reply = reply;
            reply.2 = bytemuck::pod_collect_to_vec(data.bytes());
            // The device appends them in any order.
            reply.2.sort_unstable_by_key(|event| (event.emitter, event.serial, event.kind));
        }
    }
}

pub(crate) fn receive(
    _: On<ClFrameFinished>,
    (mut simulation, mut feedback): (ResMut<Simulation>, ResMut<Feedback>),
    (mut commands, mut queue): (Commands, ResMut<ClQueue>),
    mut stats: Query<&mut ParticleStats>,
) {
    while let Ok(arrival) = feedback.receiver.try_recv() {
        match arrival {
            Arrival::Events(step, events) => {
                if feedback.event_limit == Some(events.len()) {
                    let problem =
                        "has more events in one step than the device holds, and loses the rest";
                    queue.report(None, ClErrorKind::invalid("ParticleEmitter", problem));
                }
                feedback.arrived_step = feedback.arrived_step.max(step);
                for (entity, hits) in simulation.take_events(step, &events) {
                    commands.trigger(ParticleHits { entity, hits });
                }
            }
            Arrival::Measures(step, measures) => {
                for parts in measures.chunk_by(|a, b| a.0.entity == b.0.entity) {
                    parts
                        .iter()
                        .for_each(|(tag, measure)| simulation.take_measure(step, tag, measure));
                    if let Ok(mut stats) = stats.get_mut(parts[0].0.entity) {
                        stats.set_if_neq(stats_of(parts));
                    }
                }
            }
            Arrival::Data(data) if commands.get_entity(data.entity).is_ok() => {
                commands.trigger(data)
            }
            Arrival::Data(_) => {}
        }
    }
}

pub(crate) fn transformed(bounds: Aabb3d, transform: Affine3A) -> Aabb3d {
    let half_size = transform.matrix3.abs() * bounds.half_size();
    Aabb3d::new(transform.transform_point3a(bounds.center()), half_size)
}

fn stats_of(parts: &[(MeasureTag, Measure)]) -> ParticleStats {
    let bounds = parts.iter().filter_map(|(tag, it)| Some(transformed(it.bounds()?, tag.to_world)));
    ParticleStats {
        alive: parts.iter().map(|(_, measure)| measure.alive).sum(),
        bounds: bounds.reduce(|a, b| a.merge(&b)),
    }
}

impl Simulation {
    /// Keeps what sub-emitters need, and returns what the game has asked for.
    fn take_events(&mut self, step: u64, events: &[Event]) -> EntityHashMap<Vec<ParticleHit>> {
        let mut hits = EntityHashMap::<Vec<_>>::new();
        for events in events.chunk_by(|a, b| a.emitter == b.emitter) {
            let Some(&(entity, part)) = self.pools.owners.get(&events[0].emitter) else { continue };
            let Some(instance) = self.instances.get_mut(&entity) else { continue };
            let parent = &instance.blueprint.parts[part];
            let awaited = instance.awaited.iter_mut().find(|awaited| awaited.step == step);
            if let Some(awaited) = awaited.filter(|_| !parent.children.is_empty()) {
                awaited.events.extend(events.iter().map(|event| (part, *event)));
            }
            let reports = parent.effect.collision.is_some_and(|collision| collision.reports);
            for event in events.iter().filter(|event| reports && event.on() == EmitOn::Collision) {
                let Event { position, normal, velocity, detail: speed, serial: id, .. } = *event;
                let collider = Entity::try_from_bits(bytemuck::cast(event.collider));
                let hit = |collider| ParticleHit {
                    collider,
                    position,
                    normal,
                    speed,
                    velocity,
                    part,
                    id,
                };
                hits.entry(entity).or_default().extend(collider.map(hit));
            }
        }
        hits
    }

    fn take_measure(&mut self, step: u64, tag: &MeasureTag, measure: &Measure) {
        let emission =
            self.instances.get_mut(&tag.entity).and_then(|it| it.emissions.get_mut(tag.part));
        let Some(emission) = emission.filter(|emission| emission.id == tag.id) else { return };
        // Pages whose particles have all died early need not wait for the longest lifetime.
        let oldest = tag.serials.end.min(tag.serials.start + u64::from(!measure.inverted_oldest));
        if tag.frees_room {
            emission.expired = emission.expired.max(oldest).min(emission.next);
        }
        if let Some(extents) = &mut emission.extents {
            let (time, speed) = (tag.clock, measure.speed_squared.sqrt());
            extents.set_measured(
                step,
                measure.bounds().map(|bounds| Extent { step, time, bounds, speed }),
            );
        }
    }
}
