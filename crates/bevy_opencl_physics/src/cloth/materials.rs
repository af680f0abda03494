//! The components that make an entity cloth, a rope or a soft body.

use bevy::{
    asset::RenderAssetUsages,
    mesh::{Indices, PrimitiveTopology},
    prelude::*,
};
use bevy_opencl_ecs::ClErrorKind;
use bevy_opencl_world::{FixedStepCollisions, SimLayers, SimSurface};

use super::{
    ClothControl,
    shape::{DIAGONAL_WEIGHT, MOST_KNOTS},
};

/// Simulates the entity's `Mesh3d` as cloth, which starts at the entity's transform.
///
/// It is also the material of a [`Rope`] and the skin of a [`SimSoftBody`].
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Transform, SimLayers, ClothControl, FixedStepCollisions)]
pub struct Cloth {
    /// In kilograms. `None` is 0.2 kg/m² for cloth, 600 kg/m³ for a rope and 100 kg/m³ for a soft
    /// body.
    pub mass: Option<f32>,
    /// The share by which its own weight lengthens it when it hangs lengthwise, from 0.0005 to 1.
    pub stretch: f32,
    /// The stiffness of its quads' diagonals, as a share of their sides'. Up to 0.25.
    pub shear: f32,
    /// About how many metres of it can stick out before they droop. Up to 10.
    pub bend: f32,
    /// In metres, from 0.001 to 1. It keeps half of this from colliders. A rope has its own.
    pub thickness: f32,
    /// The drag coefficient in air, up to 100. With 0, it feels no wind.
    pub drag: f32,
    /// Whether it collides with itself, and with the others that have this set.
    pub self_collision: bool,
}

impl Default for Cloth {
    fn default() -> Self {
        Self {
            mass: None,
            stretch: 0.02,
            shear: 0.05,
            bend: 0.04,
            thickness: 0.02,
            drag: 1.2,
            self_collision: true,
        }
    }
}

impl Cloth {
    /// The default skin of a soft body.
    pub fn rubber() -> Self {
        Self { stretch: 0.1, bend: 0.05, thickness: 0.01, drag: 0.5, ..default() }
    }

    /// A mesh of `size` in the XY plane that faces Z, with this many `points` along each side. They
    /// go row by row from the top left.
    pub fn grid(size: Vec2, points: UVec2) -> Result<Mesh, ClErrorKind> {
        ClErrorKind::require_range("Cloth::grid's size", size.to_array(), 1e-3..=200.0)?;
        let fits = points.as_u64vec2().element_product() <= MOST_KNOTS as u64;
        let rule = format_args!("at least 2 along each side and at most {MOST_KNOTS} in all");
        ClErrorKind::require(
            fits && points.min_element() > 1,
            "Cloth::grid's points",
            rule,
            points,
        )?;
        let cells =
            |cells: UVec2| (0..cells.y).flat_map(move |y| (0..cells.x).map(move |x| uvec2(x, y)));
        let uvs = Vec::from_iter(cells(points).map(|at| at.as_vec2() / (points - 1).as_vec2()));
        let place = |uv: &Vec2| (vec2(uv.x - 0.5, 0.5 - uv.y) * size).extend(0.0);
        let quad = |at: UVec2| {
            let [a, b, c, d] = [0, 1, points.x, points.x + 1].map(|it| it + at.y * points.x + at.x);
            // Alternating diagonals let it fold alike in both directions.
            if (at.x + at.y).is_multiple_of(2) { [a, c, d, a, d, b] } else { [a, c, b, b, c, d] }
        };
        Ok(Mesh::new(PrimitiveTopology::TriangleList, RenderAssetUsages::default())
            .with_inserted_attribute(
                Mesh::ATTRIBUTE_POSITION,
                Vec::from_iter(uvs.iter().map(place)),
            )
            .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, vec![Vec3::Z; uvs.len()])
            .with_inserted_attribute(Mesh::ATTRIBUTE_UV_0, uvs)
            .with_inserted_indices(Indices::U32(cells(points - 1).flat_map(quad).collect())))
    }

    fn validate(&self) -> Result<(), ClErrorKind> {
        ClErrorKind::require_range("Cloth.mass", self.mass, 1e-6..=1e9)?;
        ClErrorKind::require_range("Cloth.stretch", [self.stretch], 5e-4..=1.0)?;
        ClErrorKind::require_range("Cloth.shear", [self.shear], 0.0..=DIAGONAL_WEIGHT)?;
        ClErrorKind::require_range("Cloth.bend", [self.bend], 0.0..=10.0)?;
        ClErrorKind::require_range("Cloth.thickness", [self.thickness], 1e-3..=1.0)?;
        ClErrorKind::require_range("Cloth.drag", [self.drag], 0.0..=100.0)
    }
}

/// A rope, which is drawn as a tube under the entity's material. Its [`Cloth`] says how it behaves.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Cloth = Cloth { stretch: 0.002, bend: 0.05, ..default() })]
pub struct Rope {
    /// The line that it starts along, in the entity's coordinates. That gives its length too.
    pub path: Vec<Vec3>,
    /// In metres, from 0.0005 to 0.5.
    pub radius: f32,
    /// Up to 4,096. `None` makes them as long as the rope is thick, up to 128 of them.
    pub segments: Option<u32>,
}

impl Rope {
    /// Along a `path` of two or more points.
    pub fn new(path: impl Into<Vec<Vec3>>, radius: f32) -> Self {
        Self { path: path.into(), radius, segments: None }
    }
}

/// Makes the entity's closed `Mesh3d` keep its volume and spring back to its shape. Its [`Cloth`] is
/// the skin.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Cloth = Cloth::rubber())]
pub struct SimSoftBody {
    /// How many times a second it wobbles, up to 50. With 0 it is a bag that has no shape.
    pub frequency: f32,
    /// How well it keeps its volume, from 0 to 1.
    pub volume_stiffness: f32,
}

impl Default for SimSoftBody {
    fn default() -> Self {
        Self { frequency: 6.0, volume_stiffness: 1.0 }
    }
}

/// All of an entity's values that can change while it runs. They are valid.
#[derive(Clone, Copy)]
pub(super) struct Material {
    pub cloth: Cloth,
    pub solid: SimSoftBody,
    /// The static and the kinetic.
    pub frictions: Vec2,
    pub layers: SimLayers,
}

impl Material {
    pub fn of(
        cloth: &Cloth,
        solid: Option<&SimSoftBody>,
        surface: Option<&SimSurface>,
        layers: SimLayers,
    ) -> Result<Self, ClErrorKind> {
        cloth.validate()?;
        let solid = solid.copied().unwrap_or_default();
        let SimSoftBody { frequency, volume_stiffness } = solid;
        ClErrorKind::require_range("SimSoftBody.frequency", [frequency], 0.0..=50.0)?;
        ClErrorKind::require_range("SimSoftBody.volume_stiffness", [volume_stiffness], 0.0..=1.0)?;
        let frictions = surface.copied().unwrap_or_default().checked()?.xy();
        Ok(Self { cloth: *cloth, solid, frictions, layers })
    }
}
