//! Turns force field entities into the rows that `forces.clh` reads.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClQueue};

use crate::{
    FieldReach, ForceField, MAX_MAGNITUDE, Placements, SimClock, SimLayers, SimWorld, pose_of,
};

/// Makes a [`ForceField`] act on each simulation for just so long, at any frame rate, and then
/// despawns its entity. A brief one is a blast, which changes velocities by its strength times that.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
pub struct FieldDuration {
    /// The seconds that are left to frames, and to fixed steps.
    left: [f32; 2],
}

impl FieldDuration {
    /// Of simulated time.
    pub fn seconds(seconds: f32) -> Self {
        Self { left: [seconds; 2] }
    }

    /// Takes these seconds off each clock. Returns the shares of them in which the field acts.
    fn spend(&mut self, spans: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|clock| {
            let spent = self.left[clock].min(spans[clock]);
            self.left[clock] -= spent;
            if spent > 0.0 { spent / spans[clock] } else { 0.0 }
        })
    }
}

pub(crate) fn gather(
    (mut world, mut queue): (ResMut<SimWorld>, ResMut<ClQueue>),
    entities: Query<(
        (Entity, Ref<ForceField>, &GlobalTransform, &SimLayers),
        (Option<&FieldReach>, Option<&mut FieldDuration>),
    )>,
    (placements, time, clock): (Placements, Res<Time>, Res<SimClock>),
    mut commands: Commands,
) {
    world.samples.drop_unused();
    let spans = [time.delta(), clock.step() * clock.steps_due()].map(|span| span.as_secs_f32());
    let mut tables = [Vec::new(), Vec::new()];
    for ((entity, field, transform, &layers), (reach, duration)) in entities {
        let (reach, left) = (reach.map(|it| it.0), duration.as_ref().map(|it| it.left));
        let checked = (field.validate().map_err(|error| error.within("ForceField")))
            .and(ClErrorKind::require_range("FieldReach", reach, 1e-6..=MAX_MAGNITUDE))
            .and(ClErrorKind::require_range(
                "FieldDuration",
                left.into_iter().flatten(),
                0.0..=MAX_MAGNITUDE,
            ))
            .and(pose_of(&placements.of(entity, transform, field.is_added())));
        let Ok(pose) = checked.map_err(|error| queue.report(Some(entity), error)) else { continue };
        if left == Some([0.0; 2]) {
            commands.entity(entity).try_despawn();
        }
        let placed = field.placed(pose, time.elapsed_secs_f64(), &mut world.samples);
        let shares = duration.map_or([1.0; 2], |mut duration| duration.spend(spans));
        for (table, share) in tables.iter_mut().zip(shares).filter(|(_, share)| *share > 0.0) {
            table.push(placed.limited(layers, reach, share));
        }
    }
    world.fields.iter_mut().zip(tables).for_each(|(mirror, rows)| mirror.set(rows));
}

/// With no device, nothing would end them.
pub(crate) fn drop_brief(mut commands: Commands, brief: Query<Entity, With<FieldDuration>>) {
    brief.iter().for_each(|entity| commands.entity(entity).try_despawn());
}
