//! Scenes with known answers, which our bodies and Avian's must both give.

use bevy::prelude::*;
use harness::MatterLab;

pub const SPACING: f32 = 0.05;
pub const WATER: f32 = 998.0;
pub const POOL: Vec3 = vec3(0.7, 0.3, 0.6);
pub const RAFT: Cuboid = Cuboid { half_size: vec3(0.2, 0.1, 0.175) };
pub const BED: Vec3 = vec3(0.6, 0.25, 0.6);

/// In a tank with a corner at the origin.
pub fn fill_tank(app: &mut App, material: impl Bundle, size: Vec3) -> Entity {
    app.tank(Vec3::ZERO, size);
    app.fill_box(material, Vec3::ZERO, size)
}

/// In the middle of a tank.
pub fn above(tank: Vec3, height: f32) -> Transform {
    Transform::from_translation((tank / 2.0).with_y(tank.y + height))
}

/// The height of the centre of a level box that floats in the [`POOL`], by Archimedes.
pub fn floating_height(shape: Cuboid, density: f32) -> f32 {
    let level = POOL.y + density / WATER * shape.volume() / (POOL.x * POOL.z);
    level + (0.5 - density / WATER) * shape.size().y
}

pub fn tilt(pose: &Transform) -> f32 {
    pose.up().dot(Vec3::Y).abs().min(1.0).acos()
}

/// The lowest, the mean and the highest of some poses' heights.
pub fn heights(poses: &[Transform]) -> [f32; 3] {
    let all = || poses.iter().map(|pose| pose.translation.y);
    [
        all().fold(f32::MAX, f32::min),
        all().sum::<f32>() / poses.len() as f32,
        all().fold(f32::MIN, f32::max),
    ]
}

/// The last third of `poses` must be level and steady at Archimedes' height.
#[track_caller]
pub fn assert_floats(poses: &[Transform], shape: Cuboid, density: f32) {
    let (late, expected) = (&poses[2 * poses.len() / 3..], floating_height(shape, density));
    let ([low, mean, high], tilt) = (heights(late), late.iter().map(tilt).fold(0.0, f32::max));
    // Foam rides on the highest particles.
    let margin = if density < 100.0 { 0.5 } else { 0.3 };
    assert!(
        (mean - expected).abs() < margin * SPACING && high - low < 0.4 * SPACING && tilt < 0.12,
        "at {density} kg/m³ it is from {low} to {high}, and not at {expected}, and tilts by {tilt}"
    );
}

/// A box that was dropped on the [`BED`] must not get back 40% of its fall, and must end
/// still, on the sand or in it.
#[track_caller]
pub fn assert_rests_on_sand(poses: &[Transform], half_height: f32) {
    let landing = poses.iter().position(|pose| pose.translation.y < BED.y + half_height).unwrap();
    let ([_, _, highest], [low, _, high]) =
        (heights(&poses[landing..]), heights(&poses[2 * poses.len() / 3..]));
    let fall = poses[0].translation.y - poses[landing].translation.y;
    assert!(highest < BED.y + half_height + 0.4 * fall, "it bounces to {highest}");
    assert!(
        low > half_height + SPACING && high - low < 0.3 * SPACING,
        "it ends from {low} to {high}"
    );
}

/// A light box that stood on the floor of the [`POOL`] as that was filled must end afloat, and not
/// leap out on its way.
#[track_caller]
pub fn assert_is_lifted(poses: &[Transform], shape: Cuboid, density: f32) {
    // The fill left it out.
    let level = POOL.y + (density / WATER - 1.0) * shape.volume() / (POOL.x * POOL.z);
    let expected = level + (0.5 - density / WATER) * shape.size().y;
    let ([_, _, highest], [_, mean, _]) = (heights(poses), heights(&poses[2 * poses.len() / 3..]));
    assert!(
        (mean - expected).abs() < 0.5 * SPACING && highest < expected + POOL.y,
        "at {density} kg/m³ it rises to {highest} and ends at {mean}, not {expected}"
    );
}
