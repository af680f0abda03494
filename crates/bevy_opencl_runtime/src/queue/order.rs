//! Orders the batches of different queues by the buffers that they share.
//!
//! A batch only ever waits for batches that were submitted before it, so none waits forever.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use crossbeam_channel::{Receiver, Sender};

use super::{Batch, QueueId};
use crate::{Access, threads::lock};

/// Stands for a batch until the device has finished it.
pub(crate) struct Fence {
    queue: QueueId,
    finished: OnceLock<()>,
}

impl Fence {
    pub fn wait(&self) {
        self.finished.wait();
    }

    fn is_finished(&self) -> bool {
        self.finished.get().is_some()
    }
}

/// Finishes a fence when it is dropped.
pub(super) struct Signal(Arc<Fence>);

impl Drop for Signal {
    fn drop(&mut self) {
        let _ = self.0.finished.set(());
    }
}

/// The last batch to write a buffer, and each queue's last to read it since.
#[derive(Default)]
pub(crate) struct Users {
    writer: Option<Arc<Fence>>,
    readers: Vec<Arc<Fence>>,
}

impl Users {
    /// The next use fills the buffer anew.
    pub fn restart(&mut self) {
        self.readers.extend(self.writer.take());
    }

    fn join(&mut self, fence: &Arc<Fence>, access: Access, awaited: &mut Vec<Arc<Fence>>) {
        if self.writer.as_ref().is_some_and(|writer| Arc::ptr_eq(writer, fence)) {
            return;
        }
        let mut follow = |earlier: &Arc<Fence>| {
            let is_pending = earlier.queue != fence.queue && !earlier.is_finished();
            if is_pending && !awaited.iter().any(|known| Arc::ptr_eq(known, earlier)) {
                awaited.push(earlier.clone());
            }
        };
        self.writer.iter().for_each(&mut follow);
        // The first use writes the first contents.
        if access == Access::Write || self.writer.is_none() {
            self.readers.drain(..).for_each(|reader| follow(&reader));
            self.writer = Some(fence.clone());
        } else {
            self.readers.retain(|reader| reader.queue != fence.queue && !reader.is_finished());
            self.readers.push(fence.clone());
        }
    }
}

/// A batch that has its place among the users of its buffers.
pub(super) struct Turn {
    pub batch: Batch,
    pub signal: Signal,
    pub awaited: Vec<Arc<Fence>>,
}

type Arrival = (Batch, QueueId, Sender<Turn>);

/// Every queue's batches in the order of submission, which so means the same for every buffer.
static ARRIVALS: LazyLock<(Sender<Arrival>, Mutex<Receiver<Arrival>>)> = LazyLock::new(|| {
    let (sender, receiver) = crossbeam_channel::unbounded();
    (sender, Mutex::new(receiver))
});

/// Fixes a batch's place, and leaves the work on its buffers to [`deal_turns`] on another thread.
pub(super) fn arrive(batch: Batch, queue: QueueId, turns: Sender<Turn>) {
    let _ = ARRIVALS.0.send((batch, queue, turns));
}

/// Sends every batch that has arrived to its queue.
pub(super) fn deal_turns() {
    let arrivals = lock(&ARRIVALS.1);
    for (batch, queue, turns) in arrivals.try_iter() {
        let (fence, mut awaited) =
            (Arc::new(Fence { queue, finished: OnceLock::new() }), Vec::new());
        for command in &batch.commands {
            command.uses().for_each(|(buffer, access)| {
                lock(buffer.users()).join(&fence, access, &mut awaited)
            });
        }
        let _ = turns.send(Turn { batch, signal: Signal(fence), awaited });
    }
}
