//! The task that does a session's I/O: connecting, tokens, the socket and the storage.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt as _, SinkExt as _, StreamExt as _,
    stream::{SplitSink, SplitStream},
};
use im_proto::{
    Recovery,
    v1::{Close, CloseReason, Error, ErrorCode, ServerFrame, server_frame::Body},
};
use parking_lot::Mutex;
use prost::Message as _;
use tokio::{
    net::TcpStream,
    sync::{Notify, watch},
    time::{sleep, sleep_until, timeout},
};
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream, connect_async_tls_with_config,
    tungstenite::{Message, client::IntoClientRequest as _, protocol::WebSocketConfig},
};

use crate::{Options, Update, session::Session};

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: usize = 4 * 1024 * 1024;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub(crate) struct Shared {
    session: Mutex<Session>,
    /// The session has something to send or to save.
    work: Notify,
    token: watch::Sender<String>,
    reconnect: Notify,
    stop: Notify,
}

impl Shared {
    pub fn update<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        let result = change(&mut self.session.lock());
        self.work.notify_one();
        result
    }

    pub fn poll_update(&self, context: &Context) -> Poll<Option<Update>> {
        let (update, has_work) = self.session.lock().poll_update(context.waker(), Instant::now());
        if has_work {
            self.work.notify_one();
        }
        update
    }

    pub fn set_token(&self, token: String) {
        self.token.send_replace(token.clone());
        self.update(|session| session.refresh(token));
    }

    pub fn reconnect(&self) {
        self.reconnect.notify_one();
    }

    pub fn stop(&self) {
        self.stop.notify_one();
    }
}

/// The receiver closes when the task has ended.
pub(crate) fn start(options: Options) -> Result<(Arc<Shared>, watch::Receiver<()>), Error> {
    let invalid = |message: String| Error::new(ErrorCode::Invalid, message);
    let usable = |url: &String| {
        url.into_client_request().is_ok_and(|request| matches!(request.uri().scheme_str(), Some("ws" | "wss")))
    };
    if options.urls.is_empty() || !options.urls.iter().all(usable) {
        return Err(invalid(format!("{:?} is not a ws:// or wss:// URL", options.urls.join(","))));
    }
    let stored = options.storage.as_ref().map(|storage| storage.lock().load()).transpose();
    let session = stored
        .and_then(|stored| Session::new(&options, stored))
        .map_err(|error| invalid(format!("cannot read the storage: {error}")))?;
    let (session, token) = (Mutex::new(session), watch::Sender::new(options.token.clone()));
    let shared =
        Arc::new(Shared { session, work: Notify::new(), token, reconnect: Notify::new(), stop: Notify::new() });
    let (alive, running) = watch::channel(());
    let driver = Driver { shared: shared.clone(), options };
    tokio::spawn(async move { (driver.run().await, alive) }.map(drop));
    Ok((shared, running))
}

struct Driver {
    shared: Arc<Shared>,
    options: Options,
}

impl Driver {
    async fn run(self) {
        let mut sink = None;
        tokio::select! { () = self.stay_connected(&mut sink) => {}, () = self.shared.stop.notified() => {} }
        let last_frames = self.shared.session.lock().finish(Instant::now());
        self.save().await;
        if let Some(mut sink) = sink {
            let goodbye = async {
                for frame in last_frames {
                    sink.feed(Message::binary(frame.encode_to_vec())).await?;
                }
                sink.close().await
            };
            let _ = timeout(Duration::from_secs(1), goodbye).await;
        }
    }

    async fn stay_connected(&self, sink: &mut Option<SplitSink<Socket, Message>>) {
        let (mut failures, mut dead_token) = (0, String::new());
        for url in self.options.urls.iter().cycle() {
            let token = self.offline(self.token_other_than(&dead_token)).await;
            let started = Instant::now();
            let close = match self.offline(self.dial(url)).await {
                Ok(socket) => {
                    let (writer, reader) = socket.split();
                    self.shared.session.lock().opened(token, Instant::now());
                    let writer = sink.insert(writer);
                    tokio::select! { close = self.read(reader) => close, close = self.write(writer) => close, never = self.renew_token() => never }
                }
                Err(close) => close,
            };
            *sink = None;
            let (recovery, was_logged_in, token) = self.shared.session.lock().closed(close.clone());
            failures = if was_logged_in && started.elapsed() > Duration::from_secs(2) { 0 } else { failures + 1 };
            if recovery == Recovery::NewToken {
                dead_token = token;
            }
            // A call to reconnect from before this close is not about it.
            self.shared.reconnect.notified().now_or_never();
            let wait = async {
                if recovery == Recovery::StayAway {
                    std::future::pending::<()>().await;
                }
                sleep(Duration::from_millis(close.retry_after_ms.into()).max(backoff(failures))).await;
            };
            self.offline(async {
                tokio::select! { () = wait => {}, () = self.shared.reconnect.notified() => {} }
            })
            .await;
        }
    }

    /// Waits for something while there is no connection. Sends are still saved, and requests still time out.
    async fn offline<T>(&self, wait: impl Future<Output = T>) -> T {
        let tend = async {
            loop {
                let wake_at = self.shared.session.lock().expire(Instant::now());
                self.save().await;
                self.wait_for_work(wake_at).await;
            }
        };
        tokio::select! { outcome = wait => outcome, never = tend => never }
    }

    async fn wait_for_work(&self, until: Option<Instant>) {
        match until {
            Some(until) => {
                tokio::select! { biased; () = self.shared.work.notified() => {}, () = sleep_until(until.into()) => {} }
            }
            None => self.shared.work.notified().await,
        }
    }

    /// A token that the server has refused is never tried again.
    async fn token_other_than(&self, dead: &str) -> String {
        let usable = |token: &String| !token.is_empty() && token != dead;
        let mut set_by_hand = self.shared.token.subscribe();
        let ask = async {
            let Some(callback) = &self.options.token_callback else { return std::future::pending().await };
            for failures in 1.. {
                if let Some(token) = timeout(CONNECT_TIME, callback()).await.ok().flatten().filter(usable) {
                    self.shared.token.send_replace(token);
                    break;
                }
                sleep(backoff(failures)).await;
            }
        };
        tokio::select! { biased; _ = set_by_hand.wait_for(usable).map(drop) => {}, () = ask => {} }
        self.shared.token.borrow().clone()
    }

    /// Asks for a new token well before the old one expires. Never ends.
    async fn renew_token(&self) -> Close {
        let Some(callback) = &self.options.token_callback else { return std::future::pending().await };
        loop {
            let renew_at = self.shared.session.lock().renew_at();
            sleep(renew_at.map_or(Duration::from_millis(250), |at| at.saturating_duration_since(Instant::now()))).await;
            if self.shared.session.lock().renew_at().is_some_and(|at| at <= Instant::now()) {
                if let Ok(Some(token)) = timeout(CONNECT_TIME, callback()).await {
                    self.shared.set_token(token);
                }
                self.shared.session.lock().postpone_renewal(Instant::now());
            }
        }
    }

    async fn dial(&self, url: &str) -> Result<Socket, Close> {
        let config = WebSocketConfig::default().read_buffer_size(4096).max_message_size(Some(MAX_FRAME_BYTES));
        let connector = self.options.tls.clone().map(Connector::Rustls);
        let connect = Box::pin(connect_async_tls_with_config(url, Some(config), true, connector));
        match timeout(CONNECT_TIME, connect).await {
            Ok(Ok((socket, _))) => Ok(socket),
            Ok(Err(error)) => Err(lost(format!("cannot connect to {url}: {error}"))),
            Err(_) => Err(lost(format!("cannot connect to {url} in time"))),
        }
    }

    async fn read(&self, mut reader: SplitStream<Socket>) -> Close {
        loop {
            let bytes = match reader.next().await {
                Some(Ok(Message::Binary(bytes))) => bytes,
                Some(Ok(Message::Close(_))) | None => return lost("the server closed the connection"),
                Some(Ok(_)) => continue,
                Some(Err(error)) => return lost(error),
            };
            let frame = match ServerFrame::decode(bytes) {
                Ok(ServerFrame { body: Some(Body::Deflated(bytes)), .. }) => im_proto::inflate(&bytes, MAX_FRAME_BYTES),
                other => other.map_err(Into::into),
            };
            let handled = frame
                .map_err(lost)
                .and_then(|frame| self.shared.update(|session| session.receive(frame, Instant::now())));
            if let Err(close) = handled {
                return close;
            }
        }
    }

    /// Runs beside the reader: a server that has stopped reading us may be waiting for us to read.
    async fn write(&self, writer: &mut SplitSink<Socket, Message>) -> Close {
        loop {
            let polled = self.shared.session.lock().poll_transmit(Instant::now());
            let (frames, wake_at) = match polled {
                Ok(polled) => polled,
                Err(close) => return close,
            };
            self.save().await;
            if !frames.is_empty() {
                let mut messages =
                    futures_util::stream::iter(frames).map(|frame| Ok(Message::binary(frame.encode_to_vec())));
                match timeout(Duration::from_secs(30), writer.send_all(&mut messages)).await {
                    Ok(Ok(())) => {}
                    // The reader may yet find the server's reason, and ends with the socket.
                    Ok(Err(error)) => return sleep(Duration::from_millis(100)).map(|()| lost(error)).await,
                    Err(_) => return lost("the server does not read"),
                }
            }
            self.wait_for_work(Some(wake_at)).await;
        }
    }

    async fn save(&self) {
        let Some(storage) = self.options.storage.clone().filter(|_| self.shared.session.lock().has_unsaved()) else {
            return;
        };
        let shared = self.shared.clone();
        // Taking the changes under the storage's lock keeps saves in order, also when this future is dropped.
        let save = tokio::task::spawn_blocking(move || {
            let mut storage = storage.lock();
            let changes = shared.session.lock().take_unsaved();
            let outcome = storage.save(&changes);
            shared.session.lock().saved(changes, outcome);
        });
        let _ = save.await;
    }
}

/// Anywhere up to a ceiling that doubles, so that clients who left together do not return together.
fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(200) * 2_u32.pow(failures.min(8))).min(MAX_BACKOFF).mul_f64(rand::random_range(0.1..1.0))
}

fn lost(why: impl ToString) -> Close {
    Close::new(CloseReason::Unspecified, why.to_string())
}
