//! Where births come from: an emitter's path, a command, or a parent particle's event.

use bevy::prelude::*;
use bytemuck::Zeroable;

use crate::{
    Emit, EmitOn,
    blueprint::Part,
    tables::{Birth, Event},
};

/// The longest stretch of a parent's path that is taken as straight.
const STRAIGHT_SECONDS: f32 = 1.0 / 30.0;

impl Birth {
    /// `count` births from the first of `poses` and `ages` to the second.
    pub fn between(count: u64, poses: [Transform; 2], ages: [f32; 2], velocity: Vec3) -> Self {
        Self {
            rotations: poses.map(|pose| pose.rotation),
            places_and_ages: [0, 1].map(|end| poses[end].translation.extend(ages[end])),
            scale_and_size: poses[1].scale.extend(1.0),
            color: Vec4::ONE,
            velocity,
            first: count.try_into().unwrap_or(u32::MAX),
        }
    }

    /// `emit` is in the particles' space.
    pub fn commanded(emit: &Emit, age: f32) -> Self {
        let birth = Self::between(emit.count.into(), [emit.transform; 2], [age; 2], emit.velocity);
        Self {
            scale_and_size: birth.scale_and_size.with_w(emit.size),
            color: emit.color.to_vec4(),
            ..birth
        }
    }

    /// A dead particle, which breaks a ribbon.
    pub fn gap(age: f32) -> Self {
        Self {
            places_and_ages: [Vec4::W * age; 2],
            scale_and_size: -Vec4::W,
            first: 1,
            ..Self::zeroed()
        }
    }

    /// Adds what `child` makes of a parent's event. Its step ended `delay` before this one does.
    pub fn from_event(
        event: &Event,
        delay: f32,
        child: &Part,
        scale: Vec3,
        births: &mut Vec<Self>,
    ) {
        let (effect, age) = (&child.effect, event.ago + delay);
        let mut add = |count: u64, poses: [Transform; 2], ages: [f32; 2], velocity: Vec3| {
            let mut birth = Self::between(count, poses, ages, velocity * effect.inherit_velocity);
            birth.scale_and_size =
                scale.extend(if effect.inherit_size { event.size.max(0.0) } else { 1.0 });
            if effect.inherit_color {
                birth.color = event.color.map(f32::from).into();
            }
            births.extend((count > 0 && ages[1] <= child.lifespan).then_some(birth));
        };
        let mut pose = Transform::from_translation(event.position);
        if event.on() != EmitOn::Life {
            // A death has a normal too, if it came from a collision.
            let up = event.normal.try_normalize().unwrap_or(Vec3::Y);
            pose.rotation = match effect.planar {
                true => Quat::from_rotation_z(Vec2::Y.angle_to(up.xy().normalize_or(Vec2::Y))),
                false => Quat::from_rotation_arc(Vec3::Y, up),
            };
            return add(effect.burst.into(), [pose; 2], [age; 2], event.velocity);
        }

        // The kernel has made the same products.
        let [before, last] = [event.detail, event.age].map(|age| (age * effect.rate) as u64);
        let too_old = ((event.age + age - child.lifespan) * effect.rate) as u64;
        let per_birth = (effect.rate * STRAIGHT_SECONDS).ceil().max(1.0) as usize;
        for first in (before.max(too_old) + 1..=last).step_by(per_birth) {
            let numbers = [first, last.min(first + per_birth as u64 - 1)];
            let backs = numbers.map(|number| (event.age - number as f32 / effect.rate).max(0.0));
            let velocity_at = |back| event.velocity - event.normal * back;
            let place_at = |back: f32| event.position - velocity_at(back / 2.0) * back;
            let poses = backs.map(|back| pose.with_translation(place_at(back)));
            let velocity = velocity_at((backs[0] + backs[1]) / 2.0);
            add(numbers[1] - first + 1, poses, backs.map(|back| age + back), velocity);
        }
    }
}
