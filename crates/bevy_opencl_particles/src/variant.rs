//! The program for one set of features. Effects that differ only in numbers share it, and a launch.

use std::{
    fmt::Write,
    sync::{Arc, Weak},
};

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::{ClBuildOptions, ClHeaders, ClKernel, ClProgram};
use bevy_opencl_style::{ParticleFacing, ParticleGeometry};

use crate::{EffectSpace, EffectValue, EmitOn, ParticleEffect};

pub(crate) fn add_headers(headers: &mut ClHeaders) {
    macro_rules! add {
        ($($name:literal),*) => {$(
            headers.add(concat!("bevy_opencl/particles/", $name), include_str!(concat!("kernels/", $name)));
        )*};
    }
    add!("emitter.clh", "particle.clh", "spawn.clh", "motion.clh", "records.clh", "step.clh");
}

/// Something that each particle stores.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Column {
    pub name: String,
    pub words: usize,
}

pub(crate) struct Variant {
    pub id: u32,
    pub step: ClKernel,
    pub gather: ClKernel,
    pub features: Features,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Features {
    pub columns: Vec<Column>,
    /// Records have a velocity and a rotation.
    pub has_motion: bool,
    /// Records have a colour, a size and a random word.
    pub has_look: bool,
    /// The most that a particle reports in a step.
    pub events: u32,
    source: String,
}

#[derive(Default)]
pub(crate) struct Variants {
    known: HashMap<Features, Weak<Variant>>,
    made: u32,
}

impl Variants {
    pub fn of(
        &mut self,
        effect: &ParticleEffect,
        programs: &mut Assets<ClProgram>,
    ) -> Arc<Variant> {
        let features = Features::of(effect);
        if let Some(variant) = self.known.get(&features).and_then(Weak::upgrade) {
            return variant;
        }
        self.known.retain(|_, variant| variant.strong_count() > 0);
        self.made += 1;
        // So that `0.5` in a snippet is a float.
        let options = ClBuildOptions::new().option("-cl-single-precision-constant");
        let program = programs
            .add(ClProgram::new("a particle effect", &*features.source).with_options(options));
        let variant = Arc::new(Variant {
            id: self.made,
            step: ClKernel::new(program.clone(), "step_particles"),
            gather: ClKernel::new(program, "gather_particles"),
            features: features.clone(),
        });
        self.known.insert(features, Arc::downgrade(&variant));
        variant
    }
}

impl Features {
    /// The words that each particle takes.
    pub fn arrays(&self) -> usize {
        self.columns.iter().map(|column| column.words).sum()
    }

    fn of(effect: &ParticleEffect) -> Self {
        let is_named = |member| effect.snippets_name(member);
        let (has_size, has_rotation, has_color) = (
            effect.inherit_size || is_named("size"),
            is_named("rotation"),
            effect.inherit_color || is_named("color"),
        );
        let built_in = [
            ("position", 3, true),
            ("velocity", 3, true),
            ("age", 1, true),
            ("lifetime", 1, is_named("lifetime")),
            ("size", 1, has_size),
            ("rotation", 1, has_rotation),
            ("color", 4, has_color),
        ];
        let built_in =
            built_in.into_iter().filter_map(|(name, words, is)| is.then_some((name, words)));
        let columns = built_in.chain(effect.attributes.iter().map(sized));

        let (style, collision) = (&effect.style, effect.collision);
        let reports = [
            ("REPORTS_DEATHS", effect.has_sub_emitter(EmitOn::Death)),
            ("REPORTS_TICKS", effect.has_sub_emitter(EmitOn::Life)),
            (
                "REPORTS_COLLISIONS",
                effect.has_sub_emitter(EmitOn::Collision) || collision.is_some_and(|it| it.reports),
            ),
        ];
        let mut features = Self {
            columns: columns.map(|(name, words)| Column { name: name.to_owned(), words }).collect(),
            has_motion: has_rotation
                || [&effect.rotation, &effect.spin] != [&(0.0..=0.0); 2]
                || matches!(style.facing, ParticleFacing::Velocity { .. }),
            has_look: has_size
                || has_color
                || effect.scale != (1.0..=1.0)
                || !effect.tints.is_empty()
                || style.facing == ParticleFacing::Tumbling
                || style.flipbook.is_some_and(|flipbook| flipbook.random_start),
            events: reports.iter().map(|(_, is_on)| u32::from(*is_on)).sum(),
            source: String::new(),
        };
        features.write_source(effect, reports);
        features
    }

    fn write_source(&mut self, effect: &ParticleEffect, reports: [(&str, bool); 3]) {
        let (trail_at, trail_points) = (self.arrays(), effect.style.trail_points() as usize);
        let stored = self.columns.iter().map(|column| (&*column.name, column.words));
        let lists = [
            ("STORED", list(stored, 0, |words| words)),
            ("PROPERTIES", list(effect.properties.iter().map(sized), 0, |_| 1)),
            (
                "ATTRIBUTES",
                list(effect.attributes.iter().map(sized), effect.properties.len(), |_| 1),
            ),
        ];
        if let ParticleGeometry::Trail { seconds, .. } = effect.style.geometry {
            // Points that were taken at another interval are of no use.
            self.columns
                .push(Column { name: format!("trail of {seconds}"), words: 3 * trail_points });
        }
        let is_local = effect.space == EffectSpace::Local;
        let is_bare = effect.collision.is_none() && effect.on_update.is_none() && trail_points == 0;
        let flags = [
            ("IS_LOCAL", is_local),
            ("IS_PLANAR", effect.planar),
            ("COLLIDES", effect.collision.is_some()),
            ("DIES_ON_IMPACT", effect.collision.is_some_and(|collision| collision.kills)),
            ("HAS_MOTION", self.has_motion),
            ("HAS_LOOK", self.has_look),
            ("MAY_BE_PLAIN", is_bare && !is_local && self.events == 0),
        ];
        let numbers = [
            ("ARRAYS", self.arrays()),
            ("TRAIL_AT", trail_at),
            ("TRAIL_POINTS", trail_points),
            ("ATTRIBUTE_COUNT", effect.attributes.len()),
            ("TINTS_AT", effect.properties.len() + effect.attributes.len()),
        ];
        let flags = flags.into_iter().chain(reports).map(|(name, is_on)| (name, is_on.into()));
        for (name, value) in numbers.into_iter().chain(flags) {
            let _ = writeln!(self.source, "#define {name} {value}");
        }
        for (name, list) in lists {
            let _ = writeln!(self.source, "#define {name}(X){list}");
        }
        self.source += "#include <bevy_opencl/particles/step.clh>\n";
        // `(1, 0, 0)` is a vector in the rest of an effect's file, but only `0` in C.
        self.source += "#pragma clang diagnostic error \"-Wunused-value\"\n";
        // Last, so that a mistake in one shows no errors elsewhere.
        for (name, more, snippet) in [
            ("on_spawn", "", &effect.on_spawn),
            ("on_update", ", const float dt", &effect.on_update),
        ] {
            let _ = write!(
                self.source,
                "static inline void {name}(Particle *p, const Effect effect{more}) {{"
            );
            if let Some(snippet) = snippet {
                let (file, line) = snippet.origin.clone().unwrap_or((name.to_owned(), 1));
                let _ = writeln!(
                    self.source,
                    "{}{}",
                    ClProgram::line_marker(&file, line),
                    snippet.code
                );
            }
            self.source += "}\n";
        }
    }
}

fn sized<'a>((name, value): (&'a String, &EffectValue)) -> (&'a str, usize) {
    (name, value.words().len())
}

/// `X(name, words, at)` for each member. `room` gives the distance to the next `at`.
fn list<'a>(
    members: impl Iterator<Item = (&'a str, usize)>,
    mut at: usize,
    room: fn(usize) -> usize,
) -> String {
    members.fold(String::new(), |mut list, (name, words)| {
        let _ = write!(list, " X({name}, {words}, {at})");
        at += room(words);
        list
    })
}
