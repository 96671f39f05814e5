//! Everything that a rule can ask of the database.

use std::{cell::RefCell, hash::Hash};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use im_proto::{
    ConversationId, EventId, FileId, UserId,
    internal::{Ban, Positions, Subscription},
    v1::Tally,
};

use crate::{
    outcome::{Outcome, Stop},
    records::{Conversation, Device, File, Logged, Member, Standing, User},
};

/// The answers to one kind of question, and the questions still open.
#[derive(Debug)]
pub struct Lookup<K, V> {
    known: HashMap<K, V>,
    wanted: RefCell<HashSet<K>>,
}

impl<K, V> Default for Lookup<K, V> {
    fn default() -> Self {
        Self { known: HashMap::default(), wanted: RefCell::default() }
    }
}

impl<K: Hash + Eq, V> Lookup<K, V> {
    pub(crate) fn get(&self, key: K) -> Outcome<&V> {
        self.known.get(&key).ok_or_else(|| {
            self.wanted.borrow_mut().insert(key);
            Stop::Missing
        })
    }

    /// Asks ahead for what a rule will need, to save a round.
    pub(crate) fn want(&self, key: K) {
        let _ = self.get(key);
    }

    /// For stores: the open questions. Each must then be answered with [`insert`](Self::insert).
    pub fn take_wanted(&mut self) -> Vec<K> {
        self.wanted.get_mut().drain().collect()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.known.insert(key, value);
    }
}

/// A seq in a conversation.
pub type At = (ConversationId, u64);

/// A user and the events from `first` to `last`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct UserSpan {
    pub conversation: ConversationId,
    pub user: UserId,
    pub first: u64,
    pub last: u64,
}

/// The events from `first` to `last`, stopping after the one that fills a page.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Run {
    pub conversation: ConversationId,
    pub first: u64,
    pub last: u64,
}

/// A user's conversations with ids from `first` to `last`, in that order, that changed for them
/// after `position`. For someone who has left, only their own row counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Changed {
    pub user: UserId,
    pub first: ConversationId,
    pub last: ConversationId,
    pub position: u64,
    pub limit: u32,
}

/// A user's conversations that have events, by falling `(active_at, id)`, from below `before`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Recent {
    pub user: UserId,
    pub before: (i64, ConversationId),
    /// Empty for any.
    pub kind: String,
    pub only_pinned: bool,
    pub limit: u32,
}

/// A group's users of one standing, by id from above `after`, whose cursors are at least these.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Roster {
    pub conversation: ConversationId,
    pub standing: Standing,
    pub after: String,
    pub delivered: u64,
    pub read: u64,
    pub limit: u32,
}

/// A user's conversations of [`Class::Contact`](crate::records::Class), by id from above `after`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Contacts {
    pub user: UserId,
    pub after: ConversationId,
    pub limit: u32,
}

/// The first entries of a partition's journal in `after + 1 ..= through`, as many as make a reply.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Journal {
    pub partition: usize,
    pub after: u64,
    pub through: u64,
}

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident: $key:ty => $value:ty,)*) => {
        /// What one transaction has read so far.
        #[derive(Debug, Default)]
        pub struct Facts {
            $($(#[$doc])* pub $name: Lookup<$key, $value>,)*
        }

        impl Facts {
            pub(crate) fn any_wanted(&self) -> bool {
                $(!self.$name.wanted.borrow().is_empty())||*
            }
        }
    };
}

facts! {
    heads: () => Positions,
    /// Positions and encoded entries.
    journal: Journal => Vec<(u64, Bytes)>,
    bans: () => Vec<Ban>,
    users: UserId => Option<User>,
    conversations: ConversationId => Option<Conversation>,
    members: (ConversationId, UserId) => Option<Member>,
    events: At => Option<Logged>,
    events_by_id: EventId => Option<Logged>,
    /// From `first` upwards.
    forward: Run => Vec<Logged>,
    /// From `last` downwards.
    backward: Run => Vec<Logged>,
    /// How many unrecalled messages come before this event.
    live_before: At => u64,
    /// How many unrecalled messages the user sent.
    authored: UserSpan => u64,
    /// Whether someone else's unrecalled message mentions the user, or everyone.
    mentioned: UserSpan => bool,
    /// The user's own reactions to one message.
    reactions: (At, UserId) => Vec<String>,
    tallies: UserSpan => Vec<Tally>,
    changed: Changed => Vec<ConversationId>,
    recent: Recent => Vec<(i64, ConversationId)>,
    rosters: Roster => Vec<(String, Member)>,
    contacts: Contacts => Vec<ConversationId>,
    /// The topics that the user is in.
    subscriptions: UserId => Vec<Subscription>,
    in_many_groups: UserId => bool,
    /// Whether both are members of some group. It costs a look-up for each group of the first.
    share_group: (UserId, UserId) => bool,
    /// The user's first 100 events in the span.
    sent: UserSpan => Vec<Logged>,
    /// Up to 1,000 of the user's conversations whose log goes past their read cursor.
    unfinished: UserId => Vec<ConversationId>,
    files: FileId => Option<File>,
    devices: String => Option<Device>,
}
