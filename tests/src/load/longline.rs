//! Longline's client protocol, with no more than a benchmark needs.

use std::collections::HashMap;

use bytes::Bytes;
use im_proto::{
    ConversationId,
    v1::{self, Content, Empty, ServerFrame, client_frame, command, query, reply, server_frame::Body},
};
use prost::Message as _;

use super::{Dialect, Heard, Message, Seat, protobuf::text_at};
use crate::socket::{frame, login, request};

/// `ServerFrame.event.content.message.text`.
const PUSHED_TEXT: &[u32] = &[8, 7, 1, 1];

pub struct Longline {
    seat: Seat,
    token: String,
    /// Whether each message is answered with a delivered and read mark.
    receipts: bool,
    /// Makes `client_msg_id`s differ from those of an earlier fleet.
    run: u32,
    /// For each receiver, the last send that is not answered yet.
    unacked: HashMap<Option<usize>, u64>,
    sync_token: String,
    positions: HashMap<String, u64>,
}

impl Longline {
    /// The `id` with which the backend makes the group.
    pub const GROUP: &str = "everyone";

    pub fn new(seat: Seat, receipts: bool) -> Self {
        let (token, run) = (crate::token(&seat.user.to_string()), rand::random());
        let (unacked, sync_token, positions) = Default::default();
        Self { seat, token, receipts, run, unacked, sync_token, positions }
    }

    fn sync(&self) -> Message {
        ask(query::Kind::Sync(v1::Sync { token: self.sync_token.clone() }))
    }

    fn synced(&mut self, changes: v1::Changes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>) {
        self.sync_token = changes.token;
        let moved = changes.conversations.into_iter().filter_map(|found| {
            let after = self.positions.insert(found.conversation.clone(), found.last_seq)?;
            (after < found.last_seq).then_some(v1::Position { conversation: found.conversation, after })
        });
        match Vec::from_iter(moved) {
            positions if positions.is_empty() => hear(Heard::Ready),
            positions => out.push(ask(query::Kind::Fetch(v1::Fetch { positions }))),
        }
    }
}

fn ask(kind: query::Kind) -> Message {
    frame(0, client_frame::Body::Query(v1::Query { kind: Some(kind) }))
}

impl Dialect for Longline {
    fn endpoint(&self) -> (String, Option<&'static str>) {
        ("/ws".into(), None)
    }

    fn open(&mut self, out: &mut Vec<Message>) {
        self.run += 1;
        out.push(frame(0, login(&self.token, "load")));
    }

    fn send(&mut self, id: u64, to: Option<usize>, text: String, out: &mut Vec<Message>) {
        let name = |id| format!("{:08x}{id:016x}", self.run);
        let send = v1::Send {
            conversation: if to.is_some() { String::new() } else { ConversationId::group("", Self::GROUP).to_string() },
            to: to.map(|user| user.to_string()).unwrap_or_default(),
            client_msg_id: name(id),
            previous: self.unacked.insert(to, id).map(name).unwrap_or_default(),
            content: Some(Content::text(text)),
        };
        out.push(frame(id, request(command::Kind::Send(send))));
    }

    fn receive(&mut self, bytes: Bytes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>) {
        if self.seat.in_group
            && let Some(text) = text_at(&bytes, PUSHED_TEXT)
        {
            return hear(Heard::Text(text));
        }
        let ServerFrame { id, body } = ServerFrame::decode(bytes).unwrap();
        if id != 0 {
            self.unacked.retain(|_, unacked| *unacked != id);
        }
        match body.unwrap() {
            Body::Welcome(_) if self.seat.resumes.is_empty() => hear(Heard::Ready),
            Body::Welcome(_) => out.push(self.sync()),
            Body::Event(event) => {
                event.message().into_iter().for_each(|message| hear(Heard::Text(&message.text)));
                if self.receipts && event.sender.parse() != Ok(self.seat.user) {
                    let mark = v1::Mark { conversation: event.conversation, read: event.seq, ..v1::Mark::default() };
                    out.push(frame(0, request(command::Kind::Mark(mark))));
                    hear(Heard::ReceiptSent);
                }
            }
            Body::Reply(reply) => match reply.kind {
                Some(reply::Kind::Changes(changes)) => self.synced(changes, hear, out),
                Some(reply::Kind::Marks(_)) => hear(Heard::ReceiptStored),
                Some(reply::Kind::Pages(found)) => {
                    let events = found.pages.iter().flat_map(|page| &page.events);
                    events.filter_map(v1::Event::message).for_each(|message| hear(Heard::Text(&message.text)));
                    hear(Heard::Ready);
                }
                _ => hear(Heard::Answer(id, Ok(()))),
            },
            Body::Error(error) => {
                assert!(error.retry_after_ms > 0, "a refusal without a time to retry: {error}");
                hear(Heard::Answer(id, Err(error.message)));
            }
            Body::Ping(_) => out.push(frame(0, client_frame::Body::Pong(Empty {}))),
            _ => {}
        }
    }
}
