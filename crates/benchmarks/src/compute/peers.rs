//! Runs the peers that are programs of their own.

use std::{env, path::Path, process::Command, time::Duration};

use bevy::prelude::Result;

use super::check;

/// A program of the package `peers`. For a machine with no Rust, `rapier` may be built already, and
/// be named by `RAPIER_PEER` or lie beside this program as `rapier-peer`.
pub(super) fn command(name: &str) -> Result<Command> {
    let this = env::current_exe()?;
    let beside = this.with_file_name(format!("{name}-peer{}", env::consts::EXE_SUFFIX));
    let named = env::var_os(format!("{}_PEER", name.to_uppercase()));
    if let Some(built) = named.or(beside.is_file().then(|| beside.into())) {
        return Ok(Command::new(built));
    }
    let mut cargo = Command::new("cargo");
    cargo.env("RUSTFLAGS", "-C target-cpu=native");
    cargo.args(["run", "--quiet", "--release", "--locked", "--features", name, "--bin", name]);
    cargo
        .arg("--manifest-path")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/Cargo.toml"));
    cargo.arg("--target-dir").arg(this.with_file_name("peers")).arg("--");
    Ok(cargo)
}

/// A peer prints a line for each frame: the seconds that it took, and `N` numbers for the check.
pub(super) fn frames_of<const N: usize>(
    peer: &mut Command,
) -> Result<(Vec<Duration>, Vec<[f32; N]>)> {
    let program = peer.get_program().display().to_string();
    let output = peer.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    check(
        output.status.success(),
        &format!("{program} ended with {}: {complaint}", output.status),
    )?;
    let frame = |line: &str| {
        let numbers: Vec<f32> = line.split(' ').map(str::parse).collect::<Result<_, _>>().ok()?;
        let (seconds, rest) = numbers.split_first()?;
        Some((Duration::try_from_secs_f32(*seconds).ok()?, <[f32; N]>::try_from(rest).ok()?))
    };
    let frames: Option<(Vec<_>, Vec<_>)> =
        String::from_utf8_lossy(&output.stdout).lines().map(frame).collect();
    let frames = frames.filter(|(times, _)| times.len() > 1);
    Ok(frames.ok_or_else(|| format!("{program} printed something other than its frames"))?)
}
