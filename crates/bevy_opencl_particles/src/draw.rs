//! Gives the step kernel a hand-off frame to write, and keeps each emitter's style in step with
//! its effect.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClPostUpdate, ClQueue, ClSystems};
use bevy_opencl_render::{ClTransport, OpenFrame, ParticleCloud, ParticleStream, ParticleStyle};

use crate::{ParticleEffect, ParticleEmitter, kernels, pool, pool::Pool};

pub(crate) fn plugin(app: &mut App) {
    let open =
        open_frame.after(pool::plan_step).before(kernels::launch_step).in_set(ClSystems::Simulate);
    let send = send_frame.after(kernels::download_requested).in_set(ClSystems::Simulate);
    app.init_resource::<Outgoing>()
        .add_systems(ClPostUpdate, (open, send).run_if(resource_exists::<ClTransport>));
}

#[derive(Resource, Default)]
struct Outgoing(Option<(OpenFrame<Vec4, Vec<ParticleCloud>>, Vec<ParticleCloud>)>);

fn open_frame(
    mut stream: Local<ParticleStream>,
    mut outgoing: ResMut<Outgoing>,
    mut pool: ResMut<Pool>,
    mut queue: ResMut<ClQueue>,
    mut emitters: Query<(Entity, &InheritedVisibility, &mut ParticleStyle), With<ParticleEmitter>>,
    transport: Res<ClTransport>,
) {
    let (mut clouds, mut slots, mut total) = (Vec::new(), Vec::new(), 0);
    for (entity, visibility, mut style) in &mut emitters {
        let Some(emission) = pool.emissions.get(&entity) else { continue };
        let ParticleEffect { size, round, colors, .. } = &emission.effect;
        if (style.size, style.round, &style.colors) != (*size, *round, colors) {
            *style = ParticleStyle { size: *size, round: *round, colors: colors.clone() };
        }
        let count = pool.table[emission.slot as usize].count;
        if visibility.get() && count > 0 {
            clouds.push(ParticleCloud { entity, count, is_local: false, has_colors: false });
            slots.push((emission.slot, total));
            total += count;
        }
    }
    match stream.open(&queue, &transport, total as usize) {
        Ok(Some(frame)) => {
            for (slot, first_record) in slots {
                pool.table[slot as usize].first_record = first_record;
            }
            pool.records = Some(frame.buffer().clone());
            outgoing.0 = Some((frame, clouds));
        }
        Ok(None) => {}
        Err(error) => queue.report(None, error),
    }
}

fn send_frame(mut outgoing: ResMut<Outgoing>, mut queue: ResMut<ClQueue>) {
    if let Some(Err(error)) =
        outgoing.0.take().map(|(frame, clouds)| frame.send(&mut queue, clouds))
    {
        queue.report(None, error);
    }
}
