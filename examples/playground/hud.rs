//! The keys' legend, the phase's banner and the profiling overlay.

use bevy::{input::common_conditions::input_just_pressed, prelude::*};
use bevy_opencl::prelude::*;

use crate::states::Phase;

const KEYS: &str = "WASD walk, Space kick, P pause, R reload, O overlay";

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, spawn_hud)
        .add_systems(OnEnter(Phase::Loading), banner(Phase::Loading))
        .add_systems(OnEnter(Phase::Paused), banner(Phase::Paused))
        .add_systems(Update, toggle_overlay.run_if(input_just_pressed(KeyCode::KeyO)));
}

fn spawn_hud(mut commands: Commands) {
    let foot = Node { position_type: PositionType::Absolute, bottom: px(10), ..default() };
    commands.spawn((
        ClOverlay,
        Node {
            left: px(10),
            flex_direction: FlexDirection::Column,
            padding: px(8).all(),
            ..foot.clone()
        },
    ));
    commands.spawn((
        Text::new(KEYS),
        TextFont::from_font_size(15.0),
        Node { right: px(10), ..foot },
    ));
}

fn banner(phase: Phase) -> impl Fn(Commands) {
    move |mut commands| {
        commands.spawn((
            (Text(format!("{phase:?}")), TextFont::from_font_size(48.0), TextShadow::default()),
            Node { margin: auto().all(), ..default() },
            DespawnOnExit(phase),
        ));
    }
}

fn toggle_overlay(mut overlay: Single<&mut Visibility, With<ClOverlay>>) {
    overlay.toggle_inherited_hidden();
}
