//! One PostgreSQL transaction. All the statements of a round are sent before any answer is awaited.

use std::time::Duration;

use anyhow::anyhow;
use async_trait::async_trait;
use deadpool_postgres::{Object, Pool};
use futures_util::{
    FutureExt as _, TryStreamExt as _,
    future::{Either, OptionFuture, join_all, join3},
};
use tokio_postgres::{
    Error,
    types::{ToSql, Type},
};

use super::{PostgresOptions, dialect::translate};
use crate::sql::{Access, Answer, Call, Result, Row, Session, Shape, Then, Value, failed};

/// Every query here is a walk along an index, and the planner is left no other choice, so that a
/// plan cached while a table was small stays right as it grows.
macro_rules! begin {
    ($begin:literal) => {
        concat!(
            $begin,
            "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
             SET LOCAL plan_cache_mode = force_generic_plan"
        )
    };
}

const BEGIN_READ: &str = begin!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
/// An ack means on disk, also on a server that was set up not to wait for it.
const BEGIN_WRITE: &str = begin!(
    "BEGIN ISOLATION LEVEL READ COMMITTED;
     SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
);

/// A primary that has restarted shows commits that its standby may lack, and a failover would take
/// those back. Once a later commit has gone through, the standby has them. A restart ends every
/// connection, so each new one commits something before it reads.
const AWAIT_STANDBY: &str = "UPDATE meta SET database_id = database_id";

/// A frozen instance holds its head past every server-side timeout. It shows as a session that
/// blocks a writer while it waits for its own client.
const END_FROZEN_WRITERS: &str = "
    SELECT pg_terminate_backend(holder.pid)
    FROM pg_stat_activity AS waiter JOIN pg_stat_activity AS holder ON holder.pid = ANY (pg_blocking_pids(waiter.pid))
    WHERE waiter.datname = current_database() AND waiter.wait_event_type = 'Lock' AND waiter.query LIKE 'UPDATE heads %'
      AND holder.application_name = 'longline' AND holder.wait_event_type = 'Client'
      AND holder.state_change < clock_timestamp() - interval '750 milliseconds'";

pub(super) struct Transaction {
    client: Option<Object>,
    access: Access,
    /// The server may have a transaction open for us.
    begun: bool,
    rescue: Pool,
    timeout: Duration,
    prepared_statements: bool,
}

impl Transaction {
    pub fn new(client: Object, access: Access, rescue: Pool, options: &PostgresOptions) -> Self {
        let PostgresOptions { timeout, prepared_statements, .. } = *options;
        Self { client: Some(client), access, begun: false, rescue, timeout, prepared_statements }
    }

    async fn round(
        &self,
        client: &Object,
        begin: bool,
        calls: &[Call],
        then: Then,
    ) -> std::result::Result<Vec<Answer>, Error> {
        if begin && self.access == Access::Read && Object::metrics(client).recycle_count == 0 {
            client.batch_execute(AWAIT_STANDBY).await?;
        }
        let mut requests = Vec::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate().filter(|(_, call)| call.keys > 0) {
            let (text, types) = translate(call);
            let prepared =
                OptionFuture::from(self.prepared_statements.then(|| client.prepare_typed_cached(text, &types)));
            let prepared = prepared.await.transpose()?;
            let keys = if call.statement.shape == Shape::Each { 0..call.keys } else { 0..1 };
            requests.extend(
                keys.map(|key| (index, Request { call, key, text, types: types.clone(), prepared: prepared.clone() })),
            );
        }
        let begin = begin
            .then(|| sent(client.batch_execute(if self.access == Access::Read { BEGIN_READ } else { BEGIN_WRITE })));
        let statements: Vec<_> = requests.iter().map(|(_, request)| sent(request.send(client))).collect();
        let commit = (then == Then::Commit).then(|| sent(client.batch_execute("COMMIT")));
        let (begun, results, committed) =
            join3(OptionFuture::from(begin), join_all(statements), OptionFuture::from(commit)).await;
        begun.transpose()?;

        let mut answers: Vec<_> = calls.iter().map(Call::blank_answer).collect();
        for ((index, request), rows) in requests.iter().zip(results) {
            for row in rows? {
                let mut values = (0..row.len())
                    .map(|column| row.try_get(column))
                    .collect::<std::result::Result<Vec<_>, _>>()?
                    .into_iter();
                let key = match (request.call.statement.shape == Shape::Select).then(|| values.next()) {
                    Some(Some(Value::Int(place))) => place as usize - 1,
                    _ => request.key,
                };
                answers[*index][key].push(Row(values));
            }
        }
        committed.transpose()?;
        Ok(answers)
    }

    async fn end_frozen_writers(&self) -> ! {
        tokio::time::sleep(Duration::from_secs(1)).await;
        loop {
            if let Ok(client) = self.rescue.get().await
                && let Ok(ended @ 1..) = client.execute_typed(END_FROZEN_WRITERS, &[]).await
            {
                tracing::warn!(ended, "ended the database session of an instance that froze while writing");
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

#[async_trait]
impl Session for Transaction {
    async fn run(&mut self, calls: Vec<Call>, then: Then) -> Result<Vec<Answer>> {
        let begin = !std::mem::replace(&mut self.begun, true);
        let client = self.client.as_ref().expect("it is only taken when the transaction is dropped");
        let answers = tokio::select! {
            biased;
            answers = self.round(client, begin, &calls, then) => answers.map_err(failed)?,
            () = tokio::time::sleep(self.timeout) => return Err(failed(anyhow!("PostgreSQL did not answer in time"))),
            never = self.end_frozen_writers(), if begin && self.access == Access::Write => never,
        };
        self.begun = then == Then::Continue;
        Ok(answers)
    }
}

impl Drop for Transaction {
    /// Closes the connection instead of cancelling or rolling back: a cancelled COMMIT reports
    /// success before the standby has it.
    fn drop(&mut self) {
        if self.begun {
            drop(self.client.take().map(Object::take));
        }
    }
}

/// The driver queues a request when its future is first polled. Doing that here fixes their order.
fn sent<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(request);
    match (&mut request).now_or_never() {
        Some(output) => Either::Left(std::future::ready(output)),
        None => Either::Right(request),
    }
}

struct Request<'a> {
    call: &'a Call,
    /// Of a call that runs key by key.
    key: usize,
    text: &'static str,
    types: Vec<Type>,
    prepared: Option<tokio_postgres::Statement>,
}

impl Request<'_> {
    async fn send(&self, client: &Object) -> std::result::Result<Vec<tokio_postgres::Row>, Error> {
        type Parameter<'a> = Box<dyn ToSql + Send + Sync + 'a>;
        let parameters: Vec<Parameter> = match self.call.statement.shape {
            Shape::Each => self.call.key(self.key).iter().map(|value| Box::new(value) as Parameter).collect(),
            _ => (0..self.call.width).map(|column| Box::new(self.call.column(column)) as Parameter).collect(),
        };
        let rows = match &self.prepared {
            Some(statement) => client.query_raw(statement, parameters).await?,
            None => client.query_typed_raw(self.text, parameters.into_iter().zip(self.types.clone())).await?,
        };
        rows.try_collect().await
    }
}
