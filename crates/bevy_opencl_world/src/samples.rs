use std::sync::Arc;

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_ecs::{ClBuffer, ClCommand, ClQueue, Refused};

/// One device buffer for all the large, unchanging arrays that kernels look things up in.
pub struct Samples {
    /// Each block and its start, in order.
    blocks: Vec<(Arc<[f32]>, u32)>,
    /// By the block's address.
    starts: HashMap<usize, u32>,
    uploaded: usize,
    len: usize,
    buffer: ClBuffer<f32>,
    generation: u32,
}

impl Default for Samples {
    fn default() -> Self {
        let (blocks, starts) = default();
        Self { blocks, starts, uploaded: 0, len: 0, buffer: ClBuffer::zeroed(0), generation: 0 }
    }
}

impl Samples {
    /// Where `block` starts in this frame. It stays on the device while you hold it, from the next
    /// [`upload`](Self::upload) on.
    pub fn place(&mut self, block: &Arc<[f32]>) -> u32 {
        *self.starts.entry(block.as_ptr().addr()).or_insert_with(|| {
            let start = self.len as u32;
            self.blocks.push((block.clone(), start));
            self.len += block.len();
            start
        })
    }

    /// It changes whenever blocks move.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Sends the new blocks to the device.
    pub fn upload(&mut self, queue: &mut ClQueue) -> Result<(), Refused> {
        let is_held = queue.is_waiting(self.buffer.untyped());
        if is_held || self.len > self.buffer.len() {
            let old =
                std::mem::replace(&mut self.buffer, ClBuffer::zeroed(self.len + self.len / 4));
            match ClCommand::copy_start(&old, &self.buffer).ok().filter(|_| !is_held) {
                Some(copy) => queue.enqueue(copy)?,
                None => self.forget_uploads(),
            }
        }
        for (block, start) in &self.blocks[self.uploaded..] {
            queue.write(&self.buffer, *start as usize, &**block)?;
            self.uploaded += 1;
        }
        Ok(())
    }

    /// Get it again after each upload.
    pub fn buffer(&self) -> &ClBuffer<f32> {
        &self.buffer
    }

    /// Makes the next upload send every block.
    pub fn forget_uploads(&mut self) {
        self.uploaded = 0;
    }

    /// Packs the blocks that are still held, once they are under half of the whole.
    pub fn drop_unused(&mut self) {
        let held = |(block, _): &&(Arc<[f32]>, u32)| Arc::strong_count(block) > 1;
        if 2 * self.blocks.iter().filter(held).map(|(block, _)| block.len()).sum::<usize>()
            < self.len
        {
            let packed = Self { generation: self.generation.wrapping_add(1), ..default() };
            let old = std::mem::replace(self, packed);
            old.blocks.iter().filter(held).for_each(|(block, _)| _ = self.place(block));
        }
    }
}
