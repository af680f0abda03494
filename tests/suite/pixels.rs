//! What the particle renderer draws.

use std::f32::consts::PI;

use bevy::{
    camera::{Hdr, Viewport, visibility::RenderLayers},
    diagnostic::DiagnosticsStore,
    post_process::bloom::Bloom,
    prelude::*,
    render::{
        diagnostic::RenderDiagnosticsPlugin,
        render_resource::TextureFormat,
        renderer::RenderDevice,
        settings::{WgpuFeatures, WgpuLimits, WgpuSettings},
    },
};
use bevy_opencl::{prelude::*, render::Rasterizer};
use harness::{Canvas, Picture, Stepping, offscreen_plugins};

use crate::{stage::*, support::*};

const ORANGE: Vec3 = vec3(1.0, 0.5, 0.125);

#[test]
fn splats_are_drawn_and_timed_under_render_diagnostics() {
    let plugins = offscreen_plugins().add(RenderDiagnosticsPlugin);
    let mut stage = Stage::with(SIDE, plugins, default());
    stage.points([at(4.0, 6.0)], square(2.0, ORANGE), ());
    assert_picture(&stage.draw(Rasterizer::Splats), patch([3, 5], 2, ORANGE));
    stage.app.step_until(|app| {
        let mut all = app.world().resource::<DiagnosticsStore>().iter();
        all.any(|it| it.path().as_str().contains("opencl_particles_splat"))
    });
}

#[test]
fn squares_add_their_colour_to_exactly_their_pixels() {
    let mut stage = Stage::new(64);
    let off_screen =
        [at(-50.0, 5.0), at(5.0, 1e30), Vec4::NAN, vec4(9.0, -9.0, 500.0, 0.0), Vec4::INFINITY];
    stage.points(
        [at(4.0, 6.0), at(5.0, 7.0)].into_iter().chain(off_screen),
        square(2.0, ORANGE),
        (),
    );
    stage.points([at(1.0, 63.0)], square(6.0, Vec3::Z), ());
    stage.points(
        [at(0.0, 0.0)],
        square(20.0, Vec3::Y * 3.0),
        Transform::from_xyz(40.0, -30.0, 0.0),
    );
    for picture in stage.draw_both_ways() {
        let small = |place| patch([3, 5], 2, ORANGE)(place) + patch([4, 6], 2, ORANGE)(place);
        assert_picture(&picture, |place| {
            small(place)
                + patch([0, 60], 4, Vec3::Z)(place)
                + patch([30, 20], 20, Vec3::Y * 3.0)(place)
        });
    }
    assert_eq!(stage.app.take_errors(), []);
}

#[test]
fn a_particle_gives_light_in_step_with_its_area_at_every_size() {
    let mut stage = Stage::new(256);
    let places = scattered(64).zip(0..).map(|(jitter, i)| {
        at((i % 8 * 32 + 16) as f32 + jitter.x, (i / 8 * 32 + 16) as f32 + jitter.y)
    });
    let entity = stage.points(places, square(1.0, Vec3::ONE), ());
    for size in [0.2, 0.9, 1.4, 2.9, 3.1, 5.0, 7.9, 8.1, 25.0] {
        *stage.app.component(entity) = ParticleStyle { round: true, ..square(size, Vec3::ONE) };
        let light = stage.draw(Rasterizer::Splats).total_light().x / 64.0;
        // The integral of (1 - r²)² over a disc.
        let expected = size * size * PI / 12.0;
        assert!((light / expected - 1.0).abs() < 0.02, "size {size}: {light} is not {expected}");
    }
}

#[test]
fn splats_and_quads_draw_the_same_picture_in_perspective_with_and_without_msaa() {
    let mut stage = Stage::new(96);
    stage.set_camera((Projection::default(), Transform::from_xyz(0.0, 0.0, 1.2)));
    let cloud = scattered(600).map(|point| (point * 2.0 - 1.0).extend(0.0));
    stage.points(cloud, ParticleStyle { round: true, ..square(0.05, ORANGE * 0.25) }, ());
    for msaa in [Msaa::Off, Msaa::Sample4] {
        stage.set_camera(msaa);
        let [splats, quads] = stage.draw_both_ways();
        assert!(splats.total_light().x > 100.0);
        assert_picture(&splats, |place| quads.at(place.x, place.y));
    }
}

#[test]
fn geometry_hides_particles_to_the_sample() {
    let mut stage = Stage::new(32);
    stage.wall(vec3(0.0, -32.0, 5.0), vec2(13.5, 32.0), Color::BLACK);
    let grid = || (0..64).map(|i| at((i % 8 * 4 + 2) as f32, (i / 8 * 4 + 2) as f32));
    stage.points(grid(), square(4.0, Vec3::X), ());
    stage.points(grid(), square(4.0, Vec3::Y), Transform::from_xyz(0.0, 0.0, 6.0));
    stage.set_camera(Msaa::Sample4);
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, |place| vec3((place.x as f32 - 12.5).clamp(0.0, 1.0), 1.0, 0.0));
    }
    stage.set_camera((Msaa::Off, Transform::from_xyz(0.4, 0.0, 100.0)));
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, |place| vec3(f32::from(place.x >= 13), 1.0, 0.0));
    }
}

#[test]
fn glass_dims_the_particles_behind_it_only() {
    let mut stage = Stage::new(16);
    stage.wall(vec3(0.0, -16.0, 5.0), Vec2::splat(16.0), Color::BLACK.with_alpha(0.75));
    let entity = stage.points([at(8.0, 8.0)], square(4.0, Vec3::ONE), ());
    assert_picture(&stage.draw(Rasterizer::Splats), patch([6, 6], 4, Vec3::splat(0.25)));
    stage.app.component::<Transform>(entity).translation.z = 10.0;
    assert_picture(&stage.draw(Rasterizer::Splats), patch([6, 6], 4, Vec3::ONE));
}

#[test]
fn a_transmissive_mesh_hides_splats_as_it_does_quads() {
    let mut stage = Stage::new(16);
    stage.set_camera(bevy::pbr::ScreenSpaceTransmission::default());
    let world = stage.app.world_mut();
    let mesh = world.add_asset::<Mesh>(Rectangle::new(16.0, 32.0));
    let glass = StandardMaterial { specular_transmission: 1.0, unlit: true, ..Color::BLACK.into() };
    let material = world.add_asset::<StandardMaterial>(glass);
    world.spawn((Mesh3d(mesh), MeshMaterial3d(material), Transform::from_xyz(0.0, 0.0, 5.0)));
    stage.points([at(4.0, 4.0), at(12.0, 4.0)], square(2.0, ORANGE), ());
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, patch([11, 3], 2, ORANGE));
    }
}

#[test]
fn piles_of_bright_and_of_faint_particles_sum_correctly_with_either_atomics() {
    let narrow = WgpuSettings {
        disabled_features: Some(WgpuFeatures::SHADER_INT64_ATOMIC_ALL_OPS),
        ..default()
    };
    for mut stage in [Stage::new(8), Stage::on_gpu_limited_by(8, narrow)] {
        let piles = [
            (100_000, vec3(0.3, 0.001, 0.05)),
            (100_000, vec3(1e-5, 0.0, 2e-5)),
            (3, vec3(0.0, 9000.0, 1.0)),
            (50_000, Vec3::X * 5e4),
        ];
        for (column, (count, color)) in (0..).zip(piles) {
            stage.points(vec![at(column as f32 + 0.5, 0.5); count], square(1.0, color), ());
        }
        let picture = stage.draw(Rasterizer::Splats);
        for (column, (count, color)) in (0..).zip(piles) {
            let (drawn, expected) =
                (picture.at(column, 0), (color * count as f32).min(Vec3::splat(60_000.0)));
            // A channel's overflows spill a two-millionth of its light into the next.
            let tolerance = expected * 0.01 + color.max_element() * count as f32 * 1e-6;
            assert!((drawn - expected).abs().cmple(tolerance).all(), "{drawn} is not {expected}");
        }
    }
}

#[test]
fn values_pick_between_colours_and_packed_colours_are_srgb() {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Boid {
        color: [u8; 4],
        heading: f32,
        position: Vec3,
    }
    let mut stage = Stage::new(8);
    let colors = vec![
        (1.0, LinearRgba::RED),
        (2.0, LinearRgba::GREEN),
        (2.0, LinearRgba::BLUE),
        (6.0, LinearRgba::BLUE.with_alpha(0.0)),
    ];
    let values = [-5.0, 1.25, 1.999, 2.0, 5.0, 9.0];
    stage.points(
        (0..6).map(|i| at(i as f32 + 0.5, 0.5).with_w(values[i])),
        ParticleStyle { colors, ..square(1.0, Vec3::ONE) },
        (),
    );
    let boids = [([255, 128, 0, 255], 0.5), ([255, 255, 255, 127], 1.5), ([0, 0, 0, 0], 2.5)];
    let boids = boids.map(|(color, x)| Boid { color, heading: 9.0, position: at(x, 1.5).xyz() });
    let mut particles =
        ClParticles::new(&ClBuffer::from_vec(boids.into())).with_position_at(8).with_color_at(0);
    particles.set_count(2);
    stage.app.spawn((particles, square(1.0, Vec3::splat(2.0))));

    assert_picture(&stage.draw(Rasterizer::Auto), |place| match (place.x, place.y) {
        (0, 0) => Vec3::X,
        (1, 0) => vec3(0.75, 0.25, 0.0),
        (2, 0) => Vec3::Y,
        (3, 0) => Vec3::Z,
        (4, 0) => Vec3::Z * 0.25,
        (0, 1) => Color::srgb_u8(255, 128, 0).to_linear().to_vec3() * 2.0,
        (1, 1) => Vec3::splat(2.0 * 127.0 / 255.0),
        _ => Vec3::ZERO,
    });
}

#[test]
fn each_camera_draws_its_own_layers_into_its_own_viewport() {
    let mut stage = Stage::new(32);
    let second = Canvas::new(stage.app.world_mut(), UVec2::splat(48), TextureFormat::Rgba16Float);
    let viewport = Some(Viewport {
        physical_position: uvec2(10, 20),
        physical_size: uvec2(21, 19),
        ..default()
    });
    stage.app.spawn((camera(&second), Camera { viewport, ..default() }, RenderLayers::layer(1)));
    stage.points([at(4.0, 4.0)], square(2.0, Vec3::X), ());
    stage.points([at(8.0, 8.0)], square(2.0, Vec3::Y), RenderLayers::layer(1));
    stage.points([at(12.0, 12.0)], square(10.0, Vec3::Z), RenderLayers::from_layers(&[0, 1]));
    for rasterizer in [Rasterizer::Splats, Rasterizer::Quads] {
        assert_picture(&stage.draw(rasterizer), |place| {
            patch([3, 3], 2, Vec3::X)(place) + patch([7, 7], 10, Vec3::Z)(place)
        });
        let other = Picture::capture(&stage.app, &second).unwrap();
        assert_picture(&other, |place| {
            patch([17, 27], 2, Vec3::Y)(place) + patch([17, 27], 10, Vec3::Z)(place)
        });
    }
}

#[test]
fn it_draws_without_hdr_and_blooms_with_it() {
    let mut stage = Stage::new(64);
    let entity = stage.points([at(32.0, 32.0)], square(4.0, ORANGE), ());
    stage.canvas =
        Canvas::new(stage.app.world_mut(), UVec2::splat(64), TextureFormat::Rgba8UnormSrgb);
    stage.app.world_mut().entity_mut(stage.camera).remove::<Hdr>().insert(stage.canvas.target());
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, patch([30, 30], 4, ORANGE));
    }
    // Each of these is too faint to change an 8-bit pixel by itself.
    stage.points([at(32.0, 32.0); 50], square(4.0, Vec3::Y * 0.001), ());
    assert_picture(&stage.draw(Rasterizer::Auto), patch([30, 30], 4, ORANGE + Vec3::Y * 0.05));

    *stage.app.component(entity) = square(4.0, Vec3::X * 500.0);
    stage.set_camera((Hdr, Bloom::NATURAL));
    let halo = stage.draw(Rasterizer::Splats).at(40, 32);
    assert!(halo.x > 0.02 && halo.y < 0.002, "{halo}");
}

#[test]
fn a_frame_larger_than_one_binding_is_drawn_whole() {
    let limits = WgpuLimits {
        max_storage_buffer_binding_size: 1 << 22,
        ..Stage::new(8).app.world().resource::<RenderDevice>().limits()
    };
    let mut stage = Stage::on_gpu_limited_by(
        32,
        WgpuSettings { constrained_limits: Some(limits), ..default() },
    );
    let layers = |count: u32| {
        (0..1024 * count)
            .map(move |i| at((i / count % 32) as f32 + 0.5, (i / count / 32) as f32 + 0.5))
    };
    stage.points(layers(300), square(1.0, Vec3::X / 256.0), ());
    stage.points(layers(400), square(1.0, Vec3::Y / 256.0), ());
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, |_| vec3(300.0, 400.0, 0.0) / 256.0);
    }
}

#[test]
fn an_emitter_is_drawn_one_frame_late_in_the_colour_of_its_age_until_it_is_hidden_or_dead() {
    let mut stage = Stage::new(32);
    let effect = stage.app.world_mut().add_asset(ParticleEffect {
        burst: 1,
        speed: 0.0..=0.0,
        velocity: Vec3::X * 60.0,
        lifetime: 20.0 / 60.0..=20.0 / 60.0,
        style: ParticleStyle {
            colors: vec![(0.0, LinearRgba::RED), (1.0, LinearRgba::BLUE)],
            ..square(2.0, Vec3::ONE)
        },
        ..default()
    });
    let emitter = stage.app.spawn((ParticleEmitter(effect), Transform::from_xyz(2.0, -8.0, 0.0)));
    stage.app.settle().unwrap();
    stage.app.steps(6);
    assert_picture(&stage.capture(), patch([6, 7], 2, vec3(0.75, 0.0, 0.25)));

    stage.app.world_mut().resource_mut::<ClSettings>().results = ResultTiming::SameFrame;
    stage.app.steps(4);
    assert_picture(&stage.capture(), patch([11, 7], 2, vec3(0.5, 0.0, 0.5)));

    for (visibility, steps, color) in [
        (Visibility::Hidden, 1, Vec3::ZERO),
        (Visibility::Visible, 4, vec3(0.25, 0.0, 0.75)),
        (Visibility::Visible, 6, Vec3::ZERO),
    ] {
        *stage.app.component(emitter) = visibility;
        stage.app.steps(steps);
        assert_picture(&stage.capture(), patch([16, 7], 2, color));
    }
}

#[test]
fn a_bad_layout_or_style_is_named_and_the_rest_is_drawn() {
    let mut stage = Stage::new(8);
    stage.points([at(4.0, 4.0)], square(2.0, ORANGE), ());
    let points = ClBuffer::from_vec(vec![at(1.0, 1.0)]);
    for (particles, style, word) in [
        (ClParticles::new(&points).with_value_at(16), default(), "with_value_at"),
        (ClParticles::new(&points).with_position_at(2), default(), "with_position_at"),
        (ClParticles::new(&ClBuffer::<f32>::zeroed(9)), default(), "ClParticles::new"),
        (ClParticles::new(&points), square(f32::NAN, ORANGE), ".size`"),
        (ClParticles::new(&points), square(2.0, -ORANGE), ".colors`"),
        (ClParticles::new(&points), ParticleStyle { colors: Vec::new(), ..default() }, "colors"),
    ] {
        let entity = stage.app.spawn((particles, style));
        assert_picture(&stage.draw(Rasterizer::Auto), patch([3, 3], 2, ORANGE));
        assert_eq!(stage.app.expect_error(&[word]).entity, Some(entity));
    }
}

#[test]
fn the_overlay_shows_the_kernels_and_draws_a_graph() {
    let mut stage = Stage::new(320);
    stage.set_camera(IsDefaultUiCamera);
    let program = stage.app.program(APPEND);
    stage.app.spawn(append(&program, &ClBuffer::zeroed(1), 1));
    stage.app.spawn(ClOverlay);
    stage.app.step_until(|app| {
        let world = app.world_mut();
        world
            .query::<&Text>()
            .iter(world)
            .any(|text| text.contains("append") && text.contains("queue wait"))
    });
    let picture = stage.draw(Rasterizer::Auto);
    let bars = picture.pixels().filter(|(_, color)| color.z > 0.6 && color.x < 0.2).count();
    assert!(bars > 20, "{bars}");
}
