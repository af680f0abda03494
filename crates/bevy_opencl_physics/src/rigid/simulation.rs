//! The host's record of all rigid bodies.

use bevy::{
    ecs::{entity::EntityHashSet, entity_disabling::Disabled},
    prelude::*,
};
use bevy_opencl_ecs::{ClDeviceLost, ClTable};
use bevy_opencl_world::SimWorld;

use super::{
    BodySettings, BodySnapshot, SimBody, SimJoint, design::Hulls, joints::Joints, roster::Roster,
    store::Store, tally::Tally,
};
use crate::lagged::Lagged;

/// The state of all rigid bodies.
#[derive(Resource, Default)]
pub struct BodySimulation {
    pub(super) roster: Roster,
    /// Entities whose bodies have been removed since the last frame.
    pub(super) gone: Vec<Entity>,
    /// Those that have just been restored, so that their changes count for nothing.
    pub(super) restored: EntityHashSet,
    pub(super) joints: Joints,
    pub(super) hulls: Hulls,
    pub(super) store: Option<Store>,
    /// The store, while it is too small and cannot grow. Nothing moves until it has.
    pub(super) parked: Option<Store>,
    /// Counts the resets, after which earlier replies mean nothing.
    pub(super) epoch: u32,
    pub(super) scratch: Scratch,
    pub(super) tallies: Lagged<Tally>,
    /// How many have been taken.
    pub(super) steps: u64,
    /// Of the last step: how many, and their length.
    pub(super) substeps: (u32, f32),
    /// The pairs that there is room for.
    pub(super) capacity: u32,
    /// A bit for each coupled simulation that pushed in the last step.
    pub(super) expects: u32,
    /// The same, as this step found it.
    pub(super) expected_now: u32,
    pub(super) rest: Rest,
    /// The last valid ones.
    pub(super) settings: BodySettings,
    pub(super) wants_saving: bool,
    pub(super) to_restore: Option<BodySnapshot>,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub movers: ClTable<[f32; 8]>,
    pub sums: ClTable<i32>,
    pub sheet_pairs: ClTable<u32>,
    pub tally: ClTable<u32>,
}

/// Once all sleep, a step changes nothing, and is left out.
#[derive(Default)]
pub(super) struct Rest {
    /// The first step after the last thing that could wake a body.
    pub disturbed_at: u64,
    /// The world's edits, gravity and the substep, at the last step.
    pub surroundings: ([u32; 2], Vec3, f32),
    /// The frames that have ended since it began.
    pub frames: u32,
    /// The generation of the samples that the frame's colliders refer to.
    pub samples: Option<u32>,
}

impl BodySimulation {
    /// The substeps of the last step.
    pub fn substeps(&self) -> u32 {
        self.substeps.0
    }

    /// How many bodies were awake in the latest step whose results have come.
    pub fn awake(&self) -> u32 {
        self.latest().map_or(0, |tally| tally.awake)
    }

    /// How many pairs of parts, or of a part and a collider, were then near enough to be tested.
    pub fn pairs(&self) -> u32 {
        self.latest().map_or(0, |tally| tally.pairs)
    }

    /// The least number of pairs that were then left out. It is also reported as a `ClError`.
    pub fn missed_pairs(&self) -> u32 {
        self.latest().map_or(0, |tally| tally.crowded + tally.pairs.saturating_sub(tally.capacity))
    }

    pub(crate) fn is_restoring(&self) -> bool {
        self.to_restore.is_some()
    }

    pub(crate) fn has_errand(&self) -> bool {
        self.wants_saving || self.is_restoring()
    }

    pub(super) fn latest(&self) -> Option<&Tally> {
        self.tallies.arrived().next_back()
    }

    pub(super) fn disturb(&mut self) {
        (self.rest.disturbed_at, self.rest.frames) = (self.steps, 0);
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.latest().is_some_and(|it| it.stirring == 0 && it.step >= self.rest.disturbed_at)
    }

    /// Drops the buffers, once there are no bodies.
    pub(super) fn release(&mut self, world: &mut SimWorld) {
        (self.store, self.parked, self.scratch, self.tallies, self.rest) = default();
        (self.substeps, self.capacity, self.expects) = default();
        self.joints.release();
        (world.frame_bodies, world.step_bodies) = default();
    }

    /// Forgets every body too.
    pub(super) fn reset(&mut self, world: &mut SimWorld) {
        let changes = self.roster.changes + 1;
        (self.roster, self.joints, self.gone) = default();
        (self.roster.changes, self.roster.lone_changes) = (changes, changes);
        self.epoch = self.epoch.wrapping_add(1);
        self.release(world);
    }
}

/// Bodies that are entities start again from their transforms. Sets are emptied.
pub(super) fn start_again_if_reset(
    lost: On<ClDeviceLost>,
    (mut simulation, mut world): (ResMut<BodySimulation>, ResMut<SimWorld>),
    (bodies, joints): (Query<&mut SimBody, Allow<Disabled>>, Query<&mut SimJoint, Allow<Disabled>>),
) {
    simulation.hulls.forget_upload();
    let store = simulation.store.as_ref().or(simulation.parked.as_ref());
    if store.is_some_and(|store| lost.was_reset(&store.bodies)) {
        simulation.reset(&mut world);
        bodies.into_iter().for_each(|mut body| body.set_changed());
        joints.into_iter().for_each(|mut joint| joint.set_changed());
    }
}
