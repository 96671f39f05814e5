//! Building and reading frames.

use std::{
    fmt,
    io::{self, Read},
    time::Duration,
};

use bytes::Bytes;
use flate2::{
    Compression,
    read::{DeflateDecoder, DeflateEncoder},
};
use prost::Message as _;

use crate::{millis, v1::*};

impl ServerFrame {
    /// An encoded frame that answers no request.
    pub fn push(body: server_frame::Body) -> Bytes {
        Self::answer(0, body)
    }

    /// An encoded frame that answers request `id`.
    pub fn answer(id: u64, body: server_frame::Body) -> Bytes {
        Self { id, body: Some(body) }.encode_to_vec().into()
    }
}

impl Error {
    /// A refusal that a retry will not change.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), retry_after_ms: 0 }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after_ms: millis(wait).max(1), ..self }
    }

    pub fn busy() -> Self {
        Self::new(ErrorCode::Busy, "the server is busy").retry_after(Duration::from_millis(500))
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(ErrorCode::Unavailable, message).retry_after(Duration::from_millis(500))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({})", self.message, self.code().name())
    }
}

impl std::error::Error for Error {}

impl ErrorCode {
    /// As in JSON and in metrics.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("ERROR_CODE_").to_lowercase()
    }
}

impl CloseReason {
    /// As in logs and in metrics.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("CLOSE_REASON_").to_lowercase()
    }
}

/// What a client does after a [`Close`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    Reconnect,
    NewToken,
    StayAway,
}

impl Close {
    pub fn new(reason: CloseReason, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), ..Self::default() }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after_ms: millis(wait).max(1), ..self }
    }

    pub fn recovery(&self) -> Recovery {
        match self.reason {
            ..100 => Recovery::Reconnect,
            100..200 => Recovery::NewToken,
            200.. => Recovery::StayAway,
        }
    }
}

impl fmt::Display for Close {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({})", self.message, self.reason().name())
    }
}

impl From<content::Kind> for Content {
    fn from(kind: content::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

/// Gives each kind of content the name that it has as `type` in JSON.
macro_rules! kinds {
    ($($variant:ident $name:literal)*) => {
        impl content::Kind {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }
        }
    };
}

kinds! {
    Message "message" Edit "edit" Recall "recall" Reaction "reaction" Friendship "friendship"
    GroupCreated "group_created" GroupUpdated "group_updated" GroupDissolved "group_dissolved"
    MembersAdded "members_added" MembersRemoved "members_removed" RoleChanged "role_changed"
    MemberSilenced "member_silenced" JoinRequested "join_requested" JoinDeclined "join_declined"
    UserErased "user_erased" Report "report" Command "command" CommandFinished "command_finished"
    DeviceOffline "device_offline" DeviceFile "device_file"
}

impl Content {
    /// A plain text message.
    pub fn text(text: impl Into<String>) -> Self {
        content::Kind::Message(Message { text: text.into(), ..Message::default() }).into()
    }
}

impl Event {
    pub fn kind(&self) -> Option<&content::Kind> {
        self.content.as_ref()?.kind.as_ref()
    }

    /// The event's content, if it is a message.
    pub fn message(&self) -> Option<&Message> {
        match self.kind()? {
            content::Kind::Message(message) => Some(message),
            _ => None,
        }
    }
}

impl<S: Into<String>> FromIterator<S> for Users {
    fn from_iter<I: IntoIterator<Item = S>>(users: I) -> Self {
        Self { users: users.into_iter().map(Into::into).collect() }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Login").field("device", &self.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for Refresh {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Refresh").finish_non_exhaustive()
    }
}

/// Wraps an encoded frame in a `deflated` one.
pub fn deflate(frame: &[u8]) -> Bytes {
    let mut deflated = Vec::new();
    DeflateEncoder::new(frame, Compression::fast()).read_to_end(&mut deflated).expect("a slice can be read");
    ServerFrame::push(server_frame::Body::Deflated(deflated.into()))
}

/// Unwraps the content of a `deflated` frame, unless it is larger than `max_bytes`.
pub fn inflate(deflated: &[u8], max_bytes: usize) -> io::Result<ServerFrame> {
    let mut frame = Vec::new();
    if DeflateDecoder::new(deflated).take(max_bytes as u64 + 1).read_to_end(&mut frame)? > max_bytes {
        return Err(io::Error::other("the inflated frame is too large"));
    }
    Ok(ServerFrame::decode(Bytes::from(frame))?)
}

/// Takes what a request is answered with out of its [`Reply`].
macro_rules! replies {
    ($($variant:ident => $kind:ty,)*) => {
        $(impl TryFrom<Reply> for $kind {
            type Error = Error;

            fn try_from(reply: Reply) -> Result<Self, Error> {
                match reply.kind {
                    Some(reply::Kind::$variant(value)) => Ok(value),
                    _ => Err(Error::new(ErrorCode::Unspecified, "the reply is of the wrong kind")),
                }
            }
        })*
    };
}

replies! {
    Ack => Ack,
    Marks => Marks,
    Changes => Changes,
    Pages => Pages,
    Page => Page,
    Conversations => Conversations,
    Members => Members,
    Contacts => Contacts,
    Profiles => Profiles,
    Watching => Users,
    Link => Link,
}
