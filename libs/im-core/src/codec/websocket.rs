//! WebSocket frames, without a buffer of their own.
//!
//! tungstenite's buffers never shrink, and it reserves a frame's whole declared length. So it is
//! given only whole frames, in a context that lives no longer than one message.

use std::io::{self, Cursor};

use bytes::BytesMut;
use im_proto::v1::{Close, CloseReason};
use tungstenite::{
    Error,
    protocol::{Role, WebSocketConfig, WebSocketContext, frame::FrameHeader},
};
pub use tungstenite::{
    Message,
    protocol::frame::coding::{Control, Data, OpCode},
};

#[derive(Default)]
pub struct Decoder {
    /// Kept between the fragments of a message.
    unfinished: Option<Box<WebSocketContext>>,
}

/// Something that ends the connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    Framing,
    Text,
    BadPayload,
    TooLarge,
}

impl Violation {
    pub fn code(self) -> u16 {
        match self {
            Self::Framing => 1002,
            Self::Text => 1003,
            Self::BadPayload => 1007,
            Self::TooLarge => 1009,
        }
    }
}

impl From<Violation> for Close {
    fn from(violation: Violation) -> Self {
        match violation {
            Violation::Framing => Self::new(CloseReason::ProtocolError, "broken WebSocket framing"),
            Violation::Text => Self::new(CloseReason::ProtocolError, "frames must be binary"),
            Violation::BadPayload => Self::new(CloseReason::ProtocolError, "the frame is not a ClientFrame"),
            Violation::TooLarge => {
                Self::new(CloseReason::TooLarge, "the frame is larger than limits.max_request_bytes")
            }
        }
    }
}

impl Decoder {
    /// Takes the next message out of `input`. `None` means that more bytes are needed.
    pub fn decode(&mut self, input: &mut BytesMut, max_bytes: usize) -> Result<Option<Message>, Violation> {
        loop {
            let mut cursor = Cursor::new(&input[..]);
            let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(|_| Violation::Framing)? else {
                return Ok(None);
            };
            if length > max_bytes as u64 {
                return Err(Violation::TooLarge);
            }
            let size = (cursor.position() + length) as usize;
            if input.len() < size {
                return Ok(None);
            }
            let config = WebSocketConfig::default().read_buffer_size(size).max_message_size(Some(max_bytes));
            let config = config.max_frame_size(Some(max_bytes));
            let in_message = self.unfinished.is_some();
            let mut context =
                self.unfinished.take().unwrap_or_else(|| Box::new(WebSocketContext::new(Role::Server, Some(config))));
            let result = context.read(&mut Feed(&input.split_to(size)));
            let continues = if matches!(header.opcode, OpCode::Data(_)) { !header.is_final } else { in_message };
            self.unfinished = continues.then_some(context);
            match result {
                Ok(message) => return Ok(Some(message)),
                Err(Error::Io(_)) => {}
                Err(Error::Capacity(_)) => return Err(Violation::TooLarge),
                Err(Error::Utf8(_)) => return Err(Violation::BadPayload),
                Err(_) => return Err(Violation::Framing),
            }
        }
    }
}

/// Appends one frame.
pub fn encode(opcode: OpCode, payload: &[u8], output: &mut Vec<u8>) {
    output.reserve(payload.len() + 10);
    FrameHeader { opcode, ..FrameHeader::default() }
        .format(payload.len() as u64, output)
        .expect("a Vec can be written to");
    output.extend_from_slice(payload);
}

/// Feeds tungstenite one frame, and discards its own replies: ours go through the bounded outbox.
struct Feed<'a>(&'a [u8]);

impl io::Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl io::Write for Feed<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        Ok(buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tungstenite::protocol::frame::Frame;

    use super::*;

    fn masked(mut frame: Frame) -> Vec<u8> {
        frame.header_mut().mask = Some([1, 2, 3, 4]);
        let mut bytes = Vec::new();
        frame.format(&mut bytes).unwrap();
        bytes
    }

    fn decode_all(bytes: &[u8], step: usize) -> Result<Vec<Message>, Violation> {
        let (mut decoder, mut input, mut messages) = (Decoder::default(), BytesMut::new(), Vec::new());
        for chunk in bytes.chunks(step) {
            input.extend_from_slice(chunk);
            while let Some(message) = decoder.decode(&mut input, 1000)? {
                messages.push(message);
            }
        }
        Ok(messages)
    }

    #[test]
    fn size_is_refused_from_the_header_and_across_fragments() {
        let frame = |size, data| masked(Frame::message(vec![0; size], OpCode::Data(data), false));
        assert_eq!(decode_all(&frame(1001, Data::Binary)[..8], 8), Err(Violation::TooLarge));
        assert_eq!(
            decode_all(&[frame(600, Data::Binary), frame(600, Data::Continue)].concat(), 64),
            Err(Violation::TooLarge)
        );
    }

    proptest! {
        #[test]
        fn any_fragmentation_and_any_split_decode_the_same(
            messages in prop::collection::vec(prop::collection::vec(prop::collection::vec(any::<u8>(), 0..200), 1..5), 0..5),
            step in 1..300usize,
        ) {
            let (mut bytes, mut expected) = (Vec::new(), Vec::new());
            for parts in &messages {
                for (index, part) in parts.iter().enumerate() {
                    bytes.extend(masked(Frame::ping(vec![1])));
                    expected.push(Message::Ping(vec![1].into()));
                    let data = if index == 0 { Data::Binary } else { Data::Continue };
                    bytes.extend(masked(Frame::message(part.clone(), OpCode::Data(data), index + 1 == parts.len())));
                }
                expected.push(Message::binary(parts.concat()));
            }
            prop_assert_eq!(decode_all(&bytes, step), Ok(expected));
        }

        #[test]
        fn garbage_ends_the_same_way_however_it_is_split(bytes in prop::collection::vec(any::<u8>(), 0..300), step in 1..50usize) {
            prop_assert_eq!(decode_all(&bytes, step), decode_all(&bytes, 300));
        }
    }
}
