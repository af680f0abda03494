//! Avian's shapes as ours.

use avian3d::parry::shape::{self, Shape, TypedShape};
use bevy::{asset::RenderAssetUsages, mesh::Indices, prelude::*};
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::{Heightfield, SimCollider, SimHull};

const CONE_SIDES: u32 = 32;
/// Along each edge of the cube of directions in which a rounded shape is sampled.
const DIRECTIONS: i32 = 8;

/// One of our shapes, and its place on the collider.
pub(crate) type Piece = (SimCollider, Isometry3d);

pub(crate) fn pieces_of(
    shape: &dyn Shape,
    meshes: &mut Assets<Mesh>,
) -> Result<Vec<Piece>, ClErrorKind> {
    let mut place = Isometry3d::IDENTITY;
    let mut sheet = |corners, triangles| SimCollider::from(meshes.add(mesh_of(corners, triangles)));
    let collider = match shape.as_typed_shape() {
        TypedShape::Ball(ball) => Sphere::new(ball.radius).into(),
        TypedShape::Cuboid(cuboid) => Cuboid { half_size: cuboid.half_extents }.into(),
        TypedShape::Cylinder(&shape::Cylinder { radius, half_height }) => {
            Cylinder { radius, half_height }.into()
        }
        TypedShape::Capsule(capsule) => {
            place = upright(capsule.center(), capsule.segment.b - capsule.segment.a);
            Capsule3d::new(capsule.radius, capsule.height()).into()
        }
        TypedShape::HalfSpace(half) => {
            let has_normal = half.normal.try_normalize().is_some();
            ClErrorKind::require(has_normal, "Collider's normal", "a direction", half.normal)?;
            place = upright(Vec3::ZERO, half.normal);
            InfinitePlane3d::default().into()
        }
        TypedShape::Cone(cone) => SimHull::new(cone.to_trimesh(CONE_SIDES).0).into(),
        TypedShape::ConvexPolyhedron(hull) => SimHull::new(hull.points().iter().copied()).into(),
        TypedShape::Triangle(triangle) => sheet(triangle.vertices().to_vec(), &[[0, 1, 2]]),
        TypedShape::TriMesh(mesh) => sheet(mesh.vertices().to_vec(), mesh.indices()),
        TypedShape::HeightField(field) if is_plain(field) => heightfield_of(field)?.into(),
        TypedShape::HeightField(field) => {
            let (corners, triangles) = field.to_trimesh();
            meshes.add(mesh_of(corners, &triangles)).into()
        }
        TypedShape::Voxels(voxels) => {
            let (corners, triangles) = voxels.to_trimesh();
            meshes.add(mesh_of(corners, &triangles)).into()
        }
        TypedShape::Compound(compound) => {
            let mut all = Vec::new();
            for (pose, child) in compound.shapes() {
                let outer = Isometry3d::new(pose.translation, pose.rotation);
                let pieces = pieces_of(&**child, meshes)?.into_iter();
                all.extend(pieces.map(|(collider, inner)| (collider, outer * inner)));
            }
            return Ok(all);
        }
        TypedShape::Segment(_) | TypedShape::Polyline(_) => {
            return Err(refusal("is a line, which has no surface"));
        }
        _ => {
            let convex = shape.as_support_map();
            hull_around(convex.ok_or_else(|| refusal("is a custom shape that is not convex"))?)
                .into()
        }
    };
    Ok(vec![(collider, place)])
}

fn refusal(reason: &str) -> ClErrorKind {
    let advice = "give the entity a `SimCollider`, or `SimLayers::NONE` to leave it out";
    ClErrorKind::invalid("Collider", format!("{reason}: {advice}"))
}

/// With its Y along `axis`.
fn upright(center: Vec3, axis: Vec3) -> Isometry3d {
    Isometry3d::new(center, Quat::from_rotation_arc(Vec3::Y, axis.normalize_or(Vec3::Y)))
}

fn mesh_of(corners: Vec<Vec3>, triangles: &[[u32; 3]]) -> Mesh {
    Mesh::new(default(), RenderAssetUsages::MAIN_WORLD)
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, corners)
        .with_inserted_indices(Indices::U32(triangles.as_flattened().to_vec()))
}

/// Whether it has no holes, and its cells are cut as ours are.
fn is_plain(field: &shape::HeightField) -> bool {
    field.cells_statuses().data().iter().all(|status| status.is_empty())
}

fn heightfield_of(field: &shape::HeightField) -> Result<Heightfield, ClErrorKind> {
    let (heights, scale) = (field.heights(), field.scale());
    let row = |z| (0..heights.ncols()).map(move |x| heights[(z, x)] * scale.y);
    Heightfield::new(
        scale.xz(),
        heights.ncols(),
        Vec::from_iter((0..heights.nrows()).flat_map(row)),
    )
    .map_err(|error| error.within("Collider"))
}

fn hull_around(convex: &dyn shape::SupportMap) -> SimHull {
    // Never along an axis, so that a flat face gives all of its corners.
    let steps =
        || (0..DIRECTIONS).map(|at| ((2 * at + 1) as f32 / DIRECTIONS as f32 - 1.0).powi(3));
    let directions =
        steps().flat_map(|x| steps().flat_map(move |y| steps().map(move |z| vec3(x, y, z))));
    SimHull::new(directions.map(|direction| convex.local_support_point(direction)))
}
