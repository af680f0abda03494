//! A large buffer read to an observer in every frame, beside Bevy's own `Readback`.

use bevy::{
    log::LogPlugin,
    prelude::*,
    render::{
        gpu_readback::{Readback, ReadbackComplete},
        render_resource::BufferUsages,
        renderer::RenderAdapterInfo,
        storage::ShaderBuffer,
    },
};
use bevy_opencl::prelude::*;
use harness::{FRAME, Stepping};

use super::{OURS, Row, Run, beside, check};
use crate::{
    measure::{Measurement, camera_app, describe, plugins},
    report::faster,
    timing::{in_turns, percentile, totals},
};

const PACED_FRAMES: usize = 120;

/// For each result that had the right last word, how many frames late it came.
#[derive(Resource, Default)]
struct Arrivals(Vec<u64>);

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let new_app = || {
        let mut app =
            camera_app(plugins(run.options.all_plugins).disable::<LogPlugin>(), run.options.view);
        app.init_resource::<Arrivals>();
        app
    };
    let (mut peer, mut ours, mut empty) = (new_app(), new_app(), new_app());
    let (words, last) = (Vec::from_iter(0..run.count), run.count - 1);

    let mut storage = ShaderBuffer::new(words.clone(), default());
    storage.buffer_usage |= BufferUsages::COPY_SRC;
    let storage = peer.world_mut().add_asset(storage);
    peer.world_mut().spawn(Readback::buffer(storage)).observe(
        move |result: On<ReadbackComplete>, mut arrivals: ResMut<Arrivals>| {
            arrivals.0.extend(result.data.ends_with(&last.to_ne_bytes()).then_some(0));
        },
    );
    ours.add_plugins(OpenClPlugins);
    ours.world_mut().spawn(ClReadback::every_frame(&ClBuffer::from_vec(words))).observe(
        move |result: On<ClResult>, queue: Res<ClQueue>, mut arrivals: ResMut<Arrivals>| {
            let is_right = result.slice::<u32>().is_ok_and(|words| words.ends_with(&[last]));
            arrivals.0.extend(is_right.then_some(queue.frame() - result.frame));
        },
    );
    [&mut peer, &mut ours, &mut empty].into_iter().try_for_each(|app| app.start())?;

    let frames = run.options.frames;
    let times = in_turns(
        [&mut || peer.timed_step(), &mut || ours.timed_step(), &mut || empty.timed_step()],
        frames,
    );
    let take_arrivals =
        |app: &mut App| std::mem::take(&mut app.world_mut().resource_mut::<Arrivals>().0);
    for app in [&mut peer, &mut ours] {
        check(take_arrivals(app).len() >= frames as usize, "results are missing or wrong")?;
    }
    // As a game runs: at 60 frames a second, and never waiting for the device.
    for _ in 0..=PACED_FRAMES {
        let start = std::time::Instant::now();
        ours.update();
        std::thread::sleep(FRAME.saturating_sub(start.elapsed()));
    }
    let on_time = take_arrivals(&mut ours).into_iter().filter(|lateness| *lateness == 1).count();

    let renderer = describe(peer.world().resource::<RenderAdapterInfo>());
    let [peer, ours] =
        [("Bevy's Readback", &times[0]), (OURS, &times[1])].map(|(engine, own)| Measurement {
            renderer: Some(renderer.clone()),
            empty_ms: percentile(&totals(&times[2]), 50),
            ..run.measurement(engine, &totals(own))
        });
    Ok(beside(Some(peer), ours, |ours, peer| {
        let (text, is_met) = faster(ours, peer, 4.0);
        (
            format!("{text}; {on_time} of {PACED_FRAMES} one frame late"),
            is_met && on_time == PACED_FRAMES,
        )
    }))
}
