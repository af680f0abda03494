use std::sync::{Arc, OnceLock, Weak};

use crossbeam_channel::Sender;

use crate::{Context, Program, Result, Worker, threads::CORES};

type Build = Box<dyn FnOnce(&Context) -> Result<Program> + Send>;

/// Builds programs on background threads. Dropping it waits for the builds that are still wanted.
pub struct Compiler {
    // Fields drop in order: closing the channel ends the threads.
    jobs: Sender<(Build, Weak<OnceLock<Result<Program>>>)>,
    workers: Vec<Worker>,
}

/// A build in progress. Dropping it cancels the build if that has not started.
pub struct PendingProgram(pub(crate) Arc<OnceLock<Result<Program>>>);

impl Compiler {
    /// Starts the threads, leaving at least half of the cores to the game.
    pub fn new(context: &Context) -> Result<Self> {
        let (jobs, waiting) = crossbeam_channel::unbounded::<(Build, Weak<OnceLock<_>>)>();
        let start = || {
            let (context, waiting) = (context.clone(), waiting.clone());
            Worker::spawn("OpenCL build", move || {
                for (build, outcome) in waiting {
                    if let Some(outcome) = outcome.upgrade() {
                        outcome.get_or_init(|| build(&context));
                    }
                }
            })
        };
        let mut compiler = Self { jobs, workers: Vec::new() };
        for _ in 0..(*CORES / 2).clamp(1, 4) {
            compiler.workers.push(start()?);
        }
        Ok(compiler)
    }

    /// Starts a build, such as [`Program::build_with`], and returns at once.
    pub fn start(
        &self,
        build: impl FnOnce(&Context) -> Result<Program> + Send + 'static,
    ) -> PendingProgram {
        let outcome = Arc::default();
        let _ = self.jobs.send((Box::new(build), Arc::downgrade(&outcome)));
        PendingProgram(outcome)
    }
}

impl PendingProgram {
    /// The result, once there is one.
    pub fn outcome(&self) -> Option<&Result<Program>> {
        self.0.get()
    }
}
