//! A bare WebSocket client, which does only what it is told.

use std::net::{Ipv4Addr, SocketAddr};

use futures_util::{SinkExt as _, StreamExt as _};
use im_proto::{
    PROTOCOL_VERSION,
    v1::{
        self, Ack, ClientFrame, Close, Error, Reply, ServerFrame, Welcome, client_frame, command, server_frame::Body,
    },
};
use prost::Message as _;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpSocket, TcpStream},
};
pub use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{client::IntoClientRequest as _, protocol::WebSocketConfig},
};

use crate::in_time;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub struct Socket(pub WebSocketStream<Box<dyn Stream>>);

/// Connects from 127.0.0.`host`, which the limits count as an address of its own.
pub async fn tcp_from(host: u8, port: u16) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::new(127, 0, 0, host), 0).into()).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.connect(SocketAddr::from(([127, 0, 0, 1], port))).await.unwrap()
}

impl Socket {
    pub async fn dial(port: u16) -> Self {
        Self::dial_from(1, port, &[]).await
    }

    pub async fn dial_from(host: u8, port: u16, headers: &[(&'static str, &str)]) -> Self {
        Self::upgrade(tcp_from(host, port).await, headers).await.expect("the handshake failed")
    }

    pub async fn upgrade(stream: impl Stream + 'static, headers: &[(&'static str, &str)]) -> Option<Self> {
        let mut request = "ws://localhost/ws".into_client_request().unwrap();
        headers.iter().for_each(|(name, value)| _ = request.headers_mut().append(*name, value.parse().unwrap()));
        let (stream, config) = (Box::new(stream) as Box<dyn Stream>, WebSocketConfig::default().read_buffer_size(4096));
        let upgraded = in_time("the handshake", client_async_with_config(request, stream, Some(config))).await;
        upgraded.ok().map(|(socket, _)| Self(socket))
    }

    /// A server that has closed is found out by reading.
    pub async fn write_raw(&mut self, message: Message) {
        let _ = self.0.send(message).await;
    }

    pub async fn write(&mut self, body: client_frame::Body) {
        self.write_raw(frame(1, body)).await;
    }

    /// In one write.
    pub async fn write_all(&mut self, bodies: impl Iterator<Item = client_frame::Body>) {
        self.0.send_all(&mut futures_util::stream::iter(bodies).map(|body| Ok(frame(1, body)))).await.unwrap();
    }

    /// `None` when the connection has ended.
    pub async fn read_raw(&mut self) -> Option<Message> {
        in_time("a frame", self.0.next()).await?.ok()
    }

    pub async fn read(&mut self) -> Body {
        loop {
            if let Message::Binary(bytes) = self.read_raw().await.expect("the connection ended without a reason") {
                return ServerFrame::decode(bytes).unwrap().body.unwrap();
            }
        }
    }

    /// Passes over frames until one is picked. Panics on a close that is not.
    pub async fn pick<T>(&mut self, mut pick: impl FnMut(Body) -> Option<T>) -> T {
        loop {
            let body = self.read().await;
            let close = matches!(body, Body::Close(_)).then(|| body.clone());
            match pick(body) {
                Some(picked) => return picked,
                None => assert_eq!(close, None),
            }
        }
    }

    pub async fn log_in(&mut self, token: &str, device: &str) -> Result<Welcome, Close> {
        self.write(login(token, device)).await;
        self.welcome().await
    }

    pub async fn welcome(&mut self) -> Result<Welcome, Close> {
        self.pick(|body| match body {
            Body::Welcome(welcome) => Some(Ok(welcome)),
            Body::Close(close) => Some(Err(close)),
            _ => None,
        })
        .await
    }

    pub async fn reply(&mut self) -> Result<Reply, Error> {
        self.pick(|body| match body {
            Body::Reply(reply) => Some(Ok(reply)),
            Body::Error(error) => Some(Err(error)),
            _ => None,
        })
        .await
    }

    pub async fn send(&mut self, to: &str, client_msg_id: &str, text: &str) -> Result<Ack, Error> {
        self.write(direct(to, client_msg_id, text)).await;
        self.reply().await?.try_into()
    }

    pub async fn event(&mut self) -> v1::Event {
        self.pick(|body| if let Body::Event(event) = body { Some(event) } else { None }).await
    }

    /// Shows that the connection is open and being served.
    pub async fn ping(&mut self) {
        self.write(client_frame::Body::Ping(v1::Empty {})).await;
        self.pick(|body| matches!(body, Body::Pong(_)).then_some(())).await;
    }

    pub async fn close_reason(&mut self) -> Close {
        self.pick(|body| if let Body::Close(close) = body { Some(close) } else { None }).await
    }
}

pub fn frame(id: u64, body: client_frame::Body) -> Message {
    Message::binary(ClientFrame { id, traceparent: String::new(), body: Some(body) }.encode_to_vec())
}

pub fn login(token: &str, device: &str) -> client_frame::Body {
    let (token, device) = (token.to_owned(), device.to_owned());
    client_frame::Body::Login(v1::Login { protocol_version: PROTOCOL_VERSION, token, device, ..v1::Login::default() })
}

pub fn direct(to: &str, client_msg_id: &str, text: &str) -> client_frame::Body {
    let (to, client_msg_id, content) = (to.into(), client_msg_id.into(), Some(v1::Content::text(text)));
    request(command::Kind::Send(v1::Send { to, client_msg_id, content, ..v1::Send::default() }))
}

pub fn request(kind: command::Kind) -> client_frame::Body {
    client_frame::Body::Command(v1::Command { kind: Some(kind) })
}
