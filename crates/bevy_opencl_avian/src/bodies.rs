//! Passes the pushes of fluids and grains on to Avian's dynamic bodies.

use avian3d::{
    dynamics::{
        integrator::VelocityIntegrationData,
        solver::solver_body::{SolverBodyIndex, SolverBodyInertia},
    },
    prelude::*,
};
use bevy::prelude::*;
use bevy_opencl_physics::{GuestBody, GuestResponse, Matter, Twist};

/// In metres and radians. Less is the rounding of a pose that has been through a `Transform`.
const LEAST_EDIT: f32 = 2e-3;

#[derive(Component, Default)]
#[require(GuestBody)]
pub(crate) struct Followed {
    /// Where Avian's last step left it. If it is elsewhere at the next, the game has moved it.
    pose: Option<(Vec3, Quat)>,
    /// Until its parts have been told.
    pub has_jumped: bool,
}

impl Followed {
    pub fn at(pose: Isometry3d) -> Self {
        Self { pose: Some((pose.translation.into(), pose.rotation)), has_jumped: false }
    }
}

pub(crate) fn plugin(app: &mut App) {
    let steps = (
        push.before(PhysicsStepSystems::First),
        (note_poses, measure.run_if(any_with_component::<Matter>)).after(PhysicsStepSystems::Last),
    );
    app.add_systems(PhysicsSchedule, steps.ambiguous_with_all());
}

fn push(
    bodies: Query<(
        (&mut GuestBody, &mut Followed, &ComputedCenterOfMass),
        (&mut Position, &mut Rotation, &mut LinearVelocity, &mut AngularVelocity),
        (Option<&mut VelocityIntegrationData>, Has<SolverBodyIndex>, Option<&mut SleepTimer>),
    )>,
    time: Res<Time<Physics>>,
) {
    let pace = time.relative_speed();
    for ((mut guest, mut followed, center), motion, (integration, is_awake, timer)) in bodies {
        let (mut position, mut rotation, mut velocity, mut spin) = motion;
        if followed.pose.is_some_and(|(place, turn)| {
            !(position.abs_diff_eq(place, LEAST_EDIT) && rotation.abs_diff_eq(turn, LEAST_EDIT))
        }) {
            (*guest, followed.has_jumped) = (default(), true);
        }
        let Some(response) = guest.before_step(time.delta_secs() / pace) else { continue };
        let GuestResponse { shift, kick, acceleration } = response;
        let turned = (Quat::from_scaled_axis(shift.angular) * rotation.0).normalize();
        position.0 += shift.linear + rotation.0 * center.0 - turned * center.0;
        rotation.0 = turned;
        velocity.0 += kick.linear / pace;
        spin.0 += kick.angular / pace;
        if let Some(mut integration) = integration.filter(|_| is_awake) {
            integration.apply_linear_acceleration(acceleration.linear);
            integration.apply_angular_acceleration(acceleration.angular);
        }
        // Or it would fall asleep at the top of a slow bob.
        timer.into_iter().for_each(|mut timer| timer.0 = 0.0);
    }
}

fn note_poses(bodies: Query<(&mut Followed, &Position, &Rotation)>) {
    for (mut followed, position, rotation) in bodies {
        followed.pose = Some((position.0, rotation.0));
    }
}

fn measure(
    bodies: Query<(
        &mut GuestBody,
        (&Rotation, &LinearVelocity, &AngularVelocity),
        (&ComputedMass, &ComputedAngularInertia, Option<&LockedAxes>),
        (&RigidBody, Has<RigidBodyDisabled>, Has<Sleeping>),
        Option<&RigidBodyColliders>,
    )>,
    colliders: Query<(&Collider, &ColliderMassProperties, &ColliderDensity), Without<Sensor>>,
    time: Res<Time<Physics>>,
) {
    let pace = time.relative_speed();
    for (mut guest, motion, (mass, inertia, locked), state, own) in bodies {
        let ((rotation, velocity, spin), (kind, is_disabled, is_asleep)) = (motion, state);
        let inverse_mass = if kind.is_dynamic() && !is_disabled { mass.inverse() } else { 0.0 };
        let (inverse, locked) = (inertia.rotated(rotation.0).inverse(), locked.copied());
        let free =
            SolverBodyInertia::new(inverse_mass, inverse, locked.unwrap_or_default(), 0, true);
        guest.inverse_mass = free.effective_inv_mass();
        guest.inverse_inertia = free.effective_inv_angular_inertia().to_mat3();
        let own = colliders.iter_many(own.into_iter().flat_map(|own| own.iter())).matched();
        guest.volume = own
            .map(
                |(shape, whole, density)| {
                    if density.0 > 0.0 { whole.mass / density.0 } else { shape.mass(1.0) }
                },
            )
            .sum();
        let velocity = Twist { linear: velocity.0, angular: spin.0 };
        guest.after_step(
            if is_asleep { default() } else { velocity * pace },
            time.delta_secs() / pace,
        );
    }
}

pub(crate) fn hold_still(
    guests: Query<&mut GuestBody, With<Followed>>,
    time: Option<Res<Time<Physics>>>,
) {
    if time.is_some_and(|time| time.is_paused() || time.relative_speed() == 0.0) {
        guests.into_iter().for_each(|mut guest| *guest = default());
    }
}
