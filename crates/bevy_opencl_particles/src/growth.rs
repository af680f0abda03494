//! A pool's growth, until the device has confirmed that it got the memory.

use std::sync::{Arc, Mutex, PoisonError};

use bevy_opencl_ecs::{ClBuffer, ClCommand, ClErrorKind, ClQueue, runtime::Error};

/// One or more growths in a row, and the pool as it was before the first.
pub(crate) struct Growth {
    pub old_state: ClBuffer<f32>,
    pub old_capacity: usize,
    /// Each buffer that is awaited holds a clone.
    failure: Arc<Mutex<Option<ClErrorKind>>>,
}

impl Growth {
    pub fn from(old_state: ClBuffer<f32>, old_capacity: usize) -> Self {
        Self { old_state, old_capacity, failure: Arc::default() }
    }

    /// Copies `old` to the start of `new`, and awaits the memory of `new` and of `owners`.
    pub fn enqueue(
        &self,
        queue: &mut ClQueue,
        [old, new]: [&ClBuffer<f32>; 2],
        owners: &ClBuffer<[u32; 2]>,
    ) {
        let note = || {
            let failure = self.failure.clone();
            move |error| *failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error)
        };
        let deliver = || {
            let note = note();
            move |_, outcome| match outcome {
                // After a loss, emitters start afresh anyway.
                Ok(()) | Err(Error::DeviceLost(_)) => {}
                Err(error) => note(error.into()),
            }
        };
        let mut enqueue = || -> Result<(), ClErrorKind> {
            queue.enqueue(ClCommand::copy(old, new, 0)?)?;
            queue.enqueue(ClCommand::notify(new, deliver()))?;
            Ok(queue.enqueue(ClCommand::notify(owners, deliver()))?)
        };
        enqueue().unwrap_or_else(note());
    }

    /// `None` while there is no failure, and an answer is still to come.
    pub fn outcome(&self) -> Option<Result<(), ClErrorKind>> {
        let is_answered = Arc::strong_count(&self.failure) == 1;
        let failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone();
        failure.map(Err).or(is_answered.then_some(Ok(())))
    }
}
