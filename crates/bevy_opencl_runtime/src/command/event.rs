use super::{Access, Action, Command};
use crate::{Buffer, UntypedBuffer};

/// Orders work between queues that share no buffer; work that shares one is ordered anyway.
///
/// A wait is for the last signal that was submitted before it, so queues cannot wait in a circle.
/// Clones are the same event.
#[derive(Clone, Debug)]
pub struct Event(UntypedBuffer);

impl Default for Event {
    fn default() -> Self {
        Self(Buffer::<u8>::zeroed(0).untyped().clone())
    }
}

impl Event {
    /// The command that marks the work before it.
    pub fn signal(&self) -> Command {
        Action::Order(self.0.clone(), Access::Write).into()
    }

    /// The command that holds back the work after it, until the marked work has finished.
    pub fn wait(&self) -> Command {
        Action::Order(self.0.clone(), Access::Read).into()
    }
}
