//! What the player wants: by the keys, or along a route until one of them is pressed.

use avian3d::prelude::Position;
use bevy::prelude::*;

use crate::{bricks::WALL_X, effects::PAD, garden::EYE, states::Phase};

/// Places to walk to, and whether to kick there.
const ROUTE: [(Vec2, bool); 7] = [
    (PAD, false),
    (vec2(WALL_X - 0.9, 0.0), true),
    (vec2(2.2, 0.2), true),
    (vec2(6.5, 0.0), false),
    (vec2(6.5, 3.2), false),
    (vec2(-7.5, 3.2), false),
    (vec2(-7.5, 0.0), false),
];

#[derive(Component, Default)]
pub struct Intent {
    /// In X and Z. It is one long, or zero.
    pub heading: Vec2,
    pub kicks: bool,
    next_stop: usize,
}

#[derive(Resource)]
struct Autopilot;

pub fn plugin(app: &mut App) {
    app.insert_resource(Autopilot)
        .add_systems(FixedPreUpdate, follow_route.run_if(resource_exists::<Autopilot>))
        .add_systems(Update, take_keys.run_if(in_state(Phase::Playing)));
}

fn follow_route(player: Single<(&mut Intent, &Position)>) {
    let (mut intent, position) = player.into_inner();
    let (stop, kicks) = ROUTE[intent.next_stop];
    intent.heading = (stop - position.xz()).normalize_or_zero();
    if stop.distance(position.xz()) < 0.2 {
        intent.kicks = kicks;
        intent.next_stop = (intent.next_stop + 1) % ROUTE.len();
    }
}

fn take_keys(
    mut commands: Commands,
    mut intent: Single<&mut Intent>,
    keys: Res<ButtonInput<KeyCode>>,
    autopilot: Option<Res<Autopilot>>,
) {
    let ahead = -EYE.xz().normalize();
    let ways = [
        ([KeyCode::KeyW, KeyCode::ArrowUp], ahead),
        ([KeyCode::KeyS, KeyCode::ArrowDown], -ahead),
        ([KeyCode::KeyD, KeyCode::ArrowRight], ahead.perp()),
        ([KeyCode::KeyA, KeyCode::ArrowLeft], -ahead.perp()),
    ];
    let held = ways.into_iter().filter(|(either, _)| keys.any_pressed(*either));
    let heading = held.map(|(_, way)| way).sum::<Vec2>().normalize_or_zero();
    intent.kicks |= keys.just_pressed(KeyCode::Space);
    if heading != Vec2::ZERO || autopilot.is_none() {
        commands.remove_resource::<Autopilot>();
        intent.heading = heading;
    }
}
