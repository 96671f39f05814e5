//! Batching. Each partition has one writer, and a few readers share the rest. Each takes all that
//! is waiting as one batch, and never waits to fill it.

mod publisher;
mod queue;

use std::{
    hash::BuildHasher as _,
    sync::Arc,
    time::{Duration, Instant},
};

use im_chat::{Done, Extra, Found, Read, Store as _, StoreError, Write};
use im_proto::{
    internal::{Entry, Positions, ReadJournalRequest, ReadJournalResponse},
    now_ms,
    v1::Error,
};
use im_runtime::{Config, trace::Span};
use im_store::Database;
use tokio::sync::oneshot;

use self::{publisher::Publisher, queue::Queue};
use crate::{Service, export::Notice};

/// Called exactly once, with the outcome of a request.
pub(crate) type Responder<T> = Box<dyn FnOnce(Result<T, Error>) + Send>;

pub(crate) struct Engine {
    writers: Vec<Queue<Write, Done>>,
    readers: Vec<Queue<Read, Found>>,
    pub publisher: Publisher,
}

impl Engine {
    pub fn new(config: &Config, database: &Database) -> Self {
        Self {
            writers: std::iter::repeat_with(Queue::default).take(database.partitions()).collect(),
            // The last one serves the gateways' look at the journal, which must not wait behind clients.
            readers: std::iter::repeat_with(Queue::default).take(config.business.readers + 1).collect(),
            publisher: Publisher::default(),
        }
    }

    pub fn start(service: &Arc<Service>) {
        for partition in 0..service.engine.writers.len() {
            tokio::spawn(write(service.clone(), partition));
        }
        for reader in 0..service.engine.readers.len() {
            tokio::spawn(read(service.clone(), reader));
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
        let queue = &self.engine.writers[write.partition(self.engine.writers.len())];
        let (weight, limit) = (write.weight(), self.runtime.config().business.max_queued * write.queue_percent() / 100);
        if queue.push(write, respond, weight, limit) {
            self.metrics.queued_writes.inc() as u64
        } else {
            self.metrics.busy.inc()
        };
    }

    /// Reads with the same `order` are served in the order they came, which is what keeps signals in order.
    pub fn submit_read(&self, read: Read, order: u64, respond: Responder<Found>) {
        let shared = self.engine.readers.len() - 1;
        let reader = if matches!(read, Read::Journal(_) | Read::Bans) { shared } else { order as usize % shared };
        let (weight, limit) = (read.weight(), self.runtime.config().business.max_queued);
        let queued = self.engine.readers[reader].push(read, respond, weight, limit);
        if queued {
            self.metrics.queued_reads.inc() as u64
        } else {
            self.metrics.busy.inc()
        };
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

/// After a failure, so that a database that refuses at once is not asked in a tight loop.
const BACK_OFF: Duration = Duration::from_millis(100);

async fn write(service: Arc<Service>, partition: usize) {
    let Service { engine, metrics, database, runtime, .. } = &*service;
    loop {
        let (max_batch, patience) = (runtime.config().business.max_batch, runtime.config().database.timeout);
        let batch = engine.writers[partition].next_batch(max_batch, patience).await;
        let (config, started) = (runtime.owned_config(), Instant::now());
        let traced = batch.requests.iter().filter(|request| !request.traceparent.is_empty());
        let spans: Vec<_> = traced.map(|request| Span::follow("store.commit", &request.traceparent)).collect();
        spans.iter().for_each(|span| span.set("batch.size", batch.requests.len() as i64));
        let committed = im_chat::commit(database, partition, &batch.requests, &config.chat, now_ms).await;
        drop(spans);
        metrics.batch_size.observe(batch.requests.len() as f64);
        metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        metrics.queued_writes.dec_by(batch.taken as i64);
        match committed {
            Ok(committed) => {
                let events = committed.entry.changes.iter().filter(|change| change.last_seq > 0);
                metrics.events.inc_by(events.map(|change| change.last_seq + 1 - change.first_seq).sum());
                for done in committed.results.iter().flatten() {
                    if let Extra::Read(user, conversation, seq) = &done.extra {
                        service.exports.notify(|| Notice::read(user, *conversation, *seq));
                    }
                }
                batch.respond(committed.results);
                engine.publisher.publish(committed.entry);
            }
            Err(error) => {
                batch.respond(std::iter::repeat(Err(service.store_failed(error))));
                tokio::time::sleep(BACK_OFF).await;
            }
        }
    }
}

async fn read(service: Arc<Service>, reader: usize) {
    let Service { engine, metrics, database, runtime, .. } = &*service;
    loop {
        let (max_batch, patience) = (runtime.config().business.max_batch, runtime.config().database.timeout);
        let batch = engine.readers[reader].next_batch(max_batch, patience).await;
        let (config, started) = (runtime.owned_config(), Instant::now());
        let answered = im_chat::answer(database, &batch.requests, &config.chat, now_ms()).await;
        metrics.read_seconds.observe(started.elapsed().as_secs_f64());
        metrics.queued_reads.dec_by(batch.taken as i64);
        match answered {
            Ok(results) => {
                let signals = results.iter().filter_map(|result| match result {
                    Ok(Found::Signal(change)) => Some(change.clone()),
                    _ => None,
                });
                engine.publisher.publish(Entry { changes: signals.collect(), ..Entry::default() });
                batch.respond(results);
            }
            Err(error) => {
                batch.respond(std::iter::repeat(Err(service.store_failed(error))));
                tokio::time::sleep(BACK_OFF).await;
            }
        }
    }
}
