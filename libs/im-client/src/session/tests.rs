//! A session against a small server in memory, over a link that loses, repeats and reorders.

use std::collections::VecDeque;

use im_proto::{
    ConversationId,
    v1::{Content, ErrorCode, Event, reply},
};
use proptest::prelude::*;

use super::*;
use crate::{MemoryStorage, Storage as _};

struct Pair {
    session: Session,
    storage: MemoryStorage,
    now: Instant,
    log: Vec<Event>,
    to_server: VecDeque<ClientFrame>,
    to_client: VecDeque<ServerFrame>,
    handed: Vec<u64>,
}

fn conversation() -> String {
    ConversationId::direct("alice", "bob").to_string()
}

impl Pair {
    fn new() -> Self {
        let session = Session::new(&Options::new("", ""), Some(BTreeMap::new())).unwrap();
        let (storage, log, to_server, to_client, handed) = Default::default();
        let mut pair = Self { session, storage, now: Instant::now(), log, to_server, to_client, handed };
        pair.reconnect();
        pair
    }

    fn reconnect(&mut self) {
        self.session.closed(Close::default());
        (self.to_server, self.to_client) = Default::default();
        self.session.opened("token".into(), self.now);
    }

    fn restart(&mut self) {
        self.session.finish(self.now);
        self.storage.save(&self.session.take_unsaved()).unwrap();
        self.session = Session::new(&Options::new("", ""), self.storage.load().ok()).unwrap();
        self.reconnect();
    }

    fn send(&mut self, id: usize) {
        let send = v1::Send {
            to: "bob".into(),
            client_msg_id: id.to_string(),
            content: Some(Content::text("x")),
            ..v1::Send::default()
        };
        self.session.send(send, id.is_multiple_of(3), oneshot::channel().0);
    }

    fn append(&mut self, sender: &str, client_msg_id: String) {
        let seq = self.log.len() as u64 + 1;
        self.log.push(Event {
            conversation: conversation(),
            seq,
            sender: sender.into(),
            client_msg_id,
            ..Event::default()
        });
        self.to_client.push_back(ServerFrame { id: 0, body: self.log.last().cloned().map(Body::Event) });
    }

    /// Serves one request, or refuses it as busy.
    fn serve(&mut self, index: usize, busy: bool) {
        use client_frame::Body as Request;
        let Some(ClientFrame { id, body: Some(request), .. }) = self.to_server.remove(index) else { return };
        let stored =
            |pair: &Self, id: &str| pair.log.iter().find(|event| event.client_msg_id == id).map(|event| event.seq);
        let reply = |kind| Body::Reply(Reply { kind: Some(kind) });
        let body = match request {
            Request::Login(_) => {
                self.to_client.clear();
                Body::Welcome(v1::Welcome {
                    user: "alice".into(),
                    ping_after_ms: 30_000,
                    max_request_bytes: 9999,
                    ..v1::Welcome::default()
                })
            }
            Request::Ping(_) => Body::Pong(Empty {}),
            _ if busy => Body::Error(Error::busy()),
            Request::Command(v1::Command { kind: Some(v1::command::Kind::Send(send)) }) => {
                if stored(self, &send.client_msg_id).is_none()
                    && (send.previous.is_empty() || stored(self, &send.previous).is_some())
                {
                    self.append("alice", send.client_msg_id.clone());
                }
                match stored(self, &send.client_msg_id) {
                    Some(seq) => reply(reply::Kind::Ack(Ack { conversation: conversation(), seq, ..Ack::default() })),
                    None => Body::Error(Error::new(ErrorCode::OutOfOrder, "").retry_after(Duration::from_millis(50))),
                }
            }
            Request::Query(v1::Query { kind: Some(query::Kind::Fetch(fetch)) }) => {
                let after = fetch.positions[0].after;
                let events: Vec<_> = self.log.iter().skip(after as usize).take(3).cloned().collect();
                let last_seq = after + events.len() as u64;
                let page = v1::Page { last_seq, events, more: last_seq < self.log.len() as u64, ..v1::Page::default() };
                reply(reply::Kind::Pages(v1::Pages { pages: vec![page] }))
            }
            _ => {
                let changed = v1::Conversation {
                    conversation: conversation(),
                    last_seq: self.log.len() as u64,
                    ..v1::Conversation::default()
                };
                reply(reply::Kind::Changes(v1::Changes { conversations: vec![changed], ..v1::Changes::default() }))
            }
        };
        self.to_client.push_back(ServerFrame { id, body: Some(body) });
    }

    fn deliver(&mut self, index: usize, lose_pushes: bool) {
        let welcomed = self.session.link.as_ref().is_some_and(|link| link.welcome.is_some());
        let Some(mut frame) = self.to_client.remove(if welcomed { index } else { 0 }) else { return };
        if matches!(frame.body, Some(Body::Event(_))) && lose_pushes {
            frame.body = Some(Body::SyncNeeded(Empty {}));
        }
        if welcomed || matches!(frame.body, Some(Body::Welcome(_))) {
            self.session.receive(frame, self.now).unwrap();
        }
    }

    fn tick(&mut self) {
        self.now += Duration::from_millis(60);
        match self.session.poll_transmit(self.now) {
            Ok((frames, _)) => self.to_server.extend(frames),
            Err(_) => self.reconnect(),
        }
    }

    fn take_update(&mut self) -> bool {
        let (update, _) = self.session.poll_update(Waker::noop(), self.now);
        if let Poll::Ready(Some(Update::Event(event))) = &update {
            self.handed.push(event.seq);
        }
        update.is_ready()
    }

    /// A link that works, for five seconds.
    fn settle(&mut self) {
        for _ in 0..83 {
            self.tick();
            (0..self.to_server.len()).for_each(|_| self.serve(0, false));
            (0..self.to_client.len()).for_each(|_| self.deliver(0, false));
            while self.take_update() {}
        }
    }
}

#[test]
fn a_silent_server_is_pinged_and_then_given_up() {
    let mut pair = Pair::new();
    pair.settle();
    pair.send(0);
    let sent_at = pair.now;
    pair.session.poll_transmit(sent_at).unwrap();
    let (frames, wake_at) = pair.session.poll_transmit(sent_at + SUSPICIOUS).unwrap();
    std::assert_matches!(frames[..], [ClientFrame { body: Some(client_frame::Body::Ping(_)), .. }]);
    assert_eq!(pair.session.poll_transmit(wake_at).unwrap_err().reason(), CloseReason::HeartbeatTimeout);
}

#[test]
fn an_app_that_stops_taking_updates_costs_bounded_memory_and_misses_nothing() {
    let mut pair = Pair::new();
    pair.settle();
    for _ in 0..3_200 {
        pair.append("bob", String::new());
        pair.deliver(0, false);
    }
    while pair.take_update() {}
    assert_eq!(pair.handed.len(), 2_048);
    pair.settle();
    assert!(pair.handed.into_iter().eq(1..=3_200));
}

#[test]
fn a_repeated_send_lets_nothing_overtake_the_send_before_it() {
    let mut pair = Pair::new();
    pair.send(0);
    pair.settle();
    [1, 0, 2].into_iter().for_each(|id| pair.send(id));
    pair.tick();
    pair.serve(0, true);
    pair.settle();
    assert_eq!(Vec::from_iter(pair.log.iter().map(|event| &*event.client_msg_id)), ["0", "1", "2"]);
}

#[test]
fn a_link_too_slow_for_a_page_is_given_more_time_with_each_try() {
    let (mut pair, mut patience) = (Pair::new(), Vec::new());
    for _ in 0..3 {
        pair.tick();
        pair.serve(0, false);
        pair.deliver(0, false);
        let started = pair.now;
        while let Ok((_, wake_at)) = pair.session.poll_transmit(pair.now) {
            pair.now = wake_at;
        }
        patience.push((pair.now - started).as_secs());
        pair.reconnect();
    }
    assert_eq!(patience, [15, 25, 45]);
}

#[test]
fn another_users_token_does_not_send_this_users_messages() {
    let mut pair = Pair::new();
    pair.settle();
    pair.reconnect();
    let welcome = Body::Welcome(v1::Welcome { user: "mallory".into(), ..v1::Welcome::default() });
    let close = pair.session.receive(ServerFrame { id: 0, body: Some(welcome) }, pair.now).unwrap_err();
    assert_eq!(close.recovery(), Recovery::NewToken);
}

proptest! {
    #[test]
    fn sends_are_stored_once_in_order_and_events_are_handed_over_once_in_order(
        steps in prop::collection::vec((0..20u8, 0..3usize, prop::bool::weighted(0.2)), 0..250),
    ) {
        let (mut pair, mut sent) = (Pair::new(), 0);
        for (step, index, fault) in steps {
            match step {
                0..3 => { pair.send(sent); sent += 1 }
                3 => pair.append("bob", String::new()),
                4..8 => pair.tick(),
                8..12 => pair.serve(index, fault),
                12..16 => pair.deliver(index, fault),
                16 if fault => pair.reconnect(),
                17 if fault => pair.restart(),
                _ => _ = pair.take_update(),
            }
        }
        pair.settle();
        let own = pair.log.iter().filter(|event| event.sender == "alice").map(|event| event.client_msg_id.parse::<usize>().unwrap());
        prop_assert_eq!(own.collect::<Vec<_>>(), (0..sent).collect::<Vec<_>>());
        prop_assert_eq!(&pair.handed, &(1..=pair.log.len() as u64).collect::<Vec<_>>());
    }
}
