//! Ids. Those that apps choose are opaque text; those that the server derives are 128-bit hashes.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use sha2::{Digest, Sha256};

pub const MAX_ID_BYTES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidId {
    #[error("must be 1 to {MAX_ID_BYTES} bytes long")]
    Length,
    #[error("must not contain control characters")]
    ControlCharacter,
    #[error("must be 32 hex digits")]
    NotHex,
}

/// The rule for every id that an app chooses: of users, devices, messages and kinds.
pub fn check_id(id: &str) -> Result<(), InvalidId> {
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        Err(InvalidId::Length)
    } else if id.chars().any(char::is_control) {
        Err(InvalidId::ControlCharacter)
    } else {
        Ok(())
    }
}

/// Comes before a device's id. No user id has a control character, so the two cannot collide.
const DEVICE_MARK: char = '\u{1}';

/// A valid user id, or a device in a user's place. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UserId(Arc<str>);

impl UserId {
    pub fn device(id: &str) -> Result<Self, InvalidId> {
        check_id(id).map(|()| Self(format!("{DEVICE_MARK}{id}").into()))
    }

    /// Reads either kind back from what another Longline server sent.
    pub fn principal(text: &str) -> Result<Self, InvalidId> {
        check_id(text.strip_prefix(DEVICE_MARK).unwrap_or(text)).map(|()| Self(text.into()))
    }

    /// The device's id, if this is one.
    pub fn as_device(&self) -> Option<&str> {
        self.strip_prefix(DEVICE_MARK)
    }
}

/// Only ever gives a user.
impl FromStr for UserId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        check_id(id).map(|()| Self(id.into()))
    }
}

impl Deref for UserId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for UserId {
    fn borrow(&self) -> &str {
        self
    }
}

impl From<&UserId> for String {
    fn from(id: &UserId) -> Self {
        id.0.as_ref().to_owned()
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

macro_rules! hashed_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub [u8; 16]);

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let mut bytes = [0; 16];
                hex::decode_to_slice(text, &mut bytes).map_err(|_| InvalidId::NotHex)?;
                Ok(Self(bytes))
            }
        }

        impl TryFrom<&[u8]> for $name {
            type Error = InvalidId;

            fn try_from(bytes: &[u8]) -> Result<Self, InvalidId> {
                bytes.try_into().map(Self).map_err(|_| InvalidId::Length)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }
    };
}

hashed_id! {
    /// Derived from what makes the conversation unique, so finding one takes no look-up.
    ConversationId
}

hashed_id! {
    /// Derived from what makes a send unique, so it is also the de-duplication key.
    EventId
}

hashed_id! {
    /// Shares its first byte, and so its partition, with its conversation.
    FileId
}

impl FileId {
    pub fn new(conversation: ConversationId, seed: &[u8]) -> Self {
        let mut id = hash(&[b"file", &conversation.0, seed]);
        id[0] = conversation.0[0];
        Self(id)
    }
}

impl ConversationId {
    /// A device's log.
    pub fn device(id: &str) -> Self {
        Self(hash(&[b"device", id.as_bytes()]))
    }

    /// The one direct conversation of a pair, in either order.
    pub fn direct(one: &str, other: &str) -> Self {
        Self(hash(&[b"direct", one.min(other).as_bytes(), one.max(other).as_bytes()]))
    }

    /// The group that `creator` (empty for the backend) made under `client_msg_id`.
    pub fn group(creator: &str, client_msg_id: &str) -> Self {
        Self(hash(&[b"group", creator.as_bytes(), client_msg_id.as_bytes()]))
    }
}

impl EventId {
    /// It starts as its conversation's id does. So an active conversation keeps to a few pages of the
    /// index on ids, however large that is.
    pub fn new(conversation: ConversationId, sender: &str, client_msg_id: &str) -> Self {
        let mut id = hash(&[b"event", &conversation.0, sender.as_bytes(), client_msg_id.as_bytes()]);
        id[..3].copy_from_slice(&conversation.0[..3]);
        Self(id)
    }
}

/// Each part follows its length, so that no two lists of parts give the same input. Stored data and
/// other SDKs depend on this exact function.
fn hash(parts: &[&[u8]]) -> [u8; 16] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u32).to_be_bytes());
        hasher.update(part);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_limited_in_bytes_and_have_no_control_characters() {
        for good in ["a", "*.>", "张三", " a b ", &"x".repeat(128)] {
            assert_eq!(check_id(good), Ok(()), "{good:?}");
        }
        for bad in ["", "a\0", "a\n", "\u{7f}", "\u{85}", &"x".repeat(129), &"张".repeat(43)] {
            assert!(check_id(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_pair_has_one_conversation_and_no_other_pair_has_it() {
        assert_eq!(ConversationId::direct("alice", "bob"), ConversationId::direct("bob", "alice"));
        assert_ne!(ConversationId::direct("a", "bc"), ConversationId::direct("ab", "c"));
        assert_ne!(ConversationId::direct("a", "b"), ConversationId::group("a", "b"));
    }

    #[test]
    fn the_derivation_matches_the_protocol_page() {
        let id = ConversationId::direct("alice", "bob");
        assert_eq!(id.to_string(), "633b607f9b50eb62f93c234f6217f02a");
        assert_eq!(id.to_string().parse(), Ok(id));
    }
}
