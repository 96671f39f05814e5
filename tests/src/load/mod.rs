//! One load generator for every server: bare WebSocket clients that differ only in their [`Dialect`].

mod centrifugo;
mod connection;
mod longline;
mod protobuf;
mod relay;
mod xmpp;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use bytes::Bytes;
use futures_util::{FutureExt as _, StreamExt as _, stream};
use im_load::{Figures, Ledger, Meter, Pace, Writer};

use tokio::{
    net::TcpStream,
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_tungstenite::{
    client_async_with_config,
    tungstenite::{Message, client::IntoClientRequest as _, protocol::WebSocketConfig},
};

use self::connection::{Command, serve};
pub use self::{centrifugo::Centrifugo, longline::Longline, relay::Relay, xmpp::Xmpp};
use crate::in_time;

const BODY_BYTES: usize = 128;
/// Below any server's backlog.
const CONNECTING_AT_ONCE: usize = 500;

/// One client's protocol. It outlives a connection, so that it can resume.
pub trait Dialect: Send + 'static {
    /// The path, and the WebSocket subprotocol if there is one.
    fn endpoint(&self) -> (String, Option<&'static str>);
    fn open(&mut self, out: &mut Vec<Message>);
    /// `None` is the group.
    fn send(&mut self, id: u64, to: Option<usize>, text: String, out: &mut Vec<Message>);
    fn receive(&mut self, frame: Bytes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>);
}

pub enum Heard<'a> {
    /// Logged in, and has all that it had missed.
    Ready,
    Answer(u64, Result<(), String>),
    Text(&'a str),
    ReceiptSent,
    ReceiptStored,
}

/// A client, and what it takes part in.
#[derive(Clone, Default)]
pub struct Seat {
    pub user: usize,
    pub in_group: bool,
    /// Those with whom it has a conversation to resume when it connects again.
    pub resumes: Vec<usize>,
}

#[derive(Default)]
pub struct Fleet {
    connections: Vec<Connection>,
    pub ledger: Arc<Ledger>,
}

struct Connection {
    user: usize,
    commands: mpsc::UnboundedSender<Command>,
    task: JoinHandle<Box<dyn Dialect>>,
}

/// A user, and their protocol.
pub type Client = (usize, Box<dyn Dialect>);

impl Fleet {
    /// Returns once all are ready. The clients are dealt out over the ports.
    pub async fn connect(ports: &[u16], clients: Vec<Client>, ledger: Arc<Ledger>) -> Self {
        let connect = async |(user, dialect): Client| {
            let (path, subprotocol) = dialect.endpoint();
            let mut request = format!("ws://localhost{path}").into_client_request().unwrap();
            request.headers_mut().extend(subprotocol.map(|name| {
                ("sec-websocket-protocol".parse::<reqwest::header::HeaderName>().unwrap(), name.parse().unwrap())
            }));
            let stream = TcpStream::connect(("127.0.0.1", ports[user % ports.len()])).await.unwrap();
            stream.set_nodelay(true).unwrap();
            // A reset leaves no port waiting, of which many runs would use all.
            socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
            let config = WebSocketConfig::default().read_buffer_size(16 * 1024);
            let (socket, _) = client_async_with_config(request, stream, Some(config)).await.unwrap();
            let ((commands, queue), (ready, is_ready)) = (mpsc::unbounded_channel(), oneshot::channel());
            let task = tokio::spawn(serve(socket, user, dialect, ledger.clone(), queue, ready));
            in_time("a login", is_ready).await.expect("the server closed a connection");
            Connection { user, commands, task }
        };
        let mut connections: Vec<_> =
            stream::iter(clients).map(connect).buffer_unordered(CONNECTING_AT_ONCE).collect().await;
        connections.sort_by_key(|connection| connection.user);
        Self { connections, ledger }
    }

    pub async fn close(self) -> Vec<Client> {
        let tasks = Vec::from_iter(self.connections.into_iter().map(|connection| (connection.user, connection.task)));
        stream::iter(tasks).then(async |(user, task)| (user, task.await.unwrap())).collect().await
    }

    /// Each client writes to others picked at random.
    pub async fn direct(&mut self, pace: Pace, meter: &Meter) -> Figures {
        let users = self.connections.len();
        self.measure(pace, meter, users, 1, move |user| Some((user + rand::random_range(1..users)) % users)).await
    }

    pub async fn group(&mut self, pace: Pace, meter: &Meter) -> Figures {
        self.measure(pace, meter, 10, self.connections.len() as u64 - 1, |_| None).await
    }

    /// One message from each client to each of those that `receivers` names.
    pub async fn write_once(&self, receivers: impl Fn(usize) -> Vec<usize>) {
        let pairs = self.connections.iter().flat_map(|from| receivers(from.user).into_iter().map(move |to| (from, to)));
        let write = |(from, to): (&Connection, usize)| self.writer(from, 1, move |_| Some(to))(Instant::now());
        stream::iter(pairs).for_each_concurrent(CONNECTING_AT_ONCE, write).await;
    }

    async fn measure<P>(&mut self, pace: Pace, meter: &Meter, senders: usize, receivers: u64, pick: P) -> Figures
    where
        P: Fn(usize) -> Option<usize> + Copy + Send + 'static,
    {
        self.ledger = Arc::default();
        self.connections
            .iter()
            .for_each(|connection| drop(connection.commands.send(Command::Count(self.ledger.clone()))));
        crate::sleep_ms(100).await;
        let writers = self.connections[..senders].iter().map(|from| self.writer(from, receivers, pick)).collect();
        let mut figures = pace.drive(writers, &self.ledger, meter).await.unwrap();
        assert_eq!(self.ledger.open_receipts.load(Relaxed), 0, "receipts were not stored");
        figures.extend(self.ledger.figures());
        figures
    }

    fn writer(
        &self,
        from: &Connection,
        receivers: u64,
        pick: impl Fn(usize) -> Option<usize> + Send + 'static,
    ) -> Writer {
        let (user, commands, ledger, mut numbers) =
            (from.user, from.commands.clone(), self.ledger.clone(), HashMap::new());
        Box::new(move |due| {
            let (to, ledger, (answer, outcome)) = (pick(user), ledger.clone(), oneshot::channel());
            let number = numbers.entry(to).and_modify(|number| *number += 1).or_insert(0);
            let _ = commands.send(Command::Send((to, ledger.compose(user, *number, due, BODY_BYTES), answer)));
            let count = move |outcome: Result<_, _>| {
                ledger.answered(outcome.unwrap_or_else(|_| Err("the connection ended".into())), due, receivers)
            };
            outcome.map(count).boxed()
        })
    }
}
