//! Builds that a queue would otherwise stop for, done ahead of time on another thread.

use std::sync::{Arc, OnceLock};

use crossbeam_channel::Sender;

use super::{Planner, Queue};
use crate::{Command, PendingProgram, Program, Result, Worker};

/// Gets the error if the queue could not open.
type Job = Box<dyn FnOnce(Result<Planner>) + Send>;

pub(super) struct Builder {
    // Fields drop in order: closing the channel ends the thread.
    jobs: Sender<Job>,
    _worker: Worker,
}

impl Queue {
    /// Starts this device's build of any device's program, and returns at once. It is the build
    /// that launches on this queue use.
    pub fn build(&self, program: &Program) -> PendingProgram {
        let (program, outcome) = (program.clone(), Arc::<OnceLock<_>>::default());
        let wanted = Arc::downgrade(&outcome);
        let started = self.in_background(move |planner| {
            if let Some(outcome) = wanted.upgrade() {
                outcome.get_or_init(|| planner?.local_build(program));
            }
        });
        if let Err(error) = started {
            let _ = outcome.set(Err(error));
        }
        PendingProgram(outcome)
    }

    /// Starts the builds that `command` needs, such as a sort's, and returns at once. The command
    /// does not run. A failure is reported when one like it does.
    pub fn warm_up(&self, mut command: Command) {
        let _ = self.in_background(move |planner| {
            let _ = planner.and_then(|mut planner| planner.plan(&mut command.action));
        });
    }

    fn in_background(&self, job: impl FnOnce(Result<Planner>) + Send + 'static) -> Result<()> {
        let builder = self.builder.get_or_init(|| {
            let (jobs, waiting) = crossbeam_channel::unbounded::<Job>();
            let (context, shelf) = (self.context.clone(), self.shelf.clone());
            let _worker = Worker::spawn("OpenCL build ahead", move || {
                for job in waiting {
                    job(context.wait().clone().map(|open| Planner::new(open, shelf.clone())));
                }
            })?;
            Ok(Builder { jobs, _worker })
        });
        let _ = builder.as_ref().map_err(Clone::clone)?.jobs.send(Box::new(job));
        Ok(())
    }
}
