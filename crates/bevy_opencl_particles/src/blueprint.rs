//! Effects in the form that each step reads, and how assets become that.

use std::sync::Arc;

use bevy::{
    platform::collections::{HashMap, HashSet},
    prelude::*,
};
use bevy_opencl_ecs::{BuildStatus, ClErrorKind, ClProgram, ClQueue};
use bevy_opencl_style::ParticleStyle;

use crate::{
    EffectOverrides, EmitOn, EmitterShape, ParticleEffect, ParticleEmitter,
    tables::Rules,
    variant::{Variant, Variants},
};

/// A valid effect and its sub-emitters, depth first.
pub(crate) struct Blueprint {
    effect: ParticleEffect,
    pub parts: Vec<Part>,
}

pub(crate) struct Part {
    /// Without its sub-emitters.
    pub effect: ParticleEffect,
    pub children: Vec<(EmitOn, usize)>,
    pub variant: Arc<Variant>,
    #[cfg_attr(not(feature = "render"), expect(dead_code, reason = "nothing is drawn"))]
    pub style: Arc<ParticleStyle>,
    /// Its `Rules`, and the values that follow them.
    pub rules: Vec<Vec4>,
    /// How far from the emitter particles are born, unless on a mesh, and how far they can fly.
    pub shape_reach: f32,
    pub range: f32,
    /// The longest time from a birth until that particle and all its descendants are dead.
    pub lifespan: f32,
    pub may_die_early: bool,
}

impl Blueprint {
    fn new(
        effect: ParticleEffect,
        variants: &mut impl FnMut(&ParticleEffect) -> Arc<Variant>,
    ) -> Self {
        let mut parts = Vec::new();
        add_parts(effect.clone(), &mut parts, variants);
        Self { effect, parts }
    }

    /// With the same programs, since no override changes a feature.
    pub fn with(&self, overrides: &EffectOverrides) -> Result<Self, ClErrorKind> {
        let mut effect = self.effect.clone();
        let applied = overrides.apply(&mut effect).and_then(|()| effect.validate());
        applied.map_err(|error| error.within("EffectOverrides"))?;
        let mut variants = self.parts.iter().map(|part| part.variant.clone());
        Ok(Self::new(effect, &mut |_| variants.next().expect("the tree has the same shape")))
    }

    /// Whether its programs are built and its textures and meshes loaded.
    fn is_ready(&self, queue: &ClQueue, server: &AssetServer) -> Result<bool, ClErrorKind> {
        let mut is_ready = true;
        for Part { effect, variant, .. } in &self.parts {
            is_ready &= queue.kernel(&variant.step).is_some();
            for (field, asset) in effect.linked_assets() {
                is_ready &= !queue.awaits(server, field, asset)?;
            }
        }
        Ok(is_ready)
    }
}

fn add_parts(
    mut effect: ParticleEffect,
    parts: &mut Vec<Part>,
    variants: &mut impl FnMut(&ParticleEffect) -> Arc<Variant>,
) {
    let (index, variant) = (parts.len(), variants(&effect));
    let subs = std::mem::take(&mut effect.sub_emitters);
    let ticks = subs.iter().filter(|sub| sub.on == EmitOn::Life);
    let named = effect.properties.values().chain(effect.attributes.values());
    let values = (named.map(|value| value.padded()))
        .chain(effect.tints.iter().map(|tint| tint.to_vec4()))
        .chain(ticks.clone().map(|sub| Vec4::X * sub.effect.rate));
    let rules = Rules::new(&effect, ticks.count());
    parts.push(Part {
        children: Vec::new(),
        variant,
        style: Arc::new(effect.style.clone()),
        rules: bytemuck::cast_slice(&[rules]).iter().copied().chain(values).collect(),
        shape_reach: rules.shape_reach(),
        range: effect.range(),
        lifespan: *effect.lifetime.end(),
        may_die_early: effect.collision.is_some_and(|collision| collision.kills)
            || effect.forces.iter().any(|force| force.kills())
            || effect.snippets_name("alive"),
        effect,
    });
    for sub in subs {
        let child = parts.len();
        add_parts(sub.effect, parts, variants);
        let through_child = parts[index].effect.lifetime.end() + parts[child].lifespan;
        parts[index].lifespan = parts[index].lifespan.max(through_child);
        parts[index].children.push((sub.on, child));
    }
}

#[derive(Resource, Default)]
pub(crate) struct Blueprints {
    /// The last valid version of each effect that is ready to play.
    ready: HashMap<AssetId<ParticleEffect>, Arc<Blueprint>>,
    building: HashMap<AssetId<ParticleEffect>, Blueprint>,
    invalid: HashSet<AssetId<ParticleEffect>>,
    variants: Variants,
}

impl Blueprints {
    pub fn get(&self, effect: AssetId<ParticleEffect>) -> Option<&Arc<Blueprint>> {
        self.ready.get(&effect)
    }

    /// Whether its latest version cannot play.
    pub fn has_failed(
        &self,
        effect: AssetId<ParticleEffect>,
        queue: &ClQueue,
        server: &AssetServer,
    ) -> bool {
        let is_broken = |part: &Part| {
            matches!(queue.build_status(&part.variant.step.program), BuildStatus::Failed(_))
        };
        let is_stuck =
            |it: &Blueprint| it.parts.iter().any(is_broken) || it.is_ready(queue, server).is_err();
        effect == AssetId::default()
            || self.invalid.contains(&effect)
            || queue.awaits(server, "ParticleEmitter", effect).is_err()
            || self.building.get(&effect).is_some_and(is_stuck)
    }

    pub fn take_up_ready(&mut self, queue: &mut ClQueue, server: &AssetServer) {
        let ready = self.building.extract_if(|id, blueprint| {
            blueprint.is_ready(queue, server).unwrap_or_else(|error| {
                let name =
                    server.get_path(*id).map_or("ParticleEffect".into(), |path| path.to_string());
                queue.report(None, error.within(name));
                false
            })
        });
        self.ready.extend(ready.map(|(id, blueprint)| (id, Arc::new(blueprint))));
    }
}

/// Starts an effect's builds as soon as it is added, and not when it is first played.
pub(crate) fn follow_assets(
    mut blueprints: ResMut<Blueprints>,
    mut events: MessageReader<AssetEvent<ParticleEffect>>,
    (mut programs, mut queue): (ResMut<Assets<ClProgram>>, ResMut<ClQueue>),
    (effects, server): (Res<Assets<ParticleEffect>>, Res<AssetServer>),
    emitters: Query<(Entity, &ParticleEmitter)>,
    #[cfg(feature = "render")] renderer: Option<Res<bevy::render::renderer::RenderDevice>>,
) {
    let Blueprints { ready, building, invalid, variants } = &mut *blueprints;
    for event in events.read() {
        if let AssetEvent::Unused { id } = event {
            ready.remove(id);
            building.remove(id);
            invalid.remove(id);
        }
        let (AssetEvent::Added { id } | AssetEvent::Modified { id }) = *event else { continue };
        let Some(mut effect) = effects.get(id).cloned() else { continue };
        if let Err(error) = effect.validate() {
            let player = emitters.iter().find(|(_, emitter)| emitter.0.id() == id);
            queue.report(player.map(|(entity, _)| entity), error.within("ParticleEffect"));
            invalid.insert(id);
            continue;
        }
        invalid.remove(&id);
        effect.for_each_part("", &mut |part, _| {
            if let EmitterShape::Mesh(mesh) = &mut part.shape {
                mesh.load(&server);
            }
            #[cfg(feature = "render")]
            if renderer.is_some() {
                part.style.load(&server);
                bevy_opencl_render::ParticleWriter::warm_up(&mut queue, &part.style);
            }
        });
        building.insert(id, Blueprint::new(effect, &mut |part| variants.of(part, &mut programs)));
    }
}
