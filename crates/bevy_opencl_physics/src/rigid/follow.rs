//! Turns what has changed on entities into edits and orders.

use bevy::{
    ecs::{entity_disabling::Disabled, query::QueryData, system::SystemParam},
    prelude::*,
};
use bevy_opencl_ecs::{ClContext, ClErrorKind, ClQueue, SpawnOrder};
use bevy_opencl_world::{Placements, SimLayers, SimSurface, SimWorld, pose_of};

use super::{
    BodyContacts, BodyControl, BodySet, BodySimulation, BodySpawn, BodyState, SimBody,
    design::{Design, NONE, Recipe},
    roster::{Member, Owner},
};

/// What tells the game's changes to a body's `Transform` from the simulation's.
#[derive(Component, Clone, Default)]
#[component(clone_behavior = Ignore)]
pub(super) struct Tracked {
    /// As it was last read or written, if the body is in the simulation.
    pub transform: Option<Transform>,
    /// The frames in which its X, Y, Z and rotation were last set. Results of earlier ones are out
    /// of date.
    pub placed_in: [u64; 4],
    pub slot: u32,
}

/// Which of X, Y, Z and the rotation differ. A parent's axes are not the world's, so they go together.
pub(super) fn changed_parts(before: &Transform, now: &Transform, has_parent: bool) -> BVec4 {
    let axes = before.translation.cmpne(now.translation);
    let axes = if has_parent { BVec3::splat(axes.any()) } else { axes };
    BVec4::new(axes.x, axes.y, axes.z, before.rotation != now.rotation)
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(super) struct Followed {
    pub entity: Entity,
    pub serial: &'static SpawnOrder,
    pub body: Ref<'static, SimBody>,
    layers: Ref<'static, SimLayers>,
    surface: Ref<'static, SimSurface>,
    pub transform: &'static Transform,
    global: &'static GlobalTransform,
    pub control: &'static mut BodyControl,
    state: &'static mut BodyState,
    pub tracked: &'static mut Tracked,
    pub set: Option<&'static mut BodySet>,
    reports_contacts: Has<BodyContacts>,
    is_disabled: Has<Disabled>,
    has_parent: Has<ChildOf>,
}

impl FollowedItem<'_, '_> {
    pub fn recipe(&self) -> Recipe {
        let Self { entity, reports_contacts, is_disabled, .. } = *self;
        let (body, layers, surface) = (SimBody::clone(&self.body), *self.layers, *self.surface);
        Recipe { entity, body, layers, surface, reports_contacts, is_disabled }
    }

    fn is_redesigned(&self) -> bool {
        self.body.is_changed() || self.layers.is_changed() || self.surface.is_changed()
    }
}

#[derive(SystemParam)]
pub(super) struct Follower<'w, 's> {
    pub simulation: ResMut<'w, BodySimulation>,
    pub world: ResMut<'w, SimWorld>,
    pub queue: ResMut<'w, ClQueue>,
    context: Res<'w, ClContext>,
    placements: Placements<'w, 's>,
}

pub(super) fn follow_bodies(
    mut follower: Follower,
    mut changed: Query<
        Followed,
        (
            Allow<Disabled>,
            Or<(
                Changed<Transform>,
                Changed<BodyControl>,
                Changed<SimBody>,
                Changed<SimLayers>,
                Changed<SimSurface>,
                Changed<BodySet>,
            )>,
        ),
    >,
    bare_sets: Query<Entity, (With<BodySet>, Without<SimBody>)>,
) {
    for entity in bare_sets {
        follower.queue.report(Some(entity), ClErrorKind::invalid("BodySet", "needs a `SimBody`"));
    }
    let BodySimulation { roster, joints, gone, restored, .. } = &mut *follower.simulation;
    gone.drain(..).for_each(|entity| roster.remove(entity));
    joints.drop_loose(roster);
    let mut busy = Vec::from_iter(changed.iter_mut().filter(|it| {
        let is_changed = it.tracked.transform != Some(*it.transform)
            || it.control.0.is_some()
            || it.set.is_some()
            || it.is_redesigned();
        is_changed && !restored.contains(&it.entity)
    }));
    // Slots are given in this order, and results depend on them.
    busy.sort_unstable_by_key(|it| *it.serial);
    for mut item in busy {
        let outcome = match item.set {
            Some(_) => follower.follow_set(&mut item),
            None => follower.follow_lone(&mut item),
        };
        follower.checked(item.entity, outcome);
    }
}

pub(super) fn forget<E: EventPattern<Event: EntityEvent>>(
    event: On<E>,
    mut simulation: ResMut<BodySimulation>,
    bodies: Query<&mut SimBody, Allow<Disabled>>,
) {
    if simulation.roster.owners.contains_key(&event.event_target()) {
        simulation.gone.push(event.event_target());
        redesign(event, bodies);
    }
}

pub(super) fn redesign<E: EventPattern<Event: EntityEvent>>(
    event: On<E>,
    mut bodies: Query<&mut SimBody, Allow<Disabled>>,
) {
    bodies.get_mut(event.event_target()).into_iter().for_each(|mut body| body.set_changed());
}

impl Follower<'_, '_> {
    pub fn checked<T>(&mut self, entity: Entity, outcome: Result<T, ClErrorKind>) -> Option<T> {
        outcome.map_err(|error| self.queue.report(Some(entity), error)).ok()
    }

    /// Works out designs, and keeps the last for the next member of the same scale.
    fn designs<'a>(
        &mut self,
        owner: &mut Owner,
        scale: Vec3,
        last: &'a mut Option<(Vec3, Vec<Design>)>,
    ) -> Result<&'a [Design], ClErrorKind> {
        let known = last.take().filter(|(known, _)| *known == scale);
        let tables = (&mut self.world.samples, &mut self.simulation.hulls);
        let designs = match known {
            Some((_, designs)) => designs,
            None => owner.recipe.designs(scale, tables, &mut owner.hulls)?,
        };
        Ok(&last.insert((scale, designs)).1)
    }

    /// Makes `members` an entity's, by a recipe. On an error, nothing has changed.
    pub fn rebuild(&mut self, recipe: Recipe, mut members: Vec<Member>) -> Result<(), ClErrorKind> {
        let (entity, parts) = (recipe.entity, recipe.body.shape.parts().len());
        let roster = &mut self.simulation.roster;
        let before = roster.owners.get(&entity).map_or(0, |it| it.recipe.body.shape.parts().len());
        roster.check_room(members.len() * parts.saturating_sub(before), &self.context)?;
        let (mut owner, mut last) = (Owner::new(recipe), None);
        for scale in members.iter().map(|member| member.scale) {
            owner.frame = self.designs(&mut owner, scale, &mut last)?[0].frame();
        }
        for member in &mut members {
            let designs = self.designs(&mut owner, member.scale, &mut last)?;
            let BodySimulation { roster, steps, .. } = &mut *self.simulation;
            roster.install(entity, member, designs, *steps);
        }
        owner.members = members;
        self.simulation.roster.enrol(owner);
        Ok(())
    }

    fn follow_lone(&mut self, item: &mut FollowedItem) -> Result<(), ClErrorKind> {
        let (entity, control) = (item.entity, item.control.bypass_change_detection());
        let orders = control.check();
        self.checked(entity, orders);
        let owner = self.simulation.roster.owners.get(&entity);
        let known = owner.and_then(|owner| owner.members.first().copied());
        let before = item.tracked.transform.replace(*item.transform);
        let mut pose = None;
        if known.is_none() || before != Some(*item.transform) {
            pose = self.checked(entity, pose_of(&self.placements.of(entity, item.global, true)));
        }
        let is_rescaled = before.is_none_or(|before| before.scale != item.transform.scale);
        let scale = pose.filter(|_| is_rescaled || known.is_none()).map(|pose| pose.scale);
        let Some(scale) = scale.or(known.map(|member| member.scale)) else { return Ok(()) };
        if known.is_none_or(|member| member.scale != scale) || item.is_redesigned() {
            let slot = known.map_or(NONE, |member| member.slot);
            let member = Member { id: NONE, slot, scale, color: 0 };
            let rebuilt = self.rebuild(item.recipe(), vec![member]);
            self.checked(entity, rebuilt);
        }
        let Some(slot) = self.simulation.roster.lone_slot(entity) else { return Ok(()) };
        item.tracked.slot = slot;
        let parts = before
            .map_or(BVec4::TRUE, |before| changed_parts(&before, item.transform, item.has_parent));
        let control = item.control.bypass_change_detection();
        match pose {
            Some(pose) if known.is_none() => {
                (item.state.position, item.state.rotation) = (pose.translation, pose.rotation);
                control.bear_at(pose);
            }
            Some(pose) if parts.any() => control.place(pose, parts),
            // A bad transform is then replaced, even if all were asleep.
            _ if parts.any() => control.wake(),
            _ => {}
        }
        let placed = control.0.as_ref().map_or(BVec4::FALSE, |order| order.placed_parts());
        for part in (0..4).filter(|part| placed.test(*part)) {
            item.tracked.placed_in[part] = self.queue.frame();
        }
        self.simulation.roster.command(slot, control);
        Ok(())
    }

    fn follow_set(&mut self, item: &mut FollowedItem) -> Result<(), ClErrorKind> {
        let (entity, recipe, is_redesigned) = (item.entity, item.recipe(), item.is_redesigned());
        let Some(set) = item.set.as_mut().map(Mut::bypass_change_detection) else { return Ok(()) };
        let mut removed = std::mem::take(&mut set.removed);
        removed.sort_unstable();
        // Ids that come again are those of a set that has taken this one's place.
        let first_new = set.added.first().map_or(set.next_id, |(id, _)| *id);
        let last = self.simulation.roster.owners.get(&entity).and_then(|it| it.members.last());
        let is_cleared =
            std::mem::take(&mut set.wants_clearing) || last.is_some_and(|it| it.id >= first_new);
        let is_removed = |id| removed.binary_search(&id).is_ok();
        if is_cleared || !removed.is_empty() {
            self.simulation.roster.remove_members(entity, |it| is_cleared || is_removed(it.id));
            set.added.retain(|(id, _)| !is_removed(*id));
        }
        let owner = self.simulation.roster.owners.get(&entity);
        if is_redesigned || owner.is_none_or(|owner| owner.members.is_empty()) {
            let members = owner.map(|owner| owner.members.clone()).unwrap_or_default();
            let rebuilt = self.rebuild(recipe, members);
            self.checked(entity, rebuilt);
        }
        let shared = std::mem::take(item.control.bypass_change_detection());
        let orders = self.order_all(entity, set, &shared);
        self.checked(entity, orders);
        if !set.added.is_empty() {
            let frame = self.placements.of(entity, item.global, true);
            pose_of(&frame)?;
            self.bear(entity, set, frame)?;
        }
        let waiting = set.controls.split_off(&set.added.first().map_or(NONE, |(id, _)| *id));
        for (id, mut control) in std::mem::replace(&mut set.controls, waiting) {
            let orders = control.check();
            self.checked(entity, orders);
            let roster = &mut self.simulation.roster;
            if let Some(slot) = roster.owners.get(&entity).and_then(|owner| owner.slot_of(id)) {
                roster.command(slot, &mut control);
            }
        }
        Ok(())
    }

    /// Gives the orders of a set's entity to each member that has none of its own.
    fn order_all(
        &self,
        entity: Entity,
        set: &mut BodySet,
        shared: &BodyControl,
    ) -> Result<(), ClErrorKind> {
        let Some(order) = &shared.0 else { return Ok(()) };
        if order.placed_parts().any() {
            let problem = "cannot teleport a whole set; use `BodySet::control` for each member";
            return Err(ClErrorKind::invalid("BodyControl", problem));
        }
        shared.clone().check()?;
        let members =
            self.simulation.roster.owners.get(&entity).into_iter().flat_map(|it| &it.members);
        for id in members.map(|member| member.id).chain(set.added.iter().map(|(id, _)| *id)) {
            set.controls.entry(id).or_insert_with(|| shared.clone());
        }
        Ok(())
    }

    /// Members wait while the set's own description is bad. A bad member is left out.
    fn bear(
        &mut self,
        entity: Entity,
        set: &mut BodySet,
        frame: GlobalTransform,
    ) -> Result<(), ClErrorKind> {
        let Some(mut owner) = self.simulation.roster.owners.remove(&entity) else { return Ok(()) };
        let (mut last, parts) = (None, owner.recipe.body.shape.parts().len());
        let tables = (&mut self.world.samples, &mut self.simulation.hulls);
        let usable = (owner.recipe.designs(Vec3::ONE, tables, &mut owner.hulls)).and(
            self.simulation.roster.check_room(set.added.len().saturating_mul(parts), &self.context),
        );
        let mut first_fault = None;
        for (id, spawn) in if usable.is_ok() { std::mem::take(&mut set.added) } else { Vec::new() }
        {
            let own = set.controls.remove(&id).unwrap_or_default();
            let born = self.bear_member(&mut owner, (id, spawn), frame, own, &mut last);
            first_fault = first_fault.or(born.err().map(|it| it.within(format!("member {id}"))));
        }
        self.simulation.roster.enrol(owner);
        usable.and(first_fault.map_or(Ok(()), Err))
    }

    fn bear_member(
        &mut self,
        owner: &mut Owner,
        (id, spawn): (u32, BodySpawn),
        frame: GlobalTransform,
        mut control: BodyControl,
        last: &mut Option<(Vec3, Vec<Design>)>,
    ) -> Result<(), ClErrorKind> {
        let pose = pose_of(&(frame * spawn.transform))?;
        control.start_at(spawn.velocity, spawn.spin);
        control.bear_at(pose);
        control.check()?;
        // Taking a transform apart leaves noise in its scale.
        let near = last
            .as_ref()
            .map(|(it, _)| *it)
            .filter(|it| it.abs_diff_eq(pose.scale, 1e-6 * it.x.abs()));
        let (scale, color) = (near.unwrap_or(pose.scale), spawn.color.to_srgba().to_u8_array());
        let designs = self.designs(owner, scale, last)?;
        let mut member = Member { id, slot: NONE, scale, color: u32::from_le_bytes(color) };
        let BodySimulation { roster, steps, .. } = &mut *self.simulation;
        roster.install(owner.recipe.entity, &mut member, designs, *steps);
        roster.command(member.slot, &mut control);
        owner.members.push(member);
        Ok(())
    }
}
