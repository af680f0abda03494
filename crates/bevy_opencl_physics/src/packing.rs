//! Moves a simulation's arrays to and from the one run of words that its snapshot holds.

use bevy_opencl_ecs::{ClBuffer, ClCommand, ClErrorKind, ClQueue, runtime::UntypedBuffer};

/// Copies the first so many words of each array to `words`, one after another.
pub(crate) fn pack<'a>(
    queue: &mut ClQueue,
    arrays: impl IntoIterator<Item = (&'a UntypedBuffer, usize)>,
    words: &ClBuffer<u32>,
) -> Result<(), ClErrorKind> {
    placed(arrays).try_for_each(|(array, first, size)| {
        Ok(queue.enqueue(ClCommand::copy_byte_range(array, 0..size, words.untyped(), first)?)?)
    })
}

/// The reverse of [`pack`].
pub(crate) fn unpack<'a>(
    queue: &mut ClQueue,
    arrays: impl IntoIterator<Item = (&'a UntypedBuffer, usize)>,
    words: &ClBuffer<u32>,
) -> Result<(), ClErrorKind> {
    placed(arrays).try_for_each(|(array, first, size)| {
        let bytes = first..first + size;
        Ok(queue.enqueue(ClCommand::copy_byte_range(words.untyped(), bytes, array, 0)?)?)
    })
}

/// Each array that has any words, with its first byte and its size among them all.
fn placed<'a>(
    arrays: impl IntoIterator<Item = (&'a UntypedBuffer, usize)>,
) -> impl Iterator<Item = (&'a UntypedBuffer, usize, usize)> {
    arrays.into_iter().filter(|(_, len)| *len > 0).scan(0, |end, (array, len)| {
        let size = len * size_of::<u32>();
        *end += size;
        Some((array, *end - size, size))
    })
}
