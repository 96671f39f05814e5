//! The app's requests other than sends. All but signals are retried until their time is up.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use im_proto::v1::{Error, ErrorCode, Query, Reply, Users, client_frame::Body, query};

use super::{Responder, Transmit, query_body, retry_at};

const MAX_WAITING: usize = 10_000;

pub(super) struct Calls {
    waiting: VecDeque<Call>,
    timeout: Duration,
    watched: Option<Users>,
}

struct Call {
    body: Body,
    responder: Option<Responder<Reply>>,
    frame_id: Option<u64>,
    not_before: Instant,
    deadline: Instant,
}

impl Call {
    /// Which calls it shares the connection with, and how many of those may be in flight. Those that
    /// change something go one at a time, so that a retry cannot undo a later one.
    fn lane(&self) -> (usize, usize) {
        match &self.body {
            Body::Signal(_) => (0, 64),
            Body::Query(Query { kind: Some(query::Kind::Watch(_)) }) => (1, 1),
            Body::Query(_) => (2, 2),
            _ => (3, 1),
        }
    }

    fn conclude(self, outcome: Result<Reply, Error>) {
        if let Some(responder) = self.responder {
            let _ = responder.send(outcome);
        }
    }
}

fn offline() -> Error {
    Error::unavailable("there is no connection")
}

impl Calls {
    pub fn new(timeout: Duration) -> Self {
        Self { waiting: VecDeque::new(), timeout, watched: None }
    }

    pub fn push(&mut self, body: Body, responder: Option<Responder<Reply>>, online: bool, now: Instant) {
        if let Body::Query(Query { kind: Some(query::Kind::Watch(users)) }) = &body {
            self.watched = Some(users.clone());
        }
        let call = Call { body, responder, frame_id: None, not_before: now, deadline: now + self.timeout };
        if self.waiting.len() >= MAX_WAITING {
            call.conclude(Err(Error::new(ErrorCode::Full, "too many requests are waiting")));
        } else if matches!(call.body, Body::Signal(_)) && !online {
            call.conclude(Err(offline()));
        } else {
            self.waiting.push_back(call);
        }
    }

    pub fn connected(&mut self, now: Instant) {
        if let Some(users) = self.watched.clone() {
            self.push(query_body(query::Kind::Watch(users)), None, true, now);
        }
    }

    pub fn disconnected(&mut self) {
        for mut call in std::mem::take(&mut self.waiting) {
            call.frame_id = None;
            match call.body {
                Body::Signal(_) => call.conclude(Err(offline())),
                _ => self.waiting.push_back(call),
            }
        }
    }

    pub fn transmit(&mut self, transmit: &mut Transmit) {
        let (mut ahead, mut index) = ([0; 4], 0);
        while let Some(call) = self.waiting.get_mut(index) {
            let (lane, width) = call.lane();
            if ahead[lane] < width && call.frame_id.is_none() && transmit.is_due(call.not_before) {
                match transmit.send(call.body.clone()) {
                    Ok(id) => call.frame_id = Some(id),
                    Err(error) => {
                        self.waiting.remove(index).into_iter().for_each(|call| call.conclude(Err(error.clone())));
                        continue;
                    }
                }
            }
            ahead[lane] += 1;
            index += 1;
        }
    }

    pub fn awaits(&self, id: u64) -> bool {
        self.waiting.iter().any(|call| call.frame_id == Some(id))
    }

    pub fn answered(&mut self, id: u64, outcome: Result<Reply, Error>, now: Instant) {
        let Some(index) = self.waiting.iter().position(|call| call.frame_id == Some(id)) else { return };
        let call = &mut self.waiting[index];
        let retry = outcome.as_ref().err().and_then(|error| retry_at(error, now));
        match retry.filter(|at| *at < call.deadline && !matches!(call.body, Body::Signal(_))) {
            Some(at) => (call.frame_id, call.not_before) = (None, at),
            None => drop(self.waiting.remove(index).map(|call| call.conclude(outcome))),
        }
    }

    /// Fails those whose time is up, and returns when the next one's is.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        while let Some(call) = self.waiting.pop_front_if(|call| call.deadline <= now) {
            call.conclude(Err(Error::unavailable("no answer in time")));
        }
        self.waiting.front().map(|call| call.deadline)
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }
}
