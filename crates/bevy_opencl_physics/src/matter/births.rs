//! Turns fills, nozzles and added particles into runs for the device.

use bevy::{
    math::{DAffine3, DVec3},
    prelude::*,
};
use bevy_opencl_ecs::{ClBuffer, ClErrorKind};
use bytemuck::{Pod, Zeroable};

use super::{
    MatterFull, MatterNozzle,
    lattice::{Lattice, Row, volume_of},
    orders::{Order, check_velocity},
    simulation::Slot,
    step::Stepper,
    store::Store,
};

/// In spacings. It matches `lists.clh`.
const FARTHEST: f64 = (1 << 24) as f64;

/// `Run` in `births.clh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    home: IVec4,
    start_and_jitter: Vec4,
    stride_and_scatter: Vec4,
    motion: Vec4,
    first: u32,
    avoids_solids: u32,
    padding: [u32; 2],
}

/// Particles that are added together or not at all.
struct Batch {
    rows: Vec<(Row, Vec3)>,
    jitter: f32,
    /// The share by which speeds differ.
    scatter: f32,
    avoids_solids: bool,
}

/// How deep a frame's batches are, in spacings times gravity.
struct Stack {
    low: f64,
    high: f64,
    /// Of each one's own depth, which is less if there are gaps between them.
    sum: f64,
    has_grains: bool,
}

impl Default for Stack {
    fn default() -> Self {
        Self { low: f64::MAX, high: f64::MIN, sum: 0.0, has_grains: false }
    }
}

impl Stack {
    fn add(&mut self, heights: impl Iterator<Item = f64> + Clone, deepest: f64, is_grains: bool) {
        let (low, high) =
            (heights.clone().fold(f64::MAX, f64::min), heights.fold(f64::MIN, f64::max));
        (self.low, self.high) = (self.low.min(low), self.high.max(high));
        self.sum += (high - low).min(deepest);
        self.has_grains |= is_grains;
    }
}

impl Stepper<'_, '_> {
    /// Fills the orders' shapes, and adds their particles.
    pub(super) fn bear_all(&mut self, orders: &mut [Order]) {
        let mut stack = Stack::default();
        orders.iter_mut().for_each(|order| self.bear_once(order, &mut stack));
        // Measuring would find out too late that a deep fill needs to be stiff.
        let (scale, depth) = (self.scale(), stack.sum.min(stack.high - stack.low).max(0.0) as f32);
        if depth > 0.0 {
            let needed = scale.substeps_for_column(depth * scale.spacing, !stack.has_grains);
            self.simulation.pace.demand = self.simulation.pace.demand.max(needed);
        }
    }

    fn bear_once(&mut self, order: &mut Order, stack: &mut Stack) {
        let spacing = f64::from(self.simulation.spacing);
        if let Some((mut triangles, velocity)) = order.fill.take() {
            triangles.iter_mut().flatten().for_each(|corner| *corner /= spacing);
            let filled = self.fill(order, &triangles, velocity, stack);
            self.checked(order.entity, filled);
        }
        let mut rows = Vec::new();
        for [position, velocity] in std::mem::take(&mut order.added) {
            let reach = (FARTHEST * spacing) as f32;
            let checked =
                ClErrorKind::require_range("position", position.to_array(), -reach..=reach)
                    .and(check_velocity("velocity", velocity))
                    .map_err(|error| error.within("Matter::add"));
            let row = Row { start: position.as_dvec3() / spacing, stride: DVec3::ZERO, count: 1 };
            rows.extend(self.checked(order.entity, checked).map(|()| (row, velocity)));
        }
        // Enough that particles at one point find a way apart.
        let borne = self.bear(
            order,
            Batch { rows, jitter: 1e-4, scatter: 0.0, avoids_solids: false },
            stack,
        );
        self.checked(order.entity, borne);
    }

    fn fill(
        &mut self,
        order: &Order,
        shape: &[[DVec3; 3]],
        velocity: Vec3,
        stack: &mut Stack,
    ) -> Result<(), ClErrorKind> {
        let volume = volume_of(shape);
        self.check_room(order, volume * 0.8)?;
        let (lattice, to_world) = (self.lattice_of(order), self.to_world(order)?);
        let rows = lattice.fill(shape)?;
        let rule = format_args!("large enough for a particle {} m across", self.simulation.spacing);
        let count: f64 = rows.iter().map(|row| f64::from(row.count)).sum();
        let is_faithful = (1.0..=1.5 * volume + 8.0).contains(&count);
        ClErrorKind::require(is_faithful, "MatterFill", rule, format_args!("too thin"))?;

        let rows = rows.into_iter().map(|row| (placed(row, to_world), velocity)).collect();
        self.bear(
            order,
            Batch { rows, jitter: lattice.jitter(), scatter: 0.0, avoids_solids: true },
            stack,
        )
    }

    /// Pours what leaves the order's nozzle in a step.
    pub(super) fn pour(&mut self, order: &Order) -> Result<(), ClErrorKind> {
        let Some(MatterNozzle { radius, speed }) = order.nozzle else { return Ok(()) };
        let (lattice, to_world, scale) =
            (self.lattice_of(order), self.to_world(order)?, self.scale());
        let radius = f64::from(radius / scale.spacing);
        let length = f64::from(speed * scale.step / scale.spacing);
        self.check_room(order, 2.5 * radius * radius * length.max(0.5))?;
        let Slot { poured, discs, .. } = &mut self.simulation.slots[order.slot];
        discs.take_if(|(known, _)| *known != radius);
        let (_, (radius, pitch)) = *discs.get_or_insert_with(|| (radius, lattice.nozzle(radius)));
        let (before, after) = (*poured, *poured + length / pitch);
        // Layers repeat after two.
        *poured = after % 2.0;
        let velocity = order.pose.rotation * Vec3::NEG_Y * speed;
        let mut rows = Vec::new();
        for layer in before.ceil() as i64..after.ceil() as i64 {
            // Ahead of the disc, where the last step's have moved on from.
            let ahead = DVec3::NEG_Y * (after - layer as f64) * pitch;
            let moved = |row: Row| Row { start: row.start + ahead, ..row };
            let disc = lattice.disc(radius, layer).into_iter();
            rows.extend(disc.map(|row| (placed(moved(row), to_world), velocity)));
        }
        // Or grains would fall as separate discs.
        let scatter = if self.is_fluid(order) { 0.0 } else { 0.06 };
        self.bear(
            order,
            Batch { rows, jitter: 0.02, scatter, avoids_solids: false },
            &mut default(),
        )
    }

    fn is_fluid(&self, order: &Order) -> bool {
        self.simulation.slots[order.slot].material.is_some_and(|material| material.is_fluid())
    }

    fn lattice_of(&self, order: &Order) -> Lattice {
        Lattice::of(self.is_fluid(order))
    }

    /// In spacings, with no scale.
    fn to_world(&self, Order { pose, .. }: &Order) -> Result<DAffine3, ClErrorKind> {
        let reach = FARTHEST as f32 * self.simulation.spacing;
        ClErrorKind::require_range("Transform", pose.translation.to_array(), -reach..=reach)?;
        let origin = pose.translation.as_dvec3() / f64::from(self.simulation.spacing);
        Ok(DAffine3::from_rotation_translation(pose.rotation.as_dquat().normalize(), origin))
    }

    fn check_room(&mut self, order: &Order, count: f64) -> Result<(), ClErrorKind> {
        let capacity = self.simulation.settings.capacity;
        // Particles whose entity has gone take a few steps to go, and meanwhile have room of their own.
        let kept = self.simulation.slots.iter().filter(|slot| slot.material.is_some());
        let held = kept
            .map(|slot| slot.count)
            .sum::<u32>()
            .max(self.simulation.len().saturating_sub(capacity));
        if count <= f64::from(capacity.saturating_sub(held)) {
            return Ok(());
        }
        self.commands.trigger(MatterFull { entity: order.entity, refused: count.ceil() as u64 });
        let spacing = self.simulation.spacing;
        let problem = format!(
            "is {capacity}, which is too few for what is added at a spacing of {spacing} m"
        );
        Err(ClErrorKind::invalid("MatterSettings.capacity", problem))
    }

    fn bear(&mut self, order: &Order, batch: Batch, stack: &mut Stack) -> Result<(), ClErrorKind> {
        let count: u64 = batch.rows.iter().map(|(row, _)| u64::from(row.count)).sum();
        if count == 0 {
            return Ok(());
        }
        self.check_room(order, count as f64)?;
        let (count, first) = (count as u32, self.simulation.len());
        self.simulation.slots[order.slot].count += count;
        let (kinds, device) = (self.simulation.kinds(), (&*self.context, &mut *self.queue));
        if let Err(error) = Store::fit(&mut self.simulation.store, first + count, kinds, device) {
            self.simulation.slots[order.slot].count -= count;
            self.commands.trigger(MatterFull { entity: order.entity, refused: count.into() });
            return Err(error);
        }
        let gravity = self.gravity.get().as_dvec3();
        let ends = |(row, _): &(Row, _)| {
            [0, row.count - 1].map(|nth| row.start + row.stride * f64::from(nth))
        };
        let heights = batch.rows.iter().flat_map(ends).map(|at| at.dot(gravity));
        // Particles that are scattered widely will not stand that deep.
        let deepest = 4.0 * f64::from(count).cbrt() * gravity.length();
        stack.add(heights, deepest, !self.is_fluid(order));
        let mut next = 0;
        let runs = Vec::from_iter(batch.rows.into_iter().map(|(row, velocity)| {
            next += row.count;
            Run {
                home: row.start.floor().as_ivec3().extend(0),
                start_and_jitter: row.start.fract_gl().as_vec3().extend(batch.jitter),
                stride_and_scatter: row.stride.as_vec3().extend(batch.scatter),
                motion: velocity.extend(f32::from_bits(order.slot as u32)),
                first: next - row.count,
                avoids_solids: batch.avoids_solids.into(),
                padding: [0; 2],
            }
        }));
        self.upload_materials()?;
        let simulation = &mut *self.simulation;
        let Some(Store { now, list_lengths, is_by_material, .. }) = &mut simulation.store else {
            return Ok(());
        };
        *is_by_material = false;
        let mut args = (now.args(count))
            .with("origins", &now.origins)
            .with("strains", &now.strains)
            .with("list_lengths", &*list_lengths)
            .with("run_count", runs.len() as u32)
            .with("runs", &ClBuffer::from_vec(runs))
            .with("first", first)
            .with("first_id", simulation.next_id)
            .with("materials", &self.tables.materials)
            .with("spacing", simulation.spacing);
        simulation.next_id = simulation.next_id.wrapping_add(count);
        self.world.add_to(&mut args);
        self.program.launch(&mut self.queue, "bear_matter", count, &args)
    }
}

fn placed(row: Row, to_world: DAffine3) -> Row {
    let start = to_world.transform_point3(row.start);
    Row { start, stride: to_world.transform_vector3(row.stride), ..row }
}
