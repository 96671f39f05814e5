//! WebSocket frames: any split decodes the same, and no message is over the limit.

#![no_main]

use bytes::BytesMut;
use im_core::codec::websocket::{Decoder, Message, Violation};

const MAX_BYTES: usize = 500;

fn decode(bytes: &[u8], step: usize) -> Result<Vec<Message>, Violation> {
    let (mut decoder, mut input, mut messages) = (Decoder::default(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(step) {
        input.extend_from_slice(chunk);
        while let Some(message) = decoder.decode(&mut input, MAX_BYTES)? {
            assert!(message.len() <= MAX_BYTES);
            messages.push(message);
        }
    }
    Ok(messages)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((step, bytes)) = bytes.split_first() else { return };
    assert_eq!(decode(bytes, usize::MAX), decode(bytes, usize::from(*step) + 1));
});
