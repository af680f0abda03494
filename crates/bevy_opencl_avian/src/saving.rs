//! Takes snapshots of Avian's moving bodies, and puts them back.

use avian3d::prelude::*;
use bevy::{ecs::query::QueryData, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue, SpawnOrder};
use bevy_opencl_physics::{GuestBody, GuestSnapshot, SavedGuest, Twist};
use bevy_opencl_world::ColliderMotion;

use crate::{bodies::Followed, mirror::Mirrors};

/// Saves and restores Avian's dynamic and kinematic bodies, in step with our simulations.
#[derive(Resource, Default)]
pub struct AvianSimulation {
    /// Whether to save with this frame's steps, and with the last frame's.
    wants_saving: [bool; 2],
    to_restore: Option<GuestSnapshot>,
    /// In the last frame.
    restored: Option<GuestSnapshot>,
}

/// What [`AvianSimulation::save`] delivers.
#[derive(Event, Clone, Debug)]
pub struct AvianSaved(pub GuestSnapshot);

impl AvianSimulation {
    /// Triggers [`AvianSaved`], with the state that goes with this frame's other snapshots.
    pub fn save(&mut self) {
        self.wants_saving[0] = true;
    }

    /// Puts the bodies back, ahead of our next steps. Each goes to the entity that it came from, or
    /// else to one with the same `Name`. Bodies that were not saved stay as they are.
    pub fn restore(&mut self, snapshot: GuestSnapshot) {
        self.to_restore = Some(snapshot);
    }

    pub(crate) fn has_errand(&self) -> bool {
        self.wants_saving.contains(&true) || self.to_restore.is_some() || self.restored.is_some()
    }
}

/// Ids are reused in another order, so they cannot pair the bodies of a level that was reloaded.
#[derive(Component, Default)]
pub(crate) struct Arrival(SpawnOrder);

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Body {
    entity: Entity,
    name: Option<&'static Name>,
    arrival: Option<&'static Arrival>,
    kind: &'static RigidBody,
    colliders: Option<&'static RigidBodyColliders>,
    position: &'static mut Position,
    rotation: &'static mut Rotation,
    velocity: &'static mut LinearVelocity,
    spin: &'static mut AngularVelocity,
    guest: Option<(&'static mut GuestBody, &'static mut Followed)>,
}

/// In the order of spawning.
fn moving<'w, 's>(bodies: &'w Query<'_, 's, Body>) -> Vec<BodyReadOnlyItem<'w, 's>> {
    let mut moving = Vec::from_iter(bodies.iter().filter(|body| !body.kind.is_static()));
    moving.sort_unstable_by_key(|body| (body.arrival.map(|it| it.0), body.entity.index_u32()));
    moving
}

/// Our steps come after Avian's in a frame, so a restore must skip Avian's next ones too.
pub(crate) fn save(
    mut simulation: ResMut<AvianSimulation>,
    (bodies, mirrors): (Query<Body>, Res<Mirrors>),
    mut commands: Commands,
) {
    let [asked, is_due] = simulation.wants_saving;
    simulation.wants_saving = [false, asked];
    if !is_due {
        return;
    }
    let last_pose = |collider| Some(mirrors.of.get(&collider)?.last?.0);
    let saved = moving(&bodies).into_iter().map(|body| SavedGuest {
        entity: Some(body.entity),
        name: body.name.map(Name::to_string),
        pose: Isometry3d::new(body.position.0, body.rotation.0),
        velocity: Twist { linear: body.velocity.0, angular: body.spin.0 },
        colliders: body.colliders.iter().flat_map(|own| own.iter()).map(last_pose).collect(),
        guest: body.guest.map(|(guest, _)| guest.clone()).unwrap_or_default(),
    });
    commands.trigger(AvianSaved(GuestSnapshot::new(saved.collect())));
}

/// It runs again in every frame until the other snapshots have taken effect too.
pub(crate) fn restore(
    In(others_waited): In<bool>,
    mut simulation: ResMut<AvianSimulation>,
    (mut bodies, mut motions): (Query<Body>, Query<&mut ColliderMotion>),
    (mut mirrors, mut queue): (ResMut<Mirrors>, ResMut<ClQueue>),
    mut shown: Query<(&mut Transform, Option<&ChildOf>)>,
    (globals, time): (Query<&GlobalTransform>, Res<Time>),
) {
    let again = simulation.restored.take().filter(|_| others_waited);
    simulation.restored = simulation.to_restore.take().or(again);
    let Some(snapshot) = &simulation.restored else { return };
    let present = moving(&bodies).into_iter().map(|it| (it.entity, it.name.map(Name::as_str)));
    let (heirs, mut orphans) = (snapshot.heirs(&Vec::from_iter(present)), 0);
    for (saved, heir) in heirs {
        let Some(mut body) = heir.and_then(|entity| bodies.get_mut(entity).ok()) else {
            orphans += 1;
            continue;
        };
        (body.position.0, body.rotation.0) = (saved.pose.translation.into(), saved.pose.rotation);
        (body.velocity.0, body.spin.0) = (saved.velocity.linear, saved.velocity.angular);
        // With time stopped, no step of Avian's would show it.
        if let Some((mut transform, parent)) =
            shown.get_mut(body.entity).ok().filter(|_| time.delta().is_zero())
        {
            let parent = parent.and_then(|it| globals.get(it.parent()).ok()).copied();
            let local = GlobalTransform::from_isometry(saved.pose)
                .reparented_to(&parent.unwrap_or_default());
            *transform = local.with_scale(transform.scale);
        }
        if let Some((guest, followed)) = &mut body.guest {
            (**guest, **followed) = (saved.guest.clone(), Followed::at(saved.pose));
        }
        for (nth, collider) in body.colliders.iter().flat_map(|own| own.iter()).enumerate() {
            mirrors.restored.insert(collider);
            let Some(mirror) = mirrors.of.get_mut(&collider) else { continue };
            let pose = saved.colliders.get(nth).copied().flatten();
            mirror.last = pose.map(|pose| (pose, Vec2::ZERO));
            for &(part, place) in &mirror.parts {
                if let Some((mut motion, pose)) = motions.get_mut(part).ok().zip(pose) {
                    motion.teleported_to(Transform::from_isometry(pose * place));
                }
            }
        }
    }
    if orphans > 0 {
        let problem = format!("has {orphans} bodies that no entity takes");
        queue.report(None, ClErrorKind::invalid("GuestSnapshot", problem));
    }
}
