//! A client's duties, as `docs/protocol.md` states them, without I/O and on the caller's clock.

mod calls;
mod inbox;
mod log;
mod outbox;
mod records;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use im_proto::{
    PROTOCOL_VERSION, Recovery,
    v1::{
        self, Ack, ClientFrame, Close, CloseReason, Empty, Error, Reply, ServerFrame, client_frame, query,
        server_frame::Body,
    },
};
use tokio::sync::oneshot;

use self::{calls::Calls, log::Log, outbox::Outbox, records::Unsaved};
use crate::{Entry, Options, Update};

/// With a request unanswered, this much silence gets a ping. After a ping, twice this is a dead link.
const SUSPICIOUS: Duration = Duration::from_secs(5);

type Responder<T> = oneshot::Sender<Result<T, Error>>;

pub(crate) fn random_id() -> String {
    format!("{:024x}", rand::random::<u128>() >> 32)
}

pub(crate) struct Session {
    instance: String,
    compression: bool,
    link: Option<Link>,
    next_id: u64,
    outbox: Outbox,
    calls: Calls,
    log: Log,
    unsaved: Unsaved,
    finished: bool,
}

struct Link {
    /// The one that the server last accepted, or is being asked to.
    token: String,
    /// A token offered with this frame id.
    refreshing: Option<(u64, String)>,
    welcome: Option<v1::Welcome>,
    /// When to ask for a new token, and when the old one expires.
    renewal: Option<(Instant, Instant)>,
    heard_at: Instant,
    /// Since when an answer is owed, and nothing has been heard.
    expecting_since: Option<Instant>,
    pinged_at: Option<Instant>,
    control: Vec<ClientFrame>,
}

/// Collects what one poll sends, and when the next is due.
struct Transmit<'a> {
    frames: Vec<ClientFrame>,
    next_id: &'a mut u64,
    now: Instant,
    wake_at: Instant,
    max_bytes: usize,
}

impl Transmit<'_> {
    /// Returns the frame's id. A frame that would cost the connection is refused here.
    fn send(&mut self, body: client_frame::Body) -> Result<u64, Error> {
        *self.next_id += 1;
        let frame = ClientFrame { id: *self.next_id, traceparent: String::new(), body: Some(body) };
        if prost::Message::encoded_len(&frame) > self.max_bytes {
            return Err(Error::new(v1::ErrorCode::TooLarge, format!("a request is at most {} bytes", self.max_bytes)));
        }
        self.frames.push(frame);
        Ok(*self.next_id)
    }

    /// Whether `at` has come. If not, the session is polled again then.
    fn is_due(&mut self, at: Instant) -> bool {
        if at > self.now {
            self.wake_at = self.wake_at.min(at);
        }
        at <= self.now
    }
}

/// When to repeat a request that failed, or `None` if that would not help.
fn retry_at(error: &Error, now: Instant) -> Option<Instant> {
    let wait = Duration::from_millis(error.retry_after_ms.into());
    (!wait.is_zero()).then(|| now + wait + wait.min(Duration::from_secs(1)).mul_f64(rand::random_range(0.0..0.5)))
}

impl Session {
    /// `stored` is `None` if there is no storage.
    pub fn new(options: &Options, stored: Option<BTreeMap<String, Vec<u8>>>) -> io::Result<Self> {
        let mut unsaved = Unsaved::new(stored.is_some());
        let stored = stored.unwrap_or_default();
        Ok(Self {
            instance: random_id(),
            compression: options.compression,
            link: None,
            next_id: 0,
            outbox: Outbox::restore(&stored, options.max_unsent)?,
            calls: Calls::new(options.request_timeout),
            log: Log::restore(&stored, options, &mut unsaved)?,
            unsaved,
            finished: false,
        })
    }

    pub fn send(&mut self, send: v1::Send, may_repeat: bool, responder: Responder<Ack>) {
        if !self.finished {
            self.outbox.push(send, may_repeat, responder, &mut self.unsaved);
        }
    }

    pub fn call(&mut self, body: client_frame::Body, responder: Responder<Reply>, now: Instant) {
        let online = self.link.as_ref().is_some_and(|link| link.welcome.is_some());
        if !self.finished {
            self.calls.push(body, Some(responder), online, now);
        }
    }

    pub fn mark_read(&mut self, conversation: &str, seq: u64, now: Instant) {
        self.log.mark_read(conversation, seq, now, &mut self.unsaved);
    }

    pub fn set_background(&mut self, background: bool) {
        self.log.set_background(background);
    }

    pub fn refresh(&mut self, token: String) {
        let Some(link) = self.link.as_mut().filter(|link| link.token != token) else { return };
        self.next_id += 1;
        link.refreshing = Some((self.next_id, token.clone()));
        link.control.push(frame(self.next_id, client_frame::Body::Refresh(v1::Refresh { token })));
    }

    pub fn renew_at(&self) -> Option<Instant> {
        Some(self.link.as_ref()?.renewal?.0)
    }

    /// Sets the next try, for the case that this one does not end in a welcome.
    pub fn postpone_renewal(&mut self, now: Instant) {
        if let Some((at, expiry)) = self.link.as_mut().and_then(|link| link.renewal.as_mut()) {
            *at = now
                + (expiry.saturating_duration_since(now) / 3)
                    .clamp(Duration::from_millis(200), Duration::from_secs(30));
        }
    }

    /// Also says whether the driver now has something to do.
    pub fn poll_update(&mut self, waker: &Waker, now: Instant) -> (Poll<Option<Update>>, bool) {
        if self.finished {
            return (Poll::Ready(None), false);
        }
        let (update, has_work) = self.log.hand_over(waker, now, &mut self.unsaved);
        (update.map_or(Poll::Pending, |update| Poll::Ready(Some(update))), has_work || self.has_unsaved())
    }

    pub fn stop_listening(&mut self) {
        self.log.stop_listening(&mut self.unsaved);
    }

    pub fn opened(&mut self, token: String, now: Instant) {
        let login = v1::Login {
            protocol_version: PROTOCOL_VERSION,
            token: token.clone(),
            device: self.log.device().to_owned(),
            instance: self.instance.clone(),
            accept_deflate: self.compression,
        };
        let control = vec![frame(0, client_frame::Body::Login(login))];
        let (expecting_since, pinged_at) = (None, None);
        self.link = Some(Link {
            token,
            refreshing: None,
            welcome: None,
            renewal: None,
            heard_at: now,
            expecting_since,
            pinged_at,
            control,
        });
    }

    /// Returns what to do next, whether the login had worked, and the token that was in force.
    pub fn closed(&mut self, mut close: Close) -> (Recovery, bool, String) {
        if close.reason() == CloseReason::Replaced && close.replaced_by == self.instance {
            close = Close::new(CloseReason::Unspecified, "an earlier attempt of this client's arrived late");
        }
        let (recovery, link) = (close.recovery(), self.link.take());
        self.outbox.disconnected();
        self.calls.disconnected();
        self.log.disconnected();
        self.log.inbox.push(Update::Disconnected(close));
        link.map_or((recovery, false, String::new()), |link| (recovery, link.welcome.is_some(), link.token))
    }

    pub fn receive(&mut self, frame: ServerFrame, now: Instant) -> Result<(), Close> {
        let (Some(link), Some(body)) = (&mut self.link, frame.body) else { return Ok(()) };
        (link.heard_at, link.expecting_since, link.pinged_at) = (now, None, None);
        match body {
            Body::Close(close) => return Err(close),
            Body::Welcome(welcome) => {
                if let Some((_, token)) = link.refreshing.take_if(|(id, _)| *id == frame.id) {
                    link.token = token;
                }
                let left = Duration::from_millis(
                    welcome.token_expires_at.saturating_sub(welcome.now).clamp(0, i64::from(u32::MAX)) as u64,
                );
                link.renewal = Some((
                    now + left.mul_f64(rand::random_range(0.6..0.8)).max(Duration::from_millis(200)),
                    now + left,
                ));
                if link.welcome.replace(welcome.clone()).is_none() {
                    self.log.connected(welcome, now, &mut self.unsaved)?;
                    self.calls.connected(now);
                }
            }
            Body::Ping(_) => link.control.push(self::frame(0, client_frame::Body::Pong(Empty {}))),
            Body::Reply(reply) => self.answered(frame.id, Ok(reply), now),
            Body::Error(error) => self.answered(frame.id, Err(error), now),
            Body::Event(event) => self.log.pushed(event, now),
            Body::SyncNeeded(_) => self.log.want_sync(now),
            Body::Marks(marks) => self.log.inbox.push(Update::Marks(marks)),
            Body::Receipt(receipt) => self.log.inbox.push(Update::Receipt(receipt)),
            Body::Presence(presence) => self.log.inbox.push(Update::Presence(presence)),
            Body::Signal(signal) => self.log.inbox.push(Update::Signal(signal)),
            Body::Pong(_) | Body::Deflated(_) => {}
        }
        Ok(())
    }

    fn answered(&mut self, id: u64, outcome: Result<Reply, Error>, now: Instant) {
        if self.outbox.awaits(id) {
            let outcome = outcome.and_then(Ack::try_from);
            // The ack of a repeated send comes without its event.
            outcome.iter().for_each(|ack| self.log.heard_of(&ack.conversation, ack.seq, now));
            self.outbox.answered(id, outcome, now, &mut self.unsaved);
        } else if self.calls.awaits(id) {
            self.calls.answered(id, outcome, now);
        } else {
            self.log.answered(id, outcome, now, &mut self.unsaved);
        }
        self.report_restored();
    }

    fn report_restored(&mut self) {
        self.outbox
            .take_restored()
            .into_iter()
            .for_each(|(send, outcome)| self.log.inbox.push(Update::Restored(send, outcome)));
    }

    /// The frames to send now, and when to be polled again at the latest. Fails if the link is dead.
    pub fn poll_transmit(&mut self, now: Instant) -> Result<(Vec<ClientFrame>, Instant), Close> {
        let wake_at = self.expire(now).unwrap_or(now + Duration::from_secs(3600));
        let Some(link) = &mut self.link else { return Ok((Vec::new(), wake_at)) };
        let max_bytes = link.welcome.as_ref().map_or(usize::MAX, |welcome| welcome.max_request_bytes as usize);
        let mut transmit = Transmit { frames: Vec::new(), next_id: &mut self.next_id, now, wake_at, max_bytes };
        let silent = || Close::new(CloseReason::HeartbeatTimeout, "the server has gone silent");
        let Some(welcome) = &link.welcome else {
            transmit
                .frames
                .extend(link.control.extract_if(.., |frame| matches!(frame.body, Some(client_frame::Body::Login(_)))));
            return if transmit.is_due(link.heard_at + 3 * SUSPICIOUS) {
                Err(silent())
            } else {
                Ok((transmit.frames, transmit.wake_at))
            };
        };
        transmit.frames.append(&mut link.control);
        if self.log.inbox.take_overflow() {
            self.log.resync(now);
            self.calls.connected(now);
        }
        self.outbox.transmit(&welcome.user, &mut transmit, &mut self.unsaved);
        self.log.transmit(&mut transmit);
        self.calls.transmit(&mut transmit);

        if self.outbox.is_waiting() || self.log.is_waiting() || self.calls.is_waiting() {
            link.expecting_since.get_or_insert(now);
        }
        // The pong waits behind a page, which on a very slow link can take longer than this, every time.
        let patience = 2 * SUSPICIOUS * 2_u32.pow(self.log.failed_catch_ups.min(4));
        let quiet_until = link.heard_at + Duration::from_millis(welcome.ping_after_ms.into());
        match link.pinged_at {
            Some(at) if transmit.is_due(at + patience) => return Err(silent()),
            None if transmit
                .is_due(link.expecting_since.map_or(quiet_until, |since| since.min(quiet_until)) + SUSPICIOUS) =>
            {
                link.pinged_at = Some(now);
                transmit.is_due(now + patience);
                transmit.frames.push(frame(0, client_frame::Body::Ping(Empty {})));
            }
            _ => {}
        }
        let polled = (transmit.frames, transmit.wake_at);
        self.report_restored();
        Ok(polled)
    }

    /// Fails the requests that have waited too long, and returns when the next one will have.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        self.calls.expire(now)
    }

    /// Ends everything that the app waits for. Returns the receipts that were still to be sent.
    pub fn finish(&mut self, now: Instant) -> Vec<ClientFrame> {
        self.finished = true;
        let mut transmit =
            Transmit { frames: Vec::new(), next_id: &mut self.next_id, now, wake_at: now, max_bytes: usize::MAX };
        if self.link.take().is_some_and(|link| link.welcome.is_some()) {
            self.log.flush_receipts(&mut transmit);
        }
        self.log.stop_listening(&mut self.unsaved);
        self.outbox.abandon();
        self.calls = Calls::new(Duration::ZERO);
        transmit.frames
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_unsaved(&mut self) -> Vec<Entry> {
        self.unsaved.take()
    }

    pub fn saved(&mut self, changes: Vec<Entry>, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            self.unsaved.put_back(changes);
            self.log.inbox.push(Update::StorageFailed(error.to_string()));
        }
    }
}

fn frame(id: u64, body: client_frame::Body) -> ClientFrame {
    ClientFrame { id, traceparent: String::new(), body: Some(body) }
}

fn query_body(kind: query::Kind) -> client_frame::Body {
    client_frame::Body::Query(v1::Query { kind: Some(kind) })
}

fn command_body(kind: v1::command::Kind) -> client_frame::Body {
    client_frame::Body::Command(v1::Command { kind: Some(kind) })
}
