//! The frames of `tests/peers/Relay.java`.

use bytes::{Buf as _, Bytes};

use super::{Dialect, Heard, Message, Seat};

pub struct Relay(pub Seat);

impl Dialect for Relay {
    fn endpoint(&self) -> (String, Option<&'static str>) {
        (format!("/{}", self.0.user), None)
    }

    fn open(&mut self, _: &mut Vec<Message>) {}

    fn send(&mut self, id: u64, to: Option<usize>, text: String, out: &mut Vec<Message>) {
        let to = to.map_or(-1, |user| user as i32);
        out.push(Message::binary([&id.to_be_bytes()[..], &to.to_be_bytes(), text.as_bytes()].concat()));
    }

    fn receive(&mut self, mut frame: Bytes, hear: &mut dyn FnMut(Heard), _: &mut Vec<Message>) {
        hear(match frame.len() {
            0 => Heard::Ready,
            8 => Heard::Answer(frame.get_u64(), Ok(())),
            _ => Heard::Text(std::str::from_utf8(&frame).unwrap()),
        });
    }
}
