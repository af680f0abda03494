//! The structs of `emitter.clh`, which documents their fields, and one step's lists of them.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_world::PlacedField;
use bytemuck::{Pod, Zeroable};

use crate::{EmitterShape, ParticleEffect};

pub(crate) const NOWHERE: u32 = u32::MAX;

enum Shape {
    Sphere,
    Circle,
    Cone,
    Box,
    Mesh,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rules {
    velocity_and_spread: Vec4,
    shape_size: Vec4,
    ranges: [[f32; 2]; 5],
    collision: [f32; 4],
    trail_interval: f32,
    shape: u32,
    collider_layers: u32,
    tint_count: u32,
    tick_count: u32,
    padding: u32,
}

impl Rules {
    pub fn new(effect: &ParticleEffect, tick_count: usize) -> Self {
        let (shape, size) = match effect.shape {
            EmitterShape::Point => (Shape::Sphere, Vec3::ZERO),
            EmitterShape::Sphere(radius) => (Shape::Sphere, vec3(radius, 1.0, 0.0)),
            EmitterShape::SphereSurface(radius) => (Shape::Sphere, Vec3::X * radius),
            EmitterShape::Circle(radius) => (Shape::Circle, vec3(radius, 1.0, 0.0)),
            EmitterShape::CircleEdge(radius) => (Shape::Circle, Vec3::X * radius),
            EmitterShape::Cone { angle, radius } => (Shape::Cone, vec3(radius, angle, 0.0)),
            EmitterShape::Box(size) => (Shape::Box, size),
            EmitterShape::Mesh(_) => (Shape::Mesh, Vec3::ZERO),
        };
        let ParticleEffect { speed, lifetime, scale, rotation, spin, .. } = effect;
        let collision = effect.collision.unwrap_or_default();
        Self {
            velocity_and_spread: effect.velocity.extend(effect.spread),
            shape_size: size.extend(effect.swirl),
            ranges: [speed, lifetime, scale, rotation, spin].map(|it| [*it.start(), *it.end()]),
            collision: [
                collision.bounce,
                collision.friction,
                collision.radius,
                collision.least_speed,
            ],
            trail_interval: match effect.style.geometry {
                bevy_opencl_style::ParticleGeometry::Trail { seconds, points } => {
                    seconds / (points - 1) as f32
                }
                _ => 0.0,
            },
            shape: shape as u32,
            collider_layers: collision.layers.0,
            tint_count: effect.tints.len() as u32,
            tick_count: tick_count as u32,
            padding: 0,
        }
    }

    /// No particle is born farther from the emitter, unless its shape is a mesh.
    pub fn shape_reach(&self) -> f32 {
        if self.shape == Shape::Box as u32 {
            self.shape_size.xyz().length() / 2.0
        } else {
            self.shape_size.x
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Emitter {
    pub gravity_and_drag: Vec4,
    pub place: Vec3,
    pub step_length: f32,
    pub time: f32,
    pub id: u32,
    pub seed: u32,
    pub oldest_serial: u32,
    pub count: u32,
    pub survivors: u32,
    pub expiring: u32,
    pub first_record: u32,
    pub births: [u32; 2],
    pub fields: [u32; 2],
    /// Among the step's `extras`, until those are joined to the rows.
    pub extras_at: [u32; 2],
    pub field_layers: u32,
    pub surface: [u32; 2],
    pub measure_at: u32,
    pub padding: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Birth {
    pub rotations: [Quat; 2],
    pub places_and_ages: [Vec4; 2],
    pub scale_and_size: Vec4,
    pub color: Vec4,
    pub velocity: Vec3,
    /// The count, until an emission has numbered it.
    pub first: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Event {
    pub position: Vec3,
    pub age: f32,
    pub velocity: Vec3,
    pub ago: f32,
    pub normal: Vec3,
    pub size: f32,
    pub color: [half::f16; 4],
    pub collider: [u32; 2],
    pub emitter: u32,
    pub serial: u32,
    pub kind: u32,
    pub detail: f32,
}

impl Event {
    pub fn on(&self) -> crate::EmitOn {
        [crate::EmitOn::Life, crate::EmitOn::Collision, crate::EmitOn::Death]
            [self.kind as usize % 3]
    }
}

/// What the step kernels read.
#[derive(Default)]
pub(crate) struct Tables {
    /// By slot.
    pub emitters: Vec<Emitter>,
    pub births: Vec<Birth>,
    pub fields: Vec<PlacedField>,
    /// What rows point to, and where each part's rules are in that, by the part's address.
    pub extras: Vec<Vec4>,
    pub rules_at: HashMap<usize, u32>,
    /// The most events that the step can have.
    pub event_room: usize,
}

/// The rows, and then their `extras`.
pub(crate) fn joined(mut emitters: Vec<Emitter>, extras: &[Vec4]) -> Vec<Vec4> {
    let row_vectors = (size_of::<Emitter>() / size_of::<Vec4>()) as u32;
    for (row, rows_left) in emitters.iter_mut().rev().zip(1..) {
        row.extras_at = row.extras_at.map(|at| at + rows_left * row_vectors);
    }
    let mut all = bytemuck::cast_vec(emitters);
    all.extend_from_slice(extras);
    all
}
