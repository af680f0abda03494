//! Questions about the matter in a region.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClCommand, ClErrorKind, ClTable, WorkSize};
use bevy_opencl_world::{MAX_MAGNITUDE, Placements, SimLayers, pose_of};
use bytemuck::{Pod, Zeroable};

use super::step::Stepper;
use crate::replies::{Replies, update, wide_sums};

/// These match `reports.clh`.
const SCALE: f64 = 4096.0;
const WORDS: usize = 12;
/// Each work item adds its sums to the answer, so it takes many particles.
const PARTICLES_PER_ITEM: usize = 64;

/// Measures the fluids and grains of its `SimLayers` in a region at its entity's transform. The
/// entity's [`MatterReading`] has the answer, a frame late.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers, MatterReading)]
pub enum MatterProbe {
    /// A box.
    Box(Cuboid),
    /// A ball.
    Sphere(Sphere),
}

/// What a [`MatterProbe`] found, by the centres of particles.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
pub struct MatterReading {
    /// In m³.
    pub volume: f32,
    /// In kg.
    pub mass: f32,
    /// Of that mass as a whole.
    pub velocity: Vec3,
    /// The height of its top, spray aside. Heights run against gravity, and are Y if there is none.
    pub level: Option<f32>,
}

/// `Probe` in `reports.clh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceProbe {
    center: Vec4,
    rotation: Quat,
    half_size: Vec4,
    is_round: u32,
    layers: u32,
    padding: [u32; 2],
}

fn row_of(
    probe: MatterProbe,
    pose: Transform,
    layers: SimLayers,
) -> Result<DeviceProbe, ClErrorKind> {
    let half_size = match probe {
        MatterProbe::Box(cuboid) => cuboid.half_size,
        MatterProbe::Sphere(sphere) => Vec3::splat(sphere.radius),
    };
    ClErrorKind::require_range("MatterProbe's size", half_size.to_array(), 1e-6..=MAX_MAGNITUDE)?;
    Ok(DeviceProbe {
        center: pose.translation.extend(0.0),
        rotation: pose.rotation,
        half_size: (half_size * pose.scale.abs()).extend(0.0),
        is_round: matches!(probe, MatterProbe::Sphere(_)).into(),
        layers: layers.0,
        padding: [0; 2],
    })
}

fn reading_of(words: &[u32], spacing: f32, center_height: f32) -> MatterReading {
    let sums = Vec::from_iter(wide_sums(words).map(|sum| (sum / SCALE) as f32));
    let top = words[10];
    let height = f32::from_bits(if top >> 31 == 1 { top ^ 1 << 31 } else { !top });
    MatterReading {
        volume: sums[0] * spacing.powi(3),
        mass: sums[1] * spacing.powi(3),
        velocity: Vec3::from_slice(&sums[2..]) / sums[1].max(1.0),
        level: (top != 0).then_some(center_height + height + spacing / 2.0),
    }
}

pub(super) fn send(
    mut stepper: Stepper,
    probes: Query<(Entity, Ref<MatterProbe>, &GlobalTransform, &SimLayers)>,
    (placements, replies): (Placements, Res<Replies>),
    mut tables: Local<(ClTable<DeviceProbe>, ClTable<u32>)>,
) -> Result<(), ClErrorKind> {
    let (mut entities, mut rows) = (Vec::new(), Vec::new());
    for (entity, probe, transform, layers) in &probes {
        let pose = pose_of(&placements.of(entity, transform, probe.is_added()));
        if let Some(row) = stepper.checked(entity, pose.and_then(|it| row_of(*probe, it, *layers)))
        {
            entities.push(entity);
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    // Materials can have gone since the last step.
    stepper.upload_materials()?;
    let Stepper { simulation, queue, program, tables: shared, gravity, .. } = &mut stepper;
    let (up, spacing) = ((-gravity.get()).normalize_or(Vec3::Y), simulation.spacing);
    let heights = Vec::from_iter(rows.iter().map(|row| row.center.xyz().dot(up)));
    let answers = tables.1.fit(queue, rows.len() * WORDS).clone();
    queue.enqueue(ClCommand::clear(&answers))?;
    if let Some(store) = &simulation.store {
        tables.0.upload(queue, rows)?;
        let args = (store.now.args(simulation.len()))
            .with("list_lengths", &store.list_lengths)
            .with("materials", &shared.materials)
            .with("spacing", spacing)
            .with("up", up)
            .with("probes", tables.0.buffer())
            .with("answers", &answers);
        let items = (simulation.len() as usize / PARTICLES_PER_ITEM + 1).next_multiple_of(64);
        let size = WorkSize::d2(items, entities.len());
        queue.launch(
            &program.kernel("probe_matter"),
            &size.with_local(&[64, 1]).unwrap_or(size),
            &args,
        )?;
    }
    Ok(queue.enqueue(replies.read(answers.slice(..entities.len() * WORDS)?, move |words| {
        let answers = words.chunks(WORDS).zip(heights);
        let readings = answers.map(|(words, height)| reading_of(words, spacing, height)).collect();
        move |world: &mut World| update(world, entities, readings)
    }))?)
}
