//! Moves the parts with their colliders.

use avian3d::{dynamics::solver::solver_body::SolverBodyIndex, prelude::*};
use bevy::{ecs::query::QueryData, prelude::*};
use bevy_opencl_physics::GuestPart;
use bevy_opencl_world::{ColliderMotion, ColliderOwner};

use crate::{bodies::Followed, mirror::Mirrors};

/// In m/s and rad/s: a collider that outruns its velocity by more has been teleported.
const JUMP: Vec2 = vec2(20.0, 30.0);
/// A game may move a collider only this often, however short its frames.
const LONGEST_USUAL_STEP: f32 = 1.0 / 60.0;

#[derive(QueryData)]
pub(crate) struct Body {
    kind: &'static RigidBody,
    position: &'static Position,
    rotation: &'static Rotation,
    velocity: &'static LinearVelocity,
    spin: &'static AngularVelocity,
    center: &'static ComputedCenterOfMass,
    is_awake: Has<SolverBodyIndex>,
}

impl BodyItem<'_, '_> {
    fn is_moved_by_avian(&self) -> bool {
        let has_velocity = self.velocity.0 != Vec3::ZERO || self.spin.0 != Vec3::ZERO;
        self.is_awake && (self.kind.is_dynamic() || has_velocity)
    }

    /// Where it will be `lead` seconds after Avian's last step. Its `Transform` moves in jerks, as a
    /// frame has more or fewer of those steps.
    fn pose_after(&self, lead: f32) -> Isometry3d {
        let rotation = Quat::from_scaled_axis(self.spin.0 * lead) * self.rotation.0;
        let center = self.position.0 + self.rotation.0 * self.center.0 + self.velocity.0 * lead;
        Isometry3d::new(center - rotation * self.center.0, rotation)
    }
}

pub(crate) fn place(
    mut mirrors: ResMut<Mirrors>,
    (bodies, attachments): (Query<Body>, Query<&ColliderOf>),
    mut followed: Query<(&mut Followed, &RigidBodyColliders)>,
    awake: Query<&RigidBodyColliders, With<SolverBodyIndex>>,
    moved: Query<Entity, (With<Collider>, Changed<GlobalTransform>, Without<ColliderOwner>)>,
    transforms: Query<&GlobalTransform, Without<ColliderOwner>>,
    mut parts: Query<
        (&mut Transform, &mut GlobalTransform, &mut ColliderMotion, Option<&mut GuestPart>),
        With<ColliderOwner>,
    >,
    (time, fixed, physics): (Res<Time>, Res<Time<Fixed>>, Option<Res<Time<Physics>>>),
) {
    let pace = physics.as_ref().filter(|it| !it.is_paused()).map_or(0.0, |it| it.relative_speed());
    let is_fixed =
        physics.is_some_and(|it| (it.delta_secs() - pace * fixed.delta_secs()).abs() < 1e-6);
    let lead = if is_fixed { pace * fixed.overstep().as_secs_f32() } else { 0.0 };
    let seconds = time.delta_secs().max(LONGEST_USUAL_STEP);
    let mut colliders = std::mem::take(&mut mirrors.unplaced);
    let restored = std::mem::take(&mut mirrors.restored);
    colliders.extend(&restored);
    colliders.extend(awake.iter().flat_map(|colliders| colliders.iter()).chain(&moved));
    for (mut body, own) in followed.iter_mut().filter(|(body, _)| body.has_jumped) {
        body.has_jumped = false;
        for collider in own.iter() {
            mirrors.of.get_mut(&collider).into_iter().for_each(|mirror| mirror.last = None);
            colliders.push(collider);
        }
    }
    colliders.sort_unstable();
    colliders.dedup();
    let drawn = |entity| transforms.get(entity).map(GlobalTransform::to_isometry).ok();
    for collider in colliders {
        let Some((mirror, mut pose)) = mirrors.of.get_mut(&collider).zip(drawn(collider)) else {
            continue;
        };
        let (mut center, mut speeds) = (Vec3::ZERO, Vec2::ZERO);
        if let Ok(&ColliderOf { body: entity }) = attachments.get(collider)
            && let Some((body, body_drawn)) = bodies.get(entity).ok().zip(drawn(entity))
        {
            let on_body = if entity == collider { default() } else { body_drawn.inverse_mul(pose) };
            center = on_body.inverse_transform_point(body.center.0).into();
            if body.is_moved_by_avian() || restored.contains(&collider) {
                pose = body.pose_after(lead) * on_body;
            }
            let spin = body.spin.length();
            speeds = vec2(body.velocity.length() + spin * center.length(), spin) * pace;
        }
        let has_jumped = mirror.last.replace((pose, speeds)).is_none_or(|(last, last_speeds)| {
            let distance = last.translation.distance(pose.translation);
            let moved = vec2(distance, last.rotation.angle_between(pose.rotation));
            moved.cmpgt((speeds.max(last_speeds) + JUMP) * seconds).any()
        });
        for &(part, place) in &mirror.parts {
            let Ok((mut transform, mut global, mut motion, guest)) = parts.get_mut(part) else {
                continue;
            };
            // Transforms have been propagated by now.
            if transform.set_if_neq(Transform::from_isometry(pose * place)) {
                *global = (*transform).into();
            }
            if has_jumped {
                motion.teleported();
            }
            if let Some(mut guest) = guest {
                guest.center = place.inverse_transform_point(center).into();
            }
        }
    }
}
