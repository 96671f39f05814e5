//! The client protocol on WebSocket.

mod handshake;
mod login;

use bytes::{Bytes, BytesMut};
use im_core::{
    codec::websocket::{Control, Data, Decoder, Message, OpCode, Violation, encode},
    heartbeat,
};
use im_proto::{
    internal::call,
    v1::{
        ClientFrame, Close, CloseReason, Empty, Error, ErrorCode, Login, ServerFrame, client_frame, command, query,
        server_frame::Body,
    },
};
use im_runtime::Config;
use prost::Message as _;

pub use self::handshake::upgrade;
use crate::{
    gateway::Enrolment,
    session::{Dialect, Ending, Peer, QUERY_WEIGHT},
    stages::{Greeting, NotAClient, Visit},
    transport::Wire,
    upstream::Request as Forwarded,
};

/// Room for any token that fits an HTTP header.
const LOGIN_BYTES: usize = 16 * 1024;
const NORMAL_CLOSURE: u16 = 1000;

#[derive(Default)]
pub(crate) struct WebSocket(Decoder);

#[allow(clippy::large_enum_variant, reason = "nearly every request is a frame")]
pub(crate) enum Request {
    Frame(ClientFrame),
    Ping(Bytes),
    Pong,
}

impl From<Violation> for Ending {
    fn from(violation: Violation) -> Self {
        Self::ByServer(violation.into(), violation.code())
    }
}

impl Dialect for WebSocket {
    type Request = Request;
    type Credentials = Login;
    const FORWARDS_ADDRESS: bool = true;

    fn expects_proxy_header(config: &Config) -> bool {
        config.connect.proxy_protocol
    }

    async fn handshake(wire: &mut Wire, config: &Config) -> Result<(Self, Greeting<Login>), NotAClient> {
        let headers = upgrade(wire).await?;
        let lines = headers.get_all(config.connect.forwarded_header.name()).iter();
        let forwarded_for = lines.map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned()).collect();
        Ok((Self::default(), Greeting { forwarded_for, credentials: login::from_headers(&headers) }))
    }

    async fn log_in(
        &mut self,
        credentials: Option<Login>,
        visit: &mut Visit,
        wire: &mut Wire,
    ) -> Result<Enrolment, Ending> {
        let (id, login) = match credentials {
            Some(login) => (0, login),
            None => loop {
                match visit.request(self, wire).await? {
                    Request::Frame(ClientFrame { id, body: Some(client_frame::Body::Login(login)), .. }) => {
                        break (id, login);
                    }
                    Request::Frame(ClientFrame { id, body: Some(client_frame::Body::Ping(_)), .. }) => {
                        pong(id, &mut wire.output)
                    }
                    Request::Frame(_) => return Err(out_of_turn("log in first")),
                    Request::Ping(payload) => encode(OpCode::Control(Control::Pong), &payload, &mut wire.output),
                    Request::Pong => {}
                }
            },
        };
        let enrolment = wire.while_open(login::log_in(login, visit)).await??;
        self.encode(login::welcome(id, &enrolment.gateway, &enrolment.link), &mut wire.output);
        Ok(enrolment)
    }

    fn heartbeat(config: &Config) -> &heartbeat::Settings {
        &config.heartbeat
    }

    fn decode(&mut self, input: &mut BytesMut, config: &Config, logged_in: bool) -> Result<Option<Request>, Ending> {
        let max_bytes = if logged_in { config.limits.max_request_bytes as usize } else { LOGIN_BYTES };
        let Some(message) = self.0.decode(input, max_bytes)? else { return Ok(None) };
        Ok(Some(match message {
            Message::Binary(bytes) => Request::Frame(ClientFrame::decode(bytes).map_err(|_| Violation::BadPayload)?),
            Message::Ping(payload) => Request::Ping(payload),
            Message::Pong(_) => Request::Pong,
            Message::Close(frame) => {
                return Err(Ending::ByClient(frame.map_or(NORMAL_CLOSURE, |frame| frame.code.into())));
            }
            Message::Text(_) | Message::Frame(_) => return Err(Violation::Text.into()),
        }))
    }

    fn dispatch(&mut self, request: Request, peer: Peer) -> Result<(), Ending> {
        use client_frame::Body;
        let Peer { gateway, link, output, refusal } = peer;
        let counters = &gateway.metrics.requests;
        let ClientFrame { id, traceparent, body } = match request {
            Request::Frame(frame) => frame,
            Request::Ping(payload) => {
                output.into_iter().for_each(|output| encode(OpCode::Control(Control::Pong), &payload, output));
                return Ok(());
            }
            Request::Pong => return Ok(()),
        };
        let (counter, kind) = match body {
            Some(Body::Login(_)) => return Err(out_of_turn("already logged in")),
            Some(Body::Pong(_)) => return Ok(()),
            Some(Body::Ping(_)) => {
                counters.ping.inc();
                output.into_iter().for_each(|output| pong(id, output));
                return Ok(());
            }
            // Also while throttled, or the token could run out.
            Some(Body::Refresh(refresh)) => {
                counters.refresh.inc();
                login::refresh(gateway.clone(), link.clone(), id, refresh.token);
                return Ok(());
            }
            Some(Body::Command(command)) => {
                let counter = match command.kind {
                    Some(command::Kind::Send(_)) => &counters.send,
                    Some(command::Kind::Mark(_)) => &counters.mark,
                    _ => &counters.profile,
                };
                (counter, Ok((call::Kind::Command(command), 1)))
            }
            Some(Body::Query(query)) => {
                let counter = match query.kind {
                    Some(query::Kind::Sync(_)) => &counters.sync,
                    Some(query::Kind::Fetch(_)) => &counters.fetch,
                    Some(query::Kind::History(_)) => &counters.history,
                    Some(query::Kind::Watch(_)) => &counters.watch,
                    _ => &counters.list,
                };
                (counter, Ok((call::Kind::Query(query), QUERY_WEIGHT)))
            }
            Some(Body::Signal(signal)) => (&counters.signal, Ok((call::Kind::Signal(signal), 1))),
            None => {
                (&counters.unknown, Err(Error::new(ErrorCode::Invalid, "the frame is empty or of an unknown kind")))
            }
        };
        counter.inc();
        match refusal.map_or(kind, Err) {
            Ok((kind, weight)) => gateway
                .forward(link, Forwarded { frame_id: id, kind, weight, queue_percent: 100, traceparent: &traceparent }),
            Err(error) => gateway.reply(link, 0, &[gateway.error_frame(id, error)]),
        }
        Ok(())
    }

    fn encode(&mut self, frame: Bytes, output: &mut Vec<u8>) {
        encode(OpCode::Data(Data::Binary), &frame, output);
    }

    /// A browser answers the first even while its timers sleep; its scripts only see the second.
    fn ping(&mut self, output: &mut Vec<u8>) {
        encode(OpCode::Control(Control::Ping), &[], output);
        self.encode(ServerFrame::push(Body::Ping(Empty {})), output);
    }

    fn farewell(&mut self, ending: &Ending, output: &mut Vec<u8>) {
        let (code, reason) = match ending {
            Ending::Lost => return,
            Ending::ByClient(code) => (code, String::new()),
            Ending::ByServer(close, code) => {
                self.encode(ServerFrame::push(Body::Close(close.clone())), output);
                (code, close.reason().name())
            }
        };
        encode(OpCode::Control(Control::Close), &[&code.to_be_bytes(), reason.as_bytes()].concat(), output);
    }
}

fn pong(id: u64, output: &mut Vec<u8>) {
    encode(OpCode::Data(Data::Binary), &ServerFrame::answer(id, Body::Pong(Empty {})), output);
}

fn out_of_turn(message: &str) -> Ending {
    Ending::ByServer(Close::new(CloseReason::ProtocolError, message), Violation::Framing.code())
}
