//! A game that ends at a random frame, each time in a process of its own.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use fastrand::Rng;
use harness::Stepping;

use super::{game::*, gauges::assert_all_released, player::Player, setting, spy::for_each_case};

fn exit_at_random(seed: &str) {
    let seed: u64 = seed.parse().unwrap();
    let mut rng = Rng::with_seed(seed);
    let renderer = [Renderer::None, Renderer::Pipelined, Renderer::InStep][seed as usize % 3];
    let (is_built, is_polite, frames) = (seed % 2 == 1, rng.bool(), rng.u64(1..40));
    println!("seed {seed}: {renderer:?}, built: {is_built}, with `AppExit`: {is_polite}");

    let mut app = game(renderer, seed);
    Player::spawn_one_of_each(app.world_mut());
    if is_built {
        app.settle().unwrap();
    }
    player(&mut app).is_playing = true;
    player(&mut app).switch_period = rng.u64(1..=frames);
    for _ in 0..frames {
        app.update();
    }
    if rng.bool() {
        app.world_mut().resource_mut::<ClSettings>().cores_left_to_game = 1;
        app.update();
    }
    if is_polite {
        app.world_mut().write_message(AppExit::Success);
        app.update();
    }
    assert_no_fault(&mut app);
    drop(app);
    assert_all_released();
}

#[test]
fn short() {
    for_each_case([0, 1, 3, 4], exit_at_random);
}

#[test]
#[ignore = "starts 200 games"]
fn long() {
    let first = setting("SEED", 0);
    for_each_case(first..first + setting("EXITS", 200), exit_at_random);
}
