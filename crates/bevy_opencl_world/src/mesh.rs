//! What simulations work out from meshes.

use std::sync::{Arc, OnceLock};

use bevy::{
    mesh::PrimitiveTopology, platform::collections::HashMap, prelude::*,
    tasks::AsyncComputeTaskPool,
};
use bevy_opencl_ecs::ClErrorKind;

use crate::{
    MAX_MAGNITUDE,
    grid::cell_of,
    hierarchy::{self, Node},
};

const MAX_TRIANGLES: usize = 4_000_000;
/// A larger collider is prepared in the background, and acts from a few frames later.
const MOST_TRIANGLES_AT_ONCE: usize = 20_000;
/// Along each axis of a distance field. It matches `world.clh`.
const FIELD_CELLS: u32 = 32;

/// Something made from each mesh's triangles, and made again when the mesh changes.
#[derive(Resource)]
pub struct MeshCache<T> {
    entries: HashMap<AssetId<Mesh>, Entry<T>>,
    /// Counts the changes to meshes that are in use.
    pub(crate) edits: u32,
}

struct Entry<T> {
    made: Result<T, ClErrorKind>,
    was_asked_for: bool,
    is_stale: bool,
}

impl<T> Default for MeshCache<T> {
    fn default() -> Self {
        Self { entries: default(), edits: 0 }
    }
}

impl<T: Send + Sync + 'static> MeshCache<T> {
    /// Adds the resource, and follows changes to meshes.
    pub fn plugin(app: &mut App) {
        let is_used = |cache: Res<Self>| !cache.entries.is_empty();
        let follow = |mut cache: ResMut<Self>, mut events: MessageReader<AssetEvent<Mesh>>| {
            for event in events.read() {
                if let AssetEvent::Modified { id } = event
                    && let Some(entry) = cache.entries.get_mut(id)
                {
                    entry.is_stale = true;
                    cache.edits = cache.edits.wrapping_add(1);
                }
            }
        };
        app.init_resource::<Self>().add_systems(Last, follow.run_if(is_used));
    }

    /// What `make` gives for the triangles of a mesh that have any area. `None` while it loads.
    pub fn get(
        &mut self,
        id: AssetId<Mesh>,
        meshes: &Assets<Mesh>,
        make: impl FnOnce(Vec<[Vec3; 3]>) -> T,
    ) -> Result<Option<&T>, ClErrorKind> {
        let is_due = self.entries.get(&id).is_none_or(|entry| entry.is_stale);
        if let Some(mesh) = is_due.then(|| meshes.get(id)).flatten() {
            let made = triangles_of(mesh).map(make);
            self.entries.insert(id, Entry { made, was_asked_for: true, is_stale: false });
        }
        let Some(entry) = self.entries.get_mut(&id) else { return Ok(None) };
        entry.was_asked_for = true;
        entry.made.as_ref().map(Some).map_err(Clone::clone)
    }

    /// Forgets the meshes that have not been asked for since the last call.
    pub fn drop_unasked(&mut self) {
        self.entries.retain(|_, entry| std::mem::take(&mut entry.was_asked_for));
    }
}

/// The triangles of a mesh that have any area.
pub fn triangles_of(mesh: &Mesh) -> Result<Vec<[Vec3; 3]>, ClErrorKind> {
    let unreadable = |error| ClErrorKind::invalid("Mesh", format!("cannot be read: {error}"));
    let is_unindexed = mesh.primitive_topology() == PrimitiveTopology::TriangleList
        && mesh.try_indices_option().is_ok_and(|indices| indices.is_none());
    let positions =
        mesh.try_attribute(Mesh::ATTRIBUTE_POSITION).ok().and_then(|all| all.as_float3());
    let mut triangles: Vec<[Vec3; 3]> = match positions.filter(|_| is_unindexed) {
        Some(positions) => positions.as_chunks().0.iter().map(|all| all.map(Vec3::from)).collect(),
        None => mesh.triangles().map_err(unreadable)?.map(|triangle| triangle.vertices).collect(),
    };
    let coordinates = bytemuck::cast_slice(&triangles).iter().copied();
    ClErrorKind::require_range("Mesh's positions", coordinates, -MAX_MAGNITUDE..=MAX_MAGNITUDE)?;
    triangles.retain(|[a, b, c]| (b - a).cross(c - a).try_normalize().is_some());
    let (count, rule) = (triangles.len(), format_args!("from 1 to {MAX_TRIANGLES}"));
    ClErrorKind::require((1..=MAX_TRIANGLES).contains(&count), "Mesh's triangles", rule, count)?;
    Ok(triangles)
}

/// A mesh as a collider. The distance field finds the particles that are near it, and the triangles
/// then give exact answers, so results do not depend on when the field is ready.
pub(crate) struct MeshSurface(Arc<(OnceLock<TriangleTree>, OnceLock<Arc<[f32]>>)>);

pub(crate) struct TriangleTree {
    /// The nodes of a hierarchy, and then its triangles.
    pub block: Arc<[f32]>,
    pub triangles: u32,
    pub root: Node,
}

impl MeshSurface {
    pub fn new(triangles: Vec<[Vec3; 3]>) -> Self {
        let surface = Self(default());
        if triangles.len() <= MOST_TRIANGLES_AT_ONCE {
            surface.0.0.get_or_init(|| TriangleTree::new(&triangles));
        }
        let wanted = Arc::downgrade(&surface.0);
        let bake = async move {
            let Some(surface) = wanted.upgrade() else { return };
            let block = &surface.0.get_or_init(|| TriangleTree::new(&triangles)).block;
            let nodes = bytemuck::cast_slice(&block[..block.len() - 9 * triangles.len()]);
            surface.1.get_or_init(|| distance_field(nodes, &triangles));
        };
        AsyncComputeTaskPool::get().spawn(bake).detach();
        surface
    }

    pub fn tree(&self) -> Option<&TriangleTree> {
        self.0.0.get()
    }

    pub fn distances(&self) -> Option<&Arc<[f32]>> {
        self.0.1.get()
    }
}

impl TriangleTree {
    fn new(triangles: &[[Vec3; 3]]) -> Self {
        let bounds = |&[a, b, c]: &[Vec3; 3]| Aabb3d {
            min: a.min(b).min(c).into(),
            max: a.max(b).max(c).into(),
        };
        let boxes = Vec::from_iter(triangles.iter().map(bounds));
        let mut nodes = hierarchy::build(&boxes);
        hierarchy::refit(&mut nodes, &boxes);
        let block = [bytemuck::cast_slice(&nodes), bytemuck::cast_slice(triangles)].concat();
        Self { block: block.into(), triangles: triangles.len() as u32, root: nodes[0] }
    }
}

/// For each cell of the mesh's bounds, a distance that no point of the cell is nearer than.
fn distance_field(nodes: &[Node], triangles: &[[Vec3; 3]]) -> Arc<[f32]> {
    let Node { low, high, .. } = nodes[0];
    let cell = (high - low) / FIELD_CELLS as f32;
    let (mut last_point, mut nearest) = (low, (high - low).length());
    let clearance = |index| {
        let point = low + (cell_of(index, UVec3::splat(FIELD_CELLS)).as_vec3() + 0.5) * cell;
        // Starting from the last answer prunes most of the tree.
        nearest += point.distance(std::mem::replace(&mut last_point, point));
        let mut at = 0;
        while let Some(node) = nodes.get(at) {
            let to_box = point.distance(point.clamp(node.low, node.high));
            if let Some([a, b, c]) = node.item().filter(|_| to_box < nearest).map(|i| triangles[i])
            {
                let to_plane = (point - a).dot((b - a).cross(c - a).normalize()).abs();
                nearest = nearest.min(to_box.max(to_plane));
            }
            at = if to_box < nearest { at + 1 } else { node.skip as usize };
        }
        (nearest - 0.51 * cell.length()).max(0.0)
    };
    (0..FIELD_CELLS.pow(3)).map(clearance).collect()
}
