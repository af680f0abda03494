//! Commands that wait only for the device, and how much of a backlog they make.

use super::{ClSideQueue, held::Held};
use crate::ClCommand;

/// Past any of these, commands that would have to wait are refused.
const MAX_FRAMES: u32 = 120;
const MAX_COMMANDS: usize = 65_536;
const MAX_BYTES: u64 = 4 << 30;

#[derive(Default)]
pub(super) struct Recorded {
    pub commands: Vec<ClCommand>,
    /// The commands, by position, that are not for the default queue.
    pub aside: Vec<(usize, ClSideQueue)>,
    pub fixed_steps: u32,
    host_size: u64,
    /// Frames that added commands while the device was busy.
    frames: u32,
    has_grown: bool,
}

impl Recorded {
    pub fn push(&mut self, command: ClCommand, side: Option<ClSideQueue>) {
        self.aside.extend(side.map(|side| (self.commands.len(), side)));
        self.host_size += command.host_size() as u64;
        self.has_grown = true;
        self.commands.push(command);
    }

    /// Notes a frame that ended with no submission. A pause is not the device falling behind.
    pub fn carry_over(&mut self, is_paused: bool) {
        self.frames += u32::from(std::mem::take(&mut self.has_grown) && !is_paused);
    }

    pub fn is_full_with(&self, held: &Held) -> bool {
        self.frames >= MAX_FRAMES
            || self.commands.len() + held.len() >= MAX_COMMANDS
            || self.host_size + held.host_size() >= MAX_BYTES
    }
}
