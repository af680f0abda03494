//! The pixels of a liquid's surface, against the laws of optics.

use std::f32::consts::{FRAC_PI_6, PI};

use bevy::{
    camera::{Exposure, Hdr, Viewport, visibility::RenderLayers},
    pbr::PbrPlugin,
    prelude::*,
};
use bevy_opencl::prelude::*;
use harness::{Picture, offscreen_plugins};

use crate::{stage::*, support::*};

const SPACING: f32 = 2.0;
const TEAL: Vec3 = vec3(0.2, 0.6, 0.8);
/// What is not reflected, head on.
const ENTERING: f32 = 0.96;
const MIDDLE: Vec3 = vec3(32.0, -32.0, 0.0);

fn liquid(color: Vec3, clarity: f32) -> ParticleStyle {
    let blend = ParticleBlend::Liquid { clarity };
    ParticleStyle { blend, round: true, ..square(1.5 * SPACING, color) }
}

/// Fills a box that stands on the plane z = 0, around the z axis.
fn block(size: Vec3) -> impl Iterator<Item = Vec4> {
    let (counts, corner) = ((size / SPACING).as_uvec3(), -0.5 * size.with_z(0.0));
    (0..counts.element_product()).map(move |at| {
        let cell = uvec3(at % counts.x, at / counts.x % counts.y, at / (counts.x * counts.y));
        (corner + (cell.as_vec3() + 0.5) * SPACING).extend(0.0)
    })
}

/// Wider than the picture.
fn slab(depth: f32) -> impl Iterator<Item = Vec4> {
    block(vec3(112.0, 112.0, depth))
}

fn raised(height: f32) -> Transform {
    Transform::from_translation(MIDDLE.with_z(height))
}

fn white_floor(stage: &mut Stage) {
    stage.wall(vec3(-200.0, -200.0, 0.0), Vec2::splat(400.0), Color::WHITE);
}

/// White, seen through so many clarities of teal.
fn teal_over_white(clarities: f32) -> Vec3 {
    TEAL.powf(clarities).lerp(TEAL, 1.0 - (-0.15 * clarities).exp())
}

#[track_caller]
fn assert_pixels(picture: &Picture, within: impl Fn(UVec2) -> bool, expected: Vec3) {
    let pixels = Vec::from_iter(picture.pixels().filter(|(place, _)| within(*place)));
    assert!(!pixels.is_empty());
    for (place, color) in pixels {
        assert!(color.abs_diff_eq(expected, 0.02), "pixel {place} is {color}, not {expected}");
    }
}

#[test]
fn a_liquid_absorbs_by_its_depth_down_to_the_scene_with_any_camera() {
    let mut stage = Stage::new(SIDE);
    white_floor(&mut stage);
    let with_nans = slab(20.0).flat_map(|place| [place, Vec4::NAN]);
    let pool = stage.points(with_nans, liquid(TEAL, 20.0), raised(0.0));
    // On the floor, over a gap, and with half of it under the floor.
    for (height, clarities) in [(0.0, 1.0), (40.0, 1.0), (-10.0, 0.5)] {
        *stage.app.component(pool) = raised(height);
        assert_pixels(&stage.picture(), |_| true, ENTERING * teal_over_white(clarities));
    }
    let half_deep = ENTERING * teal_over_white(0.5);
    stage.set_camera(Msaa::Sample4);
    assert_pixels(&stage.picture(), |_| true, half_deep);
    stage.app.world_mut().entity_mut(stage.camera).remove::<Hdr>();
    assert_pixels(&stage.picture(), |_| true, half_deep);
    let narrow = PerspectiveProjection { fov: 0.3, ..default() };
    stage.set_camera((Projection::from(narrow), raised(100.0)));
    assert_pixels(&stage.picture(), |_| true, half_deep);

    // From inside, only what is ahead counts, and nothing is reflected.
    *stage.app.component(pool) = raised(0.0);
    stage.set_camera(raised(5.1));
    assert_pixels(&stage.picture(), |_| true, teal_over_white(0.25));
}

#[test]
fn a_tilted_pool_shifts_its_floor_by_snells_law_and_an_object_in_front_does_not_bleed() {
    let (mut stage, depth) = (Stage::new(SIDE), 24.0);
    let tilted = raised(0.0).with_rotation(Quat::from_rotation_y(FRAC_PI_6));
    // Red over green is the floor's place across the picture.
    let mut floor = Mesh::from(Rectangle::new(200.0, 200.0));
    let corners = floor.attribute(Mesh::ATTRIBUTE_POSITION).unwrap().as_float3().unwrap();
    let ramp = |corner: &[f32; 3]| [(tilted * Vec3::from(*corner)).x / 64.0 + 1.0, 1.0, 0.0, 1.0];
    floor.insert_attribute(Mesh::ATTRIBUTE_COLOR, Vec::from_iter(corners.iter().map(ramp)));
    stage.unlit(floor, default(), tilted);
    let jitters = scattered(u32::MAX).map(|it| 0.3 * SPACING * (it - 0.5).extend(0.0));
    let places = slab(depth).zip(jitters).map(|(place, jitter)| place + jitter);
    stage.points(places, liquid(Vec3::ONE, 1e9), tilted);

    let inside = (FRAC_PI_6.sin() / 1.333).asin();
    let shift = depth * (FRAC_PI_6 - inside).sin() / inside.cos();
    let is_inner = |place: &UVec2| place.min_element() >= 12 && place.max_element() < 52;
    for (place, color) in stage.picture().pixels().filter(|(place, _)| is_inner(place)) {
        let seen = place.x as f32 + 0.5 - 64.0 * (color.x / color.y - 1.0);
        assert!((seen - shift).abs() < 0.5, "pixel {place} is shifted by {seen}, not {shift}");
    }

    stage.wall(vec3(24.0, -64.0, 80.0), vec2(8.0, 64.0), LinearRgba::BLUE.into());
    for msaa in [Msaa::Off, Msaa::Sample4] {
        stage.set_camera(msaa);
        for (place, color) in stage.picture().pixels().filter(|(place, _)| is_inner(place)) {
            let is_right = match place.x {
                24..32 => color == Vec3::Z,
                _ => color.z < 0.01 && color.y > 0.9,
            };
            assert!(is_right, "pixel {place} is {color}");
        }
    }
}

#[test]
fn murky_liquids_keep_their_colours_and_hide_what_is_behind_without_a_pbr_renderer() {
    let mut stage = Stage::with(SIDE, offscreen_plugins().disable::<PbrPlugin>(), default());
    let (half, red) = (vec3(56.0, 112.0, 8.0), vec3(0.8, 0.1, 0.0));
    for (color, x) in [(red, 4.0), (TEAL, 60.0)] {
        let style = ParticleStyle { lighting: Some(default()), ..liquid(color, 0.01) };
        stage.points(block(half), style, Transform::from_xyz(x, -32.0, 0.0));
    }
    let glows = [at(8.0, 8.0).with_z(-5.0), at(56.0, 8.0).with_z(20.0)];
    stage.points(glows, square(16.0, Vec3::ONE), ());
    let picture = stage.picture();
    assert_pixels(&picture, |at| at.x < 20, ENTERING * red);
    assert_pixels(&picture, |at| at.x >= 44 && at.y >= 16, ENTERING * TEAL);
    assert_pixels(&picture, |at| at.x >= 48 && at.y < 16, ENTERING * TEAL + 1.0);
}

#[test]
fn each_camera_draws_the_liquids_of_its_layers_in_its_viewport_and_2d_draws_discs() {
    let mut stage = Stage::new(SIDE);
    let second = stage.app.spawn(camera(&stage.canvas));
    for (camera, order, color) in [(stage.camera, 0, TEAL), (second, 1, Vec3::X)] {
        let (physical_position, physical_size) = (uvec2(30 * order, 7), uvec2(30, 41));
        let viewport = Some(Viewport { physical_position, physical_size, ..default() });
        let clear_color = [ClearColorConfig::Default, ClearColorConfig::None][order as usize];
        let layer = RenderLayers::layer(order as usize);
        let settings = Camera { order: order as isize, viewport, clear_color, ..default() };
        stage.app.world_mut().entity_mut(camera).insert((settings, layer.clone()));
        stage.points(slab(8.0), liquid(color, 0.01), (raised(0.0), layer));
    }
    let (picture, rows) = (stage.picture(), 7..48);
    let is_in = |at: UVec2, column| rows.contains(&at.y) && at.x / 30 == column;
    assert_pixels(&picture, |at| is_in(at, 0), ENTERING * TEAL);
    assert_pixels(&picture, |at| is_in(at, 1), ENTERING * Vec3::X);
    assert_pixels(&picture, |at| !is_in(at, 0) && !is_in(at, 1), Vec3::ZERO);

    let mut stage = Stage::new(16);
    stage.use_2d_camera();
    stage.points([at(8.0, 8.0)], ParticleStyle { size: 12.0, ..liquid(TEAL, 1.0) }, ());
    let is_inside = |at: UVec2| (at.as_vec2() - 7.5).length() < 6.0;
    assert_picture(&stage.picture(), |at| TEAL * f32::from(is_inside(at)));
}

#[test]
fn a_lit_liquid_takes_the_sun_its_shadows_and_fog() {
    let mut stage = Stage::new(SIDE);
    stage.app.insert_resource(GlobalAmbientLight::NONE);
    let lighting = Some(ParticleLighting { roughness: 1.0, ..default() });
    stage.points(slab(8.0), ParticleStyle { lighting, ..liquid(TEAL, 0.01) }, raised(0.0));
    assert_pixels(&stage.picture(), |_| true, Vec3::ZERO);

    // Head on, a matt surface then has its own colour.
    let illuminance = PI / Exposure::default().exposure();
    stage.app.spawn(DirectionalLight { illuminance, shadow_maps_enabled: true, ..default() });
    let behind_camera = Transform::from_xyz(0.0, -32.0, 120.0);
    stage.unlit(Cuboid::new(64.0, 200.0, 1.0).into(), default(), behind_camera);
    let picture = stage.picture();
    assert_pixels(&picture, |at| at.x < 28, Vec3::ZERO);
    assert_pixels(&picture, |at| at.x >= 36, ENTERING * TEAL);

    let falloff = FogFalloff::Linear { start: 1.0, end: 2.0 };
    stage.set_camera(DistanceFog { color: LinearRgba::RED.into(), falloff, ..default() });
    assert_pixels(&stage.picture(), |_| true, ENTERING * Vec3::X);
}

#[test]
fn a_liquid_is_read_from_a_file_and_its_faults_are_named() {
    let file = |style| format!("(version: 1, effect: (style: {style}))");
    let read = |style| ParticleEffect::from_ron("drops.effect.ron", file(style));
    let effect = read("(blend: Liquid(clarity: 0.5))").unwrap();
    assert_eq!(effect.style.blend, ParticleBlend::Liquid { clarity: 0.5 });
    for (text, field) in [
        ("(blend: Liquid(clarity: 0))", "blend.clarity"),
        ("(blend: Liquid(clarity: NaN))", "blend.clarity"),
        ("(blend: Liquid(clarity: 1), geometry: Ribbon)", "geometry"),
        ("(blend: Liquid(clarity: 1), texture: Some(\"a.png\"))", "texture"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(field), "{error}");
    }
}
