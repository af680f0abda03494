//! The pixels of each way to draw an effect.

use std::f32::consts::FRAC_PI_2;

use bevy::{
    asset::RenderAssetUsages,
    camera::{Hdr, ScalingMode, visibility::RenderLayers},
    core_pipeline::tonemapping::{DebandDither, Tonemapping},
    image::ImageSampler,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_opencl::{
    ClPostUpdate,
    prelude::*,
    render::{DrawsParticles, ParticleCloud, ParticleWriter, Rasterizer, RecordLayout},
};
use harness::{Canvas, Picture, Stepping};

use crate::{lab::still, stage::*, support::*};

const GREY: Vec3 = Vec3::splat(0.5);

fn styled(size: f32, color: Vec4, blend: ParticleBlend) -> ParticleStyle {
    ParticleStyle {
        colors: vec![(0.0, LinearRgba::from_vec4(color))],
        blend,
        ..square(size, Vec3::ONE)
    }
}

fn solid(size: f32) -> ParticleStyle {
    styled(size, Vec4::ONE, ParticleBlend::Opaque)
}

pub fn rectangle(low: [u32; 2], high: [u32; 2], color: Vec3) -> impl Fn(UVec2) -> Vec3 {
    move |place| color * f32::from(place.cmpge(low.into()).all() && place.cmplt(high.into()).all())
}

impl Stage {
    fn play(&mut self, effect: ParticleEffect, place: Vec4) -> Entity {
        let effect = self.app.world_mut().add_asset(effect);
        let entity =
            self.app.spawn((ParticleEmitter(effect), Transform::from_translation(place.xyz())));
        self.app.settle().unwrap();
        entity
    }

    /// One particle of a buffer.
    fn dot(&mut self, style: ParticleStyle, place: Vec4) -> Entity {
        self.points([Vec4::W * place.w], style, Transform::from_translation(place.xyz()))
    }

    /// Pipelines are asked for when their particles are first there, so this draws twice.
    pub fn picture(&mut self) -> Picture {
        self.draw(Rasterizer::Auto);
        let picture = self.draw(Rasterizer::Auto);
        assert_eq!(self.app.take_errors(), []);
        picture
    }

    /// After `steps`, with time then stopped for good.
    fn frozen_after(&mut self, steps: usize) -> Picture {
        self.app.steps(steps);
        self.app.world_mut().resource_mut::<Time<Virtual>>().pause();
        self.picture()
    }

    /// Red and green over blue and clear.
    pub fn quartered(&mut self) -> Handle<Image> {
        let texels =
            [[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255], [255, 255, 255, 0]].concat();
        let (size, format) =
            (Extent3d { width: 2, height: 2, ..default() }, TextureFormat::Rgba8Unorm);
        let image =
            Image::new(size, TextureDimension::D2, texels, format, RenderAssetUsages::all());
        self.app.world_mut().add_asset(Image { sampler: ImageSampler::nearest(), ..image })
    }

    pub fn use_2d_camera(&mut self) {
        let projection = OrthographicProjection {
            scaling_mode: ScalingMode::WindowSize,
            viewport_origin: Vec2::Y,
            ..OrthographicProjection::default_2d()
        };
        let exact = (Hdr, Tonemapping::None, DebandDither::Disabled);
        self.app.world_mut().despawn(self.camera);
        self.camera =
            self.app.spawn((Camera2d, self.canvas.target(), Projection::from(projection), exact));
    }
}

#[test]
fn each_blend_mode_gives_its_formula_in_3d_with_msaa_and_in_2d() {
    let (color, mut stage) = (vec4(0.8, 0.4, 0.2, 0.25), Stage::new(32));
    stage.app.insert_resource(ClearColor(LinearRgba::from_vec3(GREY).into()));
    let (rgb, alpha) = (color.xyz(), color.w);
    let modes = [
        (ParticleBlend::Add, GREY + rgb * alpha),
        (ParticleBlend::Alpha, GREY.lerp(rgb, alpha)),
        (ParticleBlend::Premultiplied, GREY * (1.0 - alpha) + rgb),
        (ParticleBlend::Multiply, GREY * Vec3::ONE.lerp(rgb, alpha)),
        (ParticleBlend::Mask(0.2), rgb),
        (ParticleBlend::Mask(0.3), GREY),
        (ParticleBlend::Opaque, rgb),
    ];
    for (column, (blend, _)) in (0..).zip(modes) {
        stage.dot(styled(4.0, color, blend), at(4.0 * column as f32 + 2.0, 2.0));
    }
    let expected =
        |at: UVec2| modes.get(at.x as usize / 4).filter(|_| at.y < 4).map_or(GREY, |mode| mode.1);
    assert_picture(&stage.picture(), expected);
    stage.set_camera(Msaa::Sample4);
    assert_picture(&stage.picture(), expected);
    stage.use_2d_camera();
    assert_picture(&stage.picture(), expected);
}

#[test]
fn blended_particles_are_sorted_for_each_camera_and_a_frozen_frame_repeats() {
    let mut stage = Stage::new(8);
    let behind = Canvas::new(stage.app.world_mut(), UVec2::splat(8), TextureFormat::Rgba16Float);
    let turned = Transform::from_xyz(8.0, 0.0, -100.0).looking_to(Dir3::Z, Dir3::Y);
    let second = stage.app.spawn(camera(&behind));
    stage.app.world_mut().entity_mut(second).insert(turned);
    // The value and so the colour follow the depth, and the order in the buffer does not.
    let colors =
        vec![(0.0, LinearRgba::RED.with_alpha(0.5)), (1.0, LinearRgba::BLUE.with_alpha(0.5))];
    let style = ParticleStyle { colors, ..styled(4.0, Vec4::ONE, ParticleBlend::Alpha) };
    let mut layers = Vec::new();
    for (x, count) in [(2.0, 700), (6.0, 3)] {
        let mut depths = Vec::from_iter(scattered(count).map(|place| place.x));
        stage.points(depths.iter().map(|z| vec4(x, -2.0, 50.0 * z, *z)), style.clone(), ());
        depths.sort_by(f32::total_cmp);
        layers.push(depths);
    }
    let over = |below: Vec3, z: &f32| below.lerp(Vec3::X.lerp(Vec3::Z, *z), 0.5);
    let picture = stage.picture();
    let of_top = |at: UVec2| f32::from(at.y < 4);
    assert_picture(&picture, |at| {
        layers[at.x as usize / 4].iter().fold(Vec3::ZERO, over) * of_top(at)
    });
    let from_behind =
        |at: UVec2| layers[1 - at.x as usize / 4].iter().rev().fold(Vec3::ZERO, over) * of_top(at);
    assert_picture(&Picture::capture(&stage.app, &behind).unwrap(), from_behind);
    assert_eq!(stage.picture().data, picture.data);
}

#[test]
fn clouds_sort_among_each_other_and_among_translucent_meshes_and_sprites() {
    let mut stage = Stage::new(4);
    for (z, color) in [(3.0, Vec3::Z), (1.0, Vec3::X), (4.0, Vec3::Y)] {
        stage.dot(styled(4.0, color.extend(0.5), ParticleBlend::Alpha), at(2.0, 2.0).with_z(z));
    }
    let veil = Color::BLACK.with_alpha(0.5);
    stage.wall(vec3(0.0, -4.0, 2.0), Vec2::splat(4.0), veil);
    stage
        .app
        .spawn((Sprite::from_color(veil, Vec2::splat(9.0)), Transform::from_xyz(0.0, 0.0, 3.5)));
    assert_picture(&stage.picture(), |_| vec3(0.0625, 0.5, 0.25));
    stage.use_2d_camera();
    assert_picture(&stage.picture(), |_| vec3(0.0625, 0.5, 0.125));
}

#[test]
fn a_texture_is_upright_turns_anticlockwise_and_a_flipbook_follows_the_value() {
    let mut stage = Stage::new(16);
    let textured =
        ParticleStyle { texture: Some(stage.quartered().into()), ..square(4.0, Vec3::ONE) };
    stage.dot(textured.clone(), at(2.0, 2.0));
    let turning =
        ParticleStyle { rotations: vec![(0.0, 0.0), (2.0, 2.0 * FRAC_PI_2)], ..textured.clone() };
    stage.dot(turning, at(6.0, 2.0).with_w(1.0));
    let flipbook = Some(Flipbook { columns: 2, rows: 2, loops: 2.0, ..default() });
    let frames = [0.1, 0.2, 0.3, 0.4, 0.6]
        .into_iter()
        .zip(0..)
        .map(|(value, x)| at(2.0 * x as f32 + 1.0, 9.0).with_w(value));
    stage.points(frames, ParticleStyle { flipbook, size: 2.0, ..textured }, ());
    assert_picture(&stage.picture(), |at| match (at.x / 2, at.y / 2) {
        (0, 0) | (2, 1) | (0 | 4, 4) => Vec3::X,
        (1, 0) | (2, 0) | (1, 4) => Vec3::Y,
        (0, 1) | (3, 1) | (2, 4) => Vec3::Z,
        _ => Vec3::ZERO,
    });
}

#[test]
fn an_effects_tints_scales_sizes_and_overrides_reach_splats_and_quads_alike() {
    let mut stage = Stage::new(32);
    for (blend, x) in [(ParticleBlend::Add, 8.0), (ParticleBlend::Alpha, 24.0)] {
        let style =
            ParticleStyle { sizes: vec![(0.0, 0.0), (1.0, 4.0)], ..styled(1.0, Vec4::ONE, blend) };
        let tints = vec![LinearRgba::rgb(1.0, 0.5, 4.0)];
        let effect = ParticleEffect {
            burst: 1,
            lifetime: 1.0..=1.0,
            scale: 2.0..=2.0,
            tints,
            style,
            ..still()
        };
        let entity = stage.play(effect, at(x, 8.0));
        let overrides = EffectOverrides {
            size: Some(1.5),
            tint: Some(LinearRgba::rgb(0.5, 1.0, 1.0)),
            ..default()
        };
        stage.app.world_mut().entity_mut(entity).insert(overrides);
    }
    let color = vec3(0.5, 0.5, 4.0);
    stage.frozen_after(30);
    for picture in stage.draw_both_ways() {
        assert_picture(&picture, |at| patch([5, 5], 6, color)(at) + patch([21, 5], 6, color)(at));
    }
}

#[test]
fn quads_stretch_behind_their_velocity_spin_or_keep_a_fixed_facing() {
    let mut stage = Stage::new(32);
    let moving = |facing, style| ParticleEffect {
        burst: 1,
        velocity: Vec3::X * 60.0,
        style: ParticleStyle { facing, ..style },
        ..still()
    };
    stage.play(moving(ParticleFacing::Velocity { stretch: 0.1 }, solid(2.0)), at(2.0, 2.0));
    let tall = ParticleStyle { aspect: 3.0, ..solid(2.0) };
    stage.play(
        ParticleEffect {
            spin: 6.0 * FRAC_PI_2..=6.0 * FRAC_PI_2,
            ..moving(ParticleFacing::Camera, tall)
        },
        at(2.0, 10.0),
    );
    // At 60 degrees it is half as wide.
    stage.play(moving(ParticleFacing::Fixed(vec3(0.866, 0.0, 0.5)), solid(8.0)), at(2.0, 20.0));
    let shapes = [
        rectangle([5, 1], [13, 3], Vec3::ONE),
        rectangle([9, 9], [15, 11], Vec3::ONE),
        rectangle([10, 16], [14, 24], Vec3::ONE),
    ];
    assert_picture(&stage.frozen_after(10), |at| shapes.iter().map(|shape| shape(at)).sum());
}

#[test]
fn soft_particles_fade_with_their_distance_to_the_scene_and_solid_ones_hide_splats() {
    let mut stage = Stage::new(16);
    stage.wall(vec3(0.0, -4.0, 0.0), vec2(12.0, 4.0), Color::BLACK);
    let soft = ParticleStyle { softness: 8.0, ..square(4.0, Vec3::ONE) };
    stage.points([2.0, 6.0, 10.0, 14.0].map(|x| at(x, 2.0).with_z(x % 12.0)), soft, ());
    stage.dot(styled(4.0, Vec4::X, ParticleBlend::Opaque), at(2.0, 10.0).with_z(1.0));
    stage.dot(square(4.0, Vec3::Y), at(4.0, 10.0));
    for msaa in [Msaa::Off, Msaa::Sample4] {
        stage.set_camera(msaa);
        stage.picture();
        assert_picture(&stage.draw(Rasterizer::Splats), |at| match (at.x, at.y / 4) {
            (x, 0) => Vec3::splat([0.25, 0.75, 1.0, 1.0][x as usize / 4]),
            (0..4, 2) => Vec3::X,
            (4..6, 2) => Vec3::Y,
            _ => Vec3::ZERO,
        });
    }
}

#[test]
fn a_ribbon_joins_births_in_order_and_breaks_where_the_emitter_stopped() {
    let mut stage = Stage::new(64);
    let style = ParticleStyle { geometry: ParticleGeometry::Ribbon, ..square(2.0, Vec3::ONE) };
    // More points than one instance draws.
    let emitter =
        stage.play(ParticleEffect { rate_per_meter: 4.0, style, ..still() }, at(0.0, 4.0));
    for (x, emitting) in [(0.0, true), (20.1, true), (30.1, false), (50.1, true)] {
        stage.app.component::<Transform>(emitter).translation.x = x;
        stage.app.component::<EmitterControl>(emitter).emitting = emitting;
        stage.app.step();
    }
    let strands = [rectangle([0, 3], [20, 5], Vec3::ONE), rectangle([30, 3], [50, 5], Vec3::ONE)];
    assert_picture(&stage.picture(), |at| strands.iter().map(|strand| strand(at)).sum());
}

#[test]
fn each_particle_has_a_trail_of_its_own_that_narrows_and_fades() {
    let mut stage = Stage::new(64);
    let geometry = ParticleGeometry::Trail { seconds: 0.5, points: 24 };
    let style = ParticleStyle { geometry, ..square(12.0, Vec3::ONE) };
    let emitter =
        stage.play(ParticleEffect { velocity: Vec3::X * 60.0, style, ..still() }, at(0.0, 0.0));
    for y in [10.5, 30.5, 50.5] {
        stage.app.component::<EmitterControl>(emitter).emit(Emit::at(at(0.0, y).xyz(), 1));
    }
    let picture = stage.frozen_after(50);
    for (place, color) in picture.pixels() {
        let share = Some((place.x as f32 - 19.5) / 30.0)
            .filter(|share| (0.0..1.0).contains(share))
            .unwrap_or(0.0);
        let past_edge = ((place.y % 20) as f32 - 10.0).abs() - 6.0 * share;
        let expected = share * f32::from(past_edge < 0.0 && place.y < 60);
        assert!(past_edge.abs() < 0.6 || (color.x - expected).abs() < 0.02, "{place}: {color}");
    }
}

/// A lit floor, with a sun that shines from the left at 45 degrees.
pub fn sunny_stage() -> Stage {
    let mut stage = Stage::new(64);
    let sun = DirectionalLight { illuminance: 3000.0, shadow_maps_enabled: true, ..default() };
    stage.app.spawn((sun, Transform::default().looking_to(vec3(1.0, 0.0, -1.0), Vec3::Y)));
    stage.lit(Rectangle::new(400.0, 400.0), Vec3::ZERO);
    stage
}

impl Stage {
    pub fn lit(&mut self, mesh: impl Into<Mesh>, place: Vec3) -> Entity {
        let world = self.app.world_mut();
        let (mesh, material) =
            (world.add_asset::<Mesh>(mesh), world.add_asset::<StandardMaterial>(Color::WHITE));
        self.app.spawn((Mesh3d(mesh), MeshMaterial3d(material), Transform::from_translation(place)))
    }
}

#[test]
fn mesh_particles_look_as_bevys_own_meshes_do_with_light_and_shadows() {
    let mut stage = sunny_stage();
    let ball = Sphere::new(0.5).mesh().uv(16, 8);
    // The higher shades the lower, and both shade the floor.
    let places = [vec3(12.0, -20.0, 20.0), vec3(24.0, -24.0, 8.0)];
    let meshes = places.map(|place| stage.lit(ball.clone().scaled_by(Vec3::splat(12.0)), place));
    let lamp = PointLight { intensity: 2e7, range: 200.0, shadow_maps_enabled: true, ..default() };
    stage.app.spawn((lamp, Transform::from_xyz(20.0, 5.0, 40.0)));
    let expected = stage.picture();
    meshes.into_iter().for_each(|mesh| _ = stage.app.world_mut().despawn(mesh));
    assert!(differing(&stage.picture(), &expected, 0.03) > 300);
    let style = ParticleStyle {
        geometry: ParticleGeometry::Mesh(stage.app.world_mut().add_asset::<Mesh>(ball).into()),
        facing: ParticleFacing::Fixed(Vec3::Z),
        lighting: Some(default()),
        casts_shadows: true,
        ..solid(12.0)
    };
    stage.points(places.map(|place| place.extend(0.0)), style, ());
    assert!(differing(&stage.picture(), &expected, 0.03) < 5);
}

#[test]
fn posed_meshes_are_turned_scaled_lit_and_shadowed_as_bevys_own_are() {
    let (mut stage, ball) = (sunny_stage(), Sphere::new(0.5).mesh().uv(16, 8));
    let parent = Transform::from_xyz(24.0, -32.0, 0.0).with_rotation(Quat::from_rotation_z(0.4));
    let poses = [
        (vec3(-6.0, 12.0, 16.0), vec3(0.5, 0.9, -0.3), vec3(24.0, 6.0, 12.0)),
        (vec3(0.0, -12.0, 10.0), vec3(-2.0, 0.4, 1.5), vec3(8.0, 20.0, 14.0)),
    ]
    .map(|(translation, turn, scale)| Transform {
        translation,
        rotation: Quat::from_scaled_axis(turn),
        scale,
    });
    let meshes = poses.map(|pose| {
        let mesh = stage.lit(ball.clone(), Vec3::ZERO);
        *stage.app.component(mesh) = parent * pose;
        mesh
    });
    let expected = stage.picture();
    meshes.into_iter().for_each(|mesh| _ = stage.app.world_mut().despawn(mesh));
    assert!(differing(&stage.picture(), &expected, 0.03) > 300);

    let style = ParticleStyle {
        geometry: ParticleGeometry::Mesh(stage.app.world_mut().add_asset::<Mesh>(ball).into()),
        lighting: Some(default()),
        casts_shadows: true,
        ..solid(1.0)
    };
    let cloud = ParticleCloud {
        entity: stage.app.spawn((DrawsParticles, parent)),
        style: style.into(),
        count: 2,
        layout: RecordLayout { has_pose: true, ..default() },
        is_local: true,
    };
    let records =
        poses.map(|it| [it.translation.extend(0.0), it.rotation.into(), it.scale.extend(0.0)]);
    let send = move |mut writer: ParticleWriter, mut queue: ResMut<ClQueue>| {
        let views = writer.views();
        if let Some(frame) = writer.open(&mut queue, &views, vec![cloud.clone()]) {
            queue.write(frame.buffer(), 0, records.concat()).unwrap();
            frame.send(&mut queue).unwrap();
        }
    };
    stage.app.add_systems(ClPostUpdate, send);
    assert!(differing(&stage.picture(), &expected, 0.03) < 5);
}

#[test]
fn a_round_lit_quad_is_shaded_as_a_ball_and_casts_a_balls_shadow() {
    let (mut stage, place) = (sunny_stage(), vec3(16.0, -32.0, 20.0));
    let ball = stage.lit(Sphere::new(10.0).mesh().uv(64, 32), place);
    let expected = stage.picture();
    stage.app.world_mut().despawn(ball);
    let style = ParticleStyle {
        round: true,
        lighting: Some(default()),
        casts_shadows: true,
        ..solid(20.0)
    };
    stage.dot(style, place.extend(0.0));
    let differing = differing(&stage.picture(), &expected, 0.08);
    assert!(differing < 25 && expected.at(36, 32).x < 0.3 * expected.at(60, 32).x, "{differing}");
}

#[test]
fn a_second_camera_on_another_layer_sees_nothing_and_changes_nothing() {
    let state_with = |has_second: bool| {
        let mut stage = Stage::new(16);
        let other =
            Canvas::new(stage.app.world_mut(), UVec2::splat(16), TextureFormat::Rgba16Float);
        has_second.then(|| stage.app.spawn((camera(&other), RenderLayers::layer(1))));
        let style = styled(2.0, Vec4::ONE, ParticleBlend::Alpha);
        let emitter = stage.play(ParticleEffect { rate: 600.0, style, ..default() }, at(8.0, 8.0));
        assert!(stage.picture().total_light().x > 3.0);
        assert_eq!(Picture::capture(&stage.app, &other).unwrap().total_light(), Vec3::ZERO);
        let data = stage.app.inbox::<ParticleData>();
        stage.app.component::<EmitterControl>(emitter).read_back();
        stage.app.step();
        data.take().remove(0).particles
    };
    assert_eq!(state_with(true), state_with(false));
}

#[test]
fn an_emitter_out_of_view_sends_nothing_until_its_particles_come_near_and_can_sleep() {
    let mut stage = Stage::on(Transport::Staged, false);
    let frames = stage.app.inbox::<bevy_opencl::ClFrameFinished>();
    let downloaded =
        || frames.take().pop().unwrap().bytes(&bevy_opencl::runtime::Activity::Download);
    let effect = ParticleEffect {
        burst: 1000,
        velocity: Vec3::X * 600.0,
        style: square(2.0, Vec3::X / 1000.0),
        ..still()
    };
    let runner = stage.play(effect, at(-298.0, 8.0));
    stage.app.steps(10);
    assert!(downloaded() < 100);
    stage.app.steps(21);
    assert_picture(&stage.capture(), patch([1, 7], 2, Vec3::X));
    stage.app.world_mut().despawn(runner);

    let effect = ParticleEffect { rate: 60.0, lifetime: 0.1..=0.1, ..still() };
    let (sleeper, data) = (stage.play(effect, at(-500.0, 8.0)), stage.app.inbox::<ParticleData>());
    stage.app.component::<EmitterControl>(sleeper).only_when_visible = true;
    let mut newest_after = |x: f32| {
        stage.app.component::<Transform>(sleeper).translation.x = x;
        stage.app.steps(20);
        stage.app.component::<EmitterControl>(sleeper).read_back();
        stage.app.step();
        data.take()[0].particles.last().unwrap().id
    };
    let [first, asleep, awake] = [-500.0, -500.0, 8.0].map(&mut newest_after);
    assert!(first == asleep && awake >= asleep + 19, "{first} {asleep} {awake}");
}

#[test]
fn a_thousand_cycles_of_spawning_in_every_blend_mode_each_emit_and_leave_no_memory() {
    let mut stage = Stage::new(4);
    let memory = |stage: &Stage| stage.app.world().resource::<ClContext>().memory_in_use();
    use ParticleBlend::*;
    let effects = [Add, Alpha, Premultiplied, Multiply, Mask(0.5), Opaque].map(|blend| {
        let effect = ParticleEffect { burst: 9, style: styled(2.0, Vec4::ONE, blend), ..still() };
        stage.app.world_mut().add_asset(effect)
    });
    stage.app.settle().unwrap();
    let before = memory(&stage);
    for _ in 0..1000 {
        let emitters = effects
            .clone()
            .map(|effect| stage.app.spawn((ParticleEmitter(effect), ParticleStats::default())));
        stage.app.step();
        for emitter in emitters {
            assert_eq!(stage.app.component::<ParticleStats>(emitter).alive, 9);
            stage.app.world_mut().despawn(emitter);
        }
    }
    // The queue keeps a sort's scratch memory for a moment.
    stage.app.step_until(|app| app.world().resource::<ClContext>().memory_in_use() <= before);
    assert_eq!(stage.app.take_errors(), []);
}

#[test]
fn plain_glows_sort_on_both_sides_of_smoke_also_in_an_app_with_no_pbr() {
    let plugins = harness::offscreen_plugins().disable::<bevy::pbr::PbrPlugin>();
    let mut stage = Stage::with(4, plugins, default());
    stage.dot(square(4.0, Vec3::X), at(2.0, 2.0).with_z(9.0));
    stage.dot(square(4.0, Vec3::Y), at(2.0, 2.0).with_z(-500.0));
    let smoke = ParticleStyle {
        lighting: Some(default()),
        ..styled(4.0, Vec4::W * 0.75, ParticleBlend::Alpha)
    };
    stage.dot(smoke, at(2.0, 2.0));
    assert_picture(&stage.picture(), |_| vec3(1.0, 0.25, 0.0));
}

#[test]
fn a_size_in_pixels_holds_at_any_distance() {
    let mut stage = Stage::new(16);
    stage.set_camera((Projection::default(), Transform::default()));
    for (blend, color, z) in
        [(ParticleBlend::Add, Vec3::X, -2.0), (ParticleBlend::Opaque, Vec3::Y, -70.0)]
    {
        stage.dot(
            ParticleStyle { size_in_pixels: true, ..styled(6.0, color.extend(1.0), blend) },
            Vec4::Z * z,
        );
    }
    assert_picture(&stage.picture(), patch([5, 5], 6, vec3(1.0, 1.0, 0.0)));
}
