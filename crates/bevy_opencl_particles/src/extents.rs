//! Where an emission's particles may be: a late measurement, and the births since.
#![cfg_attr(not(feature = "render"), expect(dead_code, reason = "only drawing asks"))]

use bevy::prelude::*;

use crate::{blueprint::Part, tables::Birth};

/// Particles were within `bounds`, and no faster than `speed`, at the emitter's `time`.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub step: u64,
    pub time: f64,
    pub bounds: Aabb3d,
    pub speed: f32,
}

pub(crate) struct Extents {
    /// The first step whose births are known.
    since: u64,
    is_measured: bool,
    list: Vec<Extent>,
}

impl Extents {
    pub fn since(step: u64) -> Self {
        Self { since: step, is_measured: false, list: Vec::new() }
    }

    pub fn is_measured(&self) -> bool {
        self.is_measured
    }

    pub fn add_births(
        &mut self,
        births: &[Birth],
        part: &Part,
        shape_reach: f32,
        step: u64,
        now: f64,
    ) {
        let speed = part.effect.top_speed();
        let extent_of = |birth: &Birth| {
            let ([from, to], scale) =
                (birth.places_and_ages, birth.scale_and_size.xyz().abs().max_element());
            let bounds = Aabb3d::new(
                from.midpoint(to).xyz(),
                (to - from).xyz().abs() / 2.0 + shape_reach * scale,
            );
            Extent {
                step,
                time: now - f64::from(from.w),
                bounds,
                speed: speed * scale + birth.velocity.length(),
            }
        };
        self.list.extend(births.iter().map(extent_of).reduce(|a, b| Extent {
            step,
            time: a.time.min(b.time),
            bounds: a.bounds.merge(&b.bounds),
            speed: a.speed.max(b.speed),
        }));
    }

    /// `extent` is `None` if no particle was alive after that step.
    pub fn set_measured(&mut self, step: u64, extent: Option<Extent>) {
        if step + 1 >= self.since {
            self.list.retain(|extent| extent.step > step);
            self.list.extend(extent);
            self.is_measured = true;
        }
    }

    /// Boxes that hold the particles' centres at `now`, and `linger` seconds of their paths.
    pub fn at(&self, now: f64, gravity: f32, linger: f32) -> impl Iterator<Item = Aabb3d> {
        self.list.iter().map(move |extent| {
            // Twice as far as they would coast leaves room for what fields do meanwhile.
            let time = 2.0 * (now - extent.time) as f32 + linger;
            extent.bounds.grow(Vec3A::splat((extent.speed + gravity * time).max(0.0) * time))
        })
    }
}
