//! Takes each program from changed source, through its headers, to the compiler and back.

use bevy::{
    asset::{AssetLoadFailedEvent, AssetPath, LoadState},
    platform::collections::HashMap,
    prelude::*,
};
use bevy_opencl_runtime::{Compiler, Context, PendingProgram, Program};

use super::{
    BuildStatus, ClHeaders, ClProgram, Programs,
    asset::{HeaderFile, Source, SourceFile},
    includes::{self, Fetched, Include},
};
use crate::{ClErrorKind, ClKernel, ClQueue, SpawnOrder};

// Fields drop in order: pending builds are cancelled before the compiler waits for the rest.
#[derive(Resource, Default)]
pub struct Builds {
    programs: HashMap<AssetId<ClProgram>, Build>,
    compiler: Option<Compiler>,
}

#[derive(Default)]
struct Build {
    stage: Stage,
    /// Keeps the headers loaded and watched, those that are missing included.
    headers: HashMap<AssetPath<'static>, Handle<HeaderFile>>,
}

#[derive(Default)]
enum Stage {
    #[default]
    GatheringHeaders,
    Compiling(PendingProgram),
    Done,
}

impl Builds {
    /// Builds for another device from now on, and returns the old compiler. Whatever does not
    /// already run on `context` starts again.
    pub(crate) fn attach(
        &mut self,
        compiler: Compiler,
        context: &Context,
        programs: &Programs,
    ) -> Option<Compiler> {
        for (id, build) in &mut self.programs {
            if !matches!(programs.status(*id), BuildStatus::Built(built) if built.context() == context)
            {
                build.stage = Stage::GatheringHeaders;
            }
        }
        self.compiler.replace(compiler)
    }
}

/// A run condition: true once every program that is loaded or in use has built or failed to, and
/// always without OpenCL.
pub fn programs_built(
    builds: Res<Builds>,
    queue: Res<ClQueue>,
    programs: Res<Assets<ClProgram>>,
    kernels: Query<&ClKernel>,
) -> bool {
    let mut in_use = programs.ids().chain(kernels.iter().map(|kernel| kernel.program.id()));
    builds.compiler.is_none()
        || !queue.has_held() && !in_use.any(|program| queue.programs.is_building(program))
}

/// A run condition for a loading screen: true once [`programs_built`], and every simulation that has
/// been spawned has its assets and is on the device.
/// It works with `Time<Virtual>` paused, but not the queue.
pub fn simulations_ready(
    (builds, queue): (Res<Builds>, Res<ClQueue>),
    (programs, kernels): (Res<Assets<ClProgram>>, Query<&ClKernel>),
    newcomers: Query<(), Added<SpawnOrder>>,
    mut busy_at: Local<u64>,
) -> bool {
    // Finishing one thing can start another, which shows only a frame or two later.
    const QUIET_FRAMES: u64 = 3;
    let (has_device, now) = (builds.compiler.is_some(), queue.submitted);
    *busy_at = queue.loading_at.load(std::sync::atomic::Ordering::Relaxed).max(*busy_at);
    if !programs_built(builds, queue, programs, kernels) || !newcomers.is_empty() {
        *busy_at = now;
    }
    !has_device || now - *busy_at >= QUIET_FRAMES
}

pub(crate) fn update_builds(
    mut builds: ResMut<Builds>,
    mut queue: ResMut<ClQueue>,
    mut program_events: MessageReader<AssetEvent<ClProgram>>,
    mut header_events: MessageReader<AssetEvent<HeaderFile>>,
    mut load_failures: MessageReader<AssetLoadFailedEvent<ClProgram>>,
    programs: Res<Assets<ClProgram>>,
    header_files: Res<Assets<HeaderFile>>,
    built_in: Res<ClHeaders>,
    server: Res<AssetServer>,
) {
    let Builds { programs: builds, compiler } = &mut *builds;
    for failure in load_failures.read() {
        conclude(&mut queue, failure.id, &failure.path.to_string(), Err(failure.error.to_string()));
    }
    for event in program_events.read() {
        match *event {
            AssetEvent::Added { id } | AssetEvent::Modified { id } => {
                builds.entry(id).or_default().stage = Stage::GatheringHeaders;
            }
            AssetEvent::Unused { id } => {
                builds.remove(&id);
                queue.programs.0.remove(&id);
            }
            AssetEvent::Removed { .. } | AssetEvent::LoadedWithDependencies { .. } => {}
        }
    }
    for event in header_events.read() {
        let (AssetEvent::Added { id } | AssetEvent::Modified { id }) = *event else { continue };
        for build in builds.values_mut() {
            if build.headers.values().any(|header| header.id() == id) {
                build.stage = Stage::GatheringHeaders;
            }
        }
    }

    let Some(compiler) = compiler else { return };
    for (&id, build) in builds.iter_mut().filter(|(_, build)| !matches!(build.stage, Stage::Done)) {
        let Some(program) = programs.get(id) else {
            build.stage = Stage::Done;
            conclude(&mut queue, id, &id.to_string(), Err("the asset was removed".to_owned()));
            continue;
        };
        queue.programs.0.entry(id).or_default().is_building = true;
        let outcome = if let Stage::Compiling(pending) = &build.stage {
            let Some(outcome) = pending.outcome() else { continue };
            outcome.clone().map_err(|error| error.to_string())
        } else {
            match build.start(program, compiler, &built_in, &server, &header_files) {
                Ok(None) => continue,
                Ok(Some(pending)) => {
                    build.stage = Stage::Compiling(pending);
                    continue;
                }
                Err(problem) => Err(problem),
            }
        };
        build.stage = Stage::Done;
        conclude(&mut queue, id, &program.name, outcome);
    }
}

impl Build {
    /// `Ok(None)` while a file loads.
    fn start(
        &mut self,
        program: &ClProgram,
        compiler: &Compiler,
        built_in: &ClHeaders,
        server: &AssetServer,
        files: &Assets<HeaderFile>,
    ) -> Result<Option<PendingProgram>, String> {
        let root = match program.source.clone() {
            Source::Text(file) => Some(file),
            Source::File => self.fetch(None, &program.name, server, files)?,
            Source::Binary(bytes) => {
                return Ok(Some(
                    compiler.start(move |context| Program::from_binary(context, &bytes)),
                ));
            }
        };
        let fetch = |from: &SourceFile, include: Include| match include {
            Include::BuiltIn(name) => built_in.find(name).map(Some),
            Include::File(path) => self.fetch(from.path.clone(), path, server, files),
        };
        let text = root.map(|root| includes::expand(&root, fetch)).transpose()?.flatten();
        let options = program.options.clone();
        Ok(text.map(|text| {
            compiler.start(move |context| Program::build_with(context, &text, &options))
        }))
    }

    fn fetch(
        &mut self,
        from: Option<AssetPath<'static>>,
        path: &str,
        server: &AssetServer,
        files: &Assets<HeaderFile>,
    ) -> Fetched {
        let path = AssetPath::from(std::path::PathBuf::from(path.replace('\\', "/")));
        let path = from.unwrap_or_default().resolve_embed(&path);
        if path.is_unapproved() {
            return Err("it is outside the asset folder".to_owned());
        }
        let handle = self.headers.entry(path.clone()).or_insert_with(|| server.load(path));
        match (files.get(&*handle), server.load_state(&*handle)) {
            (Some(HeaderFile(file)), _) => Ok(Some(file.clone())),
            (None, LoadState::Failed(error)) => Err(error.to_string()),
            (None, _) => Ok(None),
        }
    }
}

/// Installs a good build. After a bad one, the last good one runs on.
fn conclude(
    queue: &mut ClQueue,
    id: AssetId<ClProgram>,
    name: &str,
    outcome: Result<Program, String>,
) {
    let status = queue.programs.0.entry(id).or_default();
    status.is_building = false;
    // Editors truncate a file before they write it, and such a file compiles.
    let outcome = outcome.and_then(|program| match program.kernels() {
        [] => Err(format!("{name}:1: the program has no kernels")),
        _ => Ok(program),
    });
    status.failure = outcome.as_ref().err().cloned();
    match outcome {
        Ok(program) => status.last_good = Some(program),
        Err(log) => queue.report(None, ClErrorKind::Build { program: name.to_owned(), log }),
    }
    queue.retry_held();
}
