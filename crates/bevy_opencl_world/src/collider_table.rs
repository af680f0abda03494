//! Turns collider entities into the rows and the hierarchy that `colliders.clh` reads.

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue};

use crate::{
    ColliderMotion, ColliderOwner, FixedStepCollisions, MAX_MAGNITUDE, MeshCache, Samples,
    SimClock, SimCollider, SimLayers, SimSurface, SimWorld,
    collider_row::{ColliderRow, Kind, scaled},
    hierarchy,
    mesh::MeshSurface,
    placement::{Placements, pose_of},
    sim_world::Colliders,
};

const NO_FIELD: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Gathered {
    /// All, and those with a surface.
    entities: [usize; 2],
    /// Of the samples, and of the meshes.
    generation: [u32; 2],
    /// Unless this holds, every row must be made again.
    is_whole: bool,
    /// Those that changed, moved or were not ready, so that their next rows may differ.
    unsettled: Vec<Entity>,
    places: EntityHashMap<usize>,
    /// Of the rows after the planes.
    boxes: Vec<Aabb3d>,
    /// The surface of the hierarchy's boxes when it was last built.
    built_area: f32,
    /// The fixed steps are followed with no gap from this one on.
    unbroken_from: u64,
}

/// Gathers the colliders' motion over the frame, and then, if `IS_FIXED`, over its fixed steps.
pub(crate) fn gather<const IS_FIXED: bool>(
    mut last: Local<Gathered>,
    (mut world, mut queue): (ResMut<SimWorld>, ResMut<ClQueue>),
    (mut surfaces, meshes): (ResMut<MeshCache<MeshSurface>>, Res<Assets<Mesh>>),
    mut queries: ParamSet<(
        Query<(
            Entity,
            &SimCollider,
            &GlobalTransform,
            &SimLayers,
            &mut ColliderMotion,
            Option<&ColliderOwner>,
        )>,
        Query<
            Entity,
            (
                With<SimCollider>,
                Or<(
                    Changed<ColliderMotion>,
                    Changed<GlobalTransform>,
                    Changed<SimLayers>,
                    Changed<SimSurface>,
                )>,
            ),
        >,
    )>,
    own_surfaces: Query<&SimSurface, With<SimCollider>>,
    reshaped: Query<(), Changed<SimCollider>>,
    (placements, clock, server): (Placements, Res<SimClock>, Res<AssetServer>),
    users: Query<(), With<FixedStepCollisions>>,
) {
    let SimWorld { samples, colliders: sets, .. } = &mut *world;
    let set = &mut sets[usize::from(IS_FIXED)];
    if IS_FIXED && users.is_empty() {
        *last = Gathered { unbroken_from: clock.steps() + 1, ..default() };
        *set = default();
        return;
    }
    last.is_whole &= reshaped.is_empty();
    last.unsettled.extend(queries.p1());
    last.unsettled.sort_unstable();
    last.unsettled.dedup();
    if IS_FIXED && clock.steps_due() == 0 {
        return;
    }
    let mut colliders = queries.p0();
    let entities = [colliders.count(), own_surfaces.count()];
    let generation = [samples.generation(), surfaces.edits];
    let mut due = std::mem::take(&mut last.unsettled);
    let is_patch = last.is_whole
        && (last.entities, last.generation) == (entities, generation)
        && due.iter().all(|it| last.places.contains_key(it) && colliders.contains(*it));
    if !is_patch {
        due = colliders.iter().map(|(entity, ..)| entity).collect();
    } else if due.is_empty() {
        return;
    }
    (last.entities, last.generation, last.is_whole) = (entities, generation, true);
    let mut made = Vec::with_capacity(due.len());
    let mut all = colliders.iter_many_mut(&due).matched();
    while let Some((entity, collider, transform, layers, mut motion, owner)) = all.fetch_next() {
        let motion = motion.bypass_change_detection();
        let owner = owner.map_or(entity, |owner| owner.0);
        let poses = if IS_FIXED {
            // Otherwise its transform has just been reported.
            let Some(poses) = motion.over_fixed_steps(&clock, last.unbroken_from) else { continue };
            Ok(poses)
        } else {
            let has_jumped = std::mem::take(&mut motion.has_jumped);
            let before = motion.frame.take().filter(|_| !has_jumped).map(|[_, pose]| pose);
            pose_of(&placements.of(entity, transform, before.is_none()))
                .map(|pose| *motion.frame.insert([before.unwrap_or(pose), pose]))
        };
        let row = poses.and_then(|poses| {
            let surface = match collider {
                SimCollider::Mesh(mesh) => surfaces.get(mesh.id(), &meshes, MeshSurface::new)?,
                _ => None,
            };
            match (collider, surface) {
                (SimCollider::Mesh(mesh), None) => {
                    _ = queue.awaits(&server, "SimCollider's mesh", mesh)?
                }
                (_, Some(surface)) if surface.tree().is_none() => queue.note_loading(),
                _ => {}
            }
            let is_baking = surface.is_some_and(|surface| surface.distances().is_none());
            let has_arrived = motion.frame.is_some_and(|[_, now]| poses == [now; 2]);
            last.unsettled.extend((!has_arrived || is_baking).then_some(entity));
            row_of(collider, surface, poses, motion.leeway, samples)
        });
        match row {
            Ok(Some((mut row, bounds))) => {
                (row.entity, row.layers) = (bytemuck::cast(owner.to_bits()), layers.0);
                match own_surfaces.get(entity).map(|surface| surface.checked()) {
                    Ok(Ok(surface)) => row.surface = surface,
                    Ok(Err(error)) => queue.report(Some(owner), error),
                    Err(_) => {}
                }
                made.push((entity, row, bounds));
            }
            Ok(None) => last.unsettled.push(entity),
            Err(error) => queue.report(Some(owner), error),
        }
    }
    if is_patch {
        last.patch(set, &due, made);
    } else {
        last.replace(set, made);
    }
    if !IS_FIXED && !is_patch {
        surfaces.drop_unasked();
    }
    last.fit_hierarchy(set);
}

/// A collider's row, and its bounds unless it is a plane.
type Made = (Entity, ColliderRow, Option<Aabb3d>);

impl Gathered {
    fn replace(&mut self, set: &mut Colliders, mut made: Vec<Made>) {
        made.sort_by_key(|(_, _, bounds)| bounds.is_some());
        self.boxes = made.iter().filter_map(|(_, _, bounds)| *bounds).collect();
        set.entities = made.iter().map(|(entity, ..)| *entity).collect();
        self.places = set.entities.iter().copied().zip(0..).collect();
        set.plane_count = (made.len() - self.boxes.len()) as u32;
        set.table.set(made.iter().map(|(_, row, _)| *row).collect());
    }

    /// `made` is in the order of `due`, less those that have failed.
    fn patch(&mut self, set: &mut Colliders, due: &[Entity], made: Vec<Made>) {
        let mut made = made.into_iter().peekable();
        for entity in due {
            let place = self.places[entity];
            let Some((_, row, bounds)) = made.next_if(|(own, ..)| own == entity) else {
                set.table.set_row(place, ColliderRow { layers: 0, ..set.table.rows[place] });
                self.is_whole = false;
                continue;
            };
            set.table.set_row(place, row);
            if let Some(bounds) = bounds {
                self.boxes[place - set.plane_count as usize] = bounds;
            }
        }
    }

    /// New boxes in the old hierarchy cost little, until they have drifted apart.
    fn fit_hierarchy(&mut self, set: &mut Colliders) {
        let mut nodes = set.nodes.rows.clone();
        let has_shape = nodes.len() + 1 == 2 * self.boxes.len();
        if !has_shape || hierarchy::refit(&mut nodes, &self.boxes) > 1.5 * self.built_area {
            nodes = hierarchy::build(&self.boxes);
            self.built_area = hierarchy::refit(&mut nodes, &self.boxes);
        }
        set.nodes.set(nodes);
    }
}

/// Also its bounds over the step, unless it is a plane. `None` while its mesh loads.
fn row_of(
    collider: &SimCollider,
    surface: Option<&MeshSurface>,
    mut poses: [Transform; 2],
    leeway: Vec2,
    samples: &mut Samples,
) -> Result<Option<(ColliderRow, Option<Aabb3d>)>, ClErrorKind> {
    let scale = poses[1].scale;
    let (mut row, bounds) = match (collider, surface.and_then(MeshSurface::tree)) {
        (SimCollider::Plane(plane), _) => {
            let turn = Quat::from_rotation_arc(Vec3::Y, (*plane.normal / scale).normalize());
            poses.iter_mut().for_each(|pose| pose.rotation *= turn);
            (ColliderRow::new(Kind::Plane, Vec3::ZERO), None)
        }
        (SimCollider::Heightfield(field), _) => {
            let size = vec3(field.size.x, 1.0, field.size.y) * scale;
            let mut row = ColliderRow::new(Kind::Heightfield, size);
            (row.start, row.counts) = (samples.place(&field.heights), field.points);
            let (half, [low, high]) = (field.size / 2.0, field.span);
            (row, Some(scaled(vec3(-half.x, low, -half.y), vec3(half.x, high, half.y), scale)))
        }
        (SimCollider::Mesh(_), Some(tree)) => {
            let mut row = ColliderRow::new(Kind::Mesh, scale);
            (row.start, row.counts.x) = (samples.place(&tree.block), tree.triangles);
            let field = surface.and_then(MeshSurface::distances);
            row.field_start = field.map_or(NO_FIELD, |field| samples.place(field));
            (row, Some(scaled(tree.root.low, tree.root.high, scale)))
        }
        (SimCollider::Mesh(_), None) => return Ok(None),
        (solid, _) => {
            let (row, bounds) = ColliderRow::of_solid(solid, scale, samples)?;
            (row, Some(bounds))
        }
    };
    let [from, to] = poses.map(|pose| pose.rotation);
    row.rotations = [if from.dot(to) < 0.0 { -from } else { from }, to];
    row.base = poses[0].translation.extend(0.0);
    row.positions[1] = (poses[1].translation - poses[0].translation).extend(0.0);
    row.size.w = f32::from(poses[0] != poses[1]);
    let swept = bounds.map(|bounds| {
        let [first, last] =
            poses.map(|pose| bounds.transformed_by(pose.translation, pose.rotation));
        // Between its two poses, a turning shape swings wide of both.
        let arm = bounds.min.abs().max(bounds.max.abs()).length();
        let leeway = leeway.max(Vec2::ZERO).min(vec2(MAX_MAGNITUDE, 2.0));
        let swing = (1.0 - from.dot(to).abs()).max(0.0);
        first.merge(&last).grow(Vec3A::splat(leeway.x + arm * (swing + leeway.y)))
    });
    Ok(Some((row, swept)))
}
