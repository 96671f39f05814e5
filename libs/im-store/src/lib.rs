//! The [`Store`] on PostgreSQL and SQLite. No chat rule lives here.

mod chores;
mod copy;
mod exports;
mod load;
mod postgres;
mod save;
mod sql;
mod sqlite;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use im_chat::{Facts, Snapshot, Store, StoreError, Transaction, Writes};

use self::sql::{Access, Answer, Call, Driver, Result, Row, Session, Then, key, only, sql};
pub use self::{copy::Purpose, postgres::PostgresOptions};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Trying again later may work.
    #[error("{0}")]
    Unreachable(StoreError),
    #[error("{0:#}")]
    Refused(#[from] anyhow::Error),
}

/// An open database with its schema in place. Cheap to clone.
#[derive(Clone)]
pub struct Database {
    driver: Arc<dyn Driver>,
    id: Arc<str>,
    partitions: usize,
    /// A body has been blanked or deleted since the last scrub.
    unscrubbed: Arc<AtomicBool>,
}

impl Database {
    pub async fn postgres(options: &PostgresOptions) -> std::result::Result<Self, OpenError> {
        Self::open(Arc::new(postgres::Postgres::connect(options).await?), options.partitions).await
    }

    /// Refuses a file that another process has open this way.
    pub async fn sqlite(file: &Path) -> std::result::Result<Self, OpenError> {
        Self::open(Arc::new(sqlite::Sqlite::open(file)?), 1).await
    }

    /// Opens a file for reading only, beside the server that may be using it.
    pub async fn sqlite_reader(file: &Path) -> anyhow::Result<Self> {
        let driver = Arc::new(sqlite::Sqlite::open_to_read(file)?);
        let identity = sql!(Each, "SELECT database_id FROM meta");
        let mut row =
            only(driver.begin(Access::Read).await?.run(vec![Call::one(identity, [])], Then::Commit).await?.pop())?;
        Ok(Self { driver, id: row.text()?.into(), partitions: 1, unscrubbed: Arc::default() })
    }

    /// Chosen at random when the database was made.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Has recalled and expired bodies leave SQLite's write-ahead log too.
    pub async fn scrub(&self) {
        if self.unscrubbed.swap(false, Relaxed) && !self.driver.scrub().await.unwrap_or(false) {
            self.unscrubbed.store(true, Relaxed);
        }
    }

    /// Leaves an SQLite database as one file, which can be moved.
    pub async fn close(self) -> Result<()> {
        self.driver.close().await
    }

    /// Gives a new database its id and its partitions. Of several instances that try, the first wins.
    async fn open(driver: Arc<dyn Driver>, partitions: usize) -> std::result::Result<Self, OpenError> {
        let identify = async {
            let mut session = driver.begin(Access::Write).await?;
            let first = sql!(Each, "INSERT INTO heads VALUES (0, 0) ON CONFLICT DO NOTHING RETURNING partition");
            let mut calls = Vec::new();
            if only(session.run(vec![Call::one(first, [])], Then::Continue).await?.pop()).is_ok() {
                let id = format!("{:016x}", rand::random::<u64>());
                calls.push(Call::one(sql!(Each, "INSERT INTO meta VALUES ($1)"), key![&id]));
                calls.push(Call::new(sql!(Each, "INSERT INTO heads VALUES ($1, 0)"), (1..partitions).map(|p| key![p])));
            }
            calls.push(Call::one(sql!(Each, "SELECT database_id, (SELECT count(*) FROM heads) FROM meta"), []));
            let mut row = only(session.run(calls, Then::Commit).await?.pop())?;
            Ok((row.text()?.into(), row.int()?))
        };
        let (id, partitions) = identify.await.map_err(OpenError::Unreachable)?;
        Ok(Self { driver, id, partitions, unscrubbed: Arc::new(true.into()) })
    }

    async fn begin(&self, access: Access) -> Result<Open> {
        Ok(Open { session: self.driver.begin(access).await?, database: self.clone(), positions: Vec::new() })
    }

    /// Runs calls as a transaction of their own.
    async fn execute(&self, access: Access, calls: Vec<Call>) -> Result<Vec<Answer>> {
        self.driver.begin(access).await?.run(calls, Then::Commit).await
    }

    async fn select<T>(&self, call: Call, parse: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        sql::rows(self.execute(Access::Read, vec![call]).await?.pop(), parse)
    }
}

#[async_trait]
impl Store for Database {
    fn partitions(&self) -> usize {
        self.partitions
    }

    async fn write(&self, partitions: &[usize], facts: &mut Facts) -> Result<Box<dyn Transaction>> {
        let mut open = self.begin(Access::Write).await?;
        let head = sql!(Each, "UPDATE heads SET position = position + 1 WHERE partition = $1 RETURNING position");
        let mut calls = vec![Call::new(head, partitions.iter().map(|partition| key![*partition]))];
        let fills = load::plan(facts, &self.id, self.driver.timeline(), &mut calls);
        let mut answers = open.session.run(calls, Then::Continue).await?.into_iter();
        let heads = answers.next().into_iter().flatten();
        open.positions = heads.map(|head| only(Some(vec![head]))?.int()).collect::<Result<_>>()?;
        fills.apply(facts, answers)?;
        Ok(Box::new(open))
    }

    async fn read(&self, facts: &mut Facts) -> Result<Box<dyn Snapshot>> {
        let mut open = self.begin(Access::Read).await?;
        open.load(facts).await?;
        Ok(Box::new(open))
    }
}

struct Open {
    session: Box<dyn Session>,
    database: Database,
    positions: Vec<u64>,
}

#[async_trait]
impl Snapshot for Open {
    async fn load(&mut self, facts: &mut Facts) -> Result<()> {
        let mut calls = Vec::new();
        let fills = load::plan(facts, &self.database.id, self.database.driver.timeline(), &mut calls);
        fills.apply(facts, self.session.run(calls, Then::Continue).await?.into_iter())
    }

    async fn finish(mut self: Box<Self>) {
        // What was read stands, even if the connection fails now.
        let _ = self.session.run(Vec::new(), Then::Commit).await;
    }
}

#[async_trait]
impl Transaction for Open {
    fn positions(&self) -> &[u64] {
        &self.positions
    }

    async fn commit(mut self: Box<Self>, writes: &[Writes]) -> Result<()> {
        self.session.run(save::plan(writes), Then::Commit).await?;
        let blanked = writes.iter().any(|writes| !writes.rewritten.is_empty() || !writes.expired.is_empty());
        self.database.unscrubbed.fetch_or(blanked, Relaxed);
        Ok(())
    }
}
