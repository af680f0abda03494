use std::{fmt, sync::Arc};

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;

use crate::{MAX_MAGNITUDE, SimClock, SimHull, SimLayers, pose_of};

/// 4096 along each side, and one more for the edge.
const MAX_HEIGHTS: usize = 4097 * 4097;

/// A shape that the simulations of its [`SimLayers`] collide with. They do not move it.
///
/// It follows its entity's transform, and strikes what lies on its way from one step to the next.
/// Spheres and capsules take the largest scale of the axes that they are round in, as do cylinders.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers, ColliderMotion)]
pub enum SimCollider {
    /// Solid behind the plane.
    Plane(InfinitePlane3d),
    /// Solid.
    Sphere(Sphere),
    /// Solid.
    Box(Cuboid),
    /// Solid, along Y.
    Capsule(Capsule3d),
    /// Solid, along Y.
    Cylinder(Cylinder),
    /// Solid.
    Hull(SimHull),
    /// A sheet with two sides.
    Heightfield(Heightfield),
    /// Triangles with two sides, so the mesh need not be closed. It must keep
    /// `RenderAssetUsages::MAIN_WORLD`.
    Mesh(Handle<Mesh>),
}

/// Makes a [`SimCollider`] stand for another entity, which hits, loads and errors then name.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[component(immutable)]
pub struct ColliderOwner(pub Entity);

/// Remembers where a [`SimCollider`] was at the last step.
#[derive(Component, Clone, Debug, Default)]
pub struct ColliderMotion {
    /// At the start and the end of the last frame.
    pub(crate) frame: Option<[Transform; 2]>,
    pub(crate) has_jumped: bool,
    /// At the end of a fixed step, with that step's number.
    pub(crate) fixed: Option<(u64, Transform)>,
    /// A distance and an angle that widen its bounds, for a kernel that shifts and turns its row.
    pub leeway: Vec2,
}

impl ColliderMotion {
    /// Says that the collider has jumped to its place, so that it strikes nothing on the way.
    pub fn teleported(&mut self) {
        (self.has_jumped, self.fixed) = (true, None);
    }

    /// Says that it has jumped to `pose`, in world space, and moves on from there. After a snapshot
    /// is restored, that lets it push in the first step as it did before.
    pub fn teleported_to(&mut self, pose: Transform) {
        let pose = pose_of(&pose.into()).ok();
        let (frame, fixed) = (pose.map(|pose| [pose; 2]), pose.map(|pose| (u64::MAX, pose)));
        *self = Self { frame, has_jumped: false, fixed, ..*self };
    }

    /// Its poses at the ends of the steps that are due, which lie within frames.
    pub(crate) fn over_fixed_steps(
        &mut self,
        clock: &SimClock,
        unbroken_from: u64,
    ) -> Option<[Transform; 2]> {
        let pose = clock.pose_at_last_step(self.frame?);
        let before = self.fixed.replace((clock.steps(), pose));
        let before = before.filter(|(step, _)| *step >= unbroken_from);
        Some([before.map_or(pose, |(_, pose)| pose), pose])
    }
}

macro_rules! from_shapes {
    ($($variant:ident($shape:ty)),*) => {$(
        impl From<$shape> for SimCollider {
            fn from(shape: $shape) -> Self {
                Self::$variant(shape)
            }
        }
    )*};
}

from_shapes!(
    Plane(InfinitePlane3d),
    Sphere(Sphere),
    Box(Cuboid),
    Capsule(Capsule3d),
    Cylinder(Cylinder),
    Hull(SimHull),
    Heightfield(Heightfield),
    Mesh(Handle<Mesh>)
);

/// Heights over a rectangle of the XZ plane, centred on the entity. Clones are cheap.
#[derive(Reflect, Clone, PartialEq)]
#[reflect(opaque, Clone, Debug, PartialEq)]
pub struct Heightfield {
    pub(crate) size: Vec2,
    pub(crate) points: UVec2,
    pub(crate) heights: Arc<[f32]>,
    /// The lowest and the highest.
    pub(crate) span: [f32; 2],
}

impl Heightfield {
    /// `heights` holds rows of `columns` points along X, from -Z to +Z, that reach the edges of a
    /// rectangle of `size`. Each cell is cut from its +X, -Z corner to the opposite one.
    pub fn new(
        size: Vec2,
        columns: usize,
        heights: impl Into<Arc<[f32]>>,
    ) -> Result<Self, ClErrorKind> {
        let heights = heights.into();
        let (count, rows) = (heights.len(), heights.len() / columns.max(1));
        ClErrorKind::require_range("size", size.to_array(), 1e-6..=MAX_MAGNITUDE)?;
        ClErrorKind::require(columns >= 2, "columns", "at least 2", columns)?;
        let rule = format_args!("two or more whole rows of {columns}, up to {MAX_HEIGHTS} in all");
        let is_grid = rows >= 2 && rows * columns == count && count <= MAX_HEIGHTS;
        ClErrorKind::require(is_grid, "heights.len()", rule, count)?;
        let all = || heights.iter().copied();
        ClErrorKind::require_range("heights", all(), -MAX_MAGNITUDE..=MAX_MAGNITUDE)?;
        let span = [all().fold(f32::MAX, f32::min), all().fold(f32::MIN, f32::max)];
        Ok(Self { size, points: uvec2(columns as u32, rows as u32), heights, span })
    }
}

impl fmt::Debug for Heightfield {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Heightfield({} over {})", self.points, self.size)
    }
}
