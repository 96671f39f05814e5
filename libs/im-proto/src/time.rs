//! Times as the protocol carries them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The wall clock, in Unix milliseconds.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A duration for a `*_ms` field. Rounds up, since 0 means "do not retry".
pub fn millis(duration: Duration) -> u32 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX)
}
