//! Delivered and read marks, merged so that a run of messages costs the server one write.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use im_proto::{
    ConversationId,
    v1::{Error, Event, Mark, Reply, command},
};

use crate::session::{Transmit, command_body, retry_at};

/// Long enough for an app that reads at once to get both marks into one request.
const SOON: Duration = Duration::from_millis(50);
/// Nobody is shown a group's deliveries as they happen, and every member sends them.
const IN_A_GROUP: Duration = Duration::from_secs(2);
const MAX_IN_FLIGHT: usize = 32;

pub(super) struct Receipts {
    report_delivery: bool,
    pub background: bool,
    waiting: HashMap<ConversationId, Owed>,
    in_flight: HashMap<u64, (ConversationId, Owed)>,
}

#[derive(Clone, Copy)]
struct Owed {
    delivered: u64,
    read: u64,
    /// `None` for at once.
    due_at: Option<Instant>,
}

impl Receipts {
    pub fn new(report_delivery: bool) -> Self {
        Self { report_delivery, background: false, waiting: HashMap::new(), in_flight: HashMap::new() }
    }

    pub fn restore(&mut self, id: ConversationId, read: u64) {
        if read > 0 {
            self.owe(id, Owed { delivered: 0, read, due_at: None });
        }
    }

    /// Returns whether a new mark is now waiting.
    pub fn delivered(&mut self, id: ConversationId, event: &Event, user: &str, now: Instant) -> bool {
        if !self.report_delivery || event.sender == user || event.message().is_none() {
            return false;
        }
        let is_new = !self.waiting.contains_key(&id);
        let delay = if is_new && id == ConversationId::direct(user, &event.sender) { SOON } else { IN_A_GROUP };
        self.owe(id, Owed { delivered: event.seq, read: 0, due_at: Some(now + delay) });
        is_new
    }

    pub fn read(&mut self, id: ConversationId, seq: u64, now: Instant) {
        self.owe(id, Owed { delivered: 0, read: seq, due_at: Some(now + SOON) });
    }

    fn owe(&mut self, id: ConversationId, more: Owed) {
        let owed = self.waiting.entry(id).or_insert(more);
        *owed = Owed {
            delivered: owed.delivered.max(more.delivered),
            read: owed.read.max(more.read),
            due_at: owed.due_at.min(more.due_at),
        };
    }

    pub fn transmit(&mut self, transmit: &mut Transmit, all: bool) {
        let room = if all { usize::MAX } else { MAX_IN_FLIGHT.saturating_sub(self.in_flight.len()) };
        let due = self.waiting.extract_if(|_, owed| all || owed.due_at.is_none_or(|at| transmit.is_due(at)));
        for (id, owed) in due.take(room).collect::<Vec<_>>() {
            let mark = Mark {
                conversation: id.to_string(),
                delivered: owed.delivered,
                read: owed.read,
                background: self.background,
                ..Mark::default()
            };
            self.in_flight
                .extend(transmit.send(command_body(command::Kind::Mark(mark))).map(|frame_id| (frame_id, (id, owed))));
        }
    }

    /// Returns the read mark that needs keeping no longer.
    pub fn answered(
        &mut self,
        frame_id: u64,
        outcome: &Result<Reply, Error>,
        now: Instant,
    ) -> Option<(ConversationId, u64)> {
        let (id, owed) = self.in_flight.remove(&frame_id)?;
        let Some(at) = outcome.as_ref().err().and_then(|error| retry_at(error, now)) else {
            return Some((id, owed.read));
        };
        self.owe(id, Owed { due_at: Some(at), ..owed });
        None
    }

    pub fn disconnected(&mut self) {
        std::mem::take(&mut self.in_flight).into_values().for_each(|(id, owed)| self.owe(id, owed));
    }

    pub fn clear(&mut self) {
        (self.waiting, self.in_flight) = Default::default();
    }
}
