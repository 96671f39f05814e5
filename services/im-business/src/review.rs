//! The before-send hook: the app's backend allows, refuses or rewrites clients' messages and edits.
//!
//! The calls run side by side, but each request waits for its sender's one before it, so their
//! order is kept.

use std::sync::Arc;

use anyhow::Context as _;
use foldhash::HashMap;
use im_chat::{Done, Write};
use im_proto::{
    UserId,
    v1::{Custom, Error, ErrorCode, Event},
};
use im_runtime::Config;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use crate::{Service, engine::Responder, export::Endpoint};

/// Each is a request to the backend, and may be a connection of its own.
const IN_REVIEW: usize = 1_024;

pub(crate) struct Review {
    endpoint: Endpoint,
    allow_on_failure: bool,
    places: Arc<Semaphore>,
    /// For each sender with requests here: how many, and what ends when the last has gone on.
    lines: Mutex<HashMap<UserId, (usize, oneshot::Receiver<()>)>>,
}

#[derive(Serialize)]
struct Question {
    #[serde(flatten)]
    event: Event,
    to: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Verdict {
    Allow,
    Refuse {
        reason: Option<String>,
    },
    Rewrite {
        #[serde(default)]
        text: String,
        custom: Option<Custom>,
    },
}

impl Review {
    pub fn new(config: &Config) -> anyhow::Result<Option<Self>> {
        let settings = &config.before_send;
        if settings.url.is_empty() {
            return Ok(None);
        }
        anyhow::ensure!(
            settings.timeout < config.connect.request_timeout,
            "before_send.timeout must be shorter than connect.request_timeout"
        );
        let endpoint = Endpoint::new(&settings.url, &settings.secret, settings.timeout).context("before_send")?;
        let places = Arc::new(Semaphore::new(IN_REVIEW));
        Ok(Some(Self { endpoint, allow_on_failure: settings.allow_on_failure, places, lines: Mutex::default() }))
    }

    async fn ask(&self, question: &Question) -> anyhow::Result<Verdict> {
        let answer = self.endpoint.post(serde_json::to_vec(question)?).await?;
        // The parser's own error could quote a message.
        serde_json::from_slice(answer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&answer))
            .ok()
            .context("the answer is not JSON with an `action` of allow, refuse or rewrite")
    }
}

impl Service {
    /// Submits a client's write, by way of the hook if there is one.
    pub fn review_and_write(self: &Arc<Self>, sender: UserId, mut write: Write, respond: Responder<Done>) {
        let Some(review) = &self.review else { return self.submit_write(write, respond) };
        let question = write.for_review().map(|(event, to)| Question { event, to: to.map(String::from) });
        if question.is_none() && !review.lines.lock().contains_key(&sender) {
            return self.submit_write(write, respond);
        }
        let Ok(place) = review.places.clone().try_acquire_owned() else { return respond(Err(Error::busy())) };
        let (gone_on, turn) = oneshot::channel();
        let before = {
            let mut lines = review.lines.lock();
            let count = lines.get(&sender).map_or(0, |(count, _)| *count);
            lines.insert(sender.clone(), (count + 1, turn))
        };
        let service = self.clone();
        tokio::spawn(async move {
            let Some(review) = &service.review else { return };
            if let Some(question) = question
                && let Some(verdict) = service.amendment(review, review.ask(&question).await)
            {
                write.amend(verdict, &service.runtime.config().chat);
            }
            if let Some((_, turn)) = before {
                let _ = turn.await;
            }
            service.submit_write(write, respond);
            let mut lines = review.lines.lock();
            match lines.get_mut(&sender) {
                Some((count @ 2.., _)) => *count -= 1,
                _ => drop(lines.remove(&sender)),
            }
            drop((gone_on, place));
        });
    }

    fn amendment(
        &self,
        review: &Review,
        verdict: anyhow::Result<Verdict>,
    ) -> Option<Result<(String, Option<Custom>), Error>> {
        match verdict {
            Ok(Verdict::Allow) => None,
            Ok(Verdict::Rewrite { text, custom }) => Some(Ok((text, custom))),
            Ok(Verdict::Refuse { reason }) => {
                let reason = reason.unwrap_or_else(|| "the app has refused this message".into());
                Some(Err(Error::new(ErrorCode::Rejected, &reason[..reason.floor_char_boundary(1024)])))
            }
            Err(error) => {
                if self.metrics.failures.with("before_send").inc().is_multiple_of(100) {
                    tracing::warn!("the before-send hook failed: {error:#}");
                }
                let away = Error::unavailable("the app's backend did not answer")
                    .retry_after(std::time::Duration::from_secs(2));
                (!review.allow_on_failure).then_some(Err(away))
            }
        }
    }
}
