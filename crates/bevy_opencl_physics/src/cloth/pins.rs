//! Holds parts of a cloth to entities.

use std::sync::Arc;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue};
use bevy_opencl_world::{ColliderRow, Placements, SimClock};
use bytemuck::{Pod, Zeroable};

use super::{
    ClothSimulation,
    shape::Shape,
    simulation::{Member, checked_pose},
    track::Track,
};
use crate::rigid::Coupling;

/// The pins of a cloth, a rope or a soft body. Change them at any time.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq, Deref, DerefMut)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct ClothPins(#[entities] pub Vec<ClothPin>);

/// Holds a part of a cloth to an entity.
#[derive(Reflect, Clone, Debug, PartialEq, bevy::ecs::entity::MapEntities)]
#[reflect(Clone, Debug, PartialEq)]
pub struct ClothPin {
    /// What it holds.
    pub part: PinnedPart,
    /// What it follows. `None` is the cloth's own entity. A rigid body is pulled in return.
    #[entities]
    pub entity: Option<Entity>,
    /// Where it holds the part's centre, in that entity's coordinates. `None` is where the cloth's
    /// transform puts the part when the pin is added.
    pub place: Option<Vec3>,
}

/// Some vertices, in the coordinates of the mesh or of the rope's path.
#[derive(Reflect, Clone, Debug, PartialEq)]
#[reflect(Clone, Debug, PartialEq)]
pub enum PinnedPart {
    /// The one nearest to a point, which is no farther off the mesh than that is wide.
    Nearest(Vec3),
    /// Those within a third of an edge of a line between two points.
    Along(Vec3, Vec3),
    /// Those in a box.
    Within(Aabb3d),
    /// These of the mesh, or of the ends of a rope's segments.
    Vertices(Vec<u32>),
}

impl ClothPin {
    /// Holds a part to the cloth's own entity.
    pub fn new(part: PinnedPart) -> Self {
        Self { part, entity: None, place: None }
    }

    /// Holds the vertex that is nearest to a point.
    pub fn at(point: Vec3) -> Self {
        Self::new(PinnedPart::Nearest(point))
    }

    /// Holds a line of vertices, such as a flag's hoist.
    pub fn along(from: Vec3, to: Vec3) -> Self {
        Self::new(PinnedPart::Along(from, to))
    }

    /// Sets the [`entity`](Self::entity).
    #[must_use]
    pub fn to(self, entity: Entity) -> Self {
        Self { entity: Some(entity), ..self }
    }

    /// Sets the [`place`](Self::place).
    #[must_use]
    pub fn placed_at(self, place: Vec3) -> Self {
        Self { place: Some(place), ..self }
    }
}

impl PinnedPart {
    fn knots(&self, shape: &Shape, scale: Vec3) -> Result<Vec<usize>, ClErrorKind> {
        let (points, all) = (&shape.net.points, 0..shape.count());
        let knots: Option<Vec<usize>> = match self {
            Self::Nearest(point) => {
                let distance = |knot: &usize| points[*knot].distance(point * scale);
                let nearest = all.min_by(|a, b| distance(a).total_cmp(&distance(b)));
                // Any farther, and the point was most likely given in world space.
                let reach = points.iter().map(|at| at.distance(points[0])).fold(0.0, f32::max);
                nearest.filter(|knot| distance(knot) <= reach).map(|knot| vec![knot])
            }
            Self::Along(from, to) => {
                let line = Segment3d::new(from * scale, to * scale);
                let is_near = |at: Vec3| line.closest_point(at).distance(at) < shape.edge / 3.0;
                Some(all.filter(|knot| is_near(points[*knot])).collect())
            }
            Self::Within(Aabb3d { min, max }) => {
                let slack = 1e-3 * shape.edge / Vec3A::from(scale.abs());
                let is_inside = |at: Vec3A| (at.cmpge(min - slack) & at.cmple(max + slack)).all();
                Some(all.filter(|knot| is_inside((points[*knot] / scale).into())).collect())
            }
            Self::Vertices(vertices) => (vertices.iter())
                .map(|vertex| shape.net.knot_of.get(*vertex as usize).map(|knot| *knot as usize))
                .collect(),
        };
        knots.filter(|knots| !knots.is_empty()).ok_or_else(|| {
            ClErrorKind::invalid("part", format!("must be on the mesh, but is {self:?}"))
        })
    }
}

/// A pin that is in force.
#[derive(Clone)]
pub(super) struct Grip {
    pin: ClothPin,
    /// What it follows.
    entity: Entity,
    knots: Vec<usize>,
    /// From the shape's coordinates to the entity's.
    pub hold: Isometry3d,
    pub track: Track,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PinRow {
    /// The motion of its entity.
    frame: ColliderRow,
    /// From the shape's coordinates to the frame's.
    turn: Quat,
    shift: Vec4,
    /// 0 if it is not in force.
    holds: u32,
    /// The row among the bodies that stands in for the frame, or `u32::MAX`.
    body_row: u32,
    /// How many its entity holds, by all pins.
    knots: f32,
    padding: u32,
}

impl Grip {
    fn new(pin: &ClothPin, member: &Member, target: Transform) -> Result<Self, ClErrorKind> {
        ClErrorKind::require_range("place", pin.place.iter().flat_map(Vec3::to_array), -1e4..=1e4)?;
        let knots = pin.part.knots(&member.shape, member.scale)?;
        let mut hold = target.to_isometry().inverse_mul(member.track.now);
        if let Some(place) = pin.place {
            let points = knots.iter().map(|knot| member.shape.net.points[*knot]);
            let center = points.sum::<Vec3>() / knots.len() as f32;
            hold.translation = (place * target.scale - hold.rotation * center).into();
        }
        let entity = pin.entity.unwrap_or(member.entity);
        Ok(Self { pin: pin.clone(), entity, knots, hold, track: Track::new(target) })
    }

    /// One of its knots, unless the cloth can move them.
    pub fn anchor(&self, coupling: &Coupling) -> Option<usize> {
        self.knots.first().copied().filter(|_| coupling.row_of(self.entity).is_none())
    }

    fn row(&self, nth: u32, knots: usize, coupling: &Coupling) -> PinRow {
        let [from, to] = [nth, nth + 1].map(|steps| self.track.after(steps as f32));
        let frame = ColliderRow {
            rotations: [from.rotation, to.rotation],
            positions: [Vec4::ZERO, (to.translation - from.translation).extend(0.0)],
            base: from.translation.extend(0.0),
            size: Vec4::W * f32::from(from != to),
            ..Zeroable::zeroed()
        };
        let body = coupling.row_of(self.entity);
        let (body_row, hold) =
            body.map_or((u32::MAX, self.hold), |(row, to_row)| (row, to_row * self.hold));
        let (turn, shift) = (hold.rotation, hold.translation.extend(0.0));
        PinRow { frame, turn, shift, holds: 1, body_row, knots: knots as f32, padding: 0 }
    }
}

/// A row for each of the members' pins, for the `nth` of the steps that are due.
pub(super) fn rows(members: &[Member], nth: u32, coupling: &Coupling) -> Vec<PinRow> {
    let grips = || members.iter().flat_map(|member| &member.grips);
    let mut knots = EntityHashMap::<usize>::new();
    grips().flatten().for_each(|grip| *knots.entry(grip.entity).or_default() += grip.knots.len());
    let row = |grip: &Grip| grip.row(nth, knots[&grip.entity], coupling);
    grips().map(|grip| grip.as_ref().map_or(PinRow::zeroed(), row)).collect()
}

/// Gives each member a grip for each of its pins that is sound.
pub(super) fn follow(
    (mut simulation, mut queue): (ResMut<ClothSimulation>, ResMut<ClQueue>),
    (pins, targets): (Query<&ClothPins>, Query<Ref<GlobalTransform>>),
    (placements, clock): (Placements, Res<SimClock>),
) {
    for member in &mut simulation.members {
        let mut old = std::mem::take(&mut member.grips);
        let mut has_changed = false;
        for (nth, pin) in pins.get(member.entity).iter().flat_map(|pins| &pins.0).enumerate() {
            let entity = pin.entity.unwrap_or(member.entity);
            let gone = |_| {
                ClErrorKind::invalid(
                    "entity",
                    format!("is {entity}, which is gone or has no transform"),
                )
            };
            let pose = (targets.get(entity).map_err(gone))
                .map(|it| checked_pose(&placements.of(entity, &it, it.is_added())));
            let is_same = |grip: &Option<Grip>| grip.as_ref().is_some_and(|grip| grip.pin == *pin);
            let found = old.get(nth).is_some_and(is_same).then_some(nth);
            let found = found.or_else(|| old.iter().position(is_same));
            let kept = found.and_then(|at| old[at].take());
            let mut report = |error: ClErrorKind| {
                queue.report(Some(member.entity), error.within(format_args!("ClothPins[{nth}]")));
            };
            let grip = match (pose, kept) {
                (Ok(pose), Some(grip)) => {
                    // The cloth's own transform has been reported already.
                    let pose = pose.map_err(|error| pin.entity.map(|_| report(error))).ok();
                    Ok((grip, pose))
                }
                (pose, _) => {
                    pose.flatten().and_then(|pose| Ok((Grip::new(pin, member, pose)?, Some(pose))))
                }
            };
            let grip = grip.map_err(report).ok().map(|(mut grip, pose)| {
                if let Some((hold, track)) = member.restored.get(nth).copied().flatten() {
                    (grip.hold, grip.track) = (hold, track);
                }
                grip.track.follow(pose, &clock);
                grip
            });
            has_changed |= grip.is_some() && found != Some(nth);
            member.grips.push(grip);
        }
        member.restored.clear();
        if has_changed || old.len() != member.grips.len() {
            member.grip_of = grips_by_knot(member);
        }
    }
}

fn grips_by_knot(member: &Member) -> Option<Arc<[f32]>> {
    let mut nths = vec![u32::MAX; member.shape.len()];
    for (nth, grip) in member.grips.iter().enumerate() {
        grip.iter().flat_map(|grip| &grip.knots).for_each(|knot| nths[*knot] = nth as u32);
    }
    (!member.grips.is_empty()).then(|| bytemuck::cast_slice(&nths).into())
}
