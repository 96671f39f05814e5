//! An SDK client, with a record of all that it has told its app.

use std::{ops::Deref, sync::Arc};

use im_client::{Client, Options, Target, Update};
use im_proto::v1::{Ack, Close, Content, Event};
use parking_lot::Mutex;

use crate::{deployment::ws_url, in_time, token, until};

pub struct User {
    pub client: Client,
    pub updates: Arc<Mutex<Vec<Update>>>,
}

impl Deref for User {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl User {
    pub fn options(port: u16, user: &str, device: &str) -> Options {
        let mut options = Options::new(ws_url(port), token(user));
        options.device = Some(device.to_owned()).filter(|device| !device.is_empty());
        options
    }

    /// Adds to the record that is given, and does not wait.
    pub fn start(options: Options, updates: Arc<Mutex<Vec<Update>>>) -> Self {
        let ((client, mut stream), record) = (Client::connect(options).unwrap(), updates.clone());
        tokio::spawn(async move {
            while let Some(update) = stream.next().await {
                record.lock().push(update);
            }
        });
        Self { client, updates }
    }

    pub async fn connect(options: Options) -> Self {
        let user = Self::start(options, Arc::default());
        user.hears("it has caught up", |update| *update == Update::CaughtUp).await;
        user
    }

    pub fn heard<T>(&self, pick: impl Fn(&Update) -> Option<T>) -> Vec<T> {
        self.updates.lock().iter().filter_map(pick).collect()
    }

    pub async fn hears(&self, what: &str, is_it: impl Fn(&Update) -> bool) {
        until(what, async || self.updates.lock().iter().any(&is_it)).await;
    }

    pub fn events(&self) -> Vec<Event> {
        self.heard(|update| if let Update::Event(event) = update { Some(event.clone()) } else { None })
    }

    pub fn closes(&self) -> Vec<Close> {
        self.heard(|update| if let Update::Disconnected(close) = update { Some(close.clone()) } else { None })
    }

    pub fn logins(&self) -> usize {
        self.heard(|update| matches!(update, Update::Connected(_)).then_some(())).len()
    }

    pub fn texts(&self) -> Vec<String> {
        self.events().iter().filter_map(|event| Some(event.message()?.text.clone())).collect()
    }

    /// Waits for as many messages, and checks that they are these.
    pub async fn has(&self, texts: &[impl AsRef<str>]) {
        until(&format!("{} messages have come", texts.len()), async || self.texts().len() >= texts.len()).await;
        assert_eq!(self.texts(), texts.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    }

    pub async fn say(&self, target: &Target, text: &str) -> Ack {
        in_time("an ack", self.send(target.clone(), Content::text(text))).await.unwrap()
    }

    pub async fn unread(&self, conversation: &str) -> u64 {
        self.conversation(conversation).await.unwrap().map_or(0, |found| found.unread)
    }
}
