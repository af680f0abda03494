use bytemuck::Pod;

use crate::{ClBuffer, ClQueue, Refused};

/// A buffer for a list that changes in length from frame to frame. It keeps some room to spare.
#[derive(Clone, Debug)]
pub struct ClTable<T>(ClBuffer<T>);

impl<T: Pod> Default for ClTable<T> {
    fn default() -> Self {
        Self(ClBuffer::zeroed(0))
    }
}

impl<T: Pod + Send + Sync> ClTable<T> {
    /// The buffer. Get it again after each [`fit`](Self::fit) or [`upload`](Self::upload).
    pub fn buffer(&self) -> &ClBuffer<T> {
        &self.0
    }

    /// Makes the buffer at least `len` elements long, with leftovers in it, and free of any launch
    /// that waits for a build.
    pub fn fit(&mut self, queue: &ClQueue, len: usize) -> &ClBuffer<T> {
        let slack = 4096 / size_of::<T>().max(1);
        let suits = self.0.suits(len) || (len..=slack).contains(&self.0.len());
        if !suits || queue.is_waiting(self.0.untyped()) {
            self.0 = ClBuffer::zeroed(len.saturating_add(len / 4));
        }
        &self.0
    }

    /// Makes the buffer start with `rows`.
    pub fn upload(&mut self, queue: &mut ClQueue, rows: Vec<T>) -> Result<(), Refused> {
        self.fit(queue, rows.len());
        if rows.is_empty() { Ok(()) } else { queue.write(&self.0, 0, rows) }
    }
}
