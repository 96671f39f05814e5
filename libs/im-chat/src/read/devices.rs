//! What the backend reads about devices.

use im_proto::{
    ConversationId,
    v1::{CommandState, DeviceCommand, ErrorCode, content::Kind},
};

use crate::{
    Facts,
    outcome::{Outcome, check_id, parse, refuse},
    records::Device,
    write::devices::finish_id,
};

#[derive(Debug, Clone)]
pub struct CommandStatus {
    pub command: DeviceCommand,
    pub created_at: i64,
    pub state: CommandState,
    /// JSON, or empty.
    pub result: String,
}

pub(super) fn device<'a>(facts: &'a Facts, id: &str) -> Outcome<&'a Device> {
    check_id("id", id)?;
    facts.devices.get(id.to_owned())?.as_ref().map_or_else(|| refuse(ErrorCode::NotFound, "no such device"), Ok)
}

pub(super) fn command(facts: &Facts, device_id: &str, id: &str) -> Outcome<CommandStatus> {
    let (device, event) = (device(facts, device_id), facts.events_by_id.get(parse("command", id)?));
    let (device, log) = (device?, ConversationId::device(device_id));
    let found =
        event?.as_ref().filter(|event| event.conversation == log).and_then(|event| Some((event, event.body.kind()?)));
    let Some((event, Kind::Command(command))) = found else { return refuse(ErrorCode::NotFound, "no such command") };
    let (state, result) = match device.commands.iter().find(|open| open.seq == event.seq) {
        // Also past its time: until the sweep has ended it, the device's ack still counts.
        Some(open) => (if open.delivered { CommandState::Delivered } else { CommandState::Queued }, String::new()),
        None => match facts.events_by_id.get(finish_id(log, event.seq))?.as_ref().and_then(|event| event.body.kind()) {
            Some(Kind::CommandFinished(finished)) => (finished.state(), finished.result.clone()),
            _ => (CommandState::Unspecified, String::new()),
        },
    };
    Ok(CommandStatus { command: command.clone(), created_at: event.body.at, state, result })
}

/// A log's times never go back, so a search by halves finds a time without an index.
pub(super) fn seek(facts: &Facts, id: ConversationId, at: i64) -> Outcome<u64> {
    let Some(log) = facts.conversations.get(id)? else { return Ok(0) };
    let (mut before, mut at_most) = (log.expired, if at <= log.oldest_at { log.expired } else { log.last_seq });
    while before < at_most {
        let middle = (before + at_most).div_ceil(2);
        match facts.events.get((id, middle))? {
            Some(event) if event.body.at >= at => at_most = middle - 1,
            _ => before = middle,
        }
    }
    Ok(before)
}
