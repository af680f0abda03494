//! A bounded pool whose slots come back when their reader lets go.

use std::ops::{Deref, DerefMut};

use crossbeam_channel::{Receiver, Sender};

/// Two frames on the device, one finished, and three that the renderer's GPU has not yet drawn.
const MAX_SLOTS: usize = 6;

pub(super) struct Slots<S> {
    home: Sender<S>,
    free: Receiver<S>,
    created: usize,
}

/// The only access to a slot. Dropping it frees the slot for the next frame.
pub(super) struct Lease<S> {
    slot: Option<S>,
    home: Sender<S>,
}

impl<S> Default for Slots<S> {
    fn default() -> Self {
        let (home, free) = crossbeam_channel::unbounded();
        Self { home, free, created: 0 }
    }
}

impl<S> Slots<S> {
    /// A free slot, a new one, or `None` if the limit is reached and all are being read.
    pub fn lease(&mut self, create: impl FnOnce() -> S) -> Option<Lease<S>> {
        let slot = self.free.try_recv().ok().or_else(|| {
            (self.created < MAX_SLOTS).then(|| {
                self.created += 1;
                create()
            })
        })?;
        Some(Lease { slot: Some(slot), home: self.home.clone() })
    }
}

impl<S> Deref for Lease<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.slot.as_ref().expect("only drop takes the slot")
    }
}

impl<S> DerefMut for Lease<S> {
    fn deref_mut(&mut self) -> &mut S {
        self.slot.as_mut().expect("only drop takes the slot")
    }
}

impl<S> Drop for Lease<S> {
    fn drop(&mut self) {
        // If the pool has been replaced, the slot is freed here.
        let _ = self.slot.take().map(|slot| self.home.send(slot));
    }
}
