//! The host's record of the cloths, and of the entities that they belong to.

use std::sync::Arc;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_opencl_ecs::{ClDeviceLost, ClErrorKind, ClQueue};
use bevy_opencl_world::{Placements, SimClock, SimLayers, SimSurface, pose_of};

use super::{
    Cloth, ClothControl, ClothSettings, ClothSnapshot, Rope, SimSoftBody,
    materials::Material,
    pins::Grip,
    shape::{Form, Shape, Shapes},
    store::Store,
    track::Track,
};

/// The state of all cloth, ropes and soft bodies.
#[derive(Resource, Default)]
pub struct ClothSimulation {
    /// In the order of their knots.
    pub(super) members: Vec<Member>,
    pub(super) store: Option<Store>,
    /// The last valid ones.
    pub(super) settings: ClothSettings,
    pub(super) substeps: u32,
    pub(super) crowded: u32,
    pub(super) wants_saving: bool,
    pub(super) to_restore: Option<ClothSnapshot>,
    /// Whether any entity waits for its mesh.
    pub(super) is_loading: bool,
    /// What each entity was last made from, or refused for.
    sources: EntityHashMap<Source>,
    shapes: Shapes,
}

pub(super) struct Member {
    pub entity: Entity,
    pub shape: Arc<Shape>,
    /// The entity's, when the shape was made.
    pub scale: Vec3,
    pub material: Material,
    pub track: Track,
    /// Of its knots in the store, once they are there.
    pub first: Option<usize>,
    /// For each of its pins.
    pub grips: Vec<Option<Grip>>,
    /// The grip of each knot, if it has any pins.
    pub grip_of: Option<Arc<[f32]>>,
    /// What a snapshot says of the grips, until they have taken it.
    pub restored: Vec<Option<(Isometry3d, Track)>>,
    /// Its mesh as it was read, until drawing takes that. The asset may change meanwhile.
    pub read: Option<(AssetId<Mesh>, Mesh)>,
}

#[derive(PartialEq)]
enum Source {
    Rope(Rope),
    Mesh(AssetId<Mesh>, Form),
}

impl ClothSimulation {
    /// The substeps of a step.
    pub fn substeps(&self) -> u32 {
        self.substeps
    }

    /// About how many vertices were lately pressed among more than 24 others. Each collides only
    /// with the nearest, so cloth can pass through cloth there.
    pub fn crowded(&self) -> u32 {
        self.crowded
    }

    pub(crate) fn is_restoring(&self) -> bool {
        self.to_restore.is_some()
    }

    pub(crate) fn has_errand(&self) -> bool {
        self.wants_saving || self.is_restoring()
    }

    pub(super) fn knows_any(&self) -> bool {
        !self.sources.is_empty()
    }

    /// `None` while the mesh loads.
    fn shape_of(
        &mut self,
        source: &Source,
        scale: Vec3,
        meshes: &Assets<Mesh>,
    ) -> Option<Result<Arc<Shape>, ClErrorKind>> {
        match source {
            Source::Rope(rope) => Some(self.shapes.of_rope(rope, scale)),
            Source::Mesh(id, form) => Some(self.shapes.of_mesh(meshes.get(*id)?, *form, scale)),
        }
    }
}

impl Source {
    fn of(
        rope: Option<&Rope>,
        mesh: Option<&Mesh3d>,
        solid: Option<&SimSoftBody>,
    ) -> Result<Self, ClErrorKind> {
        match (rope, mesh, solid) {
            (Some(rope), _, None) => Ok(Self::Rope(rope.clone())),
            (None, Some(mesh), None) => Ok(Self::Mesh(mesh.id(), Form::Sheet)),
            (None, Some(mesh), Some(_)) => Ok(Self::Mesh(mesh.id(), Form::Solid)),
            (Some(_), _, Some(_)) => Err(ClErrorKind::invalid("Rope", "cannot be a soft body too")),
            (None, None, _) => Err(ClErrorKind::invalid("Cloth", "needs a `Mesh3d` or a `Rope`")),
        }
    }
}

pub(super) fn checked_pose(transform: &GlobalTransform) -> Result<Transform, ClErrorKind> {
    let pose = pose_of(transform)?;
    ClErrorKind::require_range("Transform.translation", pose.translation.to_array(), -1e6..=1e6)?;
    Ok(pose)
}

/// Makes each entity a member, with its values as they are now or as they last were valid.
pub(super) fn follow_entities(
    (mut simulation, mut queue): (ResMut<ClothSimulation>, ResMut<ClQueue>),
    mut entities: Query<(
        (Entity, Ref<GlobalTransform>, &mut ClothControl),
        (&Cloth, Option<&SimSoftBody>, Option<&SimSurface>, &SimLayers),
        (Option<&Rope>, Option<&Mesh3d>, Has<crate::SimBody>),
    )>,
    (placements, meshes, server): (Placements, Res<Assets<Mesh>>, Res<AssetServer>),
    (settings, clock): (Res<ClothSettings>, Res<SimClock>),
    #[cfg(feature = "render")] transport: Option<Res<bevy_opencl_render::ClTransport>>,
) {
    let is_drawn = cfg_select! {
        feature = "render" => transport.is_some(),
        _ => false,
    };
    let simulation = &mut *simulation;
    match settings.validate() {
        Ok(()) => simulation.settings.clone_from(&settings),
        Err(error) => queue.report(None, error),
    }
    let goes_on = |entity| entities.get(entity).is_ok_and(|((.., it), ..)| !it.wants_reset);
    simulation.sources.retain(|entity, _| goes_on(*entity));
    simulation.members.retain(|member| goes_on(member.entity));
    simulation.is_loading = false;
    let places: EntityHashMap<usize> =
        simulation.members.iter().map(|it| it.entity).zip(0..).collect();
    let mut replaced = Vec::new();
    for ((entity, transform, mut control), values, (rope, mesh, is_rigid)) in &mut entities {
        control.bypass_change_detection().wants_reset = false;
        let mut report = |error| queue.report(Some(entity), error);
        let (cloth, solid, surface, layers) = values;
        let mut material = Material::of(cloth, solid, surface, *layers).map_err(&mut report).ok();
        let transform = placements.of(entity, &transform, transform.is_added());
        let pose = checked_pose(&transform).map_err(&mut report).ok();
        let place = places.get(&entity).copied();
        if let Some(member) = place.map(|place| &mut simulation.members[place]) {
            member.material = *material.get_or_insert(member.material);
            member.track.follow(pose, &clock);
        }
        let source = match is_rigid {
            true => Err(ClErrorKind::invalid("Cloth", "cannot be a `SimBody` too; pin it to one")),
            false => Source::of(rope, mesh, solid),
        };
        let source = source.map_err(&mut report).ok();
        let source = source.filter(|source| simulation.sources.get(&entity) != Some(source));
        let (Some(source), Some(material), Some(pose)) = (source, material, pose) else { continue };

        // The copy of a mesh that is made for drawing must give the same shape again.
        let known = place.map(|place| &simulation.members[place]);
        let (known, scale) =
            (known.map(|it| it.shape.clone()), known.map_or(pose.scale, |it| it.scale));
        let shape = simulation.shape_of(&source, scale, &meshes);
        if let (None, Source::Mesh(id, _)) = (&shape, &source) {
            match queue.awaits(&server, "Mesh3d", *id) {
                Ok(_) => simulation.is_loading = true,
                Err(error) => queue.report(Some(entity), error),
            }
        }
        let read = match source {
            Source::Mesh(id, _) if is_drawn => meshes.get(id).map(|mesh| (id, mesh.clone())),
            _ => None,
        };
        match shape {
            Some(_) => simulation.sources.insert(entity, source),
            None => simulation.sources.remove(&entity),
        };
        let shape =
            shape.and_then(|shape| shape.map_err(|error| queue.report(Some(entity), error)).ok());
        if shape.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr) {
            if let Some(place) = place {
                simulation.members[place].read = read;
            }
            continue;
        }
        replaced.extend(place);
        simulation.members.extend(shape.map(|shape| Member {
            entity,
            shape,
            scale,
            material,
            track: Track::new(pose),
            first: None,
            grips: Vec::new(),
            grip_of: None,
            restored: Vec::new(),
            read,
        }));
    }
    replaced.sort_unstable();
    replaced.into_iter().rev().for_each(|place| _ = simulation.members.remove(place));
}

pub(super) fn restart_if_reset(lost: On<ClDeviceLost>, mut simulation: ResMut<ClothSimulation>) {
    let was_reset = |store: &mut Store| store.carried().iter().any(|it| lost.was_reset(*it));
    if simulation.store.take_if(was_reset).is_some() {
        simulation.members.iter_mut().for_each(|member| member.first = None);
    }
}
