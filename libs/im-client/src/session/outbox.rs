//! Sends, from the app's call to their ack.
//!
//! They are pipelined. Each names the unacked one before it in its conversation, and the server
//! refuses it until that one is stored. After a retryable refusal, all start again from the oldest.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    time::Instant,
};

use im_proto::{
    ConversationId,
    v1::{Ack, Error, ErrorCode, Send, command},
};
use prost::Message as _;

use super::{
    Responder, Transmit, command_body,
    records::{SEND, Unsaved},
    retry_at,
};

/// Both leave the server room to read this client's other requests.
const WINDOW: usize = 128;
const WINDOW_BYTES: usize = 256 * 1024;

pub(super) struct Outbox {
    queue: VecDeque<Queued>,
    /// How many at the front have gone out since the last fresh start.
    sent: usize,
    in_flight: usize,
    in_flight_bytes: usize,
    restart_at: Option<Instant>,
    next_number: u64,
    limit: usize,
    restored: Vec<(Send, Result<Ack, Error>)>,
}

struct Queued {
    number: u64,
    send: Send,
    /// The app chose its id, so it may have been stored long ago.
    may_repeat: bool,
    /// Worked out when it first goes out, since it depends on who the user is.
    conversation: Option<ConversationId>,
    frame_id: Option<u64>,
    /// `None` for one that was restored from storage.
    responder: Option<Responder<Ack>>,
}

impl Outbox {
    pub fn restore(stored: &BTreeMap<String, Vec<u8>>, limit: usize) -> io::Result<Self> {
        let mut queue = VecDeque::new();
        for (number, value) in stored.iter().filter_map(|(key, value)| Some((key.strip_prefix(SEND)?, value))) {
            let (number, send) =
                (u64::from_str_radix(number, 16).map_err(io::Error::other)?, Send::decode(&value[..])?);
            queue.push_back(Queued {
                number,
                send,
                may_repeat: true,
                conversation: None,
                frame_id: None,
                responder: None,
            });
        }
        let next_number = queue.back().map_or(0, |last| last.number + 1);
        Ok(Self {
            queue,
            sent: 0,
            in_flight: 0,
            in_flight_bytes: 0,
            restart_at: None,
            next_number,
            limit,
            restored: Vec::new(),
        })
    }

    pub fn push(&mut self, send: Send, may_repeat: bool, responder: Responder<Ack>, unsaved: &mut Unsaved) {
        if self.queue.len() >= self.limit {
            return drop(responder.send(Err(Error::new(ErrorCode::Full, "too many sends are waiting for their ack"))));
        }
        let number = self.next_number;
        self.next_number += 1;
        unsaved.put(format_args!("{SEND}{number:016x}"), Some(&send));
        self.queue.push_back(Queued {
            number,
            send,
            may_repeat,
            conversation: None,
            frame_id: None,
            responder: Some(responder),
        });
    }

    pub fn transmit(&mut self, user: &str, transmit: &mut Transmit, unsaved: &mut Unsaved) {
        if let Some(at) = self.restart_at {
            if self.in_flight > 0 || !transmit.is_due(at) {
                return;
            }
            (self.restart_at, self.sent) = (None, 0);
        }
        while self.sent < self.queue.len().min(WINDOW) && self.in_flight_bytes < WINDOW_BYTES {
            let next = &mut self.queue[self.sent];
            next.conversation = match next.send.to.as_str() {
                "" => next.send.conversation.parse().ok(),
                peer => Some(ConversationId::direct(user, peer)),
            };
            let (conversation, mut send) = (next.conversation, next.send.clone());
            let precedes =
                |other: &&Queued| other.conversation == conversation && other.send.client_msg_id != send.client_msg_id;
            let mut earlier = self.queue.range(..self.sent).rev().filter(precedes);
            if let Some(previous) = earlier.next().filter(|_| conversation.is_some()) {
                // That a repeat is stored says nothing about the send before it.
                if previous.may_repeat && earlier.next().is_some() {
                    return;
                }
                // An id that the server would refuse fails its own send, and must not fail this one.
                if im_proto::check_id(&previous.send.client_msg_id).is_err() {
                    return;
                }
                send.previous.clone_from(&previous.send.client_msg_id);
            }
            match transmit.send(command_body(command::Kind::Send(send))) {
                Ok(id) => {
                    self.queue[self.sent].frame_id = Some(id);
                    self.in_flight_bytes += self.queue[self.sent].send.encoded_len();
                    (self.sent, self.in_flight) = (self.sent + 1, self.in_flight + 1);
                }
                Err(error) => self.conclude(self.sent, Err(error), unsaved),
            }
        }
    }

    pub fn awaits(&self, id: u64) -> bool {
        self.position(id).is_some()
    }

    pub fn answered(&mut self, id: u64, outcome: Result<Ack, Error>, now: Instant, unsaved: &mut Unsaved) {
        let Some(index) = self.position(id) else { return };
        self.queue[index].frame_id = None;
        self.in_flight_bytes -= self.queue[index].send.encoded_len();
        self.in_flight -= 1;
        match outcome.as_ref().err().and_then(|error| retry_at(error, now)) {
            Some(at) => self.restart_at = self.restart_at.max(Some(at)),
            None => {
                self.sent -= 1;
                self.conclude(index, outcome, unsaved);
            }
        }
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.queue.range(..self.sent).position(|queued| queued.frame_id == Some(id))
    }

    fn conclude(&mut self, index: usize, outcome: Result<Ack, Error>, unsaved: &mut Unsaved) {
        let Some(Queued { number, send, responder, .. }) = self.queue.remove(index) else { return };
        unsaved.put(format_args!("{SEND}{number:016x}"), None::<&Send>);
        match responder {
            Some(responder) => drop(responder.send(outcome)),
            None => self.restored.push((send, outcome)),
        }
    }

    pub fn take_restored(&mut self) -> Vec<(Send, Result<Ack, Error>)> {
        std::mem::take(&mut self.restored)
    }

    pub fn is_waiting(&self) -> bool {
        self.in_flight > 0
    }

    pub fn disconnected(&mut self) {
        self.queue.range_mut(..self.sent).for_each(|queued| queued.frame_id = None);
        (self.sent, self.in_flight, self.in_flight_bytes) = (0, 0, 0);
    }

    /// Ends the app's waiting. The sends stay in the storage.
    pub fn abandon(&mut self) {
        self.disconnected();
        self.queue.clear();
    }
}
