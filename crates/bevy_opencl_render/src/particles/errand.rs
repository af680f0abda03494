//! Driver work that runs beside the render schedule.
//!
//! A system would not do: the schedule waits for all of them at each of its many sync points.

use std::sync::{Arc, Mutex, PoisonError};

use bevy::tasks::ComputeTaskPool;

/// Work that the task pool does if it gets there first, and its owner otherwise. So waiting for it
/// never needs a free thread. Dropping it finishes it.
pub(crate) struct Errand<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    work: Option<Box<dyn FnOnce() -> T + Send>>,
    result: Option<T>,
}

impl<T: Send + 'static> Errand<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let state = Arc::new(Mutex::new(State { work: Some(Box::new(work)), result: None }));
        let shared = state.clone();
        ComputeTaskPool::get().spawn(async move { with_result(&shared, |_| ()) }).detach();
        Self(state)
    }
}

impl<T> Errand<T> {
    /// Only the first call gets the result.
    pub fn finish(&self) -> Option<T> {
        with_result(&self.0, Option::take)
    }
}

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.finish();
    }
}

fn with_result<T, R>(state: &Mutex<State<T>>, visit: impl FnOnce(&mut Option<T>) -> R) -> R {
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(work) = state.work.take() {
        state.result = Some(work());
    }
    visit(&mut state.result)
}
