//! What a device's frames ask for. Both versions end up as the same requests.

use std::time::Duration;

use im_core::codec::device::{Frame, kind};
use im_proto::{
    device::{self, Ack, Chunk, Priority, Version},
    internal::{CommandResult, DeviceCall, RawReport, call, device_call::Kind},
    v1::{Close, CloseReason, Error, ErrorCode},
};
use im_runtime::Config;

use super::Device;
use crate::{
    session::{Ending, Peer, QUERY_WEIGHT},
    upstream::Request as Forwarded,
};

pub(crate) enum Request {
    Login(device::Login),
    Heartbeat,
    Report(RawReport),
    Result(CommandResult),
    Chunk(Chunk),
    /// A chunk that came before its budget had room.
    EarlyChunk(Error),
    /// The answer to the server's heartbeat.
    Nothing,
    UnknownVersion,
    Refused(Error),
}

pub(super) fn unknown_version() -> device::Error {
    device::Error {
        code: CloseReason::UnsupportedVersion.name(),
        message: "this server speaks versions 1 and 2".into(),
        supported_versions: Version::ALL.map(|version| version as u32).into(),
        ..device::Error::default()
    }
}

impl Device {
    pub(super) fn interpret(&mut self, frame: Frame, config: &Config) -> Request {
        let Frame { version, kind, request_id, body } = frame;
        let Some(version) = Version::from_number(version.into()) else { return Request::UnknownVersion };
        self.version = version;
        let (size, limit) = (body.len(), config.devices.max_body_bytes);
        if size > limit && kind != kind::CHUNK {
            return Request::Refused(Error::new(ErrorCode::TooLarge, format!("the body is larger than {limit} bytes")));
        }
        let finish = |ok, result| Request::Result(CommandResult { seq: request_id & !super::COMMAND_BIT, ok, result });
        let request = match kind {
            kind::LOGIN => version.decode(body).map(Request::Login),
            kind::HEARTBEAT => Ok(Request::Heartbeat),
            kind::REPORT => version.decode(body.clone()).map(|device::Report { boot_id, priority, .. }| {
                Request::Report(RawReport { boot_id, request_id, priority, version: version as u32, raw: body })
            }),
            kind::ACK | kind::ERROR if request_id & super::COMMAND_BIT == 0 => Ok(Request::Nothing),
            kind::ACK => version.decode(body).map(|outcome: device::Outcome| {
                finish(
                    outcome.ok.unwrap_or(true),
                    if outcome.result.is_empty() { String::new() } else { version.to_json(&outcome.result) },
                )
            }),
            kind::ERROR => version.decode(body).map(|error: device::Error| {
                // JSON can make text six times as long, and an event must fit NATS.
                let [code, message] = [&error.code, &error.message].map(|text| &text[..text.floor_char_boundary(4096)]);
                finish(false, serde_json::json!({ "code": code, "message": message }).to_string())
            }),
            kind::CHUNK => version.decode(body).map(|chunk| match &mut self.chunks {
                Some(budget) => budget.admit(chunk, size, config.devices.file_bytes_per_second),
                None => Request::Chunk(chunk),
            }),
            other => Err(format!("a device does not send frames of type {other}")),
        };
        request.unwrap_or_else(|why| Request::Refused(Error::new(ErrorCode::Invalid, why)))
    }

    pub(super) fn serve(&mut self, id: u64, request: Request, peer: Peer) -> Result<(), Ending> {
        let Peer { gateway, link, output, refusal } = peer;
        let counters = &gateway.metrics.requests;
        let (counter, call) = match request {
            Request::Login(_) => return Err(Close::new(CloseReason::ProtocolError, "already logged in").into()),
            Request::Nothing => return Ok(()),
            Request::Heartbeat => {
                counters.ping.inc();
                output.into_iter().for_each(|output| self.ack(id, Ack::default(), output));
                return Ok(());
            }
            Request::UnknownVersion => {
                output.into_iter().for_each(|output| self.error(id, unknown_version(), output));
                return Ok(());
            }
            Request::Refused(error) => (&counters.unknown, Err(error)),
            Request::EarlyChunk(error) => (&counters.chunk, Err(error)),
            // A throttled device is still slowed, but its alarms and its answers get through.
            Request::Report(report) => {
                let priority = report.priority();
                (
                    &counters.report,
                    refusal
                        .filter(|_| priority != Priority::Alarm)
                        .map_or(Ok((Kind::Report(report), 1, priority)), Err),
                )
            }
            Request::Result(result) => (&counters.result, Ok((Kind::Result(result), 1, Priority::Normal))),
            // More chunks at once would fill the outbox ahead of commands.
            Request::Chunk(_) if link.state.lock().in_flight >= 2 * QUERY_WEIGHT => (
                &counters.chunk,
                Err(Error::new(ErrorCode::RateLimited, "too many chunks at once")
                    .retry_after(Duration::from_millis(50))),
            ),
            Request::Chunk(chunk) => (&counters.chunk, Ok((Kind::Chunk(chunk), QUERY_WEIGHT, Priority::Low))),
        };
        counter.inc();
        match call {
            Ok((kind, weight, priority)) => {
                let (kind, queue_percent) =
                    (call::Kind::Device(DeviceCall { kind: Some(kind) }), priority.queue_percent());
                gateway.forward(link, Forwarded { frame_id: id, kind, weight, queue_percent, traceparent: "" });
            }
            Err(error) => gateway.reply(link, 0, &[gateway.error_frame(id, error)]),
        }
        Ok(())
    }
}
