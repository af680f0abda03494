//! Builds and runs `cub.cu`.

use std::{fs, io::ErrorKind, process::Command, time::Duration};

use bevy::prelude::*;

/// The times of `runs` calls and their output, or `None` if there is no `nvcc`.
pub fn run(task: &str, input: &[u8], runs: u32) -> Result<Option<(Vec<Duration>, Vec<u8>)>> {
    const SOURCE: &str = include_str!("cub.cu");
    // Kept beside this program, since `nvcc` takes long.
    let [source, program] = ["cub.cu", "cub.exe"]
        .map(|name| std::env::current_exe().map(|own| own.with_file_name(name)));
    let (source, program) = (source?, program?);
    if !program.exists() || fs::read_to_string(&source).ok().as_deref() != Some(SOURCE) {
        let _ = fs::remove_file(&program);
        fs::write(&source, SOURCE)?;
        let flags = ["-O3", "-std=c++17", "-arch=native", "-o"];
        match Command::new("nvcc").args(flags).args([&program, &source]).status() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            status => super::check(status?.success(), "nvcc failed")?,
        }
    }
    let data = tempfile::NamedTempFile::new()?;
    fs::write(&data, input)?;
    let output = Command::new(program).arg(task).arg(data.path()).arg(runs.to_string()).output()?;
    super::check(output.status.success(), &String::from_utf8_lossy(&output.stderr))?;
    let parse = |line: &str| Ok(Duration::from_secs_f64(line.parse::<f64>()? / 1e3));
    let times = String::from_utf8(output.stdout)?.lines().map(parse).collect::<Result<_>>()?;
    Ok(Some((times, fs::read(&data)?)))
}
