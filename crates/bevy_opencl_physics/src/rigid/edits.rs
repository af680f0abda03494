//! Sends the device what has changed.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, KernelArgs};
use bytemuck::Pod;

use super::{BodySettings, BodySimulation, step::Stepper, store::Store};

pub(super) fn begin_frame(
    mut stepper: Stepper,
    settings: Res<BodySettings>,
) -> Result<(), ClErrorKind> {
    match settings.validate() {
        Ok(()) => stepper.simulation.settings.clone_from(&settings),
        Err(error) => stepper.queue.report(None, error),
    }
    let Stepper { simulation, world, queue, .. } = &mut stepper;
    simulation.hulls.upload(&mut world.samples, queue)?;
    stepper.send_edits(true)
}

fn uploaded<T: Pod + Send + Sync>(rows: impl IntoIterator<Item = T>) -> ClBuffer<T> {
    ClBuffer::from_vec(rows.into_iter().collect())
}

impl Stepper<'_, '_> {
    /// Unless they `disturb`, they only describe the bodies and joints of a snapshot.
    pub(super) fn send_edits(&mut self, disturb: bool) -> Result<(), ClErrorKind> {
        let Self { simulation, queue, context, program, world, .. } = self;
        let BodySimulation { roster, joints, store, parked, .. } = &mut **simulation;
        if roster.edits.is_empty() && roster.orders.is_empty() && joints.edits.is_empty() {
            return Ok(());
        }
        let counts = [roster.len(), joints.len()];
        let mut fitted = store.take().or(parked.take());
        if let Err(error) = Store::fit(&mut fitted, counts, (context, queue)) {
            (*parked, world.frame_bodies, world.step_bodies) = (fitted, default(), default());
            return Err(error);
        }
        *store = fitted;
        let Some(store) = store else { return Ok(()) };
        let count = roster.edits.len() as u32;
        let args = (store.args().with("edit_count", count))
            .with("slots", &uploaded(roster.edits.keys().copied()))
            .with("edits", &uploaded(roster.edits.values().copied()))
            .with("disturb", u32::from(disturb))
            .with("old_ranges", &store.ranges[0]);
        program.launch(queue, "redesign", count, &args)?;
        roster.edits = default();

        let count = roster.orders.len() as u32;
        let args = (store.args().with("order_count", count))
            .with("orders", &uploaded(roster.orders.values().copied()))
            .with("expected", &store.expected);
        program.launch(queue, "obey", count, &args)?;
        roster.orders = default();

        if !joints.edits.is_empty() {
            let count = joints.edits.len() as u32;
            let slots = joints
                .edits
                .iter()
                .map(|(index, (_, is_new))| [*index as u32, u32::from(*is_new && disturb)]);
            let args = KernelArgs::new()
                .with("edit_count", count)
                .with("slots", &uploaded(slots.map(UVec2::from)))
                .with("edits", &uploaded(joints.edits.values().map(|(joint, _)| *joint)))
                .with("joints", &store.joints)
                .with("joint_states", &store.joint_states);
            program.launch(queue, "rejoin", count, &args)?;
            joints.upload_links(queue)?;
            joints.edits.clear();
        }
        roster.trim();
        let counts = [roster.len(), joints.len()];
        simulation.disturb();
        if counts[0] == 0 {
            simulation.release(world);
            return Ok(());
        }
        Store::fit(&mut simulation.store, counts, (context, queue)).map(drop)
    }
}
