//! One emitter's bookkeeping.
//!
//! Particles are numbered as they are born. The host knows when each was born and the longest that
//! it can live, so it knows which run of numbers may be alive without reading anything back.

use std::collections::VecDeque;

use bevy::{math::Affine3A, prelude::*};
use bevy_opencl_ecs::ClContext;

use crate::{
    EmitterControl, EmitterShape, ParticleEffect,
    kernels::{DeviceEmitter, NOT_DRAWN},
    pages::{PAGE_PARTICLES, Pages},
};

pub(crate) struct Emission {
    /// The last valid version of the effect.
    pub effect: ParticleEffect,
    pub effect_id: AssetId<ParticleEffect>,
    /// Its row in the device's table of emitters.
    pub slot: u32,
    /// The pages that hold `oldest..next`, in order.
    pub pages: VecDeque<u32>,
    seed: u32,
    oldest: u64,
    next: u64,
    /// For each step that had births: the time of its last one, and `next` after it.
    births: VecDeque<(f64, u64)>,
    /// The fraction of a particle that the rate has earned.
    earned: f64,
    /// Where the emitter was at the last step. It stays there while its transform is not finite.
    transform: Affine3A,
}

/// The simulated time that a step ends at, and its length, in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub end: f64,
    pub length: f64,
}

impl Emission {
    pub fn new(
        effect_id: AssetId<ParticleEffect>,
        effect: ParticleEffect,
        slot: u32,
        seed: u32,
        transform: Affine3A,
    ) -> Self {
        let (pages, births) = default();
        Self {
            effect_id,
            effect,
            slot,
            pages,
            seed,
            oldest: 0,
            next: 0,
            births,
            earned: 0.0,
            transform,
        }
    }

    /// Gives back the pages whose particles must all have died by the end of `step`.
    pub fn retire(&mut self, step: Step, pages: &mut Pages) {
        let first_page = self.oldest / PAGE_PARTICLES;
        let born_by = step.end - f64::from(*self.effect.lifetime.end());
        while let Some((_, next)) = self.births.pop_front_if(|(time, _)| *time <= born_by) {
            self.oldest = next;
        }
        let spent = if self.oldest == self.next {
            self.pages.len()
        } else {
            (self.oldest / PAGE_PARTICLES - first_page) as usize
        };
        self.pages.drain(..spent).for_each(|page| pages.release(page));
    }

    /// Numbers the step's births and finds them pages. Returns the emitter's row for the step, and
    /// whether there was room; if not, nothing is born.
    pub fn advance(
        &mut self,
        step: Step,
        transform: Option<Affine3A>,
        control: &mut Mut<EmitterControl>,
        pages: &mut Pages,
        context: &ClContext,
    ) -> (DeviceEmitter, bool) {
        let rate = if control.emitting { f64::from(self.effect.rate) } else { 0.0 };
        let earned = self.earned + rate * step.length;
        self.earned = earned.fract();
        let burst = if control.burst > 0 { std::mem::take(&mut control.burst) } else { 0 };
        let (survivors, born) =
            (self.next - self.oldest, u64::from(burst).saturating_add(earned as u64));
        // A burst is born as the step begins, and the rate's particles as each is earned.
        let youngest_age = if earned >= 1.0 { self.earned / rate } else { step.length };
        let had_room = born == 0 || self.add(born, step.end - youngest_age, pages, context);

        let transform = transform.unwrap_or(self.transform);
        let travel =
            transform.translation - std::mem::replace(&mut self.transform, transform).translation;
        let (effect, matrix) = (&self.effect, Mat4::from(transform));
        let noise = effect.curl_noise.unwrap_or(crate::CurlNoise { strength: 0.0, ..default() });
        let row = DeviceEmitter {
            rows: [0, 1, 2].map(|row| matrix.row(row)),
            travel_and_radius: travel.extend(effect.shape.radius()),
            velocity_and_attraction: effect.velocity.extend(effect.attraction),
            gravity_and_drag: effect.gravity.extend(effect.drag),
            noise_shift_and_strength: (noise.drift.as_dvec3() * step.end)
                .as_vec3()
                .extend(noise.strength),
            speed: [*effect.speed.start(), *effect.speed.end()],
            lifetime: [*effect.lifetime.start(), *effect.lifetime.end()],
            noise_frequency: noise.size.recip(),
            fills_shape: u32::from(!matches!(effect.shape, EmitterShape::SphereSurface(_))),
            youngest_age: youngest_age as f32,
            birth_interval: if earned >= 2.0 { rate.recip() as f32 } else { 0.0 },
            oldest_serial: self.oldest as u32,
            count: (self.next - self.oldest) as u32,
            survivors: survivors as u32,
            burst,
            seed: self.seed,
            first_record: NOT_DRAWN,
            padding: [0; 2],
        };
        (row, had_room)
    }

    fn add(&mut self, count: u64, last_birth: f64, pages: &mut Pages, context: &ClContext) -> bool {
        let next = self.next.saturating_add(count);
        let first_missing = self.oldest / PAGE_PARTICLES + self.pages.len() as u64;
        let missing = first_missing..next.div_ceil(PAGE_PARTICLES);
        if !pages.reserve(context, missing.end - missing.start) {
            return false;
        }
        // Serial numbers wrap on the device, which only ever subtracts them.
        self.pages
            .extend(missing.map(|page| pages.take(self.slot, (page * PAGE_PARTICLES) as u32)));
        self.next = next;
        self.births.push_back((last_birth, next));
        true
    }
}
