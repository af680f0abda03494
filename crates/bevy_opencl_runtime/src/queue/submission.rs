//! The submit thread: takes a batch through planning, allocation and encoding.

use std::{collections::HashSet, sync::Arc};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::{
    Failure, Planner, Profiling,
    bundler::Bundler,
    completion::{OnDevice, Running},
    encoder::Encoder,
    order::{self, Turn},
    shelf::Shelf,
    timing::Sampling,
};
use crate::{
    Command, Context, Error, Result, UntypedBuffer,
    command::Action,
    driver::{Owned, failed},
    memory::{PinnedPool, transfer},
};

pub(super) struct Submitter {
    // Fields drop in order: the queue is released before its context.
    pub queue: Arc<Owned>,
    pub planner: Planner,
    pub bundler: Bundler,
    pub pinned: PinnedPool,
    sampling: Sampling,
    pub context: Context,
}

pub(super) fn serve(
    mut submitter: Result<Submitter>,
    woken: &Receiver<()>,
    waiting: &Receiver<Turn>,
    enqueued: &Sender<Running>,
) {
    loop {
        match woken.recv_timeout(PinnedPool::IDLE_LIFE) {
            Ok(()) => {
                order::deal_turns();
                let Ok(Turn { mut batch, signal, awaited }) = waiting.recv() else { break };
                awaited.iter().for_each(|earlier| earlier.wait());
                let open = submitter.as_mut().map_err(|error| error.clone());
                let on_device = open.and_then(|submitter| submitter.enqueue(&mut batch.commands));
                let _ = enqueued.send(Running { batch, signal, on_device });
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if let Ok(submitter) = &mut submitter {
            submitter.pinned.trim();
            submitter.planner.trim();
            submitter.bundler.trim();
        }
    }
    if let Ok(submitter) = submitter {
        let _ = transfer::finish(&submitter.queue);
    }
}

/// What the first of these that the device sees is timed as, if that is a kernel.
fn first_name(commands: &[Command]) -> Option<&Arc<str>> {
    commands.iter().find(|it| !matches!(it.action, Action::Swap(_)))?.action.kernel_name()
}

impl Submitter {
    pub fn new(
        context: Context,
        pinned: PinnedPool,
        shelf: Shelf,
        profiling: Profiling,
    ) -> Result<Self> {
        let queue = Arc::new(context.create_queue(match profiling {
            Profiling::Off => 0,
            _ => cl3::command_queue::CL_QUEUE_PROFILING_ENABLE,
        })?);
        let (planner, sampling) = (Planner::new(context.clone(), shelf), Sampling::new(profiling));
        Ok(Self { queue, planner, bundler: Bundler::default(), pinned, sampling, context })
    }

    /// Enqueues and flushes a batch.
    fn enqueue(&mut self, commands: &mut [Command]) -> Result<OnDevice> {
        if self.context.is_lost() {
            commands.iter().for_each(|command| self.context.note_lost_writes(command));
        }
        self.context.check_not_lost()?;
        let runs = self.bundler.gather(commands);
        // Building and allocating first keeps that time out of the kernels' timings.
        let mut outcomes: Vec<_> = commands
            .iter_mut()
            .map(|command| self.planner.plan(&mut command.action).map_err(Box::new))
            .collect();
        let timeline = self.sampling.timeline_for(commands, &runs);
        let mut runs = runs.into_iter().peekable();
        let mut encoder = Encoder::new(self, timeline, commands.len());
        for (command, _) in commands.iter().zip(&outcomes).filter(|(_, planned)| planned.is_ok()) {
            encoder.prepare(&command.action);
        }

        let (mut spoiled, mut bundled) = (HashSet::new(), 0..0);
        for index in 0..commands.len() {
            // Where a bundle fails, its launches go one by one, and each has its own outcome.
            if let Some(run) = runs.next_if(|run| run.start == index)
                && outcomes[run.clone()].iter().all(Result::is_ok)
                && encoder.encode_bundle(&commands[run.clone()], first_name(&commands[run.end..]))
            {
                bundled = run;
            }
            if bundled.contains(&index) {
                continue;
            }
            let Some((command, later)) = commands[index..].split_first_mut() else { break };
            let outcome = &mut outcomes[index];
            let is_spoiled = |buffer: &UntypedBuffer| {
                spoiled.contains(&buffer.id()) && !encoder.failed_to_allocate(buffer)
            };
            if command.needs_earlier_work && command.buffers().any(is_spoiled) {
                *outcome = Err(Box::new(Error::EarlierFailure));
            } else if outcome.is_ok() {
                *outcome = encoder.encode(&mut command.action, first_name(later)).map_err(Box::new);
            }
            if outcome.is_err() {
                spoiled.extend(command.buffers().map(UntypedBuffer::id));
            }
        }

        let (timeline, held, errors) = encoder.finish();
        let failures = errors.into_iter().map(|error| Failure { tag: None, error }).collect();
        let end = self.mark_end();
        Ok(OnDevice {
            end,
            timeline,
            outcomes,
            failures,
            _held: held,
            queue: self.queue.clone(),
            context: self.context.clone(),
        })
    }

    fn mark_end(&self) -> Result<Owned> {
        let marker = transfer::mark(&self.queue)?;
        cl3::command_queue::flush(self.queue.raw()).map_err(failed("clFlush"))?;
        Ok(marker)
    }
}
