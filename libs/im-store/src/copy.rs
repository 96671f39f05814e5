//! Copying a whole database into an empty one, and reading it all back.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};

use anyhow::ensure;

use crate::{
    Database,
    sql::{Access, Call, Result, Row, Session, Statement, Then, Value, key, only, rows, sql},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The copy gets an id of its own. If it is ever restored, clients start afresh instead of
    /// trusting positions that it has never reached.
    Backup,
    /// The copy takes the source's place, and its id.
    Move,
}

struct Table {
    /// A letter for each column: `n`umber, `t`ext, `b`ytes or `i`d. Those of the key come first.
    columns: &'static str,
    key_columns: usize,
    /// The next rows above a key.
    page: &'static Statement,
    insert: &'static Statement,
    count: &'static Statement,
}

macro_rules! table {
    ($name:literal, $columns:literal, ($key:literal > $above:literal), $rest:literal, $values:literal) => {
        Table {
            columns: $columns,
            key_columns: $key.split(',').count(),
            page: sql!(
                Each,
                concat!(
                    "SELECT ",
                    $key,
                    $rest,
                    " FROM ",
                    $name,
                    " WHERE (",
                    $key,
                    ") > (",
                    $above,
                    ") ORDER BY ",
                    $key,
                    " LIMIT 500"
                )
            ),
            insert: sql!(Insert, concat!("INSERT INTO ", $name, " (", $key, $rest, ") VALUES (", $values, ")")),
            count: sql!(Each, concat!("SELECT count(*) FROM ", $name)),
        }
    };
}

/// Every table but `meta` and `heads`. A test compares this list with the schema.
#[rustfmt::skip]
fn tables() -> [Table; 15] {
    [
        table!("journal", "nnb", ("partition, position" > "$1, $2"), ", entry", "$1, $2, $3"),
        table!("conversations", "innnnntb", ("id" > "$1"),
            ", position, last_seq, active_at, oldest_at, class, kind, record", "$1, $2, $3, $4, $5, $6, $7, $8"),
        table!("members", "tinnnnnnb", ("user_id, conversation" > "$1, $2"),
            ", position, standing, delivered, read, pinned, left_at, record", "$1, $2, $3, $4, $5, $6, $7, $8, $9"),
        table!("events", "ininntb", ("conversation, seq" > "$1, $2"),
            ", id, messages_before, live, sender, body", "$1, $2, $3, $4, $5, $6, $7"),
        table!("recalls", "innn", ("conversation, width, first_seq" > "$1, $2, $3"), ", recalled", "$1, $2, $3, $4"),
        table!("mentions", "itnt", ("conversation, user_id, seq" > "$1, $2, $3"), ", sender", "$1, $2, $3, $4"),
        table!("reactions", "intt", ("conversation, seq, user_id, emoji" > "$1, $2, $3, $4"), "", "$1, $2, $3, $4"),
        table!("users", "tb", ("id" > "$1"), ", record", "$1, $2"),
        table!("bans", "tb", ("network" > "$1"), ", record", "$1, $2"),
        table!("files", "intb", ("id" > "$1"), ", expires_at, owner, record", "$1, $2, $3, $4"),
        table!("file_parts", "innn", ("file, stop" > "$1, $2"), ", start, attempt", "$1, $2, $3, $4"),
        table!("devices", "tnb", ("id" > "$1"), ", next_expiry, record", "$1, $2, $3"),
        table!("exports", "tnn", ("name" > "$1"), ", holder, held_until", "$1, $2, $3"),
        table!("export_cursors", "tnn", ("name, partition" > "$1, $2"), ", position", "$1, $2, $3"),
        table!("export_backlog", "tinn", ("name, conversation" > "$1, $2"), ", first_seq, last_seq", "$1, $2, $3, $4"),
    ]
}

/// Walks a table in the order of its key, keeping a checksum of all that it has read.
struct Scan<'a> {
    table: &'a Table,
    after: Vec<Value>,
    checksum: DefaultHasher,
}

impl<'a> Scan<'a> {
    fn new(table: &'a Table) -> Self {
        let lowest = table.columns.chars().take(table.key_columns).map(|column| match column {
            'n' => Value::Int(-1),
            't' => Value::Text(String::new()),
            _ => Value::Id([0; 16]),
        });
        Self { table, after: lowest.collect(), checksum: DefaultHasher::new() }
    }

    /// Empty at the end.
    async fn next(&mut self, session: &mut dyn Session) -> Result<Vec<Vec<Value>>> {
        let typed = |row: &mut Row| {
            let value = |column| match column {
                'n' => row.int().map(Value::Int),
                't' => row.text().map(Value::Text),
                'b' => row.blob().map(Value::Blob),
                _ => row.id().map(Value::Id),
            };
            self.table.columns.chars().map(value).collect::<Result<Vec<_>>>()
        };
        let page = rows(
            session.run(vec![Call::from_rows(self.table.page, vec![self.after.clone()])], Then::Continue).await?.pop(),
            typed,
        )?;
        page.iter().for_each(|row| row.hash(&mut self.checksum));
        if let Some(last) = page.last() {
            self.after = last[..self.table.key_columns].to_vec();
        }
        Ok(page)
    }
}

impl Database {
    /// Copies one moment of this database, which has one partition, in one transaction: a copy that
    /// fails leaves the target empty. `progress` is told how many of how many steps are done.
    /// Returns the number of rows.
    pub async fn copy_to(&self, target: &Self, purpose: Purpose, progress: impl Fn(u64, u64)) -> anyhow::Result<u64> {
        let (mut from, mut to) = (self.driver.begin(Access::Read).await?, target.driver.begin(Access::Write).await?);
        let count = async |session: &mut dyn Session| {
            let counts = session.run(tables().map(|table| Call::one(table.count, [])).into(), Then::Continue).await?;
            counts.into_iter().map(|answer| only(Some(answer))?.int::<u64>()).sum::<Result<u64>>()
        };
        // Taking every head also keeps any server that is running there from writing.
        let hold = sql!(Each, "UPDATE heads SET position = position");
        to.run(vec![Call::one(hold, [])], Then::Continue).await?;
        ensure!(count(&mut *to).await? == 0, "the target database is not empty");

        let (total, mut done) = (count(&mut *from).await?, 0);
        let mut advance = |rows: usize| {
            done += rows as u64;
            progress(done, 2 * total);
        };
        for table in &tables() {
            let (mut source, mut copy) = (Scan::new(table), Scan::new(table));
            while let page = source.next(&mut *from).await?
                && !page.is_empty()
            {
                advance(page.len());
                to.run(vec![Call::from_rows(table.insert, page)], Then::Continue).await?;
            }
            while let rows @ 1.. = copy.next(&mut *to).await?.len() {
                advance(rows);
            }
            ensure!(
                source.checksum.finish() == copy.checksum.finish(),
                "the copy does not read back the same: {}",
                table.count.text
            );
        }
        ensure!(done == 2 * total, "{total} rows were to be copied, and {} were", done / 2);

        // Every row's stamp is at most the source's one head, so each partition starts from there.
        let head: u64 =
            only(from.run(vec![Call::one(sql!(Each, "SELECT position FROM heads"), [])], Then::Commit).await?.pop())?
                .int()?;
        let cursors =
            sql!(Each, "INSERT INTO export_cursors SELECT name, partition, $1 FROM exports, heads WHERE partition > 0");
        let mut calls =
            vec![Call::one(sql!(Each, "UPDATE heads SET position = $1"), key![head]), Call::one(cursors, key![head])];
        calls.extend(
            (purpose == Purpose::Move)
                .then(|| Call::one(sql!(Each, "UPDATE meta SET database_id = $1"), key![self.id()])),
        );
        to.run(calls, Then::Commit).await?;
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_column_of_every_table_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("test.db")).await.unwrap();
        let schema = sql!(
            Each,
            "SELECT 'SELECT count(*) FROM ' || name, (SELECT count(*) FROM pragma_table_info(tables.name)) FROM sqlite_schema AS tables
             WHERE type = 'table' AND name NOT IN ('meta', 'heads', 'refinery_schema_history') ORDER BY rowid"
        );
        let stored: Vec<(String, usize)> =
            database.select(Call::one(schema, []), |row| Ok((row.text()?, row.int()?))).await.unwrap();
        assert_eq!(stored, tables().map(|table| (table.count.text.to_owned(), table.columns.len())));
    }
}
