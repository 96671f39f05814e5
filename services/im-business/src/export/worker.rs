//! Serving one export: holding it, following the journal, and working off the backlog.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, ensure};
use im_chat::{Read, read::export::Range};
use im_proto::{
    ConversationId,
    internal::{Positions, ReadJournalRequest, ReadJournalResponse},
    now_ms,
};
use tokio::sync::{Mutex, Notify};

use super::Export;
use crate::Service;

/// How long after an instance's death another takes over.
const HOLD: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(100);
const CONVERSATIONS_PER_BATCH: usize = 200;

pub(super) async fn run(service: Arc<Service>, export: Arc<Export>) {
    let worker = Worker {
        service: &service,
        export: &export,
        holder: rand::random(),
        backlog: Mutex::new(()),
        grown: Notify::new(),
    };
    let serve = async {
        loop {
            if let Ok(Some(positions)) = worker.hold(HOLD).await {
                let Err(error) = tokio::select! {
                    stopped = worker.keep_holding() => stopped,
                    stopped = worker.follow(positions) => stopped,
                    never = worker.work_off() => never,
                };
                tracing::warn!(export = export.name, "interrupted: {error:#}");
                service.metrics.export_backlog.with(&export.name).set(0);
            }
            tokio::time::sleep(HOLD / 8).await;
        }
    };
    tokio::select! { () = serve => {}, () = service.draining.cancelled() => {} }
    // Lets another instance take over at once.
    let _ = worker.hold(Duration::ZERO).await;
}

struct Worker<'a> {
    service: &'a Service,
    export: &'a Export,
    holder: i64,
    /// Two transactions on the same rows, in different orders, could deadlock.
    backlog: Mutex<()>,
    grown: Notify,
}

impl Worker<'_> {
    async fn hold(&self, time: Duration) -> anyhow::Result<Option<Vec<u64>>> {
        let now = now_ms();
        Ok(self
            .service
            .database
            .hold_export(&self.export.name, self.holder, now, now + time.as_millis() as i64)
            .await?)
    }

    async fn keep_holding(&self) -> anyhow::Result<!> {
        loop {
            let (_, events) = self.service.database.backlog_size(&self.export.name).await?;
            self.service.metrics.export_backlog.with(&self.export.name).set(events as i64);
            tokio::time::sleep(HOLD / 4).await;
            self.hold(HOLD).await?.context("another instance has taken over")?;
        }
    }

    async fn follow(&self, positions: Vec<u64>) -> anyhow::Result<!> {
        let mut after = Positions { positions, ..self.service.heads().await? };
        let (mut through, mut recent) = (after.clone(), VecDeque::new());
        loop {
            let request = ReadJournalRequest { after: Some(after.clone()), through: Some(through.clone()) };
            let ReadJournalResponse { heads, mut entries, lost } = self.service.read(Read::Journal(request)).await?;
            // The cursors are in the same database as the journal, so starting again from them is right.
            ensure!(!lost, "the database has gone back in time");
            // After a move from SQLite, the first partition's journal has the earlier events of all the others.
            if entries
                .iter()
                .rfind(|entry| entry.partition == 0)
                .is_some_and(|last| Some(&last.position) < through.positions.first())
            {
                entries.retain(|entry| entry.partition == 0);
            }
            let mut ranges: BTreeMap<ConversationId, Range> = BTreeMap::new();
            for entry in &entries {
                for change in entry.changes.iter().filter(|change| change.last_seq > 0) {
                    let conversation = change.conversation[..].try_into()?;
                    ranges
                        .entry(conversation)
                        .or_insert(Range { conversation, first: change.first_seq, last: 0 })
                        .last = change.last_seq;
                }
                *after.positions.get_mut(entry.partition as usize).context("no such partition")? = entry.position;
            }
            if !entries.is_empty() {
                let (_alone, ranges) = (self.backlog.lock().await, ranges.into_values().collect::<Vec<_>>());
                self.service.database.extend_backlog(&self.export.name, &ranges, &after.positions).await?;
                self.grown.notify_one();
            }
            if after == through {
                recent.extend(heads.map(|heads| (Instant::now(), heads)));
                tokio::time::sleep(POLL).await;
                while let Some((_, heads)) = recent.pop_front_if(|(at, _)| at.elapsed() >= self.export.feed.delay()) {
                    through = heads;
                }
            }
        }
    }

    /// Goes round the conversations, so that a busy one cannot starve the others.
    async fn work_off(&self) -> ! {
        const START: ConversationId = ConversationId([0; 16]);
        // After a failure, a batch's worth go one at a time, to find and pass one that the endpoint will not take.
        let (mut after, mut singly) = (START, 0_usize);
        loop {
            let limit = if singly > 0 { 1 } else { CONVERSATIONS_PER_BATCH };
            let ranges = match self.service.database.backlog(&self.export.name, after, limit).await {
                Ok(ranges) => ranges,
                Err(error) => {
                    self.export.back_off(self.service, &error.into()).await;
                    continue;
                }
            };
            let Some(last) = ranges.last().map(|range| range.conversation) else {
                if std::mem::replace(&mut after, START) == START {
                    self.grown.notified().await;
                }
                singly = 0;
                continue;
            };
            match self.deliver(ranges).await {
                Ok(()) => (after, singly) = (last, singly.saturating_sub(1)),
                Err(error) => {
                    self.export.back_off(self.service, &error).await;
                    (after, singly) = if singly > 0 { (last, 0) } else { (after, CONVERSATIONS_PER_BATCH) };
                }
            }
        }
    }

    async fn deliver(&self, ranges: Vec<Range>) -> anyhow::Result<()> {
        let delivered = self.export.deliver(self.service, ranges).await?;
        let _alone = self.backlog.lock().await;
        Ok(self.service.database.shorten_backlog(&self.export.name, &delivered).await?)
    }
}
