//! Turns the parts into colliders under a tree of boxes, for each other and for other simulations.

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClQueue, KernelArgs, algorithms::sort_pairs};
use bevy_opencl_world::{BodyColliders, SimWorld};

use super::{BodySimulation, program::Program};

/// These match `tree.clh`.
const FIT_LEVELS: u32 = 4;
const SKIN: f32 = 0.015;
/// In reaches: how far a part may give way to another simulation, and still be found by it.
const LEEWAY: f32 = 0.1;

/// In steps. An old order only makes the tree a little looser.
const SORTING_PERIOD: u64 = 4;

/// What the colliders' phases 0 to 1 stand for.
#[derive(Clone, Copy)]
pub(super) enum Span {
    /// A step of this length from now, in which gravity adds this much to a path.
    Coming {
        length: f32,
        sag: f32,
    },
    LastStep,
    /// These shares of the last step.
    Frame(Vec2),
}

impl BodySimulation {
    pub(super) fn tree_height(&self) -> u32 {
        self.roster.len().next_power_of_two().ilog2()
    }

    pub(super) fn place_parts(
        &mut self,
        span: Span,
        world: &mut SimWorld,
        (program, queue): (&Program, &mut ClQueue),
    ) -> Result<(), ClErrorKind> {
        let (count, tree_height) = (self.roster.len(), self.tree_height());
        let Some(store) = &mut self.store else { return Ok(()) };
        let is_due =
            self.steps.is_multiple_of(SORTING_PERIOD) || self.rest.disturbed_at == self.steps;
        if matches!(span, Span::Coming { .. }) && is_due || store.sorted != count {
            let args = (store.args().with("count", count))
                .with("keys", &store.keys)
                .with("order", &store.order);
            program.launch(queue, "key_parts", count, &args)?;
            let all = ..count as usize;
            queue.enqueue(sort_pairs(store.keys.slice(all)?, store.order.slice(all)?)?)?;
            store.sorted = count;
        }
        let (shares, ahead, sag, padding) = match span {
            Span::Coming { length, sag } => (Vec2::ONE, length, sag, SKIN),
            Span::LastStep => (Vec2::Y, 0.0, 0.0, LEEWAY),
            Span::Frame(shares) => (shares, 0.0, 0.0, 0.0),
        };
        let args = (store.args().with("count", count))
            .with("hull_starts", self.hulls.starts.buffer())
            .with("samples", world.samples.buffer())
            .with("shares", shares)
            .with("ahead", ahead)
            .with("sag", sag)
            .with("padding", padding)
            .with("boxes", &store.boxes);
        let is_frame = matches!(span, Span::Frame(_));
        let target = if is_frame { &mut world.frame_bodies } else { &mut world.step_bodies };
        let node_count = (2 << tree_height) - 1;
        // A game's kernel that waits for its build must not hold up the bodies.
        if target.rows.len() != store.bodies.len()
            || target.node_count != node_count
            || queue.is_waiting(target.rows.untyped())
        {
            let rows = ClBuffer::zeroed(store.bodies.len());
            *target =
                BodyColliders { rows, nodes: ClBuffer::zeroed(node_count as usize), node_count };
        }
        program.launch(queue, "place_parts", count, &args.with("rows", &target.rows))?;
        let args = KernelArgs::new()
            .with("count", count)
            .with("tree_height", tree_height)
            .with("order", &store.order)
            .with("boxes", &store.boxes)
            .with("nodes", &target.nodes);
        (0..tree_height.max(1)).step_by(FIT_LEVELS as usize).try_for_each(|height| {
            let runs = 1 << (tree_height - height).saturating_sub(FIT_LEVELS);
            program.launch(queue, "fit_nodes", runs, &args.clone().with("height", height))
        })
    }
}
