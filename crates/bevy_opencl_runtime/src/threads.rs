//! Threads, locks and copying on several cores.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread::{Builder, JoinHandle},
};

use crate::{Error, Result};

/// A thread that is joined on drop: drivers crash when a process exits during one of their calls.
pub struct Worker<T = ()>(Option<JoinHandle<T>>);

impl<T: Send + 'static> Worker<T> {
    /// Starts `work`.
    pub fn spawn(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<Self> {
        let thread = Builder::new().name(name.to_owned()).spawn(work);
        thread.map(|thread| Self(Some(thread))).map_err(|error| Error::Thread(error.to_string()))
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the result.
    pub fn join(mut self) -> Result<T> {
        self.0.take().and_then(|thread| thread.join().ok()).ok_or(Error::Panicked)
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        let this_thread = std::thread::current().id();
        if let Some(thread) = self.0.take_if(|thread| thread.thread().id() != this_thread) {
            let _ = thread.join();
        }
    }
}

/// No lock in this crate guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a user's closure, whose panic must not stop the queue. The panic hook prints it.
pub(crate) fn isolate<T>(closure: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(closure)).map_err(|_| Error::Panicked)
}

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Cuts `data` into shares, and has up to half of the cores pass them to `copy`, with their offset,
/// which is a multiple of 4096. One core moves a fraction of what the memory bus can.
pub fn share_copy(data: &[u8], copy: impl Fn(usize, &[u8]) + Sync) {
    let share = share_size(data.len());
    on_threads(data.chunks(share).enumerate(), |(index, part)| copy(index * share, part));
}

pub(crate) fn copy_in_parallel(source: &[u8], target: &mut [u8]) {
    let share = share_size(source.len());
    let parts = source.chunks(share).zip(target.chunks_mut(share));
    on_threads(parts, |(from, to)| to.copy_from_slice(from));
}

fn share_size(bytes: usize) -> usize {
    /// Below this, starting a thread costs more than it saves.
    const BYTES_PER_THREAD: usize = 2 << 20;
    let threads = (bytes / BYTES_PER_THREAD).clamp(1, (*CORES / 2).clamp(1, 8));
    bytes.div_ceil(threads).max(1).next_multiple_of(4096)
}

fn on_threads<I: ExactSizeIterator + Send>(parts: I, work: impl Fn(I::Item) + Sync) {
    let (helpers, parts) = (parts.len().saturating_sub(1), Mutex::new(parts));
    let drain = || std::iter::from_fn(|| lock(&parts).next()).for_each(&work);
    std::thread::scope(|scope| {
        // If a thread does not start, the others take its part.
        (0..helpers).for_each(|_| drop(Builder::new().spawn_scoped(scope, drain)));
        drain();
    });
}
