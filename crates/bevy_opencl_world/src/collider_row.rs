//! A collider as kernels read it.

use bevy::prelude::*;
use bevy_opencl_ecs::ClErrorKind;
use bytemuck::{Pod, Zeroable};

use crate::{MAX_MAGNITUDE, Samples, SimCollider};

/// `Collider` in `world.clh`, which documents the fields.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "the header is their one description")]
pub struct ColliderRow {
    pub rotations: [Quat; 2],
    pub positions: [Vec4; 2],
    pub base: Vec4,
    pub size: Vec4,
    pub kind: u32,
    pub layers: u32,
    pub start: u32,
    pub field_start: u32,
    pub entity: [u32; 2],
    pub counts: UVec2,
    pub surface: Vec3,
    pub body: u32,
}

/// `ColliderKind` in `world.clh`.
pub(crate) enum Kind {
    Plane,
    Capsule,
    Box,
    Cylinder,
    Hull,
    Heightfield,
    Mesh,
}

impl ColliderRow {
    pub(crate) fn new(kind: Kind, size: Vec3) -> Self {
        let (kind, size) = (kind as u32, size.extend(0.0));
        Self { kind, size, surface: Vec3::NEG_ONE, body: u32::MAX, ..Self::zeroed() }
    }

    /// The shape of a bounded solid at a `scale`, with no pose yet, and its bounds.
    pub fn of_solid(
        collider: &SimCollider,
        scale: Vec3,
        samples: &mut Samples,
    ) -> Result<(Self, Aabb3d), ClErrorKind> {
        let (across, along) = (scale.xz().abs().max_element(), scale.y.abs());
        let (kind, size, half) = match collider {
            SimCollider::Sphere(sphere) => {
                let radius = sphere.radius * across.max(along);
                (Kind::Capsule, Vec3::X * radius, Vec3::splat(radius))
            }
            SimCollider::Box(cuboid) => {
                (Kind::Box, cuboid.half_size * scale.abs(), cuboid.half_size * scale.abs())
            }
            SimCollider::Capsule(capsule) => {
                let size = vec3(capsule.radius * across, capsule.half_length * along, 0.0);
                (Kind::Capsule, size, size.x + Vec3::Y * size.y)
            }
            SimCollider::Cylinder(cylinder) => {
                let size = vec2(cylinder.radius * across, cylinder.half_height * along).xyx();
                (Kind::Cylinder, size, size)
            }
            SimCollider::Hull(hull) => {
                hull.validate()?;
                let ((block, counts), [min, max]) = (hull.on_device(), hull.bounds());
                let row =
                    Self { start: samples.place(block), counts, ..Self::new(Kind::Hull, scale) };
                return Ok((row, scaled(min, max, scale)));
            }
            SimCollider::Plane(_) | SimCollider::Heightfield(_) | SimCollider::Mesh(_) => {
                let problem = "must be a solid, and no plane, heightfield or mesh";
                return Err(ClErrorKind::invalid("shape", problem));
            }
        };
        ClErrorKind::require_range("SimCollider's size", size.to_array(), 0.0..=MAX_MAGNITUDE)?;
        Ok((Self::new(kind, size), Aabb3d::new(Vec3::ZERO, half)))
    }

    pub(crate) fn entity(&self) -> Entity {
        Entity::from_bits(bytemuck::cast(self.entity))
    }

    /// Its motion between two phases.
    pub(crate) fn between(mut self, phases: [f32; 2]) -> Self {
        if self.size.w != 0.0 {
            let ([from, to], [first, last]) = (self.positions, self.rotations);
            self.positions = phases.map(|phase| from.lerp(to, phase));
            self.rotations = phases.map(|phase| first.slerp(last, phase));
        }
        self
    }
}

pub(crate) fn scaled(low: Vec3, high: Vec3, scale: Vec3) -> Aabb3d {
    Aabb3d::new((low + high) / 2.0 * scale, (high - low) / 2.0 * scale.abs())
}
