//! SQLite: one writing connection, and a reading one for each snapshot in progress.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context as _;
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{
    Connection, ToSql,
    types::{ToSqlOutput, ValueRef},
};
use tokio::sync::OwnedMutexGuard;

use crate::sql::{Access, Answer, Call, Driver, Result, Row, Session, Statement, Then, Value, failed, sql};

refinery::embed_migrations!("migrations/sqlite");

/// While there are writes, the log is folded into the file this often, beside them. That leaves little
/// for the writer's own checkpoint, which every write waits for.
const FOLD_EVERY: Duration = Duration::from_millis(250);

pub(crate) struct Sqlite {
    file: PathBuf,
    writer: Arc<tokio::sync::Mutex<Connection>>,
    readers: Arc<Mutex<Vec<Connection>>>,
    /// When the log was last folded. Held during a checkpoint, since a second one would fail.
    folded_at: Arc<tokio::sync::Mutex<Instant>>,
    _lock: Option<File>,
}

impl Sqlite {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let open = || {
            let lock = File::create(file.with_extension("lock"))?;
            lock.try_lock().context("another Longline server is using it")?;
            let mut writer = connect(file)?;
            // `secure_delete` overwrites a recalled body instead of leaving it in a free page.
            writer.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -131072;
                 PRAGMA wal_autocheckpoint = 16000; PRAGMA journal_size_limit = 134217728;",
            )?;
            migrations::runner().run(&mut writer)?;
            anyhow::Ok(Self::new(file, writer, Some(lock)))
        };
        open().with_context(|| format!("cannot open the database {}", file.display()))
    }

    pub fn open_to_read(file: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(file.is_file(), "there is no database at {}", file.display());
        let connection = Connection::open_with_flags(file, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(Self::new(file, connection, None))
    }

    fn new(file: &Path, writer: Connection, _lock: Option<File>) -> Self {
        let (writer, folded_at) = (Arc::new(writer.into()), Arc::new(Instant::now().into()));
        Self { file: file.to_owned(), writer, readers: Arc::default(), folded_at, _lock }
    }

    fn reader(&self) -> Result<Lease> {
        let idle = self.readers.lock().pop();
        Ok(Lease::Reader(Some(idle.map_or_else(|| connect(&self.file), Ok).map_err(failed)?), self.readers.clone()))
    }

    fn fold_log_if_due(&self) {
        if let Ok(mut folded_at) = self.folded_at.clone().try_lock_owned()
            && folded_at.elapsed() >= FOLD_EVERY
            && let Ok(lease) = self.reader()
        {
            tokio::task::spawn_blocking(move || {
                // Only a pass that no commit overtakes syncs the file, and the second is short. After a
                // failure the log keeps what it has, and the writer's checkpoint tries again.
                for _ in 0..2 {
                    let _ = lease.connection().query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
                }
                drop(lease);
                *folded_at = Instant::now();
            });
        }
    }
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.set_prepared_statement_cache_capacity(128);
    // FULL syncs the log at each commit, which is what an ack promises, and the file at each checkpoint.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

#[async_trait]
impl Driver for Sqlite {
    async fn begin(&self, access: Access) -> Result<Box<dyn Session>> {
        let lease = match access {
            Access::Write => {
                self.fold_log_if_due();
                Lease::Writer(self.writer.clone().lock_owned().await)
            }
            Access::Read => self.reader()?,
        };
        Ok(Box::new(Some(lease)))
    }

    async fn close(&self) -> Result<()> {
        let _no_checkpoint = self.folded_at.lock().await;
        self.readers.lock().clear();
        // Leaving WAL mode folds the log into the file, or fails. The next `open` goes back to it.
        self.writer.lock().await.pragma_update(None, "journal_mode", "DELETE").map_err(failed)
    }

    async fn scrub(&self) -> Result<bool> {
        let _no_checkpoint = self.folded_at.lock().await;
        let writer = self.writer.clone().lock_owned().await;
        let empty_log = move || {
            // It waits for readers, and every write waits for it. A backup reads for long.
            writer.busy_timeout(Duration::from_millis(50))?;
            writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).map(|blocked: bool| !blocked)
        };
        tokio::task::spawn_blocking(empty_log).await.map_err(failed)?.map_err(failed)
    }

    fn timeline(&self) -> &'static Statement {
        sql!(Each, "SELECT ''")
    }
}

enum Lease {
    Writer(OwnedMutexGuard<Connection>),
    Reader(Option<Connection>, Arc<Mutex<Vec<Connection>>>),
}

impl Lease {
    fn connection(&self) -> &Connection {
        match self {
            Self::Writer(connection) => connection,
            Self::Reader(connection, _) => connection.as_ref().expect("it is only taken when the lease ends"),
        }
    }

    fn run(&self, calls: &[Call], then: Then) -> rusqlite::Result<Vec<Answer>> {
        let connection = self.connection();
        if connection.is_autocommit() {
            let begin = if matches!(self, Self::Writer(_)) { "BEGIN IMMEDIATE" } else { "BEGIN" };
            connection.prepare_cached(begin)?.execute([])?;
        }
        let answers = calls.iter().map(|call| answer(connection, call)).collect::<rusqlite::Result<_>>()?;
        if then == Then::Commit {
            connection.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(answers)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.connection().is_autocommit()
            && let Err(error) = self.connection().execute_batch("ROLLBACK")
        {
            tracing::error!(%error, "cannot roll back");
        }
        if let Self::Reader(connection, idle) = self {
            idle.lock().extend(connection.take());
        }
    }
}

#[async_trait]
impl Session for Option<Lease> {
    async fn run(&mut self, calls: Vec<Call>, then: Then) -> Result<Vec<Answer>> {
        let lease = self.take().ok_or_else(|| failed(anyhow::anyhow!("the transaction has failed")))?;
        let work = tokio::task::spawn_blocking(move || lease.run(&calls, then).map(|answers| (answers, lease)));
        let (answers, lease) = work.await.map_err(failed)?.map_err(failed)?;
        *self = Some(lease);
        Ok(answers)
    }
}

fn answer(connection: &Connection, call: &Call) -> rusqlite::Result<Answer> {
    let text = call.statement.for_sqlite.get_or_init(|| call.statement.text.replace('$', "?"));
    let mut statement = connection.prepare_cached(text)?;
    let columns = statement.column_count();
    let row = |row: &rusqlite::Row| {
        let values = (0..columns).map(|index| match row.get_ref(index)? {
            ValueRef::Text(_) => row.get(index).map(Value::Text),
            ValueRef::Blob(bytes) => Ok(Value::Blob(Bytes::copy_from_slice(bytes))),
            _ => row.get(index).map(Value::Int),
        });
        Ok(Row(values.collect::<rusqlite::Result<Vec<_>>>()?.into_iter()))
    };
    (0..call.keys).map(|key| statement.query_map(rusqlite::params_from_iter(call.key(key)), row)?.collect()).collect()
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Int(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
            Self::Id(id) => ValueRef::Blob(id),
        }))
    }
}
