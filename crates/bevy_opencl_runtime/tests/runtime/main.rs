//! The runtime against a real driver.

mod arguments;
mod buffers;
mod bundles;
mod cache;
mod images;
mod launches;
mod programs;
mod queues;
mod rig;
