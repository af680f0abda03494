//! Long random play, failing drivers, stalls and exits. `docs/testing.md` has the long forms.

mod actors;
mod errands;
mod exits;
mod faults;
mod game;
mod gauges;
mod ledger;
mod player;
mod props;
mod soak;
mod spy;
mod stalls;
mod vitals;

/// The number in the environment variable `STRESS_{name}`.
fn setting(name: &str, default: u64) -> u64 {
    let text = std::env::var(format!("STRESS_{name}"));
    text.map_or(default, |text| text.parse().expect("a setting is a whole number"))
}
