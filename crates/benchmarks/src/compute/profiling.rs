//! What default profiling adds to a frame.

use bevy::{log::LogPlugin, prelude::*};
use bevy_opencl::{Profiling, prelude::*};
use harness::Stepping;

use super::{Row, Run, beside, check, launches::Entities};
use crate::{
    cloud::{Cloud, Form},
    measure::{camera_app, plugins},
    ours,
    report::within,
    timing::{Frame, in_turns, totals},
};

fn compare(run: &Run, rivals: [&mut dyn FnMut() -> Frame; 2]) -> Vec<Row> {
    // The difference is small, so it takes more frames to see.
    let [off, on] = in_turns(rivals, 5 * run.options.frames).map(|frames| totals(&frames));
    beside(
        Some(run.measurement("profiling off", &off)),
        run.measurement("profiling on", &on),
        |on, off| within(on, off, 1.02),
    )
}

pub(super) fn of_kernels(run: &Run) -> Result<Vec<Row>> {
    let (mut off, mut on) =
        (Entities::new(run, Profiling::Off)?, Entities::new(run, Profiling::On)?);
    let rows = compare(run, [&mut || off.step(), &mut || on.step()]);
    off.check().and(on.check()).map(|()| rows)
}

pub(super) fn of_cloud(run: &Run) -> Result<Vec<Row>> {
    let start = |profiling| {
        let mut app =
            camera_app(plugins(run.options.all_plugins).disable::<LogPlugin>(), run.options.view);
        app.insert_resource(ClSettings { profiling, ..default() }).add_plugins(OpenClPlugins);
        ours::spawn(
            app.world_mut(),
            Cloud {
                form: Form::Plain,
                count: run.count,
                emitters: 1,
                drawn: true,
                seed: run.options.seed,
            },
        );
        app.start().map(|()| app)
    };
    let (mut off, mut on) = (start(Profiling::Off)?, start(Profiling::On)?);
    let rows = compare(run, [&mut || off.timed_step(), &mut || on.timed_step()]);
    check([&mut off, &mut on].map(ours::live_count) == [u64::from(run.count); 2], "particles died")
        .map(|()| rows)
}
