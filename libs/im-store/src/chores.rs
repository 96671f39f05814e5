//! Look-ups and clean-ups that involve no rule, and so no partition.

use im_chat::records::{Conversation, Device, File, Part};
use im_proto::{ConversationId, FileId};

use crate::{
    Database,
    sql::{Access, Call, Result, Row, key, only, sql},
};

impl Database {
    /// Deletes at most `step` of a partition's journal entries up to `through`, but none that an
    /// export has yet to read. Returns whether more are due.
    pub async fn trim_journal(&self, partition: usize, through: u64, step: u64) -> Result<bool> {
        let slowest = sql!(Each, "SELECT coalesce(min(position), $2) FROM export_cursors WHERE partition = $1");
        let through = self
            .select(Call::one(slowest, key![partition, through]), Row::int)
            .await?
            .into_iter()
            .fold(through, u64::min);
        let trim = sql!(
            Each,
            "DELETE FROM journal WHERE partition = $1 AND position <= $2
               AND position < (SELECT min(position) FROM journal WHERE partition = $1) + $3"
        );
        let more = sql!(Each, "SELECT 1 FROM journal WHERE partition = $1 AND position <= $2 LIMIT 1");
        let calls = vec![Call::one(trim, key![partition, through, step]), Call::one(more, key![partition, through])];
        Ok(only(self.execute(Access::Write, calls).await?.pop()).is_ok())
    }

    /// Up to 200 conversations with ids above `after`, up to `last`, that hold events from before this time.
    pub async fn aged_conversations(
        &self,
        after: ConversationId,
        last: ConversationId,
        before: i64,
    ) -> Result<Vec<(ConversationId, Conversation)>> {
        let aged = sql!(
            Each,
            "SELECT id, record FROM conversations WHERE id > $1 AND id <= $2 AND oldest_at > 0 AND oldest_at < $3 ORDER BY id LIMIT 200"
        );
        self.select(Call::one(aged, key![after, last, before]), |row| Ok((row.conversation()?, row.record()?))).await
    }

    /// Up to 64 of a file's parts, from the one that holds `offset`.
    pub async fn file_parts(&self, id: FileId, offset: u64) -> Result<Vec<Part>> {
        let parts = sql!(
            Each,
            "SELECT start, stop, attempt FROM file_parts WHERE file = $1 AND stop > $2 ORDER BY stop LIMIT 64"
        );
        self.select(Call::one(parts, key![id, offset]), |row| {
            Ok(Part { start: row.int()?, stop: row.int()?, attempt: row.int()? })
        })
        .await
    }

    pub async fn next_file(&self, after: FileId) -> Result<Option<(FileId, File)>> {
        let next = sql!(Each, "SELECT id, record FROM files WHERE id > $1 ORDER BY id LIMIT 1");
        Ok(self.select(Call::one(next, key![after]), |row| Ok((FileId(row.id()?), row.record()?))).await?.pop())
    }

    /// As many as there may be of a user's uploads that are in no message, and have not been abandoned by `now`.
    pub async fn unsent_files(&self, owner: &str, now: i64) -> Result<Vec<FileId>> {
        let unsent =
            sql!(Each, "SELECT id FROM files WHERE owner = $1 AND expires_at > 1 AND expires_at + 0 > $2 LIMIT $3");
        self.select(Call::one(unsent, key![owner, now, im_chat::limits::UNSENT_FILES]), |row| row.id().map(FileId))
            .await
    }

    pub async fn files_to_remove(&self, before: i64) -> Result<Vec<(FileId, File)>> {
        let due = sql!(
            Each,
            "SELECT id, record FROM files WHERE expires_at > 0 AND expires_at < $1 ORDER BY expires_at LIMIT 100"
        );
        self.select(Call::one(due, key![before]), |row| Ok((FileId(row.id()?), row.record()?))).await
    }

    /// Deletes a file's rows, unless it has been removed and uploaded anew in the meantime.
    pub async fn forget_file(&self, id: FileId, before: i64) -> Result<()> {
        let statements = [
            sql!(
                Each,
                "DELETE FROM file_parts WHERE file = $1 AND (SELECT expires_at FROM files WHERE id = $1) BETWEEN 1 AND $2"
            ),
            sql!(Each, "DELETE FROM files WHERE id = $1 AND expires_at + 0 BETWEEN 1 AND $2"),
        ];
        self.execute(Access::Write, statements.map(|statement| Call::one(statement, key![id, before])).into())
            .await
            .map(drop)
    }

    pub async fn devices(&self, after: &str, limit: usize) -> Result<Vec<(String, Device)>> {
        let page = sql!(Each, "SELECT id, record FROM devices WHERE id > $1 ORDER BY id LIMIT $2");
        self.select(Call::one(page, key![after, limit]), |row| Ok((row.text()?, row.record()?))).await
    }

    pub async fn devices_with_expired_commands(&self, now: i64) -> Result<Vec<String>> {
        let due = sql!(
            Each,
            "SELECT id FROM devices WHERE next_expiry > 0 AND next_expiry <= $1 ORDER BY next_expiry LIMIT 500"
        );
        self.select(Call::one(due, key![now]), Row::text).await
    }

    /// Joins a user's rows with their conversations', and nothing else: what `longline bench` compares
    /// a sync and a list with. Returns how many there are.
    pub async fn bare_join(&self, user: &str) -> Result<u64> {
        let join = sql!(
            Each,
            "SELECT count(*), max(active_at) FROM members JOIN conversations ON id = conversation WHERE user_id = $1"
        );
        only(self.execute(Access::Read, vec![Call::one(join, key![user])]).await?.pop())?.int()
    }
}
