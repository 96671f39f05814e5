//! The device protocol on raw TCP. `docs/devices.md` gives it byte by byte.

mod chunks;
mod courier;
mod login;
mod requests;

use self::chunks::ChunkBudget;

use bytes::{Bytes, BytesMut};
use im_core::{
    codec::device::{Frame, MAX_BODY_BYTES, Violation, kind},
    heartbeat,
};
use im_proto::{
    device::{self, Ack, Version},
    internal::{DeviceFrame, device_frame::Body},
    now_ms,
    v1::{self, Close, CloseReason, content::Kind},
};
use im_runtime::Config;
use prost::Message as _;

use self::{courier::Courier, requests::Request};
use crate::{
    gateway::Enrolment,
    session::{Dialect, Ending, Peer},
    stages::{Greeting, NotAClient, Visit},
    transport::Wire,
};

/// Before the login, a frame's body is at most this.
const LOGIN_BYTES: usize = 2048;
/// Set in a command's request id, which keeps it apart from the ids that the device counts up.
const COMMAND_BIT: u64 = 1 << 63;

pub(crate) struct Device {
    /// That of the last frame, in which the device is answered.
    version: Version,
    /// While logging in: the request's id, and the code to refuse it with.
    login: (u64, Option<&'static str>),
    /// File chunks have this budget instead of the device's general one. `None` for an exempt address.
    chunks: Option<ChunkBudget>,
    courier: Option<Courier>,
}

impl Dialect for Device {
    type Request = (u64, Request);
    type Credentials = ();
    const FORWARDS_ADDRESS: bool = false;

    fn expects_proxy_header(config: &Config) -> bool {
        config.connect.tcp_proxy_protocol
    }

    async fn handshake(wire: &mut Wire, _: &Config) -> Result<(Self, Greeting<()>), NotAClient> {
        wire.exchange().await.map_err(|_| NotAClient { is_probe: true })?;
        // Even a refusal before any frame is read is in the version that the device speaks.
        let version =
            wire.input.get(2).and_then(|number| Version::from_number((*number).into())).unwrap_or(Version::Json);
        let device = Self { version, login: (0, None), chunks: None, courier: None };
        Ok((device, Greeting { forwarded_for: Vec::new(), credentials: None }))
    }

    async fn log_in(&mut self, _: Option<()>, visit: &mut Visit, wire: &mut Wire) -> Result<Enrolment, Ending> {
        let login = loop {
            let (id, request) = visit.request(self, wire).await?;
            self.login.0 = id;
            match request {
                Request::Login(login) => break login,
                Request::Heartbeat => self.ack(id, Ack::default(), &mut wire.output),
                Request::UnknownVersion => self.error(id, requests::unknown_version(), &mut wire.output),
                Request::Refused(error) => self.error(id, error.into(), &mut wire.output),
                _ => return Err(Close::new(CloseReason::ProtocolError, "log in first").into()),
            }
        };
        let enrolment = wire.while_open(login::log_in(login, visit, &mut self.login.1)).await??;
        let heartbeat_ms = Some(im_proto::millis(visit.gateway.runtime.config().device_heartbeat.ping_after));
        let (id, _) = std::mem::take(&mut self.login);
        self.ack(id, Ack { heartbeat_ms, ..Ack::default() }, &mut wire.output);
        self.chunks = (!visit.is_exempt()).then(ChunkBudget::new);
        self.courier = Some(Courier::start(enrolment.gateway.clone(), enrolment.link.clone()));
        Ok(enrolment)
    }

    fn heartbeat(config: &Config) -> &heartbeat::Settings {
        &config.device_heartbeat
    }

    fn decode(
        &mut self,
        input: &mut BytesMut,
        config: &Config,
        logged_in: bool,
    ) -> Result<Option<Self::Request>, Ending> {
        let frame =
            Frame::decode(input, if logged_in { MAX_BODY_BYTES } else { LOGIN_BYTES }).map_err(|violation| {
                match violation {
                    Violation::Magic => Close::new(CloseReason::ProtocolError, "the frame does not start with 0xCAFE"),
                    Violation::TooLarge if logged_in => {
                        Close::new(CloseReason::TooLarge, "the frame's body is larger than 1 MiB")
                    }
                    Violation::TooLarge => {
                        Close::new(CloseReason::TooLarge, "before the login, a frame's body is at most 2 KiB")
                    }
                }
            })?;
        Ok(frame.map(|frame| (frame.request_id, self.interpret(frame, config))))
    }

    fn has_own_budget((_, request): &Self::Request) -> bool {
        matches!(request, Request::Chunk(_) | Request::EarlyChunk(_))
    }

    fn dispatch(&mut self, (id, request): Self::Request, peer: Peer) -> Result<(), Ending> {
        self.serve(id, request, peer)
    }

    fn encode(&mut self, frame: Bytes, output: &mut Vec<u8>) {
        let Ok(DeviceFrame { id, body: Some(body) }) = DeviceFrame::decode(frame) else { return };
        match body {
            Body::Reply(reply) => {
                self.ack(id, Ack { seq: v1::Ack::try_from(reply).ok().map(|ack| ack.seq), ..Ack::default() }, output)
            }
            Body::Ack(ack) => self.ack(id, ack, output),
            Body::Error(error) => self.error(id, error.into(), output),
            Body::Chunk(chunk) => self.write(kind::CHUNK, id, self.version.encode(&chunk), output),
            Body::Command(event) => self.command(event, output),
            Body::SyncNeeded(_) => self.courier.iter().for_each(Courier::wake),
        }
    }

    fn ping(&mut self, output: &mut Vec<u8>) {
        self.write(kind::HEARTBEAT, 0, Vec::new(), output);
    }

    fn farewell(&mut self, ending: &Ending, output: &mut Vec<u8>) {
        if let Ending::ByServer(close, _) = ending {
            let (id, code) = self.login;
            let code = code
                .or((close.reason() == CloseReason::TokenRevoked).then_some("revoked"))
                .map_or_else(|| close.reason().name(), Into::into);
            let message = if code == "revoked" {
                "the device has been disabled or given a new secret".into()
            } else {
                close.message.clone()
            };
            self.error(
                id,
                device::Error { code, message, retry_after_ms: close.retry_after_ms, ..device::Error::default() },
                output,
            );
        }
    }
}

impl Device {
    fn write(&self, kind: u8, request_id: u64, body: Vec<u8>, output: &mut Vec<u8>) {
        Frame { version: self.version as u8, kind, request_id, body: body.into() }.encode(output);
    }

    fn ack(&self, id: u64, ack: Ack, output: &mut Vec<u8>) {
        self.write(kind::ACK, id, self.version.encode(&Ack { server_time: now_ms(), ..ack }), output);
    }

    fn error(&self, id: u64, error: device::Error, output: &mut Vec<u8>) {
        self.write(kind::ERROR, id, self.version.encode(&device::Error { server_time: now_ms(), ..error }), output);
    }

    /// Its lifetime is worked out at this last moment, and one that has run out is not written.
    fn command(&self, event: v1::Event, output: &mut Vec<u8>) {
        let Some(Kind::Command(command)) = event.content.and_then(|content| content.kind) else { return };
        let Ok(ttl_ms @ 1..) = u64::try_from(command.expires_at - now_ms()) else { return };
        let files = command.files.into_iter().map(|v1::Attachment { id, name, size, sha256, .. }| device::File {
            id,
            name,
            size,
            sha256,
        });
        let command = device::Command { id: event.id, data: command.data.into(), ttl_ms, files: files.collect() };
        self.write(kind::COMMAND, event.seq | COMMAND_BIT, self.version.encode(&command), output);
    }
}
