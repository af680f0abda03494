//! Finds the entities that the things in a snapshot go to.

use std::{collections::VecDeque, hash::Hash};

use bevy::{ecs::entity::EntityHashMap, platform::collections::HashMap, prelude::*};

/// Each saved thing goes to the entity that it came from, or else to the first that is left with
/// the same key. A snapshot that has been through bytes names no entities.
pub(crate) fn heirs<K: Eq + Hash>(
    saved: &[(Option<Entity>, K)],
    present: &[(Entity, K)],
) -> Vec<Option<Entity>> {
    let mut left = EntityHashMap::from_iter(present.iter().map(|(entity, key)| (*entity, key)));
    let same = |(entity, key): &(Option<Entity>, K)| {
        entity.filter(|it| left.get(it) == Some(&key) && left.remove(it).is_some())
    };
    let mut heirs = Vec::from_iter(saved.iter().map(same));
    let mut free = HashMap::<_, VecDeque<_>>::new();
    for (entity, key) in present.iter().filter(|(entity, _)| left.contains_key(entity)) {
        free.entry(key).or_default().push_back(*entity);
    }
    for (heir, (_, key)) in heirs.iter_mut().zip(saved).filter(|(heir, _)| heir.is_none()) {
        *heir = free.get_mut(key).and_then(VecDeque::pop_front);
    }
    heirs
}
