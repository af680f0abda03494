use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClQueue};

const MAX_COLORS: usize = 256;
/// The largest finite value of an HDR target.
const MAX_CHANNEL: f32 = 65_504.0;

/// How an entity's particles look. They face the camera and add their light to the scene.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Transform, Visibility)]
pub struct ParticleStyle {
    /// The width in world units, whatever the entity's scale.
    pub size: f32,
    /// A round glow that fades towards its edge, or else an even square.
    pub round: bool,
    /// The colour at each of some ascending values. A particle's own value picks between them.
    /// Channels above 1 feed bloom, and alpha scales the light.
    pub colors: Vec<(f32, LinearRgba)>,
}

impl Default for ParticleStyle {
    fn default() -> Self {
        Self { size: 0.05, round: true, colors: vec![(0.0, LinearRgba::WHITE)] }
    }
}

impl ParticleStyle {
    /// Names the first field that cannot be drawn. An entity with such a style is not drawn.
    pub fn validate(&self) -> Result<(), ClErrorKind> {
        let Self { size, colors, .. } = self;
        ClErrorKind::require(
            size.is_finite() && *size >= 0.0,
            "ParticleStyle::size",
            "finite and not negative",
            size,
        )?;
        let has_count = (1..=MAX_COLORS).contains(&colors.len());
        ClErrorKind::require(
            has_count,
            "ParticleStyle::colors.len()",
            "from 1 to 256",
            colors.len(),
        )?;
        let ascends =
            colors.iter().all(|(at, _)| at.is_finite()) && colors.is_sorted_by_key(|(at, _)| *at);
        ClErrorKind::require(
            ascends,
            "ParticleStyle::colors",
            "at finite, ascending values",
            colors,
        )?;
        let mut channels = colors.iter().flat_map(|(_, color)| color.to_f32_array());
        let in_range = channels.all(|channel| (0.0..=MAX_CHANNEL).contains(&channel));
        ClErrorKind::require(
            in_range,
            "ParticleStyle::colors",
            "from 0 to 65504 in every channel",
            colors,
        )
    }
}

pub(super) fn report_invalid(
    mut queue: ResMut<ClQueue>,
    styles: Query<(Entity, &ParticleStyle), Changed<ParticleStyle>>,
) {
    for (entity, style) in &styles {
        if let Err(error) = style.validate() {
            queue.report(Some(entity), error);
        }
    }
}
