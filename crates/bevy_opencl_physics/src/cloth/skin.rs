//! Ties the vertices of a drawn mesh to the knots that they follow.

use std::{f32::consts::TAU, sync::Arc};

use bevy::{
    asset::RenderAssetUsages,
    mesh::{Indices, MeshVertexAttribute, PrimitiveTopology, VertexFormat},
    prelude::*,
};
use bevy_opencl_ecs::ClErrorKind;

use super::shape::Shape;

const TUBE_SIDES: u32 = 10;

pub(super) struct Skin {
    /// As `draw_cloth` reads it.
    pub block: Arc<[f32]>,
    pub vertices: u32,
    /// In words.
    pub stride: u32,
    pub normal_at: u32,
    /// Or `u32::MAX`.
    pub tangent_at: u32,
}

impl Skin {
    /// For the mesh that `shape` was made from at a `scale`. It gives the mesh normals if it has
    /// none.
    pub fn of_mesh(mesh: &mut Mesh, shape: &Shape, scale: Vec3) -> Result<Self, ClErrorKind> {
        let net = &shape.net;
        if !mesh.contains_attribute(Mesh::ATTRIBUTE_NORMAL) {
            let normal = |knot: &u32| (net.frame(*knot as usize).z_axis * scale).normalize();
            mesh.insert_attribute(
                Mesh::ATTRIBUTE_NORMAL,
                Vec::from_iter(net.knot_of.iter().map(normal)),
            );
        }
        Self::new(mesh, &net.knot_of, |knot, [position, normal, tangent]| {
            let to_frame = net.frame(knot).transpose();
            [position * scale - net.points[knot], normal / scale, tangent * scale]
                .map(|it| to_frame * it)
        })
    }

    /// A tube with rounded ends, and its skin.
    pub fn of_rope(shape: &Shape, radius: f32) -> Result<(Mesh, Self), ClErrorKind> {
        let last = shape.count() as u32 - 1;
        // Each is a knot, and how far round to the rope's axis its normals lean.
        let rings = ([(0, -1.0), (0, -0.7)].into_iter())
            .chain((0..=last).map(|knot| (knot, 0.0_f32)))
            .chain([(last, 0.7), (last, 1.0)]);
        let (mut knots, mut normals, mut tangents, mut uvs) = (vec![], vec![], vec![], vec![]);
        for (knot, lean) in rings {
            for side in 0..=TUBE_SIDES {
                let share = side as f32 / TUBE_SIDES as f32;
                let outward = Vec2::from_angle(TAU * share);
                knots.push(knot);
                normals.push((outward * (1.0 - lean * lean).sqrt()).extend(lean));
                tangents.push(outward.perp().extend(0.0).extend(-1.0));
                uvs.push(vec2(share, (knot as f32 * shape.edge / radius + lean) / TAU));
            }
        }
        let quad = |first: u32| {
            [0, 1, TUBE_SIDES + 1, 1, TUBE_SIDES + 2, TUBE_SIDES + 1].map(|it| first + it)
        };
        let firsts = (0..last + 4)
            .flat_map(|ring| (0..TUBE_SIDES).map(move |it| ring * (TUBE_SIDES + 1) + it));
        let mesh = Mesh::new(PrimitiveTopology::TriangleList, RenderAssetUsages::default())
            .with_inserted_attribute(
                Mesh::ATTRIBUTE_POSITION,
                Vec::from_iter(normals.iter().map(|it| it * radius)),
            )
            .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, normals)
            .with_inserted_attribute(Mesh::ATTRIBUTE_TANGENT, tangents)
            .with_inserted_attribute(Mesh::ATTRIBUTE_UV_0, uvs)
            .with_inserted_indices(Indices::U32(firsts.flat_map(quad).collect()));
        let skin = Self::new(&mesh, &knots, |_, vectors| vectors)?;
        Ok((mesh, skin))
    }

    /// `to_frame` takes a vertex's position, normal and tangent to the frame of its knot.
    fn new(
        mesh: &Mesh,
        knots: &[u32],
        to_frame: impl Fn(usize, [Vec3; 3]) -> [Vec3; 3],
    ) -> Result<Self, ClErrorKind> {
        let size = mesh.get_vertex_size() as usize;
        ClErrorKind::require(size.is_multiple_of(4), "Mesh's vertex size", "whole words", size)?;
        let word_of = |wanted: MeshVertexAttribute, format: VertexFormat| {
            let earlier = mesh.attributes().take_while(|(it, _)| it.id != wanted.id);
            let word = earlier.map(|(it, _)| it.format.size() as usize).sum::<usize>() / 4;
            let found =
                mesh.attributes().find(|(it, _)| it.id == wanted.id).map(|(it, _)| it.format);
            let is_plain = found.is_none_or(|found| found == format);
            ClErrorKind::require(is_plain, wanted.name, format_args!("{format:?}"), found)?;
            Ok::<_, ClErrorKind>(found.map(|_| word))
        };
        let words = [
            word_of(Mesh::ATTRIBUTE_POSITION, VertexFormat::Float32x3)?,
            word_of(Mesh::ATTRIBUTE_NORMAL, VertexFormat::Float32x3)?,
            word_of(Mesh::ATTRIBUTE_TANGENT, VertexFormat::Float32x4)?,
        ];
        let mut packed =
            bytemuck::pod_collect_to_vec::<_, f32>(&mesh.create_packed_vertex_buffer_data());
        let mut block = Vec::new();
        for (vertex, &knot) in packed.chunks_mut(size / 4).zip(knots) {
            let vectors =
                words.map(|at| at.map_or(Vec3::ZERO, |at| Vec3::from_slice(&vertex[at..])));
            for (at, vector) in words.into_iter().zip(to_frame(knot as usize, vectors)) {
                at.into_iter().for_each(|at| vector.write_to_slice(&mut vertex[at..]));
            }
            block.push(f32::from_bits(knot));
            block.extend_from_slice(vertex);
        }
        block.resize(block.len().next_multiple_of(4), 0.0);
        let [_, normal_at, tangent_at] = words.map(|at| at.map_or(u32::MAX, |at| at as u32));
        let (vertices, stride) = (knots.len() as u32, size as u32 / 4);
        Ok(Self { block: block.into(), vertices, stride, normal_at, tangent_at })
    }
}
