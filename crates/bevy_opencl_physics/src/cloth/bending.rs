//! How a knot measures its curve: as a weighted sum of its links, which is zero while they are flat.

use bevy::prelude::*;

use super::{net::Net, shape::Form};

/// A diagonal's part in the curve, which would otherwise be stiffer along it.
const DIAGONAL_SHARE: f32 = 0.05;
/// The stiffest that any way of bending may be, in units of the substep. Bends act a substep late,
/// and beside the stiffest links they are stable up to 0.107.
const STIFFEST: f32 = 0.09;

pub(super) struct Bending {
    /// Of each knot's links.
    pub weights: Vec<Vec<f32>>,
    /// The length of each knot's sum at rest.
    pub curls: Vec<f32>,
    /// The greatest stiffness that is stable at each knot.
    pub limits: Vec<f32>,
}

impl Bending {
    /// `masses` are in units of a link's end.
    pub fn new(net: &Net, masses: &[f32]) -> Self {
        let knots = 0..net.points.len();
        let (weights, curls): (Vec<_>, Vec<_>) =
            knots.clone().map(|it| weights_at(net, it)).unzip();
        let terms = |knot: usize| {
            let links =
                net.rings[knot].iter().zip(&weights[knot]).map(|(it, share)| (it.to, *share));
            let own = (knot, weights[knot].iter().sum::<f32>());
            links.chain([own]).map(|(knot, share)| (knot, share.abs()))
        };
        // Gershgorin's bound on the stiffness that each knot meets.
        let mut loads = vec![1e-6; masses.len()];
        for knot in knots.clone() {
            let total: f32 = terms(knot).map(|(_, share)| share).sum();
            terms(knot).for_each(|(other, share)| loads[other] += share * total);
        }
        let limit = |knot| terms(knot).map(|(it, _)| masses[it] / loads[it]).fold(1.0, f32::min);
        let limits = knots.map(|knot| STIFFEST * limit(knot)).collect();
        Self { weights, curls, limits }
    }
}

/// The weights nearest to even ones whose sum has no part along the surface, and that sum's length.
fn weights_at(net: &Net, knot: usize) -> (Vec<f32>, f32) {
    let ring = &net.rings[knot];
    if let Form::Rope { .. } = net.form {
        return (vec![(ring.len() - 1) as f32; ring.len()], 0.0);
    }
    let to_frame = net.frame(knot).transpose() / ring[0].length;
    let even = ring.iter().map(|spoke| if spoke.is_diagonal { DIAGONAL_SHARE } else { 1.0 });
    let flat = || net.offsets(knot).map(|offset| (to_frame * offset).xy()).zip(even.clone());
    let spread: Mat2 =
        flat().map(|(at, share)| Mat2::from_cols(at * at.x, at * at.y) * share).sum();
    let lean = spread.inverse() * flat().map(|(at, share)| at * share).sum::<Vec2>();
    let lean = if lean.is_finite() { lean } else { Vec2::ZERO };
    let weights =
        Vec::from_iter(flat().map(|(at, share)| (share * (1.0 - at.dot(lean))).clamp(-4.0, 4.0)));
    let curve: Vec3 = net.offsets(knot).zip(&weights).map(|(offset, share)| offset * share).sum();
    (weights, curve.length())
}
