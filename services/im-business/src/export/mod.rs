//! Telling the app's backend what happened: webhooks and JetStream.
//!
//! Each export is served by one instance at a time. That instance follows the journal into the
//! export's backlog, and works the backlog off beside that. So nothing committed is missed, and a
//! dead endpoint holds back nothing but itself.

mod feed;
mod jetstream;
mod notices;
mod worker;

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context as _, ensure};
use im_auth::{Secret, signature::WebhookKey};
use im_proto::now_ms;
use im_runtime::{Runtime, config::Webhook};

pub(crate) use self::notices::Notice;
use self::{feed::Feed, jetstream::JetStream, notices::Notices};
use crate::Service;

/// What an endpoint's `types` can name besides the types of event.
const GROUPS_OF_TYPES: [&str; 5] = ["events", "push", "connected", "disconnected", "read"];

pub(crate) struct Exports {
    durable: Vec<Arc<Export>>,
    notices: Vec<Arc<Notices>>,
}

struct Export {
    name: String,
    feed: Feed,
    types: Vec<String>,
    kinds: Vec<String>,
    sink: Sink,
    /// Since the last delivery that worked.
    failures: std::sync::atomic::AtomicU32,
}

enum Sink {
    Webhook(Arc<Endpoint>),
    JetStream(Box<JetStream>),
}

impl Exports {
    pub async fn new(runtime: &Runtime) -> anyhow::Result<Self> {
        let (config, mut exports) = (runtime.owned_config(), Self { durable: Vec::new(), notices: Vec::new() });
        let mut names = HashSet::from(["jetstream".to_owned()]);
        for (index, settings) in config.webhooks.iter().enumerate() {
            let name = exports.add_webhook(settings).with_context(|| format!("webhooks[{index}]"))?;
            ensure!(
                names.insert(name.clone()),
                "webhooks[{index}]: the name {name:?} is taken: give it a `name` of its own"
            );
        }
        if !config.jetstream.stream.is_empty() {
            ensure!(!config.nats.url.is_empty(), "jetstream.stream needs nats.url");
            let sink = Sink::JetStream(Box::new(JetStream::new(runtime).await?));
            exports.durable.push(
                Export {
                    name: "jetstream".into(),
                    feed: Feed::Events,
                    types: vec!["events".into()],
                    kinds: Vec::new(),
                    sink,
                    failures: 0.into(),
                }
                .into(),
            );
        }
        Ok(exports)
    }

    /// Returns its name, under which its backlog is kept.
    fn add_webhook(&mut self, settings: &Webhook) -> anyhow::Result<String> {
        let Webhook { url, secret, name, types, kinds, timeout } = settings;
        let endpoint = Arc::new(Endpoint::new(url, secret, *timeout)?);
        let is_event = |name: &str| name == "events" || im_proto::v1::content::Kind::NAMES.contains(&name);
        if let Some(unknown) = types.iter().find(|name| !is_event(name) && !GROUPS_OF_TYPES.contains(&name.as_str())) {
            anyhow::bail!("`types` has {unknown:?}, which is neither a type of event nor one of {GROUPS_OF_TYPES:?}");
        }
        // A URL can hold a secret anywhere past its host, and this name goes into metrics.
        let digest = im_auth::signature::sign_hex("", endpoint.url.as_str());
        let name = if name.is_empty() {
            format!("{}-{digest:.8}", endpoint.url.host_str().unwrap_or_default())
        } else {
            name.clone()
        };
        ensure!(
            name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.:[]".contains(character)),
            "`name` takes letters, digits, `-`, `_` and `.`"
        );
        let feeds = [
            (Feed::Events, name.clone(), types.iter().any(|name| is_event(name))),
            (Feed::Push, format!("{name}/push"), types.contains(&"push".into())),
        ];
        for (feed, name, _) in feeds.into_iter().filter(|(.., wanted)| *wanted) {
            let sink = Sink::Webhook(endpoint.clone());
            self.durable.push(
                Export { name, feed, types: types.clone(), kinds: kinds.clone(), sink, failures: 0.into() }.into(),
            );
        }
        self.notices.extend(Notices::start(endpoint, types));
        Ok(name)
    }

    /// Comes before the first write, so that a new export misses none of this instance's.
    pub async fn start(service: &Arc<Service>) {
        for export in &service.exports.durable {
            let register = || async { Ok(service.database.register_export(&export.name, now_ms()).await?) };
            service.runtime.wait_for("the database", register).await;
            tokio::spawn(worker::run(service.clone(), export.clone()));
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.durable.iter().map(|export| export.name.as_str()).collect()
    }

    pub fn wants_connection_notices(&self) -> bool {
        self.notices.iter().any(|notices| notices.wants("connected") || notices.wants("disconnected"))
    }

    pub fn notify(&self, notice: impl Fn() -> Notice) {
        self.notices.iter().for_each(|notices| notices.offer(notice()));
    }
}

/// Somewhere in the app's backend that takes signed requests.
pub(crate) struct Endpoint {
    client: reqwest::Client,
    url: reqwest::Url,
    key: WebhookKey,
}

impl Endpoint {
    pub fn new(url: &str, secret: &Secret, timeout: std::time::Duration) -> anyhow::Result<Self> {
        let url = reqwest::Url::parse(url).context("`url`")?;
        ensure!(matches!(url.scheme(), "http" | "https"), "`url` must start with http:// or https://");
        ensure!(!timeout.is_zero(), "`timeout` must be above 0");
        // Messages go only where the operator said: not where a redirect or a proxy variable points.
        let client = reqwest::Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).no_proxy();
        Ok(Self { client: client.user_agent("longline").build()?, url, key: WebhookKey::new(secret)? })
    }

    /// Returns the start of the answer's body. Any status but 2xx is a failure.
    pub async fn post(&self, body: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        const MAX_ANSWER_BYTES: usize = 1024 * 1024;
        let request = self.client.post(self.url.clone()).header("content-type", "application/json");
        let request = self
            .key
            .headers(&body, now_ms() / 1000)
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request.body(body).send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
        {
            answer.extend(chunk);
        }
        Ok(answer)
    }

    /// Posts `{"events": […]}`.
    async fn post_batch<'a>(&self, items: impl Iterator<Item = &'a [u8]>) -> anyhow::Result<()> {
        self.post([&b"{\"events\":["[..], &items.collect::<Vec<_>>().join(&b','), b"]}"].concat()).await.map(drop)
    }
}
