//! The cost of an operation on something huge, beside the same on something small.
//!
//! It runs the rules and the store directly, so that no round trip hides a difference.

use std::time::Instant;

use anyhow::{Context as _, ensure};
use clap::Args;
use im_chat::{Actor, Found, Read, Settings, Write, limits::USERS_PER_EVENT};
use im_load::{Figures, progress, rounded};
use im_proto::{
    ConversationId, now_ms,
    v1::{self, Content, Error, Reply, command, content::Kind, query},
};
use im_runtime::Config;
use im_store::Database;
use serde_json::json;

const SAMPLES: usize = 101;

#[derive(Args)]
pub(crate) struct Scale {
    /// A scratch PostgreSQL database to fill. Without it, SQLite in a temporary folder
    #[arg(long)]
    database_url: Option<String>,
    #[arg(long, default_value_t = 100_000)]
    members: usize,
    #[arg(long, default_value_t = 5_000)]
    conversations: usize,
    /// Between other users. Without any, a join can read the whole table in one pass
    #[arg(long, default_value_t = 100_000)]
    other_conversations: usize,
    #[arg(long, default_value_t = 1_000_000)]
    events: usize,
    #[arg(long)]
    pub json: bool,
}

struct Rig {
    database: Database,
    settings: Settings,
    prefix: String,
}

impl Scale {
    pub async fn run(&self, config: &Config) -> anyhow::Result<Figures> {
        let folder = tempfile::tempdir()?;
        let database = match &self.database_url {
            Some(url) => Database::postgres(&im_business::postgres_options(config, url)).await?,
            None => Database::sqlite(&folder.path().join(im_business::DATABASE_FILE)).await?,
        };
        let rig =
            Rig { database, settings: config.chat.clone(), prefix: format!("bench-{:08x}-", rand::random::<u32>()) };
        let mut figures = Figures::new();
        self.groups(&rig, &mut figures).await?;
        self.lists(&rig, &mut figures).await?;
        self.logs(&rig, &mut figures).await?;
        Ok(figures)
    }

    async fn groups(&self, rig: &Rig, figures: &mut Figures) -> anyhow::Result<()> {
        let (large, small) = (rig.group("large", self.members).await?, rig.group("small", 10).await?);
        let post = async |group: &str| rig.commit([rig.send("0", group, "", message())?]).await;
        figures.insert(
            "store_in_large_group".into(),
            compare(async || post(&large).await, async || post(&small).await).await?,
        );
        Ok(())
    }

    async fn lists(&self, rig: &Rig, figures: &mut Figures) -> anyhow::Result<()> {
        let other = |pair: usize| rig.send(&format!("one-{pair}"), "", &format!("other-{pair}"), message());
        rig.fill("others", self.other_conversations, other).await?;
        let write = |peer: usize| rig.send(&peer.to_string(), "", "busy", message());
        rig.fill("list", self.conversations, write).await?;
        let sync = async |token: &str| {
            rig.query::<v1::Changes>("busy", query::Kind::Sync(v1::Sync { token: token.into() })).await
        };
        let mut changes = sync("").await?;
        while changes.more {
            changes = sync(&changes.token).await?;
        }
        rig.commit([write(0)?, write(1)?, write(2)?]).await?;
        let changed = sync(&changes.token).await?.conversations.len();
        ensure!(changed == 3, "3 conversations changed, and sync returned {changed}");

        let join = async || Ok(rig.database.bare_join(&rig.user("busy")).await.map(drop)?);
        let list = async || {
            rig.query::<v1::Conversations>("busy", query::Kind::ListConversations(Default::default())).await.map(drop)
        };
        figures.insert(
            "sync_beside_bare_join".into(),
            compare(async || sync(&changes.token).await.map(drop), join).await?,
        );
        figures.insert("list_beside_bare_join".into(), compare(list, join).await?);
        Ok(())
    }

    async fn logs(&self, rig: &Rig, figures: &mut Figures) -> anyhow::Result<()> {
        for (reader, events) in [("long", self.events), ("short", 100)] {
            rig.fill("log", events, |_| rig.send("writer", "", reader, message())).await?;
        }
        let id = |reader: &str| ConversationId::direct(&rig.user("writer"), &rig.user(reader)).to_string();
        let open = async |reader: &str| {
            let history = v1::History { conversation: id(reader), ..v1::History::default() };
            rig.query::<v1::Page>(reader, query::Kind::History(history)).await.map(drop)
        };
        let count = async |reader: &str, events: usize| {
            let request = query::Kind::GetConversations(v1::GetConversations { conversations: vec![id(reader)] });
            let unread =
                rig.query::<v1::Conversations>(reader, request).await?.conversations.pop().map(|found| found.unread);
            ensure!(unread == Some(events as u64), "{events} are unread, not {unread:?}");
            Ok(())
        };
        figures
            .insert("open_long_log".into(), compare(async || open("long").await, async || open("short").await).await?);
        let unread = compare(async || count("long", self.events).await, async || count("short", 100).await).await?;
        figures.insert("count_unread_in_long_log".into(), unread);
        Ok(())
    }
}

/// The median time of each, taken in turns.
async fn compare(
    case: impl AsyncFn() -> anyhow::Result<()>,
    baseline: impl AsyncFn() -> anyhow::Result<()>,
) -> anyhow::Result<serde_json::Value> {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..SAMPLES {
        let started = Instant::now();
        case().await?;
        let between = Instant::now();
        baseline().await?;
        samples[1].push(between.elapsed());
        samples[0].push(between - started);
    }
    let [case, baseline] = samples.map(|mut times| times.select_nth_unstable(SAMPLES / 2).1.as_secs_f64() * 1e6);
    Ok(json!({ "us": case.round(), "baseline_us": baseline.round(), "ratio": rounded(case / baseline) }))
}

fn message() -> Content {
    Content::text("x".repeat(128))
}

impl Rig {
    fn user(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn send(&self, from: &str, conversation: &str, to: &str, content: Content) -> anyhow::Result<Write> {
        let (conversation, to) = (conversation.to_owned(), if to.is_empty() { String::new() } else { self.user(to) });
        let send = v1::Send {
            conversation,
            to,
            client_msg_id: rand::random::<u64>().to_string(),
            content: Some(content),
            ..v1::Send::default()
        };
        Ok(Write::command(
            Actor::Api(self.user(from).parse()?),
            v1::Command { kind: Some(command::Kind::Send(send)) },
            &self.settings,
        )?)
    }

    async fn group(&self, name: &'static str, members: usize) -> anyhow::Result<String> {
        let create = self.send("0", "", "", Kind::GroupCreated(v1::GroupCreated::default()).into())?;
        let mut done = im_chat::commit(&self.database, &[create], &self.settings, now_ms).await?;
        let group = v1::Ack::try_from(done.results.pop().context("no result")??.reply)?.conversation;
        let (bar, users) = (
            progress(name, members as u64),
            (1..members).map(|index| self.user(&index.to_string())).collect::<Vec<_>>(),
        );
        for users in users.chunks(USERS_PER_EVENT) {
            self.commit([self.send("0", &group, "", Kind::MembersAdded(users.iter().collect()).into())?]).await?;
            bar.inc(users.len() as u64);
        }
        Ok(group)
    }

    async fn fill(
        &self,
        what: &'static str,
        count: usize,
        write: impl Fn(usize) -> anyhow::Result<Write>,
    ) -> anyhow::Result<()> {
        let bar = progress(what, count as u64);
        for first in (0..count).step_by(2_000) {
            self.commit((first..count.min(first + 2_000)).map(&write).collect::<anyhow::Result<Vec<_>>>()?).await?;
            bar.set_position(first as u64);
        }
        Ok(())
    }

    async fn commit(&self, writes: impl IntoIterator<Item = Write>) -> anyhow::Result<()> {
        let committed = im_chat::commit(&self.database, &Vec::from_iter(writes), &self.settings, now_ms).await?;
        Ok(committed.results.into_iter().try_for_each(|result| result.map(drop))?)
    }

    async fn query<T: TryFrom<Reply, Error = Error>>(&self, user: &str, kind: query::Kind) -> anyhow::Result<T> {
        let read = Read::Query(Actor::Api(self.user(user).parse()?), v1::Query { kind: Some(kind) });
        match im_chat::answer(&self.database, &[read], &self.settings, now_ms()).await?.pop().context("no result")?? {
            Found::Reply(reply) => Ok(reply.try_into()?),
            other => anyhow::bail!("unexpected answer {other:?}"),
        }
    }
}
