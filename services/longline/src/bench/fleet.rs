//! Many SDK clients, each a user of its own that no earlier run has used.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context as _, anyhow, ensure};
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use im_client::{Client, MemoryStorage, Options, Target, Update, Updates};
use im_load::{Figures, Ledger, Streams, progress, show_progress};
use im_proto::v1::{Close, Content};
use im_runtime::Config;
use tokio::{sync::oneshot, task::JoinSet};

use super::Setup;
use crate::talk::{TOKEN_LIFETIME, gateway_urls, is_final};

/// Well under the connections that one address may have open before they log in.
const CONNECTING_AT_ONCE: usize = 256;
const JOIN_TIME: Duration = Duration::from_secs(60);

pub(super) struct Fleet {
    pub clients: Vec<Client>,
    pub ledger: Arc<Ledger>,
    prefix: String,
    urls: Vec<String>,
    tokens: Vec<String>,
    receipts: bool,
    /// Only while the clients are to come back knowing what they knew.
    storages: Vec<MemoryStorage>,
    listeners: JoinSet<()>,
}

impl Fleet {
    pub async fn connect(setup: &Setup, receipts: bool, config: &Config) -> anyhow::Result<Self> {
        let files = im_runtime::raise_file_limit();
        ensure!(
            u64::from(setup.connections) + 64 <= files,
            "--connections is too many for a limit of {files} open files"
        );
        let mut fleet = Self {
            clients: Vec::new(),
            ledger: Arc::new(Ledger::default()),
            prefix: format!("bench-{:08x}-", rand::random::<u32>()),
            urls: gateway_urls(setup.url.clone(), config)?,
            tokens: Vec::new(),
            receipts,
            storages: Vec::new(),
            listeners: JoinSet::new(),
        };
        let sign = |index| im_auth::sign(&config.auth, &fleet.user(index).parse()?, 2 * TOKEN_LIFETIME);
        fleet.tokens = (0..setup.connections as usize).map(sign).collect::<anyhow::Result<_>>()?;
        fleet.join(CONNECTING_AT_ONCE).await?;
        Ok(fleet)
    }

    pub fn user(&self, index: usize) -> String {
        format!("{}{index}", self.prefix)
    }

    /// Connects every client, and waits until all have caught up.
    pub async fn join(&mut self, at_once: usize) -> anyhow::Result<()> {
        let bar = progress("connecting", self.tokens.len() as u64);
        let start = |index: usize| {
            let mut options = Options::new("", &self.tokens[index]);
            options.urls.clone_from(&self.urls);
            options.urls.rotate_left(index % self.urls.len());
            (options.device, options.delivery_receipts) = (Some("bench".into()), self.receipts);
            let options = self.storages.get(index).cloned().into_iter().fold(options, Options::with_storage);
            let (client, updates) = Client::connect(options)?;
            let (caught_up, outcome) = oneshot::channel();
            let reader = self.receipts.then(|| client.clone());
            self.listeners.spawn(listen(updates, reader, self.ledger.clone(), caught_up, self.storages.is_empty()));
            self.clients.push(client);
            anyhow::Ok(async { tokio::time::timeout(JOIN_TIME, outcome).await.context("a client did not get in")?? })
        };
        let joined = stream::iter(0..self.tokens.len()).map(start).try_buffer_unordered(at_once.min(self.tokens.len()));
        joined.inspect_ok(|()| bar.inc(1)).try_collect().await
    }

    /// Leaves every client offline, as a device that has synced everything before.
    pub async fn disconnect(&mut self) -> anyhow::Result<()> {
        self.close().await;
        self.storages = self.tokens.iter().map(|_| MemoryStorage::default()).collect();
        self.join(CONNECTING_AT_ONCE).await?;
        self.close().await;
        Ok(())
    }

    /// Has each client send one message to each of the next `count`, and waits for them to arrive.
    pub async fn write_to_neighbours(&self, count: usize, size: usize) -> anyhow::Result<()> {
        let clients = self.clients.len();
        ensure!(count < clients, "there are too few connections for that many conversations");
        let bar = progress("writing", (clients * count) as u64);
        let pairs = (1..=count).flat_map(|step| (0..clients).map(move |sender| (sender, (sender + step) % clients)));
        let write = async |(sender, receiver): (usize, usize)| {
            let (target, due) = (Target::User(self.user(receiver)), Instant::now());
            let outcome =
                self.clients[sender].send(target, Content::text(self.ledger.compose(sender, 0, due, size))).await;
            self.ledger.answered(outcome, due, 1);
            bar.inc(1);
        };
        stream::iter(pairs).for_each_concurrent(CONNECTING_AT_ONCE, write).await;
        self.ledger.settle().await;
        Ok(())
    }

    pub async fn hold(&self, time: Duration) {
        show_progress(&self.ledger, time).await;
    }

    pub async fn finish(mut self) -> Figures {
        let mut figures = self.ledger.figures();
        figures.insert("connections".into(), self.clients.len().into());
        self.close().await;
        figures
    }

    async fn close(&mut self) {
        stream::iter(self.clients.drain(..)).for_each_concurrent(CONNECTING_AT_ONCE, Client::close).await;
        self.listeners.shutdown().await;
    }
}

async fn listen(
    mut updates: Updates,
    reader: Option<Client>,
    ledger: Arc<Ledger>,
    caught_up: oneshot::Sender<anyhow::Result<()>>,
    counts: bool,
) {
    let (mut caught_up, mut streams, mut user, mut unreachable) =
        (Some(caught_up), Streams::default(), String::new(), 0);
    let refused = |close: &Close| Err(anyhow!("a client could not connect: {close}"));
    while let Some(update) = updates.next().await {
        match update {
            Update::Event(event) if counts && event.sender != user => {
                event.message().into_iter().for_each(|message| ledger.received(&message.text, &mut streams));
                reader.iter().for_each(|client| client.mark_read(&event.conversation, event.seq));
            }
            Update::Connected(welcome) => user = welcome.user,
            Update::CaughtUp => drop(caught_up.take().map(|sender| sender.send(Ok(())))),
            Update::Disconnected(_) if caught_up.is_none() => _ = ledger.disconnects.fetch_add(1, Relaxed),
            Update::Disconnected(close) => {
                unreachable += u32::from(close.reason == 0 && counts);
                if is_final(&close, false) || unreachable == 4 {
                    caught_up.take().map(|sender| sender.send(refused(&close)));
                }
            }
            _ => {}
        }
    }
}
