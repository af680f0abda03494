//! Writes each emitter's rows of a step's tables.

use bevy::{ecs::system::SystemParam, math::Affine3A, prelude::*};
use bevy_opencl_ecs::{ClContext, ClErrorKind, ClQueue};
use bevy_opencl_world::{MeshCache, SimWorld};
use bytemuck::Zeroable;

use crate::{
    EffectSpace, EmitterShape,
    feedback::{Feedback, MeasureTag},
    instance::{Awaited, Instance, inverse_of},
    pages::PageKernels,
    pools::Pools,
    surface::Surface,
    tables::{Emitter, NOWHERE, Tables},
};

#[derive(SystemParam)]
pub(crate) struct Planner<'w> {
    pub queue: ResMut<'w, ClQueue>,
    pub world: ResMut<'w, SimWorld>,
    pub feedback: ResMut<'w, Feedback>,
    pub surfaces: ResMut<'w, MeshCache<Surface>>,
    pub meshes: Res<'w, Assets<Mesh>>,
    pub kernels: Res<'w, PageKernels>,
    pub context: Res<'w, ClContext>,
}

pub(crate) struct RowInputs {
    pub entity: Entity,
    pub step: u64,
    pub field_layers: u32,
    pub wants_stats: bool,
}

impl Planner<'_> {
    /// The start and count of a shape's triangles, and its reach if it is a mesh. `None` while that
    /// loads.
    pub fn surface_of(
        &mut self,
        shape: &EmitterShape,
    ) -> Result<Option<([u32; 2], f32)>, ClErrorKind> {
        let EmitterShape::Mesh(mesh) = shape else { return Ok(Some(default())) };
        let surface =
            self.surfaces.get(mesh.id().unwrap_or_default(), &self.meshes, Surface::new)?;
        Ok(surface.map(|it| ([self.world.samples.place(&it.block), it.triangles], it.reach)))
    }

    /// Returns how many births found no room.
    pub fn write_rows(
        &mut self,
        instance: &mut Instance,
        RowInputs { entity, step, field_layers, wants_stats }: RowInputs,
        pools: &mut Pools,
        tables: &mut Tables,
        report: &mut impl FnMut(ClErrorKind),
    ) -> u64 {
        let (clock, event_room) = (instance.clock, tables.event_room);
        let (mut dropped, mut range) = (0, 0.0);
        let rows_of = |transform: Affine3A| [0, 1, 2].map(|row| Mat4::from(transform).row(row));
        tables.emitters.resize(pools.slot_count as usize, Emitter::zeroed());
        let parts = instance.emissions.iter_mut().zip(&instance.blueprint.parts);
        for (index, (emission, part)) in parts.enumerate() {
            let (effect, pages) = (&part.effect, pools.of(part));
            let surface = self.surface_of(&effect.shape).map_err(&mut *report).ok().flatten();
            if surface.is_none() {
                emission.due.clear();
            }
            let (surface, mesh_reach) = surface.unwrap_or_default();
            emission.retire(pages);
            if !pages.is_growing() {
                emission.saved = emission.next;
            }
            let (survivors, first_birth) = (emission.count(), tables.births.len());
            let born_by = clock - f64::from(*effect.lifetime.end());
            emission.expire(born_by);
            dropped += emission.admit_due(
                (clock, effect.capacity),
                &mut tables.births,
                pages,
                &self.context,
            );
            emission.expire(born_by);
            let shape_reach = mesh_reach + part.shape_reach;
            range += shape_reach + part.range;
            let births = &tables.births[first_birth..];
            let has_moved = instance.step_length > 0.0 || !births.is_empty();
            let wants_extents = emission.extents.as_mut().is_some_and(|extents| {
                extents.add_births(births, part, shape_reach, step, clock);
                has_moved || !extents.is_measured()
            });

            let is_local = effect.space == EffectSpace::Local;
            let mut measure_at = NOWHERE;
            if wants_stats || wants_extents || part.may_die_early && has_moved && survivors > 0 {
                pages.is_measured = true;
                let to_world = if is_local { instance.transform } else { Affine3A::IDENTITY };
                let serials = emission.oldest..emission.next;
                // With a capacity, that decides who is born, and must not depend on timing or on a camera.
                let frees_room =
                    effect.capacity.is_none() || part.may_die_early && !instance.is_seeded;
                let tag = MeasureTag {
                    entity,
                    part: index,
                    id: emission.id,
                    serials,
                    clock,
                    to_world,
                    frees_room,
                };
                measure_at = self.feedback.measure(tag);
            }
            let span = |first: usize, len: usize| [first as u32, len as u32];
            let Tables { extras, rules_at, .. } = tables;
            let rules_at = *rules_at.entry(std::ptr::from_ref(part).addr()).or_insert_with(|| {
                extras.extend(&part.rules);
                (extras.len() - part.rules.len()) as u32
            });
            let extras_at = [rules_at, extras.len() as u32];
            if is_local {
                let transforms =
                    [instance.transform, inverse_of(instance.transform), instance.old_transform];
                extras.extend(transforms.map(rows_of).as_flattened());
            }
            let gravity = if effect.planar { effect.gravity.with_z(0.0) } else { effect.gravity };
            let row = Emitter {
                gravity_and_drag: gravity.extend(effect.drag),
                place: instance.pose.translation,
                step_length: instance.step_length as f32,
                time: clock as f32,
                id: emission.id,
                seed: instance.seed.wrapping_add((index as u32).wrapping_mul(0x632b_e5ab)),
                oldest_serial: emission.oldest as u32,
                count: emission.count(),
                survivors,
                expiring: (emission.expired - emission.oldest) as u32,
                first_record: NOWHERE,
                births: span(first_birth, births.len()),
                fields: span(tables.fields.len(), effect.forces.len()),
                extras_at,
                field_layers: effect.field_layers.0 & field_layers,
                surface,
                measure_at,
                padding: [0; 2],
            };
            tables.emitters[emission.slot as usize] = row;
            let samples = &mut self.world.samples;
            tables
                .fields
                .extend(effect.forces.iter().map(|it| it.placed(instance.pose, clock, samples)));
            tables.event_room += row.count as usize * part.variant.features.events as usize;
        }
        instance.range = range * instance.pose.scale.abs().max_element().max(1.0);
        if tables.event_room > event_room {
            instance.awaited.push_back(Awaited { step, clock, events: Vec::new() });
        }
        dropped
    }
}
