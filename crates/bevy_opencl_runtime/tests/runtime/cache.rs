//! The cache of built programs.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use bevy_opencl_runtime::*;

use crate::rig::*;

const SOURCE: &str = "typedef float real; typedef struct { int a, b, c; } Triple;
    kernel void scale(global float* values, real by, Triple unused) { *values *= by * FACTOR; }
    kernel void nothing() {}";

fn rig(cache: ProgramCache) -> Rig {
    Rig::on(Context::with_cache(best_device(), Some(cache)).unwrap())
}

/// Builds the program, checks that it works, and says whether the cache had it.
fn is_hit(rig: &Rig, source: &str, factor: u32, options: BuildOptions) -> bool {
    let program =
        Program::build_with(&rig.context, source, &options.define("FACTOR", factor)).unwrap();
    let (scale, values) = (program.kernel("scale").unwrap(), Buffer::from_vec(vec![1.0_f32]));
    let good = Args::new().with("values", &values).with("by", 2.0_f32).with("unused", [0; 3]);
    let launch = |args| rig.launch(&scale, ONE, args);
    assert_mentions(launch(good.clone().with("by", 2)), &["scale", "`by`", "real", "`i32`"]);
    assert_mentions(launch(good.clone().with("values", 2_i64)), &["`values`", "float*", "`i64`"]);
    assert_mentions(launch(good.clone().with("unused", 1_u64)), &["12 bytes", "8 bytes"]);
    assert_mentions(launch(good.clone().with("bye", 2)), &["`bye`", "real by"]);
    launch(good).unwrap();
    rig.launch(&program.kernel("nothing").unwrap(), ONE, Args::new()).unwrap();
    assert_eq!(rig.read(&values), [2.0 * factor as f32]);
    program.is_from_cache()
}

fn has(rig: &Rig, factor: u32) -> bool {
    is_hit(rig, SOURCE, factor, BuildOptions::new())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_warm_cache_checks_arguments_as_a_cold_one_does_and_any_change_misses() {
    let folder = tempfile::tempdir().unwrap();
    let open = || rig(ProgramCache::new(folder.path().join("mon cache é")));
    assert_eq!([has(&open(), 1), has(&open(), 1), has(&open(), 2)], [false, true, false]);
    assert!(!is_hit(&open(), SOURCE, 1, BuildOptions::new().option("-cl-mad-enable")));
    assert!(!is_hit(&open(), &format!("{SOURCE} "), 1, BuildOptions::new()));
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let rig = rig(ProgramCache::new(folder.path()));
    assert!(!has(&rig, 1));
    let [entry] = &files(folder.path())[..] else { panic!("not one entry") };
    let whole = fs::read(entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 20] ^= 4;
    for damaged in [&[][..], &whole[..whole.len() / 2], &flipped] {
        fs::write(entry, damaged).unwrap();
        assert_eq!([has(&rig, 1), has(&rig, 1)], [false, true]);
    }
}

#[test]
fn a_full_cache_drops_what_was_used_longest_ago_and_no_other_file() {
    let folder = tempfile::tempdir().unwrap();
    let rig = rig(ProgramCache::new(folder.path()).with_limit(25 << 20));
    let date = |file: &fs::File, second| {
        file.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap()
    };
    assert!(!has(&rig, 1));
    date(&fs::File::options().write(true).open(&files(folder.path())[0]).unwrap(), 0);
    let others =
        ["notes.txt", "a.clcache", "b.clcache", "c.clcache"].map(|name| folder.path().join(name));
    for (path, second) in others.iter().zip(1..) {
        let file = fs::File::create(path).unwrap();
        file.set_len(10 << 20).unwrap();
        date(&file, second);
    }
    assert_eq!([1, 2, 1].map(|factor| has(&rig, factor)), [true, false, true]);
    assert_eq!(others.map(|path| path.exists()), [true, false, true, true]);
}

#[test]
fn a_folder_that_cannot_be_made_only_costs_the_hits() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = rig(ProgramCache::new(file.path().join("cache")));
    assert_eq!([has(&rig, 1), has(&rig, 1)], [false, false]);
}

#[test]
fn processes_share_a_cache_while_they_fill_it() {
    const ROLE: &str = "CACHE_TEST_ROLE";
    if let Ok(role) = std::env::var(ROLE) {
        let rig = Rig::new();
        let hits = [1, 2, 1, 2].map(|factor| has(&rig, factor));
        return assert!(role == "fill" || hits == [true; 4]);
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |role| {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "cache::processes_share_a_cache_while_they_fill_it"]);
        child.env(ROLE, role).env("BEVY_OPENCL_CACHE", folder.path());
        child.stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    let succeeds = |mut child: std::process::Child| child.wait().unwrap().success();
    assert_eq!(["fill"; 2].map(start).map(succeeds), [true; 2]);
    assert_eq!(files(folder.path()).len(), 2);
    assert!(succeeds(start("use")));
}
