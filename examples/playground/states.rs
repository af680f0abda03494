//! Loading, playing, pausing and reloading. Every simulation follows `Time<Virtual>`, and frees its
//! device memory when its entity goes, so none of this needs to know what is in the level.

use bevy::{input::common_conditions::input_just_pressed, prelude::*};
use bevy_opencl::prelude::*;

/// Entering it again despawns the level and spawns it afresh.
#[derive(States, Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Level;

#[derive(States, Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub enum Phase {
    #[default]
    Loading,
    Playing,
    Paused,
}

pub fn plugin(app: &mut App) {
    app.init_state::<Level>()
        .init_state::<Phase>()
        .add_systems(OnEnter(Phase::Loading), stop_time)
        .add_systems(OnEnter(Phase::Paused), stop_time)
        .add_systems(OnEnter(Phase::Playing), |mut time: ResMut<Time<Virtual>>| time.unpause())
        .add_systems(
            Update,
            (
                play.run_if(in_state(Phase::Loading)).run_if(simulations_ready),
                toggle_pause.run_if(input_just_pressed(KeyCode::KeyP)),
                // A frame's time is set before its change of state, so time stops here already.
                (reload, stop_time).run_if(input_just_pressed(KeyCode::KeyR)),
            )
                .chain(),
        );
}

fn stop_time(mut time: ResMut<Time<Virtual>>) {
    time.pause();
}

fn play(mut next: ResMut<NextState<Phase>>) {
    next.set(Phase::Playing);
}

fn toggle_pause(phase: Res<State<Phase>>, mut next: ResMut<NextState<Phase>>) {
    match phase.get() {
        Phase::Loading => {}
        Phase::Playing => next.set(Phase::Paused),
        Phase::Paused => next.set(Phase::Playing),
    }
}

fn reload(mut level: ResMut<NextState<Level>>, mut phase: ResMut<NextState<Phase>>) {
    level.set(Level);
    phase.set(Phase::Loading);
}
