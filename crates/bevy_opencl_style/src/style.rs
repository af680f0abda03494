use std::sync::Arc;

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, MAX_MAGNITUDE};
use serde::{Deserialize, Serialize};

use crate::{
    AssetLink, Flipbook, ParticleBlend, ParticleFacing, ParticleGeometry, ParticleLighting, rgba,
};

const MAX_KEYS: usize = 256;

/// How particles look: those of an effect, or, as a component, those of a `ClParticles`.
///
/// The three lists are curves through ascending values. For an effect, the value is how far through
/// its life a particle is, from 0 to 1.
#[derive(Component, Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct ParticleStyle {
    /// The width in world units, whatever the entity's scale.
    pub size: f32,
    /// The size is in pixels instead, at any distance.
    pub size_in_pixels: bool,
    /// The height over the width.
    pub aspect: f32,
    /// With no texture: a glow that fades to its edge, or a disc if it is solid. Lit, it is shaded
    /// as a ball.
    pub round: bool,
    /// Channels above 1 feed bloom.
    #[serde(with = "rgba::keys")]
    pub colors: Vec<(f32, LinearRgba)>,
    /// Multiplies the size, unless it is empty.
    pub sizes: Vec<(f32, f32)>,
    /// Adds to the rotation, in radians anticlockwise.
    pub rotations: Vec<(f32, f32)>,
    /// Multiplies the colour.
    pub texture: Option<AssetLink<Image>>,
    /// Cuts the texture into frames.
    pub flipbook: Option<Flipbook>,
    /// What is drawn.
    pub geometry: ParticleGeometry,
    /// How it is turned.
    pub facing: ParticleFacing,
    /// How it combines with the scene.
    pub blend: ParticleBlend,
    /// Translucent particles fade out within this distance of the geometry behind them.
    pub softness: f32,
    /// Without it, the colour is drawn as it is.
    pub lighting: Option<ParticleLighting>,
    /// They cast shadows where their alpha is at least a half, or their mask's limit.
    pub casts_shadows: bool,
}

impl Default for ParticleStyle {
    fn default() -> Self {
        Self {
            size: 0.05,
            size_in_pixels: false,
            aspect: 1.0,
            round: true,
            colors: vec![(0.0, LinearRgba::WHITE)],
            sizes: Vec::new(),
            rotations: Vec::new(),
            texture: None,
            flipbook: None,
            geometry: default(),
            facing: default(),
            blend: default(),
            softness: 0.0,
            lighting: None,
            casts_shadows: false,
        }
    }
}

impl ParticleStyle {
    /// The largest value of a colour's channel, which is that of an HDR target.
    pub const MAX_CHANNEL: f32 = 65_504.0;

    /// Names the first field that cannot be drawn.
    pub fn validate(&self) -> Result<(), ClErrorKind> {
        let require = ClErrorKind::require_range;
        let unsigned = |field, value| require(field, vec![value], 0.0..=MAX_MAGNITUDE);
        unsigned("size", self.size)?;
        unsigned("aspect", self.aspect)?;
        unsigned("softness", self.softness)?;
        let channels = keyed("colors", &self.colors, 1)?.flat_map(LinearRgba::to_f32_array);
        require("colors", channels.collect(), 0.0..=Self::MAX_CHANNEL)?;
        require("sizes", keyed("sizes", &self.sizes, 0)?.collect(), 0.0..=MAX_MAGNITUDE)?;
        require("rotations", keyed("rotations", &self.rotations, 0)?.collect(), -1e6..=1e6)?;
        self.texture.iter().try_for_each(|texture| texture.validate("texture"))?;
        if let Some(Flipbook { columns, rows, loops, .. }) = self.flipbook {
            require("flipbook.columns", vec![columns as f32], 1.0..=1024.0)?;
            require("flipbook.rows", vec![rows as f32], 1.0..=1024.0)?;
            require("flipbook.loops", vec![loops], 0.0..=1e6)?;
            self.texture
                .as_ref()
                .ok_or_else(|| ClErrorKind::invalid("flipbook", "needs a `texture`"))?;
        }
        match self.geometry {
            ParticleGeometry::Mesh(ref mesh) => mesh.validate("geometry")?,
            ParticleGeometry::Trail { seconds, points } => {
                require("geometry.seconds", vec![seconds], 1e-3..=1e5)?;
                require("geometry.points", vec![points as f32], 2.0..=256.0)?;
            }
            ParticleGeometry::Quad | ParticleGeometry::Ribbon => {}
        }
        match self.facing {
            ParticleFacing::Velocity { stretch } => unsigned("facing.stretch", stretch)?,
            ParticleFacing::Fixed(front) => {
                ClErrorKind::require(Dir3::new(front).is_ok(), "facing", "a direction", front)?
            }
            ParticleFacing::Camera | ParticleFacing::Tumbling => {}
        }
        match self.blend {
            ParticleBlend::Mask(limit) => require("blend", vec![limit], 0.0..=1.0)?,
            ParticleBlend::Liquid { clarity } => {
                require("blend.clarity", vec![clarity], 1e-6..=MAX_MAGNITUDE)?;
                let is_quad = self.geometry == ParticleGeometry::Quad;
                ClErrorKind::require(is_quad, "geometry", "`Quad` for a liquid", &self.geometry)?;
                let is_plain = self.texture.is_none();
                ClErrorKind::require(is_plain, "texture", "`None` for a liquid", &self.texture)?;
            }
            _ => {}
        }
        let ParticleLighting { roughness, metallic, glow } = self.lighting.unwrap_or_default();
        require("lighting.roughness", vec![roughness], 0.0..=1.0)?;
        require("lighting.metallic", vec![metallic], 0.0..=1.0)?;
        require("lighting.glow", vec![glow], 0.0..=Self::MAX_CHANNEL)
    }

    /// Starts loading the paths of a valid style.
    pub fn load(&mut self, server: &AssetServer) {
        self.texture.iter_mut().for_each(|texture| texture.load(server));
        if let ParticleGeometry::Mesh(mesh) = &mut self.geometry {
            mesh.load(server);
        }
    }

    /// A checked and loaded copy, for particles that keep no paths.
    pub fn loaded_for_points(&self, server: &AssetServer) -> Result<Arc<Self>, ClErrorKind> {
        let rule = "no trail, since a buffer holds no paths";
        ClErrorKind::require(self.trail_points() == 0, "geometry", rule, &self.geometry)
            .and(self.validate())
            .map_err(|error| error.within("ParticleStyle"))?;
        let mut style = self.clone();
        style.load(server);
        Ok(Arc::new(style))
    }

    /// How many earlier places each particle has.
    pub fn trail_points(&self) -> u32 {
        match self.geometry {
            ParticleGeometry::Trail { points, .. } => points,
            _ => 0,
        }
    }
}

/// The values of a curve whose keys are in order.
fn keyed<T: Copy>(
    field: &'static str,
    keys: &[(f32, T)],
    fewest: usize,
) -> Result<impl Iterator<Item = T>, ClErrorKind> {
    let rule = format_args!("{fewest} to {MAX_KEYS} keys long");
    ClErrorKind::require((fewest..=MAX_KEYS).contains(&keys.len()), field, rule, keys.len())?;
    let places = Vec::from_iter(keys.iter().map(|(at, _)| *at));
    let ascends = places.iter().all(|at| at.is_finite()) && places.is_sorted();
    ClErrorKind::require(ascends, field, "at finite, ascending values", places)?;
    Ok(keys.iter().map(|(_, value)| *value))
}
