//! What goes into the app's storage. The keys and tags are a stored format.

use std::collections::BTreeMap;

use crate::Entry;

pub(super) const IDENTITY: &str = "identity";
/// Followed by a conversation's id.
pub(super) const CURSOR: &str = "cursor/";
/// Followed by a number that sorts in the order of sending. The value is the `Send`.
pub(super) const SEND: &str = "send/";

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Identity {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub device: String,
    #[prost(string, tag = "3")]
    pub sync_token: String,
    /// The first sync is done, so a conversation without a cursor is a new one.
    #[prost(bool, tag = "4")]
    pub started: bool,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Cursor {
    /// The app has had everything up to here.
    #[prost(uint64, tag = "1")]
    pub handed: u64,
    /// The log is known to reach this far.
    #[prost(uint64, tag = "2")]
    pub target: u64,
    /// A read mark that the server does not have yet.
    #[prost(uint64, tag = "3")]
    pub read: u64,
}

/// Changes that the storage has yet to get.
pub(super) struct Unsaved {
    wanted: bool,
    changes: BTreeMap<String, Option<Vec<u8>>>,
    /// From a save that failed. They go with the next change, not in a loop of their own.
    failed: BTreeMap<String, Option<Vec<u8>>>,
}

impl Unsaved {
    pub fn new(wanted: bool) -> Self {
        Self { wanted, changes: BTreeMap::new(), failed: BTreeMap::new() }
    }

    pub fn put(&mut self, key: std::fmt::Arguments, value: Option<&impl prost::Message>) {
        if self.wanted {
            self.changes.insert(key.to_string(), value.map(prost::Message::encode_to_vec));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn take(&mut self) -> Vec<Entry> {
        self.failed.append(&mut self.changes);
        std::mem::take(&mut self.failed).into_iter().collect()
    }

    pub fn put_back(&mut self, changes: Vec<Entry>) {
        self.failed.extend(changes);
    }
}
