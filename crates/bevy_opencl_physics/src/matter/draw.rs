//! Hands the particles to the renderer, between their last two steps.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, algorithms::sort_pairs};
use bevy_opencl_render::{LoadedStyle, ParticleCloud, ParticleWriter};
use bevy_opencl_style::{ParticleBlend, ParticleLighting, ParticleStyle};

use super::{materials::Material, step::Stepper};

fn style_of(material: Material, spacing: f32) -> ParticleStyle {
    let lit = |roughness| Some(ParticleLighting { roughness, ..default() });
    match material {
        Material::Fluid(fluid) => ParticleStyle {
            size: 1.5 * spacing,
            colors: vec![(0.0, fluid.color)],
            // Spray looks better as finer drops.
            sizes: vec![(0.0, 0.35), (1.0, 1.0)],
            blend: ParticleBlend::Liquid { clarity: fluid.clarity },
            lighting: lit(0.1),
            ..default()
        },
        Material::Grains(grains) => ParticleStyle {
            size: 1.2 * spacing,
            colors: [(0.0, 0.7), (1.0, 1.2)]
                .map(|(at, shade)| (at, (grains.color * shade).with_alpha(1.0)))
                .into(),
            blend: ParticleBlend::Opaque,
            lighting: lit(0.9),
            casts_shadows: true,
            ..default()
        },
    }
}

pub(super) fn send(
    mut stepper: Stepper,
    mut writer: ParticleWriter,
    entities: Query<(Entity, &InheritedVisibility, Option<&ParticleStyle>, &mut LoadedStyle)>,
    server: Res<AssetServer>,
) -> Result<(), ClErrorKind> {
    let (mut clouds, mut drawn, spacing) = (Vec::new(), Vec::new(), stepper.simulation.spacing);
    for (entity, visibility, own, mut loaded) in entities {
        let Some(&slot) = stepper.simulation.slot_of.get(&entity) else { continue };
        let held = &stepper.simulation.slots[slot];
        let (count, Some(material)) = (held.count, held.material) else { continue };
        let usual = style_of(material, spacing);
        let style = loaded.get(entity, own.unwrap_or(&usual), &server, &mut stepper.queue);
        if let Some(style) = style.filter(|_| count > 0 && visibility.get()) {
            clouds.push(ParticleCloud { entity, style, count, layout: default(), is_local: false });
            drawn.push((slot as u32, count, own.is_some()));
        }
    }
    let Stepper { simulation, queue, program, clock, .. } = &mut stepper;
    let (views, len) = (writer.views(), simulation.len());
    let Some((frame, store)) = writer.open(queue, &views, clouds).zip(simulation.store.as_mut())
    else {
        return Ok(());
    };
    let cells = &store.cells;
    let is_alone = matches!(drawn[..], [(_, count, _)] if count == len);
    if !is_alone && !std::mem::replace(&mut store.is_by_material, true) {
        let args = bevy_opencl_ecs::KernelArgs::new()
            .with("count", len)
            .with("motions", &store.now.motions)
            .with("keys", &cells.keys)
            .with("order", &cells.order);
        program.launch(queue, "key_by_material", len, &args)?;
        let all = ..len as usize;
        queue.enqueue(sort_pairs(cells.keys.slice(all)?, cells.order.slice(all)?)?)?;
    }
    for ((slot, count, has_own_style), first) in drawn.into_iter().zip(frame.first_records()) {
        let Some(first) = first else { continue };
        let args = (store.now.args(count))
            .with("material", slot)
            .with("sorted_count", if is_alone { 0 } else { len })
            .with("keys", &cells.keys)
            .with("order", &cells.order)
            .with("list_lengths", &store.list_lengths)
            .with("origins", &store.now.origins)
            .with("spacing", spacing)
            .with("share", clock.share_to_draw())
            .with("value_is_speed", u32::from(has_own_style))
            .with("records", frame.buffer())
            .with("first", first);
        program.launch(queue, "draw_matter", count, &args)?;
    }
    frame.send(queue)
}
