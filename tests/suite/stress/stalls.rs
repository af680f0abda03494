//! A device or a renderer that stops, with every simulation running.

use bevy::{camera::visibility::RenderLayers, prelude::*, render::render_resource::TextureFormat};
use bevy_opencl::{ClFrameFinished, prelude::*};
use harness::{Canvas, Picture, Stepping};

use super::{
    game::*,
    gauges::{Gauges, MIB},
    spy::{self, with_spy},
    vitals::assert_simulations_run,
};
use crate::{stage::*, support::*};

const WIDTH: u32 = 16;

/// A game with a second canvas, which a kernel paints in another shade in each frame.
fn painted_game() -> (App, Canvas) {
    #[derive(Component)]
    struct Painter;
    let mut app = busy_game(Renderer::InStep, 1);
    let canvas = Canvas::new(app.world_mut(), UVec2::splat(WIDTH), TextureFormat::Rgba16Float);
    let program = app.program(
        "kernel void paint(global float4* points, float shade) {
             uint i = get_global_id(0), width = get_global_size(0) / 16;
             points[i] = (float4)(i % width + 0.5f, -0.5f - i / width, 0.0f, shade); }",
    );
    let points = ClBuffer::<Vec4>::zeroed((WIDTH * WIDTH) as usize);
    let colors = vec![(0.0, LinearRgba::BLACK), (1.0, LinearRgba::RED)];
    app.spawn((camera(&canvas), RenderLayers::layer(1)));
    app.spawn((
        (Painter, RenderLayers::layer(1), ClKernel::new(program, "paint")),
        (WorkSize::d1(points.len()), KernelArgs::new().with("points", &points)),
        ClParticles::new(&points).with_value_at(12),
        ParticleStyle { colors, ..square(1.0, Vec3::ONE) },
    ));
    let next = |mut args: Single<&mut KernelArgs, With<Painter>>, mut step: Local<u32>| {
        *step += 1;
        args.set("shade", (*step % 13 + 1) as f32 / 16.0);
    };
    app.add_systems(ClUpdate, next).settle().unwrap();
    app.steps(20);
    (app, canvas)
}

/// The picture's one shade.
#[track_caller]
fn shade(app: &App, canvas: &Canvas) -> f32 {
    let picture = Picture::capture(app, canvas).unwrap();
    let shade = picture.at(0, 0);
    assert_picture(&picture, |_| shade);
    assert!(shade.x > 0.0, "nothing is drawn");
    shade.x
}

/// Runs `frame` until whatever can pile up has, and then as often again twice.
#[track_caller]
fn assert_bounded(app: &mut App, frames: usize, mut frame: impl FnMut(&mut App)) {
    let [before, after] = [frames, 2 * frames].map(|frames| {
        (0..frames).for_each(|_| frame(app));
        Gauges::read(app.world())
    });
    let is_bounded = after.heap < before.heap + MIB / 2
        && after.device < before.device + MIB / 2
        && after.counts["memory"] < before.counts["memory"] + 20;
    assert!(is_bounded, "from {before}\nto {after}");
}

fn assert_goes_on(app: &mut App, canvas: &Canvas) {
    app.steps(3);
    let mut shades = [(); 8].map(|()| (app.step(), shade(app, canvas)).1).to_vec();
    shades.dedup();
    assert_eq!(shades.len(), 8, "{shades:?}");
    assert_no_fault(app);
    assert_simulations_run(app);
}

fn with_a_stalled_device(app: &mut App, canvas: &Canvas) {
    let stall = spy::Stall::begin();
    app.update();
    while !stall.has_begun() {
        std::thread::yield_now();
    }
    (0..3).for_each(|_| app.update());
    let (finished, last) = (app.inbox::<ClFrameFinished>(), shade(app, canvas));
    assert_bounded(app, 40, |app| {
        app.update();
        assert_eq!(shade(app, canvas), last);
    });
    assert!(finished.take().is_empty());
    drop(stall);
    assert_goes_on(app, canvas);
}

fn with_a_stalled_renderer(app: &mut App, canvas: &Canvas) {
    let steps = |app: &App| app.world().resource::<SimClock>().steps();
    let first = steps(app);
    assert_bounded(app, 150, |app| {
        app.main_mut().update();
        bevy_opencl::wait_for_device(app.world_mut());
    });
    assert!(steps(app) - first >= 449, "the simulations waited for the renderer");
    for _ in 0..3 {
        app.step();
        shade(app, canvas);
    }
    assert_goes_on(app, canvas);
}

#[test]
fn memory_is_bounded_and_frames_are_whole() {
    with_spy(|| {
        let (mut app, canvas) = painted_game();
        with_a_stalled_renderer(&mut app, &canvas);
        with_a_stalled_device(&mut app, &canvas);
    });
}
