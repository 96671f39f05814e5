//! The state of each webhook endpoint and of JetStream.
//!
//! An export turns the journal into one pending range for each conversation, and works those off.
//! So one that is far behind costs a row for each conversation, and never holds the journal back.

use im_chat::read::export::Range;
use im_proto::ConversationId;

use crate::{
    Database,
    sql::{Access, Call, Result, Row, key, only, rows, sql},
};

impl Database {
    /// A new export starts with what is committed from now on.
    pub async fn register_export(&self, name: &str, now: i64) -> Result<()> {
        let export = sql!(Each, "INSERT INTO exports VALUES ($1, 0, $2) ON CONFLICT DO NOTHING");
        let cursors = sql!(
            Each,
            "INSERT INTO export_cursors SELECT $1, partition, position FROM heads WHERE true ON CONFLICT DO NOTHING"
        );
        self.execute(Access::Write, vec![Call::one(export, key![name, now]), Call::one(cursors, key![name])])
            .await
            .map(drop)
    }

    /// Takes or renews the right to serve an export. Gives how far it has read each partition.
    pub async fn hold_export(&self, name: &str, holder: i64, now: i64, until: i64) -> Result<Option<Vec<u64>>> {
        let hold = sql!(
            Each,
            "UPDATE exports SET holder = $2, held_until = $4 WHERE name = $1 AND (holder = $2 OR held_until <= $3) RETURNING holder"
        );
        let cursors = sql!(Each, "SELECT position FROM export_cursors WHERE name = $1 ORDER BY partition");
        let calls = vec![Call::one(hold, key![name, holder, now, until]), Call::one(cursors, key![name])];
        let mut answers = self.execute(Access::Write, calls).await?;
        let positions = rows(answers.pop(), Row::int)?;
        Ok(only(answers.pop()).is_ok().then_some(positions))
    }

    /// Adds what the journal held up to `positions` to the backlog. No two ranges may share a conversation.
    pub async fn extend_backlog(&self, name: &str, ranges: &[Range], positions: &[u64]) -> Result<()> {
        let extend = sql!(
            Insert,
            "INSERT INTO export_backlog VALUES ($1, $2, $3, $4) ON CONFLICT (name, conversation) DO UPDATE
             SET last_seq = excluded.last_seq WHERE export_backlog.last_seq < excluded.last_seq"
        );
        let advance =
            sql!(Each, "UPDATE export_cursors SET position = $3 WHERE name = $1 AND partition = $2 AND position < $3");
        let calls = vec![
            Call::new(extend, ranges.iter().map(|range| key![name, range.conversation, range.first, range.last])),
            Call::new(
                advance,
                positions.iter().enumerate().map(|(partition, position)| key![name, partition, *position]),
            ),
        ];
        self.execute(Access::Write, calls).await.map(drop)
    }

    pub async fn backlog(&self, name: &str, after: ConversationId, limit: usize) -> Result<Vec<Range>> {
        let page = sql!(
            Each,
            "SELECT conversation, first_seq, last_seq FROM export_backlog WHERE name = $1 AND conversation > $2 ORDER BY conversation LIMIT $3"
        );
        let range =
            |row: &mut Row| Ok(Range { conversation: row.conversation()?, first: row.int()?, last: row.int()? });
        self.select(Call::one(page, key![name, after, limit]), range).await
    }

    /// Takes the events up to each seq off the backlog. The conversations are in the order of their ids.
    pub async fn shorten_backlog(&self, name: &str, delivered: &[(ConversationId, u64)]) -> Result<()> {
        let (Some((first, _)), Some((last, _))) = (delivered.first(), delivered.last()) else { return Ok(()) };
        let shorten = sql!(
            Insert,
            "INSERT INTO export_backlog VALUES ($1, $2, $3, $4) ON CONFLICT (name, conversation) DO UPDATE
             SET first_seq = excluded.first_seq WHERE export_backlog.first_seq < excluded.first_seq"
        );
        let remove = sql!(
            Each,
            "DELETE FROM export_backlog WHERE name = $1 AND conversation BETWEEN $2 AND $3 AND first_seq > last_seq"
        );
        let calls = vec![
            Call::new(shorten, delivered.iter().map(|(id, through)| key![name, *id, through + 1, *through])),
            Call::one(remove, key![name, *first, *last]),
        ];
        self.execute(Access::Write, calls).await.map(drop)
    }

    /// How many conversations, and how many events.
    pub async fn backlog_size(&self, name: &str) -> Result<(u64, u64)> {
        let size = sql!(
            Each,
            "SELECT count(*), CAST(coalesce(sum(last_seq + 1 - first_seq), 0) AS bigint) FROM export_backlog WHERE name = $1"
        );
        let mut row = only(self.execute(Access::Read, vec![Call::one(size, key![name])]).await?.pop())?;
        Ok((row.int()?, row.int()?))
    }

    /// Removes the exports that no instance has served since this time, other than those to `keep`.
    pub async fn drop_abandoned_exports(&self, since: i64, keep: &[&str]) -> Result<Vec<String>> {
        let idle = sql!(Each, "SELECT name FROM exports WHERE held_until < $1");
        let mut names = self.select(Call::one(idle, key![since]), Row::text).await?;
        names.retain(|name| !keep.contains(&name.as_str()));
        let statements = [
            sql!(Each, "DELETE FROM exports WHERE name = $1"),
            sql!(Each, "DELETE FROM export_cursors WHERE name = $1"),
            sql!(Each, "DELETE FROM export_backlog WHERE name = $1"),
        ];
        if !names.is_empty() {
            self.execute(
                Access::Write,
                statements.map(|statement| Call::new(statement, names.iter().map(|name| key![name]))).into(),
            )
            .await?;
        }
        Ok(names)
    }
}
