//! The bodies of another physics engine, which hears late of how matter pushes them.
//!
//! Each has a stand-in on the device, which gives way within the substeps. The engine is told the
//! steady part of the force ahead, and pays off the rest as it hears of it.

mod body;
mod snapshot;
mod stand_in;
mod table;
mod twist;

pub use body::{GuestBody, GuestPart, GuestResponse};
pub use snapshot::{GuestSnapshot, SavedGuest};
pub(super) use table::{Guests, open, send, widen_bounds};
pub use twist::Twist;
