//! Collects and checks what entities ask to add, and chooses a spacing to suit that.

use bevy::{ecs::query::QueryData, math::DVec3, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, runtime::DeviceKind};
use bevy_opencl_world::{Placements, pose_of, triangles_of};

use super::{
    Matter, MatterFill, MatterNozzle, MatterSettings,
    control::FillShape,
    lattice::{bounds_of, volume_of},
    step::Stepper,
};

const FASTEST: f32 = 1e4;
/// For matter that has no size of its own to go by.
const USUAL_SPACING: f32 = 0.05;

#[derive(QueryData)]
#[query_data(mutable)]
pub(super) struct Source {
    entity: Entity,
    matter: &'static mut Matter,
    transform: &'static GlobalTransform,
    fill: Option<Ref<'static, MatterFill>>,
    nozzle: Option<&'static MatterNozzle>,
}

/// What one entity asks for in this frame, in metres.
pub(super) struct Order {
    pub entity: Entity,
    pub slot: usize,
    pub pose: Transform,
    pub fill: Option<(Vec<[DVec3; 3]>, Vec3)>,
    pub nozzle: Option<MatterNozzle>,
    pub added: Vec<[Vec3; 2]>,
}

/// This frame's, while matter is running.
#[derive(Resource, Default)]
pub(super) struct Orders(pub Option<Vec<Order>>);

pub(super) fn check_velocity(field: &str, velocity: Vec3) -> Result<(), ClErrorKind> {
    ClErrorKind::require_range(field, velocity.to_array(), -FASTEST..=FASTEST)
}

impl Stepper<'_, '_> {
    /// In the order of their slots, which a snapshot keeps.
    pub(super) fn take_orders(
        &mut self,
        sources: &mut Query<Source>,
        (placements, meshes, server): (&Placements, &Assets<Mesh>, &AssetServer),
    ) -> Vec<Order> {
        let mut orders = Vec::new();
        for SourceItem { entity, mut matter, transform, fill, nozzle } in sources {
            let Some(&slot) = self.simulation.slot_of.get(&entity) else { continue };
            let is_new = matter.is_added() || fill.as_ref().is_some_and(Ref::is_added);
            let pose = pose_of(&placements.of(entity, transform, is_new));
            let Some(pose) = self.checked(entity, pose) else { continue };
            // It must leave out the bodies, so it waits for them.
            let fill = fill.filter(|_| !self.bodies.is_building(&self.queue));
            let mesh = fill.as_ref().and_then(|fill| match &fill.shape {
                FillShape::Own(mesh) => Some((&**mesh, fill.velocity)),
                FillShape::Asset(mesh) => {
                    let loading = self.queue.awaits(server, "MatterFill's mesh", mesh);
                    self.checked(entity, loading);
                    Some((meshes.get(mesh)?, fill.velocity))
                }
            });
            let fill = mesh.and_then(|(mesh, velocity)| {
                self.commands.entity(entity).try_remove::<MatterFill>();
                let all = check_velocity("MatterFill's velocity", velocity).and(triangles_of(mesh));
                let scaled = |corners: [Vec3; 3]| corners.map(|at| (at * pose.scale).as_dvec3());
                Some((self.checked(entity, all)?.into_iter().map(scaled).collect(), velocity))
            });
            let nozzle = nozzle.copied().filter(|&MatterNozzle { radius, speed }| {
                let checked =
                    ClErrorKind::require_range("MatterNozzle.radius", [radius], 1e-4..=1e3)
                        .and(ClErrorKind::require_range("MatterNozzle.speed", [speed], 0.0..=1e3));
                self.checked(entity, checked).is_some() && speed > 0.0
            });
            let added = std::mem::take(&mut matter.bypass_change_detection().added);
            orders.push(Order { entity, slot, pose, fill, nozzle, added });
        }
        orders.sort_unstable_by_key(|order| order.slot);
        orders
    }

    pub(super) fn choose_spacing(&mut self, orders: &[Order]) {
        let is_gpu = self.context.device().is_some_and(|it| it.kind() == DeviceKind::Gpu);
        let (particles, across_nozzle) = if is_gpu { (100_000.0, 4.0) } else { (4000.0, 2.0) };
        let fills = orders.iter().filter_map(|order| order.fill.as_ref());
        let shapes = Vec::from_iter(fills.map(|(triangles, _)| (volume_of(triangles), triangles)));
        let volume: f64 = shapes.iter().map(|(volume, _)| volume).sum();
        let largest = shapes.iter().max_by(|a, b| a.0.total_cmp(&b.0));
        let thinnest = largest
            .map(|(_, shape)| bounds_of(shape))
            .map(|[low, high]| (high - low).min_element());
        let nozzles = orders.iter().filter_map(|order| order.nozzle);
        let (least, most) = MatterSettings::SPACINGS.into_inner();
        self.simulation.spacing = (self.simulation.settings.spacing)
            .or(thinnest
                .filter(|_| volume > 0.0)
                .map(|it| (volume / particles).cbrt().min(it) as f32))
            .or(nozzles.map(|nozzle| nozzle.radius / across_nozzle).reduce(f32::min))
            .map_or(USUAL_SPACING, |spacing| spacing.clamp(least, most));
    }
}

/// With no device, nothing else takes the requests.
pub(super) fn drop_requests(entities: Query<&mut Matter>) {
    for mut matter in entities {
        *matter.bypass_change_detection() = default();
    }
}
