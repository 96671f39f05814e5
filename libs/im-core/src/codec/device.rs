//! The device protocol's frame. Big-endian: magic (2), version (1), type (1), request id (8), body length (4), body.

use bytes::{Buf as _, BufMut as _, Bytes, BytesMut};

const MAGIC: [u8; 2] = [0xca, 0xfe];
pub const HEADER_BYTES: usize = 16;
pub const MAX_BODY_BYTES: usize = 1024 * 1024;

/// The types of frame.
pub mod kind {
    pub const LOGIN: u8 = 1;
    pub const HEARTBEAT: u8 = 2;
    pub const REPORT: u8 = 3;
    pub const ACK: u8 = 4;
    pub const COMMAND: u8 = 5;
    pub const ERROR: u8 = 6;
    pub const CHUNK: u8 = 7;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub version: u8,
    pub kind: u8,
    pub request_id: u64,
    pub body: Bytes,
}

/// After either, the next frame cannot be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    Magic,
    TooLarge,
}

impl Frame {
    /// Takes the next frame out of `input`. `None` means that more bytes are needed.
    pub fn decode(input: &mut BytesMut, max_body_bytes: usize) -> Result<Option<Self>, Violation> {
        if input.iter().zip(MAGIC).any(|(byte, expected)| *byte != expected) {
            return Err(Violation::Magic);
        }
        let Some(mut header) = input.get(MAGIC.len()..HEADER_BYTES) else { return Ok(None) };
        let (version, kind, request_id, length) =
            (header.get_u8(), header.get_u8(), header.get_u64(), header.get_u32() as usize);
        if length > max_body_bytes {
            return Err(Violation::TooLarge);
        }
        if input.len() < HEADER_BYTES + length {
            return Ok(None);
        }
        input.advance(HEADER_BYTES);
        Ok(Some(Self { version, kind, request_id, body: input.split_to(length).freeze() }))
    }

    pub fn encode(&self, output: &mut Vec<u8>) {
        output.reserve(HEADER_BYTES + self.body.len());
        output.put_slice(&MAGIC);
        output.put_slice(&[self.version, self.kind]);
        output.put_u64(self.request_id);
        output.put_u32(self.body.len() as u32);
        output.put_slice(&self.body);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode_all(bytes: &[u8], step: usize) -> (Vec<Frame>, Option<Violation>) {
        let (mut input, mut frames) = (BytesMut::new(), Vec::new());
        for chunk in bytes.chunks(step) {
            input.extend_from_slice(chunk);
            loop {
                match Frame::decode(&mut input, MAX_BODY_BYTES) {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(violation) => return (frames, Some(violation)),
                }
            }
        }
        (frames, None)
    }

    #[test]
    fn the_layout_is_the_documented_one() {
        let frame = Frame { version: 1, kind: kind::REPORT, request_id: 0x0102, body: "{}".into() };
        assert_eq!(decode_all(b"\xca\xfe\x01\x03\0\0\0\0\0\0\x01\x02\0\0\0\x02{}", 1), (vec![frame], None));
    }

    #[test]
    fn a_wrong_magic_or_length_is_refused_at_once_and_a_claimed_length_costs_nothing() {
        assert_eq!(decode_all(b"G", 1).1, Some(Violation::Magic));
        assert_eq!(decode_all(b"\xca\xfe\x01\x03\0\0\0\0\0\0\0\0\0\x10\0\x01", 16).1, Some(Violation::TooLarge));
        let mut input = BytesMut::from(&b"\xca\xfe\x01\x03\0\0\0\0\0\0\0\0\0\x10\0\0"[..]);
        assert_eq!((Frame::decode(&mut input, MAX_BODY_BYTES), input.capacity()), (Ok(None), HEADER_BYTES));
    }

    proptest! {
        #[test]
        fn any_split_or_run_together_decodes_the_same(
            fields in prop::collection::vec((any::<u8>(), any::<u8>(), any::<u64>(), prop::collection::vec(any::<u8>(), 0..100)), 0..8),
            garbage in prop::collection::vec(any::<u8>(), 0..20),
            step in 1..200usize,
        ) {
            let frames: Vec<_> = fields.into_iter().map(|(version, kind, request_id, body)| Frame { version, kind, request_id, body: body.into() }).collect();
            let mut bytes = Vec::new();
            frames.iter().for_each(|frame| frame.encode(&mut bytes));
            prop_assert_eq!(decode_all(&bytes, step), (frames, None));
            bytes.extend(garbage);
            prop_assert_eq!(decode_all(&bytes, step), decode_all(&bytes, usize::MAX));
        }
    }
}
