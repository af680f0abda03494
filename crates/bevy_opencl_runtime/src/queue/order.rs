//! Orders the batches of different queues by the buffers that they share.
//!
//! A batch only ever waits for batches that were submitted before it, so none waits forever.

use std::sync::{Arc, Mutex, OnceLock};

use super::QueueId;
use crate::{Access, Command, threads::lock};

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

/// Puts a batch last among the users of its buffers. `send` gets the batch, its own signal, and the
/// batches that it must wait for.
pub(super) fn enter(
    queue: QueueId,
    commands: Vec<Command>,
    send: impl FnOnce(Vec<Command>, Signal, Vec<Arc<Fence>>),
) {
    /// Makes "before" mean the same for every buffer and queue.
    static SUBMITTING: Mutex<()> = Mutex::new(());
    let (fence, mut awaited) = (Arc::new(Fence { queue, finished: OnceLock::new() }), Vec::new());
    let _turn = lock(&SUBMITTING);
    for (buffer, access) in commands.iter().flat_map(Command::uses) {
        lock(buffer.users()).join(&fence, access, &mut awaited);
    }
    send(commands, Signal(fence), awaited);
}
