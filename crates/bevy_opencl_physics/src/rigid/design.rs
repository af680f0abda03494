//! Works out what the device needs to know of a body's parts.

use std::sync::{Arc, Weak};

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue, ClTable};
use bevy_opencl_world::{ColliderRow, Samples, SimCollider, SimLayers, SimSurface, pose_of};
use bytemuck::{Pod, Zeroable};
use parry3d::{mass_properties::MassProperties, math::Pose};

use super::{BodyShape, SimBody};

/// These match `state.clh`.
pub(super) const NONE: u32 = u32::MAX;
const IS_ALIVE: u32 = 1;
const REPORTS_CONTACTS: u32 = 2;
const MAY_SLEEP: u32 = 4;

/// A part, with what holds for its whole body. Places are from the centre of mass, along the
/// entity's axes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Design {
    /// The slots of its body's first part, and of the next one.
    pub body: u32,
    pub next: u32,
    flags: u32,
    layers: u32,
    position: Vec4,
    rotation: Quat,
    size: Vec4,
    /// The part's centroid.
    core: Vec4,
    /// The centre of mass, from the entity's origin.
    center: Vec4,
    /// Of the inertia of a unit of mass.
    inverse_diagonal: Vec4,
    inverse_corners: Vec4,
    surface: Vec4,
    /// The entity's or the member's, for drawing.
    scale: Vec4,
    /// 0 if it is kinematic.
    mass: f32,
    /// Of a ball around the body.
    pub radius: f32,
    /// Of a ball around the part's core, and of one inside the part.
    reach: f32,
    girth: f32,
    linear_damping: f32,
    angular_damping: f32,
    gravity_scale: f32,
    kind: u32,
    entity: [u32; 2],
    counts: UVec2,
    /// Its index among the [`Hulls`].
    hull: u32,
    /// A member's id, and its colour in sRGB.
    pub id: u32,
    pub color: u32,
    volume: f32,
}

impl Design {
    /// From the entity's frame to that of the part's collider.
    pub fn frame(&self) -> Isometry3d {
        Isometry3d::new(self.position.xyz() + self.center.xyz(), self.rotation).inverse()
    }
}

/// All that decides the designs of an entity's bodies, but for their scale.
#[derive(Clone)]
pub(super) struct Recipe {
    pub entity: Entity,
    pub body: SimBody,
    pub layers: SimLayers,
    pub surface: SimSurface,
    pub reports_contacts: bool,
    pub is_disabled: bool,
}

impl Recipe {
    pub fn designs(
        &self,
        scale: Vec3,
        (samples, hulls): (&mut Samples, &mut Hulls),
        held: &mut Vec<HullLease>,
    ) -> Result<Vec<Design>, ClErrorKind> {
        let whole = self.whole(scale)?;
        let (mut designs, mut masses) = (Vec::new(), Vec::new());
        for (solid, place) in self.body.shape.parts() {
            let pose = pose_of(&(GlobalTransform::from_scale(scale) * *place))?;
            let (row, _) = ColliderRow::of_solid(solid, pose.scale, samples)?;
            let Measures { mass, reach, girth } = measure(solid, row.size.xyz());
            let field = "SimBody.shape's half width";
            ClErrorKind::require_range(field, [girth, reach], 1e-4..=1e4)?;
            let mass = mass.transform_by(&Pose::from_parts(pose.translation, pose.rotation));
            let hull = match solid {
                SimCollider::Hull(hull) => hulls.lease(hull.on_device().0, held),
                _ => 0,
            };
            masses.push(mass);
            designs.push(Design {
                position: pose.translation.extend(0.0),
                rotation: pose.rotation,
                core: mass.local_com.extend(0.0),
                size: row.size,
                kind: row.kind,
                counts: row.counts,
                reach,
                girth,
                hull,
                ..whole
            });
        }
        let center = masses.iter().map(|it| it.local_com * it.mass()).sum::<Vec3>();
        let volume = masses.iter().map(MassProperties::mass).sum::<f32>();
        let center = center / volume;
        let about_center = |part: &MassProperties| {
            let arm = part.local_com - center;
            let outer = Mat3::from_cols(arm * arm.x, arm * arm.y, arm * arm.z);
            let shifted = Mat3::IDENTITY * arm.length_squared() - outer;
            part.reconstruct_inertia_matrix() / volume + shifted * (part.mass() / volume)
        };
        let inverse = masses.iter().map(about_center).sum::<Mat3>().as_dmat3().inverse().as_mat3();
        let mass = self.body.mass.unwrap_or(self.body.density * volume);
        ClErrorKind::require_range("SimBody.mass", [mass], 1e-9..=1e12)?;
        let extent = |it: &Design| it.core.xyz().distance(center) + it.reach;
        let radius = designs.iter().map(extent).fold(0.0, f32::max);
        for design in &mut designs {
            (design.center, design.volume) = (center.extend(0.0), volume);
            design.position -= design.center;
            design.core -= design.center;
            design.inverse_diagonal = inverse.diagonal().extend(0.0);
            design.inverse_corners =
                vec4(inverse.y_axis.z, inverse.z_axis.x, inverse.x_axis.y, 0.0);
            (design.mass, design.radius) =
                (if self.body.is_kinematic { 0.0 } else { mass }, radius);
        }
        Ok(designs)
    }

    fn whole(&self, scale: Vec3) -> Result<Design, ClErrorKind> {
        let SimBody { density, gravity_scale, linear_damping, angular_damping, .. } = self.body;
        let require = |field, value, bounds| ClErrorKind::require_range(field, [value], bounds);
        require("SimBody.density", density, 1e-3..=1e9)?;
        require("SimBody.gravity_scale", gravity_scale, -100.0..=100.0)?;
        require("SimBody.linear_damping", linear_damping, 0.0..=1e4)?;
        require("SimBody.angular_damping", angular_damping, 0.0..=1e4)?;
        let (parts, most) = (self.body.shape.parts().len(), BodyShape::MOST_PARTS);
        let rule = format_args!("from 1 to {most} solids");
        ClErrorKind::require((1..=most).contains(&parts), "SimBody.shape", rule, parts)?;
        let flag = |flag, is_set: bool| flag * u32::from(is_set);
        Ok(Design {
            flags: flag(IS_ALIVE, !self.is_disabled)
                | flag(REPORTS_CONTACTS, self.reports_contacts)
                | flag(MAY_SLEEP, self.body.may_sleep),
            layers: self.layers.0,
            surface: self.surface.checked()?.extend(0.0),
            scale: scale.extend(0.0),
            entity: bytemuck::cast(self.entity.to_bits()),
            linear_damping,
            angular_damping,
            gravity_scale,
            ..Design::zeroed()
        })
    }
}

struct Measures {
    /// At a density of 1.
    mass: MassProperties,
    reach: f32,
    girth: f32,
}

/// `size` is that of the solid's [`ColliderRow`].
fn measure(solid: &SimCollider, size: Vec3) -> Measures {
    let (mass, reach, girth) = match solid {
        SimCollider::Box(_) => {
            (MassProperties::from_cuboid(1.0, size), size.length(), size.min_element())
        }
        SimCollider::Cylinder(_) => {
            let mass = MassProperties::from_cylinder(1.0, size.y, size.x);
            (mass, size.xy().length(), size.min_element())
        }
        SimCollider::Hull(hull) => {
            let corners = Vec::from_iter(hull.corners().iter().map(|corner| corner * size));
            let mass = MassProperties::from_convex_polyhedron(1.0, &corners, hull.triangles());
            let arm = |corner: u32| corners[corner as usize] - mass.local_com;
            let reach = (0..corners.len() as u32).map(|it| arm(it).length()).fold(0.0, f32::max);
            let depth = |triangle: &[u32; 3]| {
                let [a, b, c] = triangle.map(arm);
                Some((b - a).cross(c - a).try_normalize()?.dot(a).abs())
            };
            (mass, reach, hull.triangles().iter().filter_map(depth).fold(reach, f32::min))
        }
        SimCollider::Sphere(_) => (MassProperties::from_ball(1.0, size.x), size.x, size.x),
        _ => {
            let end = Vec3::Y * size.y;
            (MassProperties::from_capsule(1.0, -end, end, size.x), size.x + size.y, size.x)
        }
    };
    Measures { mass, reach, girth }
}

/// While it lives, a hull keeps its index and stays on the device.
pub(super) type HullLease = Arc<(u32, Arc<[f32]>)>;

/// Where each hull starts among the world's samples, which move.
#[derive(Default)]
pub(super) struct Hulls {
    leases: Vec<Weak<(u32, Arc<[f32]>)>>,
    /// By the address of the hull's block.
    indices: HashMap<usize, usize>,
    free: Vec<usize>,
    uploaded_for: Option<u32>,
    pub starts: ClTable<u32>,
}

impl Hulls {
    fn lease(&mut self, block: &Arc<[f32]>, held: &mut Vec<HullLease>) -> u32 {
        let address = block.as_ptr().addr();
        let known = self.indices.get(&address).and_then(|index| self.leases[*index].upgrade());
        let lease = known.filter(|lease| Arc::ptr_eq(&lease.1, block)).unwrap_or_else(|| {
            let index = self.free.pop().unwrap_or(self.leases.len());
            let lease = Arc::new((index as u32, block.clone()));
            self.leases.resize(self.leases.len().max(index + 1), Weak::new());
            (self.leases[index], self.uploaded_for) = (Arc::downgrade(&lease), None);
            self.indices.insert(address, index);
            lease
        });
        if !held.iter().any(|own| Arc::ptr_eq(own, &lease)) {
            held.push(lease.clone());
        }
        lease.0
    }

    pub fn forget_upload(&mut self) {
        self.uploaded_for = None;
    }

    pub fn upload(
        &mut self,
        samples: &mut Samples,
        queue: &mut ClQueue,
    ) -> Result<(), ClErrorKind> {
        if self.uploaded_for != Some(samples.generation()) {
            let is_free = |index: &usize| self.leases[*index].strong_count() == 0;
            self.indices.retain(|_, index| !is_free(index));
            self.free = (0..self.leases.len()).filter(is_free).collect();
            let start =
                |lease: &Weak<_>| lease.upgrade().map_or(0, |it: HullLease| samples.place(&it.1));
            self.starts.upload(queue, self.leases.iter().map(start).collect())?;
            self.uploaded_for = Some(samples.generation());
        }
        Ok(())
    }
}
