//! Framing. Decoders take from a buffer that the caller fills, so memory follows the bytes received.

pub mod device;
pub mod http;
pub mod websocket;
