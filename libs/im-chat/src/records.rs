//! The rows that the rules keep.
//!
//! A store saves each as its Protobuf encoding, beside the few columns that its queries filter on.
//! The tags are therefore a stored format: add new ones, and never reuse one.

use std::ops::RangeInclusive;

use im_proto::{
    ConversationId, EventId, FileId,
    v1::{self, Profile, Role, content::Kind},
};

#[derive(Clone, PartialEq, prost::Message)]
pub struct Conversation {
    #[prost(uint64, tag = "1")]
    pub last_seq: u64,
    #[prost(int64, tag = "2")]
    pub active_at: i64,
    /// How many of the events are messages, and how many of those were recalled.
    #[prost(uint64, tag = "3")]
    pub messages: u64,
    #[prost(uint64, tag = "4")]
    pub recalled: u64,
    #[prost(uint64, tag = "5")]
    pub last_message_seq: u64,
    /// These two let most reads skip a look-up.
    #[prost(uint64, tag = "6")]
    pub last_mention_seq: u64,
    #[prost(bool, tag = "7")]
    pub has_reactions: bool,
    /// The members, so that a push needs no look-up. Empty for a topic.
    #[prost(string, repeated, tag = "8")]
    pub roster: Vec<String>,
    /// In a direct conversation, who has sent a message, who blocks the other, and who wants to be
    /// friends: one [`side`](Self::side) bit each. Friends are those who both want to be.
    #[prost(uint32, tag = "9")]
    pub spoke: u32,
    #[prost(uint32, tag = "10")]
    pub blocking: u32,
    #[prost(uint32, tag = "11")]
    pub befriending: u32,
    #[prost(message, optional, boxed, tag = "12")]
    pub group: Option<Box<Group>>,
    /// Set on a device's log, which has no members.
    #[prost(bool, tag = "13")]
    pub is_device_log: bool,
    /// The events up to this seq are no longer kept.
    #[prost(uint64, tag = "14")]
    pub expired: u64,
    /// When the oldest event that is kept happened. 0 if there is none.
    #[prost(int64, tag = "15")]
    pub oldest_at: i64,
    /// Of a direct conversation's two sides. Kept here, so that a message there reads and writes no other row.
    #[prost(message, repeated, tag = "16")]
    pub sent: Vec<Sent>,
}

/// What one member has written.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Sent {
    /// Their unrecalled messages after [`Member::unread_after`], which the conversation's running count
    /// includes and their unread count must not.
    #[prost(uint64, tag = "1")]
    pub unread: u64,
    #[prost(uint64, tag = "2")]
    pub last_seq: u64,
}

/// The [`Conversation::side`] bits of both users.
pub(crate) const BOTH: u32 = 0b11;

impl Conversation {
    pub(crate) fn direct(one: &str, other: &str) -> Self {
        let mut roster = vec![one.to_owned(), other.to_owned()];
        roster.dedup();
        Self { roster, ..Self::default() }
    }

    /// Takes the next seq, for an event at this time.
    pub(crate) fn advance(&mut self, at: i64) {
        if self.last_seq == self.expired {
            self.oldest_at = at;
        }
        (self.last_seq, self.active_at) = (self.last_seq + 1, at);
    }

    pub(crate) fn side(&self, user: &str) -> u32 {
        self.roster.iter().take(2).position(|member| member == user).map_or(0, |index| 1 << index)
    }

    pub(crate) fn sent_by(&self, user: &str, member: &Member) -> Sent {
        if self.group.is_some() { member.sent } else { self.sent.get(self.side(user) as usize / 2).copied() }
            .unwrap_or_default()
    }

    /// The same, to change, in a direct conversation.
    pub(crate) fn sent_by_side(&mut self, user: &str) -> &mut Sent {
        let index = self.side(user) as usize / 2;
        self.sent.resize(2, Sent::default());
        &mut self.sent[index]
    }

    /// The other user of a direct conversation; in a note to oneself, the same user.
    pub(crate) fn peer<'a>(&'a self, user: &'a str) -> &'a str {
        self.roster.iter().find(|member| *member != user).map_or(user, String::as_str)
    }

    pub(crate) fn relation(&self, user: &str) -> v1::Relation {
        match self.befriending {
            0 => v1::Relation::None,
            BOTH => v1::Relation::Friend,
            side if side == self.side(user) => v1::Relation::RequestSent,
            _ => v1::Relation::RequestReceived,
        }
    }

    pub fn kind(&self) -> &str {
        self.group.as_ref().map_or("", |group| &group.kind)
    }

    pub fn class(&self) -> Class {
        match &self.group {
            Some(group) if group.dissolved => Class::Dissolved,
            Some(group) if group.topic => Class::Topic,
            None if self.blocking | self.befriending != 0 => Class::Contact,
            _ => Class::Plain,
        }
    }
}

/// Which of a user's lists a conversation is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Plain = 0,
    /// Gateways are told of it at login.
    Topic = 1,
    /// It holds a friendship, a friend request or a block.
    Contact = 2,
    /// Its members are no longer acquainted through it.
    Dissolved = 3,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Group {
    #[prost(message, optional, tag = "1")]
    pub profile: Option<Profile>,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub owner: String,
    #[prost(uint32, tag = "4")]
    pub member_count: u32,
    #[prost(uint32, tag = "5")]
    pub join_requests: u32,
    #[prost(uint64, tag = "6")]
    pub history: u64,
    #[prost(bool, tag = "7")]
    pub joinable: bool,
    #[prost(bool, tag = "8")]
    pub silenced: bool,
    #[prost(bool, tag = "9")]
    pub frozen: bool,
    #[prost(bool, tag = "10")]
    pub dissolved: bool,
    /// It once outgrew its roster. It stays a topic if it shrinks.
    #[prost(bool, tag = "11")]
    pub topic: bool,
    /// The seq of the last membership change.
    #[prost(uint64, tag = "12")]
    pub roster_seq: u64,
}

/// One user in one conversation. It is kept after they leave.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Member {
    #[prost(enumeration = "Standing", tag = "1")]
    pub standing: i32,
    /// The events this user may see: ascending and disjoint.
    #[prost(message, repeated, tag = "2")]
    pub spans: Vec<Span>,
    #[prost(enumeration = "Role", tag = "3")]
    pub role: i32,
    #[prost(bool, tag = "4")]
    pub silenced: bool,
    #[prost(uint64, tag = "5")]
    pub joined_seq: u64,
    #[prost(uint64, tag = "6")]
    pub delivered: u64,
    #[prost(uint64, tag = "7")]
    pub read: u64,
    #[prost(uint64, tag = "8")]
    pub cleared: u64,
    #[prost(bool, tag = "9")]
    pub pinned: bool,
    #[prost(bool, tag = "10")]
    pub muted: bool,
    #[prost(uint64, tag = "11")]
    pub revision: u64,
    /// In a group. See [`Conversation::sent_by`].
    #[prost(message, optional, tag = "12")]
    pub sent: Option<Sent>,
    /// Set while the user is not a member.
    #[prost(message, optional, boxed, tag = "14")]
    pub outside: Option<Box<Outside>>,
    /// Like `delivered`, but only to a device in the foreground.
    #[prost(uint64, tag = "15")]
    pub noticed: u64,
    /// The user was deleted. Whoever has their id next sees the conversation only once it goes past this seq.
    #[prost(uint64, tag = "16")]
    pub erased: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Standing {
    Out = 0,
    Direct = 1,
    Group = 2,
    JoinRequested = 3,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Span {
    #[prost(uint64, tag = "1")]
    pub first: u64,
    /// Unset while the user is a member.
    #[prost(uint64, optional, tag = "2")]
    pub last: Option<u64>,
}

/// What someone outside a group still sees of it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Outside {
    #[prost(int64, tag = "1")]
    pub since: i64,
    #[prost(uint64, tag = "2")]
    pub last_message_seq: u64,
    #[prost(string, tag = "3")]
    pub name: String,
    /// Of their join request.
    #[prost(string, tag = "4")]
    pub note: String,
}

impl Member {
    pub(crate) fn direct() -> Self {
        Self { standing: Standing::Direct.into(), spans: vec![Span { first: 1, last: None }], ..Self::default() }
    }

    pub(crate) fn is_present(&self) -> bool {
        matches!(self.standing(), Standing::Direct | Standing::Group)
    }

    pub(crate) fn unread_after(&self, conversation: &Conversation) -> u64 {
        self.read.max(self.cleared).max(self.joined_seq).max(conversation.expired)
    }

    /// Where the log ends for this user.
    pub(crate) fn end(&self, conversation: &Conversation) -> u64 {
        self.spans.last().map_or(0, |span| span.last.unwrap_or(conversation.last_seq))
    }

    /// The events that every read is confined to.
    pub(crate) fn visible(&self, conversation: &Conversation) -> Vec<RangeInclusive<u64>> {
        let clip = |span: &Span| {
            span.first.max(self.cleared.max(conversation.expired) + 1)..=span.last.unwrap_or(conversation.last_seq)
        };
        self.spans.iter().map(clip).filter(|range| !range.is_empty()).collect()
    }

    pub(crate) fn sees(&self, conversation: &Conversation, seq: u64) -> bool {
        self.visible(conversation).iter().any(|range| range.contains(&seq))
    }

    pub(crate) fn marks(&self, user: &str, id: ConversationId, conversation: &Conversation) -> v1::Marks {
        v1::Marks {
            conversation: id.to_string(),
            revision: self.revision,
            delivered: self.delivered,
            read: self.read,
            cleared: self.cleared,
            pinned: self.pinned,
            muted: self.muted,
            blocked: conversation.blocking & conversation.side(user) != 0,
        }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct User {
    #[prost(message, optional, tag = "1")]
    pub profile: Option<Profile>,
    #[prost(uint64, tag = "2")]
    pub profile_revision: u64,
    #[prost(int64, tag = "3")]
    pub last_seen: i64,
    /// Tokens issued up to this time no longer work. 0 if there has been no revocation.
    #[prost(int64, tag = "4")]
    pub revoked_at: i64,
    /// The same, for single devices.
    #[prost(btree_map = "string, int64", tag = "5")]
    pub revoked_devices: std::collections::BTreeMap<String, i64>,
}

/// An upload. Its bytes are [`Part`]s in the object store.
#[derive(Clone, PartialEq, prost::Message)]
pub struct File {
    /// Empty for a file that the backend has uploaded for devices.
    #[prost(bytes = "vec", tag = "1")]
    pub conversation: Vec<u8>,
    /// Empty for the backend.
    #[prost(string, tag = "2")]
    pub owner: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub content_type: String,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    /// How many of its bytes are stored.
    #[prost(uint64, tag = "6")]
    pub offset: u64,
    /// The event that holds it.
    #[prost(uint64, tag = "7")]
    pub seq: u64,
    /// When it is to be removed: [`File::KEPT`], [`File::DISCARDED`] or a time.
    #[prost(int64, tag = "8")]
    pub expires_at: i64,
    #[prost(string, tag = "9")]
    pub sha256: String,
    /// Random. Keeps its objects apart from those of an earlier file with the same id.
    #[prost(fixed64, tag = "10")]
    pub folder: u64,
    /// The `Upload-Metadata` that it was created with.
    #[prost(string, tag = "11")]
    pub metadata: String,
}

impl File {
    pub const KEPT: i64 = 0;
    pub const DISCARDED: i64 = 1;

    pub fn is_live(&self, now: i64) -> bool {
        self.expires_at == Self::KEPT || self.expires_at > now
    }

    pub fn attachment(&self, id: FileId) -> v1::Attachment {
        let Self { name, content_type, size, sha256, .. } = self.clone();
        v1::Attachment { id: id.to_string(), name, content_type, size, sha256 }
    }
}

/// The bytes of a file from `start` up to `stop`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Part {
    pub start: u64,
    pub stop: u64,
    /// Random. Of two attempts to store the same bytes, it says which one counts.
    pub attempt: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub secret: String,
    #[prost(bool, tag = "2")]
    pub disabled: bool,
    #[prost(int64, tag = "3")]
    pub created_at: i64,
    #[prost(int64, tag = "4")]
    pub rekeyed_at: i64,
    /// The timestamps of recent logins, ascending. None at or below the floor can be used either.
    #[prost(int64, repeated, tag = "5")]
    pub logins: Vec<i64>,
    #[prost(int64, tag = "6")]
    pub login_floor: i64,
    /// By seq. How a command ended is an event in the log.
    #[prost(message, repeated, tag = "7")]
    pub commands: Vec<OpenCommand>,
    #[prost(int64, tag = "8")]
    pub last_seen: i64,
}

impl Device {
    /// When its next command expires, or 0.
    pub fn next_expiry(&self) -> i64 {
        self.commands.iter().map(|command| command.expires_at).min().unwrap_or(0)
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Device").field("commands", &self.commands).finish_non_exhaustive()
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct OpenCommand {
    #[prost(uint64, tag = "1")]
    pub seq: u64,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(int64, tag = "3")]
    pub expires_at: i64,
    #[prost(string, tag = "4")]
    pub key: String,
    #[prost(bool, tag = "5")]
    pub delivered: bool,
}

/// An event in the log.
#[derive(Debug, Clone, PartialEq)]
pub struct Logged {
    pub conversation: ConversationId,
    pub seq: u64,
    pub id: EventId,
    /// The running count: how many of the events before this one are messages.
    pub messages_before: u64,
    /// Without the conversation, seq and id, which are columns.
    pub body: v1::Event,
}

impl Logged {
    pub(crate) fn event(&self) -> v1::Event {
        v1::Event {
            conversation: self.conversation.to_string(),
            seq: self.seq,
            id: self.id.to_string(),
            ..self.body.clone()
        }
    }

    /// A message, with the body that this edit holds.
    pub(crate) fn as_edited(&self, edit: Option<&Self>) -> v1::Event {
        let mut event = self.event();
        let kinds = event
            .content
            .as_mut()
            .and_then(|content| content.kind.as_mut())
            .zip(edit.and_then(|edit| edit.body.kind()));
        if let Some((Kind::Message(message), Kind::Edit(edit))) = kinds {
            (message.text, message.custom) = (edit.text.clone(), edit.custom.clone());
        }
        event
    }

    pub(crate) fn ack(&self) -> v1::Ack {
        v1::Ack {
            conversation: self.conversation.to_string(),
            seq: self.seq,
            id: self.id.to_string(),
            at: self.body.at,
        }
    }

    /// Whether it counts towards unread.
    pub fn is_live_message(&self) -> bool {
        self.body.message().is_some() && !self.body.recalled
    }

    pub(crate) fn files(&self) -> Vec<FileId> {
        let attachments = match self.body.kind() {
            Some(Kind::Message(message)) => &message.attachments[..],
            Some(Kind::DeviceFile(upload)) => upload.file.as_slice(),
            _ => &[],
        };
        attachments.iter().filter_map(|attachment| attachment.id.parse().ok()).collect()
    }
}
