//! What the rules need of a database.

use async_trait::async_trait;
use im_proto::{ConversationId, FileId, UserId, internal::Ban};

use crate::{
    Facts,
    facts::At,
    records::{Conversation, Device, File, Logged, Member, Part, User},
};

#[async_trait]
pub trait Store: Send + Sync {
    /// Fixed when the database was made.
    fn partitions(&self) -> usize;

    /// Takes the partition's next position, which locks out its other writers, and only then loads
    /// what `facts` wants.
    async fn write(&self, partition: usize, facts: &mut Facts) -> Result<Box<dyn Transaction>, StoreError>;

    /// Loads what `facts` wants. Later loads from the snapshot see the same moment.
    async fn read(&self, facts: &mut Facts) -> Result<Box<dyn Snapshot>, StoreError>;
}

#[async_trait]
pub trait Snapshot: Send {
    /// Answers everything that `facts` wants.
    async fn load(&mut self, facts: &mut Facts) -> Result<(), StoreError>;

    async fn finish(self: Box<Self>);
}

/// Rolls back if it is dropped.
#[async_trait]
pub trait Transaction: Snapshot {
    fn position(&self) -> u64;

    /// `Ok` means on disk. After an error it is unknown whether the writes were stored.
    async fn commit(self: Box<Self>, writes: &Writes) -> Result<(), StoreError>;
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// What one transaction changes. Conversations and members are stamped with its position.
#[derive(Debug, Default)]
pub struct Writes {
    pub conversations: Vec<(ConversationId, Conversation)>,
    pub members: Vec<((ConversationId, UserId), Member)>,
    pub appended: Vec<Logged>,
    /// Stored events whose body changes.
    pub rewritten: Vec<Logged>,
    /// Messages recalled. Their mentions and reactions go, also those added here.
    pub recalls: Vec<At>,
    pub reactions_added: Vec<(At, UserId, String)>,
    pub reactions_removed: Vec<(At, UserId, String)>,
    /// The message, whom it mentions (empty for everyone), and its sender.
    pub mentions: Vec<(At, String, String)>,
    pub users: Vec<(UserId, User)>,
    /// By network; `None` lifts the ban.
    pub bans: Vec<(String, Option<Ban>)>,
    /// Events up to this seq are deleted, with what refers to them.
    pub expired: Vec<At>,
    pub files: Vec<(FileId, File)>,
    pub parts: Vec<(FileId, Part)>,
    pub devices: Vec<(String, Device)>,
    /// The encoded journal entry.
    pub journal: Vec<u8>,
}
