use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl_ecs::ClErrorKind;

use crate::MAX_MAGNITUDE;

/// Where entities are, those included that were spawned after transforms were propagated.
#[derive(SystemParam)]
pub struct Placements<'w, 's> {
    helper: TransformHelper<'w, 's>,
}

impl Placements<'_, '_> {
    /// `propagated`, unless the entity `is_new`.
    pub fn of(
        &self,
        entity: Entity,
        propagated: &GlobalTransform,
        is_new: bool,
    ) -> GlobalTransform {
        let fresh = is_new.then(|| self.helper.compute_global_transform(entity).ok());
        fresh.flatten().unwrap_or(*propagated)
    }
}

/// A transform taken apart, or the error that says why it cannot be simulated.
pub fn pose_of(transform: &GlobalTransform) -> Result<Transform, ClErrorKind> {
    let pose = transform.compute_transform();
    let reach = -MAX_MAGNITUDE..=MAX_MAGNITUDE;
    let rule = "finite and other than 0, with a finite rotation";
    ClErrorKind::require_range("Transform.translation", pose.translation.to_array(), reach)?;
    ClErrorKind::require(pose.is_finite(), "Transform.scale", rule, pose.scale.to_array())?;
    Ok(pose.with_rotation(pose.rotation.normalize()))
}

pub(crate) fn has_anything_moved(
    moved: Query<(), Or<(Changed<Transform>, Changed<ChildOf>, Added<GlobalTransform>)>>,
    mut orphans: RemovedComponents<ChildOf>,
) -> bool {
    orphans.read().count() > 0 || !moved.is_empty()
}
