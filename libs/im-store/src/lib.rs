//! The [`Store`] on PostgreSQL and SQLite. No chat rule lives here.

mod load;
mod postgres;
mod save;
mod sql;
mod sqlite;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use im_chat::{Facts, Snapshot, Store, StoreError, Transaction, Writes};

pub use self::postgres::PostgresOptions;
use self::sql::{Access, Answer, Call, Driver, Result, Session, Then, key, only, sql};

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
}

impl Database {
    pub async fn postgres(options: &PostgresOptions) -> std::result::Result<Self, OpenError> {
        Self::open(Arc::new(postgres::Postgres::connect(options).await?), options.partitions).await
    }

    /// Refuses a file that another process has open this way.
    pub async fn sqlite(file: &Path) -> std::result::Result<Self, OpenError> {
        Self::open(Arc::new(sqlite::Sqlite::open(file)?), 1).await
    }

    /// Chosen at random when the database was made.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Deletes at most `step` of a partition's journal entries up to `through`. Returns whether more are due.
    pub async fn trim_journal(&self, partition: usize, through: u64, step: u64) -> Result<bool> {
        let trim = sql!(
            Each,
            "DELETE FROM journal WHERE partition = $1 AND position <= $2
               AND position < (SELECT min(position) FROM journal WHERE partition = $1) + $3"
        );
        let more = sql!(Each, "SELECT 1 FROM journal WHERE partition = $1 AND position <= $2 LIMIT 1");
        let calls = vec![Call::one(trim, key![partition, through, step]), Call::one(more, key![partition, through])];
        Ok(only(self.execute(Access::Write, calls).await?.pop()).is_ok())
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
        Ok(Self { driver, id, partitions })
    }

    async fn begin(&self, access: Access) -> Result<Open> {
        Ok(Open { session: self.driver.begin(access).await?, database: self.clone(), partition: 0, position: 0 })
    }

    /// Runs calls as a transaction of their own.
    async fn execute(&self, access: Access, calls: Vec<Call>) -> Result<Vec<Answer>> {
        self.driver.begin(access).await?.run(calls, Then::Commit).await
    }
}

#[async_trait]
impl Store for Database {
    fn partitions(&self) -> usize {
        self.partitions
    }

    async fn write(&self, partition: usize, facts: &mut Facts) -> Result<Box<dyn Transaction>> {
        let mut open = self.begin(Access::Write).await?;
        let head = sql!(Each, "UPDATE heads SET position = position + 1 WHERE partition = $1 RETURNING position");
        let mut calls = vec![Call::one(head, key![partition])];
        let fills = load::plan(facts, &self.id, self.driver.timeline(), &mut calls);
        let mut answers = open.session.run(calls, Then::Continue).await?.into_iter();
        (open.partition, open.position) = (partition, only(answers.next())?.int()?);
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
    partition: usize,
    position: u64,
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
    fn position(&self) -> u64 {
        self.position
    }

    async fn commit(mut self: Box<Self>, writes: &Writes) -> Result<()> {
        self.session.run(save::plan(writes, self.partition, self.position), Then::Commit).await.map(drop)
    }
}
