//! Batching. A few writers share the partitions, and a few readers the rest. Each takes all that is
//! waiting as one batch, and never waits to fill it.

mod publisher;
mod queue;
mod workers;

use std::{hash::BuildHasher as _, sync::Arc, time::Duration};

use im_chat::{Done, Found, Read, Store as _, StoreError, Write};
use im_proto::{
    internal::{Positions, ReadJournalRequest, ReadJournalResponse},
    v1::Error,
};
use im_runtime::Config;
use im_store::Database;
use tokio::sync::oneshot;

use self::{publisher::Publisher, queue::Queue};
use crate::{Service, metrics::Metrics};

/// Called exactly once, with the outcome of a request.
pub(crate) type Responder<T> = Box<dyn FnOnce(Result<T, Error>) + Send>;

pub(crate) struct Engine {
    /// The partitions are dealt out over these, each to a lane of its own.
    writers: Vec<Queue<Write, Done>>,
    readers: Vec<Queue<Read, Found>>,
    pub publisher: Publisher,
}

impl Engine {
    pub fn new(config: &Config, database: &Database, metrics: &Metrics) -> Self {
        // More small transactions at once than there are cores only take turns, and each has its fixed cost.
        let writers = database.partitions().min(tokio::runtime::Handle::current().metrics().num_workers());
        let lanes = database.partitions().div_ceil(writers);
        Self {
            writers: (0..writers).map(|_| Queue::new(lanes, metrics.queued_writes.clone())).collect(),
            // The last one serves the gateways' look at the journal, which must not wait behind clients.
            readers: (0..=config.business.readers).map(|_| Queue::new(1, metrics.queued_reads.clone())).collect(),
            publisher: Publisher::default(),
        }
    }

    pub fn start(service: &Arc<Service>) {
        for writer in 0..service.engine.writers.len() {
            tokio::spawn(workers::write(service.clone(), writer));
        }
        for reader in 0..service.engine.readers.len() {
            tokio::spawn(workers::read(service.clone(), reader));
        }
        tokio::spawn(publisher::run(service.clone()));
    }

    /// Waits for the writes that were accepted, and their pushes.
    pub async fn settle(&self) {
        while !self.writers.iter().all(Queue::is_idle) || !self.publisher.is_idle() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        // The NATS client writes from a task of its own.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Service {
    pub fn submit_write(&self, write: Write, respond: Responder<Done>) {
        let (partition, writers) = (write.partition(self.database.partitions()), &self.engine.writers);
        let (weight, limit) = (write.weight(), self.runtime.config().business.max_queued * write.queue_percent() / 100);
        if !writers[partition % writers.len()].push(partition / writers.len(), write, respond, weight, limit) {
            self.metrics.busy.inc();
        }
    }

    /// Reads with the same `order` are served in the order they came, which is what keeps signals in order.
    pub fn submit_read(&self, read: Read, order: u64, respond: Responder<Found>) {
        let shared = self.engine.readers.len() - 1;
        let reader = if matches!(read, Read::Journal(_) | Read::Bans) { shared } else { order as usize % shared };
        let (weight, limit) = (read.weight(), self.runtime.config().business.max_queued);
        if !self.engine.readers[reader].push(0, read, respond, weight, limit) {
            self.metrics.busy.inc();
        }
    }

    /// The request is queued at once, so several keep their order however they are awaited.
    pub fn write(&self, write: Write) -> impl Future<Output = Result<Done, Error>> + use<> {
        let (respond, outcome) = channel();
        self.submit_write(write, respond);
        outcome
    }

    pub fn read<T: TryFrom<Found>>(&self, read: Read) -> impl Future<Output = Result<T, Error>> + use<T> {
        let (respond, outcome) = channel();
        let order = match &read {
            Read::Signal(actor, ..) => foldhash::fast::FixedState::default().hash_one(actor.user()),
            // A batch of exported ranges is cheapest in one snapshot.
            Read::Export(_) | Read::Broadcast(_) => 0,
            _ => rand::random(),
        };
        self.submit_read(read, order, respond);
        async { outcome.await?.try_into().map_err(|_| Error::unavailable("the answer is of the wrong kind")) }
    }

    pub async fn heads(&self) -> Result<Positions, Error> {
        let response: ReadJournalResponse = self.read(Read::Journal(ReadJournalRequest::default())).await?;
        Ok(response.heads.unwrap_or_default())
    }

    /// Logs a failure of the database, and gives the error for those who asked.
    pub fn store_failed(&self, error: StoreError) -> Error {
        self.metrics.failures.with("database").inc();
        tracing::warn!(%error, "the database failed");
        Error::unavailable("the database did not answer")
    }
}

fn channel<T: Send + 'static>() -> (Responder<T>, impl Future<Output = Result<T, Error>> + use<T>) {
    let (sender, receiver) = oneshot::channel();
    let outcome = async { receiver.await.unwrap_or_else(|_| Err(Error::unavailable("the server is stopping"))) };
    (Box::new(|outcome| drop(sender.send(outcome))), outcome)
}
