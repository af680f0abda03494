//! Rays and balls that are cast at bodies and colliders.

use std::cell::LazyCell;

use bevy::{ecs::entity::EntityHashSet, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClTable, KernelArgs};
use bevy_opencl_world::{ColliderOwner, Placements, SimLayers, pose_of};
use bytemuck::{Pod, Zeroable};

use super::{
    SimBody,
    design::{Design, NONE},
    step::Stepper,
};

/// Casts a ray in every frame, from its entity along that one's forward direction, at the bodies
/// and colliders that share one of its `SimLayers`. [`SimRayResult`] has the answer.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers, SimRayResult)]
pub struct SimRay {
    /// How far it goes, in metres. It ends after 1,000 km at most.
    pub length: f32,
    /// Above 0, it casts a ball.
    pub radius: f32,
    /// A body, a set or a collider that it passes through. `None` is the body or Avian's collider that it
    /// is on or under, or else its own entity.
    #[entities]
    pub ignores: Option<Entity>,
}

impl SimRay {
    /// With no radius.
    pub fn new(length: f32) -> Self {
        Self { length, radius: 0.0, ignores: None }
    }
}

/// What a [`SimRay`] met first, normally a frame late. It is set whenever an answer comes.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Deref)]
pub struct SimRayResult(pub Option<SimRayHit>);

/// Where a ray met something. One that starts inside a solid meets it at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SimRayHit {
    /// A body, a set or a collider.
    pub entity: Entity,
    /// The id, if it is a set.
    pub member: Option<u32>,
    /// How far the ray had gone.
    pub distance: f32,
    /// On the surface, in world space.
    pub point: Vec3,
    /// Out of the surface.
    pub normal: Vec3,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceRay {
    origin_and_radius: Vec4,
    path: Vec3,
    layers: u32,
    ignored: u64,
    padding: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceHit {
    normal_and_share: Vec4,
    entity: u64,
    id: u32,
    is_hit: u32,
}

impl DeviceHit {
    fn of(&self, ray: &DeviceRay) -> Option<SimRayHit> {
        let (normal, path) = (self.normal_and_share.xyz(), ray.path * self.normal_and_share.w);
        Some(SimRayHit {
            entity: Entity::try_from_bits(self.entity).filter(|_| self.is_hit != 0)?,
            member: (self.id != NONE).then_some(self.id),
            distance: path.length(),
            point: ray.origin_and_radius.xyz() + path - normal * ray.origin_and_radius.w,
            normal,
        })
    }
}

pub(super) fn cast(
    mut stepper: Stepper,
    casters: Query<(Entity, Ref<SimRay>, &GlobalTransform, &SimLayers)>,
    placements: Placements,
    (parents, bodies): (Query<&ChildOf>, Query<(), With<SimBody>>),
    parts: Query<&ColliderOwner>,
    mut tables: Local<(ClTable<DeviceRay>, ClTable<DeviceHit>)>,
) -> Result<(), ClErrorKind> {
    let Stepper { simulation, queue, program, world, replies, .. } = &mut stepper;
    let (mut entities, mut rays) = (Vec::new(), Vec::new());
    let owners = LazyCell::new(|| EntityHashSet::from_iter(parts.iter().map(|owner| owner.0)));
    for (entity, ray, global, layers) in &casters {
        let pose = ClErrorKind::require_range("SimRay.length", [ray.length], 0.0..=f32::INFINITY)
            .and(ClErrorKind::require_range("SimRay.radius", [ray.radius], 0.0..=1e6))
            .and(pose_of(&placements.of(entity, global, ray.is_added())));
        let Ok(pose) = pose.map_err(|error| queue.report(Some(entity), error)) else { continue };
        let (origin_and_radius, path) =
            (pose.translation.extend(ray.radius), pose.forward() * ray.length.min(1e6));
        entities.push(entity);
        let mut family = [entity].into_iter().chain(parents.iter_ancestors(entity));
        let carrier = || family.find(|it| bodies.contains(*it) || owners.contains(it));
        let ignored = ray.ignores.or_else(carrier).unwrap_or(entity).to_bits();
        rays.push(DeviceRay { origin_and_radius, path, layers: layers.0, ignored, padding: 0 });
    }
    tables.0.upload(queue, rays.clone())?;
    let hits = tables.1.fit(queue, rays.len()).clone();
    let designs = simulation
        .store
        .as_ref()
        .map_or_else(|| ClBuffer::<Design>::zeroed(0), |it| it.designs.clone());
    let mut args = KernelArgs::new()
        .with("ray_count", rays.len() as u32)
        .with("rays", tables.0.buffer())
        .with("designs", &designs)
        .with("hits", &hits);
    world.add_to(&mut args);
    program.launch(queue, "cast_rays", rays.len() as u32, &args)?;
    Ok(queue.enqueue(replies.read(hits.slice(..rays.len())?, move |hits: &[DeviceHit]| {
        let results = hits.iter().zip(&rays).map(|(hit, ray)| SimRayResult(hit.of(ray))).collect();
        move |world: &mut World| crate::replies::update(world, entities, results)
    }))?)
}
