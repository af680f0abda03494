use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClDeviceLost, ClErrorKind, ClQueue, KernelArgs};
use bytemuck::{Pod, Zeroable};

/// Pulls particles towards this entity, as a soft ball of mass would.
///
/// At a distance `d`, the acceleration is `strength * d / (d² + radius²)^1.5`.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Transform)]
pub struct Attractor {
    /// In m³/s²: far away, the acceleration is this over the distance squared. Negative repels.
    pub strength: f32,
    /// Within about this many metres, the pull fades to nothing. At least 1e-6.
    pub radius: f32,
}

impl Default for Attractor {
    fn default() -> Self {
        Self { strength: 10.0, radius: 0.5 }
    }
}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct DeviceAttractor {
    position: Vec3,
    strength: f32,
    radius_squared: f32,
}

impl Attractor {
    fn at(self, position: Vec3) -> Result<DeviceAttractor, ClErrorKind> {
        let Self { strength, radius } = self;
        ClErrorKind::require(
            strength.abs() <= 1e20,
            "Attractor::strength",
            "within ±1e20",
            strength,
        )?;
        ClErrorKind::require(
            (1e-6..=1e12).contains(&radius),
            "Attractor::radius",
            "from 1e-6 to 1e12",
            radius,
        )?;
        ClErrorKind::require(position.is_finite(), "Transform::translation", "finite", position)?;
        Ok(DeviceAttractor { position, strength, radius_squared: radius * radius })
    }
}

/// Every force field on the device, up to date after `ClSystems::Prepare`.
#[derive(Resource)]
pub struct ForceFields {
    buffer: ClBuffer<DeviceAttractor>,
    attractors: Vec<DeviceAttractor>,
}

impl Default for ForceFields {
    fn default() -> Self {
        Self { buffer: ClBuffer::zeroed(0), attractors: Vec::new() }
    }
}

impl ForceFields {
    /// Sets the `attractors` and `attractor_count` arguments that `<bevy_opencl/forces.clh>` needs.
    /// Call it every frame, after `ClSystems::Prepare`.
    pub fn add_to(&self, args: &mut KernelArgs) {
        args.set("attractors", &self.buffer);
        args.set("attractor_count", self.attractors.len() as u32);
    }
}

pub(crate) fn upload_again_if_reset(lost: On<ClDeviceLost>, mut fields: ResMut<ForceFields>) {
    if lost.was_reset(&fields.buffer) {
        *fields = default();
    }
}

pub(crate) fn gather(
    mut fields: ResMut<ForceFields>,
    mut queue: ResMut<ClQueue>,
    entities: Query<(Entity, &Attractor, &GlobalTransform)>,
) {
    let valid = |(entity, attractor, transform): (Entity, &Attractor, &GlobalTransform)| {
        attractor
            .at(transform.translation())
            .map_err(|error| queue.report(Some(entity), error))
            .ok()
    };
    let attractors: Vec<_> = entities.iter().filter_map(valid).collect();
    // A buffer that waits for someone's build must not hold up everyone's forces.
    if attractors.len() != fields.buffer.len() || queue.is_waiting(fields.buffer.untyped()) {
        fields.buffer = ClBuffer::zeroed(attractors.len());
    } else if attractors == fields.attractors {
        return;
    }
    if let Err(error) = queue.write(&fields.buffer, 0, attractors.clone()) {
        queue.report(None, error);
    }
    fields.attractors = attractors;
}
