//! Gives each cloth a mesh of its own, and hands the vertices of all to the renderer together.

use std::sync::{Arc, Weak};

use bevy::{camera::visibility::NoFrustumCulling, prelude::*};
use bevy_opencl_ecs::{ClErrorKind, ClQueue, ClTable, any_or_just_gone};
use bevy_opencl_render::{ClTransport, MeshSpan, MeshWriter};
use bevy_opencl_world::SimClock;
use bytemuck::{Pod, Zeroable};

use super::{
    Cloth, ClothSimulation,
    program::Program,
    rows::Tables,
    shape::{Form, Shape},
    simulation::Member,
    skin::Skin,
};
use crate::schedule::{Domain, Stage, report};

pub(super) fn plugin(app: &mut App) {
    let is_drawn = any_or_just_gone::<Cloth>.and_then(resource_exists::<ClTransport>);
    let has_any = any_with_component::<Cloth>.and_then(resource_exists::<ClTransport>);
    app.register_required_components::<Cloth, Visibility>()
        .register_required_components::<Cloth, NoFrustumCulling>()
        .register_required_components::<Cloth, Driven>()
        .add_observer(undress)
        // Any later, and the renderer would learn of the entity's new mesh before it has that.
        .add_systems(PreUpdate, dress.run_if(has_any))
        .add_systems(Stage::Draw, send.pipe(report).run_if(is_drawn).in_set(Domain::Cloth));
}

#[derive(Component, Default)]
struct Driven {
    /// What it was made for.
    shape: Weak<Shape>,
    /// The entity's `Mesh3d`, and the one that it replaced.
    mesh: Option<Handle<Mesh>>,
    source: Option<Handle<Mesh>>,
    skin: Option<Skin>,
}

impl Driven {
    fn is_for(&self, member: &Member) -> bool {
        self.shape.as_ptr() == Arc::as_ptr(&member.shape)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SkinRow {
    /// Of the entity, in whose coordinates the vertices are.
    rotation: Quat,
    translation: Vec4,
    scale: Vec4,
    /// Among all that are drawn.
    first_vertex: u32,
    cloth: u32,
    /// Where its block starts among the shapes, and its vertices in the frame.
    skin: u32,
    first_word: u32,
    stride: u32,
    normal_at: u32,
    tangent_at: u32,
    padding: u32,
}

fn dress(
    mut simulation: ResMut<ClothSimulation>,
    mut entities: Query<(&mut Driven, Option<&Mesh3d>), With<Cloth>>,
    (mut meshes, mut queue, mut commands): (ResMut<Assets<Mesh>>, ResMut<ClQueue>, Commands),
) {
    for member in &mut simulation.members {
        let Ok((mut driven, shown)) = entities.get_mut(member.entity) else { continue };
        let shown = shown.map(|shown| shown.0.clone());
        let is_shown = |(id, _): &(_, _)| shown.as_ref().is_some_and(|shown| shown.id() == *id);
        let read = member.read.take().filter(is_shown);
        if driven.mesh == shown && driven.is_for(member) {
            continue;
        }
        let own = match (member.shape.net.form, read) {
            (Form::Rope { radius }, _) => Skin::of_rope(&member.shape, radius),
            (_, Some((_, mut mesh))) => {
                mesh.asset_usage = default();
                Skin::of_mesh(&mut mesh, &member.shape, member.scale).map(|skin| (mesh, skin))
            }
            (_, None) => continue,
        };
        if driven.mesh != shown {
            (driven.source, driven.mesh) = (shown.clone(), shown);
        }
        (driven.shape, driven.skin) = (Arc::downgrade(&member.shape), None);
        match own {
            Ok((mesh, skin)) => {
                let mesh = meshes.add(mesh);
                commands.entity(member.entity).try_insert(Mesh3d(mesh.clone()));
                (driven.mesh, driven.skin) = (Some(mesh), Some(skin));
            }
            Err(error) => queue.report(Some(member.entity), error),
        }
    }
}

fn undress(
    removed: On<Remove<Cloth>>,
    mut entities: Query<(&mut Driven, &Mesh3d)>,
    mut commands: Commands,
) {
    let Ok((mut driven, shown)) = entities.get_mut(removed.entity) else { return };
    let Driven { mesh, source, .. } = std::mem::take(&mut *driven);
    if mesh.as_ref() == Some(&shown.0) {
        let mut entity = commands.entity(removed.entity);
        match source {
            Some(source) => entity.try_insert(Mesh3d(source)),
            None => entity.try_remove::<Mesh3d>(),
        };
    }
}

fn send(
    (simulation, mut tables): (Res<ClothSimulation>, ResMut<Tables>),
    (mut queue, program, clock): (ResMut<ClQueue>, Res<Program>, Res<SimClock>),
    entities: Query<(&Driven, &InheritedVisibility, &GlobalTransform)>,
    (mut writer, mut skins): (MeshWriter, Local<ClTable<SkinRow>>),
) -> Result<(), ClErrorKind> {
    let is_ready = tables.are_current && program.is_built(&queue);
    let (mut rows, mut spans, mut has_ropes) = (Vec::new(), Vec::new(), false);
    let (mut count, mut words) = (0, 0);
    for (member, cloth) in simulation.members.iter().zip(0..).filter(|_| is_ready) {
        let Ok((driven, visibility, transform)) = entities.get(member.entity) else { continue };
        let is_due = visibility.get() && driven.is_for(member);
        let (Some(mesh), Some(skin), true) = (&driven.mesh, &driven.skin, is_due) else {
            continue;
        };
        // With the entity's pose at the same moment, what is pinned to it is drawn on it.
        let pose = member.track.when_drawn(&clock);
        rows.push(SkinRow {
            rotation: pose.rotation,
            translation: pose.translation.extend(0.0),
            scale: transform.scale().extend(0.0),
            first_vertex: count,
            cloth,
            skin: tables.shapes.place(&skin.block),
            first_word: words,
            stride: skin.stride,
            normal_at: skin.normal_at,
            tangent_at: skin.tangent_at,
            padding: 0,
        });
        spans.push(MeshSpan { mesh: mesh.id(), vertices: skin.vertices, stride: skin.stride });
        (count, words) = (count + skin.vertices, words + skin.vertices * skin.stride);
        has_ropes |= matches!(member.shape.net.form, Form::Rope { .. });
    }
    let (Some(frame), Some(store)) = (writer.open(&queue, spans)?, &simulation.store) else {
        return Ok(());
    };
    let skin_count = rows.len() as u32;
    tables.shapes.upload(&mut queue)?;
    skins.upload(&mut queue, rows)?;
    let args = (tables.row_args())
        .with("count", skin_count)
        .with("skins", skins.buffer())
        .with("positions", &store.now.positions)
        .with("origins", &store.origins)
        .with("share", clock.share_to_draw())
        .with("sides", &store.sides);
    if has_ropes {
        program.launch(&mut queue, "find_rope_sides", skin_count, &args)?;
    }
    let args = (args.with("count", count))
        .with("skin_count", skin_count)
        .with("homes", &store.homes)
        .with("vertices", frame.buffer());
    program.launch(&mut queue, "draw_cloth", count, &args)?;
    frame.send(&mut queue)
}
