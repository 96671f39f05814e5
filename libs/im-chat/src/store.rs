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

    /// Takes each partition's next position, which locks out its other writers, and only then loads
    /// what `facts` wants. The partitions ascend, so that no two writers wait for each other.
    async fn write(&self, partitions: &[usize], facts: &mut Facts) -> Result<Box<dyn Transaction>, StoreError>;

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
    /// One for each of its partitions.
    fn positions(&self) -> &[u64];

    /// `Ok` means on disk. After an error it is unknown whether the writes were stored.
    async fn commit(self: Box<Self>, writes: &[Writes]) -> Result<(), StoreError>;
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// What one transaction changes in one partition.
#[derive(Debug, Default)]
pub struct Writes {
    pub partition: usize,
    /// Conversations and members are stamped with it.
    pub position: u64,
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
