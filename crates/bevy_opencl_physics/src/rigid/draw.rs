//! Hands the members of sets to the renderer, between their last two steps.

use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClBuffer, ClErrorKind, ClTable, any_or_just_gone};
use bevy_opencl_render::{
    ClTransport, DrawsParticles, LoadedStyle, ParticleCloud, ParticleWriter, RecordLayout,
};
use bevy_opencl_style::{ParticleBlend, ParticleGeometry, ParticleLighting, ParticleStyle};

use super::{BodySet, BodyShape, meshes::meshes_of, step::Stepper};
use crate::schedule::{Domain, Stage, report};

impl BodySet {
    /// How a set is drawn: solid, lit and casting shadows. For another look, put a changed copy on
    /// its entity.
    ///
    /// Its geometry, `Quad`, stands for the set's own shape. Its size and its colour multiply each
    /// member's.
    pub fn style() -> ParticleStyle {
        ParticleStyle {
            size: 1.0,
            blend: ParticleBlend::Opaque,
            lighting: Some(ParticleLighting { roughness: 0.7, ..default() }),
            casts_shadows: true,
            ..default()
        }
    }
}

/// What draws a set in its own shape.
#[derive(Component, Default)]
struct PartStyles {
    made_for: Option<(BodyShape, Arc<ParticleStyle>)>,
    meshes: Vec<Handle<Mesh>>,
    styles: Vec<Arc<ParticleStyle>>,
}

impl PartStyles {
    /// `style` with the mesh of each part.
    fn get(
        &mut self,
        shape: &BodyShape,
        style: &Arc<ParticleStyle>,
        meshes: &mut ResMut<Assets<Mesh>>,
    ) -> &[Arc<ParticleStyle>] {
        let before = self.made_for.replace((shape.clone(), style.clone()));
        let before = before.filter(|(known, _)| known == shape);
        if before.is_none() {
            self.meshes = meshes_of(shape, meshes);
        }
        if before.is_none_or(|(_, known)| !Arc::ptr_eq(&known, style)) {
            let with_mesh = |mesh: &Handle<Mesh>| {
                let geometry = ParticleGeometry::Mesh(mesh.clone().into());
                Arc::new(ParticleStyle { geometry, ..(**style).clone() })
            };
            self.styles = self.meshes.iter().map(with_mesh).collect();
        }
        &self.styles
    }
}

/// The members' slots on the device.
#[derive(Component, Default)]
struct Slots {
    table: ClTable<u32>,
    /// The set's changes when they were sent.
    sent_at: Option<u64>,
}

pub(super) fn plugin(app: &mut App) {
    let is_drawn = any_or_just_gone::<BodySet>.and_then(resource_exists::<ClTransport>);
    let send = send.pipe(report).run_if(is_drawn).in_set(Domain::Bodies);
    app.register_required_components::<BodySet, DrawsParticles>()
        .register_required_components::<BodySet, LoadedStyle>()
        .register_required_components::<BodySet, PartStyles>()
        .register_required_components::<BodySet, Slots>()
        .add_systems(Stage::Draw, send);
}

/// A set's clouds among a frame's.
struct Drawn {
    first_cloud: usize,
    slots: ClBuffer<u32>,
    count: u32,
    /// 0 if each member is drawn as one thing.
    parts: usize,
}

fn send(
    mut stepper: Stepper,
    mut writer: ParticleWriter,
    sets: Query<
        (
            Entity,
            &InheritedVisibility,
            Option<&ParticleStyle>,
            &mut LoadedStyle,
            &mut PartStyles,
            &mut Slots,
        ),
        With<BodySet>,
    >,
    (server, mut meshes): (Res<AssetServer>, ResMut<Assets<Mesh>>),
) -> Result<(), ClErrorKind> {
    let Stepper { simulation, queue, program, clock, .. } = &mut stepper;
    let (mut clouds, mut drawn, usual) = (Vec::new(), Vec::new(), BodySet::style());
    let (roster, layout) =
        (&simulation.roster, RecordLayout { has_colors: true, has_pose: true, ..default() });
    for (entity, visibility, own, mut loaded, mut part_styles, mut slots) in sets {
        let style = loaded.get(entity, own.unwrap_or(&usual), &server, queue);
        let owner = roster.owners.get(&entity).filter(|owner| !owner.members.is_empty());
        let Some((style, owner)) = style.zip(owner).filter(|_| visibility.get()) else { continue };
        let is_liquid = matches!(style.blend, ParticleBlend::Liquid { .. });
        let parts = match style.geometry {
            ParticleGeometry::Quad if !is_liquid => {
                part_styles.get(&owner.recipe.body.shape, &style, &mut meshes)
            }
            _ => &[],
        };
        if slots.sent_at != Some(owner.changes) {
            slots.table.upload(queue, owner.members.iter().map(|member| member.slot).collect())?;
            slots.sent_at = Some(owner.changes);
        }
        let (count, slots) = (owner.members.len() as u32, slots.table.buffer().clone());
        drawn.push(Drawn { first_cloud: clouds.len(), slots, count, parts: parts.len() });
        let styles = parts.iter().cloned().chain(parts.is_empty().then_some(style));
        clouds.extend(styles.map(|style| ParticleCloud {
            entity,
            style,
            count,
            layout,
            is_local: false,
        }));
    }
    let views = writer.views();
    let Some((frame, store)) = writer.open(queue, &views, clouds).zip(simulation.store.as_ref())
    else {
        return Ok(());
    };
    let first_records = Vec::from_iter(frame.first_records());
    for Drawn { first_cloud, slots, count, parts } in drawn {
        // A set's clouds are of one size, so they all fit, end to end, or none does.
        let Some(first) = first_records[first_cloud] else { continue };
        let args = (store.args().with("member_count", count))
            .with("slots", &slots)
            .with("share", clock.share_to_draw())
            .with("part_count", parts as u32)
            .with("records", frame.buffer())
            .with("first", first);
        program.launch(queue, "draw_members", count, &args)?;
    }
    frame.send(queue)
}
