//! Convex shapes.

use std::{f32::consts::PI, fmt, sync::Arc};

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use parry3d::{shape::ConvexPolyhedron, transformation::try_convex_hull};

use crate::{MAX_MAGNITUDE, triangles_of};

/// The corners of a face that are kept for contacts. It matches `hulls.clh`.
const FACE_CORNERS: usize = 8;

/// The smallest convex solid around some points. Clones are cheap.
#[derive(Reflect, Clone, PartialEq)]
#[reflect(opaque, Clone, Debug, PartialEq)]
pub struct SimHull(Arc<Parts>);

#[derive(Default, PartialEq)]
struct Parts {
    corners: Vec<Vec3>,
    triangles: Vec<[u32; 3]>,
    face_count: u32,
    /// The lowest and the highest corner.
    bounds: [Vec3; 2],
    /// As `hulls.clh` describes it.
    block: Arc<[f32]>,
    fault: Option<ClErrorKind>,
}

impl SimHull {
    /// A hull with more corners keeps only those that stand out most.
    pub const MOST_CORNERS: usize = 128;

    /// Around points that do not all lie in a plane. If they do, each entity that uses it gets a
    /// `ClError`.
    pub fn new(points: impl IntoIterator<Item = Vec3>) -> Self {
        Self::or_empty(Parts::checked(&Vec::from_iter(points)))
    }

    /// The same around a mesh that keeps `RenderAssetUsages::MAIN_WORLD`.
    pub fn from_mesh(mesh: &Mesh) -> Self {
        Self::or_empty(triangles_of(mesh).and_then(|all| Parts::checked(all.as_flattened())))
    }

    /// Says why it cannot be simulated. It then has no corners.
    pub fn validate(&self) -> Result<(), ClErrorKind> {
        self.0.fault.clone().map_or(Ok(()), Err)
    }

    fn or_empty(parts: Result<Parts, ClErrorKind>) -> Self {
        Self(Arc::new(parts.unwrap_or_else(|fault| Parts { fault: Some(fault), ..default() })))
    }

    /// Its corners.
    pub fn corners(&self) -> &[Vec3] {
        &self.0.corners
    }

    /// Its surface, as indices of corners that go anticlockwise from outside.
    pub fn triangles(&self) -> &[[u32; 3]] {
        &self.0.triangles
    }

    /// What kernels find among the [`Samples`](crate::Samples), and a collider's `counts`.
    pub fn on_device(&self) -> (&Arc<[f32]>, UVec2) {
        (&self.0.block, uvec2(self.0.corners.len() as u32, self.0.face_count))
    }

    pub(crate) fn bounds(&self) -> [Vec3; 2] {
        self.0.bounds
    }
}

impl Parts {
    fn checked(points: &[Vec3]) -> Result<Self, ClErrorKind> {
        let (field, coordinates) = ("SimHull's points", points.iter().flat_map(Vec3::to_array));
        ClErrorKind::require_range(field, coordinates, -MAX_MAGNITUDE..=MAX_MAGNITUDE)?;
        Self::around(points).ok_or_else(|| {
            let problem = format!("must enclose a volume, which these {} do not", points.len());
            ClErrorKind::invalid(field, problem)
        })
    }

    fn around(points: &[Vec3]) -> Option<Self> {
        let first = *points.first()?;
        let (low, high) = points.iter().fold((first, first), |(a, b), at| (a.min(*at), b.max(*at)));
        // The library's tolerances suit a size of one.
        let (middle, size) = (low.midpoint(high), (high - low).max_element());
        let unit = Vec::from_iter(points.iter().map(|at| (at - middle) / size));
        if !has_volume(&unit) {
            return None;
        }
        let (mut corners, mut triangles) = try_convex_hull(&unit).ok()?;
        if corners.len() > SimHull::MOST_CORNERS {
            (corners, triangles) = try_convex_hull(&outstanding(&corners, high - low)).ok()?;
        }
        let solid = ConvexPolyhedron::from_convex_mesh(corners, &triangles)?;
        let corners = Vec::from_iter(solid.points().iter().map(|at| middle + at * size));
        let mut block = Vec::from_iter(corners.iter().flat_map(Vec3::to_array));
        for face in solid.faces() {
            let height = corners.iter().map(|at| at.dot(face.normal)).fold(f32::MIN, f32::max);
            let ring = &solid.vertices_adj_to_face()[face.first_vertex_or_edge as usize..];
            let (all, mut kept) = (face.num_vertices_or_edges as usize, [u8::MAX; FACE_CORNERS]);
            let count = all.min(FACE_CORNERS);
            (0..count).for_each(|nth| kept[nth] = ring[nth * all / count] as u8);
            block.extend(face.normal.extend(height).to_array());
            block.extend(bytemuck::cast::<_, [f32; 2]>(kept));
        }
        let (face_count, block) = (solid.faces().len() as u32, block.into());
        Some(Self { corners, triangles, face_count, bounds: [low, high], block, fault: None })
    }
}

/// Whether points of size one span more than a plane.
fn has_volume(points: &[Vec3]) -> bool {
    let mut rests = Vec::from_iter(points.iter().map(|at| at - points[0]));
    (0..3).all(|_| {
        let longest = farthest(&rests, |at| at.length_squared());
        rests.iter_mut().for_each(|at| *at = at.reject_from(longest));
        longest.length() > 1e-4
    })
}

fn farthest(points: &[Vec3], by: impl Fn(Vec3) -> f32) -> Vec3 {
    points.iter().copied().max_by(|a, b| by(*a).total_cmp(&by(*b))).unwrap_or_default()
}

/// The farthest corners in evenly spread directions, as if the hull were as wide as it is long.
fn outstanding(corners: &[Vec3], size: Vec3) -> Vec<Vec3> {
    let spiral = (0..SimHull::MOST_CORNERS - 6).map(|nth| {
        let y = 1.0 - (2 * nth + 1) as f32 / (SimHull::MOST_CORNERS - 6) as f32;
        let around =
            Vec2::from_angle(nth as f32 * PI * (3.0 - 5_f32.sqrt())) * (1.0 - y * y).sqrt();
        vec3(around.x, y, around.y)
    });
    let directions = Vec3::AXES.into_iter().flat_map(|axis| [axis, -axis]).chain(spiral);
    directions.map(|direction| farthest(corners, |at| at.dot(direction / size))).collect()
}

/// With flat shading.
impl From<&SimHull> for Mesh {
    fn from(hull: &SimHull) -> Self {
        let corners = hull.triangles().as_flattened().iter().map(|at| hull.corners()[*at as usize]);
        Mesh::new(default(), default())
            .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, Vec::from_iter(corners))
            .with_computed_flat_normals()
    }
}

impl fmt::Debug for SimHull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SimHull({} corners)", self.corners().len())
    }
}
