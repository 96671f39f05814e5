//! The gateway's logic. Nothing here opens a socket or reads a clock: callers pass the time in.

pub mod address;
pub mod codec;
pub mod heartbeat;
pub mod limits;
pub mod link;
pub mod outbox;
pub mod registry;
