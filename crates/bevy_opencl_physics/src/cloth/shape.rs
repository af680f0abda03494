//! A net at rest, as kernels read it. Cloths that are alike share one.

use std::sync::{Arc, Weak};

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::ClErrorKind;
use bytemuck::{Pod, Zeroable, cast_slice};

use super::{
    Rope,
    bending::Bending,
    net::{Net, Spoke, positions_of},
    store::BLOCK,
};

pub(super) const MOST_KNOTS: usize = 1 << 20;
/// These match `state.clh`.
pub(super) const MOST_LINKS: usize = 255;
pub(super) const DIAGONAL_WEIGHT: f32 = 0.25;
/// A knot's radius against other knots, in its links' mean length. It closes the holes among them.
const RADIUS: f32 = 0.55;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Sheet,
    Rope { radius: f32 },
    Solid,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Knot {
    rest: Vec3,
    /// Its mass, in link ends. Since it follows the links, they can all be as stiff as each other.
    weight: f32,
    curl: f32,
    most_bend: f32,
    radius: f32,
    /// Its block's first row of links, above their count in the low byte.
    links: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Link {
    /// How many knots further on the other end is, above two flags.
    target: i32,
    length: f32,
    /// Its weight in the curve of this end, and in that of the other.
    own_bend: f32,
    other_bend: f32,
}

pub(super) struct Shape {
    pub net: Net,
    /// The knots, and then their links in rows of a block.
    pub block: Arc<[f32]>,
    /// Of all the knots.
    pub weight: f32,
    pub center: Vec3,
    /// The mean length of the links, diagonals aside.
    pub edge: f32,
    pub area: f32,
    /// Negative if the mesh is inside out.
    pub volume: f32,
    pub largest_radius: f32,
    /// The median of the stiffest bends that are stable.
    pub most_bend: f32,
}

impl Shape {
    fn new(net: Net) -> Result<Self, ClErrorKind> {
        let knots = 0..net.points.len();
        let weight_of = |spoke: &Spoke| if spoke.is_diagonal { DIAGONAL_WEIGHT } else { 1.0 };
        let weights =
            Vec::from_iter(net.rings.iter().map(|it| it.iter().map(weight_of).sum::<f32>()));
        let weight = total(weights.iter().copied());
        let moment = |axis| total(net.points.iter().zip(&weights).map(|(at, it)| at[axis] * it));
        let center = Vec3::from([0, 1, 2].map(moment)) / weight;
        let edge = mean_length(net.rings.iter().flatten());
        let area = total(knots.clone().flat_map(|knot| net.faces(knot)).map(Vec3::length)) / 6.0;
        let cone = |knot| net.faces(knot).sum::<Vec3>().dot(net.points[knot] - center) / 18.0;
        let volume = total(knots.clone().map(cone));
        let is_flat = net.form == Form::Solid && volume.abs() < 1e-4 * area * net.size;
        ClErrorKind::require(!is_flat, "Mesh's volume", "above 0 for a soft body", volume)?;

        let bending = Bending::new(&net, &weights);
        let least_radius = if let Form::Rope { radius } = net.form { radius } else { 0.0 };
        let (mut rows, mut links) = (Vec::new(), Vec::new());
        for (block, rings) in net.rings.chunks(BLOCK).enumerate() {
            let first = links.len();
            let longest = rings.iter().map(Vec::len).max().unwrap_or(0);
            links.resize(first + BLOCK * longest, Link::zeroed());
            for (knot, ring) in (block * BLOCK..).zip(rings) {
                let radius = RADIUS * mean_length(ring.iter()).min(2.0 * edge);
                rows.push(Knot {
                    rest: net.points[knot],
                    weight: weights[knot],
                    curl: bending.curls[knot],
                    most_bend: bending.limits[knot],
                    radius: radius.max(least_radius),
                    links: ((first / BLOCK) << 8 | ring.len()) as u32,
                });
                for (nth, spoke) in ring.iter().enumerate() {
                    let back = net.rings[spoke.to].iter().position(|back| back.to == knot);
                    let flags = i32::from(spoke.ends_triangle) | i32::from(spoke.is_diagonal) << 1;
                    links[first + nth * BLOCK + knot % BLOCK] = Link {
                        target: (spoke.to as i32 - knot as i32) << 2 | flags,
                        length: spoke.length,
                        own_bend: bending.weights[knot][nth],
                        other_bend: back.map_or(0.0, |back| bending.weights[spoke.to][back]),
                    };
                }
            }
        }
        let largest_radius = rows.iter().map(|knot| knot.radius).fold(0.0, f32::max);
        let block = [cast_slice::<_, f32>(&rows), cast_slice(&links)].concat().into();
        let mut limits = bending.limits;
        let most_bend = *limits.select_nth_unstable_by(rows.len() / 2, f32::total_cmp).1;
        Ok(Self { net, block, weight, center, edge, area, volume, largest_radius, most_bend })
    }

    pub fn count(&self) -> usize {
        self.net.points.len()
    }

    /// The places that it takes in the buffers.
    pub fn len(&self) -> usize {
        self.count().next_multiple_of(BLOCK)
    }
}

fn total(terms: impl Iterator<Item = f32>) -> f32 {
    terms.map(f64::from).sum::<f64>() as f32
}

fn mean_length<'a>(spokes: impl Iterator<Item = &'a Spoke> + Clone) -> f32 {
    let has_sides = spokes.clone().any(|spoke| !spoke.is_diagonal);
    let sides = spokes.filter(|spoke| !(spoke.is_diagonal && has_sides));
    total(sides.clone().map(|spoke| spoke.length)) / sides.count() as f32
}

/// The shapes that are in use, by a hash of what they were made from.
#[derive(Default)]
pub(super) struct Shapes(HashMap<blake3::Hash, Weak<Shape>>);

impl Shapes {
    pub fn of_rope(&mut self, rope: &Rope, scale: Vec3) -> Result<Arc<Shape>, ClErrorKind> {
        let hash = blake3::hash(format!("{rope:?} {scale}").as_bytes());
        self.get(hash, || Net::of_rope(rope, scale))
    }

    pub fn of_mesh(
        &mut self,
        mesh: &Mesh,
        form: Form,
        scale: Vec3,
    ) -> Result<Arc<Shape>, ClErrorKind> {
        let mut hasher = blake3::Hasher::new();
        let (positions, indices) = (positions_of(mesh), mesh.try_indices_option().ok().flatten());
        let kind = (form, mesh.primitive_topology(), positions.len(), indices.map(|it| it.len()));
        hasher.update(format!("{kind:?} {scale}").as_bytes()).update(cast_slice(positions));
        hasher.update(indices.and_then(|_| mesh.get_index_buffer_bytes()).unwrap_or_default());
        self.get(hasher.finalize(), || Net::of_mesh(mesh, form, scale))
    }

    fn get(
        &mut self,
        hash: blake3::Hash,
        make: impl FnOnce() -> Result<Net, ClErrorKind>,
    ) -> Result<Arc<Shape>, ClErrorKind> {
        if let Some(shape) = self.0.get(&hash).and_then(Weak::upgrade) {
            return Ok(shape);
        }
        let shape = Arc::new(Shape::new(make()?)?);
        self.0.retain(|_, shape| shape.strong_count() > 0);
        self.0.insert(hash, Arc::downgrade(&shape));
        Ok(shape)
    }
}
