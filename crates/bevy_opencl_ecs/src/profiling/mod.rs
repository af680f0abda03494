//! What each finished frame cost, as Bevy diagnostics and as a trace file.

mod diagnostics;
mod trace;

use bevy::{diagnostic::DiagnosticsStore, prelude::*};
pub use diagnostics::ClDiagnostics;
pub use trace::ClTrace;

use crate::{frame, plugin::FrameEdge};

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<DiagnosticsStore>()
        .add_observer(diagnostics::measure)
        .add_observer(trace::write_device_frame)
        .add_systems(
            FrameEdge::End,
            trace::write_game_frame.after(frame::end).run_if(resource_exists::<ClTrace>),
        );
}
