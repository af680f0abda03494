//! The device's copy of the world.

use std::ops::Range;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClDeviceLost, ClQueue, ClTable, KernelArgs, Refused};
use bytemuck::Pod;

use crate::{
    ColliderRow, ForceField, PlacedField, Samples, SimCollider, SimLayers, hierarchy::Node,
};

/// Every force field and collider on the device, up to date after `ClSystems::Prepare`.
#[derive(Resource, Default)]
pub struct SimWorld {
    /// Grids, heights and triangles.
    pub samples: Samples,
    /// These two are as they act and move over the frame, and over its fixed steps.
    pub(crate) fields: [Mirror<PlacedField>; 2],
    pub(crate) colliders: [Colliders; 2],
    /// Their rows for one of several steps, if any of them moves.
    step_rows: Option<ClTable<ColliderRow>>,
    /// The rigid bodies as they move over this frame. The physics sets them.
    pub frame_bodies: BodyColliders,
    /// The same over the last fixed step.
    pub step_bodies: BodyColliders,
}

/// Gives a kernel entity the arguments for `SIM_WORLD_PARAMETERS`, of `<bevy_opencl/world.clh>`.
#[derive(Component, Reflect, Clone, Copy, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
pub struct SimWorldArgs;

/// Colliders that kernels move.
#[derive(Clone, Debug)]
pub struct BodyColliders {
    /// One for each item of the hierarchy.
    pub rows: ClBuffer<ColliderRow>,
    /// A hierarchy of boxes, as `next_item` in `triangles.clh` walks it.
    pub nodes: ClBuffer<[Vec4; 2]>,
    /// How many of those there are.
    pub node_count: u32,
}

impl Default for BodyColliders {
    fn default() -> Self {
        Self { rows: ClBuffer::zeroed(0), nodes: ClBuffer::zeroed(0), node_count: 0 }
    }
}

#[derive(Default)]
pub(crate) struct Colliders {
    /// Planes come first, and are not among the nodes.
    pub table: Mirror<ColliderRow>,
    /// The one with the [`SimCollider`], for each row.
    pub entities: Vec<Entity>,
    pub plane_count: u32,
    pub nodes: Mirror<Node>,
}

impl SimWorld {
    /// Sets the arguments for `SIM_WORLD_PARAMETERS`, of `<bevy_opencl/world.clh>`. Call it every
    /// frame, after `ClSystems::Prepare`.
    pub fn add_to(&self, args: &mut KernelArgs) {
        self.add_with(0, &self.frame_bodies, args);
    }

    /// The same for an entity with [`FixedStepCollisions`](crate::FixedStepCollisions). Phases 0 to
    /// 1 are then the [steps that are due](crate::SimClock::steps_due).
    pub fn add_fixed_to(&self, args: &mut KernelArgs) {
        self.add_with(1, &self.frame_bodies, args);
    }

    /// Prepares [`add_step_to`](Self::add_step_to) for the `nth` of the steps that are `due`.
    pub fn open_step(&mut self, queue: &mut ClQueue, nth: u32, due: u32) -> Result<(), Refused> {
        let rows = &self.colliders[1].table.rows;
        if due == 1 || rows.iter().all(|row| row.size.w == 0.0) {
            self.step_rows = None;
            return Ok(());
        }
        let phases = [nth, nth + 1].map(|at| at as f32 / due as f32);
        let rows = rows.iter().map(|row| row.between(phases)).collect();
        self.step_rows.get_or_insert_default().upload(queue, rows)
    }

    /// Sets the arguments so that phases 0 to 1 are the step that was last opened.
    pub fn add_step_to(&self, args: &mut KernelArgs) {
        self.add_with(1, &self.step_bodies, args);
        args.set("world_colliders", self.step_colliders());
    }

    /// The argument `world_colliders` among those.
    pub fn step_colliders(&self) -> &ClBuffer<ColliderRow> {
        self.step_rows.as_ref().unwrap_or(&self.colliders[1].table.table).buffer()
    }

    /// It changes whenever the force fields or the colliders of the fixed steps do.
    pub fn edits(&self) -> [u32; 2] {
        [self.fields[1].edits, self.colliders[1].table.edits]
    }

    /// Whether any collider of the fixed steps is a heightfield or a mesh.
    pub fn has_sheets(&self) -> bool {
        let is_sheet =
            |row: &ColliderRow| row.kind >= crate::collider_row::Kind::Heightfield as u32;
        self.colliders[1].table.rows.iter().any(is_sheet)
    }

    /// The entity of each collider row in those arguments.
    pub fn fixed_colliders(&self) -> impl ExactSizeIterator<Item = Entity> {
        self.colliders[1].table.rows.iter().map(ColliderRow::entity)
    }

    /// The same, but never a [`ColliderOwner`](crate::ColliderOwner).
    pub fn fixed_parts(&self) -> &[Entity] {
        &self.colliders[1].entities
    }

    fn add_with(&self, clock: usize, bodies: &BodyColliders, args: &mut KernelArgs) {
        let (fields, Colliders { table, plane_count, nodes, .. }) =
            (&self.fields[clock], &self.colliders[clock]);
        let counts = [
            fields.rows.len(),
            *plane_count as usize,
            nodes.rows.len(),
            bodies.node_count as usize,
        ];
        args.set("world_fields", fields.table.buffer());
        args.set("world_colliders", table.table.buffer());
        args.set("world_nodes", nodes.table.buffer());
        args.set("world_bodies", &bodies.rows);
        args.set("world_body_nodes", &bodies.nodes);
        args.set("world_samples", self.samples.buffer());
        args.set("world_counts", UVec4::from(counts.map(|count| count as u32)));
    }

    /// The layers that have any force field.
    pub fn field_layers(&self) -> SimLayers {
        SimLayers(self.fields[0].rows.iter().fold(0, |layers, field| layers | field.layers))
    }

    /// Those that have a field which does more than kill in the fixed steps.
    pub fn pushing_layers(&self) -> SimLayers {
        let pushing = self.fields[1].rows.iter().filter(|field| !field.kills());
        SimLayers(pushing.fold(0, |layers, field| layers | field.layers))
    }
}

/// A list and its copy on the device.
pub(crate) struct Mirror<T> {
    pub rows: Vec<T>,
    table: ClTable<T>,
    is_stale: bool,
    /// The only rows to send, unless it is all stale.
    patched: Option<Range<usize>>,
    edits: u32,
}

impl<T: Pod> Default for Mirror<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), table: default(), is_stale: false, patched: None, edits: 0 }
    }
}

impl<T: Pod + Send + Sync> Mirror<T> {
    pub fn set(&mut self, rows: Vec<T>) {
        if bytemuck::cast_slice::<T, u8>(&rows) != bytemuck::cast_slice::<T, u8>(&self.rows) {
            (self.is_stale, self.edits) = (true, self.edits.wrapping_add(1));
        }
        self.rows = rows;
    }

    pub fn set_row(&mut self, place: usize, row: T) {
        if bytemuck::bytes_of(&row) != bytemuck::bytes_of(&self.rows[place]) {
            let Range { start, end } = self.patched.take().unwrap_or(place..place);
            self.patched = Some(start.min(place)..end.max(place + 1));
            (self.rows[place], self.edits) = (row, self.edits.wrapping_add(1));
        }
    }

    fn upload(&mut self, queue: &mut ClQueue) -> Result<(), Refused> {
        // A buffer that waits for someone's build must not hold up everyone's simulations.
        if self.is_stale || queue.is_waiting(self.table.buffer().untyped()) {
            self.table.upload(queue, self.rows.clone())?;
        } else if let Some(patched) = self.patched.clone() {
            queue.write(self.table.buffer(), patched.start, self.rows[patched].to_vec())?;
        }
        (self.is_stale, self.patched) = (false, None);
        Ok(())
    }
}

pub(crate) fn is_in_use(
    world: Res<SimWorld>,
    entities: Query<(), Or<(With<ForceField>, With<SimCollider>)>>,
) -> bool {
    let is_empty = world.fields.iter().all(|it| it.rows.is_empty())
        && world.colliders.iter().all(|it| it.table.rows.is_empty());
    !(is_empty && world.samples.buffer().is_empty() && entities.is_empty())
}

pub(crate) fn upload(mut world: ResMut<SimWorld>, mut queue: ResMut<ClQueue>) -> Result {
    world.samples.upload(&mut queue)?;
    world.fields.iter_mut().try_for_each(|fields| fields.upload(&mut queue))?;
    // The physics replaces them likewise, if it has any.
    let bodies = &world.frame_bodies;
    if bodies.node_count == 0 && queue.is_waiting(bodies.rows.untyped()) {
        world.frame_bodies = default();
    }
    for Colliders { table, nodes, .. } in &mut world.colliders {
        table.upload(&mut queue).and(nodes.upload(&mut queue))?;
    }
    Ok(())
}

pub(crate) fn pass_to_kernels(
    world: Res<SimWorld>,
    kernels: Query<&mut KernelArgs, With<SimWorldArgs>>,
) {
    kernels.into_iter().for_each(|mut args| world.add_to(&mut args));
}

pub(crate) fn upload_again_if_reset(_: On<ClDeviceLost>, mut world: ResMut<SimWorld>) {
    world.samples.forget_uploads();
    world.fields.iter_mut().for_each(|fields| fields.is_stale = true);
    for Colliders { table, nodes, .. } in &mut world.colliders {
        (table.is_stale, nodes.is_stale) = (true, true);
    }
}
