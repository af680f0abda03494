//! Finds what any camera may see, and gives the step kernels a hand-off frame to write it to.

use bevy::{camera::visibility::RenderLayers, math::Affine3A, prelude::*};
use bevy_opencl_ecs::{ClPostUpdate, ClQueue};
use bevy_opencl_render::{ClTransport, OpenParticles, ParticleCloud, ParticleWriter, RecordLayout};
use bevy_opencl_style::{ParticleFacing, ParticleGeometry};

use crate::{
    EffectSpace, ParticleEmitter,
    blueprint::Part,
    extents::Extents,
    feedback::transformed,
    instance::Sight,
    launch::{self, Buffers},
    plan,
    simulation::Simulation,
};

pub(crate) fn plugin(app: &mut App) {
    let open = open_frame.after_ignore_deferred(plan::plan_step).before(launch::launch_step);
    let both = (open, send_frame.after(launch::launch_step)).in_set(crate::Step);
    app.init_resource::<Outgoing>()
        .add_systems(ClPostUpdate, both.distributive_run_if(resource_exists::<ClTransport>));
}

#[derive(Resource, Default)]
struct Outgoing(Option<OpenParticles>);

fn open_frame(
    mut writer: ParticleWriter,
    (mut outgoing, mut buffers): (ResMut<Outgoing>, ResMut<Buffers>),
    (mut simulation, mut queue): (ResMut<Simulation>, ResMut<ClQueue>),
    emitters: Query<(Entity, &InheritedVisibility, Option<&RenderLayers>), With<ParticleEmitter>>,
) {
    let Simulation { instances, tables, step, .. } = &mut *simulation;
    let (mut clouds, mut slots, views) = (Vec::new(), Vec::new(), writer.views());
    for (entity, visibility, layers) in &emitters {
        let Some(instance) = instances.get_mut(&entity) else { continue };
        let sees = |bounds| views.see(layers.unwrap_or_default(), bounds);
        let around = |reach| Aabb3d::new(instance.transform.translation, Vec3::splat(reach));
        // Most emitters that are worth drawing are in view themselves, and need no measuring.
        let is_in_view = visibility.get() && sees(around(0.0));
        instance.sight = match visibility.get() {
            false => Sight::Hidden,
            true if is_in_view || sees(around(instance.range)) => Sight::InView,
            true => Sight::OutOfView,
        };
        for (emission, part) in instance.emissions.iter_mut().zip(&instance.blueprint.parts) {
            let is_local = part.effect.space == EffectSpace::Local;
            let mut may_be_seen = visibility.get();
            if is_in_view || !visibility.get() {
                emission.extents = None;
            } else {
                let extents = emission.extents.get_or_insert_with(|| Extents::since(*step + 1));
                let to_world = if is_local { instance.transform } else { Affine3A::IDENTITY };
                let (reach, linger) = reach_of(part);
                let mut boxes = extents.at(instance.clock, part.effect.gravity.length(), linger);
                may_be_seen = !extents.is_measured()
                    || boxes.any(|bounds| {
                        sees(transformed(bounds, to_world).grow(Vec3A::splat(reach)))
                    });
                if may_be_seen {
                    instance.sight = Sight::InView;
                }
                may_be_seen |= !has_known_reach(part);
            }
            if may_be_seen && emission.count() > 0 {
                let features = &part.variant.features;
                let layout = RecordLayout {
                    has_motion: features.has_motion,
                    has_look: features.has_look,
                    ..default()
                };
                let (style, count) = (part.style.clone(), emission.count());
                clouds.push(ParticleCloud { entity, style, count, layout, is_local });
                slots.push(emission.slot);
            }
        }
    }
    outgoing.0 = writer.open(&mut queue, &views, clouds);
    if let Some(frame) = &outgoing.0 {
        for (slot, first_record) in slots.into_iter().zip(frame.first_records()) {
            tables.emitters[slot as usize].first_record =
                first_record.unwrap_or(crate::tables::NOWHERE);
        }
        buffers.records = Some(frame.buffer().clone());
    }
}

/// How far a particle is drawn from its centre, and for how many seconds along its path.
fn reach_of(Part { effect, .. }: &Part) -> (f32, f32) {
    let style = &effect.style;
    let growth = style.sizes.iter().map(|(_, size)| *size).reduce(f32::max).unwrap_or(1.0);
    let linger = match (&style.geometry, style.facing) {
        (ParticleGeometry::Trail { seconds, .. }, _) => *seconds,
        (_, ParticleFacing::Velocity { stretch }) => stretch,
        _ => 0.0,
    };
    (style.size * style.aspect.max(1.0) * growth * effect.scale.end(), linger)
}

/// Whether [`reach_of`] is a true bound, and nothing outside the view can show within it.
fn has_known_reach(Part { effect, .. }: &Part) -> bool {
    matches!(effect.style.geometry, ParticleGeometry::Quad | ParticleGeometry::Ribbon)
        && !(effect.style.casts_shadows || effect.style.size_in_pixels || effect.inherit_size)
        && effect.on_spawn.is_none()
        && effect.on_update.is_none()
}

fn send_frame(mut outgoing: ResMut<Outgoing>, mut queue: ResMut<ClQueue>) {
    if let Some(Err(error)) = outgoing.0.take().map(|frame| frame.send(&mut queue)) {
        queue.report(None, error);
    }
}
