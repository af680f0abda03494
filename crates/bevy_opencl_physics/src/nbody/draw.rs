//! Hands the bodies to the renderer, between their last two steps.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClQueue, KernelArgs, any_or_just_gone};
use bevy_opencl_render::{
    ClTransport, DrawsParticles, LoadedStyle, ParticleCloud, ParticleWriter, RecordLayout,
};
use bevy_opencl_style::{ParticleFacing, ParticleStyle};
use bevy_opencl_world::SimClock;

use super::{NBody, program::Program};
use crate::schedule::{Domain, Stage};

pub(super) fn plugin(app: &mut App) {
    let is_drawn = any_or_just_gone::<NBody>.and_then(resource_exists::<ClTransport>);
    app.register_required_components::<NBody, DrawsParticles>()
        .register_required_components::<NBody, ParticleStyle>()
        .register_required_components::<NBody, LoadedStyle>()
        .add_systems(Stage::Draw, send.run_if(is_drawn).in_set(Domain::NBody));
}

fn send(
    (mut writer, mut queue): (ParticleWriter, ResMut<ClQueue>),
    (program, clock, server): (Res<Program>, Res<SimClock>, Res<AssetServer>),
    systems: Query<(Entity, &NBody, &InheritedVisibility, &ParticleStyle, &mut LoadedStyle)>,
) {
    let (mut clouds, mut drawn) = (Vec::new(), Vec::new());
    for (entity, NBody { store, .. }, visibility, style, mut loaded) in systems {
        let style = loaded.get(entity, style, &server, &mut queue);
        if let Some(style) = style.filter(|_| store.count > 0 && visibility.get()) {
            let has_motion = matches!(style.facing, ParticleFacing::Velocity { .. });
            let (count, layout) = (store.count as u32, RecordLayout { has_motion, ..default() });
            clouds.push(ParticleCloud { entity, style, count, layout, is_local: true });
            drawn.push((store, has_motion));
        }
    }
    let views = writer.views();
    let Some(frame) = writer.open(&mut queue, &views, clouds) else { return };
    for ((store, has_motion), first) in drawn.into_iter().zip(frame.first_records()) {
        let Some(first) = first else { continue };
        let args = KernelArgs::new()
            .with("bodies", store.rows[0].buffer())
            .with("share", clock.share_to_draw())
            .with("has_motion", u32::from(has_motion))
            .with("records", frame.buffer())
            .with("first", first);
        // The queue has reported the refusal.
        if program.for_each(&mut queue, "draw_bodies", store.count, args).is_err() {
            return;
        }
    }
    if let Err(error) = frame.send(&mut queue) {
        queue.report(None, error);
    }
}
