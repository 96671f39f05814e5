//! How a client is set up.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt as _, future::BoxFuture};
use parking_lot::Mutex;

use crate::Storage;

pub(crate) type TokenCallback = Box<dyn Fn() -> BoxFuture<'static, Option<String>> + Send + Sync>;

pub struct Options {
    /// `ws://` or `wss://`, tried in turn.
    pub urls: Vec<String>,
    /// May be empty if there is a [`token callback`](Self::with_token_callback).
    pub token: String,
    /// Names this installation. Without it, one is made up and kept in the storage.
    pub device: Option<String>,
    pub start: Start,
    /// Whether to tell senders that their messages have reached this device.
    pub delivery_receipts: bool,
    /// Whether the server may compress large frames.
    pub compression: bool,
    /// How long anything but a send waits for its answer. Sends wait for as long as the client lives.
    pub request_timeout: Duration,
    /// Past this many unacked sends, further ones fail at once.
    pub max_unsent: usize,
    /// Without it, `wss://` trusts the system's roots.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub(crate) token_callback: Option<TokenCallback>,
    pub(crate) storage: Option<Arc<Mutex<dyn Storage>>>,
}

/// Where a new device begins in the conversations that the user already has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Beginning,
    Unread,
    Now,
}

impl Options {
    pub fn new(url: impl Into<String>, token: impl Into<String>) -> Self {
        Self {
            urls: vec![url.into()],
            token: token.into(),
            device: None,
            start: Start::Beginning,
            delivery_receipts: true,
            compression: true,
            request_timeout: Duration::from_secs(30),
            max_unsent: 10_000,
            tls: None,
            token_callback: None,
            storage: None,
        }
    }

    /// Asked for a new token before the old one expires, and after the server has refused one.
    /// `None` is a failure, and it is asked again later.
    pub fn with_token_callback<F>(mut self, callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.token_callback = Some(Box::new(move || callback().boxed()));
        self
    }

    /// Keeps positions and unacked sends across restarts. One storage serves one user on one device.
    pub fn with_storage(mut self, storage: impl Storage) -> Self {
        self.storage = Some(Arc::new(Mutex::new(storage)));
        self
    }
}
