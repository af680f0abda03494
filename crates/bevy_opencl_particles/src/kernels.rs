//! The launches of `particles.cl`.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClKernel, ClProgram, ClQueue, KernelArgs, WorkSize};
use bevy_opencl_world::ForceFields;
use bytemuck::{Pod, Zeroable};

use crate::{EmitterControl, Particle, pages::PAGE_PARTICLES, pool::Pool};

pub(crate) const NOT_DRAWN: u32 = u32::MAX;

/// `Emitter` in `particles.cl`, which documents the fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DeviceEmitter {
    pub rows: [Vec4; 3],
    pub travel_and_radius: Vec4,
    pub velocity_and_attraction: Vec4,
    pub gravity_and_drag: Vec4,
    pub noise_shift_and_strength: Vec4,
    pub speed: [f32; 2],
    pub lifetime: [f32; 2],
    pub noise_frequency: f32,
    pub fills_shape: u32,
    pub youngest_age: f32,
    pub birth_interval: f32,
    pub oldest_serial: u32,
    pub count: u32,
    pub survivors: u32,
    pub burst: u32,
    pub seed: u32,
    pub first_record: u32,
    pub padding: [u32; 2],
}

#[derive(Resource)]
pub(crate) struct Kernels {
    pub step: ClKernel,
    gather: ClKernel,
    relocate: ClKernel,
    table: ClBuffer<DeviceEmitter>,
    no_records: ClBuffer<Vec4>,
}

impl FromWorld for Kernels {
    fn from_world(world: &mut World) -> Self {
        let program = world
            .add_asset(ClProgram::new("bevy_opencl/particles.cl", include_str!("particles.cl")));
        Self {
            step: ClKernel::new(program.clone(), "step_particles"),
            relocate: ClKernel::new(program.clone(), "move_pages"),
            gather: ClKernel::new(program, "gather_particles"),
            table: ClBuffer::zeroed(0),
            no_records: ClBuffer::zeroed(0),
        }
    }
}

impl Kernels {
    /// Copies the listed `pages` of `source` to the start of `target`.
    pub fn move_pages(
        &self,
        queue: &mut ClQueue,
        source: &ClBuffer<f32>,
        pages: Vec<u32>,
        target: &ClBuffer<f32>,
    ) -> Result<(), ClErrorKind> {
        let size = over_pages(queue, &self.relocate, pages.len());
        let args = KernelArgs::new()
            .with("source", source)
            .with("pages", &ClBuffer::from_vec(pages))
            .with("target", target);
        Ok(queue.launch(&self.relocate, &size, &args)?)
    }
}

/// Whole pages, in work-groups that each lie within one page.
fn over_pages(queue: &ClQueue, kernel: &ClKernel, pages: usize) -> WorkSize {
    let page = PAGE_PARTICLES as usize;
    let limit = queue.kernel(kernel).map_or(page, |kernel| kernel.max_group_size());
    WorkSize::covering(pages * page, page.min(1 << limit.ilog2()))
}

pub(crate) fn launch_step(
    mut pool: ResMut<Pool>,
    mut kernels: ResMut<Kernels>,
    mut queue: ResMut<ClQueue>,
    forces: Res<ForceFields>,
    time: Res<Time>,
) {
    let records = pool.records.take();
    let rows = pool.table.len();
    if !(rows..=4 * rows).contains(&kernels.table.len()) {
        kernels.table = ClBuffer::zeroed(2 * rows);
    }
    if pool.pages.extent() == 0 {
        return;
    }
    let mut args = KernelArgs::new()
        .with("state", pool.pages.state())
        .with("owners", pool.pages.owners())
        .with("emitters", &kernels.table)
        .with("records", records.as_ref().unwrap_or(&kernels.no_records))
        .with("step_length", time.delta_secs());
    forces.add_to(&mut args);
    let size = over_pages(&queue, &kernels.step, pool.pages.extent());
    let uploaded = queue.write(&kernels.table, 0, pool.table.clone());
    if let Err(error) = uploaded.and_then(|()| queue.launch(&kernels.step, &size, &args)) {
        queue.report(None, error);
    }
}

pub(crate) fn download_requested(
    pool: Res<Pool>,
    kernels: Res<Kernels>,
    mut queue: ResMut<ClQueue>,
    mut controls: Query<(Entity, &mut EmitterControl)>,
) {
    for (entity, mut control) in controls.iter_mut().filter(|(_, control)| control.wants_download) {
        let Some(emission) = pool.emissions.get(&entity) else { continue };
        control.wants_download = false;
        let row = pool.table[emission.slot as usize];
        let particles = ClBuffer::<Particle>::zeroed(row.count as usize);
        let args = KernelArgs::new()
            .with("state", pool.pages.state())
            .with("pages", &ClBuffer::from_vec(Vec::from(emission.pages.clone())))
            .with("emitters", &ClBuffer::from_vec(vec![row]))
            .with("particles", &particles);
        let size = over_pages(&queue, &kernels.gather, emission.pages.len());
        let gathered = queue.launch(&kernels.gather, &size, &args);
        if let Err(error) = gathered.and_then(|()| queue.read(&particles, entity)) {
            queue.report(Some(entity), error);
        }
    }
}
