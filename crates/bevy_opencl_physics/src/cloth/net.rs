//! The knots of a mesh or a rope, and which are linked.

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::triangles_of;

use super::{
    Rope,
    shape::{Form, MOST_KNOTS, MOST_LINKS},
    weld::Welder,
};

/// Of a mesh along each axis and of a rope, in metres. Positions wrap at about five times the most.
const SIZES: std::ops::RangeInclusive<f32> = 1e-3..=200.0;
/// An edge is a quad's diagonal if the cosines of both angles that face it are below this.
const DIAGONAL_COSINE: f32 = 0.2;

pub(super) struct Net {
    pub form: Form,
    /// In the entity's coordinates, with its scale applied.
    pub points: Vec<Vec3>,
    /// Each knot's neighbours, anticlockwise.
    pub rings: Vec<Vec<Spoke>>,
    /// The knot of each of the mesh's vertices.
    pub knot_of: Vec<u32>,
    /// The longest side of a mesh's bounds, or a rope's length.
    pub size: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Spoke {
    pub to: usize,
    pub length: f32,
    /// Whether a triangle lies between the spoke before and this one.
    pub ends_triangle: bool,
    pub is_diagonal: bool,
}

impl Net {
    pub fn of_rope(rope: &Rope, scale: Vec3) -> Result<Self, ClErrorKind> {
        ClErrorKind::require_range("Rope.radius", [rope.radius], 5e-4..=0.5)?;
        ClErrorKind::require_range(
            "Rope.segments",
            rope.segments.map(|it| it as f32),
            1.0..=4096.0,
        )?;
        let mut length = 0.0;
        let mut path = Vec::from_iter(rope.path.first().map(|first| (0.0, *first * scale)));
        path.extend(rope.path.array_windows().map(|[from, to]| {
            length += ((to - from) * scale).length();
            (length, to * scale)
        }));
        ClErrorKind::require_range("Rope's length", [length], SIZES)?;
        let snug = (0.5 * length / rope.radius).round().clamp(1.0, 128.0) as u32;
        let segments = rope.segments.unwrap_or(snug) as usize;
        let edge = length / segments as f32;
        let point = |nth: usize| {
            let along = edge * nth as f32;
            let next = path.partition_point(|(at, _)| *at <= along).min(path.len() - 1);
            let ((start, from), (end, to)) = (path[next - 1], path[next]);
            from.lerp(to, ((along - start) / (end - start)).min(1.0))
        };
        let spoke = |to| Spoke { to, length: edge, ends_triangle: false, is_diagonal: false };
        let ring = |nth: usize| {
            [nth.checked_sub(1), (nth < segments).then_some(nth + 1)]
                .into_iter()
                .flatten()
                .map(spoke)
        };
        Ok(Self {
            form: Form::Rope { radius: rope.radius },
            points: (0..=segments).map(point).collect(),
            rings: (0..=segments).map(|nth| ring(nth).collect()).collect(),
            knot_of: (0..=segments as u32).collect(),
            size: length,
        })
    }

    pub fn of_mesh(mesh: &Mesh, form: Form, scale: Vec3) -> Result<Self, ClErrorKind> {
        let vertices = positions_of(mesh);
        let rule = format_args!("at most {MOST_KNOTS}");
        ClErrorKind::require(
            vertices.len() <= MOST_KNOTS,
            "Mesh's vertices",
            rule,
            vertices.len(),
        )?;
        let triangles = triangles_of(mesh)?;
        let corners = || triangles.iter().flatten().map(|corner| corner * scale);
        let extent = corners().fold(Vec3::MIN, Vec3::max) - corners().fold(Vec3::MAX, Vec3::min);
        let size = extent.max_element();
        ClErrorKind::require_range("Mesh's size", [size], SIZES)?;

        let mut welder = Welder::new(size);
        let welded =
            Vec::from_iter(vertices.iter().map(|it| welder.index_of(Vec3::from(*it) * scale)));
        let triangles = Vec::from_iter(
            triangles.iter().map(|corners| corners.map(|corner| welder.index_of(corner * scale))),
        );
        // The far edge of each triangle at each point. A face's copy for its back is left out.
        let (mut fans, mut seen) = (vec![Vec::new(); welder.points.len()], HashSet::new());
        for [a, b, c] in triangles {
            let mut sorted = [a, b, c];
            sorted.sort_unstable();
            if a != b && b != c && c != a && seen.insert(sorted) {
                for [own, from, to] in [[a, b, c], [b, c, a], [c, a, b]] {
                    fans[own as usize].push([from as usize, to as usize]);
                }
            }
        }
        let used = Vec::from_iter((0..fans.len()).filter(|point| !fans[*point].is_empty()));
        ClErrorKind::require(!used.is_empty(), "Mesh's triangles", "more than slivers", 0)?;
        let mut knot_at = vec![0; fans.len()];
        used.iter().enumerate().for_each(|(knot, point)| knot_at[*point] = knot);
        let ring = |&point: &usize| {
            let ring = ring_of(point, &fans[point], &welder.points, form)?;
            Ok(ring.into_iter().map(|spoke| Spoke { to: knot_at[spoke.to], ..spoke }).collect())
        };
        Ok(Self {
            form,
            points: used.iter().map(|point| welder.points[*point]).collect(),
            rings: used.iter().map(ring).collect::<Result<_, ClErrorKind>>()?,
            knot_of: welded.iter().map(|point| knot_at[*point as usize] as u32).collect(),
            size,
        })
    }

    pub fn offsets(&self, knot: usize) -> impl Iterator<Item = Vec3> + Clone {
        self.rings[knot].iter().map(move |spoke| self.points[spoke.to] - self.points[knot])
    }

    /// The normal of each triangle at a knot, as long as twice its area.
    pub fn faces(&self, knot: usize) -> impl Iterator<Item = Vec3> {
        let before = self.offsets(knot).last().into_iter().chain(self.offsets(knot));
        (before.zip(self.offsets(knot)).zip(&self.rings[knot]))
            .filter(|(_, spoke)| spoke.ends_triangle)
            .map(|((from, to), _)| from.cross(to))
    }

    /// With Z along a knot's normal and X towards its first link, as `frame_of` in `draw.clh`.
    pub fn frame(&self, knot: usize) -> Mat3 {
        let z = self.faces(knot).sum::<Vec3>().normalize_or(Vec3::Z);
        let side = self.offsets(knot).next().unwrap_or_default();
        let x = z.cross(side).cross(z).normalize_or(z.any_orthonormal_vector());
        Mat3::from_cols(x, z.cross(x), z)
    }
}

/// Empty if they cannot be read, which `triangles_of` explains.
pub(super) fn positions_of(mesh: &Mesh) -> &[[f32; 3]] {
    let positions = mesh.try_attribute(Mesh::ATTRIBUTE_POSITION).ok();
    positions.and_then(|all| all.as_float3()).unwrap_or_default()
}

/// Puts the neighbours of a point in the order of its `fan` of triangles, as far as they have one.
fn ring_of(
    own: usize,
    fan: &[[usize; 2]],
    points: &[Vec3],
    form: Form,
) -> Result<Vec<Spoke>, ClErrorKind> {
    let at = points[own];
    let mut left = fan.as_flattened().to_vec();
    left.sort_unstable();
    left.dedup();
    if left.len() > MOST_LINKS {
        let problem = format!("has more than {MOST_LINKS} edges at the vertex {at}");
        return Err(ClErrorKind::invalid("Mesh", problem));
    }
    let mut order: Vec<usize> = Vec::new();
    while !left.is_empty() {
        let follows = |next: &usize| order.last().is_some_and(|last| fan.contains(&[*last, *next]));
        let opens = |next: &usize| fan.iter().all(|[_, to]| to != next);
        let next = left.iter().position(follows).or_else(|| left.iter().position(opens));
        order.push(left.remove(next.unwrap_or(0)));
    }
    let spoke = |(&before, &to): (&usize, &usize)| {
        let facing = fan.iter().filter(|edge| edge.contains(&to)).map(|[a, b]| points[a + b - to]);
        let cosines =
            facing.map(|from| (at - from).normalize().dot((points[to] - from).normalize()));
        let is_square = |cosine: &f32| cosine.abs() < DIAGONAL_COSINE;
        Spoke {
            to,
            length: at.distance(points[to]),
            ends_triangle: fan.contains(&[before, to]),
            is_diagonal: form == Form::Sheet && cosines.filter(is_square).count() == 2,
        }
    };
    let ring = Vec::from_iter(order.last().into_iter().chain(&order).zip(&order).map(spoke));
    let is_closed = ring.len() == fan.len() && ring.iter().all(|spoke| spoke.ends_triangle);
    if form == Form::Solid && !is_closed {
        let problem = format!("must be one closed surface for a soft body, but is not at {at}");
        return Err(ClErrorKind::invalid("Mesh", problem));
    }
    Ok(ring)
}
