//! What every part of the level is made with.

use avian3d::prelude::*;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_opencl::prelude::*;
use harness::Flags;

use crate::states::Level;

/// The first layer is the default, and everything is on it. These are for what acts on one thing.
pub const GRASS_LAYER: SimLayers = SimLayers::layer(1);
pub const WATER_LAYER: SimLayers = SimLayers::layer(2);

pub const STONE: Color = Color::srgb(0.72, 0.66, 0.58);
pub const IRON: Color = Color::srgb(0.1, 0.1, 0.12);

pub type Look = (Mesh3d, MeshMaterial3d<StandardMaterial>);

#[derive(SystemParam)]
pub struct Workshop<'w, 's> {
    pub commands: Commands<'w, 's>,
    pub assets: Res<'w, AssetServer>,
    pub cl: Res<'w, ClContext>,
    flags: Res<'w, Flags>,
}

impl Workshop<'_, '_> {
    /// The number of water particles, which everything else is in proportion to.
    pub fn detail(&self) -> f32 {
        self.flags.count_for(&self.cl, 250_000, 5000) as f32
    }

    /// Spawns what goes when the level does.
    pub fn spawn(&mut self, parts: impl Bundle) -> EntityCommands<'_> {
        self.commands.spawn((DespawnOnExit(Level), parts))
    }

    pub fn look(&self, shape: impl Into<Mesh>, paint: impl Into<StandardMaterial>) -> Look {
        (Mesh3d(self.assets.add(shape.into())), MeshMaterial3d(self.assets.add(paint.into())))
    }

    /// An Avian collider, which every simulation meets too.
    pub fn solid(
        &mut self,
        shape: impl Into<Mesh> + IntoCollider<Collider>,
        paint: impl Into<StandardMaterial>,
        place: Transform,
    ) -> EntityCommands<'_> {
        let parts = (RigidBody::Static, shape.collider(), self.look(shape, paint), place);
        self.spawn(parts)
    }
}

pub fn matte(color: Color) -> StandardMaterial {
    StandardMaterial { perceptual_roughness: 0.9, reflectance: 0.2, ..color.into() }
}

pub fn two_sided(color: Color) -> StandardMaterial {
    StandardMaterial { double_sided: true, cull_mode: None, ..matte(color) }
}

pub fn glowing(emissive: LinearRgba) -> StandardMaterial {
    StandardMaterial { emissive, ..Color::BLACK.into() }
}
