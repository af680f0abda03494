//! The meshes of a shape's parts. Each is drawn at its part's own size, so it shows what collides.

use bevy::{mesh::SphereKind, prelude::*};
use bevy_opencl_world::SimCollider;

use super::BodyShape;

/// Sets are large, so round shapes have fewer triangles than Bevy gives them.
const SIDES: u32 = 16;

/// One for each part. Parts that differ only in size share theirs, and so a draw call.
pub(super) fn meshes_of(shape: &BodyShape, meshes: &mut Assets<Mesh>) -> Vec<Handle<Mesh>> {
    let mut made: Vec<(SimCollider, Handle<Mesh>)> = Vec::new();
    let mesh_for = |solid: SimCollider| {
        let known = made.iter().position(|(other, _)| *other == solid);
        let index = known.unwrap_or_else(|| {
            made.push((solid.clone(), meshes.add(mesh_of(&solid))));
            made.len() - 1
        });
        made[index].1.clone()
    };
    shape.parts().iter().map(|(solid, _)| at_unit_size(solid)).map(mesh_for).collect()
}

fn at_unit_size(solid: &SimCollider) -> SimCollider {
    match solid {
        SimCollider::Sphere(_) => Sphere::new(1.0).into(),
        SimCollider::Box(_) => Cuboid::from_length(2.0).into(),
        SimCollider::Cylinder(_) => Cylinder::new(1.0, 2.0).into(),
        SimCollider::Capsule(it) => Capsule3d::new(1.0, 2.0 * it.half_length / it.radius).into(),
        other => other.clone(),
    }
}

/// All but a hull reach from -1 to 1 along each axis.
fn mesh_of(solid: &SimCollider) -> Mesh {
    match solid {
        SimCollider::Sphere(it) => it.mesh().kind(SphereKind::Ico { subdivisions: 3 }).build(),
        SimCollider::Box(it) => it.mesh().build(),
        SimCollider::Cylinder(it) => it.mesh().resolution(SIDES).build(),
        SimCollider::Capsule(it) => {
            let mesh = it.mesh().longitudes(SIDES).latitudes(SIDES / 2).build();
            mesh.scaled_by(vec3(1.0, 1.0 / (1.0 + it.half_length), 1.0))
        }
        SimCollider::Hull(hull) => hull.into(),
        _ => unreachable!("a `BodyShape` is made only of solids"),
    }
}
