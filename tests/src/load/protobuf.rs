//! Reading a push's text without decoding the rest, which at a million a second would limit the generator.

use prost::encoding::{WireType, decode_key, decode_varint};

/// `path` has the tags of nested fields, in messages of only varints and fields with a length.
pub(super) fn text_at<'a>(message: &'a [u8], path: &[u32]) -> Option<&'a str> {
    std::str::from_utf8(path.iter().copied().try_fold(message, field)?).ok()
}

fn field(mut message: &[u8], wanted: u32) -> Option<&[u8]> {
    loop {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let number = decode_varint(&mut message).ok()?;
        let value = message.split_off(..if wire_type == WireType::Varint { 0 } else { number as usize })?;
        if tag == wanted {
            return Some(value);
        }
    }
}
