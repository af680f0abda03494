//! Keeps a collider that rides on a body from driving that body on.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClQueue};
use bevy_opencl_world::{SimCollider, SimLayers};

use super::{BodySet, SimBody};

pub(super) fn remove_colliders(
    newcomers: Query<Entity, (With<SimCollider>, Or<(Added<SimCollider>, Changed<ChildOf>)>)>,
    new_bodies: Query<Entity, (Added<SimBody>, Or<(With<SimCollider>, With<Children>)>)>,
    (parents, children): (Query<&ChildOf>, Query<&Children>),
    bodies: Query<&SimLayers, (With<SimBody>, Without<BodySet>)>,
    colliders: Query<&SimLayers, With<SimCollider>>,
    (mut queue, mut commands): (ResMut<ClQueue>, Commands),
) {
    let carried =
        new_bodies.iter().flat_map(|it| [it].into_iter().chain(children.iter_descendants(it)));
    for entity in newcomers.iter().chain(carried) {
        let Ok(layers) = colliders.get(entity) else { continue };
        let mut carriers = [entity].into_iter().chain(parents.iter_ancestors(entity));
        if carriers.any(|it| bodies.get(it).is_ok_and(|own| own.0 & layers.0 != 0)) {
            let problem = "is on or under a `SimBody` that it would collide with, and has been \
                           removed; make it part of the body's shape, or give it other `SimLayers`";
            queue.report(Some(entity), ClErrorKind::invalid("SimCollider", problem));
            commands.entity(entity).try_remove::<SimCollider>();
        }
    }
}
