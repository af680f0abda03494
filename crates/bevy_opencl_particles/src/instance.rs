//! One emitter from step to step: its clock, its path and its births.

use std::{collections::VecDeque, sync::Arc};

use bevy::{math::Affine3A, prelude::*};
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_style::ParticleGeometry;

use smallvec::SmallVec;

use crate::{
    EffectSpace, Emit, EmitterControl, ParticleEffect,
    blueprint::Blueprint,
    control::EmitterCommands,
    emission::Emission,
    pools::{Device, Pools},
    tables::{Birth, Event},
    timeline::Timeline,
};

/// The longest that an emitter out of view plays before it may sleep.
const LEARNING_SECONDS: f64 = 10.0;

pub(crate) struct Instance {
    pub effect_id: AssetId<ParticleEffect>,
    /// The asset's own, and the one with this emitter's overrides.
    pub base: Arc<Blueprint>,
    pub blueprint: Arc<Blueprint>,
    /// One for each part.
    pub emissions: SmallVec<Emission, 1>,
    pub seed: u32,
    pub is_seeded: bool,
    /// Its own time, and how much of it the last step took.
    pub clock: f64,
    pub step_length: f64,
    /// It stays where it last was while its transform is not finite.
    pub transform: Affine3A,
    pub pose: Transform,
    /// Where the last step began.
    pub old_transform: Affine3A,
    /// The steps whose events have not been answered.
    pub awaited: VecDeque<Awaited>,
    pub sight: Sight,
    /// How far from the emitter particles are born and can fly.
    pub range: f32,
    /// Its effect or its overrides have changed, and it waits for a mesh.
    pub is_stale: bool,
    timeline: Timeline,
    /// Whether there has been anything to finish since it last did.
    is_playing: bool,
}

pub(crate) struct Awaited {
    pub step: u64,
    pub clock: f64,
    /// Each with its part.
    pub events: Vec<(usize, Event)>,
}

/// What drawing found at the last step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    InView,
    OutOfView,
    Hidden,
}

impl Instance {
    pub fn new(
        effect_id: AssetId<ParticleEffect>,
        base: Arc<Blueprint>,
        (seed, is_seeded): (u32, bool),
        transform: Affine3A,
    ) -> Self {
        Self {
            effect_id,
            blueprint: base.clone(),
            base,
            emissions: SmallVec::new(),
            seed,
            is_seeded,
            clock: 0.0,
            step_length: 0.0,
            transform,
            pose: pose_of(transform),
            old_transform: transform,
            awaited: VecDeque::new(),
            sight: Sight::InView,
            range: 0.0,
            is_stale: false,
            timeline: default(),
            is_playing: false,
        }
    }

    pub fn clear(&mut self, pools: &mut Pools) {
        self.emissions.drain(..).for_each(|emission| pools.close(emission));
        self.awaited.clear();
    }

    /// Each part keeps the particles of the one that was in its place, if they can be in its space.
    pub fn change_to(
        &mut self,
        blueprint: Arc<Blueprint>,
        entity: Entity,
        pools: &mut Pools,
        (kernels, context, queue): Device,
    ) -> Result<(), ClErrorKind> {
        let old = std::mem::replace(&mut self.blueprint, blueprint);
        let kept = self.emissions.len().min(self.blueprint.parts.len());
        self.emissions.drain(kept..).for_each(|emission| pools.close(emission));
        let mut outcome = Ok(());
        for (index, (emission, part)) in
            self.emissions.iter_mut().zip(&self.blueprint.parts).enumerate()
        {
            let is_in_space = old.parts[index].effect.space == part.effect.space;
            let moved =
                is_in_space.then(|| pools.migrate(emission, part, (kernels, context, queue)));
            if moved != Some(Ok(true)) {
                let fresh = pools.open(part, (entity, index));
                pools.close(std::mem::replace(emission, fresh));
            }
            outcome = outcome.and(moved.transpose().map(drop));
        }
        outcome
    }

    pub fn open_missing(&mut self, entity: Entity, pools: &mut Pools) {
        for (index, part) in self.blueprint.parts.iter().enumerate().skip(self.emissions.len()) {
            self.emissions.push(pools.open(part, (entity, index)));
        }
    }

    /// Moves on by `elapsed` of the game's time, and lists the births of the effect itself.
    pub fn advance(
        &mut self,
        elapsed: f64,
        transform: Option<Affine3A>,
        control: &EmitterControl,
        commands: &EmitterCommands,
        report: &mut impl FnMut(ClErrorKind),
    ) {
        let (part, mut before) = (&self.blueprint.parts[0], self.pose);
        let (effect, lifespan) = (&part.effect, f64::from(part.lifespan));
        self.old_transform = self.transform;
        if let Some(transform) = transform.filter(|transform| *transform != self.transform) {
            (self.transform, self.pose) = (transform, pose_of(transform));
        }
        if commands.restarts {
            self.timeline = default();
        }
        // What starts now has not come from anywhere.
        if commands.has_teleported || control.emitting && !self.timeline.has_started() {
            (before, self.old_transform) = (self.pose, self.transform);
        }
        if commands.has_teleported || !control.emitting {
            self.timeline.note_gap();
        }
        let checked =
            ClErrorKind::require_range("EmitterControl.speed", [control.speed], 0.0..=1e3);
        let speed = checked.map_err(&mut *report).map_or(0.0, |()| f64::from(control.speed));
        // Its bounds are known only once it has played for a while, and one that ends must get there.
        let is_unseen = self.sight == Sight::Hidden
            || self.sight == Sight::OutOfView
                && self.clock > lifespan.min(LEARNING_SECONDS)
                && self.will_emit(control);
        let is_frozen = control.paused || control.only_when_visible && is_unseen;
        let moving = if is_frozen { 0.0 } else { elapsed * speed };
        let prewarms = control.emitting && self.clock == 0.0 && !self.timeline.has_started();
        self.step_length = moving + if prewarms { f64::from(effect.prewarm) } else { 0.0 };
        self.clock += self.step_length;

        let (now, is_local) = (self.pose, effect.space == EffectSpace::Local);
        let travel = now.translation - before.translation;
        let velocity = if moving > 0.0 { travel / moving as f32 } else { Vec3::ZERO };
        let inherited = if is_local { Vec3::ZERO } else { velocity * effect.inherit_velocity };
        let pose_at = |age: f64| match (is_local, before == now || moving == 0.0) {
            (true, _) => Transform::IDENTITY,
            (false, true) => now,
            (false, false) => between(now, before, (age / moving).min(1.0) as f32),
        };
        // Even if all its births are too brief to outlast the step, it must finish.
        self.is_playing |= !self.timeline.has_started()
            && (control.emitting || commands.was_emitting)
            && effect.emits_by_itself();
        if commands.has_overflowed {
            report(ClErrorKind::invalid(
                "EmitterControl.emit",
                "drops the calls past a million in one step",
            ));
        }
        let due = &mut self.emissions[0].due;
        if control.emitting {
            let span = (self.step_length, velocity.length().into(), lifespan);
            self.timeline.advance(effect, span, |batch| {
                let ages = batch.ages.map(|age| age as f32);
                let is_ribbon = effect.style.geometry == ParticleGeometry::Ribbon;
                due.extend((batch.follows_gap && is_ribbon).then(|| Birth::gap(ages[0])));
                due.push(Birth::between(batch.count, batch.ages.map(pose_at), ages, inherited));
            });
        }
        if commands.burst > 0 {
            let (count, ages) = (commands.burst.into(), [moving as f32; 2]);
            due.push(Birth::between(count, [pose_at(0.0); 2], ages, inherited));
        }
        for emit in
            commands.emits.iter().filter(|emit| emit.check(effect).map_err(&mut *report).is_ok())
        {
            let emit = if is_local { in_space_of(self.transform, emit) } else { *emit };
            due.push(Birth::commanded(&emit, moving as f32));
        }
    }

    /// Lists the births that the events of the steps up to `step` cause.
    pub fn answer_events(&mut self, step: u64) {
        while let Some(Awaited { clock, events, .. }) =
            self.awaited.pop_front_if(|it| it.step <= step)
        {
            let (parts, delay) = (&self.blueprint.parts, (self.clock - clock) as f32);
            for (part, event) in events {
                let children = parts.get(part).into_iter().flat_map(|part| &part.children);
                for &(_, child) in children.filter(|(on, _)| *on == event.on()) {
                    let due = &mut self.emissions[child].due;
                    Birth::from_event(&event, delay, &parts[child], self.pose.scale, due);
                }
            }
        }
    }

    fn will_emit(&self, control: &EmitterControl) -> bool {
        control.emitting && !self.timeline.is_over(&self.blueprint.parts[0].effect)
    }

    /// True in the one step after which nothing is left or still to come.
    pub fn finishes(&mut self, control: &EmitterControl) -> bool {
        let is_playing = self.emissions.iter().any(|emission| emission.count() > 0)
            || !self.awaited.is_empty()
            || self.will_emit(control);
        std::mem::replace(&mut self.is_playing, is_playing) && !is_playing
    }
}

fn pose_of(transform: Affine3A) -> Transform {
    let pose = GlobalTransform::from(transform).compute_transform();
    // A scale of zero leaves the rotation undefined.
    pose.with_rotation(
        Vec4::from(pose.rotation).try_normalize().map_or_else(default, Quat::from_vec4),
    )
}

fn between(from: Transform, to: Transform, share: f32) -> Transform {
    Transform {
        translation: from.translation.lerp(to.translation, share),
        rotation: from.rotation.slerp(to.rotation, share),
        scale: from.scale.lerp(to.scale, share),
    }
}

pub(crate) fn inverse_of(transform: Affine3A) -> Affine3A {
    Some(transform.inverse()).filter(Affine3A::is_finite).unwrap_or(Affine3A::ZERO)
}

fn in_space_of(emitter: Affine3A, emit: &Emit) -> Emit {
    let inverse = inverse_of(emitter);
    let transform = pose_of(inverse * emit.transform.compute_affine());
    Emit { transform, velocity: inverse.transform_vector3(emit.velocity), ..*emit }
}
