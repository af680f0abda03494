//! Tests that need a process to themselves.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

const IS_CHILD: &str = "BEVY_OPENCL_TEST_CHILD";
/// A child that prints nothing for this long has hung.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn is_child() -> bool {
    std::env::var_os(IS_CHILD).is_some()
}

pub fn this_test() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// In the parent, runs the calling test again with `variables` set. In that child, runs `check`.
pub fn in_child(variables: &[(&str, &OsStr)], check: impl FnOnce()) {
    if is_child() { check() } else { run_child(&this_test(), variables).unwrap() }
}

/// Passes on what the child prints, as it comes.
pub fn run_child(test: &str, variables: &[(&str, &OsStr)]) -> Result<(), String> {
    let (output, writer) = std::io::pipe().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--include-ignored", "--nocapture"]);
    if variables.iter().any(|(name, _)| *name == "OCL_ICD_VENDORS") {
        command.env_remove("OCL_ICD_FILENAMES");
    }
    command.envs(variables.iter().copied()).env(IS_CHILD, "1").stdin(Stdio::null());
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    drop(command);

    let (sender, lines) = mpsc::channel();
    let mut output = BufReader::new(output).lines().map_while(Result::ok);
    std::thread::spawn(move || output.try_for_each(|line| sender.send(line)));
    let mut has_passed = false;
    loop {
        match lines.recv_timeout(PATIENCE) {
            Ok(line) if line.starts_with("test result") => has_passed = line.contains("1 passed"),
            Ok(line) if line.starts_with(&format!("test {test} ")) && line.ends_with("ok") => {}
            Ok(line) if ["", "ok", "running 1 test"].contains(&&*line) => {}
            Ok(line) => println!("{line}"),
            Err(RecvTimeoutError::Timeout) => break child.kill().unwrap(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let status = child.wait().unwrap();
    if status.success() && has_passed { Ok(()) } else { Err(format!("{variables:?}: {status}")) }
}

/// Compiles C to a shared library in `folder`.
pub fn compile_library(source: &str, folder: &Path) -> PathBuf {
    let [file, library] = ["driver.c", "driver.so"].map(|name| folder.join(name));
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O", "-o"]).args([&library, &file]).arg("-ldl");
    assert!(compiler.status().unwrap().success());
    library
}
