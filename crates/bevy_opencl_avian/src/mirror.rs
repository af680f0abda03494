//! Keeps entities with a `SimCollider` for each of Avian's colliders, one for each piece of its shape.

use std::sync::Arc;

use avian3d::{parry::shape::SharedShape, physics_transform::PhysicsTransformConfig, prelude::*};
use bevy::{
    ecs::{
        entity::{EntityHashMap, EntityHashSet},
        entity_disabling::Disabled,
        system::SystemParam,
    },
    platform::collections::HashMap,
    prelude::*,
};
use bevy_opencl_ecs::{ClErrorKind, ClFallback, ClQueue};
use bevy_opencl_physics::{BodySet, GuestPart, SimBody};
use bevy_opencl_world::{ColliderOwner, SimCollider, SimLayers, SimSurface};

use crate::{
    bodies::Followed,
    shapes::{Piece, pieces_of},
};

/// As Avian has it.
const SCALING_SUBDIVISIONS: u32 = 10;

#[derive(Resource, Default)]
pub(crate) struct Mirrors {
    pub of: EntityHashMap<Mirror>,
    /// Colliders and bodies that have gained or lost a component.
    stale: Vec<Entity>,
    /// Colliders whose parts are new.
    pub unplaced: Vec<Entity>,
    /// Those whose bodies a snapshot has moved, which their transforms do not show yet.
    pub restored: EntityHashSet,
}

#[derive(Default)]
pub(crate) struct Mirror {
    shape: Option<SharedShape>,
    /// Each with its place on the collider.
    pub parts: Vec<(Entity, Isometry3d)>,
    /// Where the collider last was, and how far a second would have taken and turned it.
    pub last: Option<(Isometry3d, Vec2)>,
}

/// What a collider has of its own, or else takes from its body.
type Inherited = (Friction, Restitution, SimSurface, SimLayers);
type Switches = (Sensor, ColliderDisabled, Disabled, SimCollider, ColliderOf, RigidBody);

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Mirrors>().add_systems(ClFallback, thin_out);
}

/// Call it once Avian's plugins are built. It registers components, and their order is that of
/// Avian's observers at a despawn: with `ColliderOf` ahead of `Collider`, its trees leak.
pub(crate) fn observe(app: &mut App) {
    app.add_observer(note::<Insert<Switches>>)
        .add_observer(note::<Remove<(Collider, Switches, Inherited)>>)
        .add_observer(note_riders::<Add<SimBody>>)
        .add_observer(note_riders::<Remove<SimBody>>);
}

/// Without OpenCL they would pile up. Those that have parts still matter if a device comes.
fn thin_out(mut mirrors: ResMut<Mirrors>) {
    let Mirrors { of, stale, .. } = &mut *mirrors;
    stale.retain(|entity| of.contains_key(entity));
    stale.sort_unstable();
    stale.dedup();
}

fn note<E: EventPattern<Event: EntityEvent>>(
    event: On<E>,
    avians: Query<(), (Or<(With<Collider>, With<RigidBodyColliders>)>, Allow<Disabled>)>,
    mut mirrors: ResMut<Mirrors>,
) {
    if avians.contains(event.event_target()) {
        mirrors.stale.push(event.event_target());
    }
}

fn note_riders<E: EventPattern<Event: EntityEvent>>(
    event: On<E>,
    (children, colliders): (Query<&Children>, Query<(), With<Collider>>),
    mut mirrors: ResMut<Mirrors>,
) {
    let carrier = event.event_target();
    let family = [carrier].into_iter().chain(children.iter_descendants(carrier));
    mirrors.stale.extend(family.filter(|it| colliders.contains(*it)));
}

impl Mirrors {
    pub fn are_stale(&self) -> bool {
        !self.stale.is_empty()
    }
}

#[derive(SystemParam)]
pub(crate) struct Sources<'w, 's> {
    colliders: Query<
        'w,
        's,
        (&'static Collider, &'static GlobalTransform, Option<&'static CollisionLayers>),
        (Without<Sensor>, Without<ColliderDisabled>, Without<SimCollider>),
    >,
    changed: Query<
        'w,
        's,
        Entity,
        (
            Or<(With<Collider>, With<RigidBodyColliders>)>,
            Or<(
                Changed<Collider>,
                Changed<ChildOf>,
                Changed<CollisionLayers>,
                Changed<Friction>,
                Changed<Restitution>,
                Changed<SimSurface>,
                Changed<SimLayers>,
            )>,
        ),
    >,
    attachments: Query<'w, 's, &'static ColliderOf>,
    bodies: Query<'w, 's, (&'static RigidBody, &'static RigidBodyColliders)>,
    parents: Query<'w, 's, &'static ChildOf>,
    carriers: Query<'w, 's, (), (With<SimBody>, Without<BodySet>)>,
    frictions: Query<'w, 's, &'static Friction>,
    restitutions: Query<'w, 's, &'static Restitution>,
    surfaces: Query<'w, 's, &'static SimSurface>,
    layers: Query<'w, 's, &'static SimLayers>,
    default_friction: Option<Res<'w, DefaultFriction>>,
    default_restitution: Option<Res<'w, DefaultRestitution>>,
    config: Option<Res<'w, PhysicsTransformConfig>>,
}

impl Sources<'_, '_> {
    /// In order, so that the parts' rows are the same in every run.
    fn stale(&self, mirrors: &mut Mirrors) -> Vec<Entity> {
        let mut stale = Vec::from_iter(mirrors.stale.drain(..).chain(&self.changed));
        let attached =
            self.bodies.iter_many(&stale).matched().flat_map(|(_, colliders)| colliders.to_vec());
        stale.extend(Vec::from_iter(attached));
        if self.default_friction.as_ref().is_some_and(Res::is_changed)
            || self.default_restitution.as_ref().is_some_and(Res::is_changed)
        {
            stale.extend(mirrors.of.keys());
        }
        stale.sort_unstable();
        stale.dedup();
        stale
    }

    fn body_of(&self, collider: Entity) -> Option<Entity> {
        self.attachments.get(collider).ok().map(|attachment| attachment.body)
    }

    fn inherited<C: Component + Copy>(&self, all: &Query<&C>, collider: Entity) -> Option<C> {
        all.get(collider).ok().or_else(|| all.get(self.body_of(collider)?).ok()).copied()
    }

    /// Its scaled shape and its layers, unless it is left out.
    fn shape_of(&self, entity: Entity, is_new: bool) -> Option<(SharedShape, SimLayers)> {
        let (collider, transform, groups) = self.colliders.get(entity).ok()?;
        // It would drive on the body that carries it, which the simulations meet anyway.
        let mut family = [entity].into_iter().chain(self.parents.iter_ancestors(entity));
        if family.any(|it| self.carriers.contains(it)) {
            return None;
        }
        let is_ghost = groups
            .is_some_and(|it| it.memberships == LayerMask::NONE || it.filters == LayerMask::NONE);
        let layers = self.inherited(&self.layers, entity);
        let layers = layers.unwrap_or(if is_ghost { SimLayers::NONE } else { default() });
        let (mut collider, scale) = (collider.clone(), transform.scale());
        // Avian scales it only in its next step, which would be too late for a fill.
        let is_scaled = self.config.as_ref().is_none_or(|it| it.transform_to_collider_scale);
        if is_new && is_scaled && scale.is_finite() && !scale.abs_diff_eq(collider.scale(), 1e-4) {
            collider.set_scale(scale, SCALING_SUBDIVISIONS);
        }
        (layers != SimLayers::NONE).then(|| (collider.shape_scaled().clone(), layers))
    }

    fn surface_of(&self, collider: Entity) -> SimSurface {
        let friction = (self.inherited(&self.frictions, collider))
            .or(self.default_friction.as_ref().map(|it| it.0))
            .unwrap_or_default();
        let restitution = (self.inherited(&self.restitutions, collider))
            .or(self.default_restitution.as_ref().map(|it| it.0))
            .unwrap_or_default();
        // Avian takes values past our bounds, which mean no more than those do.
        self.inherited(&self.surfaces, collider).unwrap_or(SimSurface {
            static_friction: friction.static_coefficient.clamp(0.0, 10.0),
            kinetic_friction: friction.dynamic_coefficient.clamp(0.0, 10.0),
            restitution: restitution.coefficient.clamp(0.0, 1.0),
        })
    }
}

pub(crate) fn refresh(
    sources: Sources,
    (mut mirrors, mut meshes): (ResMut<Mirrors>, ResMut<Assets<Mesh>>),
    (mut commands, mut queue): (Commands, ResMut<ClQueue>),
) {
    // Clones of a collider share their hulls and meshes. Holding a shape keeps its address its own.
    let mut known = HashMap::new();
    for entity in sources.stale(&mut mirrors) {
        let is_dynamic =
            |body: &Entity| sources.bodies.get(*body).is_ok_and(|it| it.0.is_dynamic());
        if sources.carriers.contains(entity) && is_dynamic(&entity) {
            let problem = "is dynamic, and so is the `SimBody` beside it; make it kinematic";
            queue.report(Some(entity), ClErrorKind::invalid("RigidBody", problem));
        }
        let old = mirrors.of.remove(&entity);
        let source = sources.shape_of(entity, old.is_none());
        let mut mirror = old.unwrap_or_default();
        let Some((shape, layers)) = source else {
            mirror.reshape(&[], entity, &mut commands);
            continue;
        };
        if mirror.shape.replace(shape.clone()).is_none_or(|old| !Arc::ptr_eq(&old.0, &shape.0)) {
            let (pieces, _) = (known.entry(Arc::as_ptr(&shape.0).addr()))
                .or_insert_with(|| (pieces_of(&*shape, &mut meshes), shape));
            pieces.as_ref().err().into_iter().for_each(|it| queue.report(Some(entity), it.clone()));
            mirror.reshape(pieces.as_deref().unwrap_or_default(), entity, &mut commands);
        }
        let guest = sources.body_of(entity).filter(is_dynamic);
        if let Some(body) = guest {
            commands.entity(body).try_insert_if_new(Followed::default());
        }
        for (part, _) in &mirror.parts {
            let mut part = commands.entity(*part);
            part.try_insert((layers, sources.surface_of(entity)));
            match guest {
                Some(body) => part.try_insert(GuestPart { body, center: Vec3::ZERO }),
                None => part.try_remove::<GuestPart>(),
            };
        }
        mirrors.of.insert(entity, mirror);
        mirrors.unplaced.push(entity);
    }
}

impl Mirror {
    /// Keeps the entities that it can, which remember how they were moving.
    fn reshape(&mut self, pieces: &[Piece], owner: Entity, commands: &mut Commands) {
        let mut old = std::mem::take(&mut self.parts).into_iter().map(|(part, _)| part);
        for (collider, place) in pieces {
            let part = old.next().unwrap_or_else(|| commands.spawn(ColliderOwner(owner)).id());
            commands.entity(part).try_insert(collider.clone());
            self.parts.push((part, *place));
        }
        old.for_each(|part| commands.entity(part).try_despawn());
    }
}
