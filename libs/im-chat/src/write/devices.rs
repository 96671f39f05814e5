//! Devices. Each has a row, with its secret and its open commands, and a log that only the backend reads.

use im_proto::{
    ConversationId, EventId, FileId, UserId,
    internal::{CommandResult, Disconnect, Frame, OpenCommands, RawReport, change::Control},
    v1::{self, CloseReason, CommandState, Error, ErrorCode, content::Kind},
};
use prost::Message as _;

use super::{Done, Extra, Operation, Write, draft::Draft, files, send::ack};
use crate::{
    Facts,
    limits::{ATTACHMENTS, LOGIN_WINDOW_MS, OPEN_COMMANDS, PAGE_BYTES},
    outcome::{Outcome, at_most, check_id, check_optional_id, ensure, gather, invalid, refuse},
    records::{Conversation, Device, File, Logged, OpenCommand},
};

const REMEMBERED_LOGINS: usize = 256;
const COMMANDS_PER_ANSWER: usize = 16;

#[derive(Debug, Clone)]
pub enum Request {
    /// These two carry the new secret.
    Register(im_auth::Secret),
    Rekey(im_auth::Secret),
    Disable(bool),
    Command(NewCommand),
    ExpireCommands,
    /// From here on, by the device or its gateway. A login has its timestamp and signature.
    LogIn(i64, im_auth::Secret),
    Report(RawReport),
    CommandsAfter(u64),
    Finish(CommandResult),
    Uploaded(FileId),
    Offline(i64),
}

#[derive(Debug, Clone)]
pub struct NewCommand {
    pub client_msg_id: String,
    pub data: String,
    pub ttl_ms: i64,
    pub key: String,
    pub files: Vec<FileId>,
}

pub(crate) fn principal(device: &str) -> Result<UserId, Error> {
    UserId::device(device).map_err(|error| invalid(format!("the device's id {error}")))
}

impl Write {
    pub fn device(id: &str, request: Request) -> Result<Self, Error> {
        principal(id)?;
        match &request {
            Request::Report(report) => check_id("boot_id", &report.boot_id)?,
            Request::Command(command) => {
                check_id("client_msg_id", &command.client_msg_id)?;
                check_optional_id("key", &command.key)?;
                at_most("files", command.files.len(), ATTACHMENTS)?;
            }
            _ => {}
        }
        Ok(Self::new(Operation::Device(id.to_owned(), request)))
    }
}

// What makes each kind of event unique in a device's log.

fn report_id(log: ConversationId, report: &RawReport) -> EventId {
    EventId::new(log, "report", &format!("{} {}", report.request_id, report.boot_id))
}

pub(crate) fn finish_id(log: ConversationId, command_seq: u64) -> EventId {
    EventId::new(log, "finish", &command_seq.to_string())
}

impl Request {
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Report(report) => 1 + report.raw.len() / 2048,
            Self::Command(command) => 1 + command.data.len() / 2048,
            Self::Finish(result) => 1 + result.result.len() / 2048,
            _ => 1,
        }
    }

    pub(super) fn want(&self, facts: &Facts, id: &str) {
        let log = ConversationId::device(id);
        facts.conversations.want(log);
        match self {
            Self::Report(report) => facts.events_by_id.want(report_id(log, report)),
            _ => facts.devices.want(id.to_owned()),
        }
    }

    /// Everything that can refuse, or miss a fact, comes before the first change to the draft.
    pub(super) fn decide(&self, draft: &mut Draft, id: &str, request: &Write) -> Outcome<Done> {
        let log = ConversationId::device(id);
        let conversation = draft
            .conversation(log)?
            .cloned()
            .unwrap_or(Conversation { is_device_log: true, ..Conversation::default() });
        let mut desk = Desk { draft, id, log, conversation, traceparent: &request.traceparent };
        if let Self::Report(report) = self {
            let content = v1::DeviceReport { device: id.to_owned(), version: report.version, raw: report.raw.clone() };
            return desk.append_once(report_id(log, report), Kind::Report(content));
        }
        let now = desk.draft.now;
        let before = match (desk.draft.device(id)?, self) {
            (Some(_), Self::Register(_)) => return refuse(ErrorCode::Conflict, "there is a device with this id"),
            (Some(device), _) => device.clone(),
            (None, Self::Register(_)) => Device::default(),
            (None, Self::LogIn(..)) => return refuse(ErrorCode::Unauthenticated, WRONG_SIGNATURE),
            (None, _) => return refuse(ErrorCode::NotFound, "no such device"),
        };
        let (mut device, mut done) = (before.clone(), Done::default());
        match self {
            Self::Register(secret) => {
                (device.secret, device.created_at) = (secret.expose().to_owned(), now);
                desk.draft.put_conversation(log, desk.conversation.clone());
            }
            Self::Rekey(secret) => {
                desk.disconnect()?;
                (device.secret, device.rekeyed_at) = (secret.expose().to_owned(), now);
            }
            Self::Disable(disabled) => {
                if *disabled {
                    desk.disconnect()?;
                }
                device.disabled = *disabled;
            }
            Self::LogIn(timestamp, signature) => log_in(&mut device, id, *timestamp, signature.expose(), now)?,
            Self::Command(command) => done = desk.command(&mut device, command)?,
            Self::CommandsAfter(seq) => done.extra = Extra::Commands(desk.deliver(&mut device, *seq)?),
            Self::Finish(result) => match device.commands.iter().position(|command| command.seq == result.seq) {
                Some(index) => {
                    let state = if result.ok { CommandState::Done } else { CommandState::Failed };
                    desk.finish(device.commands.remove(index), state, result.result.clone());
                }
                None => ensure(
                    desk.draft.event_by_id(finish_id(log, result.seq))?.is_some(),
                    ErrorCode::NotFound,
                    "no such command",
                )?,
            },
            Self::ExpireCommands => {
                let expired: Vec<_> = device.commands.extract_if(.., |command| command.expires_at <= now).collect();
                done.extra = Extra::CommandsExpired(expired.len() as u64);
                expired.into_iter().for_each(|command| desk.finish(command, CommandState::Expired, String::new()));
            }
            Self::Uploaded(file) => done = desk.uploaded(*file)?,
            Self::Offline(at) => {
                let content = Kind::DeviceOffline(v1::DeviceOffline { device: id.to_owned(), last_seen: *at });
                done = desk.append_once(EventId::new(log, "offline", &at.to_string()), content)?;
                device.last_seen = device.last_seen.max(*at);
            }
            Self::Report(_) => {}
        }
        if device != before {
            desk.draft.devices.insert(id.to_owned(), device);
        }
        Ok(done)
    }
}

/// Also the answer for a device that does not exist, so that strangers cannot tell.
const WRONG_SIGNATURE: &str = "the device or its signature is wrong";

fn log_in(device: &mut Device, id: &str, timestamp: i64, signature: &str, now: i64) -> Outcome<()> {
    let text = im_auth::signature::device_login_text(id, timestamp);
    ensure(
        im_auth::signature::verify_hex(&device.secret, &text, signature),
        ErrorCode::Unauthenticated,
        WRONG_SIGNATURE,
    )?;
    ensure(!device.disabled, ErrorCode::Forbidden, "the device is disabled")?;
    ensure(
        timestamp.abs_diff(now) <= LOGIN_WINDOW_MS as u64,
        ErrorCode::TooLate,
        "the timestamp is more than 5 minutes off",
    )?;
    let (Err(place), true) = (device.logins.binary_search(&timestamp), timestamp > device.login_floor) else {
        return refuse(ErrorCode::Conflict, "the timestamp has been used");
    };
    device.logins.insert(place, timestamp);
    let stale = device.logins.partition_point(|used| *used < now - LOGIN_WINDOW_MS);
    let forgotten = device.logins.drain(..stale.max(device.logins.len().saturating_sub(REMEMBERED_LOGINS))).next_back();
    device.login_floor = forgotten.unwrap_or(device.login_floor);
    Ok(())
}

/// One device's log, within a draft.
struct Desk<'a, 'b> {
    draft: &'a mut Draft<'b>,
    id: &'a str,
    log: ConversationId,
    conversation: Conversation,
    traceparent: &'a str,
}

impl Desk<'_, '_> {
    fn append(&mut self, id: EventId, content: Kind) -> Done {
        let at = self.draft.now.max(self.conversation.active_at);
        self.conversation.advance(at);
        let body = v1::Event { at, content: Some(content.into()), ..v1::Event::default() };
        let event = Logged { conversation: self.log, seq: self.conversation.last_seq, id, messages_before: 0, body };
        let done = Done { reply: ack(&event), ..Done::default() };
        // It has no audience: this is for the journal, which the exports read.
        let frame = Frame { traceparent: self.traceparent.to_owned(), ..Frame::default() };
        self.draft.announce_event((self.log, event.seq), &self.conversation, frame);
        self.draft.put_conversation(self.log, self.conversation.clone());
        self.draft.append(event);
        done
    }

    fn first_ack(&self, id: EventId) -> Outcome<Option<Done>> {
        Ok(self.draft.event_by_id(id)?.map(|stored| Done { reply: ack(stored), ..Done::default() }))
    }

    fn append_once(&mut self, id: EventId, content: Kind) -> Outcome<Done> {
        Ok(self.first_ack(id)?.unwrap_or_else(|| self.append(id, content)))
    }

    fn disconnect(&mut self) -> Outcome<()> {
        let (user, reason) = (principal(self.id)?.to_string(), CloseReason::TokenRevoked.into());
        self.draft.order_gateways(Control::Disconnect(Disconnect {
            user,
            device: String::new(),
            reason,
            at: self.draft.now,
        }));
        Ok(())
    }

    fn command(&mut self, device: &mut Device, new: &NewCommand) -> Outcome<Done> {
        let id = EventId::new(self.log, "command", &new.client_msg_id);
        if let Some(done) = self.first_ack(id)? {
            return Ok(done);
        }
        let files = gather(new.files.iter().map(|&id| match self.draft.file(id)? {
            Some(file) if file.conversation.is_empty() && file.expires_at == File::KEPT => Ok(file.attachment(id)),
            _ => refuse(ErrorCode::NotFound, "no such file for devices"),
        }))?;
        let superseded = device.commands.iter().position(|command| !new.key.is_empty() && command.key == new.key);
        ensure(
            superseded.is_some() || device.commands.len() < OPEN_COMMANDS,
            ErrorCode::Full,
            "the device has too many open commands",
        )?;
        let (user, expires_at) = (principal(self.id)?.to_string(), self.draft.now + new.ttl_ms);

        if let Some(index) = superseded {
            self.finish(device.commands.remove(index), CommandState::Superseded, String::new());
        }
        let content = v1::DeviceCommand {
            device: self.id.to_owned(),
            data: new.data.clone(),
            expires_at,
            key: new.key.clone(),
            files,
        };
        let done = self.append(id, Kind::Command(content));
        let seq = self.conversation.last_seq;
        device.commands.push(OpenCommand {
            seq,
            id: id.to_string(),
            expires_at,
            key: new.key.clone(),
            delivered: false,
        });
        self.draft.nudge(vec![user]);
        Ok(done)
    }

    fn deliver(&self, device: &mut Device, after: u64) -> Outcome<OpenCommands> {
        let (now, mut room) = (self.draft.now, PAGE_BYTES);
        let mut due: Vec<_> =
            device.commands.iter_mut().filter(|command| command.seq > after && command.expires_at > now).collect();
        let loaded =
            gather(due.iter().take(COMMANDS_PER_ANSWER).map(|command| self.draft.event((self.log, command.seq))))?;
        let (mut events, mut taken) = (Vec::new(), 0);
        for (command, event) in due.iter_mut().zip(loaded) {
            if room == 0 {
                break;
            }
            room = room.saturating_sub(event.map_or(0, |event| event.body.encoded_len()));
            (command.delivered, taken) = (true, taken + 1);
            events.extend(event.map(Logged::event));
        }
        Ok(OpenCommands { events, more: taken < due.len() })
    }

    fn finish(&mut self, command: OpenCommand, state: CommandState, result: String) {
        let content =
            v1::CommandFinished { device: self.id.to_owned(), command: command.id, state: state.into(), result };
        self.append(finish_id(self.log, command.seq), Kind::CommandFinished(content));
    }

    fn uploaded(&mut self, id: FileId) -> Outcome<Done> {
        let file = files::complete(self.draft, id, &principal(self.id)?)?;
        if file.seq != 0 {
            return Ok(Done::default());
        }
        let content = Kind::DeviceFile(v1::DeviceFile { device: self.id.to_owned(), file: Some(file.attachment(id)) });
        let done = self.append(EventId::new(self.log, "file", &format!("{id} {}", file.folder)), content);
        self.draft.files.insert(id, File { seq: self.conversation.last_seq, expires_at: File::KEPT, ..file });
        Ok(done)
    }
}
