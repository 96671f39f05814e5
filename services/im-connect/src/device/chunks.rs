//! The budget of a device's file chunks.
//!
//! A chunk that is over the rate is refused rather than waited for, which would hold up the frames behind it.

use std::time::Instant;

use im_core::limits::{Meter, Rate};
use im_proto::{
    device::Chunk,
    v1::{Error, ErrorCode},
};

use super::requests::Request;

/// What a chunk costs at the least, and what a request for one costs at the most.
const MIN_COST: u32 = 4 * 1024;
const MAX_DOWNLOAD: u32 = 64 * 1024;

pub(super) struct ChunkBudget {
    taken: Meter,
    /// A device that waits as it is told may still have every chunk refused once. That must not
    /// count against its reports.
    refused: Meter,
}

impl ChunkBudget {
    pub fn new() -> Self {
        let full = Meter::full(Instant::now());
        Self { taken: full, refused: full }
    }

    pub fn admit(&mut self, chunk: Chunk, frame_bytes: usize, per_second: u32) -> Request {
        let (rate, now) = (Rate::per_second(per_second, per_second), Instant::now());
        let wait = self.taken.wait(0, rate, now);
        if wait.is_zero() {
            let wanted = match (chunk.file.is_empty(), chunk.length) {
                (true, _) => 0,
                (false, 0) => MAX_DOWNLOAD,
                (false, length) => length.min(MAX_DOWNLOAD),
            };
            self.taken.spend((wanted + chunk.data.len() as u32).max(MIN_COST).into(), rate, now);
            return Request::Chunk(chunk);
        }
        let error = Error::new(ErrorCode::RateLimited, "files are going too fast").retry_after(wait);
        // Room for two chunks in flight in base64, and for the largest frame.
        let tolerated = Rate::per_second(per_second.saturating_mul(3), 1024 * 1024);
        if !self.refused.wait(0, tolerated, now).is_zero() {
            return Request::Refused(error);
        }
        self.refused.spend(frame_bytes.max(MIN_COST as usize) as u64, tolerated, now);
        Request::EarlyChunk(error)
    }
}
