//! The loops that take batches through the rules and the store.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use im_chat::{Done, Extra, Found, Read, StoreError, Write};
use im_proto::{internal::Entry, now_ms};
use im_runtime::trace::Span;

use super::queue::Batch;
use crate::{Service, export::Notice};

/// After a failure, so that a database that refuses at once is not asked in a tight loop.
const BACK_OFF: Duration = Duration::from_millis(100);

/// What waits for a writer's partitions shares one transaction if it fits. Otherwise each partition
/// gets its own, which the database can run on as many cores.
pub(super) async fn write(service: Arc<Service>, writer: usize) {
    let config = service.runtime.owned_config();
    let (max_batch, patience) = (config.business.max_batch, config.database.timeout);
    loop {
        let mut batches = service.engine.writers[writer].next_batches(max_batch, patience).await;
        if batches.iter().map(|batch| batch.weight).sum::<usize>() <= max_batch {
            batches = Vec::from_iter(batches.into_iter().reduce(Batch::and));
        }
        join_all(batches.into_iter().map(|batch| commit(&service, batch))).await;
    }
}

pub(super) async fn read(service: Arc<Service>, reader: usize) {
    let config = service.runtime.owned_config();
    let (max_batch, patience) = (config.business.max_batch, config.database.timeout);
    loop {
        for batch in service.engine.readers[reader].next_batches(max_batch, patience).await {
            answer(&service, batch).await;
        }
    }
}

async fn commit(service: &Service, batch: Batch<Write, Done>) {
    let Service { engine, metrics, database, runtime, .. } = service;
    let (config, started) = (runtime.owned_config(), Instant::now());
    let traced = batch.requests.iter().filter(|request| !request.traceparent.is_empty());
    let spans: Vec<_> = traced.map(|request| Span::follow("store.commit", &request.traceparent)).collect();
    spans.iter().for_each(|span| span.set("batch.size", batch.requests.len() as i64));
    let committed = im_chat::commit(database, &batch.requests, &config.chat, now_ms).await;
    drop(spans);
    metrics.batch_size.observe(batch.requests.len() as f64);
    metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
    let committed = match committed {
        Ok(committed) => committed,
        Err(error) => return fail(service, batch, error).await,
    };
    let events = committed.entries.iter().flat_map(|entry| &entry.changes).filter(|change| change.last_seq > 0);
    metrics.events.inc_by(events.map(|change| change.last_seq + 1 - change.first_seq).sum());
    for done in committed.results.iter().flatten() {
        if let Extra::Read(user, conversation, seq) = &done.extra {
            service.exports.notify(|| Notice::read(user, *conversation, *seq));
        }
    }
    batch.respond(committed.results);
    committed.entries.into_iter().for_each(|entry| engine.publisher.publish(entry));
}

async fn answer(service: &Service, batch: Batch<Read, Found>) {
    let (config, started) = (service.runtime.owned_config(), Instant::now());
    let answered = im_chat::answer(&service.database, &batch.requests, &config.chat, now_ms()).await;
    service.metrics.read_seconds.observe(started.elapsed().as_secs_f64());
    let results = match answered {
        Ok(results) => results,
        Err(error) => return fail(service, batch, error).await,
    };
    let signals = results.iter().filter_map(|result| match result {
        Ok(Found::Signal(change)) => Some(change.clone()),
        _ => None,
    });
    service.engine.publisher.publish(Entry { changes: signals.collect(), ..Entry::default() });
    batch.respond(results);
}

async fn fail<R, T: Clone>(service: &Service, batch: Batch<R, T>, error: StoreError) {
    batch.respond(std::iter::repeat(Err(service.store_failed(error))));
    tokio::time::sleep(BACK_OFF).await;
}
