//! The types generated from `proto/`, and the ids that are validated once, where they come in.

#[cfg(feature = "json")]
pub mod device;
mod frames;
mod ids;
#[cfg(feature = "json")]
pub mod json;
mod time;

pub use frames::{Recovery, deflate, inflate};
pub use ids::{ConversationId, EventId, FileId, InvalidId, MAX_ID_BYTES, UserId, check_id};
pub use longline::{internal::v1 as internal, v1};
pub use time::{millis, now_ms};

/// The version of the client protocol that this build speaks.
pub const PROTOCOL_VERSION: u32 = 1;

#[allow(clippy::large_enum_variant, reason = "generated; these values are encoded right after they are built")]
mod longline {
    /// The client protocol.
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/longline.v1.rs"));
    }
    pub mod device {
        /// Public only through `crate::device`.
        #[cfg_attr(not(feature = "json"), allow(dead_code))]
        pub mod v2 {
            include!(concat!(env!("OUT_DIR"), "/longline.device.v2.rs"));
        }
    }
    pub mod internal {
        /// What the servers say to each other.
        pub mod v1 {
            include!(concat!(env!("OUT_DIR"), "/longline.internal.v1.rs"));
        }
    }
}
