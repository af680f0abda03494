//! A tree of boxes that is walked with no stack. A node's children follow it, and `skip` is the node
//! after all of them.

use bevy::prelude::*;
use bytemuck::{Pod, Zeroable};

const NO_ITEM: u32 = u32::MAX;

/// `next_item` in `triangles.clh` reads these.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Node {
    pub low: Vec3,
    pub skip: u32,
    pub high: Vec3,
    item: u32,
}

impl Node {
    /// The index of a leaf's box.
    pub fn item(&self) -> Option<usize> {
        (self.item != NO_ITEM).then_some(self.item as usize)
    }
}

/// The shape of the tree. It needs a [`refit`].
pub(crate) fn build(boxes: &[Aabb3d]) -> Vec<Node> {
    let centers = boxes.iter().map(|bounds| Vec3::from(bounds.min + bounds.max));
    let mut nodes = Vec::with_capacity(2 * boxes.len());
    if !boxes.is_empty() {
        split(&mut Vec::from_iter(centers.zip(0..)), &mut nodes);
    }
    nodes
}

fn split(items: &mut [(Vec3, u32)], nodes: &mut Vec<Node>) {
    let skip = (nodes.len() + 2 * items.len() - 1) as u32;
    if let [(_, item)] = *items {
        return nodes.push(Node { skip, item, ..Node::zeroed() });
    }
    nodes.push(Node { skip, item: NO_ITEM, ..Node::zeroed() });
    let (low, high) = (items.iter())
        .fold((Vec3::MAX, Vec3::MIN), |(low, high), (at, _)| (low.min(*at), high.max(*at)));
    let (axis, half) = ((high - low).max_position(), items.len() / 2);
    items.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (first, second) = items.split_at_mut(half);
    split(first, nodes);
    split(second, nodes);
}

/// Gives each node its box, and returns half of their total surface.
pub(crate) fn refit(nodes: &mut [Node], boxes: &[Aabb3d]) -> f32 {
    let mut area = 0.0;
    for index in (0..nodes.len()).rev() {
        let (low, high) = match nodes[index].item() {
            Some(item) => (boxes[item].min.into(), boxes[item].max.into()),
            None => {
                let (first, second) = (nodes[index + 1], nodes[nodes[index + 1].skip as usize]);
                (first.low.min(second.low), first.high.max(second.high))
            }
        };
        (nodes[index].low, nodes[index].high) = (low, high);
        area += (high - low).dot((high - low).yzx());
    }
    area
}
