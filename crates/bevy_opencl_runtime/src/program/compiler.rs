use std::sync::{Arc, OnceLock, Weak};

use crossbeam_channel::Sender;

use crate::{Context, Program, Result, driver::Worker};

/// Builds programs on background threads. Dropping it waits for the builds that are still wanted.
pub struct Compiler {
    // Fields drop in order: closing the channel ends the threads.
    jobs: Sender<(String, Weak<OnceLock<Result<Program>>>)>,
    workers: Vec<Worker>,
}

/// A build in progress. Dropping it cancels the build if that has not started.
pub struct PendingProgram(Arc<OnceLock<Result<Program>>>);

impl Compiler {
    /// Starts the threads, leaving at least half of the cores to the game.
    pub fn new(context: &Context) -> Result<Self> {
        let (jobs, waiting) = crossbeam_channel::unbounded::<(String, Weak<OnceLock<_>>)>();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = || {
            let (context, waiting) = (context.clone(), waiting.clone());
            Worker::spawn("OpenCL build", move || {
                for (source, outcome) in waiting {
                    if let Some(outcome) = outcome.upgrade() {
                        outcome.get_or_init(|| Program::build(&context, &source));
                    }
                }
            })
        };
        let mut compiler = Self { jobs, workers: Vec::new() };
        for _ in 0..(cores / 2).clamp(1, 4) {
            compiler.workers.push(start()?);
        }
        Ok(compiler)
    }

    /// Starts building `source` and returns at once.
    pub fn build(&self, source: String) -> PendingProgram {
        let outcome = Arc::default();
        let _ = self.jobs.send((source, Arc::downgrade(&outcome)));
        PendingProgram(outcome)
    }
}

impl PendingProgram {
    /// The result, once there is one.
    pub fn outcome(&self) -> Option<&Result<Program>> {
        self.0.get()
    }
}
