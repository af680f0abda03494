use bevy::{
    camera::visibility::NoFrustumCulling,
    mesh::{MeshVertexAttribute, VertexFormat},
    prelude::*,
};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, runtime::UntypedBuffer};
use bytemuck::Pod;

use super::{
    DrivesAsset, MeshSpan, Output, Target, drives,
    layout::{Layout, Rows},
};

/// Keeps attributes of a [`Mesh`] equal to buffers, on the GPU. The mesh gives the indices and the
/// other attributes, and its own data is not changed.
///
/// Bevy's bounds come from that data, so this entity is not frustum-culled. Give any other that
/// draws the mesh `NoFrustumCulling` too.
#[derive(Component, Clone, Debug)]
#[require(DrivesAsset, NoFrustumCulling)]
pub struct ClMesh {
    asset: Handle<Mesh>,
    attributes: Vec<(MeshVertexAttribute, UntypedBuffer)>,
}

drives!(ClMesh, Mesh);

impl ClMesh {
    /// Drives no attribute yet.
    pub fn new(mesh: Handle<Mesh>) -> Self {
        Self { asset: mesh, attributes: Vec::new() }
    }

    /// Takes an attribute that the mesh has from `buffer`, which has a value for each vertex. One of
    /// 12 bytes, such as a position, can also come from elements of 16, such as `float4`.
    #[must_use]
    pub fn with<T: Pod>(mut self, attribute: MeshVertexAttribute, buffer: &ClBuffer<T>) -> Self {
        self.attributes.retain(|(existing, _)| existing.id != attribute.id);
        self.attributes.push((attribute, buffer.untyped().clone()));
        self
    }
}

impl Output for ClMesh {
    fn lay_out(&self, mesh: &Mesh) -> Result<Layout, ClErrorKind> {
        let invalid = |problem: String| ClErrorKind::invalid("ClMesh", problem);
        let unreadable =
            |_| invalid("needs a mesh with `RenderAssetUsages::MAIN_WORLD`".to_owned());
        let present: Vec<_> =
            mesh.try_attributes().map_err(unreadable)?.map(|(found, _)| found).collect();
        let (count, stride) = (mesh.count_vertices(), mesh.get_vertex_size() as usize);
        ClErrorKind::require(count > 0, "ClMesh", "given a mesh with vertices", count)?;
        ClErrorKind::require(stride % 4 == 0, "ClMesh", "given vertices of whole words", stride)?;

        let mut parts = Vec::new();
        if present.len() > self.attributes.len() {
            let own_data = ClBuffer::from_vec(mesh.create_packed_vertex_buffer_data());
            parts.push(Rows::whole(own_data.untyped()));
        }
        for (attribute, source) in &self.attributes {
            let (name, size) = (attribute.name, source.byte_len());
            let place = present.iter().position(|found| found.id == attribute.id);
            let place = place
                .ok_or_else(|| invalid(format!("drives `{name}`, which the mesh does not have")))?;
            let width = present[place].format.size() as usize;
            // Mere totals would let a `Vec4` for each vertex pass as a third more of `Vec3`.
            let is_padded = width == 12 && source.element_size() == 16 && source.len() == count;
            let is_exact = size == count * width && width.is_multiple_of(source.element_size());
            if !is_exact && !is_padded {
                return Err(invalid(format!(
                    "needs {count} values of {width} bytes for `{name}`, but was given {source:?}"
                )));
            }
            let format = present[place].format;
            if !source.scalar_type().is_none_or(|scalar| can_hold(format, scalar)) {
                return Err(invalid(format!(
                    "needs {format:?} for `{name}`, but was given {source:?}"
                )));
            }
            let offset =
                present[..place].iter().map(|earlier| earlier.format.size() as usize).sum();
            parts.push(Rows { source: source.clone(), count, width, offset, stride });
        }
        let span =
            MeshSpan { mesh: self.asset.id(), vertices: count as u32, stride: stride as u32 / 4 };
        let target = Target::Meshes([span].into());
        Ok(Layout { target, size: count * stride, parts })
    }
}

/// Whether OpenCL C's `scalar` keeps its meaning in `format`.
fn can_hold(format: VertexFormat, scalar: &str) -> bool {
    use VertexFormat::*;
    match format {
        Float32 | Float32x2 | Float32x3 | Float32x4 => scalar == "float",
        Uint32 | Uint32x2 | Uint32x3 | Uint32x4 => scalar == "uint",
        Sint32 | Sint32x2 | Sint32x3 | Sint32x4 => scalar == "int",
        Float64 | Float64x2 | Float64x3 | Float64x4 => scalar == "double",
        // Kernels pack narrow values into integers of any width.
        _ => !matches!(scalar, "float" | "double"),
    }
}
