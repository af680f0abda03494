//! Buffers that drive Bevy's assets: a mesh, an image or a shader's storage buffer.

mod apply;
mod layout;
mod mesh;
mod mesh_writer;
mod storage;
mod texture;

use apply::Target;
use bevy::{
    asset::AsAssetId,
    ecs::entity::EntityHashMap,
    prelude::*,
    render::{Render, RenderApp, RenderSystems},
};
use bevy_opencl_ecs::{ClErrorKind, ClPostUpdate, ClQueue, ClSystems, any_or_just_gone};
use layout::Layout;
pub use mesh::ClMesh;
pub use mesh_writer::{MeshSpan, MeshWriter, OpenMeshes};
pub use storage::ClStorage;
pub use texture::ClTexture;

use crate::{ClTransport, HandoffSender, transport::Registry};

pub(crate) fn plugin(app: &mut App) {
    Registry::<(Entity, Target)>::install(app);
    let send = (send::<ClMesh>, send::<ClTexture>, send::<ClStorage>, apply::report_misfits);
    let is_needed = any_or_just_gone::<DrivesAsset>.and_then(resource_exists::<ClTransport>);
    let misfits = apply::Misfits::default();
    app.insert_resource(misfits.clone())
        .add_systems(ClPostUpdate, send.chain().run_if(is_needed).in_set(ClSystems::Handoff));
    // It submits, which wgpu refuses while a window's surface is being configured.
    let copy = apply::copy_to_assets.run_if(apply::has_work).after(RenderSystems::PrepareViews);
    app.sub_app_mut(RenderApp)
        .insert_resource(misfits)
        .add_systems(Render, copy.in_set(RenderSystems::PrepareResources));
}

/// Marks an entity that has had an output, so that a game with none skips their systems.
#[derive(Component, Default)]
struct DrivesAsset;

trait Output: AsAssetId {
    fn lay_out(&self, asset: &Self::Asset) -> Result<Layout, ClErrorKind>;
}

/// One entity's hand-off.
struct Feed {
    sender: HandoffSender<u32, (Entity, Target)>,
    layout: Option<Layout>,
    /// The layout can hold buffers, which do not outlast a lost device.
    transport: ClTransport,
}

fn send<O: Output>(
    mut feeds: Local<EntityHashMap<Feed>>,
    mut queue: ResMut<ClQueue>,
    (transport, registry): (Res<ClTransport>, Res<Registry<(Entity, Target)>>),
    assets: Res<Assets<O::Asset>>,
    outputs: Query<(Entity, &O)>,
    changed: Query<(), Or<(Changed<O>, AssetChanged<O>)>>,
) {
    feeds.retain(|entity, _| outputs.contains(*entity));
    for (entity, output) in &outputs {
        let new_feed =
            || Feed { sender: registry.open(), layout: None, transport: transport.clone() };
        let feed = feeds.entry(entity).or_insert_with(new_feed);
        if changed.contains(entity) || !feed.transport.is(&transport) {
            (feed.layout, feed.transport) = (None, transport.clone());
        }
        if let Err(error) = feed.send(output, &assets, &mut queue, entity) {
            queue.report(Some(entity), error);
        }
    }
}

impl Feed {
    fn send<O: Output>(
        &mut self,
        output: &O,
        assets: &Assets<O::Asset>,
        queue: &mut ClQueue,
        entity: Entity,
    ) -> Result<(), ClErrorKind> {
        if self.layout.is_none() {
            self.layout =
                assets.get(output.as_asset_id()).map(|asset| output.lay_out(asset)).transpose()?;
        }
        let is_final =
            |layout: &&Layout| !layout.parts.iter().any(|rows| queue.is_waiting(&rows.source));
        let Some(layout) = self.layout.as_ref().filter(is_final) else { return Ok(()) };
        let Some(frame) = self.sender.open(queue, &self.transport, layout.size.div_ceil(4))? else {
            return Ok(());
        };
        queue.enqueue(layout.command(frame.buffer()).tagged(entity.to_bits()))?;
        frame.send(queue, (entity, layout.target.clone()))
    }
}

/// Implements `AsAssetId` for a component with the field `asset`.
macro_rules! drives {
    ($component:ty, $asset:ty) => {
        impl bevy::asset::AsAssetId for $component {
            type Asset = $asset;

            fn as_asset_id(&self) -> AssetId<$asset> {
                self.asset.id()
            }
        }
    };
}
use drives;
