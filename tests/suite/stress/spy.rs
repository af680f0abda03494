//! Puts `spy.c` between a process and its driver, and gives it orders.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString},
    path::PathBuf,
    sync::Mutex,
};

use bevy_opencl::runtime::opencl3::platform::Platform;

use crate::child::*;

const CASE: &str = "BEVY_OPENCL_TEST_CASE";

/// Runs the calling test again for each case, in a process that has the spy and runs `check`.
pub fn for_each_case<T: ToString>(cases: impl IntoIterator<Item = T>, check: impl FnOnce(&str)) {
    if is_child() {
        return check(&std::env::var(CASE).unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    let (spy, test): (PathBuf, _) =
        (compile_library(include_str!("spy.c"), folder.path()), this_test());
    let cases = Vec::from_iter(cases.into_iter().map(|case| case.to_string()));
    let (cases, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let work = || {
        for case in std::iter::from_fn(|| cases.lock().unwrap().next()) {
            let variables = [("OPENCL_DYLIB_PATH", spy.as_os_str()), (CASE, case.as_ref())];
            let outcome = run_child(&test, &variables);
            failed.lock().unwrap().extend(outcome.err());
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores.div_ceil(3)).for_each(|_| _ = scope.spawn(work)));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{failed:#?}");
}

pub fn with_spy(check: impl FnOnce()) {
    for_each_case([""], |_| check());
}

fn order(text: &str) -> BTreeMap<String, i64> {
    const ORDER: u32 = 0x5350;
    assert!(is_child(), "only the spy takes text for a platform");
    let text = CString::new(text).unwrap();
    let answer = Platform::new(text.as_ptr().cast_mut().cast()).get_data(ORDER).unwrap();
    let answer = CStr::from_bytes_until_nul(&answer).unwrap().to_str().unwrap();
    let pairs = answer.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(name, number)| (name.to_owned(), number.parse().unwrap())).collect()
}

/// How many driver objects of each kind have been made and not released.
pub fn objects() -> BTreeMap<String, i64> {
    order("objects")
}

pub fn trim_heap() {
    order("trim");
}

/// How often each entry point has been called. `execution` counts the commands that were seen to end.
pub fn calls() -> BTreeMap<String, i64> {
    order("calls")
}

/// Fails `count` calls in a row, from the `nth` to come.
pub fn fail(call: &str, nth: i64, count: i64) {
    order(&format!("fail {call} {nth} {count}"));
}

pub fn mend() {
    fail("all", 0, 0);
}

pub fn failures() -> i64 {
    order("state")["failures"]
}

/// While this lives, the queue of the next launch stops ahead of it.
pub struct Stall(());

impl Stall {
    pub fn begin() -> Self {
        order("stall");
        Self(())
    }

    pub fn has_begun(&self) -> bool {
        order("state")["stalled"] != 0
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        order("resume");
    }
}
